"""Changes to a fitted table. Each gives the new table, and leaves the old one as it was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...validation import counted
from .column import NOT_APPLICABLE, Column, is_no_count, tidy_objects, to_numbers
from .declarations import find_name
from .encoding import Schema, table_frame, warn
from .grades import in_worded_order


@dataclass(frozen=True)
class Edit:
    """A table after a change.

    `origins` gives each row's position before, or -1 for a new row. `share` is how much of the table is new,
    changed or gone, and `summary` says so in words.
    """

    frame: pd.DataFrame
    origins: NDArray
    share: float
    summary: str


def with_rows(schema: Schema, frame: pd.DataFrame, table: Any) -> Edit:
    rows = schema.as_rows(table)
    for name in rows.columns.difference(frame.columns, sort=False):
        raise InputError(
            f"The new rows have a column {name!r}, which the model lacks. Drop it, or add it with "
            "append_columns (--append-columns) first."
        )
    if not len(rows):
        raise InputError("There are no rows to append. Give a table with at least one.")
    index = frame.index.append(_new_labels(frame.index, rows.index))
    rows = _spelled_as_fitted(schema, rows).reindex(columns=frame.columns)
    joined = pd.DataFrame({name: _joined(cells, rows[name]) for name, cells in frame.items()})
    origins = np.append(np.arange(len(frame)), np.full(len(rows), -1))
    summary = f"{counted(len(rows), 'row')} appended"
    return Edit(joined.set_axis(index), origins, len(rows) / len(joined), summary)


def _new_labels(fitted: pd.Index, new: pd.Index) -> pd.Index:
    """Rows that are merely numbered from 0 are numbered on from the fitted ones."""
    if new.nlevels != fitted.nlevels:
        raise InputError(
            f"The fitted rows' index has {counted(fitted.nlevels, 'level')}, and the new rows' has "
            f"{new.nlevels}. Index them alike."
        )
    if not fitted.is_unique or not (taken := new[new.isin(fitted) | new.duplicated()].tolist()):
        return new.set_names(fitted.names)
    if fitted.dtype.kind in "iu" and new.equals(pd.RangeIndex(len(new))):
        return pd.RangeIndex(len(new), name=fitted.name) + int(fitted.max()) + 1
    raise InputError(
        f"More than one row would be called {taken[0]!r}. Give each new row a label of its own, or change "
        "a fitted row with edit_cells."
    )


def with_columns(schema: Schema, frame: pd.DataFrame, table: Any) -> Edit:
    columns = table_frame(table)
    for name in columns.columns.intersection([column.name for column in schema.columns]):
        raise InputError(
            f"The model has a column {name!r} already. Drop it, or change it with edit_cells (--edit-cells)."
        )
    if columns.empty:
        raise InputError("There are no columns to append. Give a table with at least one, and its cells.")
    if not columns.index.equals(frame.index):
        positions = _distinct_positions(schema, frame, columns.index)
        columns = columns.set_axis(positions).reindex(range(len(frame)))
    joined = pd.concat([frame.reset_index(drop=True), columns.reset_index(drop=True)], axis=1)
    share, summary = columns.shape[1] / joined.shape[1], f"{counted(columns.shape[1], 'column')} appended"
    return Edit(joined.set_axis(frame.index), np.arange(len(frame)), share, summary)


def with_cells(schema: Schema, frame: pd.DataFrame, table: Any, skip_blanks: bool) -> Edit:
    edits = table_frame(table)
    for name in edits.columns:
        find_name(name, frame.columns, "edit_cells (--edit-cells)")
    if edits.empty:
        raise InputError("There are no cells to edit. Give a table of new values, indexed by their rows.")
    is_whole = edits.index.equals(frame.index)
    positions = np.arange(len(frame)) if is_whole else _distinct_positions(schema, frame, edits.index)
    is_applied = edits.notna() | (not skip_blanks)
    result, spelled = frame.reset_index(drop=True), _spelled_as_fitted(schema, edits)
    n_changed = n_blanked = 0
    for name in edits.columns:
        applied, sources = is_applied[name].to_numpy(), np.arange(len(frame))
        sources[positions[applied]] = len(frame) + np.flatnonzero(applied)
        both = _joined(result[name], spelled[name])
        codes = pd.factorize(both)[0]
        is_changed = codes[sources] != codes[: len(frame)]
        n_changed += int(is_changed.sum())
        n_blanked += int(np.sum(is_changed & (codes[sources] < 0)))
        result[name] = _without_lost_categories(both.take(sources), result[name]).array
    if min(edits.shape) > 1 and n_changed > n_blanked >= edits.size / 2:
        warn(
            f"The blanks among the edits emptied {counted(n_blanked, 'known cell')}. If they only pad the "
            "table of edits, start again from the saved model with skip_blanks=True (--skip-blanks)."
        )
    summary = f"{counted(n_changed, 'cell')} changed" + f", {n_blanked:,} of them to blank" * bool(n_blanked)
    return Edit(result.set_axis(frame.index), np.arange(len(frame)), n_changed / frame.size, summary)


def without_rows(schema: Schema, frame: pd.DataFrame, rows: Any) -> Edit:
    if isinstance(rows, pd.DataFrame):
        rows = rows.index
    is_one = not pd.api.types.is_list_like(rows) or (isinstance(rows, tuple) and frame.index.nlevels > 1)
    labels = pd.Index([rows] if is_one else list(rows))
    if not len(labels):
        raise InputError("There are no rows to remove. Name at least one.")
    if labels.dtype.kind == "b":
        raise InputError("rows is True and False, but must name the rows. Give table.index[mask].")
    kept = np.setdiff1d(np.arange(len(frame)), row_positions(schema, frame, labels))
    if not len(kept):
        raise InputError("That would remove every row. Leave some for the model.")
    left = pd.DataFrame(
        {name: _without_lost_categories(cells.take(kept), cells).array for name, cells in frame.items()}
    )
    index, n_removed = frame.index[kept], len(frame) - len(kept)
    index = index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index
    return Edit(left.set_axis(index), kept, n_removed / len(frame), f"{counted(n_removed, 'row')} removed")


def row_positions(schema: Schema, frame: pd.DataFrame, labels: pd.Index) -> NDArray:
    """Fitted rows by their labels in the index or, if none is there, their values in the id column."""
    names = frame.index
    if schema.id_column is not None and (names.get_indexer_for(labels) < 0).all():
        names = pd.Index(frame[schema.id_column])
    positions = names.get_indexer_for(labels)
    if len(positions) != len(labels) or (positions < 0).any():
        counts = ((label, np.sum(names.get_indexer_for([label]) >= 0)) for label in labels.tolist())
        label, count = next(each for each in counts if each[1] != 1)
        ids = [] if schema.id_column is None else frame[schema.id_column].dropna().tolist()[:1]
        examples = " or ".join(map(repr, frame.index[:1].tolist() + ids))
        raise InputError(f"{count} fitted rows are called {label!r}. Name one row, such as {examples}.")
    return positions


def _distinct_positions(schema: Schema, frame: pd.DataFrame, labels: pd.Index) -> NDArray:
    if labels.has_duplicates:
        raise InputError(f"Row {labels[labels.duplicated()].tolist()[0]!r} is given twice. Keep one of them.")
    return row_positions(schema, frame, labels)


def _spelled_as_fitted(schema: Schema, rows: pd.DataFrame) -> pd.DataFrame:
    """New cells, parsed as the fitted ones were, and with each known level in the model's own spelling."""
    rows = schema.parsed(rows).reset_index(drop=True)
    for column in schema.columns:
        if column.levels and column.name in rows:
            cells = rows[column.name].astype(object)
            codes = column.level_numbers(cells)
            if not any(isinstance(level, str) for level in column.levels if level != NOT_APPLICABLE):
                numbers = to_numbers(cells)
                cells = cells.where(np.isnan(numbers), numbers)
            is_known = ~np.isnan(codes)
            values = cells.to_numpy(object, copy=True)
            values[is_known] = np.array(column.levels, object)[codes[is_known].astype(int)]
            rows[column.name] = pd.Series(values).infer_objects()
    return rows


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    """One column after the other, in the old one's dtype if that can hold them."""
    old, new = old.reset_index(drop=True), new.reset_index(drop=True)
    if isinstance(old.dtype, pd.CategoricalDtype):
        fresh = new[~new.isin(old.cat.categories)].dropna().drop_duplicates().tolist()
        # A new level has no known place in an order.
        old = old.cat.add_categories(fresh).cat.as_unordered() if fresh else old
        new = new.astype(object).astype(old.dtype)
    if new.isna().all():
        return tidy_objects(old.reindex(range(len(old) + len(new))))
    if old.dtype.kind == new.dtype.kind == "M" and old.dt.tz != new.dt.tz:
        zone = old.dt.tz
        new = new.dt.tz_localize(zone) if new.dt.tz is None else new.dt.tz_convert(zone)
    is_mixed = (old.dtype.kind == "b") != (new.dtype.kind == "b") or old.isna().all()
    parts = [old.astype(object), new.astype(object)] if is_mixed else [old, new]
    return tidy_objects(pd.concat(parts, ignore_index=True))


