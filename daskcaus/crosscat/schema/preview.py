"""What a fit would make of each column of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .encoding import Schema, table_frame


def column_types(
    table: Any,
    column_types: Mapping[Any, Any] | None = None,
    *,
    missing_values: Sequence[Any] | None = None,
    not_applicable: Mapping[Any, Mapping[Any, Any]] | None = None,
    informative_blanks: bool | Sequence[Any] | None = None,
    blank_means_none: Sequence[Any] | None = None,
    bounds: Mapping[Any, Sequence[Any]] | None = None,
) -> pd.DataFrame:
    """Say how `CrossCat` would model each column of a table, without fitting it.

    The table and the settings are those of `CrossCat`, and so are the warnings.

    Returns
    -------
    DataFrame
        By column: its type; the reason, if it would be set aside; its share of missing cells; its levels in
        order, if it has any; and notes.
    """
    settings = missing_values, not_applicable, blank_means_none, informative_blanks, bounds
    schema, frame = Schema.infer(table_frame(table), column_types, *settings)
    records = [
        (each.type, each.set_aside, each.missing_share(frame[each.name]), each.levels, "; ".join(each.notes))
        for each in schema.columns
    ]
    headings = ["type", "reason", "missing", "levels", "notes"]
    return pd.DataFrame(records, frame.columns.rename("column"), headings)
