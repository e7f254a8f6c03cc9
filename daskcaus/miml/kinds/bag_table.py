"""Prototypes, their settings, and the bag-by-prototype table that they define."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...stats.kernels import pieces, row_by_row, squared_distances
from ..ragged import Ragged
from .scaling import Scaler

MAX_PROTOTYPES = 512
SCALINGS = ("none", "standard", "rank")
# The first width of each similarity is its usual one.
WIDTHS = {"relative": (1.0, 0.6), "paper": (1.5, 1.0, 2.5)}
_MOST_AUTOMATIC = 128
_FEWEST_PER_CLUSTER = 8
# A cluster's radius counts as if it had this many more members of the mean radius.
_PRIOR_MEMBERS = 10
# The softmax temperature of membership, as a share of the mean squared radius.
_MEMBERSHIP_SOFTNESS = 0.4
_FAR = np.float32(1e30)


@dataclass(frozen=True)
class PrototypeOptions:
    """What the user has fixed. None leaves the choice open."""

    n_prototypes: int | None
    scaling: str | None
    similarity: str | None
    width: float | None


def largest_count(n_instances: int) -> int:
    return int(np.clip(n_instances // _FEWEST_PER_CLUSTER, 2, _MOST_AUTOMATIC))


def usual_count(n_instances: int, n_labels: int) -> int:
    return min(max(32, 4 * n_labels), largest_count(n_instances))


@dataclass(frozen=True)
class BagTable:
    """For each bag and prototype, the greatest similarity and the fraction of instances nearest to it."""

    maxima: NDArray
    fractions: NDArray
    sizes: NDArray

    @classmethod
    def joined(cls, parts: list["BagTable"]) -> "BagTable":
        return cls(
            np.concatenate([part.maxima for part in parts]),
            np.concatenate([part.fractions for part in parts]),
            np.concatenate([part.sizes for part in parts]),
        )

    def take(self, bags: NDArray) -> "BagTable":
        return BagTable(self.maxima[bags], self.fractions[bags], self.sizes[bags])


@dataclass(frozen=True)
class Prototypes:
    """Cluster centres in scaled units. A prototype's *cell* is the instances nearest to it.

    The ``"paper"`` similarity is ``exp(-(distance / (width * radius))²)``. The ``"relative"`` one first
    takes off the squared distance to the instance's nearest prototype, and uses the mean radius.
    """

    scaler: Scaler
    centres: NDArray
    radii: NDArray
    similarity: str
    width: float

    def __len__(self) -> int:
        return len(self.centres)

    def in_users_units(self) -> NDArray:
        return self.scaler.undo(self.centres)

    def distances(self, instances: NDArray) -> NDArray:
        """Squared, of shape (instances, prototypes)."""
        return squared_distances(self.scaler(instances), self.centres, row_by_row)

    def cells(self, instances: NDArray) -> NDArray:
        nearest = np.empty(len(instances), np.intp)
        for rows in pieces(len(instances)):
            nearest[rows] = self.distances(instances[rows]).argmin(axis=1)
        return nearest

    def similarities(self, distances: NDArray) -> NDArray:
        if self.similarity == "relative":
            distances = distances - distances.min(axis=1, keepdims=True)
        return self._decay(distances)

    def memberships(self, instances: NDArray, sets: NDArray) -> NDArray:
        """Each instance's share in each set, a mask (sets, prototypes). Its soft cells add up to one."""
        from .numba_kernels import below_greatest

        temperature = np.float32(_MEMBERSHIP_SOFTNESS * np.mean(self.radii**2))
        # An instance's own length is the same in all its squared distances.
        exponents = row_by_row(self.scaler(instances), self.centres.T * (2 / temperature))
        below_greatest(exponents, np.einsum("ij,ij->i", self.centres, self.centres) / temperature)
        totals = row_by_row(np.exp(exponents, out=exponents), np.vstack([sets, np.ones(len(self))]).T)
        return totals[:, :-1] / totals[:, -1:]

    def maxima(self, bags: Ragged) -> tuple[NDArray, NDArray]:
        """Each bag's greatest similarity to each prototype (0 for an empty bag), and each row's cell."""
        from .numba_kernels import pool

        least = np.full((len(bags), len(self)), _FAR)
        cells = np.empty(len(bags.instances), np.int64)
        norms = np.einsum("ij,ij->i", self.centres, self.centres)
        relative = self.similarity == "relative"
        for rows in pieces(len(cells)):
            scaled = self.scaler(bags.instances[rows])
            products = row_by_row(scaled, self.centres.T)
            pool(scaled, products, norms, bags.owners[rows], relative, least, cells[rows])
        return self._decay(least), cells

    def table(self, bags: Ragged) -> tuple[BagTable, NDArray]:
        """The bags' table, and each row's cell."""
        maxima, cells = self.maxima(bags)
        counts = np.bincount(bags.owners * len(self) + cells, bags.weights, maxima.size).reshape(maxima.shape)
        fractions = (counts / np.maximum(bags.sizes, 1)[:, None]).astype(np.float32)
        return BagTable(maxima, fractions, bags.sizes), cells

    def _decay(self, distances: NDArray) -> NDArray:
        squares = self.radii**2 if self.similarity == "paper" else np.mean(self.radii**2)
        with np.errstate(over="ignore", under="ignore"):
            exponents = distances * np.float32(-1 / (self.width**2 * squares))
            return np.exp(exponents, out=exponents)


def cluster_radii(scaled: NDArray, centres: NDArray) -> NDArray:
    """The mean distance from each centre to its cell, shrunk to the overall mean so that none is zero."""
    distances = squared_distances(scaled, centres)
    cells, lengths = distances.argmin(axis=1), np.sqrt(distances.min(axis=1))
    # Where every instance sits on a centre, rounding error must not pass for a radius.
    overall = max(lengths.mean(), 0.02 * np.sqrt(scaled.var(axis=0).sum()), 1e-3)
    totals = np.bincount(cells, lengths, len(centres)) + _PRIOR_MEMBERS * overall
    return totals / (np.bincount(cells, minlength=len(centres)) + _PRIOR_MEMBERS)
