"""From a user's table to the sampler's, for the fitted rows and for new ones."""

import difflib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import DaskcausWarning, InputError
from ...tables import infer_types, read_table
from ...tables.base import MAX_CELLS
from ...tables.placeholders import as_numbers
from ...validation import as_frame
from .column import NOT_APPLICABLE, Column, tidy_objects
from .column_types import TYPES, describe_column
from .table import EncodedTable

MAX_COLUMNS = 5_000
_BYTES_PER_CELL, _SECONDS_PER_CELL = 40, 1e-7
_MOST_WARNINGS = 10


def warn(message: str) -> None:
    warnings.warn(message, DaskcausWarning, stacklevel=4)


def read_for_model(path: str | os.PathLike[str], **settings: Any) -> pd.DataFrame:
    """`read_table`, less its doubts about codes, which the model raises once it has blanked its own."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* looks like a code for a missing value", DaskcausWarning)
        return read_table(path, **settings)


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


def find_name(name: Any, names: Iterable[Any], role: str) -> Any:
    """Give `name` back if it is a column's, and otherwise say which was probably meant."""
    names = list(names)
    if not isinstance(name, str | int | np.integer) or name not in names:
        close = difflib.get_close_matches(str(name), list(map(str, names)), n=1)
        shown = ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {shown}."
        raise InputError(f"{role} names {name!r}, which is not a column of the table. {hint}")
    return name


@dataclass
class Schema:
    """How the columns of a table are read.

    `not_applicable` has one ``[column, other column, values]`` for each rule by which a blank is no gap.
    """

    columns: list[Column]
    missing_values: list[Any]
    not_applicable: list[list[Any]]

    @classmethod
    def infer(
        cls, frame: pd.DataFrame, column_types: Any, missing_values: Any, not_applicable: Any
    ) -> tuple["Schema", pd.DataFrame]:
        """Describe each column, and give the frame with its text parsed and its codes for missing blanked."""
        check_size(*frame.shape)
        if frame.empty:
            raise InputError(
                f"The table has {len(frame)} rows and {frame.shape[1]} columns; there is nothing to fit."
            )
        declared = _declared_types(column_types, frame.columns)
        schema = cls([], _listed(missing_values), _rules(not_applicable, frame.columns))
        as_text = [name for name, kind in declared.items() if kind not in ("continuous", "count", "date")]
        frame = schema._typed(frame, as_text)
        doubts: list[str] = []
        for name, cells in frame.items():
            inapplicable = schema.inapplicable(frame, name)
            column, more = describe_column(name, cells, declared.get(name))
            is_one_word = column.type == "constant" and column.levels and inapplicable.any()
            if is_one_word or (column.has_levels and schema.has_rule(name)):
                column, more = describe_column(name, cells, [*column.levels, NOT_APPLICABLE])
            schema.columns.append(column)
            doubts += more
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

    @cached_property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if not column.set_aside]

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index([column.name for column in self.modelled])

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
            return cells.mask(cells.isin(codes)) if codes and cells.dtype.kind not in "bmM" else cells

        index, frame = frame.index, frame.reset_index(drop=True)
        frame = pd.DataFrame(
            {name: blanked(tidy_objects(cells)) for name, cells in frame.items()}, frame.index
        )
        frame = infer_types(frame, text_columns=as_text)
        return (frame.apply(blanked) if codes else frame).set_axis(index)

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

    def new_rows(self, table: Any) -> pd.DataFrame:
        """Parse new rows as the fitted ones were. Columns may be absent or in any order."""
        if isinstance(table, pd.Series) or (
            isinstance(table, Mapping) and not any(map(pd.api.types.is_list_like, table.values()))
        ):
            table = pd.DataFrame([table])
        frame = table_frame(table)
        known = [column.name for column in self.columns]
        if not isinstance(table, pd.DataFrame) and list(frame.columns) == list(range(len(known))):
            frame = frame.set_axis(known, axis=1)
        unknown = [name for name in frame.columns if name not in known]
        if not frame.columns.isin(self.names).any() and (unknown or not len(frame.columns)):
            raise InputError(
                f"The new rows have none of the modelled columns, such as {self.names[0]!r}. "
                f"They have {list(frame.columns[:5])}."
            )
        if unknown:
            warn(f"The model ignores the columns that it does not know: {str(unknown[:10])[1:-1]}.")
        parsed = [column.name for column in self.modelled if not column.has_levels]
        frame = self._typed(frame, [name for name in frame.columns if name not in parsed])
        for name in frame.columns.intersection(parsed):
            numbers = self.modelled[self.names.get_loc(name)].numbers(frame[name])
            if len(strays := frame[name][np.isnan(numbers)].dropna()):
                warn(
                    f"Column {name!r} can't hold {strays.tolist()[0]!r}. "
                    f"Such cells ({len(strays):,}) are left out as missing."
                )
        return frame

    def encode(self, frame: pd.DataFrame) -> NDArray:
        """The modelled columns as numbers, of shape (rows, columns); NaN where missing."""
        cells = np.full((len(self.modelled), len(frame)), np.nan, np.float32)
        for values, column in zip(cells, self.modelled, strict=True):
            if column.name in frame:
                values[:] = column.encode(frame[column.name])
            if NOT_APPLICABLE in column.levels:
                values[self.inapplicable(frame, column.name)] = column.levels.index(NOT_APPLICABLE)
        return np.ascontiguousarray(cells.T)

    def table(self, frame: pd.DataFrame) -> EncodedTable:
        details = [(column.kind, len(column.levels), column.floor) for column in self.modelled]
        return EncodedTable.build(self.encode(frame), *map(np.array, zip(*details, strict=True)))


