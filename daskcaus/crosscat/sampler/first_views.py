"""A random first partition of the columns that follows their affinities. It is no part of the model."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...compiling import compiled

# Above 1, modularity favours smaller groups. Each chain draws its own value.
_RESOLUTIONS = (1.0, 1.5)
_MODULARITY_PASSES = 4
# Views are twins if the affinity between them is this share of that within them, again drawn for each chain.
_TWIN_SHARES = (0.4, 0.7)


def scattered_views(affinity: NDArray, rng: Generator) -> NDArray:
    n_columns = len(affinity)
    # Views merge more easily than they split, so start with plenty: each column joins the most related of
    # some random founders. Founders are drawn from among the columns least related to those drawn before.
    founders, closeness = [], np.zeros(n_columns)
    for _ in range(rng.integers(1, 3, endpoint=True) * int(np.sqrt(n_columns)) // 2 + 1):
        founders.append(np.argmax(rng.random(n_columns) / (1 + closeness)))
        closeness += affinity[founders[-1]]
        closeness[founders[-1]] = np.inf
    pulls = affinity[founders] + 0.01 * rng.random((len(founders), n_columns))
    pulls[np.arange(len(founders)), founders] = np.inf
    return _merge_twins(_raise_modularity(pulls.argmax(axis=0), affinity, rng), affinity, rng)


def _raise_modularity(views: NDArray, affinity: NDArray, rng: Generator) -> NDArray:
    """Move columns, one by one, to where their affinity most exceeds what their degrees would give by chance.

    A chain on a long table keeps most of its first views, so a column that a founder took by luck would stay.
    """
    degrees, resolution = affinity.sum(axis=1, dtype=float), rng.uniform(*_RESOLUTIONS)
    for _ in range(_MODULARITY_PASSES):
        order = rng.permutation(np.flatnonzero(degrees))
        _move_each(views, affinity, degrees, resolution * degrees[order] / degrees.sum(), order)
    return views


@compiled()
def _move_each(views: NDArray, affinity: NDArray, degrees: NDArray, shares: NDArray, order: NDArray) -> None:
    """By chance, each column of `order` would have its one of `shares` of every other column's degree."""
    for place, column in enumerate(order):
        excess = np.zeros(views.max() + 2)
        for other in range(len(views)):
            if other != column:
                excess[views[other]] += affinity[column, other] - shares[place] * degrees[other]
        views[column] = excess.argmax()


def _merge_twins(views: NDArray, affinity: NDArray, rng: Generator) -> NDArray:
    """Modularity is relative, so it cuts up even columns that all have one cause. This joins them again."""
    labels, views = np.unique(views, return_inverse=True)
    members, least = (views == np.arange(len(labels))[:, None]).astype(float), rng.uniform(*_TWIN_SHARES)
    # A column's best partner stands in for its affinity to itself, so that a lone column has one too.
    sums = members @ affinity @ members.T + np.diag(members @ affinity.max(axis=1).astype(float))
    while True:
        within = np.sqrt(np.diag(sums)) + 1e-9
        shares = np.triu(sums / np.outer(within, within), 1).round(6)
        kept, gone = np.unravel_index(shares.argmax(), shares.shape)
        if shares[kept, gone] < least:
            return views
        views[views == gone] = kept
        sums[kept] += sums[gone]
        sums[:, kept] += sums[:, gone]
        sums[gone] = sums[:, gone] = 0
