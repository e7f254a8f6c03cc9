"""Recognising the columns that name rows."""

import re

import numpy as np
import pandas as pd

from ...tables.names import SUBJECT_ID, is_named_id, name_words

REPEATED_IDS = "it names the rows, though some ids repeat"
# A price index is an amount, so these are ids only if no two cells are alike.
_MAYBE_ID = re.compile(r"(.*_)?(index|key)|row_?names?|unnamed_?\d*")
_FEWEST_IDS = 5


def why_ids(name: str | int, present: pd.Series) -> str:
    """The reason to take a column's known cells for ids, or nothing if there is none."""
    is_numbers = present.dtype.kind in "iuf"
    if present.dtype.kind in "bmM" or (present.dtype.kind == "f" and (present % 1 != 0).any()):
        return ""
    if is_named_id(name) and (n_distinct := present.nunique()) > 1:
        if n_distinct == len(present):
            return "it numbers the rows" if is_numbers else "a different value in each row"
        # A patient's number could be mistaken for a row's, however many rows each patient has.
        numbers_subjects = is_numbers and n_distinct >= _FEWEST_IDS and SUBJECT_ID.fullmatch(name_words(name))
        return REPEATED_IDS if numbers_subjects or 2 * n_distinct > len(present) else ""
    if not is_numbers or len(present) < _FEWEST_IDS:
        return ""
    numbers = present.to_numpy()
    counts_up = len(numbers) >= 30 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    is_index = (counts_up or _MAYBE_ID.fullmatch(name_words(name))) and present.is_unique
    return "it numbers the rows" if is_index else ""
