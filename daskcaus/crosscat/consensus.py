"""What the samples have in common: coassignment, groups of columns, and each group's clusters of rows."""

import numpy as np
from numpy.typing import NDArray

_ROWS_COMPARED = 5000
_VIEWS_PER_PRODUCT = 2048


def coassignment(views: NDArray) -> NDArray:
    """The share of the partitions in `views`, of shape (samples, columns), that put each pair together."""
    n_samples, n_columns = views.shape
    counts = np.zeros((n_columns, n_columns), np.float32)
    if not n_columns:
        return counts
    step = max(1, _VIEWS_PER_PRODUCT // (int(views.max()) + 1))
    for start in range(0, n_samples, step):
        some = views[start : start + step]
        members = np.concatenate([np.unique(each)[:, None] == each for each in some], dtype=np.float32)
        counts += members.T @ members
    return counts.astype(float) / n_samples


def is_dependent(gains: NDArray, n_rows: int) -> NDArray:
    """Whether the rest of a column's view predicts it better than chance would, among so many columns.

    `gains` are log likelihood ratios over `n_rows` left-out rows. A short table can't give much evidence, so
    a tenth of a nat per row is always enough.
    """
    return gains > min(np.log(len(gains)) + 2, max(0.1 * n_rows, 1.0))


def groups_above(together: NDArray, eligible: NDArray, threshold: float) -> list[NDArray]:
    """Groups of eligible columns in which every pair is together with probability above `threshold`.

    That relation is not transitive, so groups are built by complete linkage, the surest pairs first.
    The largest group comes first.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    columns = np.flatnonzero(eligible)
    if len(columns) < 2:
        return []
    distances = 1 - together[np.ix_(columns, columns)][np.triu_indices(len(columns), 1)]
    labels = fcluster(linkage(np.maximum(distances, 0), "complete"), 1 - threshold - 1e-9, "distance")
    groups = [columns[labels == label] for label in np.unique(labels)]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: (-len(group), group[0]))


def central_clustering(clusterings: list[NDArray]) -> NDArray:
    """The clustering nearest to the others in variation of information, with its largest cluster first."""
    rows = np.random.default_rng(0).permutation(len(clusterings[0]))[:_ROWS_COMPARED]
    some = [clustering[rows].astype(np.int64) for clustering in clusterings]
    own = np.array([_entropy(each) for each in some])
    distances = np.zeros((len(some), len(some)))
    for i, j in zip(*np.triu_indices(len(some), 1), strict=True):
        distances[i, j] = distances[j, i] = (
            2 * _entropy(some[i] * (some[j].max() + 1) + some[j]) - own[i] - own[j]
        )
    central = clusterings[distances.sum(axis=1).argmin()]
    return np.argsort(np.argsort(-np.bincount(central), kind="stable"))[central]


def _entropy(labels: NDArray) -> float:
    shares = np.bincount(labels) / len(labels)
    shares = shares[shares > 0]
    return float(-shares @ np.log(shares))


def share_explained(values: NDArray, clusters: NDArray) -> float:
    """The share of a column's variance that lies between clusters."""
    present = ~np.isnan(values)
    values, clusters = values[present] - values[present].mean(dtype=float), clusters[present]
    between = np.bincount(clusters, values) ** 2 / np.maximum(np.bincount(clusters), 1)
    return float(between.sum() / (np.square(values).sum() + 1e-300))
