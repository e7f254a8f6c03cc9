"""The p-values of every label and kind: asymptotic, and checked by permutations where that is in doubt."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from ...cluster import Shared, fan_out, keep, lanes_of
from ...independence.nulls import extrapolated_p_value, normal_tails, recombined
from .regressions import Design, LabelSums, regressions_of
from .table import KindTable

# The chunks share these out, since their blocks recombine into ever more draws.
_N_PERMUTATIONS, _FEWEST_PER_CHUNK = 250, 50
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES, _MOST_DRAWS = 24, 200_000
# Lyapunov's ratio. Under this, a score is so near to normal that permutations would only repeat its p-value.
_NEARLY_NORMAL = 0.02

# `CONDITIONAL` or `MARGINAL`, and a kind.
_Test = tuple[int, int]
# For each test, a chunk's score, and its blocks' scores under permutations.
_Permuted = dict[_Test, tuple[NDArray, NDArray]]


def _permuted_sums(
    chunk: KindTable, place: int, label: int, design: Design, tests: list[_Test], n_permutations: int
) -> _Permuted:
    (regressions,), sums = regressions_of(chunk, [label], design), {}
    for way, kind in tests:
        rng = np.random.default_rng([design.seed, place, label, way, kind])
        model, features = regressions.test(way, kind)
        score = model.score(features, rng)
        sums[way, kind] = score.total, score.block_sums(n_permutations, rng).astype(np.float32)
    return sums


def _permutation_p_values(
    parts: list[_Permuted], guesses: dict[_Test, float], seed: list[int]
) -> list[float]:
    """Each test gets only as many draws as a p-value near its guess needs."""
    rng, p_values = np.random.default_rng(seed), []
    for test, guess in guesses.items():
        totals, blocks = zip(*(part[test] for part in parts if test in part), strict=True)
        draws = recombined(np.concatenate(blocks), min(ceil(_EXCEEDANCES / guess), _MOST_DRAWS), rng)
        p_values.append(extrapolated_p_value(float(np.sum(sum(totals) ** 2)), draws))
    return p_values


def p_values_of(
    chunks: list[Shared[KindTable]], usable: NDArray, sums: dict[int, LabelSums], design: Design, alpha: float
) -> NDArray:
    """Of shape (labels, 2, kinds). `usable` (chunks, labels) says where a label varies.

    A rare label or kind makes an asymptotic p-value far too small, and an explained label can fool
    permutations, so a small p-value is the larger of the two.
    """
    n_kinds = len(design.neighbours)
    p_values, doubted = np.ones((usable.shape[1], 2, n_kinds)), {}
    for label, own in sums.items():
        p_values[label] = normal_tails(own.scores, own.covariances)
        skewed = own.cubes > _NEARLY_NORMAL * np.trace(own.covariances, axis1=2, axis2=3) ** 1.5
        if tests := np.argwhere(skewed & (p_values[label] <= alpha)).tolist():
            doubted[label] = {
                (way, kind): max(p_values[label, way, kind], alpha / n_kinds) for way, kind in tests
            }
    runs = [(place, label) for label in doubted for place in np.flatnonzero(usable[:, label]).tolist()]
    each = max(_N_PERMUTATIONS // len(chunks), _FEWEST_PER_CHUNK)
    jobs = [
        (chunks[place], place, label, design, tests, each)
        for place, label in runs
        for tests in lanes_of(list(doubted[label]), len(runs))
    ]
    parts: dict[int, list[Shared[_Permuted]]] = {label: [] for label in doubted}
    for job, part in zip(jobs, keep(_permuted_sums, jobs, stage="permutations"), strict=True):
        parts[job[2]].append(part)
    draws = [(parts[label], guesses, [design.seed, label]) for label, guesses in doubted.items()]
    for label, found in zip(
        doubted, fan_out(_permutation_p_values, draws, stage="permutations"), strict=True
    ):
        np.maximum.at(p_values[label], tuple(np.transpose(list(doubted[label]))), found)
    return p_values
