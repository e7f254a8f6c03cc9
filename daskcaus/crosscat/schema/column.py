"""One column's description, and the translation between its cells and the numbers that are modelled."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...tables import infer_types
from ...tables.cells import number_text, tidy
from ...tables.magnitudes import read_amounts
from ...tables.numbers import has_long_integers
from .table import BINARY, CATEGORICAL, CONTINUOUS, COUNT

NOT_APPLICABLE = "not applicable"
KINDS = {
    "continuous": CONTINUOUS,
    "date": CONTINUOUS,
    "binary": BINARY,
    "categorical": CATEGORICAL,
    "ordinal": CATEGORICAL,
    "count": COUNT,
}
# The sampler holds cells as 32-bit floats, whose whole numbers end here.
LARGEST_COUNT = 2**24
BOUND = re.compile(r"^\s*(?:[<>]=?|[≤≥])\s*")
_EPOCH, _DAY = pd.Timestamp("1970-01-01").as_unit("us"), pd.Timedelta(days=1).as_unit("us")
_FARTHEST = 1e12


@dataclass
class Column:
    """What is known about a column. Every field is a JSON value.

    A number x is modelled as ``(f(x - origin) - centre) / spread``, where f is ``asinh(. / knee)`` if `knee`
    is set, and does nothing otherwise. `floor` is the least variance of a cluster, on that scale. Answers are
    among `usual_values`, if there are any, and within `bounds`, whose ends may be None.
    `blank_of` names the column whose blanks this one marks.
    """

    name: str | int
    type: str
    set_aside: str = ""
    notes: list[str] = field(default_factory=list)
    levels: list[Any] = field(default_factory=list)
    origin: float = 0.0
    knee: float | None = None
    centre: float = 0.0
    spread: float = 1.0
    floor: float = 0.0
    decimals: int | None = None
    lowest: float = 0.0
    highest: float = 0.0
    many_zeros: bool = False
    time_zone: str | None = None
    usual_values: list[float] = field(default_factory=list)
    blank_of: str | int | None = None
    bounds: list[float | None] = field(default_factory=lambda: [None, None])

    @property
    def kind(self) -> int:
        return KINDS[self.type]

    @property
    def has_levels(self) -> bool:
        return self.type in ("binary", "categorical", "ordinal")

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.bounds
        return -np.inf if low is None else low, np.inf if high is None else high

    def numbers(self, cells: pd.Series) -> NDArray:
        """The cells as floats in the column's own units, which for dates are days."""
        return to_days(cells) if self.type == "date" else to_numbers(cells)

    def typical_numbers(self) -> NDArray:
        """Numbers that stand for the fitted cells. A column of words or dates has none."""
        if self.type == "date" or any(isinstance(level, str | bool) for level in self.levels):
            return np.empty(0)
        if self.has_levels:
            return np.repeat(np.array(self.levels, float), 3)
        evenly = 2 * np.linspace(self.lowest / 2, self.highest / 2, 11)
        return np.append(evenly, np.zeros(12 * self.many_zeros))

    def missing_share(self, cells: pd.Series) -> float:
        """Words among numbers are missing too."""
        is_missing = cells.isna() if self.set_aside or self.has_levels else np.isnan(self.numbers(cells))
        return float(is_missing.mean())

    def standardise(self, numbers: NDArray) -> NDArray:
        shifted = numbers - self.origin
        transformed = shifted if self.knee is None else np.arcsinh(shifted / self.knee)
        return (transformed - self.centre) / self.spread

    def log_slope(self, values: NDArray) -> NDArray:
        """What turns a log density at modelled values into one in the column's own units."""
        if self.kind != CONTINUOUS:
            return np.zeros_like(values)
        if self.knee is None:
            return np.full_like(values, -np.log(self.spread))
        transformed = np.nan_to_num(values) * self.spread + self.centre
        return -np.log(self.spread * self.knee / 2) - np.logaddexp(transformed, -transformed)

    def encode(self, cells: pd.Series) -> NDArray:
        """The modelled value of each cell; NaN for a blank, a new level or an impossible count."""
        if self.has_levels:
            return self.level_numbers(cells)
        numbers = self.modelled(self.numbers(cells))
        return np.where(is_no_count(numbers), np.nan, numbers) if self.type == "count" else numbers

    def modelled(self, numbers: NDArray) -> NDArray:
        """From the column's own units, or levels' numbers."""
        if self.kind != CONTINUOUS:
            return numbers
        with np.errstate(over="ignore"):
            return np.clip(self.standardise(numbers), -_FARTHEST, _FARTHEST)

    def level_numbers(self, cells: pd.Series) -> NDArray:
        codes, seen = pd.factorize(cells.array)
        values = seen.tolist()
        exact = {level: number for number, level in enumerate(self.levels)}
        numbers: list[float | None] = list(map(exact.get, values))
        if None in numbers:
            # A file with only some of the levels may give "3 days" or "3k" as a number.
            texts = [level for level in self.levels if isinstance(level, str) and not level.isdecimal()]
            amounts = read_amounts(str(self.name), texts)
            loose = {number_text(x.size): exact[text] for text, x in amounts.items() if x}
            loose |= {_spelling(level): number for level, number in exact.items()}
            numbers = [exact.get(value, loose.get(_spelling(value), np.nan)) for value in values]
        return np.array([*numbers, np.nan], dtype=float)[codes]

    def rounded(self, values: NDArray, towards: NDArray | None = None) -> NDArray:
        """Modelled values in the column's own units, or as levels' numbers.

        Numbers are rounded to the nearest, or else `towards` other modelled values, and never past those.
        """
        if self.has_levels:
            return values
        numbers = self.unstandardise(values)
        if self.type == "count":
            return np.floor(numbers)
        if towards is None:
            numbers = self.nearest(numbers)
        else:
            aim = self.nearest(self.unstandardise(towards))
            numbers = np.clip(aim, *self._neighbours(numbers))
        return np.clip(numbers, *self.limits)

    def as_cells(self, numbers: NDArray) -> pd.Series:
        """From the column's own units, or levels' numbers. NaN becomes a blank."""
        if (is_blank := np.isnan(numbers)).any():
            return self.as_cells(np.where(is_blank, 0, numbers)).mask(is_blank)
        if self.has_levels:
            return pd.Series(self.levels).take(numbers.astype(int)).reset_index(drop=True)
        if self.type != "date":
            return pd.Series(numbers.astype(np.int64) if self.type == "count" else numbers)
        seconds = numbers * _DAY.total_seconds()
        dates = pd.Series(seconds.round().astype(np.int64).astype("datetime64[s]"))
        return dates.dt.tz_localize("UTC").dt.tz_convert(self.time_zone) if self.time_zone else dates

    @property
    def _places(self) -> int | None:
        return None if self.type == "date" and self.decimals else self.decimals

    def _neighbours(self, numbers: NDArray) -> tuple[NDArray, NDArray]:
        """The values that the column can hold next below each number, and next above."""
        if self.usual_values:
            usual = np.array(self.usual_values)
            below, above = np.searchsorted(usual, numbers, "right") - 1, np.searchsorted(usual, numbers)
            return usual[np.maximum(below, 0)], usual[np.minimum(above, len(usual) - 1)]
        if self._places is None:
            return numbers, numbers
        scale = 10.0**self._places
        return np.floor(numbers * scale) / scale + 0.0, np.ceil(numbers * scale) / scale + 0.0

    def nearest(self, numbers: NDArray) -> NDArray:
        if self.usual_values:
            below, above = self._neighbours(numbers)
            return np.where(numbers - below <= above - numbers, below, above)
        return numbers if self._places is None else numbers.round(self._places) + 0.0

    def unstandardise(self, values: NDArray) -> NDArray:
        """Modelled values in the column's own units, not rounded."""
        if self.type == "count":
            return np.clip(values, *self.limits)
        # Student's tails are heavy enough to overflow sinh, so stay within reach of what was seen.
        low, high = self.standardise(np.array([self.lowest, self.highest]))
        transformed = np.clip(values, low - (high - low), high + (high - low)) * self.spread + self.centre
        with np.errstate(over="ignore"):
            shifted = transformed if self.knee is None else np.sinh(transformed) * self.knee
            numbers = np.nan_to_num(shifted + self.origin)
        if self.many_zeros:
            numbers[np.abs(values - self.standardise(np.zeros(1))) < 3 * np.sqrt(self.floor)] = 0
        return np.maximum(numbers, 0) if self.lowest >= 0 and self.type != "date" else numbers


