"""Checking what is given once per bag: ids, labels, groups and metadata."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.validation import as_frame, listed

UNKNOWN = -1


def default_ids(n_bags: int) -> pd.Index:
    return pd.Index(pa.array(np.arange(n_bags)).cast(pa.string()).to_pandas(), name="bag")


def check_ids(ids: Any, n_bags: int) -> pd.Index:
    """Distinct ids, as text."""
    if not pd.api.types.is_list_like(ids, allow_sets=False):
        raise InputError(f"ids must be a list with one id per bag, but it is a {type(ids).__name__}.")
    given = pd.Index(ids if hasattr(ids, "dtype") else list(ids), tupleize_cols=False).to_flat_index()
    if len(given) != n_bags:
        raise InputError(f"There are {n_bags:,} bags but {len(given):,} ids. Give one id per bag.")
    text = given.astype(str).rename("bag")
    if (blank := given.isna() | (text == "")).any():
        raise InputError(f"The bag at position {blank.argmax()} has a blank id. Give every bag an id.")
    if not text.is_unique:
        repeated = text[text.duplicated()].unique()
        raise InputError(f"Some ids name more than one bag: {listed(repeated)}. Give each bag its own id.")
    return text


def ids_in_index(*tables: Any) -> pd.Index | None:
    """The index of the first table that is indexed by text, and so by bag id."""
    for table in tables:
        if isinstance(table, pd.DataFrame | pd.Series) and table.index.inferred_type == "string":
            return table.index
    return None


def per_bag_frame(values: Any, ids: pd.Index, what: str, *, join: bool = True) -> pd.DataFrame:
    """A frame with a row per bag, in the order of ``ids``, and distinct column names that are text."""
    frame = named_frame(values, what)
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"The {what} have more than one column named {listed(repeated)}. Rename them.")
    if join and _is_indexed_by_id(frame.index, ids):
        frame = _joined(frame, ids, what)
    if len(frame) != len(ids):
        raise InputError(
            f"There are {len(ids):,} bags, but the {what} have {len(frame):,} rows. Give one row per bag."
        )
    return frame.set_axis(ids)


def named_frame(values: Any, what: str) -> pd.DataFrame:
    """Any table or column as a frame. Columns with no name are named after ``what``."""
    stem = what.removesuffix("s")
    if isinstance(values, pd.DataFrame):
        return values
    if isinstance(values, pd.Series):
        return values.to_frame(stem if values.name is None else values.name)
    if isinstance(values, Mapping) and not any(map(pd.api.types.is_list_like, values.values())):
        return pd.Series(values).rename(index=str).to_frame(stem)
    frame = as_frame(
        values.toarray() if hasattr(values, "toarray") else values,
        f"The {what} must be a table with a row per bag, or one value per bag, "
        f"not this {type(values).__name__}",
    )
    if not isinstance(frame.columns, pd.RangeIndex):
        return frame
    return frame.set_axis([stem], axis=1) if frame.shape[1] == 1 else frame.add_prefix(f"{stem}_")


def _is_indexed_by_id(index: pd.Index, ids: pd.Index) -> bool:
    """Row numbers, such as those that filtering a frame leaves, are not ids."""
    if index.inferred_type == "string":
        return True
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return False
    return bool(index.to_flat_index().astype(str).isin(ids).any())


def _joined(frame: pd.DataFrame, ids: pd.Index, what: str) -> pd.DataFrame:
    index = frame.index.to_flat_index().astype(str)
    if index.equals(ids):
        return frame
    if index.has_duplicates:
        repeated = index[index.duplicated()].unique()
        raise InputError(f"The {what} have more than one row for {listed(repeated)}. Keep one row per bag.")
    rows = index.get_indexer(ids)
    no_row, no_bag = ids[rows < 0], index.difference(ids, sort=False)
    if len(no_row) or len(no_bag):
        unmatched = [
            f"{len(names):,} {side} ({listed(names)})"
            for side, names in [("of the bags have no row", no_row), ("of the rows have no bag", no_bag)]
            if len(names)
        ]
        raise InputError(
            f"The index of the {what} does not match the bag ids: {'; '.join(unmatched)}. "
            "Make them agree, or use .reset_index(drop=True) to match by position."
        )
    return frame.iloc[rows]


def label_codes(labels: pd.DataFrame) -> NDArray:
    """Labels as int8: 1, 0 or UNKNOWN."""
    codes = np.empty(labels.shape, np.int8)
    for position, (name, column) in enumerate(labels.items()):
        blank = column.isna()
        if not pd.api.types.is_numeric_dtype(column):
            column = column.astype(object)
            blank |= column == ""
        numbers = pd.to_numeric(column.mask(blank) if blank.any() else column, errors="coerce").astype(float)
        if (bad := ~blank & ~numbers.isin([0, 1])).any():
            raise InputError(
                f"The label {name!r} must be 0, 1 or blank, but it has {listed(column[bad].unique())}, first "
                f"in the bag {labels.index[bad.argmax()]!r}. Recode -1/+1 with labels > 0, and turn a column "
                "of classes into labels with pandas.get_dummies."
            )
        codes[:, position] = numbers.fillna(UNKNOWN)
    return codes


def check_groups(groups: Any, metadata: pd.DataFrame, *, join: bool) -> pd.Series:
    """Each bag's group, from a value per bag or the name of a metadata column."""
    if isinstance(groups, str):
        if groups not in metadata:
            raise InputError(
                f"groups={groups!r} is not a column of the metadata, which has "
                f"{listed(metadata.columns) or 'none'}. Name one of them, or give a group per bag."
            )
        frame = metadata[[groups]]
    else:
        frame = per_bag_frame(groups, metadata.index, "groups", join=join)
    if frame.shape[1] != 1:
        raise InputError(f"groups must have one value per bag, but it has {frame.shape[1]} columns.")
    column = frame.iloc[:, 0]
    if (blank := column.isna()).any():
        raise InputError(
            f"Some bags have no group: {listed(column.index[blank])}. Give every bag one; "
            "a bag that is related to no other can have its id as its group."
        )
    return column
