"""What the samples have in common: groups of columns, and each group's clusters of rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import squareform
from scipy.special import entr

from ..sampler.affinity import ranked_by_size

DEFAULT_THRESHOLD = 0.75
_ROWS_COMPARED = 5000
# Two clusters are the same if Dice's coefficient is above this.
_SAME_CLUSTER, _FAIR_SHARE = 0.85, 0.02


def group_labels(pairs: NDArray, threshold: float) -> NDArray:
    """Each column's group, from 0, such that every pair in one is together with a chance above `threshold`.

    That relation is not transitive, so groups are built by complete linkage, the surest pairs first.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    return fcluster(linkage(np.maximum(1 - pairs, 0), "complete"), 1 - threshold - 1e-9, "distance") - 1


def groups_above(together: NDArray, eligible: NDArray, threshold: float) -> list[NDArray]:
    """The groups of two or more eligible columns, the largest first."""
    columns = np.flatnonzero(eligible)
    if len(columns) < 2:
        return []
    labels = group_labels(squareform(together[np.ix_(columns, columns)], checks=False), threshold)
    groups = [columns[labels == label] for label in np.unique(labels)]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: (-len(group), group[0]))


def central_clustering(clusterings: list[NDArray]) -> NDArray:
    """The clustering nearest to the others in variation of information, with its largest cluster first."""
    rows = np.random.default_rng(0).permutation(len(clusterings[0]))[:_ROWS_COMPARED]
    some = [clustering[rows].astype(np.int64) for clustering in clusterings]
    terms = entr(np.arange(len(rows) + 1) / len(rows))  # An entropy is a sum of these, by count.
    own = np.array([terms[np.bincount(each)].sum() for each in some])
    distances, width = np.zeros((len(some), len(some))), max(each.max() for each in some) + 1
    for i, first in enumerate(each * width for each in some):
        for j in range(i):
            joint = terms[np.bincount(first + some[j])].sum()
            distances[i, j] = distances[j, i] = 2 * joint - own[i] - own[j]
    # Rounded, so that a tie goes to the first whatever the processor's last digits.
    return ranked_by_size(clusterings[distances.sum(axis=1).round(9).argmin()])


def contingency(one: NDArray, two: NDArray, shape: tuple[int, int] | None = None) -> NDArray:
    """How many rows have each pair of labels."""
    shape = shape or (int(one.max()) + 1, int(two.max()) + 1)
    return np.bincount(np.ravel_multi_index((one, two), shape), minlength=np.prod(shape)).reshape(shape)


def n_reproducible(central: NDArray, clusterings: list[NDArray]) -> int:
    """How many clusters of `central` hold a fair share of the rows, and come back in most `clusterings`."""
    rows = np.random.default_rng(0).permutation(len(central))[:_ROWS_COMPARED]
    sizes, overlaps = np.bincount(central[rows]), []
    for other in clusterings:
        shared = contingency(central[rows], other[rows])
        overlaps.append((2 * shared / np.maximum(sizes[:, None] + shared.sum(axis=0), 1)).max(axis=1))
    comes_back = np.quantile(overlaps, 0.5, axis=0, method="lower") > _SAME_CLUSTER
    return int(np.sum(comes_back & (sizes >= _FAIR_SHARE * len(rows))))


def share_explained(values: NDArray, clusters: NDArray) -> float:
    """The share of a column's variance that lies between clusters."""
    present = ~np.isnan(values)
    values, clusters = values[present] - values[present].mean(dtype=float), clusters[present]
    between = np.bincount(clusters, values) ** 2 / np.maximum(np.bincount(clusters), 1)
    return float(between.sum() / (np.square(values).sum() + 1e-300))
