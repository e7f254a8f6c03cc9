"""How strongly two columns depend on each other, which a partition of the columns can't show."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from ..sampler.affinity import ranked_by_size
from ..schema.table import EncodedTable

_MOST_BINS = 8
_ROWS_PER_PAIR_OF_BINS = 10
_MOST_ROWS, _LEAST_ROWS, _OPERATIONS = 20_000, 1000, 2e10
_COLUMNS_PER_BLOCK = 64
# The chance that any of a table's independent pairs is given a strength.
_FALSE_ALARMS = 0.01


def binned(x: NDArray, has_order: bool, n_bins: int) -> NDArray:
    """Each cell's bin, or -1 if it is blank: quantiles if there is an order, or else the commonest levels."""
    known, result = ~np.isnan(x), np.full(len(x), -1)
    _, bins, counts = np.unique(x[known], return_inverse=True, return_counts=True)
    if len(counts) > n_bins and has_order:
        shares = counts / counts.sum()
        middles = np.cumsum(shares) - shares / 2
        bins = np.unique((middles * n_bins).astype(int).clip(0, n_bins - 1), return_inverse=True)[1][bins]
    elif len(counts) > n_bins:
        bins = np.minimum(ranked_by_size(bins), n_bins - 1)
    result[known] = bins
    return result


def strengths(table: EncodedTable) -> NDArray:
    """Each pair's informational correlation, ``sqrt(1 - exp(-2 I))`` (Linfoot, 1957), from binned cells.

    The mutual information I is corrected for its bias, and is zero where a G-test can't tell it from none.
    """
    n_columns = table.n_columns
    n_rows = int(np.clip(_OPERATIONS / (_MOST_BINS * n_columns) ** 2, _LEAST_ROWS, _MOST_ROWS))
    cells = table.by_row[np.random.default_rng(0).permutation(table.n_rows)[:n_rows]]
    n_bins = int(np.clip(np.sqrt(len(cells) / _ROWS_PER_PAIR_OF_BINS), 2, _MOST_BINS))
    bins = [binned(x, table.has_order(j), n_bins) for j, x in enumerate(cells.T)]
    widths = [max(each.max(), 0) + 1 for each in bins]
    marks = np.vstack(
        [np.arange(widths[j])[:, None] == each for j, each in enumerate(bins)], dtype=np.float32
    )
    bounds, result = np.append(0, np.cumsum(widths)), np.zeros((n_columns, n_columns))
    level = _FALSE_ALARMS / max(n_columns * (n_columns - 1) / 2, 1)
    for start in range(0, n_columns, _COLUMNS_PER_BLOCK):
        block = slice(start, min(start + _COLUMNS_PER_BLOCK, n_columns))
        counts = (marks[bounds[start] : bounds[block.stop]] @ marks.T).astype(float)
        statistic, freedom, n = _g_tests(counts, bounds[block] - bounds[start], bounds[:-1])
        information = np.maximum(statistic - freedom, 0) / np.maximum(2 * n, 1)
        is_clear = (freedom > 0) & (chdtrc(np.maximum(freedom, 1), statistic) < level)
        result[block] = is_clear * np.sqrt(-np.expm1(-2 * information))
    np.fill_diagonal(result, 1)
    return result


def _g_tests(counts: NDArray, tops: NDArray, lefts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The statistic, degrees of freedom and total of each contingency table, which start at these places."""
    down = partial(np.add.reduceat, indices=tops, axis=0)
    across = partial(np.add.reduceat, indices=lefts, axis=1)
    rows, columns = across(counts), down(counts)
    n = down(rows)
    given_rows = down(across(xlogy(counts, counts)) - xlogy(rows, rows))
    half = given_rows - across(xlogy(columns, columns)) + xlogy(n, n)
    freedom = np.maximum(down(np.sign(rows)) - 1, 0) * np.maximum(across(np.sign(columns)) - 1, 0)
    return np.maximum(2 * half, 0), freedom, n
