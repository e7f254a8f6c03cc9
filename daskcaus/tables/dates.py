"""Dates in their usual spellings, with an optional time of day."""

import re
from collections.abc import Iterable

import pandas as pd

_TIME = r"(?:,?[ T]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:1[5-9]|2[0-2])\d\d"
_UNAMBIGUOUS = re.compile(
    rf"(?:{_YEAR}([-/.])\d\d?\1\d\d?|{_YEAR}-(?:0[1-9]|1[0-2])|{_MONTH}[ -]{_YEAR}"
    rf"|(?:[a-z]{{3,9}}, )?(?:{_DAY}[ /-]?{_MONTH},?[ /-]?|{_MONTH} {_DAY},? )(?:{_YEAR}|\d\d)){_TIME}",
    re.IGNORECASE,
)
# A short year needs slashes or a padded day and month, or version numbers such as 1.2.10 would be dates.
_YEAR_LAST = re.compile(
    rf"(?=\d+/|\d\d.\d\d.|\d+.\d+.\d{{4}})(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)"
    rf"(?P<year>{_YEAR}|\d\d)(?P<time>{_TIME})",
    re.IGNORECASE,
)


def looks_like_date(text: str) -> bool:
    return bool(_UNAMBIGUOUS.fullmatch(text) or _YEAR_LAST.fullmatch(text))


def has_two_readings(text: str) -> bool:
    parts = _YEAR_LAST.fullmatch(text)
    return parts is not None and len({int(parts["first"]), int(parts["second"])} & set(range(1, 13))) == 2


def infer_day_first(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, or None if the dates don't show it or contradict each other."""
    dates = [parts for parts in map(_YEAR_LAST.fullmatch, texts) if parts]
    day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in ("first", "second"))
    if day_first != month_first:
        return day_first
    # No country writes the month first with full stops.
    return True if dates and not day_first and all(date["mark"] == "." for date in dates) else None


def read_dates(texts: list[str], day_first: bool | None) -> pd.DatetimeIndex:
    """NaT for what is no date. Times with an offset are given in UTC."""
    spelled = [_unambiguous(text, day_first) for text in texts]
    return pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True).tz_localize(None)


def _unambiguous(text: str, day_first: bool | None) -> str | None:
    parts = _YEAR_LAST.fullmatch(text)
    if parts is None:
        return text if _UNAMBIGUOUS.fullmatch(text) else None
    first, second, year = int(parts["first"]), int(parts["second"]), int(parts["year"])
    day, month = (first, second) if day_first or (day_first is None and first > 12) else (second, first)
    if year < 100:
        year += 2000 if year < 30 else 1900  # as Excel reads them
    return f"{year}-{month:02}-{day:02}{parts['time']}" if month <= 12 else None
