"""Recognising graded answers, whose levels have an order."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...tables.bands import in_band_order
from ...tables.names import is_named_id
from ...tables.placeholders import is_way_out
from ...validation import counted, quoted
from .column import Column

_LEAST_GRADES, _MOST_GRADES = 4, 11
_LEAST_ITEMS_OF_SCALE = 3
# Each step lists the words that may stand for it.
_WORDED_SCALES = [
    "never|almost never,very rarely|rarely,seldom,hardly ever|occasionally|sometimes,some of the time|"
    "about half the time|often,frequently|very often,usually,most of the time,most of time|almost always|"
    "always,all of the time,all the time",
    "never|yearly,annually|quarterly|monthly|weekly|daily",
    "terrible|very poor,very bad|poor,bad|below average|fair|average,neutral,ok,okay|above average|good|"
    "very good|excellent",
    "none|very low,minimal,very mild|low,mild|medium,moderate|high,severe|very high,very severe|critical",
    "not at all,none|very little|a little,a little bit,slightly|some,somewhat|moderately,a moderate amount|"
    "quite a bit,quite a lot|a lot,very,very much|a great deal,extremely",
    "much worse|worse,somewhat worse|same,the same,about the same,no change|"
    "better,somewhat better|much better",
    "definitely not|probably not|maybe,possibly,might or might not|probably,probably yes|"
    "definitely,definitely yes",
]
# What may stand before a word such as "agree" or "important", from the weakest to the strongest.
_STRENGTHS = (
    "not at all|not|not very,not so,not too|slightly,a little|somewhat,tend to|moderately,fairly|"
    "mostly,quite||very,strongly|extremely,completely,totally"
)
_MIDPOINT = re.compile(r"neutral|undecided|neither( .+ n?or .+)?")
_OPPOSITES = {"oppose": ("support", "favor", "favour"), "difficult": ("easy",), "negative": ("positive",)}


def in_graded_order(levels: list[Any]) -> list[Any] | None:
    """The grades from least to most, if the levels are bands or a familiar scale. Ways out are left out."""
    grades = {str(level): level for level in levels if not is_way_out(level)}
    order = in_band_order(grades) or _in_worded_order(list(grades))
    return None if order is None else [grades[text] for text in order]


def _in_worded_order(texts: list[str]) -> list[str] | None:
    # A grade may follow its number, as in "1 - Never".
    words = [re.sub(r"^\d+\W+", "", text.replace("_", " ")).strip().casefold() for text in texts]
    words = [re.sub(r"^(\w+) (strongly|slightly|somewhat|completely)$", r"\2 \1", word) for word in words]
    if len(words) < 3:
        return None
    for steps in (*map(_steps, _WORDED_SCALES), _steps_by_strength(words)):
        if steps.keys() >= set(words):
            return [texts[place] for place in np.argsort([steps[word] for word in words], kind="stable")]
    return None


def _steps(scale: str) -> dict[str, int]:
    return {word: step for step, words in enumerate(scale.split("|")) for word in words.split(",")}


def _steps_by_strength(answers: list[str]) -> dict[str, int]:
    """The steps of a scale that says one word, or that and its opposite, more or less strongly."""
    midpoints = [answer for answer in answers if _MIDPOINT.fullmatch(answer)]
    words = {answer.rpartition(" ")[2] for answer in answers if answer not in midpoints}
    signs = dict.fromkeys(words, 1)
    for word in words:
        opposites = {*_OPPOSITES.get(word, ()), re.sub(r"^(dis|un|in|im|ir)", "", word)} - {word}
        if opposites & words:
            signs[word] = -1
    if len(words) > 1 + (-1 in signs.values()):
        return {}
    strengths = _steps(_STRENGTHS)
    # "Not important" lies below the midpoint, as "unimportant" does.
    steps = {
        f"{strength} {word}".strip(): sign * (2 * (step - strengths["slightly"]) + 1)
        for word, sign in signs.items()
        for strength, step in strengths.items()
    }
    return steps | dict.fromkeys(midpoints, 0)


def without_ways_out(column: Column, cells: pd.Series) -> tuple[pd.Series, list[str]]:
    """A graded column's cells with blanks for answers such as "Not sure", and what to say of that."""
    if not column.has_levels or cells.dtype.kind != "O":
        return cells, []
    seen = cells.dropna().drop_duplicates()
    ways_out = [level for level in seen[np.isnan(column.level_numbers(seen))] if is_way_out(level)]
    if not ways_out:
        return cells, []
    is_out = cells.isin(ways_out)
    note = (
        f"{quoted(ways_out)} ({counted(int(is_out.sum()), 'cell')}) is no grade, and was read as missing. "
        "The type 'categorical' in column_types (--type) keeps it as a level, with no order"
    )
    return cells.cat.remove_categories(ways_out) if cells.dtype == "category" else cells.mask(is_out), [note]


def graded_columns(columns: list[Column], frame: pd.DataFrame) -> list[Column]:
    """The columns of a few consecutive whole numbers that look like grades, and not like codes or counts.

    Either several columns share the scale, as a questionnaire's items do, or the frequencies have one peak.
    """
    by_scale, result = defaultdict(list), []
    for column in columns:
        cells = frame[column.name]
        if column.type not in ("categorical", "count", "continuous") or cells.dtype.kind not in "iuf":
            continue
        if is_named_id(column.name):
            continue
        counts = cells.value_counts().sort_index()
        values = counts.index.to_numpy(float)
        are_few = _LEAST_GRADES <= len(values) <= min(_MOST_GRADES, counts.sum() / 4)
        if not (are_few and np.isfinite(values).all()):
            continue
        if (values % 1).any() or np.ptp(values) > len(values) or not -_MOST_GRADES < values[0] <= 1:
            continue
        is_tally = column.type == "count" and values[0] == 0
        if not is_tally:
            by_scale[values[0], values[-1]].append((column, _has_one_peak(counts.to_numpy(float))))
    for items in by_scale.values():
        result += [column for column, peaked in items if peaked or len(items) >= _LEAST_ITEMS_OF_SCALE]
    return result


def _has_one_peak(counts: NDArray) -> bool:
    """Whether counts rise and then fall, by more than chance, with no dip that chance can't explain."""
    roots = np.sqrt(counts)  # The root of a count has a standard error of a half.
    envelope = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
    return bool((envelope - roots).max() < 1.5 and roots.max() - max(roots[0], roots[-1]) > 2)
