"""Bags a few at a time, so that nothing of shape (instances, labels) is held for all of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from daskcaus.kernels import pieces
from daskcaus.miml.ragged import Ragged

_BATCH_ROWS = 4096


def batches_of(bags: Ragged, positions: NDArray) -> list[NDArray]:
    """Cut the positions of some bags into runs of a few thousand instances. No bag is divided."""
    lengths = np.maximum(np.diff(bags.offsets)[positions], 1)
    numbers = (np.cumsum(lengths) - lengths) // _BATCH_ROWS
    return np.split(positions, np.flatnonzero(np.diff(numbers)) + 1)


def add_to_bags(totals: NDArray, bags: Ragged, rows: slice, values: NDArray) -> None:
    """Add the weighted values of some rows to their bags' totals, in place."""
    owners = bags.owners[rows]
    summing = sparse.csc_array((bags.weights[rows], owners - owners[0], np.arange(len(owners) + 1)))
    totals[owners[0] : owners[-1] + 1] += summing @ values


def bag_totals(bags: Ragged, values_of: Callable[[NDArray], NDArray], n_columns: int) -> NDArray:
    """Each bag's weighted sum of ``values_of(instances)``, however large the bag is."""
    totals = np.zeros((len(bags), n_columns), np.float32)
    for rows in pieces(len(bags.instances)):
        add_to_bags(totals, bags, rows, values_of(bags.instances[rows]))
    return totals