def _listed(values: Any) -> list[Any]:
    values = [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _declared_types(column_types: Any, names: pd.Index) -> dict[Any, Any]:
    if column_types is not None and not isinstance(column_types, Mapping):
        raise InputError(
            f"column_types is {column_types!r}, but must map names to types: {{'age': 'continuous'}}."
        )
    declared = {}
    for name, kind in (column_types or {}).items():
        if not pd.api.types.is_list_like(kind) and kind not in TYPES:
            raise InputError(
                f"column_types (--type) gives {name!r} the type {kind!r}. "
                f"Choose one of {', '.join(TYPES)}, or list the column's levels."
            )
        declared[find_name(name, names, "column_types (--type)")] = (
            kind if isinstance(kind, str) else _listed(kind)
        )
    return declared


def _rules(not_applicable: Any, names: pd.Index) -> list[list[Any]]:
    rules = {} if not_applicable is None else not_applicable
    if not isinstance(rules, Mapping) or not all(isinstance(when, Mapping) for when in rules.values()):
        raise InputError(
            f"not_applicable is {not_applicable!r}, but must look like {{'subtype': {{'kind': 'A'}}}}."
        )
    return [
        [find_name(name, names, "not_applicable"), find_name(other, names, "not_applicable"), _listed(values)]
        for name, when in rules.items()
        for other, values in when.items()
    ]


def warn_of_inapplicable(schema: Schema, cells: NDArray) -> None:
    """Warn of a column that is blank whenever another has some level, and seldom otherwise."""
    cells = cells[:: len(cells) // 5000 + 1]
    blank = np.isnan(cells)
    gappy = [j for j in np.flatnonzero(blank.sum(axis=0) >= 10) if not schema.has_rule(schema.names[j])]
    pairs = [
        (j, k)
        for j, column in enumerate(schema.modelled)
        if len(column.levels) <= 12
        for k in range(len(column.levels))
    ]
    if not gappy or not pairs:
        return
    has_level = np.array([cells[:, j] == k for j, k in pairs], np.float32)
    n_rows, n_blank = has_level.sum(axis=1)[:, None], has_level @ blank[:, gappy].astype(np.float32)
    elsewhere = (blank[:, gappy].sum(axis=0) - n_blank + 1) / (len(cells) - n_rows + 2)
    evidence = np.where(
        (n_blank == n_rows) & (n_rows >= 10) & (elsewhere < 0.5), -n_rows * np.log(elsewhere), 0
    )
    for place in np.flatnonzero(evidence.max(axis=0) > np.log(evidence.size) + 10)[:_MOST_WARNINGS]:
        column, (other, level) = schema.modelled[gappy[place]], pairs[evidence[:, place].argmax()]
        name, value = schema.modelled[other].name, schema.modelled[other].levels[level]
        column.notes.append(f"blank whenever {name!r} is {value!r}")
        warn(
            f"Column {column.name!r} is {column.notes[-1]}. If it does not apply there, set "
            f"not_applicable={ {column.name: {name: value}} } (--not-applicable), so that none is invented."
        )
