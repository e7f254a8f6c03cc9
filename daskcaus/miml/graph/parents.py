"""RESIT's second phase: which of a variable's predecessors are its parents?"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from daskcaus.independence.nulls import normal_tail

from .order import Columns, rank_waves

MOST_PARENTS = 12
_ALWAYS_SHORTLISTED = 6
_MOST_INTERACTING = 4
_N_SCREENING_CURVES = 4


def find_parents(columns: Columns, target: int, predecessors: list[int], threshold: float) -> list[int]:
    """Shortlist the predecessors, then drop each one, weakest first, that the residual does not need."""
    parents = shortlist(columns, target, predecessors, threshold)
    for candidate in parents[::-1]:
        others = [parent for parent in parents if parent != candidate]
        if parent_p_value(columns, target, candidate, others) > threshold:
            parents = others
    return parents


def shortlist(columns: Columns, target: int, predecessors: list[int], threshold: float) -> list[int]:
    """Likely parents, strongest first, by forward selection in an additive regression."""
    n_rows, size = columns.n_rows, min(_N_SCREENING_CURVES, columns.n_curves(MOST_PARENTS))
    curves = columns.curves[:, predecessors, :size].reshape(n_rows, -1)
    residual = columns.values[:, target]
    grams = np.einsum("nka,nkb->kab", *[curves.reshape(n_rows, -1, size)] * 2) + 1e-6 * n_rows * np.eye(size)
    explained = np.zeros((n_rows, 0))
    chosen: list[int] = []
    while len(chosen) < min(len(predecessors), MOST_PARENTS, n_rows // 5):
        scores = (residual @ curves).reshape(-1, size, 1)
        gains = np.sum(scores * np.linalg.solve(grams, scores), axis=(1, 2))
        gains[chosen] = -1
        best = int(np.argmax(gains))
        needed = chdtrc(size, gains[best] / max(residual.var(), 1e-9)) < 5 * threshold
        if not needed and len(predecessors) > _ALWAYS_SHORTLISTED:
            break
        chosen.append(best)
        block = columns.curves[:, predecessors[best]][:, : columns.n_curves(MOST_PARENTS)]
        axes, lengths, _ = np.linalg.svd(block - explained @ (explained.T @ block), full_matrices=False)
        axes = axes[:, lengths > 1e-4 * np.sqrt(n_rows)]
        explained = np.hstack([explained, axes])
        residual = residual - axes @ (residual @ axes)
        overlap = (curves.T @ axes).reshape(len(predecessors), size, -1)
        grams -= overlap @ overlap.transpose(0, 2, 1)
    likely = [predecessors[place] for place in chosen]
    return likely + _still_dependent(columns, residual, [p for p in predecessors if p not in likely])


def _still_dependent(columns: Columns, residual: NDArray, candidates: list[int]) -> list[int]:
    """Up to two candidates that stand out in the residual's spread, as parents acting in a product do."""
    if not candidates:
        return []
    waves = columns.curves[:, candidates, :3]
    spread = np.abs(residual) - np.abs(residual).mean()
    evidence = np.sum(np.tensordot(spread, waves, 1) ** 2, axis=1) / max(spread @ spread, 1e-12)
    return [candidates[place] for place in np.argsort(-evidence)[:2] if chdtrc(3, evidence[place]) < 1e-4]


def parent_p_value(columns: Columns, target: int, candidate: int, others: list[int]) -> float:
    """Regress the target on the other parents, and test the residual against them and the candidate.

    Whatever the other parents explain alone is removed from both sides first. Otherwise any flaw in the
    regression would be blamed on the candidate, and on real data no edge would ever be dropped.
    """
    smoother = columns.smoother(others, others[:_MOST_INTERACTING])
    residual = smoother.residuals(columns.values[:, [target]])
    if residual.std() < 1e-4:
        return 1.0
    level = np.tanh(residual / (2 * residual.std()))
    shape = np.hstack([level / level.std(), 0.3 * rank_waves(residual)[:, 0, 1:2]])
    own = columns.curves[:, candidate, :5] / np.sqrt(1 + np.arange(5))
    novel = smoother.residuals(columns.points[:, [candidate]])
    joint = 0.5 * novel * columns.points[:, others[:_MOST_INTERACTING]]
    total, terms = smoother.residual_products(shape, np.hstack([own, joint]))
    return normal_tail(total, terms.T @ terms)
