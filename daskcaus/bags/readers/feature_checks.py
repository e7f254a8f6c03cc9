"""Doubts about the features that were read: positions, times, serial numbers and codes for "missing"."""

import re
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from daskcaus.tables.names import fold_name, option
from daskcaus.tables.placeholders import as_numbers, describe_code, likely_codes
from daskcaus.validation import quoted

from ..collection import Bags, view_of
from .column_names import NO_MEASUREMENT

_ROWS_SEEN = 2048
_MOST_FEATURES_SEEN = 512
# By chance, a measurement rises this often in a row less than once in a billion times.
_FEWEST_RISES = 30
_MOST_WARNINGS = 5


def feature_warnings(
    bags: Bags, source: str, missing_values: Collection[str], *, guessed: bool
) -> Iterator[str]:
    """What the names and a sample of the rows show. Features with no names are taken as they are."""
    if not (names := bags.feature_names):
        return
    rows, owners = view_of(bags).glimpse(_ROWS_SEEN)
    if guessed and (doubtful := _not_measurements(names, rows, owners)):
        yield (
            f"{source}: {quoted(doubtful, 12)} look like positions, times or serial numbers, but became "
            f"features, beside {quoted([name for name in names if name not in doubtful]) or 'no others'}. "
            f"Unless they are measurements, leave them out with {option('drop_columns')}."
        )
    declared = as_numbers(missing_values).astype(rows.dtype)
    found = [
        (name, code, count)
        for name, values in zip(names[:_MOST_FEATURES_SEEN], rows.T, strict=False)
        for code, count in (likely_codes(values) | _occurrences(values, declared)).items()
    ]
    for name, code, count in found[:_MOST_WARNINGS]:
        yield (
            f"{source}, column {name!r}: {describe_code(code, count)}, but a feature can't be missing, so it "
            f"is used as a number. If it is one, fill it in or use {option('drop_columns')}."
        )


def _occurrences(values: NDArray, codes: NDArray) -> dict[float, int]:
    return {float(code): count for code in codes if (count := int((values == code).sum()))}


def _not_measurements(names: list[str], rows: NDArray, owners: NDArray) -> list[str]:
    words = [fold_name(re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name)).strip("_") for name in names]
    axes = ("x", "y", "z") if {"x", "y"} <= set(words) and set(words) - set("xyz") else ()
    # Merely rising within each bag shows nothing, since instances are often sorted by a measurement.
    steps = np.diff(rows.astype(np.float64), axis=0)
    within = steps[owners[1:] == owners[:-1]]
    counts_up = (within == within[:1]).all(axis=0) | ((steps >= 0).all(axis=0) & (owners[0] != owners[-1]))
    counts_up &= (within > 0).sum(axis=0) >= _FEWEST_RISES
    return [
        name
        for name, word, rises in zip(names, words, counts_up, strict=True)
        if rises or word in axes or NO_MEASUREMENT.search(word)
    ]
