"""Predictions of cells that a fit never saw, beside those of simple baselines."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...cluster import single_threaded
from ...stats.ridge import Ridge
from ..joint.model import Rows
from ..run.chains import Chain
from ..schema.declarations import listed
from ..schema.table import COUNT, EncodedTable
from . import queries
from .dependence import binned
from .frames import FrameQueries
from .samples import Posterior

_PARTS = 10
# Rounds go on until about this many rows of each column have been hidden, since fewer say little.
_ROWS_WANTED, _MOST_ROUNDS = 250, 3
_MOST_ROWS_SCORED, _MOST_BASELINE_ROWS, _COMMON_LEVELS = 2000, 5000, 20
_COVERAGES = {"coverage_50": 0.5, "coverage_90": 0.9}
_ERRORS = ["error", "linear_error", "constant_error"]
# A difference from a baseline is called one at this many standard errors.
_CLEAR = 2
_PENALTIES = np.geomspace(0.1, 1e4, 6)


def check(fitted: Posterior, refine: bool, table: Any, columns: Any) -> pd.DataFrame:
    """Score some columns in a table of new rows or, if there is none, in hidden cells."""
    names = fitted.schema.names if columns is None else listed(columns)
    places = np.array([fitted.schema.position(name, "columns") for name in names], int)
    if table is None:
        scores = _score_hidden_cells(fitted, refine, places)
    else:
        scores = _score_new_rows(fitted, fitted.queries(refine), table, places)
    with single_threaded():
        return _summarise(fitted, list(scores)).iloc[places]


def _score_hidden_cells(fitted: Posterior, refine: bool, places: NDArray) -> Iterator[pd.DataFrame]:
    """Hide a tenth of the cells, and fit again to the rest. A short table takes turns."""
    table, rng = fitted.table, np.random.default_rng(fitted.plan.seed)
    parts = rng.permuted(np.tile(np.arange(table.n_rows) % _PARTS, (table.n_columns, 1)), axis=1).T
    known = ~np.isnan(table.by_row)
    unstarted = [Chain(chain.number) for chain in fitted.chains]
    # An update makes too few sweeps for a start.
    sweeps = None if fitted.plan.earlier_sweeps else [chain.n_sweeps for chain in fitted.chains]
    for part in range(min(_MOST_ROUNDS, -(-_ROWS_WANTED * _PARTS // table.n_rows))):
        hidden = (parts == part) & known
        hidden &= known.sum(axis=0) - hidden.sum(axis=0) >= 2
        thinned = replace(table, by_row=np.where(hidden, np.float32(np.nan), table.by_row))
        asked = replace(fitted, table=thinned, chains=unstarted).advanced(sweeps).queries(refine)
        inputs = _baseline_inputs(thinned)
        for place in places[hidden[:, places].any(axis=0)].tolist():
            rows = np.flatnonzero(hidden[:, place])[:_MOST_ROWS_SCORED]
            baselines = _baselines(thinned, inputs, place, rows)
            truth = fitted.numbers[rows, place]
            yield _score_cells(asked, place, Rows(asked.numbers[rows], rows), truth, baselines)


def _score_new_rows(
    fitted: Posterior, asked: FrameQueries, table: Any, places: NDArray
) -> Iterator[pd.DataFrame]:
    numbers = asked.rows(table)[1].numbers
    some = np.random.default_rng(fitted.plan.seed).permutation(len(numbers))[:_MOST_ROWS_SCORED]
    numbers = numbers[np.sort(some)]
    both = replace(fitted.table, by_row=np.vstack([fitted.table.by_row, asked.plain.cells(numbers)]))
    inputs = _baseline_inputs(both)
    for place in places[~np.isnan(numbers[:, places]).all(axis=0)].tolist():
        rows = np.flatnonzero(~np.isnan(numbers[:, place]))
        baselines = _baselines(both, inputs, place, fitted.table.n_rows + rows)
        yield _score_cells(asked, place, Rows(numbers[rows]), numbers[rows, place], baselines)


def _score_cells(
    asked: FrameQueries, place: int, rows: Rows, truth: NDArray, baselines: tuple[NDArray, NDArray]
) -> pd.DataFrame:
    column = asked.schema.modelled[place]
    covered = {}
    if column.has_levels:
        chances = queries.map_rows(queries.curves, asked.joint, rows, place, of_blanks=True)
        marks = truth[:, None] == np.arange(len(column.levels))
        errors = [np.square(each - marks).sum(axis=1) / 2 for each in (chances, *baselines)]
    else:
        for name, coverage in _COVERAGES.items():
            ends = queries.map_rows(queries.intervals, asked.joint, rows, place, coverage, of_blanks=True)
            covered[name] = (ends[:, 0] <= truth) & (truth <= ends[:, 2])
        errors = [np.abs(each - truth) for each in (ends[:, 1], *map(column.rounded, baselines))]
    return pd.DataFrame(dict(zip(_ERRORS, errors, strict=True), place=place, **covered))


def _baseline_inputs(table: EncodedTable) -> list[NDArray]:
    """For each column, its standardised numbers or its common levels' indicators. A blank gets the mean."""
    result = []
    for place, x in enumerate(table.by_column):
        if table.has_levels(place):
            bins = binned(x, False, _COMMON_LEVELS)
            values = (bins[:, None] == np.arange(bins.max() + 1)).astype(np.float32)
        else:
            values = (x / (np.nanstd(x) + 1e-9))[:, None]
        known = ~np.isnan(x)
        result.append(np.where(known[:, None], values - values[known].mean(axis=0), 0))
    return result


