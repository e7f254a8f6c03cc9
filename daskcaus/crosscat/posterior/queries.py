"""Questions about many rows, on arrays. Blocks of rows are fanned out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out, share, single_threaded
from ..joint.model import JointModel, Rows
from ..joint.plain import PlainPosterior
from ..joint.predictive import probabilities_at
from ..joint.rules import limits_of, offending
from ..schema.table import CONTINUOUS, COUNT

# A number's confidence is the probability that the truth is within this many standard deviations.
CONFIDENCE_REACH = 0.5
_MOST_TASKS = 32


def map_rows(
    query: Callable[..., NDArray], model: JointModel, rows: Rows, *details: Any, of_blanks: bool = False
) -> NDArray:
    """Call ``query(model, rows, *details)`` on every block of rows, and join the answers.

    `of_blanks` promises that no known cell is asked about, which spares the model leaving fitted rows out.
    """
    model.prepare(None if of_blanks else rows.positions)
    size = model.rows_per_block
    if len(rows.numbers) <= 2 * size:
        with single_threaded():
            return _map_blocks(query, model, rows, *details)
    step = size * max(2, -(-len(rows.numbers) // (size * _MOST_TASKS)))
    shared = share(model)
    jobs = [(query, shared, part, *details) for part in _cut(rows, step)]
    return np.concatenate(fan_out(_map_blocks, jobs, stage="Querying"))


def _map_blocks(query: Callable[..., NDArray], model: JointModel, rows: Rows, *details: Any) -> NDArray:
    return np.concatenate([query(model, block, *details) for block in _cut(rows, model.rows_per_block)])


def _cut(rows: Rows, size: int) -> list[Rows]:
    return [rows.take(slice(start, start + size)) for start in range(0, max(len(rows.numbers), 1), size)]


def row_densities(model: JointModel, rows: Rows) -> NDArray:
    return model.log_density(rows)


def cell_densities(model: JointModel, rows: Rows) -> NDArray:
    return model.cell_log_densities(rows)


def curves(model: JointModel, rows: Rows, column: int) -> NDArray:
    """The column's distribution in each row, whatever its own cell holds."""
    wanted = np.zeros(rows.numbers.shape, bool)
    wanted[:, column] = True
    return model.curves(rows, wanted).get(column, np.zeros((0, len(model.grid(column)))))


def _median_or_mode(model: JointModel, column: int, curves: NDArray) -> tuple[NDArray, NDArray]:
    """On the modelled scale, with its confidence."""
    table = model.table
    grid = model.grid(column)
    if table.has_levels(column):
        best = curves.argmax(axis=1)
        if table.is_ordinal[column]:
            best = _quantiles(np.cumsum(curves, axis=1), np.arange(curves.shape[1]), 0.5, True)
        return best.astype(float), curves[np.arange(len(best)), best]
    is_count = table.kinds[column] == COUNT
    median = _quantiles(curves, grid, 0.5, is_count)
    if is_count:
        reach = np.floor(CONFIDENCE_REACH * np.nanstd(table.by_column[column]))
        below = np.where(median > reach, probabilities_at(curves, grid, median - reach - 1), 0)
    else:
        reach = CONFIDENCE_REACH
        below = probabilities_at(curves, grid, median - reach)
    return median, np.clip(probabilities_at(curves, grid, median + reach) - below, 0, 1)


def medians(model: JointModel, rows: Rows, column: int) -> NDArray:
    """In the column's own units, and not rounded."""
    modelled, _ = _median_or_mode(model, column, curves(model, rows, column))
    found = model.columns[column].unstandardise(modelled)
    return np.clip(found, *limits_of(model.rules, rows.numbers, column))


def _guesses(model: JointModel, column: int, curves: NDArray, numbers: NDArray) -> NDArray:
    values, confidence = _median_or_mode(model, column, curves)
    values = model.possible(column, model.columns[column].rounded(values), numbers)
    is_fixed = np.equal(*limits_of(model.rules, numbers, column))
    return np.column_stack([values, np.where(is_fixed, 1, confidence)])


def best_guesses(model: JointModel, rows: Rows, column: int) -> NDArray:
    """The likeliest level, or the median of what has an order, beside its confidence: shape (rows, 2)."""
    return _guesses(model, column, curves(model, rows, column), rows.numbers)


