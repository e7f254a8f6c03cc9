"""Where the labels join clouds, and where they divide them. docs/model.md states the tests.

The trees owe nothing to the labels, so every node can be tested on all the bags, as in treeclimbR (Huang and
others, 2021).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from ...stats.estimates import column_sums, score_p_values
from ...stats.families import Family
from ...stats.kernels import column_pieces
from ...stats.mixed import ALIASED, Residuals, side_by_side
from ...stats.prevalence import varying
from ..designs import Comparison, StudyDesign
from ..ragged import Ragged
from ..terms import sort_of_bags
from . import joins
from .cells import cells_of, means_by_cell
from .clouds import Clouds
from .scaling import Scaler
from .tree import NO_BRANCH, Branches, Excess, nodes_by_profile, nodes_of, tally

# A kind that chance made would pass the later tests too, so the scan's errors add to theirs.
_SHARE_OF_ALPHA = 0.2
# A rare population takes this many steps to draw a centre out of its neighbours.
_LLOYD_STEPS = 15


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
    adjust_for_size: bool | str

    @property
    def _labels(self) -> NDArray:
        return np.flatnonzero(varying(self.codes))

    def _comparisons(self) -> Iterator[Comparison]:
        return (
            self.design.comparison(self.codes[:, label], self.groups, self.family) for label in self._labels
        )

    def _level(self, nodes: NDArray) -> float:
        """By Bonferroni's rule over all the nodes and labels."""
        return _SHARE_OF_ALPHA * self.alpha / (nodes.shape[1] * max(len(self._labels), 1))

    def joined(self, bags: Ragged, metric: Scaler, clouds: NDArray, n_clouds: int) -> NDArray:
        """Each cloud's kind. `clouds` is by instance."""
        counts = tally(bags.owners, clouds, bags.weights, (len(bags), n_clouds)).toarray().astype(float)
        if joins.held_by_most(counts).sum() < 2:
            return np.arange(n_clouds)
        nodes = joins.unions_of(joins.borders_of(bags.instances, clouds, n_clouds, metric), counts)
        if nodes.shape[1] == n_clouds:
            return np.arange(n_clouds)
        sort = sort_of_bags(counts, self.adjust_for_size, self.alpha)
        amounts = sort.amounts(counts @ nodes, counts.sum(axis=1))
        covariates = sort.with_size(self.covariates, bags.sizes)
        chosen = {
            node
            for comparison in self._comparisons()
            for node in joins.followed(nodes, amounts, comparison, covariates, self._level(nodes), self.alpha)
        }
        return joins.kinds_of(nodes[:, sorted(chosen)])

    def branches(self, bags: Ragged, clouds: NDArray, cells: NDArray, nodes: NDArray) -> NDArray:
        """Each cell's branch. `clouds` and `cells` are by instance.

        A label's most significant node becomes a kind, and the others are tested again, until none passes.
        """
        numbers = np.full(len(nodes), NO_BRANCH)
        hosts = (tally(clouds, cells, bags.weights, (clouds.max() + 1, len(nodes))) @ nodes).argmax(axis=0)
        excess = Excess.of(bags, clouds, cells, nodes)
        level = self._level(nodes)
        for comparison in self._comparisons():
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

    Every part of a shifted cloud is shifted too, so a cloud is divided only once. No kind is held fixed
    against another, so none need be joined.
    """

    def joined(self, bags: Ragged, metric: Scaler, clouds: NDArray, n_clouds: int) -> NDArray:
        return np.arange(n_clouds)

    def _p_values(self, excess: Excess, comparison: Comparison, is_divided: NDArray, level: float) -> NDArray:
        found = p_values(excess.scores, comparison, self.covariates, excess.amounts[:, :0], level)
        return np.where(is_divided, 1, found)


def join_and_divide(
    bags: Ragged, scaler: Scaler, metric: Scaler, clouds: Clouds, scan: Scan
) -> tuple[Clouds, Branches | None, NDArray]:
    """The clouds once they are joined; the branches, if any; and their means in the `metric`.

    There are about as many cells as each has instances. They are in the plain space of `scaler`, since the
    metric shrinks whatever varies within a cloud.
    """
    centres, cells = cells_of(scaler(bags.instances), isqrt(len(bags.instances)), _LLOYD_STEPS)
    of_instance = clouds.of_instances(bags.instances, metric)
    kinds = scan.joined(bags, metric, of_instance, clouds.numbers.max() + 1)
    clouds = replace(clouds, numbers=kinds[clouds.numbers])
    of_instance = kinds[of_instance]
    hosts = tally(of_instance, cells, bags.weights, (of_instance.max() + 1, len(centres))).argmax(axis=0)
    trees = [nodes_of(centres), nodes_by_profile(bags, of_instance, cells, hosts)]
    numbers = scan.branches(bags, of_instance, cells, np.unique(np.hstack(trees), axis=1))
    inside = numbers[cells] != NO_BRANCH
    if not inside.any():
        return clouds, None, clouds.centres[:0]
    means = means_by_cell(metric(bags.instances[inside]), numbers[cells[inside]])
    return clouds, Branches(scaler, centres, numbers), means
