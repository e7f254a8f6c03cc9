"""A table with a row per bag: which column has the ids, which are labels, and which are metadata."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskcaus.errors import InputError
from daskcaus.tables.cells import as_text, is_list
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.names import fold_name, listed, match_column, option, require_column, warn
from daskcaus.tables.reading import open_table
from daskcaus.tables.source import Batch, Table
from daskcaus.tables.typed import ColumnTyper

from . import vocabulary as words
from .label_values import LabelColumn, label_frame
from .settings import Settings, matching, select
from .source import Source
from .vocabulary import named

logger = logging.getLogger("daskcaus")


@dataclass
class BagFacts:
    """Labels (NaN for unknown) and metadata, both indexed by distinct bag ids."""

    name: str
    columns: list[str]
    labels: pd.DataFrame
    metadata: pd.DataFrame


def open_label_table(settings: Settings) -> Table:
    labels = settings.labels
    if isinstance(labels, Mapping):
        labels = pd.Series(labels).rename_axis("bag")
    if isinstance(labels, pd.Series):
        labels = labels.to_frame("label" if labels.name is None else labels.name)
    return open_table(labels, settings.label_table, "the label table")


def given_facts(table: Table, source: Source, settings: Settings) -> BagFacts:
    """Read the table that `labels=` names."""
    batch = table.read()
    id_column = _id_column(table, batch, source, settings)
    if (blank := batch.cells[id_column].is_null(nan_is_null=True).to_numpy()).any():
        first = table.place(batch.lines[blank.argmax()], id_column)
        warn(f"{first} is blank. Rows with no id were skipped: {blank.sum():,} in all.")
        batch = batch.keep(~blank)
    columns = _columns(table, batch, id_column, settings)
    chosen = select(settings.label_columns, list(columns), table.name, "label_columns")
    chosen = chosen or _recognise_labels(table, columns, settings)
    if not chosen:
        raise InputError(
            f"{table.name} has no column that is clearly a label; beside the ids it has {listed(columns, 12) or 'none'}. "
            f"Name the labels with {option('label_columns')}."
        )
    return _facts(table, batch, id_column, columns, chosen, settings, rows_are_instances=False)


def own_facts(source: Source, settings: Settings, *, with_labels: bool) -> BagFacts | None:
    """Read what the source itself says about its bags."""
    if (table := source.bag_table()) is None:
        return None
    batch, id_column = table.read(), table.columns[0]
    columns = _columns(table, batch, id_column, settings)
    declared = [name for name in source.own_labels if name in columns]
    if not with_labels:
        columns, chosen = {name: columns[name] for name in columns if name not in declared}, []
    else:
        chosen = select(settings.label_columns, list(columns), table.name, "label_columns") or declared
        if not chosen and not source.rows_in_any_order:
            chosen = _recognise_labels(table, columns, settings)
    return _facts(table, batch, id_column, columns, chosen, settings, source.rows_in_any_order)


def _columns(table: Table, batch: Batch, id_column: str, settings: Settings) -> dict[str, LabelColumn]:
    def place(name: str, row: int) -> str:
        return table.place(batch.lines[row], name)

    gone = {id_column}.union(*(matching(pattern, table.columns) for pattern in settings.drop_columns))
    names = [name for name in table.columns if name not in gone and not is_unnamed(name)]
    return {name: LabelColumn(name, batch.cells[name], partial(place, name)) for name in names}


def _id_column(table: Table, batch: Batch, source: Source, settings: Settings) -> str:
    if settings.label_id_column is not None:
        return require_column(settings.label_id_column, table.columns, table.name, "label_id_column")
    if settings.id_column is not None and source.id_column is None:
        return require_column(settings.id_column, table.columns, table.name, "id_column")
    if source.id_column is not None and (same := match_column(source.id_column, table.columns)):
        return same

    known = pa.array(source.known_ids, pa.string())

    def n_matches(name: str) -> int:
        if is_list(batch.cells[name].type):
            return 0
        values = as_text(batch.cells[name]).unique()
        is_flags = set(values[:4].to_pylist()) <= {"0", "1", None} and len(batch.lines) > 2
        return 0 if is_flags else pc.is_in(known, values).true_count

    likely = [name for pattern in words.BAG_IDS for name in table.columns if named(pattern, name)]
    if likely and (n_matches(best := max(likely, key=n_matches)) or not any(map(n_matches, table.columns))):
        return best
    best = max(
        reversed(table.columns) if likely else table.columns, key=lambda c: (n_matches(c), not is_unnamed(c))
    )
    if not n_matches(best):
        raise InputError(
            f"{table.name} has no column with the ids of the bags in {source.name}, such as "
            f"{listed(source.known_ids[:3])}. Labels are joined by id, never by position: add such a column, "
            f"or name it with {option('label_id_column')}."
        )
    if as_text(batch.cells[best]).to_pylist() == list(map(str, range(len(batch.lines)))) and is_unnamed(best):
        warn(f"{table.name} has no column of ids, so its row numbers, from 0, were taken as the bags' ids.")
    return best


def _recognise_labels(table: Table, columns: dict[str, LabelColumn], settings: Settings) -> list[str]:
    groups = settings.groups and match_column(settings.groups, columns)
    # "train" alone can be a thing in a picture.
    splits = {"train", "test", "val"} if {"train", "test"} <= set(map(fold_name, columns)) else set()
    open_to_choice = {
        name: column
        for name, column in columns.items()
        if name != groups
        and fold_name(name) not in splits
        and not named(words.BACKGROUND, name)
        and (column.is_binary or not any(named(pattern, name) for pattern in words.BAG_IDS))
    }
    flags = [name for name, column in open_to_choice.items() if column.is_binary]
    titled = [name for name in open_to_choice if named(words.LABEL, name)]
    if settings.positive and (
        asked := [
            n
            for n, c in open_to_choice.items()
            if not c.is_binary and any(map(c.has_value, settings.positive))
        ]
    ):
        return [name for name in asked if name in titled] or asked
    if titled and (len(flags) < 3 or any(fold_name(name).startswith("label") for name in titled)):
        chosen = titled
    elif flags:
        for column in open_to_choice.values():
            if column.is_nearly_binary:
                raise column.refuse_stray()
        chosen = flags
    else:
        return _only_class_column(table, open_to_choice)
    others = [
        name
        for name, column in open_to_choice.items()
        if name not in chosen and (len(column.counts) <= 2 or (column.has_repeats and not column.is_numeric))
    ]
    if others:
        warn(
            f"{table.name}: took {listed(chosen)} as labels, and {listed(others)} as metadata. "
            f"{option('label_columns')} chooses otherwise."
        )
    return chosen


def _only_class_column(table: Table, columns: dict[str, LabelColumn]) -> list[str]:
    texts = [name for name, column in columns.items() if not column.is_numeric]
    if len(texts) > 1:
        texts = [name for name in texts if columns[name].has_repeats or columns[name].lists] or texts
    if len(texts) > 1:
        raise InputError(
            f"{table.name}: any of {listed(texts, 12)} could be the class. Name it with {option('label_columns')}."
        )
    if not texts and (column := next((c for c in columns.values() if c.is_nearly_binary), None)):
        raise column.refuse_stray()
    return texts


def _facts(
    table: Table,
    batch: Batch,
    id_column: str,
    columns: dict[str, LabelColumn],
    chosen: Sequence[str],
    settings: Settings,
    rows_are_instances: bool,
) -> BagFacts:
    ids = pd.Index(as_text(batch.cells[id_column]).to_pandas())
    labels = label_frame([columns[name] for name in chosen], settings.positive, len(ids)).set_axis(ids)
    typer, groups = ColumnTyper(table, batch), settings.groups and match_column(settings.groups, columns)

    def as_metadata(name: str) -> pd.Series:
        is_id = name == groups or named(words.INSTANCE_ID, name) or named(words.PATIENT, name)
        numbers = None if is_id else typer.numbers(name)
        return as_text(batch.cells[name]).to_pandas() if numbers is None else numbers

    rest = [name for name in columns if name not in chosen]
    metadata = pd.DataFrame({name: as_metadata(name) for name in rest}, index=range(len(ids))).set_axis(ids)
    if chosen:
        logger.info("Labels from %s: %s.", table.name, f"column{'s' * (len(chosen) > 1)} {listed(chosen, 8)}")
    if ids.is_unique:
        return BagFacts(table.name, table.columns, labels, metadata)

    by_bag = labels.groupby(level=0, sort=False)
    united = by_bag.max()
    if len(differing := united.index[(united > by_bag.min()).any(axis=1)]):
        lines = batch.lines[ids == differing[0]]
        doubt = f"{table.name}, {table.row_word}s {lines[0]} and {lines[-1]}: bag {differing[0]!r} has different labels"
        is_a_name_per_row = len(chosen) == 1 and labels.shape[1] > 1
        if not (rows_are_instances or is_a_name_per_row):
            raise InputError(f"{doubt}. Keep one row per bag, or check {option('label_id_column')}.")
        warn(f"{doubt}. Each bag was given every label that any of its rows has.")
    return BagFacts(table.name, table.columns, united, metadata.groupby(level=0, sort=False).first())
