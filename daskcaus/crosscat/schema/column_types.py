"""Deciding how each column is modelled, or why it is set aside."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...tables.bands import MOST_BANDS
from ...tables.names import is_named_id
from ...tables.numbers import CODE, MANY_LEVELS, are_whole
from ...tables.placeholders import is_way_out
from ...validation import counted
from .column import BOUND, KINDS, LARGEST_COUNT, Column, is_no_count, to_days, to_numbers
from .grades import in_graded_order
from .ids import REPEATED_IDS, why_ids

TYPES = (*KINDS, "id", "text", "ignore")
MAX_LEVELS = 2_000
_MOST_NUMERIC_LEVELS, _MOST_USUAL_VALUES = 10, 50
_LARGEST_INFERRED_COUNT = 200
# The shares of cells that must be numbers for the rest to be strays, and distinct for a column of ids.
_MOSTLY, _NEARLY_ALL = 0.6, 0.9


def describe_column(name: str | int, cells: pd.Series, declared: Any = None) -> tuple[Column, list[str]]:
    """Describe a column, as the type or the list of levels `declared` if any. Also gives what to warn of."""
    present = cells.dropna() if cells.hasnans else cells
    if isinstance(declared, Mapping):
        return _ordinal(name, declared["ordinal"], "levels declared"), []
    if declared is not None and not isinstance(declared, str):
        return _with_levels(name, declared, "levels declared"), []
    if declared in ("id", "text", "ignore"):
        return Column(name, declared, set_aside=f"declared as {declared}"), []
    if present.empty:
        return Column(name, "empty", set_aside="every cell is missing"), []
    if declared is None and (reason := why_ids(name, present)):
        return Column(name, "id", set_aside=reason), []
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if declared == "ordinal" or (declared is None and is_categorical and cells.cat.ordered):
        return _ordinal(name, _levels_in_order(name, present)), []
    if declared is None and (grades := _grades(present)):
        return _ordinal(name, grades), []
    has_levels = is_categorical or cells.dtype.kind == "b"
    if declared in ("binary", "categorical") or (declared is None and has_levels):
        levels = cells.cat.categories if is_categorical else present.drop_duplicates().sort_values()
        if declared == "binary" and len(levels) > 2:
            raise InputError(
                f"Column {name!r} is declared binary, but has {len(levels)} values. Declare it 'categorical'."
            )
        if declared is None and (column := _as_id_or_text(name, present)):
            return column, []
        return _with_levels(name, levels), []
    if declared == "date" or (cells.dtype.kind == "M" and declared in (None, "continuous")):
        return _dates(name, present), []
    numbers = to_numbers(present)
    is_number = ~np.isnan(numbers)
    if declared is None and cells.dtype.kind not in "iufm" and not _is_mostly_numbers(present, is_number):
        return _words(name, present, is_number)
    if not is_number.any() and cells.dtype.kind == "f":
        return Column(name, "empty", set_aside="no cell is finite"), []
    if not is_number.any():
        raise InputError(
            f"Column {name!r} is declared {declared}, but holds no numbers: its first cell is "
            f"{present.iloc[0]!r}. Declare it 'categorical' or 'ignore'."
        )
    doubts = _stray_warnings(present, is_number)
    is_plain = cells.dtype.kind in "iuf" and is_number.all()
    column = _numbers(name, numbers[is_number], declared, may_be_levels=is_plain)
    column.notes += doubts
    return column, [] if column.set_aside else [f"Column {name!r}: {doubt}." for doubt in doubts]


def _ordinal(name: str | int, levels: Iterable[Any], note: str = "") -> Column:
    column = _with_levels(name, levels, note)
    return replace(column, type="ordinal") if column.type == "categorical" else column


def _grades(present: pd.Series) -> list[Any] | None:
    if present.dtype.kind != "O":
        return None
    seen = present.drop_duplicates()
    return in_graded_order(sorted(seen, key=str)) if len(seen) <= 2 * MOST_BANDS else None


def _levels_in_order(name: str | int, present: pd.Series) -> list[Any]:
    if isinstance(present.dtype, pd.CategoricalDtype):
        return [level for level in present.cat.categories if not is_way_out(level)]
    if grades := _grades(present):
        return grades
    seen = present.drop_duplicates()
    numbers = to_numbers(seen)
    if not np.isnan(numbers).any():
        is_whole = seen.dtype.kind == "f" and are_whole(numbers)
        return (seen.astype(np.int64) if is_whole else seen).iloc[np.argsort(numbers)].tolist()
    if len(seen) > 2:
        raise InputError(
            f"Column {name!r} is declared ordinal, but the order of its levels, such as {seen.iloc[0]!r}, is "
            f"unknown. List them from least to most: column_types={{{name!r}: {{'ordinal': [...]}}}} "
            "(--grades)."
        )
    return seen.sort_values().tolist()


def _words(name: str | int, present: pd.Series, is_number: NDArray) -> tuple[Column, list[str]]:
    column = _as_id_or_text(name, present) or _with_levels(name, present.drop_duplicates().sort_values())
    if column.set_aside or present[is_number].nunique() <= MANY_LEVELS:
        return column, []
    padded = present[present.astype(str).str.fullmatch(CODE)]
    why = (
        f"{padded.iloc[0]!r} looks like a code" if len(padded) else f"it has {present[~is_number].iloc[0]!r}"
    )
    column.notes.append(f"its numbers are modelled as categories, since {why}")
    advice = "If they are amounts, give it the type 'continuous' in column_types (--type)"
    return column, [f"Column {name!r}: {column.notes[-1]}. {advice}."]


def _is_mostly_numbers(present: pd.Series, is_number: NDArray) -> bool:
    # Leading zeros mark codes, such as postcodes.
    if is_number.mean() < _MOSTLY or present.astype(str).str.fullmatch(CODE).any():
        return False
    # Beside a few numbers that repeat, a word that repeats too is one more level, such as "other".
    has_few = present[is_number].nunique() <= min(_MOST_NUMERIC_LEVELS, is_number.sum() / 4)
    return not (has_few and (present[~is_number].value_counts() > 2).any())


def _with_levels(name: str | int, values: Iterable[Any], note: str = "") -> Column:
    levels = [level for level in dict.fromkeys(values) if pd.isna(level) is not True]
    levels = [level.item() if isinstance(level, np.generic) else level for level in levels]
    levels = [level if isinstance(level, str | int | float) else str(level) for level in levels]
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Merge its rare levels, or declare it 'ignore'."
        )
    if len(levels) < 2:
        return Column(name, "constant", set_aside="it has one value", levels=levels)
    kind = "binary" if len(levels) == 2 else "categorical"
    return Column(name, kind, levels=levels, notes=[note] if note else [])


def _as_id_or_text(name: str | int, present: pd.Series) -> Column | None:
    """Set aside text that names or describes rows rather than sorting them."""
    seen = pd.Series(present.unique()).astype(str)
    share = len(seen) / len(present)
    if len(seen) >= 5 and share > 0.5 and seen.str.count(r"\s+").median() >= 5:
        return Column(name, "text", set_aside="free text")
    if len(seen) >= 5 and share > _NEARLY_ALL:
        reason = "a different value in each row"
        return Column(name, "id", set_aside=reason if share == 1 else f"nearly {reason}")
    if len(seen) > MAX_LEVELS:
        reason = f"{len(seen):,} different values; the limit is {MAX_LEVELS:,} levels"
        return Column(name, "text", set_aside=reason)
    return None


def _dates(name: str | int, present: pd.Series) -> Column:
    days = to_days(present)
    if np.isnan(days).any():
        raise InputError(
            f"Column {name!r} is declared a date, but holds {present[np.isnan(days)].tolist()[0]!r}. "
            "Write dates as 2024-12-31, or declare it 'continuous' if it counts days."
        )
    if days.min() == days.max():
        return Column(name, "constant", set_aside="it has one value")
    column = _continuous(name, days, may_transform=False)
    zone = getattr(present.dtype, "tz", None)
    column.type, column.time_zone, column.many_zeros = "date", zone and str(zone), False
    return column


def _numbers(name: str | int, numbers: NDArray, declared: str | None, may_be_levels: bool) -> Column:
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) == 1:
        return Column(name, "constant", set_aside="it has one value")
    is_whole = are_whole(distinct)
    if declared is None and is_whole and is_named_id(name):  # A shop's number is no amount.
        if len(distinct) > MAX_LEVELS or not may_be_levels:
            return Column(name, "id", set_aside=REPEATED_IDS)
        return _with_levels(name, distinct.astype(np.int64))
    if declared == "count" and len(unfit := numbers[is_no_count(numbers)]):
        raise InputError(
            f"Column {name!r} is modelled as a count, but holds {unfit[0]:g}, which is not a whole number "
            f"from 0 to {LARGEST_COUNT:,}. Give it the type 'continuous' in column_types (--type)."
        )
    if declared == "count" or (declared is None and is_whole and _looks_counted(numbers, distinct, counts)):
        return Column(name, "count", decimals=0, lowest=float(distinct[0]), highest=float(distinct[-1]))
    is_coded = is_whole and len(distinct) <= min(_MOST_NUMERIC_LEVELS, len(numbers) / 4)
    if declared is None and may_be_levels and (len(distinct) == 2 or is_coded):
        return _with_levels(name, distinct.astype(np.int64) if is_whole else distinct)
    column = _continuous(name, numbers)
    # The share of cells that are the only one of their value estimates the chance of a new one (Good, 1953).
    is_closed = (counts == 1).sum() <= 0.01 * len(numbers)
    if is_closed and len(distinct) <= min(_MOST_USUAL_VALUES, len(numbers) / 10):
        column.usual_values = distinct.tolist()
    return column


def _looks_counted(numbers: NDArray, distinct: NDArray, counts: NDArray) -> bool:
    """Small whole numbers that trail off upwards and vary as much as a Poisson's, unlike codes or scales."""
    if len(distinct) < 5 or not 0 <= distinct[0] <= 2 or distinct[-1] > _LARGEST_INFERRED_COUNT:
        return False
    trails_off = counts[-1] <= max(1, 0.02 * len(numbers)) and numbers.mean() < 0.45 * distinct[-1]
    return bool(trails_off and numbers.var() > 0.8 * numbers.mean())