def _without_lost_categories(cells: pd.Series, before: pd.Series) -> pd.Series:
    """A pandas category would remember a value that no row holds any more."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    categories = cells.cat.categories
    return cells.cat.remove_categories(categories[categories.isin(before) & ~categories.isin(cells)])


def edited_schema(
    before: Schema, frame: pd.DataFrame, declared: Mapping[Any, Any], informative_blanks: Any, bounds: Any
) -> tuple[Schema, pd.DataFrame]:
    """Describe an edited table afresh, so that nothing is left of old cells. Columns keep their types."""
    held = {
        column.name: _held_type(column, frame[column.name])
        for column in before.columns
        if column.name in frame and column.name not in declared and column.type not in ("constant", "empty")
    }
    rules: dict[Any, dict[Any, Any]] = {}
    for name, other, values in before.not_applicable:
        rules.setdefault(name, {})[other] = values
    settings = (before.missing_values, rules, before.blank_means_none, informative_blanks, bounds)
    schema, frame = Schema.infer(frame, held | dict(declared), *settings)
    earlier = {column.name: column for column in before.columns}
    # Its type was held and not declared, so a column keeps the words that it had.
    columns = [
        replace(each, set_aside=earlier[each.name].set_aside, notes=list(earlier[each.name].notes))
        if each.name in held and (each.has_levels or each.type in ("id", "text", "ignore"))
        else each
        for each in schema.columns
    ]
    return replace(schema, columns=columns), frame


def _held_type(column: Column, cells: pd.Series) -> Any:
    """The declaration that keeps a column's type, or the nearest that can hold its new cells."""
    if column.type == "count":
        return "continuous" if is_no_count(to_numbers(cells)).any() else "count"
    if not column.has_levels:
        return column.type
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    seen = pd.Series(cells.cat.categories) if is_categorical else cells.dropna().drop_duplicates()
    codes = column.level_numbers(seen)
    fresh = seen[np.isnan(codes)].tolist()
    levels = [level for code, level in enumerate(column.levels) if code in codes]
    if not any(isinstance(level, str) for level in levels + fresh):
        fresh = [int(level) if isinstance(level, float) and level.is_integer() else level for level in fresh]
        levels = sorted(levels + fresh) if fresh else levels
    elif fresh and column.type == "ordinal" and (worded := in_worded_order(list(map(str, levels + fresh)))):
        levels = worded
    elif fresh:
        return levels + sorted(fresh, key=str)
    return {"ordinal": levels} if column.type == "ordinal" else levels
