"""Reading a table with a row per bag into labels and metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskcaus.bags.per_instance import as_strings
from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import GRADE, STATUS, is_id, is_patient, named
from daskcaus.bags.readers.ids import as_bag_ids, count_matches, with_joined_ids
from daskcaus.bags.readers.settings import ReadSettings, matching, select
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableOptions, TableReader
from daskcaus.tables.cells import as_text, tidy
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.names import match_column, option, warn
from daskcaus.tables.placeholders import among_words, blank_codes, without_codes
from daskcaus.tables.reading import open_table
from daskcaus.tables.typed import ColumnTyper, merged_spellings
from daskcaus.validation import quoted

from .choice import find_id_column, names_each_bag, recognise_labels, strays_among_numbers
from .values import LabelColumn, label_frame


@dataclass
class BagAnnotations:
    """Labels (NaN for unknown) and metadata, both indexed by distinct bag ids."""

    name: str
    columns: list[str]
    labels: pd.DataFrame
    metadata: pd.DataFrame
    groups: str | None = None  # the bags' column through which several of them share a row of labels


class BagRows:
    """The cells of a table about bags, with blanks for the user's codes, and its columns beside the ids."""

    def __init__(self, table: TableReader, batch: Batch, id_column: str, settings: ReadSettings) -> None:
        self.table = table
        self.batch = without_codes(batch, settings.missing_values, [id_column])
        self.id_column = id_column
        self.ids = pd.Index(as_text(batch.cells[id_column]).to_pandas())
        self._settings = settings
        names = batch.cells.column_names
        gone = {id_column}.union(*(matching(pattern, names) for pattern in settings.drop_columns))
        self.columns = {
            name: LabelColumn(name, self.batch.cells[name], partial(self._place, name), settings.positive)
            for name in names
            if name not in gone and not is_unnamed(name)
        }

    @classmethod
    def of_source(cls, table: TableReader, settings: ReadSettings) -> "BagRows":
        """For what a reader says about its own bags, which starts with their ids."""
        return cls(table, table.read(), table.columns[0], settings)

    def asked_labels(self) -> list[str]:
        return select(self._settings.label_columns, list(self.columns), self.table.name, "label_columns")

    def annotations(
        self, reader: BagReader, chosen: Sequence[str] = (), rows_are_instances: bool = False
    ) -> BagAnnotations:
        """The chosen columns as labels, and the others as metadata."""
        table, ids, settings = self.table, self.ids, self._settings
        for column in (self.columns[name] for name in chosen):
            if names_each_bag(column) and not (column.is_numeric or settings.positive):
                raise InputError(
                    f"{table.name}, column {column.name!r} has {len(column.counts):,} different values in "
                    f"{len(ids):,} rows, such as {quoted(column.counts, 3)}, so they are no classes. Name "
                    f"the labels with {option('label_columns')}, or leave it out with "
                    f"{option('drop_columns')}."
                )
        labels = label_frame([self.columns[name] for name in chosen], settings.positive, ids)
        grades = {**reader.grades, **table.grades}
        # Grades that became a label each can be an outcome too, and so can a follow-up's status.
        outcomes = [name for name in chosen if name in grades or named(GRADE, name) or named(STATUS, name)]
        rest = [
            name for name in self.columns if name not in chosen or (name in outcomes and name not in labels)
        ]
        typer = ColumnTyper(table, self.batch)
        typed = {name: self._as_metadata(name, typer, grades.get(name)) for name in rest}
        metadata = pd.DataFrame(typed, index=range(len(ids))).set_axis(ids)
        blank_codes(metadata, table.name, settings.missing_values)
        if not ids.is_unique:
            is_a_name_per_row = len(chosen) == 1 and labels.shape[1] > 1
            labels = self._one_row_per_bag(labels, may_differ=rows_are_instances or is_a_name_per_row)
            metadata = metadata.groupby(level=0, sort=False).first()
        return BagAnnotations(table.name, self.batch.cells.column_names, labels, metadata)

    def _place(self, name: str, row: int) -> str:
        return self.table.place(self.batch.lines[row], name)

    def _as_metadata(self, name: str, typer: ColumnTyper, grades: Sequence[Any] | None) -> pd.Series:
        text = as_text(self.batch.cells[name]).to_pandas()
        if grades and (graded := _graded(text, grades)) is not None:
            return graded
        if is_id(name) or (self._settings.groups and match_column(self._settings.groups, [name])):
            return text
        if (numbers := typer.numbers(name)) is not None:
            return numbers
        if (numbers := self._mended_numbers(name, text)) is not None:
            return numbers
        text = merged_spellings(text, f"{self.table.name}, column {name!r}", "Rename any that differ.")
        return text.mask(text.isin(among_words(text.dropna().unique().tolist())))

    def _mended_numbers(self, name: str, text: pd.Series) -> pd.Series | None:
        """The column as numbers, if only bounds and stray words stand in the way."""
        bounds = self.columns[name].bounds
        strays = strays_among_numbers(self.columns[name])
        if not (strays or bounds):
            return None
        mended = pa.array(text.replace(bounds).mask(text.isin(strays)), pa.string(), from_pandas=True)
        numbers = ColumnTyper(self.table, Batch(pa.table({name: mended}), self.batch.lines)).numbers(name)
        for texts, reading in [(bounds, "the number without its sign"), (strays, "missing")]:
            if texts and numbers is not None:
                place = self._place(name, int(text.isin(list(texts)).argmax()))
                warn(f"{place}: {quoted(texts)} read as {reading}. Mend any that is a slip.")
        return numbers

    def _one_row_per_bag(self, labels: pd.DataFrame, may_differ: bool) -> pd.DataFrame:
        by_bag = labels.groupby(level=0, sort=False)
        united = by_bag.max()
        if len(differing := united.index[(united > by_bag.min()).any(axis=1)]):
            lines = self.batch.lines[labels.index == differing[0]]
            place = f"{self.table.name}, {self.table.row_word}s {lines[0]} to {lines[-1]}"
            doubt = f"{place}: the rows of bag {differing[0]!r} have different labels"
            if not may_differ:
                raise InputError(f"{doubt}. Keep one row per bag, or check {option('label_id_column')}.")
            warn(f"{doubt}. Each bag was given every label that any of its rows has.")
        return united


