"""Clouds that are parts of one population: they touch, they rise together, and an outcome follows their sum.

Left apart, each would be held fixed against the others, and none could be named (Meinshausen, 2008).
"""

import numpy as np
from numpy.typing import NDArray

from ...stats.estimates import score_p_values
from ...stats.kernels import evenly_spaced, row_keys, squared_distances
from ...stats.mixed import ALIASED, Residuals, side_by_side
from ..designs import Comparison
from .scaling import Scaler

# Each is compared with all the others.
_MOST_INSTANCES = 2048
_NEIGHBOURS = 30
# A border that is a smaller share of a cloud's neighbours is a trail of outliers.
_THINNEST_BORDER = 0.01


def borders_of(instances: NDArray, clouds: NDArray, n_clouds: int, metric: Scaler) -> NDArray:
    """For each two clouds, the pairs of their instances that are among each other's nearest neighbours."""
    rows = evenly_spaced(np.unique(row_keys(instances), return_index=True)[1], _MOST_INSTANCES)
    points = metric(instances[rows])
    distances = squared_distances(points, points)
    farthest = min(_NEIGHBOURS, len(points) - 1)
    near = distances <= np.partition(distances, farthest)[:, farthest, None]
    borders = np.zeros((n_clouds, n_clouds))
    np.add.at(borders, tuple(clouds[rows][ends] for ends in np.nonzero(near & near.T)), 1)
    return borders


def held_by_most(counts: NDArray) -> NDArray:
    return 2 * np.count_nonzero(counts, axis=0) > len(counts)


def unions_of(borders: NDArray, counts: NDArray) -> NDArray:
    """A mask (clouds, nodes) of a tree whose first nodes are the clouds. The widest border goes first.

    Most bags must hold both sides, in shares that rise together. A node has at most half of the instances,
    for its share would otherwise mirror that of the rest.
    """
    borders = borders.copy()
    sizes = counts.sum(axis=0) / counts.sum()
    covariances = np.cov(counts.T / np.maximum(counts.sum(axis=1), 1) * held_by_most(counts)[:, None])
    standing = np.eye(len(sizes), dtype=bool)
    nodes = list(standing.copy())
    while True:
        totals = np.maximum(borders.sum(axis=1), 1)
        allowed = (covariances > 0) & (np.add.outer(sizes, sizes) <= 0.5)
        widths = np.triu(borders / np.minimum.outer(totals, totals) * allowed, 1)
        if widths.max() < _THINNEST_BORDER:
            return np.column_stack(nodes)
        one, other = np.unravel_index(widths.argmax(), widths.shape)
        for table in (borders, borders.T, covariances, covariances.T, sizes, standing):
            table[one] += table[other]
            table[other] = 0
        nodes.append(standing[one].copy())


def followed(
    nodes: NDArray, amounts: NDArray, comparison: Comparison, covariates: NDArray, level: float, alpha: float
) -> list[int]:
    """The nodes that forward selection takes for one outcome, while any passes the `level`.

    The likeliest gives way to the largest around it that has at least `alpha` times its likelihood.
    """
    table = side_by_side(comparison.rows(np.hstack([amounts, covariates])), comparison.outcome[:, None])
    columns = list(range(nodes.shape[1]))
    model = Residuals.of(table).given(range(len(columns), table.shape[1] - 1)).take([*columns, -1])
    taken: list[int] = []
    while True:
        correlations = model.correlations()
        n_left = max(min(model.freedom, comparison.n_units), 0)
        passing = score_p_values(correlations * np.sqrt(n_left), np.zeros(1), n_left, n_left - 1) <= level
        if not passing.any():
            return taken
        deviances = n_left * np.log(np.maximum(1 - correlations**2, ALIASED))
        around = nodes[nodes[:, deviances.argmin()]].all(axis=0)
        likely = deviances <= deviances.min() - 2 * np.log(alpha)
        taken.append(int(np.flatnonzero(around & passing & likely)[-1]))
        model = model.given(taken[-1:])


def kinds_of(chosen: NDArray) -> NDArray:
    """Each cloud's kind. Two share one if some `chosen` node holds both, and none holds only one."""
    together = (chosen[:, None] == chosen).all(axis=2) & chosen.any(axis=1)
    np.fill_diagonal(together, True)
    return np.unique(together.argmax(axis=1), return_inverse=True)[1]
