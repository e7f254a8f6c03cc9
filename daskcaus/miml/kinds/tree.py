"""A tree over many fine cells, and the branches of it that a label tells from the rest of their kinds.

The cells and the tree owe nothing to the labels, so every node can be tested on all the bags, as in
treeclimbR (Huang and others, 2021). docs/model.md states the test.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import ward
from scipy.linalg import orth
from scipy.spatial.distance import pdist

from ...stats.estimates import column_sums, score_p_values
from ...stats.families import Family
from ...stats.kernels import column_pieces, squared_distances, standardise
from ...stats.mixed import ALIASED, Residuals, side_by_side
from ...stats.prevalence import varying
from ..designs import Comparison, StudyDesign
from ..ragged import Ragged
from .cells import cells_of, means_by_cell
from .clouds import Clouds
from .scaling import Scaler

NO_BRANCH = -1
# A branch that chance made would pass the later tests too, so the scan's errors add to theirs.
_SHARE_OF_ALPHA = 0.2
# A rare population takes this many steps to draw a centre out of its neighbours.
_LLOYD_STEPS = 15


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


def _table(rows: NDArray, columns: NDArray, weights: NDArray, shape: tuple[int, int]) -> sparse.csr_array:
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
        counts = _table(bags.owners, kinds, weights, (len(bags), n_kinds))
        by_cell = _table(bags.owners, cells, weights, (len(bags), len(nodes)))
        shares = _table(kinds, cells, weights, (n_kinds, len(nodes))) @ nodes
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


def _nodes_by_profile(bags: Ragged, clouds: NDArray, cells: NDArray, hosts: NDArray) -> NDArray:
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


def _whitener(table: NDArray, n_fixed: int, model: Residuals) -> tuple[NDArray, NDArray]:
    """Orthonormal axes (rows, axes), and the share of each that generalised least squares takes off.

    That is all of the table's first `n_fixed` columns, and some of its random ones.
    """
    fixed = table[:, Residuals.of(table).estimable(range(n_fixed))]
    axes = orth(fixed, ALIASED) if fixed.size else fixed
    shares = np.ones(axes.shape[1])
    if random := model.estimable(range(n_fixed, table.shape[1] - 1)):
        squares, directions = np.linalg.eigh(model.products[random][:, random])
        kept = squares > ALIASED * squares[-1]
        squares = squares[kept]
        axes = np.hstack([axes, table @ (model.weights[:, random] @ directions[:, kept] / np.sqrt(squares))])
        shares = np.r_[shares, 1 - (1 + squares / model.reml_penalty(random)) ** -0.5]
    return axes, shares


def p_values(
    scores: NDArray, comparison: Comparison, covariates: NDArray, amounts: NDArray, level: float = 1.0
) -> NDArray:
    """Of the link between each column of `scores` and the outcome. All arrays have a row for each bag.

    The `covariates` are fixed effects, and the `amounts` a random one. The variance is the larger of the
    plain one and the sandwich. Where those agree and there are no amounts, this is a regression's t-test.
    A column that fails the `level` with the plain variance is spared the sandwich.
    """
    table = side_by_side(comparison.rows(np.hstack([covariates, amounts])), comparison.outcome[:, None])
    model = Residuals.of(table).given(range(covariates.shape[1]))
    if model.freedom < 2 or not model.estimable([-1]):
        return np.ones(scores.shape[1])
    axes, shares = _whitener(table, covariates.shape[1], model)
    taken = axes * shares
    residuals = comparison.outcome - taken @ (comparison.outcome @ axes)
    weighing = (comparison.units * residuals).tocsr()
    n_left = min(model.freedom, comparison.n_units)

    def tested(totals: NDArray, variances: NDArray) -> NDArray:
        return score_p_values(totals / np.sqrt(variances + 1e-30), np.zeros(1), n_left, n_left - 1)

    found = np.empty(scores.shape[1])
    for some in column_pieces(scores):
        rows = comparison.rows(scores[:, some]).astype(float)
        along = axes.T @ rows
        totals = residuals @ rows - residuals @ taken @ along
        squares = column_sums(rows, rows)
        left = np.maximum(squares - (shares * (2 - shares)) @ along**2, ALIASED * squares)
        plain = left * (residuals @ residuals) / model.freedom
        close = tested(totals, plain) <= level
        robust = np.zeros(len(plain))
        robust[close] = np.sum((weighing @ (rows[:, close] - taken @ along[:, close])) ** 2, axis=0)
        found[some] = tested(totals, np.maximum(plain, robust))
    return found


@dataclass(frozen=True)
class Scan:
    """Asks which nodes tell of a label what the kinds don't. The arrays have a row for each scanned bag."""

    design: StudyDesign
    family: Family
    codes: NDArray
    groups: NDArray | None
    covariates: NDArray
    alpha: float
    most_branches: int

    def branches(self, bags: Ragged, clouds: NDArray, cells: NDArray, nodes: NDArray) -> NDArray:
        """Each cell's branch. `clouds` and `cells` are by instance.

        A label's most significant node becomes a kind, and the others are tested again, until none passes
        Bonferroni's rule over all the nodes and labels.
        """
        labels = np.flatnonzero(varying(self.codes))
        numbers = np.full(len(nodes), NO_BRANCH)
        hosts = (_table(clouds, cells, bags.weights, (clouds.max() + 1, len(nodes))) @ nodes).argmax(axis=0)
        excess = Excess.of(bags, clouds, cells, nodes)
        level = _SHARE_OF_ALPHA * self.alpha / (nodes.shape[1] * max(len(labels), 1))
        for label in labels:
            comparison = self.design.comparison(self.codes[:, label], self.groups, self.family)
            divided: list[int] = []
            while numbers.max() + 1 < self.most_branches and len(excess.nodes):
                found = self._p_values(excess, comparison, np.isin(hosts[excess.nodes], divided), level)
                if found.min() > level:
                    break
                node = excess.nodes[found.argmin()]
                divided.append(hosts[node])
                numbers[nodes[:, node]] = numbers.max() + 1
                kinds = np.where(numbers[cells] == NO_BRANCH, clouds, clouds.max() + 1 + numbers[cells])
                excess = Excess.of(bags, kinds, cells, nodes)
        return numbers

    def _p_values(self, excess: Excess, comparison: Comparison, is_divided: NDArray, level: float) -> NDArray:
        return p_values(excess.scores, comparison, self.covariates, excess.amounts, level)