def open_label_table(settings: ReadSettings) -> TableReader:
    labels = settings.labels
    if isinstance(labels, Mapping):
        labels = pd.Series(labels).rename_axis("bag")
    if isinstance(labels, pd.Series):
        labels = labels.to_frame("label" if labels.name is None else labels.name)
    table = open_table(labels, settings.label_table, "the label table")
    return with_joined_ids(table, settings.label_id_column or settings.id_column)


def read_metadata(reader: BagReader, settings: ReadSettings) -> BagRows:
    """The table that `metadata=` names."""
    options = TableOptions(decimal=settings.table.decimal, encoding=settings.table.encoding)
    table = with_joined_ids(open_table(settings.metadata, options, "the metadata table"), settings.id_column)
    reader.survey()
    batch = _by_bag(table.read(), reader, settings)
    names = sorted(batch.cells.column_names, key=lambda name: (is_unnamed(name), is_patient(name)))
    matches = {name: count_matches(batch.cells[name], reader.known_ids) for name in names}
    id_column = match_column(reader.id_column or "", names) or max(names, key=matches.__getitem__)
    if not matches[id_column]:
        raise InputError(
            f"{table.name} has no column with the ids of the bags in {reader.name}, such as "
            f"{quoted(reader.known_ids[:3])}. Give it a row per bag, with the bag's id."
        )
    batch = _with_bag_ids(_with_ids(table, batch, id_column), id_column, reader)
    rows = BagRows(table, batch, id_column, settings)
    texts = {
        name: as_text(rows.batch.cells[name]) for name in names if not is_unnamed(name) or name == id_column
    }
    distinct = pa.table(texts).to_pandas().drop_duplicates()[id_column]
    if len(repeated := distinct[distinct.duplicated()].unique()):
        raise InputError(
            f"{table.name} has rows that disagree about {quoted(repeated)}. Keep one row per bag."
        )
    return rows


