"""Numbers for groups and categories that last from one update to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from .consensus import contingency

# A part persists if Dice's coefficient between its old and its new members is at least this.
_SAME_PART = 0.5
_NEARLY_ALL = 0.9
# A row leaves its category only if the rows that share its clusters favour another by these odds.
_ODDS_TO_LEAVE = 10


@dataclass(frozen=True)
class Earlier:
    """How things were numbered before the last update, and what that update did.

    `categories`, of shape (groups, rows), is -1 in a new row. `notes` are the first rows of ``changes_``.
    Row numbers below `next_row` have been used.
    """

    numbers: list[int]
    groups: list[list[Any]]
    categories: NDArray
    notes: list[list[Any]]
    next_row: int = 0


def _lasting_numbers(shared: NDArray, sizes: NDArray, old_sizes: NDArray, old_numbers: NDArray) -> NDArray:
    """Each part's number: that of the old part which it continues, or else a new one."""
    overlap = 2 * shared / np.maximum(sizes[:, None] + old_sizes, 1)
    new, old = linear_sum_assignment(np.where(overlap >= _SAME_PART, overlap, 0), maximize=True)
    numbers, lasts = np.full(len(sizes), -1), overlap[new, old] >= _SAME_PART
    numbers[new[lasts]] = old_numbers[old[lasts]]
    numbers[numbers < 0] = old_numbers.max(initial=-1) + 1 + np.arange(np.sum(numbers < 0))
    return numbers


def group_numbers(groups: Sequence[Sequence[Any]], earlier: Earlier | None) -> list[int]:
    if earlier is None:
        return list(range(len(groups)))
    shared = np.array([[len(set(new) & set(old)) for old in earlier.groups] for new in groups], int)
    sizes, old_sizes = (np.array(list(map(len, each)), int) for each in (groups, earlier.groups))
    shared = shared.reshape(len(sizes), len(old_sizes))
    return _lasting_numbers(shared, sizes, old_sizes, np.array(earlier.numbers, int)).tolist()


def lasting_categories(
    fresh: NDArray, earlier: NDArray, clusterings: list[NDArray], information: Callable[[NDArray], float]
) -> NDArray:
    """The categories after an update, numbered as the `earlier` ones, which are -1 in a new row.

    Where rows form a continuum, `fresh` categories would cut it elsewhere for no reason. The earlier ones are
    then carried over, for as long as they hold nearly as much `information`.
    """
    is_old = earlier >= 0
    if not is_old.any():
        return fresh
    old_numbers, old = np.unique(earlier[is_old], return_inverse=True)

    def shared_with(clusters: NDArray) -> NDArray:
        return contingency(clusters[is_old], old, (int(clusters.max()) + 1, len(old_numbers)))

    shared = shared_with(fresh)
    fresh = _lasting_numbers(shared, shared.sum(axis=1), shared.sum(axis=0), old_numbers)[fresh]
    if np.mean(fresh[is_old] == earlier[is_old]) >= _NEARLY_ALL:
        return fresh
    votes = np.zeros((len(earlier), len(old_numbers)))
    for clusters in clusterings:
        shared = shared_with(clusters)
        votes += (shared / np.maximum(shared.sum(axis=1, keepdims=True), 1))[clusters]
    votes[np.flatnonzero(is_old), old] *= _ODDS_TO_LEAVE
    carried = old_numbers[votes.argmax(axis=1)]
    return carried if information(carried) >= _NEARLY_ALL * information(fresh) else fresh
