"""Pairs of columns of which one is never above the other, such as a part and its whole."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# An ordering is no accident if independent columns would have broken it in this many rows.
_LEAST_BREACHES = 5
_FIRST_ROWS = 32


class Ordering(NamedTuple):
    lesser: int
    greater: int
    tie_share: float

    def is_broken(self, numbers: NDArray) -> NDArray:
        lesser, greater = numbers[:, self.lesser], numbers[:, self.greater]
        return lesser > greater if self.tie_share else lesser >= greater


def find_orderings(numbers: NDArray, places: NDArray) -> list[Ordering]:
    """Among some columns of `numbers`, which has NaN for a blank."""
    found = []
    for lesser in places.tolist():
        others, start, stop = places[places != lesser], 0, _FIRST_ROWS
        # Nearly every pair fails within a few rows.
        while len(others) and start < len(numbers):
            some = numbers[start:stop]
            others = others[~(some[:, [lesser]] > some[:, others]).any(axis=0)]
            start, stop = stop, 4 * stop
        for greater in others.tolist():
            pair = numbers[:, [lesser, greater]]
            low, high = pair[~np.isnan(pair).any(axis=1)].T
            if len(low) and np.searchsorted(np.sort(high), low).mean() >= _LEAST_BREACHES:
                found.append(Ordering(lesser, greater, float(np.mean(low == high))))
    return found