class ResponseScan(Scan):
    """Asks which clouds a treatment shifts, whatever else it does.

    Every part of a shifted cloud is shifted too, so a cloud is divided only once.
    """

    def _p_values(self, excess: Excess, comparison: Comparison, is_divided: NDArray, level: float) -> NDArray:
        found = p_values(excess.scores, comparison, self.covariates, excess.amounts[:, :0], level)
        return np.where(is_divided, 1, found)


def cut_branches(
    bags: Ragged, scaler: Scaler, metric: Scaler, clouds: Clouds, scan: Scan
) -> tuple[Branches | None, NDArray]:
    """The branches, if any, and their means in the `metric`.

    There are about as many cells as each has instances. They are in the plain space of `scaler`, since the
    metric shrinks whatever varies within a cloud.
    """
    centres, cells = cells_of(scaler(bags.instances), isqrt(len(bags.instances)), _LLOYD_STEPS)
    of_instance = clouds.of_instances(bags.instances, metric)
    hosts = _table(of_instance, cells, bags.weights, (of_instance.max() + 1, len(centres))).argmax(axis=0)
    trees = [nodes_of(centres), _nodes_by_profile(bags, of_instance, cells, hosts)]
    numbers = scan.branches(bags, of_instance, cells, np.unique(np.hstack(trees), axis=1))
    inside = numbers[cells] != NO_BRANCH
    if not inside.any():
        return None, clouds.centres[:0]
    means = means_by_cell(metric(bags.instances[inside]), numbers[cells[inside]])
    return Branches(scaler, centres, numbers), means
