"""Some bags held in memory as one array of instances, and sums over them that need little memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..bags.blocks import Runs, offsets_of
from ..stats.kernels import pieces

# A batch ends with a whole bag, so this leaves most of them within two `pieces`.
_BATCH_ROWS = 4000


def places_in(sizes: NDArray) -> NDArray:
    """Each row's position in its own bag."""
    return Runs(np.zeros_like(sizes), sizes).indices()


@dataclass(frozen=True)
class Ragged:
    """Bag ``b`` is rows ``offsets[b]:offsets[b + 1]``.

    A row stands for ``weights`` instances, and ``places`` is its position in the bag before any thinning.
    In a task, `instances` may be `StreamedRows`, so code that meets whole bags reads them by slices.
    """

    instances: NDArray
    offsets: NDArray
    weights: NDArray
    places: NDArray

    @classmethod
    def whole(cls, instances: NDArray, offsets: NDArray, weights: NDArray | None = None) -> "Ragged":
        offsets = np.asarray(offsets, np.int64)
        weights = np.ones(len(instances), np.float32) if weights is None else weights.astype(np.float32)
        return cls(instances, offsets, weights, places_in(np.diff(offsets)))

    @classmethod
    def tally(
        cls, kinds: NDArray, offsets: NDArray, n_kinds: int, weights: NDArray | None = None
    ) -> "Ragged":
        """From each instance's kind: a row of indicators for each kind in a bag, weighted by its count."""
        n_bags = len(offsets) - 1
        keys = np.repeat(np.arange(n_bags) * n_kinds, np.diff(offsets)) + kinds
        _, rows, tallies = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(tallies, weights)
        owners = keys[rows] // n_kinds
        indicators = np.eye(n_kinds, dtype=np.float32)[kinds[rows]]
        starts = np.searchsorted(owners, np.arange(n_bags + 1))
        return cls(indicators, starts, counts.astype(np.float32), rows - offsets[owners])

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        return cls(
            np.concatenate([part.instances for part in parts]),
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.places for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __sizeof__(self) -> int:
        # Dask asks, to decide where tasks run and when to spill.
        return self.instances.nbytes + self.offsets.nbytes + self.weights.nbytes + self.places.nbytes

    @cached_property
    def owners(self) -> NDArray:
        """The bag of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @cached_property
    def summing(self) -> sparse.csr_array:
        """The (bags, rows) matrix that adds values up over each bag, with the weights."""
        n_rows = len(self.weights)
        return sparse.csr_array((self.weights, np.arange(n_rows), self.offsets), shape=(len(self), n_rows))

    @cached_property
    def sizes(self) -> NDArray:
        """How many instances each bag had before thinning."""
        return np.bincount(self.owners, self.weights, len(self)).round()

    def take(self, bags: NDArray) -> "Ragged":
        """The bags at these positions."""
        if np.array_equal(bags, np.arange(len(self))):
            return self
        lengths = np.diff(self.offsets)[bags]
        rows = Runs(self.offsets[bags], lengths).indices()
        return Ragged(self.instances[rows], offsets_of(lengths), self.weights[rows], self.places[rows])

    def where(self, kept: NDArray) -> "Ragged":
        """The same bags with only the rows of a mask."""
        offsets = offsets_of(np.bincount(self.owners[kept], minlength=len(self)))
        return Ragged(self.instances[kept], offsets, self.weights[kept], self.places[kept])


def best_rows(owners: NDArray, scores: NDArray, top: int) -> tuple[NDArray, NDArray]:
    """For each column of `scores`, each bag's `top` rows by absolute value, and their ranks from 0.

    The rows' `owners` ascend. Ties go to the earlier row.
    """
    # Non-negative floats sort as their bits do, so one integer sort orders bags and scores at once.
    bits = np.abs(scores.T, dtype=np.float32, order="C").view(np.int32)
    order = np.argsort((owners << 32) - bits, kind="stable")
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return order[:, ranks < top].T, ranks[ranks < top]


def batches_of(bags: Ragged, positions: NDArray, scale: int = 1) -> list[NDArray]:
    """Cut the positions of some bags into runs of `scale` times 4,000 instances. No bag is divided."""
    lengths = np.maximum(np.diff(bags.offsets)[positions], 1)
    numbers = (np.cumsum(lengths) - lengths) // (scale * _BATCH_ROWS)
    return np.split(positions, np.flatnonzero(np.diff(numbers)) + 1)


def add_to_bags(totals: NDArray, bags: Ragged, rows: slice, values: NDArray) -> None:
    """Add the weighted values of some rows to their bags' totals, in place."""
    from .kinds.numba_kernels import add_by_owner

    add_by_owner(np.ascontiguousarray(values), bags.weights[rows], bags.owners[rows], totals)


def bag_totals(bags: Ragged, values_of: Callable[[NDArray], NDArray], n_columns: int) -> NDArray:
    """Each bag's weighted sum of ``values_of(instances)``, however large the bag is."""
    # In single precision, a sum would depend on where the pieces cut its bag.
    totals = np.zeros((len(bags), n_columns))
    for rows in pieces(len(bags.instances)):
        add_to_bags(totals, bags, rows, values_of(bags.instances[rows]))
    return totals.astype(np.float32)
