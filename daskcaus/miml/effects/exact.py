"""Tests for a small study, from rearrangements of its labels that all the kinds share.

With eight pairs no p-value is under 2 / 256, so dividing alpha by the number of kinds would find nothing.
Setting each kind against the largest statistic of any pays that floor once (Westfall and Young, 1993), and
the same rearrangements estimate the false discovery rate (Storey and Tibshirani, 2003).
"""

from dataclasses import dataclass
from itertools import combinations, product
from math import factorial, prod

import numpy as np
from numpy.typing import NDArray

from ...independence.binary import Groups
from ...kernels import is_constant, standardise
from ..question import Question
from .measures import log_amounts, log_shares, residuals
from .regressions import CONDITIONAL, MARGINAL, with_size
from .table import KindTable

# A score test's statistic is at most the root of the number of units, and a pair is one unit. From about
# here on, that leaves room for the usual threshold.
_MOST_BAGS, _MOST_PAIRS = 30, 40
# Beyond this many bags, the rearrangements would not be cheap.
_MOST_PAIRED_BAGS = 2_000
_MOST_REARRANGEMENTS = 5_000


@dataclass(frozen=True)
class ExactTests:
    """One label's tests, of shape (2, kinds): `CONDITIONAL`, then `MARGINAL`.

    `of_any` is the chance that any kind's statistic would be as large. `selected` has the kinds that the
    conditional tests held fixed, with their marginal p-values.
    """

    p: NDArray
    q: NDArray
    of_any: NDArray
    selected: dict[int, float]


def is_small(n_bags: int, groups: NDArray | None, paired: bool) -> bool:
    if groups is None:
        return n_bags <= _MOST_BAGS
    return paired and n_bags <= _MOST_PAIRED_BAGS and len(np.unique(groups)) <= _MOST_PAIRS


def _blocks(n_bags: int, pairs: NDArray | None) -> list[NDArray]:
    return (
        [np.arange(n_bags)] if pairs is None else [np.flatnonzero(pairs == pair) for pair in np.unique(pairs)]
    )


def _n_arrangements(values: NDArray) -> int:
    return factorial(len(values)) // prod(map(factorial, np.unique(values, return_counts=True)[1].tolist()))


def least_p_value(label: NDArray, pairs: NDArray | None) -> float:
    """The least that a two-sided test could give, whatever the counts."""
    blocks = [label[rows] for rows in _blocks(len(label), pairs)]
    # The mirror image of a balanced arrangement is as extreme as the arrangement itself.
    mirrored = all(np.allclose(np.sort(own - own.mean()), np.sort(own.mean() - own)) for own in blocks)
    return min(1.0, (1 + mirrored) / min(prod(map(_n_arrangements, blocks)), 10**9))


def _distinct_orders(values: NDArray) -> NDArray:
    """One order of the positions for each different sequence of the values."""
    orders = np.full((1, len(values)), -1)
    for value in np.unique(values):
        members, free = np.flatnonzero(values == value), np.nonzero(orders < 0)[1].reshape(len(orders), -1)
        places = free[:, list(combinations(range(free.shape[1]), len(members)))].reshape(-1, len(members))
        orders = np.repeat(orders, len(places) // len(orders), axis=0)
        np.put_along_axis(orders, places, members, axis=1)
    return orders


def rearrangements(label: NDArray, pairs: NDArray | None, rng: np.random.Generator) -> NDArray:
    """Orders (rearrangements, bags) that move bags within their pairs: all, or else random ones and none."""
    blocks = _blocks(len(label), pairs)
    if prod(_n_arrangements(label[rows]) for rows in blocks) <= _MOST_REARRANGEMENTS:
        each = [rows[_distinct_orders(label[rows])] for rows in blocks]
        moved = np.array([np.concatenate(choice) for choice in product(*each)])
    else:
        moved = np.hstack([rng.permuted(np.tile(rows, (_MOST_REARRANGEMENTS, 1)), axis=1) for rows in blocks])
        moved[0] = np.concatenate(blocks)
    return moved[:, np.argsort(np.concatenate(blocks))]


def _directions(columns: NDArray, given: NDArray, pairs: Groups | None) -> NDArray:
    """What the pairs and the `given` columns leave of each column, at length 1, or zeros if nothing."""
    left = (
        residuals(columns, given)
        if pairs is None
        else residuals(pairs.centred(columns), pairs.centred(given))
    )
    lengths = np.linalg.norm(left, axis=0)
    return left / np.where(lengths > 1e-6, lengths, np.inf)


def _statistics(
    measures: NDArray, label: NDArray, given: NDArray, pairs: NDArray | None, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Each kind's absolute partial correlation with the label, as observed and under each rearrangement.

    What is rearranged is the label's residual (Freedman and Lane, 1983), which is exact with nothing given.
    """
    groups, given = None if pairs is None else Groups(pairs), standardise(given[:, ~is_constant(given)])
    kinds, left = _directions(measures, given, groups), _directions(label[:, None], given, groups)[:, 0]
    null = _directions(left[rearrangements(left.round(9), pairs, rng)].T, given, groups)
    return np.abs(left @ kinds), np.abs(null.T @ kinds)


def _corrected(observed: NDArray, null: NDArray) -> NDArray:
    """Of shape (3, kinds): the p-values, the q-values, and the p-values of the largest statistic."""
    least = observed - 1e-9  # So that a tie counts in spite of rounding.
    p_values, of_any = (null >= least).mean(axis=0), (null.max(axis=1, keepdims=True) >= least).mean(axis=0)
    n_by_chance = (null.size - np.searchsorted(np.sort(null, axis=None), least)) / len(null)
    rates = n_by_chance / (observed >= least[:, None]).sum(axis=1)
    q_values = np.where(observed <= observed[:, None], rates, np.inf).min(axis=1)
    return np.stack([p_values, q_values.clip(p_values, 1), of_any])


def exact_tests(
    table: KindTable, label: int, in_size: NDArray, question: Question, alpha: float, seed: int
) -> ExactTests:
    """So few bags allow one other kind to be held fixed: the one that differs most, if it surely does."""
    table, n_kinds = table.take(np.flatnonzero(table.codes[:, label] >= 0)), len(in_size)
    found, outcome = np.ones((2, 3, n_kinds)), table.codes[:, label].astype(float)
    if len(np.unique(outcome)) < 2:
        return ExactTests(found[:, 0], found[:, 1], found[:, 2], {})
    counts, pairs = table.counts.toarray().astype(float), table.groups if question.paired else None
    rng = np.random.default_rng([seed, label])
    observed, null = _statistics(log_shares(counts), outcome, table.given, pairs, rng)
    found[MARGINAL] = _corrected(observed, null)
    leaders = [
        kind
        for kind in np.argsort(-observed, kind="stable")[:2].tolist()
        if found[MARGINAL, 1, kind] <= alpha
    ]
    amounts, given = log_amounts(counts), with_size(table.given, counts, in_size)
    found[CONDITIONAL] = _corrected(
        *_statistics(amounts, outcome, np.hstack([given, amounts[:, leaders[:1]]]), pairs, rng)
    )
    if leaders:
        beside_second = np.hstack([given, amounts[:, leaders[1:]]])
        own = _corrected(*_statistics(amounts, outcome, beside_second, pairs, rng))
        found[CONDITIONAL, :, leaders[0]] = own[:, leaders[0]]
    return ExactTests(
        found[:, 0], found[:, 1], found[:, 2], {kind: found[MARGINAL, 0, kind] for kind in leaders[:1]}
    )
