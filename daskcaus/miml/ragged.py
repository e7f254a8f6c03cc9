"""Some bags held in memory as one array of instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..bags.blocks import offsets_of


@dataclass(frozen=True)
class Ragged:
    """Bag ``b`` is rows ``offsets[b]:offsets[b + 1]``.

    In a thinned bag a row stands for ``weights`` instances, and ``places`` is its position in the whole bag.
    In a task, `instances` may be `StreamedRows`, so code that meets whole bags reads them by slices.
    """

    instances: NDArray
    offsets: NDArray
    weights: NDArray
    places: NDArray

    @classmethod
    def whole(cls, instances: NDArray, offsets: NDArray) -> "Ragged":
        offsets = np.asarray(offsets, np.int64)
        places = np.arange(len(instances)) - np.repeat(offsets[:-1], np.diff(offsets))
        return cls(instances, offsets, np.ones(len(instances), np.float32), places)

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

    def rows_of(self, bags: NDArray) -> NDArray:
        lengths = np.diff(self.offsets)[bags]
        return np.arange(lengths.sum()) + np.repeat(self.offsets[bags] - offsets_of(lengths)[:-1], lengths)

    def take(self, bags: NDArray) -> "Ragged":
        """The bags at these positions."""
        if np.array_equal(bags, np.arange(len(self))):
            return self
        rows = self.rows_of(bags)
        offsets = offsets_of(np.diff(self.offsets)[bags])
        return Ragged(self.instances[rows], offsets, self.weights[rows], self.places[rows])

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
