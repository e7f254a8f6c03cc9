"""Each instance's neighbours in one image, with weights that no turn, mirror or change of units alters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...stats.kernels import pieces

# A cell of a flat tissue touches six others on average. On a square, hexagonal or cubic grid, those that
# are nearer than the seventh are just the ones that it touches.
TOUCHING = 6
# Two rings of a square or hexagonal grid, and about the ten of Schürch and others (2020).
SURROUNDING = 12
# Below this total, the weights are what rounding has left of neighbours that all lie at the bandwidth.
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Neighbourhoods:
    """Of the instances in `rows`. `others` and `weights` are (rows, neighbours), and include the instance.

    A weight is Epanechnikov's kernel, whose bandwidth is the distance to the first instance that is left out.
    It falls to zero there, so no tie has to be broken.
    """

    rows: NDArray
    others: NDArray
    weights: NDArray
    bandwidths: NDArray

    @property
    def shares(self) -> NDArray:
        """The weights of the other instances, which add up to one unless there are none."""
        weights = self.weights * (self.others != self.rows[:, None])
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > _LEAST_WEIGHT, totals, np.inf)

    def make_up(self, kinds: NDArray, n_kinds: int) -> NDArray:
        """Each kind's share (rows, kinds) of each neighbourhood, with the instance itself."""
        weights = self.weights / self.weights.sum(axis=1, keepdims=True)
        cells = np.arange(len(weights))[:, None] * n_kinds + kinds[self.others]
        return np.bincount(cells.ravel(), weights.ravel(), len(weights) * n_kinds).reshape(-1, n_kinds)

    def lopsidedness(self, places: NDArray) -> NDArray:
        """How far its neighbours' centre is from each instance, in bandwidths. It is high at an edge."""
        centres = np.einsum("ij,ijk->ik", self.shares, places[self.others] - places[self.rows, None])
        return np.linalg.norm(centres, axis=1) / np.where(self.bandwidths > 0, self.bandwidths, np.inf)


def neighbourhoods(places: NDArray, size: int, rows: NDArray | None = None) -> Iterator[Neighbourhoods]:
    """Of `size` neighbours, for some or all `rows` of the `places`, a piece at a time and in any order."""
    tree = KDTree(places, balanced_tree=False)
    # In the tree's own order, one search finds in the cache what the last one read.
    rows = tree.indices if rows is None else rows
    ranks = np.arange(min(size + 2, len(places))) + 1
    for piece in pieces(len(rows)):
        distances, others = tree.query(places[rows[piece]], ranks)
        bandwidths = distances[:, -1]
        weights = np.ones_like(distances)
        if len(places) > size + 1:
            weights -= (distances / np.where(bandwidths > 0, bandwidths, 1)[:, None]) ** 2
        # Of many instances at one place, none is nearer than another, so each stands alone.
        is_stacked = bandwidths == 0
        others[is_stacked] = rows[piece][is_stacked, None]
        yield Neighbourhoods(rows[piece], others, weights, bandwidths)
