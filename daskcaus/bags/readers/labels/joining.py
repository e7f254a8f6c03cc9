"""Joining bags to their labels and metadata, always by id."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import FILE_SUFFIX, MAYBE_CLASS, is_patient, named
from daskcaus.bags.readers.settings import NO_GROUPS, ReadSettings, matching
from daskcaus.errors import InputError
from daskcaus.tables.base import TableReader
from daskcaus.tables.names import match_column, option, warn
from daskcaus.validation import quoted

from .linking import read_labels
from .table import BagAnnotations, BagRows, read_metadata, read_own_labels
from .values import as_binary

_MOST_CLASSES = 3
_LIKELY_CAUSES: dict[str, Callable[[str], str]] = {
    "letter case": str.casefold,
    "leading zeros or a decimal point, which spreadsheets change": lambda bag: re.sub(r"^0+|\.0*$", "", bag),
    "a file's suffix": lambda bag: re.sub(FILE_SUFFIX, "", bag),
}


class LabelJoin:
    """The user's tables of labels and of metadata. They are checked before what may be terabytes is read."""

    def __init__(self, reader: BagReader, label_table: TableReader | None, settings: ReadSettings) -> None:
        self._reader = reader
        self._settings = settings
        rows = None if settings.metadata is None else read_metadata(reader, settings)
        self._described = None if rows is None else rows.annotations(reader)
        if self._described:
            self._require_described(self._described)
        self._given = None if label_table is None else read_labels(label_table, reader, rows, settings)
        self.wanted: pa.Array | None = None  # the ids of the bags to keep, unless all are
        if self._given and settings.unmatched == "error" and reader.knows_all_ids:
            self._resolve_unmatched(pd.Series(0, reader.known_ids), self._given)
        if self._given and settings.unmatched == "drop":
            self.wanted = pa.array(self._given.labels.index, pa.string())
            reader.skip_all_but(self._given.labels.index)

    def joined(self, sizes: pd.Series, steady: TableReader | None) -> dict[str, Any]:
        """What `BagWriter.finish` takes for each bag, from their sizes by id and their steady columns."""
        reader, settings, given = self._reader, self._settings, self._given
        own = read_own_labels(reader, settings, with_labels=given is None)
        if given is not None:
            sizes = self._resolve_unmatched(sizes, given)
        tables = [each for each in (given, own) if each is not None]
        if not tables and (settings.label_columns or settings.positive):
            raise InputError(
                f"{reader.name} has no labels of its own. Name a table of them with {option('labels')}."
            )
        blank = pd.DataFrame(index=sizes.index)
        labels = tables[0].labels.reindex(sizes.index) if tables else blank
        tables += filter(None, [self._described])
        if steady:
            tables.append(BagRows.of_source(steady, settings).annotations(reader))
        metadata = pd.concat([blank, *(each.metadata.reindex(sizes.index) for each in tables)], axis=1)
        metadata = metadata.loc[:, ~metadata.columns.duplicated()]

        for pattern in reader.unused_drops:
            if not any(matching(pattern, each.columns) for each in tables):
                raise InputError(
                    f"{reader.name} has no column {pattern!r}, which {option('drop_columns')} asks for."
                )
        groups = chosen_groups(
            metadata, settings.groups, reader.own_groups or (given.groups if given else None)
        )
        return {"sizes": sizes, "ids": sizes.index, "labels": labels, "metadata": metadata, "groups": groups}

    def _require_described(self, described: BagAnnotations) -> None:
        """Every bag needs a row of metadata. Rows for other bags do no harm."""
        no_row, _, found = _unmatched(pd.Index(self._reader.known_ids), self._reader.name, described)
        if len(no_row):
            if self._settings.unmatched == "error":
                raise InputError(f"{found} Mend the ids, or set {option('unmatched')} to 'drop' or 'keep'.")
            warn(f"{found} The metadata of those bags is blank.")

    def _resolve_unmatched(self, sizes: pd.Series, given: BagAnnotations) -> pd.Series:
        no_row, no_bag, found = _unmatched(sizes.index, self._reader.name, given)
        if not len(no_row) and not len(no_bag):
            return sizes
        if self._settings.unmatched == "error":
            raise InputError(
                f"{found} Mend the ids, or set {option('unmatched')} to 'drop' to go on without these, or to "
                "'keep' for bags with unknown labels and empty bags."
            )
        if len(no_row) == len(sizes):
            raise InputError(f"{found} No id is in both: check {option('label_id_column')}.")
        if self._settings.unmatched == "drop":
            warn(f"{found} They were left out.")
            return sizes.drop(no_row)
        warn(f"{found} They were kept, with unknown labels or as empty bags.")
        return sizes.reindex(sizes.index.append(no_bag), fill_value=0)


def chosen_groups(metadata: pd.DataFrame, asked: str | None, known: str | None) -> pd.Series | str | None:
    """The column that was asked for, or that the source has for groups, or else that of the patients."""
    if asked == NO_GROUPS:
        return None
    if asked:
        if (found := match_column(asked, metadata.columns)) is None:
            raise InputError(
                f"{option('groups')} asks for the column {asked!r}, but beside their labels the bags "
                f"have {quoted(metadata.columns, 12) or 'none'}."
            )
        return found
    names = [known] if known else [name for name in metadata if _ties_bags(metadata[name])]
    if not names:
        return None
    # A patient may have several cases, so the column with the fewest values is the one that ties most.
    column = min((metadata[name] for name in names), key=lambda own: own.nunique() + own.isna().sum())
    if not column.hasnans:
        return column
    return column.astype(object).fillna("bag " + column.index.to_series())


def _ties_bags(column: pd.Series) -> bool:
    """Whether it names patients, and some of them twice. A few words, or yes and no, are classes."""
    if not is_patient(str(column.name)) or column.dropna().is_unique:
        return False
    values = column.dropna().astype(str).unique()
    are_words = len(values) <= _MOST_CLASSES and all(value.isalpha() and len(value) > 2 for value in values)
    if are_words and named(MAYBE_CLASS, column.name):
        return False
    return len(values) > 1 and any(as_binary(value) is None for value in values)


def _unmatched(ids: pd.Index, source: str, given: BagAnnotations) -> tuple[pd.Index, pd.Index, str]:
    """The bags that have no row, the rows that have no bag, and both in words."""
    rows = given.labels.index
    if ids.equals(rows):
        return ids[:0], rows[:0], ""
    no_row = ids[rows.get_indexer(ids) < 0]
    no_bag = rows[ids.get_indexer(rows) < 0]
    sides = [
        (no_row, f"bags in {source} with no row in {given.name}"),
        (no_bag, f"rows in {given.name} with no instances in {source}"),
    ]
    counts = "; ".join(f"{what}: {len(ids):,} ({quoted(ids, 10)})" for ids, what in sides if len(ids))
    for cause, loosen in _LIKELY_CAUSES.items():
        loose = {loosen(bag) for bag in no_bag[:1000]}
        if any(loosen(bag) in loose or bag in loose for bag in no_row[:1000]):
            return no_row, no_bag, f"Unmatched {counts}. Some differ only in {cause}."
    return no_row, no_bag, f"Unmatched {counts}."
