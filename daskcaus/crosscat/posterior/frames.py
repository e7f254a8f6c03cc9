"""The queries in the user's terms: frames in, frames out. `CrossCat` documents them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..joint.model import JointModel, Rows
from ..joint.plain import PlainPosterior
from ..schema.editing import as_labels, row_positions
from ..schema.encoding import Schema
from . import queries
from .gaps import Gaps

_ROWS_FOR_TYPICAL = 1000
# What stands in for the probability of a count such as -1 or 2.5.
_NO_COUNT = 1e-9


@dataclass
class FrameQueries:
    """`numbers` are the fitted cells. Rows are compared by the `plain` posterior's clusters."""

    schema: Schema
    frame: pd.DataFrame
    numbers: NDArray
    joint: JointModel
    plain: PlainPosterior

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.numbers)

    def rows(self, table: Any, ignored: Any = None) -> tuple[pd.DataFrame, Rows]:
        """The rows asked about. No table stands for the fitted ones."""
        if table is None:
            return self.frame, Rows(self.numbers, np.arange(len(self.frame)))
        frame = self.schema.new_rows(table)
        used = frame.drop(columns=[ignored], errors="ignore")
        cells = self.schema.encode(used)
        self.schema.warn_of_new_levels(used, cells)
        return frame, Rows(self.schema.numbers(used, cells))

    def one_row(self, row: Any, ignored: Any) -> tuple[pd.DataFrame, Rows]:
        """As `rows`, for one new row or the name of a fitted one."""
        if isinstance(row, pd.DataFrame | pd.Series | Mapping):
            frame, rows = self.rows(row, ignored)
            if len(frame) != 1:
                raise InputError(f"row has {len(frame):,} rows, but must be one. Give frame.iloc[[0]].")
            return frame, rows
        if len(as_labels(self.frame, row)) != 1:
            raise InputError(f"row is {row!r}, but must be a fitted row's label, or a new row as a mapping.")
        return self._named_rows(row)

    def _named_rows(self, labels: Any) -> tuple[pd.DataFrame, Rows]:
        positions = row_positions(self.schema, self.frame, as_labels(self.frame, labels))
        return self.frame.iloc[positions], Rows(self.numbers[positions], positions)

    def predict_proba(self, target: Any, table: Any) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if not column.has_levels:
            raise InputError(
                f"{target!r} is modelled as {column.type}, so it has no levels. Use "
                f"predict_interval({target!r}), or fit with column_types={{{target!r}: 'categorical'}}."
            )
        frame, rows = self.rows(table, ignored=target)
        probabilities = queries.map_rows(queries.curves, self.joint, rows, place)
        return pd.DataFrame(probabilities, frame.index, pd.Index(column.levels, name=target))

    def predict_interval(self, target: Any, table: Any, coverage: float) -> pd.DataFrame:
        place = self.schema.position(target, "target")
        column = self.schema.modelled[place]
        if not self.joint.table.has_order(place):
            raise InputError(
                f"{target!r} is {column.type}, so it has no interval. Use predict_proba({target!r})."
            )
        frame, rows = self.rows(table, ignored=target)
        ends = map(column.as_cells, queries.map_rows(queries.intervals, self.joint, rows, place, coverage).T)
        return pd.DataFrame(dict(zip(("lower", "median", "upper"), ends, strict=True))).set_axis(frame.index)

    def _new_level_densities(self, frame: pd.DataFrame, rows: Rows) -> NDArray:
        """For each level that the model has not seen, a log probability; NaN for all other cells.

        That is the Good-Turing chance of any new level, times the share of a level that one row has.
        """
        result = np.full(rows.numbers.shape, np.nan)
        if rows.positions is not None:
            return result
        is_new = self.schema.new_levels(frame, rows.numbers)
        for place in np.flatnonzero(is_new.any(axis=0)).tolist():
            seen = self.numbers[:, place]
            counts = np.unique(seen[~np.isnan(seen)], return_counts=True)[1]
            least = 1 / (counts.sum() + 1) if self.joint.table.has_levels(place) else _NO_COUNT
            result[is_new[:, place], place] = np.log(least * (np.sum(counts == 1) + 1) / (counts.sum() + 1))
        return result

    def cell_densities(self, frame: pd.DataFrame, rows: Rows) -> NDArray:
        densities = queries.map_rows(queries.cell_densities, self.joint, rows)
        return np.fmin(densities, self._new_level_densities(frame, rows))

    def logpdf(self, table: Any, per_cell: bool) -> pd.Series | pd.DataFrame:
        frame, rows = self.rows(table)
        to_own_units = self.joint.log_slopes(rows.numbers)
        if per_cell:
            densities = self.cell_densities(frame, rows)
            return pd.DataFrame(densities + to_own_units, frame.index, self.schema.names)
        densities = queries.map_rows(queries.row_densities, self.joint, rows)
        densities += np.nansum(self._new_level_densities(frame, rows), axis=1)
        return pd.Series(densities + to_own_units.sum(axis=1), frame.index, name="logpdf")

    @cached_property
    def some_fitted_densities(self) -> NDArray:
        some = np.random.default_rng(0).permutation(len(self.frame))[:_ROWS_FOR_TYPICAL]
        return queries.map_rows(queries.cell_densities, self.joint, Rows(self.numbers[some], some))

    def rule_table(self) -> pd.DataFrame:
        rules = self.joint.rules
        return pd.DataFrame(
            {
                "kind": [type(rule).__name__.lower() for rule in rules],
                "columns": [self.schema.names[list(rule.places)].tolist() for rule in rules],
                "rule": [rule.in_words(self.schema.modelled) for rule in rules],
            }
        )

    def ids(self, heading: str, frame: pd.DataFrame, rows: NDArray) -> dict[str, Any]:
        name = self.schema.id_column
        return {heading: frame[name].array[rows]} if name in frame.columns else {}

    def row_similarity(self, rows: Any, context: Any, top: int) -> pd.DataFrame:
        place = None if context is None else self.schema.position(context, "context")
        frame, asked = self.rows(rows) if isinstance(rows, pd.DataFrame) else self._named_rows(rows)
        nearest, similarity = queries.nearest_rows(self.plain, asked, place, top)
        (which, ranks), neighbours = np.indices(nearest.shape).reshape(2, -1), nearest.ravel()
        result = {"row": frame.index[which].to_flat_index(), "rank": ranks + 1}
        result |= {"neighbour": self.frame.index[neighbours].to_flat_index()}
        result |= self.ids("neighbour_id", self.frame, neighbours)
        return pd.DataFrame(result | {"similarity": similarity.ravel()})
