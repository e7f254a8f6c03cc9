"""A quick measure of dependence between columns. It guides proposals, and is no part of the model."""

import numpy as np
from numpy.typing import NDArray

from ..schema.table import EncodedTable

_BINS = 4
_MOST_ROWS = 20_000
_LEAST_ROWS = 500
_OPERATIONS = 4e9
_COLUMNS_PER_BLOCK = 256
# Chi-square statistics within this many standard deviations of independence count as none.
_CHANCE = 2.0


def column_affinity(table: EncodedTable) -> NDArray:
    """Each pair's chi-square statistic on binned cells, in standard deviations beyond chance, or zero."""
    n_rows = int(np.clip(_OPERATIONS / ((_BINS - 1) * table.n_columns) ** 2, _LEAST_ROWS, _MOST_ROWS))
    rows = np.sort(np.random.default_rng(0).permutation(table.n_rows)[:n_rows])
    contrasts = [_contrasts(cells, table.has_order(j)) for j, cells in enumerate(table.by_row[rows].T)]
    freedoms = np.array([len(each) for each in contrasts])
    stacked, bounds = np.concatenate(contrasts), np.append(0, np.cumsum(freedoms))
    present = (~np.isnan(table.by_row[rows])).mean(axis=0, dtype=np.float32) + np.float32(1e-9)
    affinity = np.empty((table.n_columns, table.n_columns), np.float32)
    for start in range(0, table.n_columns, _COLUMNS_PER_BLOCK):
        block = slice(start, min(start + _COLUMNS_PER_BLOCK, table.n_columns))
        squares = np.square(stacked[bounds[block.start] : bounds[block.stop]] @ stacked.T)
        sums = np.add.reduceat(np.add.reduceat(squares, bounds[block] - bounds[start]), bounds[:-1], axis=1)
        chi_square = sums / (len(rows) * np.outer(present[block], present))
        expected = np.outer(freedoms[block], freedoms)
        affinity[block] = np.maximum((chi_square - expected) / np.sqrt(2 * expected) - _CHANCE, 0)
    np.fill_diagonal(affinity, 0)
    # Rounding hides the last bits of the product, which can differ between machines.
    return np.round(affinity, 1)


def ranked_by_size(labels: NDArray) -> NDArray:
    """The same parts, numbered from the largest. Of equals, the lower label comes first."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def coarse_bins(values: NDArray, has_order: bool) -> NDArray:
    """Each known cell's quartile or, without an order, which of the commonest levels or the rest it has."""
    if not has_order:
        return np.minimum(ranked_by_size(values.astype(int)), _BINS - 1)
    quartiles = np.sort(values)[len(values) * np.arange(1, _BINS) // _BINS] if len(values) else np.empty(0)
    return np.searchsorted(quartiles, values)


def _contrasts(cells: NDArray, has_order: bool) -> NDArray:
    """Orthonormal functions of a column's bins, of shape (bins - 1, rows); zero where missing."""
    present = ~np.isnan(cells)
    values = cells[present]
    bins = coarse_bins(values, has_order)
    shares = np.bincount(bins, minlength=_BINS) / max(len(values), 1)
    later = np.cumsum(shares[::-1])[::-1] - shares
    # Helmert's contrasts: each bin against all later ones.
    usable = np.flatnonzero((shares > 0) & (later > 1e-12))
    result = np.zeros((max(len(usable), 1), len(cells)), np.float32)
    for place, each in enumerate(usable):
        steps = np.arange(_BINS) - each
        scores = np.where(steps > 0, -1 / later[each], (steps == 0) / shares[each])
        result[place, present] = (scores / np.sqrt(1 / shares[each] + 1 / later[each]))[bins]
    return result