def _by_bag(batch: Batch, reader: BagReader, settings: ReadSettings) -> Batch:
    """A table with a row per patient gets one per bag, if the source says whose each bag is."""
    names = batch.cells.column_names
    keys = [name for name in names if is_patient(name) or name == settings.groups]
    key = next((name for name in keys if match_column(name, reader.bag_columns)), None)
    if key is None or reader.id_column is None or match_column(reader.id_column, names):
        return batch
    patients = as_text(batch.cells[key])
    own = reader.per_bag_table()
    column = own and match_column(key, own.columns)
    has_ids = any(count_matches(each, reader.known_ids) == len(reader.known_ids) for each in batch.cells)
    if own is None or column is None or has_ids or not patients.to_pandas().dropna().is_unique:
        return batch
    bags = own.read().cells
    found = pc.index_in(as_text(bags[column]), patients, skip_nulls=True)
    if not len(rows := found.drop_null().to_numpy()):
        return batch
    cells = batch.cells.take(rows).append_column(reader.id_column, bags[0].filter(found.is_valid()))
    return Batch(cells, batch.lines[rows])


def read_given_labels(
    table: TableReader,
    batch: Batch,
    reader: BagReader,
    settings: ReadSettings,
    owner_column: str | None = None,
) -> BagAnnotations:
    """Read the table that `labels=` names. Its rows are bags, or else the patients in `owner_column`."""
    id_column = owner_column or find_id_column(table, batch, reader, settings)
    batch = _with_ids(table, batch, id_column)
    rows = BagRows(
        table, batch if owner_column else _with_bag_ids(batch, id_column, reader), id_column, settings
    )
    chosen = rows.asked_labels() or recognise_labels(table, rows.columns, settings)
    if not chosen and not any(
        each.is_numeric or strays_among_numbers(each) for each in rows.columns.values()
    ):
        raise InputError(
            f"{table.name} has no column that is clearly a label; beside the ids it has "
            f"{quoted(rows.columns, 12) or 'none'}. Name the labels with {option('label_columns')}."
        )
    return rows.annotations(reader, chosen)


def read_own_labels(reader: BagReader, settings: ReadSettings, *, with_labels: bool) -> BagAnnotations | None:
    """Read what the source itself says about its bags."""
    if (table := reader.per_bag_table()) is None:
        return None
    rows = BagRows.of_source(table, settings)
    if not with_labels:
        rows.columns = {name: each for name, each in rows.columns.items() if name not in reader.own_labels}
        return rows.annotations(reader)
    chosen = rows.asked_labels() or [name for name in reader.own_labels if name in rows.columns]
    if not chosen and not reader.rows_in_any_order:
        chosen = recognise_labels(table, rows.columns, settings)
    return rows.annotations(reader, chosen, reader.rows_in_any_order)


def _with_bag_ids(batch: Batch, id_column: str, reader: BagReader) -> Batch:
    """With ids such as a.svs respelled as the bags that they stand for."""
    ids = as_text(batch.cells[id_column])
    if not as_bag_ids(ids, reader.known_ids).equals(ids):
        reader.survey()
        ids = as_bag_ids(ids, reader.known_ids)
    place = batch.cells.column_names.index(id_column)
    return Batch(batch.cells.set_column(place, id_column, ids), batch.lines)


def _with_ids(table: TableReader, batch: Batch, id_column: str) -> Batch:
    if (blank := batch.cells[id_column].is_null(nan_is_null=True).to_numpy()).any():
        first = table.place(batch.lines[blank.argmax()], id_column)
        if blank.all():
            raise InputError(f"{first} is blank, as is every row below. Give each row its bag's id.")
        warn(f"{first} is blank. Rows with no id were skipped: {blank.sum():,} in all.")
    return batch.keep(~blank)


def _graded(text: pd.Series, levels: Sequence[Any]) -> pd.Series | None:
    """None if the levels are those of another table's column of this name."""
    spelled = {tidy(level): code for code, level in enumerate(as_strings(np.array(levels, object)))}
    if not text.dropna().isin(spelled).all():
        return None
    codes = text.map(spelled).fillna(-1).astype(int)
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True))
