"""RESIT's second phase: which variables on a shortlist are parents?"""

import numpy as np

from daskcaus.independence.nulls import normal_tail
from daskcaus.kernels import mid_ranks

from .columns import Columns
from .regression import MOST_INTERACTING, Regression


def find_parents(columns: Columns, target: int, shortlist: list[int], threshold: float) -> list[int]:
    """Drop each candidate, weakest first, that the residual does not need."""
    parents = shortlist
    for candidate in shortlist[::-1]:
        others = [parent for parent in parents if parent != candidate]
        if parent_p_value(columns, target, candidate, others) > threshold:
            parents = others
    return parents


def parent_p_value(columns: Columns, target: int, candidate: int, others: list[int]) -> float:
    """Regress the target on the other parents, and test the residual against them and the candidate.

    Whatever the other parents explain alone is removed from both sides first. Otherwise any flaw in the
    regression would be blamed on the candidate, and on real data no edge would ever be dropped.
    """
    regression = Regression(columns, others)
    residual, novel = regression.residuals(np.array([columns.values[target], columns.evened(candidate)]))
    if residual.std() < 1e-4:
        return 1.0
    level = np.tanh(residual / (2 * residual.std()))
    spread = 0.2 * np.cos(2 * np.pi * mid_ranks(residual))
    own = columns.curves(candidate)[:5] / np.sqrt(np.arange(1, 6, dtype=np.float32))[:, None]
    joint = [0.5 * novel * columns.evened(other) for other in others[:MOST_INTERACTING]]
    left, left_shrinkage = regression.fit(np.array([level / level.std(), spread]))
    right, right_shrinkage = regression.fit(np.vstack([own, *joint]))
    terms = (left[:, None] * right).reshape(-1, columns.n_rows)
    # A row that both fits follow closely has residuals that understate its noise.
    leverage = regression.leverage(np.minimum(left_shrinkage.max(axis=0), right_shrinkage[:3].max(axis=0)))
    scaled = terms / np.sqrt(np.maximum(1 - leverage, 0.05))
    return normal_tail(terms.sum(axis=1, dtype=float), (scaled @ scaled.T).astype(float))
