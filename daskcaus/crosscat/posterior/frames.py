"""The queries in the user's terms: frames in, frames out. `CrossCat` documents them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..schema.column import NOT_APPLICABLE, Column, to_numbers
from ..schema.encoding import Schema, find_name
from . import queries
from .mixture import Mixture, RowPosterior

_ROWS_FOR_TYPICAL = 1000


@dataclass
class FrameQueries:
    schema: Schema
    frame: pd.DataFrame
    mixture: Mixture

    def _rows(self, table: Any, ignored: Any = None) -> tuple[pd.DataFrame, NDArray, NDArray | None]:
        """The rows asked about, their modelled values and, if they are the fitted ones, their positions."""
        if table is None:
            return self.frame, self.mixture.table.by_row, np.arange(len(self.frame))
        frame = self.schema.new_rows(table)
        return frame, self.schema.encode(frame.drop(columns=[ignored], errors="ignore")), None

    @cached_property
    def _id_column(self) -> Any:
        return next((column.name for column in self.schema.columns if column.type == "id"), None)

    def impute(self, table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        frame, cells, positions = self._rows(table)
        gappy = np.flatnonzero(np.isnan(cells).any(axis=1))
        guesses = queries.map_rows(
            queries.imputations, self.mixture, cells[gappy], None if positions is None else gappy
        )
        blank = pd.Series(np.nan, index=pd.RangeIndex(len(frame)))
        filled = {name: values.reset_index(drop=True) for name, values in frame.items()}
        confidence = {name: blank.mask(values.notna(), 1.0) for name, values in filled.items()}
        for column in self.schema.columns:
            name = column.name
            values = filled.get(name, blank)
            gaps = values.isna().to_numpy()
            if column.type == "constant" and len(known := self.frame[name].dropna()):
                guessed, sure = known.take(np.zeros(gaps.sum(), int)), np.ones(gaps.sum())
            elif not column.set_aside:
                place, inapplicable = self.schema.names.get_loc(name), self.schema.inapplicable(frame, name)
                both = np.column_stack([cells[:, place].astype(float), np.ones(len(frame))])
                unknown = np.isnan(both[:, 0])
                both[unknown] = guesses[unknown[gappy], place]
                gaps = gaps if column.has_levels else gaps & ~inapplicable
                guessed, sure = column.decode(both[gaps, 0]), both[gaps, 1]
            else:
                continue
            filled[name] = _fill(_numbers_among_text(values, column), gaps, guessed)
            confidence[name] = _fill(confidence.get(name, blank), gaps, pd.Series(sure))
        return pd.DataFrame(filled).set_axis(frame.index), pd.DataFrame(confidence).set_axis(frame.index)

    def predict_proba(self, target: Any, table: Any) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if not column.has_levels:
            raise InputError(
                f"{target!r} is modelled as {column.type}, so it has no levels. Use "
                f"predict_interval({target!r}), or fit with column_types={{{target!r}: 'categorical'}}."
            )
        frame, cells, positions = self._rows(table, ignored=target)
        probabilities = queries.map_rows(RowPosterior.curves, self.mixture, cells, positions, place)
        return pd.DataFrame(probabilities, frame.index, pd.Index(column.levels, name=target))

    def predict_interval(self, target: Any, table: Any, coverage: float) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if column.has_levels:
            raise InputError(
                f"{target!r} is {column.type}, so it has no interval. Use predict_proba({target!r})."
            )
        frame, cells, positions = self._rows(table, ignored=target)
        ends = queries.map_rows(queries.intervals, self.mixture, cells, positions, place, coverage)
        named = dict(zip(("lower", "median", "upper"), map(column.decode, ends.T), strict=True))
        return pd.DataFrame(named).set_axis(frame.index)

    def logpdf(self, table: Any, per_cell: bool) -> pd.Series | pd.DataFrame:
        frame, cells, positions = self._rows(table)
        slopes = [
            column.log_slope(x.astype(float)) for column, x in zip(self.schema.modelled, cells.T, strict=True)
        ]
        to_own_units = np.where(np.isnan(cells), 0, np.transpose(slopes))
        if per_cell:
            densities = queries.map_rows(queries.cell_densities, self.mixture, cells, positions)
            return pd.DataFrame(densities + to_own_units, frame.index, self.schema.names)
        densities = queries.map_rows(RowPosterior.log_density, self.mixture, cells, positions)
        return pd.Series(densities + to_own_units.sum(axis=1), frame.index, name="logpdf")

    def surprises(self, table: Any, top: int) -> pd.DataFrame:
        frame, cells, positions = self._rows(table)
        densities = queries.map_rows(queries.cell_densities, self.mixture, cells, positions)
        usual = densities if table is None else self._some_fitted_densities
        surprise = pd.DataFrame(usual).mean().fillna(0).to_numpy() - densities
        order = np.argsort(-surprise, axis=None, kind="stable")[
            : min(top, np.count_nonzero(~np.isnan(surprise)))
        ]
        rows, places = np.unravel_index(order, surprise.shape)
        values, expected = np.empty((2, len(rows)), object)
        for place in np.unique(places):
            column, asked = self.schema.modelled[place], rows[places == place]
            fitted = None if positions is None else asked
            guesses = queries.map_rows(queries.best_guesses, self.mixture, cells[asked], fitted, place)
            expected[places == place] = column.decode(guesses[:, 0]).tolist()
            seen = (
                frame[column.name].iloc[asked].astype(object)
                if column.name in frame
                else pd.Series(asked * np.nan)
            )
            values[places == place] = seen.where(seen.notna(), NOT_APPLICABLE).tolist()
        result = {"row": frame.index[rows].to_flat_index(), **self._ids("id", frame, rows)}
        result |= {"column": self.schema.names[places], "value": values, "expected": expected}
        return pd.DataFrame(result | {"surprise": surprise[rows, places]})

    @cached_property
    def _some_fitted_densities(self) -> NDArray:
        rows = np.random.default_rng(0).permutation(len(self.frame))[:_ROWS_FOR_TYPICAL]
        return queries.map_rows(queries.cell_densities, self.mixture, self.mixture.table.by_row[rows], rows)

    def _ids(self, heading: str, frame: pd.DataFrame, rows: NDArray) -> dict[str, Any]:
        return {heading: frame[self._id_column].to_numpy()[rows]} if self._id_column in frame.columns else {}

    def simulate(self, n: int, given: Any, rng: np.random.Generator) -> pd.DataFrame:
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise InputError(
                f"given is a {type(given).__name__}, but must map columns to values: {{'age': 40}}."
            )
        given = {} if given is None else {name: value for name, value in given.items() if not pd.isna(value)}
        for name in given:
            find_name(name, self.frame.columns, "given")
        cells = self.schema.encode(self.schema.new_rows(given) if given else pd.DataFrame(index=[0]))
        for name, is_unread in zip(self.schema.names, np.isnan(cells[0]), strict=True):
            if is_unread and name in given:
                raise InputError(f"given sets {name!r} to {given[name]!r}, which that column can't hold.")
        draws = np.where(np.isnan(cells), RowPosterior(self.mixture, cells).draw(n, rng), cells)
        result = {}
        for column in self.schema.columns:
            if column.name in given:
                result[column.name] = pd.Series([given[column.name]]).take(np.zeros(n, int)).array
            elif column.type == "constant" and len(known := self.frame[column.name].dropna()):
                result[column.name] = known.take(np.zeros(n, int)).array
            elif not column.set_aside:
                result[column.name] = column.decode(draws[:, self.schema.names.get_loc(column.name)]).array
        return self._blank_inapplicable(pd.DataFrame(result, pd.RangeIndex(n)), given)

    def _blank_inapplicable(self, frame: pd.DataFrame, given: Mapping[Any, Any]) -> pd.DataFrame:
        for column in self.schema.modelled:
            if column.name not in given and self.schema.has_rule(column.name):
                where = self.schema.inapplicable(frame.drop(columns=[column.name]), column.name)
                word = pd.Series([NOT_APPLICABLE] * where.sum())
                values = frame[column.name]
                frame[column.name] = _fill(values, where, word) if column.has_levels else values.mask(where)
        return frame

    def row_similarity(self, rows: Any, context: Any, top: int) -> pd.DataFrame:
        place = None if context is None else self.schema.position(context, "context")
        if isinstance(rows, pd.DataFrame):
            frame, cells, positions = self._rows(rows)
            asked = np.arange(len(frame))
        else:
            frame, cells = self.frame, None
            asked = positions = self._positions(list(rows) if pd.api.types.is_list_like(rows) else [rows])
        nearest, similarity = queries.nearest_rows(self.mixture, cells, positions, place, top)
        (which, ranks), neighbours = np.indices(nearest.shape).reshape(2, -1), nearest.ravel()
        result = {"row": frame.index[asked[which]].to_flat_index(), "rank": ranks + 1}
        result |= {"neighbour": self.frame.index[neighbours].to_flat_index()}
        result |= self._ids("neighbour_id", self.frame, neighbours)
        return pd.DataFrame(result | {"similarity": similarity.ravel()})

    def _positions(self, labels: list[Any]) -> NDArray:
        """Fitted rows by their labels in the index or, failing that, their values in the id column."""
        ids = [] if self._id_column is None else [pd.Index(self.frame[self._id_column])]
        names, positions = [self.frame.index, *ids], []
        for label in labels:
            found: Any = next((each.get_indexer_for([label]) for each in names if label in each), [])
            if len(found) != 1:
                examples = " or ".join(repr(each.tolist()[0]) for each in names)
                raise InputError(
                    f"{len(found)} fitted rows are called {label!r}. Name one row, such as {examples}."
                )
            positions.append(found[0])
        return np.array(positions, int)


def _numbers_among_text(values: pd.Series, column: Column) -> pd.Series:
    """In a column of numbers that strays such as ``<5`` kept as text, the numbers as numbers."""
    if column.type not in ("continuous", "count") or values.dtype.kind != "O":
        return values
    numbers = pd.to_numeric(values, errors="coerce")
    return (
        numbers if numbers.count() == values.count() else numbers.astype(object).fillna(values.astype(object))
    )


def _fill(values: pd.Series, gaps: NDArray, guessed: pd.Series) -> pd.Series:
    """`values` with `guessed` in the gaps, in its own dtype if that can hold them."""
    if not gaps.any():
        return values
    if gaps.all():
        return guessed.reset_index(drop=True)
    if values.dtype.kind == "m":
        guessed = pd.Series(pd.to_timedelta(to_numbers(guessed), unit="D"))
    try:
        result = values.copy()
        result[gaps] = guessed.astype(values.dtype).array
    except (TypeError, ValueError):
        result = values.astype(object)
        result[gaps] = guessed.astype(object).array
    return result
