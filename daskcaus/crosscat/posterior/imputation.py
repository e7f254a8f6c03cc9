"""Filling blanks: with the best guess, or with draws for multiple imputation."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...tables.cells import number_text
from ..schema.column import Column, to_numbers
from ..schema.declarations import find_name, listed
from . import queries
from .frames import FrameQueries

_CELLS_PER_BATCH = 2_000_000


def impute(
    model: FrameQueries, table: Any, columns: Any, min_confidence: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame, cells, positions = model.rows(table)
    names = [column.name for column in model.schema.columns]
    chosen = names if columns is None else [find_name(name, names, "columns") for name in listed(columns)]
    is_wanted = np.isnan(cells) & model.schema.names.isin(chosen)
    gappy, places = np.flatnonzero(is_wanted.any(axis=1)), np.flatnonzero(is_wanted.any(axis=0)).tolist()
    guesses = np.full((*cells.shape, 2), np.nan)
    guesses[np.ix_(gappy, np.array(places, int))] = queries.map_rows(
        queries.imputations,
        model.predictive(places),
        cells[gappy],
        None if positions is None else gappy,
        places,
    )
    guesses[guesses[:, :, 1] < min_confidence] = np.nan
    return _filled(model, frame, cells, guesses, chosen)


def draw(model: FrameQueries, table: Any, n: int, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Each blank is drawn given its row's known cells and the blanks drawn before it."""
    frame, cells, _ = model.rows(table)
    gappy, n_blanks = np.flatnonzero(np.isnan(cells).any(axis=1)), np.isnan(cells).sum(axis=0)
    places = [place for place in np.argsort(n_blanks, kind="stable").tolist() if n_blanks[place]]
    predictive, names = model.predictive(places), [column.name for column in model.schema.columns]
    per_batch, tables = max(1, _CELLS_PER_BATCH // max(cells[gappy].size, 1)), []
    for start in range(0, n, per_batch):
        copies = np.tile(cells[gappy], (min(per_batch, n - start), 1, 1))
        rows = copies.reshape(-1, cells.shape[1])
        for place in places:
            is_blank = np.isnan(rows[:, place])
            curves = queries.map_rows(queries.curves, predictive, rows[is_blank], None, place)
            rows[is_blank, place] = queries.draws(model.mixture, place, curves, rng)
        for copy in copies:
            guesses = np.ones((*cells.shape, 2))
            guesses[gappy, :, 0] = copy
            tables.append(_filled(model, frame, cells, guesses, names)[0])
    return tables


def _filled(
    model: FrameQueries, frame: pd.DataFrame, cells: NDArray, guesses: NDArray, chosen: list[Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frame and its confidences. `guesses` has a modelled value and a confidence for each blank."""
    schema, blank = model.schema, pd.Series(np.nan, index=pd.RangeIndex(len(frame)))
    filled = {name: values.reset_index(drop=True) for name, values in frame.items()}
    confidence = {name: blank.mask(values.notna(), 1.0) for name, values in filled.items()}
    for column in (each for each in schema.columns if each.name in chosen):
        name = column.name
        values = filled.get(name, blank)
        gaps = values.isna().to_numpy()
        if column.type == "constant" and len(known := model.frame[name].dropna()):
            guessed, sure = known.take(np.zeros(gaps.sum(), int)), np.ones(gaps.sum())
        elif not column.set_aside:
            x = cells[:, [place := schema.names.get_loc(name)]].astype(float)
            both = np.where(np.isnan(x), guesses[:, place], np.column_stack([x, np.ones(len(x))]))
            gaps = gaps & ~np.isnan(both[:, 0])
            gaps = gaps if column.has_levels else gaps & ~schema.inapplicable(frame, name)
            guessed, sure = column.decode(both[gaps, 0]), both[gaps, 1]
        else:
            continue
        filled[name] = fill_gaps(_numbers_among_text(values, column), gaps, guessed)
        confidence[name] = fill_gaps(confidence.get(name, blank), gaps, pd.Series(sure))
    added = [column.name for column in schema.indicators]
    return (
        pd.DataFrame(filled).drop(columns=added, errors="ignore").set_axis(frame.index),
        pd.DataFrame(confidence).drop(columns=added, errors="ignore").set_axis(frame.index),
    )


def _numbers_among_text(values: pd.Series, column: Column) -> pd.Series:
    """In a column of numbers that is held as text, the numbers; but with strays such as ``<5``, the text."""
    if column.type not in ("continuous", "count") or values.dtype.kind != "O":
        return values
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if numbers.count() == values.count() else values


def fill_gaps(values: pd.Series, gaps: NDArray, guessed: pd.Series) -> pd.Series:
    """`values` with `guessed` in the gaps, in its own dtype if that can hold them."""
    if not gaps.any():
        return values
    if gaps.all():
        return guessed.reset_index(drop=True)
    if values.dtype.kind == "O" and guessed.dtype.kind == "f" and isinstance(values.dropna().iloc[0], str):
        guessed = guessed.map(number_text)
    if values.dtype.kind == "m":
        guessed = pd.Series(pd.to_timedelta(to_numbers(guessed), unit="D"))
    try:
        result = values.copy()
        result[gaps] = guessed.astype(values.dtype).array
    except (TypeError, ValueError):
        result = values.astype(object)
        result[gaps] = guessed.astype(object).array
    return result
