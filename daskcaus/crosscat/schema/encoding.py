"""From a user's table to the sampler's, for the fitted rows and for new ones."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...tables import infer_types, read_table
from ...tables.bands import with_sign
from ...tables.base import MAX_CELLS
from ...tables.names import warn
from ...tables.numbers import has_long_integers
from ...tables.placeholders import NOT_INFERRED, as_numbers, without_likely_codes
from ...validation import as_frame
from .blanks import explained_blanks, with_none
from .bounds import set_bounds
from .column import BOUND, NOT_APPLICABLE, Column, is_no_count, nullable, tidy_objects, to_numbers
from .column_types import describe_column
from .declarations import (
    check_declared_levels,
    declared_types,
    find_name,
    inapplicability_rules,
    indicator_columns,
    listed,
    none_for_blanks,
)
from .grades import graded_columns, without_ways_out
from .ids import REPEATED_IDS
from .table import EncodedTable

MAX_COLUMNS = 5_000
_BYTES_PER_CELL, _SECONDS_PER_CELL = 40, 1e-7
_MOST_WARNINGS = 10
# Saved models hold this note, and it tells which of their columns read new rows so.
_HAS_BOUNDS = "a bound, with a sign or in words, stands for its number"
_SAVED_INDEX = re.compile(r"(unnamed|column)\W*\d*|index|row_?names?|", re.IGNORECASE)


def read_for_model(path: str | os.PathLike[str], **settings: Any) -> pd.DataFrame:
    """`read_table`, less its search for codes, which the model makes with its own settings."""
    return read_table(path, missing_values=NOT_INFERRED, **settings)


def table_frame(table: Any) -> pd.DataFrame:
    """A DataFrame whose names are distinct text or integers, from a frame, array, mapping or path."""
    if isinstance(table, str | os.PathLike):
        return read_for_model(table)
    if hasattr(table, "compute"):
        check_size(*map(int, (size.compute() if hasattr(size, "compute") else size for size in table.shape)))
        table = table.compute()
    refusal = f"Expected a DataFrame, a 2-D array or a table's path, not this {type(table).__name__}"
    convert = methodcaller("to_pandas") if hasattr(table, "to_pandas") else pd.DataFrame
    frame = as_frame(table, refusal, convert)
    if isinstance(table, list | Mapping):  # pandas rounds long integers that have blanks among them
        for place, (_, cells) in enumerate(pd.DataFrame(table, dtype=object).items()):
            if frame.dtypes.iloc[place].kind == "f" and has_long_integers(cells):
                frame.isetitem(place, tidy_objects(cells).array)
    names = pd.Index([name if isinstance(name, str | int) else str(name) for name in frame.columns.tolist()])
    if names.has_duplicates:
        raise InputError(
            f"More than one column is named {names[names.duplicated()].tolist()[0]!r}. Rename them."
        )
    return frame.set_axis(names, axis=1)


def check_size(n_rows: int, n_columns: int = 1) -> None:
    n_cells = n_rows * n_columns
    if n_cells > MAX_CELLS:
        raise InputError(
            f"The table has {n_rows:,} x {n_columns:,} = {n_cells:,} cells, and CrossCat's limit is "
            f"{MAX_CELLS:,}. It would need about {n_cells * _BYTES_PER_CELL / 1e9:,.0f} GB, and "
            f"{n_cells * _SECONDS_PER_CELL:,.0f} s for each sweep of each chain. Fit a random sample of "
            f"{MAX_CELLS // n_columns:,} rows or fewer, and hand the rest to the queries as new rows."
        )
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns, and CrossCat's limit is {MAX_COLUMNS:,}. Its matrices of "
            f"column pairs would need about {n_columns**2 * _BYTES_PER_CELL / 1e9:,.1f} GB. Choose fewer "
            "columns, or transpose the table if its rows are the variables."
        )


@dataclass
class Schema:
    """How the columns of a table are read.

    `not_applicable` has one ``[column, other column, values]`` for each rule by which a blank is no gap.
    """

    columns: list[Column]
    missing_values: list[Any]
    not_applicable: list[list[Any]]
    blank_means_none: list[Any] = field(default_factory=list)

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        column_types: Any,
        missing_values: Any,
        not_applicable: Any,
        blank_means_none: Any,
        informative_blanks: Any,
        bounds: Any,
        settled: Collection[Any] = (),
    ) -> tuple["Schema", pd.DataFrame]:
        """Describe each column, and give the frame with its text parsed and its codes for missing blanked.

        The `settled` columns have been searched for codes before.
        """
        check_size(*frame.shape)
        if frame.empty:
            raise InputError(
                f"The table has {len(frame)} rows and {frame.shape[1]} columns; there is nothing to fit."
            )
        declared = declared_types(column_types, frame.columns)
        schema = cls([], listed(missing_values), inapplicability_rules(not_applicable, frame.columns))
        parsed = ("continuous", "count", "date", "ordinal")
        frame = schema._typed(frame, [name for name, kind in declared.items() if kind not in parsed])
        for name in dict.fromkeys(listed(blank_means_none)):
            find_name(name, frame.columns, "blank_means_none (--blank-means-none)")
            schema.blank_means_none.append(name)
            frame[name], declared[name] = none_for_blanks(name, frame[name], declared.get(name))
        said: dict[Any, list[str]] = {}
        for name, cells in frame.items():
            is_searched = name not in settled and declared.get(name) in (None, "binary", *parsed)
            if is_searched and cells.nunique() > 2:  # A code stands apart from two other values or more.
                cells, said[name] = schema._without_codes(cells)
                if said[name]:
                    frame[name] = cells
        doubts = []
        for name in frame.columns:
            doubts += schema._add_column(frame, name, declared.get(name), said.get(name, []))
        inferred = [
            each for each in schema.columns if not (declared.get(each.name) or schema.has_rule(each.name))
        ]
        for column in graded_columns(inferred, frame):
            graded = describe_column(column.name, frame[column.name], "ordinal")[0]
            schema.columns[frame.columns.get_loc(column.name)] = replace(graded, notes=column.notes)
        doubts += set_bounds(schema.columns, bounds)
        schema.columns += indicator_columns(schema.columns, frame, informative_blanks)
        check_size(len(frame), len(schema.columns))
        frame = schema._with_indicators(frame)
        if not schema.modelled:
            reasons = "; ".join(f"{column.name!r}: {column.set_aside}" for column in schema.columns[:5])
            raise InputError(
                f"No column can be modelled ({reasons}). CrossCat needs a column whose values vary."
            )
        for doubt in doubts[:_MOST_WARNINGS]:
            warn(doubt)
        if len(doubts) > _MOST_WARNINGS:
            warn(f"There are {len(doubts) - _MOST_WARNINGS} more such doubts, in the notes of columns_.")
        return schema, frame

    def _add_column(self, frame: pd.DataFrame, name: Any, declared: Any, notes: list[str]) -> list[str]:
        """Describe a column, and respell its cells in `frame` to suit. Gives what to warn of."""
        cells, inapplicable = frame[name], self.inapplicable(frame, name)
        column, doubts = describe_column(name, cells, declared)
        if column.type in ("continuous", "count") and cells.dtype.kind == "O":
            frame[name] = cells = _with_signs(cells)
            column, doubts = describe_column(name, cells, declared)
            if cells.astype(str).str.match(BOUND.pattern).any():
                column.notes.append(_HAS_BOUNDS)
        elif declared in (None, "ordinal") or isinstance(declared, Mapping):
            cells, ways_out = without_ways_out(column, cells)
            if ways_out:
                frame[name] = cells
                notes += ways_out
        is_one_word = column.type == "constant" and column.levels and inapplicable.any()
        if is_one_word or (column.has_levels and self.has_rule(name)):
            column, doubts = describe_column(name, cells, [*column.levels, NOT_APPLICABLE])
        elif column.has_levels and not isinstance(declared, str | None):
            check_declared_levels(column, cells)
        column.notes += notes
        self.columns.append(column)
        return doubts + [f"Column {name!r}: {note}." for note in notes]

    @cached_property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if not column.set_aside]

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index([column.name for column in self.modelled])

    @property
    def given_names(self) -> list[Any]:
        """Those of the user's own columns, modelled or not."""
        return [column.name for column in self.columns if column.blank_of is None]

    @cached_property
    def id_column(self) -> Any:
        """The first column of ids, with repeats or a saved index, which only holds positions, last."""

        def rank(column: Column) -> tuple[bool, bool]:
            return bool(_SAVED_INDEX.fullmatch(str(column.name))), column.set_aside == REPEATED_IDS

        ids = [column for column in self.columns if column.type == "id"]
        return min(ids, key=rank).name if ids else None

    def position(self, name: Any, role: str) -> int:
        """The place of a column among the modelled ones."""
        find_name(name, (column.name for column in self.columns), role)
        if name not in self.names:
            reason = next(column.set_aside for column in self.columns if column.name == name)
            raise InputError(
                f"{role} names {name!r}, which was set aside ({reason}). Choose a modelled column."
            )
        return int(self.names.get_loc(name))

    def _typed(self, frame: pd.DataFrame, as_text: Sequence[Any]) -> pd.DataFrame:
        codes = [*self.missing_values, *map(str, self.missing_values)]
        codes += as_numbers(codes).tolist()

        def blanked(cells: pd.Series) -> pd.Series:
            if not codes or cells.dtype.kind in "bmM":
                return cells
            is_code = cells.isin(codes)
            return nullable(cells).mask(is_code) if is_code.any() else cells

        index, frame = frame.index, frame.reset_index(drop=True)
        tidied = {name: blanked(tidy_objects(cells)) for name, cells in frame.items()}
        frame = infer_types(pd.DataFrame(tidied, frame.index), text_columns=as_text)
        return (frame.apply(blanked) if codes else frame).set_axis(index)

    def _without_codes(self, cells: pd.Series, fitted: NDArray | None = None) -> tuple[pd.Series, list[str]]:
        """A code that a rule of `not_applicable` speaks of has a meaning, and stays."""
        meant = [value for _, other, values in self.not_applicable if other == cells.name for value in values]
        return without_likely_codes(cells, [*self.missing_values, *(f"not {x}" for x in meant)], fitted)

    @property
    def indicators(self) -> list[Column]:
        """The columns that the model adds, to mark where others are blank."""
        return [column for column in self.columns if column.blank_of is not None]

    def _with_indicators(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A column that is absent is unknown, and not blank."""
        marks = {
            column.name: frame[column.blank_of].isna().to_numpy()
            for column in self.indicators
            if column.blank_of in frame and column.name not in frame
        }
        return pd.concat([frame, pd.DataFrame(marks, frame.index)], axis=1) if marks else frame

    def has_rule(self, name: Any) -> bool:
        return any(rule[0] == name for rule in self.not_applicable)

    def inapplicable(self, frame: pd.DataFrame, name: Any) -> NDArray:
        """Where a column is blank because it does not apply."""
        result = np.zeros(len(frame), bool)
        for column, other, values in self.not_applicable:
            if column == name and other in frame:
                cells = frame[other]
                result |= (cells.isin(values) | cells.astype(str).isin(list(map(str, values)))).to_numpy(bool)
        return result & frame[name].isna().to_numpy() if name in frame and result.any() else result

    def as_rows(self, table: Any) -> pd.DataFrame:
        """A table, or one row as a Series or a mapping. A bare array gets the fitted columns' names."""
        if isinstance(table, pd.Series) or (
            isinstance(table, Mapping) and not any(map(pd.api.types.is_list_like, table.values()))
        ):
            table = pd.DataFrame([table])
        frame = table_frame(table)
        if not isinstance(table, pd.DataFrame) and list(frame.columns) == list(range(len(self.given_names))):
            frame = frame.set_axis(self.given_names, axis=1)
        return frame

    def new_rows(self, table: Any) -> pd.DataFrame:
        """Rows to answer a query about. Columns may be absent or in any order."""
        frame, known = self.as_rows(table), [column.name for column in self.columns]
        unknown = [name for name in frame.columns if name not in known]
        telling = [*self.names, *(column.blank_of for column in self.indicators)]
        if not frame.columns.isin(telling).any() and (unknown or not len(frame.columns)):
            raise InputError(
                f"The new rows have none of the modelled columns, such as {self.names[0]!r}. "
                f"They have {list(frame.columns[:5])}."
            )
        if unknown:
            warn(f"The model ignores the columns that it does not know: {str(unknown[:10])[1:-1]}.")
        return self._with_indicators(self.parsed(frame))

    def parsed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Read new cells as the fitted ones were."""
        parsed = [column.name for column in self.modelled if not column.has_levels]
        frame = self._typed(frame, [name for name in frame.columns if name not in parsed])
        for name in frame.columns.intersection(parsed):
            column = self.modelled[self.names.get_loc(name)]
            if _HAS_BOUNDS in column.notes:
                frame[name] = _with_signs(frame[name])
            numbers = column.numbers(frame[name])
            if len(strays := frame[name][np.isnan(numbers)].dropna()):
                warn(
                    f"Column {name!r} can't hold {strays.tolist()[0]!r}. "
                    f"Such cells ({len(strays):,}) are left out as missing."
                )
        for name in frame.columns.intersection(self.blank_means_none):
            frame[name] = with_none(frame[name], name in parsed or self._has_level_zero(name))
        for column in (column for column in self.modelled if column.name in frame):
            cells = frame[column.name]
            notes: list[str] = []
            if len(fitted := column.typical_numbers()):
                cells, notes = self._without_codes(cells, fitted)
            elif column.type == "ordinal":
                cells, notes = without_ways_out(column, cells)
            for note in notes:
                frame[column.name] = cells
                warn(f"Column {column.name!r}: {note}.")
        return frame

    def _has_level_zero(self, name: Any) -> bool:
        return name in self.names and 0 in self.modelled[self.names.get_loc(name)].levels

    def new_levels(self, frame: pd.DataFrame, cells: NDArray) -> NDArray:
        """Where new rows, encoded as `cells`, hold an unseen level or an impossible count."""
        result = np.zeros(cells.shape, bool)
        for place, column in enumerate(self.modelled):
            if column.has_levels and column.name in frame:
                result[:, place] = np.isnan(cells[:, place]) & frame[column.name].notna().to_numpy()
            elif column.type == "count" and column.name in frame:
                result[:, place] = is_no_count(column.numbers(frame[column.name]))
        return result

    def warn_of_new_levels(self, frame: pd.DataFrame, cells: NDArray) -> None:
        is_new = self.new_levels(frame, cells)
        for place in np.flatnonzero(is_new.any(axis=0))[:_MOST_WARNINGS]:
            name, is_count = self.modelled[place].name, self.modelled[place].type == "count"
            what = "which no count can be" if is_count else "a level that the model has not seen"
            strays = frame[name][is_new[:, place]].tolist()
            warn(
                f"Column {name!r} holds {strays[0]!r}, {what}. "
                f"Such cells ({len(strays):,}) count as rare, and say nothing about the rest of their rows."
            )

    def encode(self, frame: pd.DataFrame) -> NDArray:
        """The modelled columns as numbers, of shape (rows, columns); NaN where missing."""
        cells = np.full((len(self.modelled), len(frame)), np.nan, np.float32)
        for values, column in zip(cells, self.modelled, strict=True):
            if column.name in frame:
                values[:] = column.encode(frame[column.name])
            if NOT_APPLICABLE in column.levels:
                values[self.inapplicable(frame, column.name)] = column.levels.index(NOT_APPLICABLE)
        return np.ascontiguousarray(cells.T)

    def numbers(self, frame: pd.DataFrame, cells: NDArray) -> NDArray:
        """The frame's encoded `cells` in their columns' own units, with a level as its number."""
        result = cells.astype(float)
        for x, column in zip(result.T, self.modelled, strict=True):
            if not column.has_levels and column.name in frame:
                x[:] = np.where(np.isnan(x), np.nan, column.numbers(frame[column.name]))
        return result

    def table(self, frame: pd.DataFrame) -> EncodedTable:
        details = [
            (column.kind, len(column.levels), column.floor, column.type == "ordinal")
            for column in self.modelled
        ]
        return EncodedTable.build(self.encode(frame), *map(np.array, zip(*details, strict=True)))


def _with_signs(cells: pd.Series) -> pd.Series:
    """Among numbers, "90+" is a bound as ">=90" is."""
    if pd.api.types.infer_dtype(cells) != "string":
        return cells
    strays = cells[np.isnan(to_numbers(cells))].dropna().unique()
    return cells.mask(cells.isin(strays), cells.map({text: with_sign(text) for text in strays}))


def warn_of_inapplicable(schema: Schema, cells: NDArray) -> None:
    """Warn of a column that is blank whenever another has some level or is zero, and seldom otherwise."""
    marked = [column.blank_of for column in schema.indicators]
    gappy = [j for j, name in enumerate(schema.names) if not schema.has_rule(name) and name not in marked]
    nones, n_warned = [], 0
    for place, other, value in explained_blanks(schema.modelled, cells, gappy):
        column, name = schema.modelled[place], schema.modelled[other].name
        column.notes.append(f"blank whenever {name!r} is {value!r}")
        follows_zero = value == 0 and schema.modelled[other].type != "binary"
        if follows_zero and column.type in ("categorical", "ordinal"):
            nones.append(column)
        elif (n_warned := n_warned + 1) <= _MOST_WARNINGS:
            warn(
                f"Column {column.name!r} is {column.notes[-1]}. If it does not apply there, set "
                f"not_applicable={ {column.name: {name: value}} } (--not-applicable), so that none is "
                "invented."
            )
    if nones:
        warn(
            f"Column {nones[0].name!r} is {nones[0].notes[-1]}"
            f"{', and others are like it' * (len(nones) > 1)}. If "
            f"a blank means that there is none, set blank_means_none={[column.name for column in nones]} "
            "(--blank-means-none), so that none is invented."
        )
