"""From the chains to the refined model: which columns form a block, and where its mixtures start."""

import numpy as np
from numpy.typing import NDArray

from ..sampler.affinity import coarse_bins, ranked_by_size
from ..sampler.state import State
from ..schema.table import EncodedTable
from .filtering import OPEN
from .normals import Intervals, NormalMixture, fit_mixture

# A row costs the cube of its block's known cells.
_MOST_COLUMNS = 100
_MOST_COORDINATES = 320
_COORDINATES_OF_A_TREE = 16
# A shorter table hides even a correlation of 0.3, so all its columns count as related.
_ROWS_TO_TELL = 100
# A component costs memory in the square of the coordinates, and time in their cube.
_MOST_COMPONENTS = 64
_MOST_COVARIANCES = 1_000_000
_OPERATIONS = 1e9
_FEWEST_MIXTURES = 2
_MOST_MIXTURES = 16


def related_blocks(table: EncodedTable, closeness: NDArray) -> list[NDArray]:
    """The connected components of the columns that are close at all. One that is too large is cut."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.sparse.csgraph import connected_components

    n_forks = np.minimum(table.layout[:, 3] - 2, _COORDINATES_OF_A_TREE)
    sizes = np.where(list(map(table.has_order, range(table.n_columns))), 1, n_forks)
    labels = connected_components((closeness > 0) | (table.n_rows < _ROWS_TO_TELL))[1]
    waiting = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    blocks = []
    while waiting:
        places = waiting.pop()
        if len(places) <= _MOST_COLUMNS and sizes[places].sum() <= _MOST_COORDINATES:
            blocks.append(places)
            continue
        distances = closeness.max() - closeness[np.ix_(places, places)][np.triu_indices(len(places), 1)]
        is_first = fcluster(linkage(distances, "ward"), 2, "maxclust") == 1
        if is_first.all():  # All are equally close.
            is_first[::2] = False
        waiting += [places[is_first], places[~is_first]]
    return sorted(blocks, key=min)


def n_mixtures(intervals: Intervals) -> int:
    """As many as take about the same time for any block. A narrow one gains most from their average."""
    n_rows, size = intervals.lower.shape
    n_known = np.mean(intervals.upper - intervals.lower < 2 * OPEN, axis=0).sum()
    operations = n_rows * (n_known**3 / 2 + 1500 * n_known) + 300 * size**3
    return 1 if size == 1 else int(np.clip(_OPERATIONS // operations, _FEWEST_MIXTURES, _MOST_MIXTURES))


def strata_for(table: EncodedTable, closeness: NDArray, n_mixtures: int) -> NDArray:
    """For each mixture, each row's stratum by one column of levels, or -1 for a blank.

    All links may differ between strata, as in the general location model (Olkin and Tate, 1961). A column
    has its turns in proportion to the pairs of rows that it parts, and to its `closeness` to the others.
    """
    options = np.full((table.n_columns, table.n_rows), -1, np.int8)
    claims = np.zeros(table.n_columns)
    for place in filter(table.has_levels, range(table.n_columns)):
        is_known = ~np.isnan(table.by_column[place])
        options[place, is_known] = coarse_bins(table.by_column[place, is_known], table.has_order(place))
        sizes = np.bincount(options[place, is_known])
        claims[place] = (sizes.sum() ** 2 - sizes @ sizes) * np.delete(closeness[place], place).sum()
    if not claims.any():
        return np.zeros((n_mixtures, table.n_rows), np.int8)
    turns = (np.arange(n_mixtures) + 0.5) / n_mixtures * claims.sum()
    return options[np.searchsorted(np.cumsum(claims), turns)]


def most_components(table: EncodedTable, intervals: Intervals) -> int:
    # One component can give a lone column's levels any probabilities.
    if table.n_columns == 1 and table.has_levels(0):
        return 1
    return int(np.clip(_MOST_COVARIANCES // len(intervals.order) ** 2, 1, _MOST_COMPONENTS))


def fit_from_chain(
    state: State, strata: NDArray, intervals: Intervals, rows: NDArray, most: int, seed: tuple[int, ...]
) -> NormalMixture:
    """Fit a mixture to some rows, from the clusters of one of the chain's views within each stratum."""
    rng = np.random.default_rng(seed)
    clusters = state.clusters[rng.choice(state.views), rows]
    return fit_mixture(intervals.take(rows), *_crossed(strata[rows], clusters, most), rng)


def _crossed(strata: NDArray, clusters: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """Each row's component, and each component's stratum. The smallest of a stratum's clusters share one."""
    is_known = strata >= min(strata.max(), 0)
    ranks = ranked_by_size(np.unique([strata, clusters], axis=1, return_inverse=True)[1])
    kept = np.where(ranks < most - strata.max() - 1, ranks, -1)
    pairs, components = np.unique([strata[is_known], kept[is_known]], axis=1, return_inverse=True)
    result = np.full(len(strata), -1)
    result[is_known] = components
    return result, pairs[0]
