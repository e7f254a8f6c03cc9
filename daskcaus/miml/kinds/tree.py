"""Trees over many fine cells, and what a bag has in their nodes beyond what its kinds would put there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import pdist

from ...stats.kernels import column_pieces, squared_distances, standardise
from ...stats.mixed import ALIASED
from ..ragged import Ragged
from .scaling import Scaler

NO_BRANCH = -1


@dataclass(frozen=True)
class Branches:
    """Fine cells, whose `centres` are in the units of `scaler`, and each one's branch or `NO_BRANCH`."""

    scaler: Scaler
    centres: NDArray
    numbers: NDArray

    def of(self, instances: NDArray) -> NDArray:
        return self.numbers[squared_distances(self.scaler(instances), self.centres).argmin(axis=1)]


def nodes_of(points: NDArray) -> NDArray:
    """A mask (points, nodes) of Ward's tree. It grows from the leaves, so a rare population stays whole."""
    nodes = list(np.eye(len(points), dtype=bool))
    for one, other in ward(pdist(points))[:, :2].astype(int) if len(points) > 1 else []:
        nodes.append(nodes[one] | nodes[other])
    return np.column_stack(nodes)


def tally(rows: NDArray, columns: NDArray, weights: NDArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((weights, (rows, columns)), shape)


@dataclass(frozen=True)
class Excess:
    """Each bag's instances in some nodes, beyond those that its kinds would put there.

    Attributes
    ----------
    nodes : ndarray
        Those that take at most half of any kind, and so would divide kinds and never join them.
    scores : ndarray of shape (bags, nodes)
        Each bag's part in the score of a negative binomial regression, whose dispersion is by moments.
    amounts : ndarray of shape (bags, kinds)
    """

    nodes: NDArray
    scores: NDArray
    amounts: NDArray

    @classmethod
    def of(cls, bags: Ragged, kinds: NDArray, cells: NDArray, nodes: NDArray) -> "Excess":
        """`kinds` and `cells` are by instance."""
        kinds = np.unique(kinds, return_inverse=True)[1]
        n_kinds = kinds.max() + 1
        # A bag's noise is that of the rows which were kept, however many they stand for.
        weights = bags.weights * (np.diff(bags.offsets) / np.maximum(bags.sizes, 1))[bags.owners]
        counts = tally(bags.owners, kinds, weights, (len(bags), n_kinds))
        by_cell = tally(bags.owners, cells, weights, (len(bags), len(nodes)))
        shares = tally(kinds, cells, weights, (n_kinds, len(nodes))) @ nodes
        shares /= counts.sum(axis=0)[:, None] + ALIASED
        dividing = np.flatnonzero(shares.max(axis=0) <= 0.5)
        scores = np.empty((len(bags), len(dividing)), np.float32, order="F")
        for some in column_pieces(scores):
            expected = counts @ shares[:, dividing[some]]
            excess = by_cell @ nodes[:, dividing[some]] - expected
            dispersions = np.sum(excess**2 - expected, axis=0).clip(0) / (
                np.sum(expected**2, axis=0) + ALIASED
            )
            scores[:, some] = excess / (1 + dispersions * expected)
        return cls(dividing, scores, counts.toarray() ** 0.25)


def nodes_by_profile(bags: Ragged, clouds: NDArray, cells: NDArray, hosts: NDArray) -> NDArray:
    """Within each of the cells' `hosts`, the tree of those that rise and fall together among the bags.

    It follows a shifted state, which lies along no axis of its cloud. Compare CNA (Reshef and others, 2022).
    """
    excess = Excess.of(bags, clouds, cells, np.eye(len(hosts), dtype=bool))
    blocks = [np.zeros((len(hosts), 0), bool)]
    for host in np.unique(hosts[excess.nodes]):
        own = hosts[excess.nodes] == host
        within = nodes_of(standardise(excess.scores[:, own]).T)
        blocks.append(np.zeros((len(hosts), within.shape[1]), bool))
        blocks[-1][excess.nodes[own]] = within
    return np.hstack(blocks)
