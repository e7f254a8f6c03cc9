"""Blanks that are no mere gaps: those that mean "none", those that inform, and those that don't apply."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .column import Column

NONE = "none"
_MOST_LEVELS_SEARCHED, _MOST_ROWS_SEARCHED = 12, 5000
_LEAST_BLANKS = 10
# Real tables have slips, so a blank need only follow a zero this often.
_NEARLY_ALWAYS = 0.98


def indicator_name(name: Any) -> str:
    return f"{name} is blank"


def with_none(cells: pd.Series, is_number: bool) -> pd.Series:
    """The cells with zero, or the level "none", in place of blanks."""
    if is_number and cells.dtype.kind in "iufm":
        return cells.fillna(pd.Timedelta(0) if cells.dtype.kind == "m" else 0)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        words = cells.cat.rename_categories(str)
        return words.cat.set_categories(list(dict.fromkeys([NONE, *words.cat.categories]))).fillna(NONE)
    return cells.astype(object).map(str, na_action="ignore").fillna("0" if is_number else NONE)


def explained_blanks(columns: list[Column], cells: NDArray, gappy: list[int]) -> list[tuple[int, int, Any]]:
    """Which `gappy` columns are blank whenever another has some level or is zero, and seldom otherwise.

    Gives each one's place, the other's place, and that level or zero.
    """
    cells = cells[:: len(cells) // _MOST_ROWS_SEARCHED + 1]
    gappy = [j for j in gappy if np.isnan(cells[:, j]).sum() >= _LEAST_BLANKS]
    conditions: list[tuple[int, Any, Any]] = []
    for j, column in enumerate(columns):
        if column.type == "count" or column.many_zeros:
            conditions.append((j, 0, np.float32(column.encode(pd.Series([0.0]))[0])))
        elif len(column.levels) <= _MOST_LEVELS_SEARCHED and column.blank_of is None:
            conditions += [(j, level, code) for code, level in enumerate(column.levels)]
    if not gappy or not conditions:
        return []
    holds = np.array([cells[:, j] == code for j, _, code in conditions], np.float32)
    blank = np.isnan(cells[:, gappy]).astype(np.float32)
    n_rows, n_blank = holds.sum(axis=1)[:, None], holds @ blank
    elsewhere = (blank.sum(axis=0) - n_blank + 1) / (len(cells) - n_rows + 2)
    follows = (n_blank >= _NEARLY_ALWAYS * n_rows) & (n_rows >= _LEAST_BLANKS) & (elsewhere < 0.5)
    evidence = np.where(follows, -n_blank * np.log(elsewhere), 0)
    found = np.flatnonzero(evidence.max(axis=0) > np.log(evidence.size) + 10)
    return [(gappy[place], *conditions[evidence[:, place].argmax()][:2]) for place in found]