def _continuous(name: str | int, numbers: NDArray, may_transform: bool = True) -> Column:
    distinct = np.unique(numbers)
    column = Column(name, "continuous", lowest=float(distinct[0]), highest=float(distinct[-1]))
    column.origin = float(np.quantile(numbers, 0.5, method="lower"))
    if may_transform:
        _choose_transform(column, numbers)
    transformed = column.standardise(numbers)
    size = np.abs(transformed).max()  # Dividing by it first keeps squares from overflowing or vanishing.
    column.centre = float((transformed / size).mean() * size)
    column.spread = float((transformed / size).std() * size)
    step = np.median(np.diff(column.standardise(distinct)))
    column.floor = float(np.clip(step**2 / 12, 1e-6, 0.1))
    some = distinct[:: len(distinct) // 1000 + 1]
    if np.abs(some).max() < 1e15:
        column.decimals = next((places for places in range(7) if (some.round(places) == some).all()), None)
    column.many_zeros = bool((numbers == 0).sum() >= max(2, 0.05 * len(numbers)))
    return column


def _choose_transform(column: Column, numbers: NDArray) -> None:
    """Put skewed amounts on a log scale that also takes zeros, and pull in other columns' wild tails."""
    if len(numbers) < 10:
        return
    if column.lowest >= 0 and (skew := _skew(numbers)) > 1:
        knee = max(float(np.quantile(numbers[numbers > 0], 0.05)) / 2, column.highest * 1e-200)
        if abs(_skew(np.arcsinh(numbers / knee))) < 0.8 * skew:
            column.origin, column.knee = 0.0, knee
            column.notes.append("skewed, so modelled on a log scale")
            return
    distances = np.abs(numbers - column.origin)
    usual = max(float(np.quantile(distances[distances > 0], 0.75, method="lower")), distances.max() * 1e-200)
    if distances.max() > 20 * usual:
        column.knee = usual
        column.notes.append("far outliers, so the tails are modelled on a log scale")


def _skew(numbers: NDArray) -> float:
    scaled = numbers / np.abs(numbers).max()
    scaled -= scaled.mean()
    squares = scaled * scaled
    return float((squares * scaled).mean() / (squares.mean() ** 1.5 + 1e-300))


def _stray_warnings(present: pd.Series, is_number: NDArray) -> list[str]:
    doubts = []
    if present.dtype.kind not in "iufmb":
        bounds = present[is_number & present.astype(str).str.match(BOUND.pattern).to_numpy(bool)]
        if len(bounds):
            doubts.append(f"{_examples(bounds)} read as the number without its sign")
    if not is_number.all():
        doubts.append(f"{_examples(present[~is_number])} not a finite number, and left out as missing")
    return doubts


def _examples(cells: pd.Series) -> str:
    seen = cells.drop_duplicates().tolist()
    shown = ", ".join(map(repr, seen[:4])) + ", ..." * (len(seen) > 4)
    return f"{shown} ({counted(len(cells), 'cell')}) is"
