"""The queries in the user's terms: frames in, frames out. `CrossCat` documents them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...cluster import single_threaded
from ...errors import InputError
from ...tables.cells import number_text
from ..schema.column import NOT_APPLICABLE, Column, to_numbers
from ..schema.encoding import Schema
from . import queries
from .dependence import counted_information
from .mixture import Mixture, RowPosterior
from .refinement.refiner import Refiner

_ROWS_FOR_TYPICAL = 1000


@dataclass
class FrameQueries:
    """Predictions are refined from the samples of `to_refine`, if there are any. All else uses `mixture`."""

    schema: Schema
    frame: pd.DataFrame
    mixture: Mixture
    to_refine: Mixture | None

    @cached_property
    def _refiner(self) -> Refiner | None:
        with single_threaded():
            return None if self.to_refine is None else Refiner(self.to_refine)

    def predictive(self, targets: Iterable[int]) -> Mixture | Refiner:
        """What predicts these columns."""
        if self._refiner is None:
            return self.mixture
        queries.learn(self._refiner, targets)
        return self._refiner

    def _rows(self, table: Any, ignored: Any = None) -> tuple[pd.DataFrame, NDArray, NDArray | None]:
        """The rows asked about, their modelled values and, if they are the fitted ones, their positions."""
        if table is None:
            return self.frame, self.mixture.table.by_row, np.arange(len(self.frame))
        frame = self.schema.new_rows(table)
        used = frame.drop(columns=[ignored], errors="ignore")
        cells = self.schema.encode(used)
        self.schema.warn_of_new_levels(used, cells)
        return frame, cells, None

    @cached_property
    def _id_column(self) -> Any:
        return next((column.name for column in self.schema.columns if column.type == "id"), None)

    def impute(self, table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        frame, cells, positions = self._rows(table)
        gappy = np.flatnonzero(np.isnan(cells).any(axis=1))
        model = self.predictive(np.flatnonzero(np.isnan(cells).any(axis=0)).tolist())
        guesses = queries.map_rows(
            queries.imputations, model, cells[gappy], None if positions is None else gappy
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
            filled[name] = fill_gaps(_numbers_among_text(values, column), gaps, guessed)
            confidence[name] = fill_gaps(confidence.get(name, blank), gaps, pd.Series(sure))
        added = [column.name for column in self.schema.indicators]
        return (
            pd.DataFrame(filled).drop(columns=added).set_axis(frame.index),
            pd.DataFrame(confidence).drop(columns=added).set_axis(frame.index),
        )

    def predict_proba(self, target: Any, table: Any) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if not column.has_levels:
            raise InputError(
                f"{target!r} is modelled as {column.type}, so it has no levels. Use "
                f"predict_interval({target!r}), or fit with column_types={{{target!r}: 'categorical'}}."
            )
        frame, cells, positions = self._rows(table, ignored=target)
        probabilities = queries.map_rows(queries.curves, self.predictive([place]), cells, positions, place)
        return pd.DataFrame(probabilities, frame.index, pd.Index(column.levels, name=target))

    def predict_interval(self, target: Any, table: Any, coverage: float) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if not self.mixture.table.has_order(place):
            raise InputError(
                f"{target!r} is {column.type}, so it has no interval. Use predict_proba({target!r})."
            )
        frame, cells, positions = self._rows(table, ignored=target)
        return self.interval(place, cells, positions, coverage).set_axis(frame.index)

    def interval(
        self, place: int, cells: NDArray, positions: NDArray | None, coverage: float
    ) -> pd.DataFrame:
        column, model = self.schema.modelled[place], self.predictive([place])
        lower, median, upper = queries.map_rows(queries.intervals, model, cells, positions, place, coverage).T
        # An interval includes its ends, so rounding them to the nearest would add a step to what it covers.
        towards = None if self.to_refine is None else median
        ends = column.decode(lower, towards), column.decode(median), column.decode(upper, towards)
        return pd.DataFrame(dict(zip(("lower", "median", "upper"), ends, strict=True)))

    def mutual_information(self, first: int, second: int) -> float:
        if self.to_refine is None or first == second:
            return self.mixture.mutual_information(first, second)
        return counted_information(self.mixture, first, second)

    def _new_level_densities(self, frame: pd.DataFrame, cells: NDArray) -> NDArray:
        """For each level that the model has not seen, a log probability; NaN for all other cells.

        That is the row's least likely level's, times the Good-Turing chance of any new level.
        """
        is_new, result = self.schema.new_levels(frame, cells), np.full(cells.shape, np.nan)
        for place in np.flatnonzero(is_new.any(axis=0)):
            rows, seen = is_new[:, place], self.mixture.table.by_column[place]
            counts = np.unique(seen[~np.isnan(seen)], return_counts=True)[1]
            least = queries.map_rows(queries.curves, self.mixture, cells[rows], None, place).min(axis=1)
            result[rows, place] = np.log(least * (np.sum(counts == 1) + 1) / (counts.sum() + 1))
        return result

    def _cell_densities(self, frame: pd.DataFrame, cells: NDArray, positions: NDArray | None) -> NDArray:
        densities = queries.map_rows(queries.cell_densities, self.mixture, cells, positions)
        return np.fmin(densities, self._new_level_densities(frame, cells)) if positions is None else densities

    def logpdf(self, table: Any, per_cell: bool) -> pd.Series | pd.DataFrame:
        frame, cells, positions = self._rows(table)
        slopes = [
            column.log_slope(x.astype(float)) for column, x in zip(self.schema.modelled, cells.T, strict=True)
        ]
        to_own_units = np.where(np.isnan(cells), 0, np.transpose(slopes))
        if per_cell:
            densities = self._cell_densities(frame, cells, positions)
            return pd.DataFrame(densities + to_own_units, frame.index, self.schema.names)
        densities = queries.map_rows(RowPosterior.log_density, self.mixture, cells, positions)
        if positions is None:
            densities += np.nansum(self._new_level_densities(frame, cells), axis=1)
        return pd.Series(densities + to_own_units.sum(axis=1), frame.index, name="logpdf")

    def surprises(self, table: Any, top: int) -> pd.DataFrame:
        frame, cells, positions = self._rows(table)
        densities = self._cell_densities(frame, cells, positions)
        usual = densities if table is None else self._some_fitted_densities
        surprise = pd.DataFrame(usual).mean().fillna(0).to_numpy() - densities
        order = np.argsort(-surprise, axis=None, kind="stable")[
            : min(top, np.count_nonzero(~np.isnan(surprise)))
        ]
        rows, places = np.unravel_index(order, surprise.shape)
        values, expected = np.empty((2, len(rows)), object)
        model = self.predictive(np.unique(places).tolist())
        for place in np.unique(places).tolist():
            column, asked = self.schema.modelled[place], rows[places == place]
            fitted = None if positions is None else asked
            guesses = queries.map_rows(queries.best_guesses, model, cells[asked], fitted, place)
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
