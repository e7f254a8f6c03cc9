"""What a user declares about columns, checked against the table."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from .blanks import NONE, indicator_name, with_none
from .column import Column
from .column_types import TYPES, describe_column


def find_name(name: Any, names: Iterable[Any], role: str) -> Any:
    """Give `name` back if it is a column's, and otherwise say which was probably meant."""
    names = list(names)
    if not isinstance(name, str | int | np.integer) or name not in names:
        close = difflib.get_close_matches(str(name), list(map(str, names)), n=1)
        shown = ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {shown}."
        raise InputError(f"{role} names {name!r}, which is not a column of the table. {hint}")
    return name


def listed(values: Any) -> list[Any]:
    values = [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def declared_types(column_types: Any, names: pd.Index) -> dict[Any, Any]:
    if column_types is not None and not isinstance(column_types, Mapping):
        raise InputError(
            f"column_types is {column_types!r}, but must map names to types: {{'age': 'continuous'}}."
        )
    declared: dict[Any, Any] = {}
    for name, kind in (column_types or {}).items():
        if isinstance(kind, Mapping) and list(kind) == ["ordinal"]:
            declared[find_name(name, names, "column_types (--grades)")] = {"ordinal": listed(kind["ordinal"])}
            continue
        if isinstance(kind, Mapping) or (not pd.api.types.is_list_like(kind) and kind not in TYPES):
            raise InputError(
                f"column_types (--type) gives {name!r} the type {kind!r}. "
                f"Choose one of {', '.join(TYPES)}, or list the column's levels."
            )
        find_name(name, names, "column_types (--type)")
        declared[name] = kind if isinstance(kind, str) else listed(kind)
    return declared


def check_declared_levels(column: Column, cells: pd.Series) -> None:
    if len(strays := cells[np.isnan(column.encode(cells))].dropna()):
        shown = ", ".join(map(repr, column.levels[:8])) + ", ..." * (len(column.levels) > 8)
        raise InputError(
            f"Column {column.name!r} holds {strays.tolist()[0]!r}, which is not one of its declared levels "
            f"({shown}). Blank the cell, or add the level in column_types (--levels, --grades)."
        )


def none_for_blanks(name: Any, cells: pd.Series, declared: Any) -> tuple[pd.Series, Any]:
    """The column with its blanks filled, and its declaration with the level that they became."""
    if cells.dtype.kind == "M" or declared == "date":
        raise InputError(
            f"blank_means_none names {name!r}, but no date stands for none. Use informative_blanks."
        )
    if cells.dtype.kind == "b":
        return cells.fillna(False), declared
    if isinstance(declared, str | None):
        kind = "continuous" if cells.dtype.kind in "iufm" else describe_column(name, cells, declared)[0].type
        return with_none(cells, kind in ("continuous", "count")), declared
    levels = declared["ordinal"] if isinstance(declared, Mapping) else declared
    is_number = all(isinstance(level, int | float) for level in levels)
    levels = list(dict.fromkeys([0 if is_number else NONE, *levels]))
    return with_none(cells, is_number), {"ordinal": levels} if isinstance(declared, Mapping) else levels


def indicator_columns(columns: list[Column], frame: pd.DataFrame, informative_blanks: Any) -> list[Column]:
    """A binary column for each chosen one that has both blanks and known cells."""
    if isinstance(informative_blanks, bool | np.bool_):
        names = [each.name for each in columns if informative_blanks and each.type not in ("id", "ignore")]
    else:
        role = "informative_blanks (--informative-blanks)"
        names = [find_name(name, frame.columns, role) for name in dict.fromkeys(listed(informative_blanks))]
    names = [name for name in names if 0 < frame[name].count() < len(frame)]
    if taken := [indicator_name(name) for name in names if indicator_name(name) in frame]:
        raise InputError(f"informative_blanks adds a column {taken[0]!r}, but the table has one. Rename it.")
    return [Column(indicator_name(name), "binary", levels=[False, True], blank_of=name) for name in names]


def inapplicability_rules(not_applicable: Any, names: pd.Index) -> list[list[Any]]:
    rules = {} if not_applicable is None else not_applicable
    if not isinstance(rules, Mapping) or not all(isinstance(when, Mapping) for when in rules.values()):
        raise InputError(
            f"not_applicable is {not_applicable!r}, but must look like {{'subtype': {{'kind': 'A'}}}}."
        )
    return [
        [find_name(name, names, "not_applicable"), find_name(other, names, "not_applicable"), listed(values)]
        for name, when in rules.items()
        for other, values in when.items()
    ]