def imputations(model: JointModel, rows: Rows, is_chosen: NDArray) -> NDArray:
    """`best_guesses` for the blanks of the chosen columns: shape (rows, columns, 2), NaN for other cells.

    Where a row's guesses break a rule together, the surest of them is kept, and the rest are made given it.
    """
    known = rows.numbers.copy()
    result = np.full((*known.shape, 2), np.nan)
    wanted = np.isnan(known) & is_chosen
    while wanted.any():
        for column, found in model.curves(rows._replace(numbers=known), wanted).items():
            result[wanted[:, column], column] = _guesses(model, column, found, known[wanted[:, column]])
        is_wrong = offending(model.rules, np.where(wanted, result[:, :, 0], known), wanted)
        wanted &= is_wrong.any(axis=1, keepdims=True)
        again = np.flatnonzero(wanted.any(axis=1))
        surest = again, np.where(is_wrong, result[:, :, 1], -1)[again].argmax(axis=1)
        known[surest] = result[:, :, 0][surest]
        wanted[surest] = False
    return result


def intervals(model: JointModel, rows: Rows, column: int, coverage: float) -> NDArray:
    """The lower end, the median and the upper end of a central interval: shape (rows, 3)."""
    table = model.table
    grid = model.grid(column)
    below = curves(model, rows, column)
    below = np.cumsum(below, axis=1) if table.has_levels(column) else below
    is_discrete = table.kinds[column] != CONTINUOUS
    tail = 0.5 - coverage / 2
    lower, median, upper = (_quantiles(below, grid, each, is_discrete) for each in (tail, 0.5, 1 - tail))
    if is_discrete and model.covers_on_average:
        middles = below - np.diff(below, axis=1, prepend=0) / 2
        lower = np.minimum(_quantiles(middles, grid, tail, True), median)
        upper = np.maximum(grid[np.maximum((middles <= 1 - tail).sum(axis=1) - 1, 0)], median)
    towards = median if model.covers_on_average else None
    rounded = model.columns[column].rounded
    ends = rounded(lower, towards), rounded(median), rounded(upper, towards)
    return np.column_stack([model.possible(column, each, rows.numbers) for each in ends])


def _quantiles(curves: NDArray, grid: NDArray, probability: float, on_grid: bool) -> NDArray:
    above = np.minimum((curves < probability).sum(axis=1), len(grid) - 1)
    if on_grid:
        return grid[above]
    below, rows = np.maximum(above - 1, 0), np.arange(len(curves))
    low, high = curves[rows, below], curves[rows, above]
    share_of_step = (probability - low) / np.maximum(high - low, 1e-300)
    return grid[below] + np.clip(share_of_step, 0, 1) * (grid[above] - grid[below])


def nearest_rows(plain: PlainPosterior, rows: Rows, context: int | None, top: int) -> tuple[NDArray, NDArray]:
    """For each row, the other fitted rows that are most often in its cluster, and how often.

    The cluster is that of the `context` column's view, or else of a column taken at random.
    """
    mixture, n_rows = plain.mixture, plain.table.n_rows
    columns = slice(None) if context is None else [context]
    views = np.array([state.views[columns] for state in mixture.states]) + mixture.sample_starts[:, None]
    shares = np.bincount(views.ravel()) / views.size
    top = min(top, n_rows - (rows.positions is not None))
    nearest, similarities = [], []
    for block in _cut(rows, min(mixture.rows_per_block, max(1, 2_000_000 // n_rows))):
        total = np.zeros((len(block.numbers), n_rows))
        if block.positions is None:
            memberships = plain.placed(block).memberships()
            for view in np.flatnonzero(shares).tolist():
                own = memberships[mixture.view_starts[view] :]
                total += shares[view] * own[mixture.clusterings[view]].T
        else:
            for view in np.flatnonzero(shares).tolist():
                clusters = mixture.clusterings[view]
                total += shares[view] * (clusters[block.positions, None] == clusters)
            total[np.arange(len(total)), block.positions] = -1
        order = np.argsort(-total, axis=1, kind="stable")[:, :top].copy()  # A slice would keep it all.
        nearest.append(order)
        similarities.append(np.minimum(np.take_along_axis(total, order, axis=1), 1))
    return np.concatenate(nearest), np.concatenate(similarities)
