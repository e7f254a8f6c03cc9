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

    It raises the same warnings about the columns as a fit would.

    Parameters
    ----------
    table : DataFrame, 2-D array or path
        As in `CrossCat.fit`.
    column_types, missing_values, not_applicable, informative_blanks, blank_means_none, bounds : optional
        As in `CrossCat`.

    Returns
    -------
    DataFrame
        By column: its type; the reason, if it would be set aside; its share of missing cells; its levels in
        order, if it has any; and notes.

    Examples
    --------
    >>> import daskcaus as dc
    >>> dc.column_types(dc.datasets.customer_table())["type"][["customer", "age", "joined"]].tolist()
    ['id', 'continuous', 'date']
    """
    settings = missing_values, not_applicable, blank_means_none, informative_blanks, bounds
    schema, frame = Schema.infer(table_frame(table), column_types, *settings)
    records = [
        (each.type, each.set_aside, each.missing_share(frame[each.name]), each.levels, "; ".join(each.notes))
        for each in schema.columns
    ]
    headings = ["type", "reason", "missing", "levels", "notes"]
    return pd.DataFrame(records, frame.columns.rename("column"), headings)