def _baselines(
    table: EncodedTable, inputs: list[NDArray], place: int, rows: NDArray
) -> tuple[NDArray, NDArray]:
    """The predictions of a ridge or logistic regression on the other columns, and of a constant."""
    from sklearn.linear_model import LogisticRegression

    known = np.setdiff1d(np.flatnonzero(~np.isnan(table.by_column[place])), rows)
    known = known[:: len(known) // _MOST_BASELINE_ROWS + 1]
    y, others = table.by_column[place][known].astype(float), inputs[:place] + inputs[place + 1 :]
    x, asked = (
        np.hstack([np.zeros((len(some), 1)), *(each[some] for each in others)]) for some in (known, rows)
    )
    if not table.has_levels(place):
        ridge = Ridge(x)
        penalty = _PENALTIES[ridge.left_out_errors(y[:, None], _PENALTIES).argmin()]
        linear = ridge.predict(asked, y[:, None], penalty)[:, 0]
        # Whole numbers are decoded by cutting off their fractions.
        is_count = table.kinds[place] == COUNT
        return np.clip(linear + 0.5 * is_count, y.min(), y.max()), np.full(len(rows), np.median(y))
    codes = y.astype(int)
    shares = np.bincount(codes, minlength=table.layout[place, 3] - 1) / len(codes)
    constant, common = np.tile(shares, (len(rows), 1)), np.argsort(-shares, kind="stable")[:_COMMON_LEVELS]
    linear, is_common = constant.copy(), np.isin(codes, common)
    if np.count_nonzero(shares) > 1:  # Rarer levels keep their shares.
        # scikit-learn warns of a fit that is not quite finished, and of many levels among few rows.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = LogisticRegression(C=0.3).fit(x[is_common], codes[is_common])
        linear[:, model.classes_] = model.predict_proba(asked) * is_common.mean()
    return linear, constant


def _summarise(fitted: Posterior, scores: list[pd.DataFrame]) -> pd.DataFrame:
    cells = pd.concat(scores) if scores else pd.DataFrame(columns=["place"])
    cells = cells.reindex(columns=["place", *_ERRORS, *_COVERAGES]).astype(float)
    place = cells["place"].to_numpy(int)
    places = range(fitted.table.n_columns)
    means = cells.groupby(place).mean().reindex(places)
    is_linear_best = (means["linear_error"] < means["constant_error"]).to_numpy()
    baseline = np.where(is_linear_best[place], cells["linear_error"], cells["constant_error"])
    excess = (cells["error"] - baseline).groupby(place).agg(["mean", "sem"]).reindex(places)
    is_clear = excess["mean"].abs() > _CLEAR * excess["sem"]
    columns = fitted.schema.modelled
    result = {
        "type": [column.type for column in columns],
        "n_cells": np.bincount(place, minlength=len(places)),
        "measure": ["Brier score" if column.has_levels else "absolute error" for column in columns],
        **{name: means[name] for name in _ERRORS},
        "verdict": np.where(is_clear, np.where(excess["mean"] < 0, "better", "worse"), "no clear difference"),
        **{name: means[name] for name in _COVERAGES},
    }
    return pd.DataFrame(result).set_axis(fitted.schema.names.rename("column"))
