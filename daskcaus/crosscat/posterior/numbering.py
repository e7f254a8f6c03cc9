"""Numbers for groups and categories that last from one update to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

# A part persists if Dice's coefficient between its old and its new members is at least this.
_SAME_PART = 0.5


@dataclass(frozen=True)
class Earlier:
    """How things were numbered before the last update, and what that update did.

    `categories`, of shape (groups, rows), is -1 in a new row. `notes` are the first rows of ``changes_``.
    """

    numbers: list[int]
    groups: list[list[Any]]
    categories: NDArray
    notes: list[list[Any]]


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


def lasting_categories(candidates: Sequence[NDArray], earlier: NDArray) -> NDArray:
    """Of several clusterings, the one that leaves most rows in their `earlier` categories, so numbered."""
    is_old = earlier >= 0
    old_numbers, old = np.unique(earlier[is_old], return_inverse=True)
    renumbered = []
    for clusters in candidates:
        shared = np.zeros((clusters.max() + 1, len(old_numbers)), int)
        np.add.at(shared, (clusters[is_old], old), 1)
        renumbered.append(_lasting_numbers(shared, shared.sum(1), shared.sum(0), old_numbers)[clusters])
    return max(renumbered, key=lambda each: np.sum(each == earlier))