def cell_text(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def is_no_count(numbers: NDArray) -> NDArray:
    return (numbers < 0) | (numbers > LARGEST_COUNT) | (numbers % 1 > 0)


def _spelling(level: Any) -> str:
    """The same for 3, 3.0 and "3", and for "Yes" and "yes ", as a file may spell a level either way."""
    return number_text(level) if isinstance(level, float) else tidy(str(level)).casefold()


def to_numbers(cells: pd.Series) -> NDArray:
    """Finite floats, or NaN. A bound such as ``<5`` is read as 5, and a duration as days."""
    if cells.dtype.kind == "m":
        cells = cells / _DAY
    elif cells.dtype.kind not in "biuf":
        codes, seen = pd.factorize(cells)
        texts = pd.Series([BOUND.sub("", str(value)) for value in seen], dtype=object)
        plain = pd.to_numeric(texts, errors="coerce")
        cells = pd.Series(np.append(plain.to_numpy(float), np.nan)[codes])
    numbers = cells.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def to_days(cells: pd.Series) -> NDArray:
    """Days since 1970 in UTC, or NaN for what is no date."""
    if cells.dtype.kind != "M":
        cells = tidy_objects(infer_types(cells.astype(object).to_frame("date"))["date"])
    if cells.dtype.kind != "M":
        return np.full(len(cells), np.nan)
    dates = cells.dt.tz_convert(None) if cells.dt.tz else cells
    return ((dates.dt.as_unit("us") - _EPOCH) / _DAY).to_numpy(float, na_value=np.nan)


def nullable(cells: pd.Series) -> pd.Series:
    """A column that can be given blanks, which would otherwise turn its long integers into floats."""
    return cells.convert_dtypes() if cells.dtype.kind in "iu" and has_long_integers(cells) else cells


def _as_integers(cells: pd.Series) -> pd.Series | None:
    """Numbers in a type of 64 bits, if one holds them all exactly."""
    for dtype in ("int64", "uint64"):
        with suppress(OverflowError):
            given = [0 if pd.isna(cell) else cell for cell in cells]
            whole = pd.Series(np.array(list(map(int, given)), dtype), cells.index)
            if whole.tolist() == given:
                return nullable(whole).mask(cells.isna()) if cells.hasnans else whole
    return None


def tidy_objects(cells: pd.Series) -> pd.Series:
    """Turn a column of Python objects into numbers, dates, booleans or text."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        is_plain = cells.cat.categories.inferred_type in ("string", "integer", "floating", "boolean", "empty")
        return cells if is_plain else cells.cat.rename_categories(str)
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    if cells.dtype.kind in "biufmM":
        return cells
    match pd.api.types.infer_dtype(cells):
        case "string" | "empty":
            return cells
        case "boolean":
            return cells.astype("boolean")
        case "integer" | "integer-na" | "floating" | "mixed-integer-float" | "decimal":
            if not has_long_integers(cells):
                return pd.to_numeric(cells.map(float, na_action="ignore"))
            if (whole := _as_integers(cells)) is not None:
                return whole
        case "date" | "datetime" | "datetime64":
            return pd.to_datetime(cells, utc=True).dt.tz_convert(None)
    return cells.astype(object).map(str, na_action="ignore")
