"""Joining bags to their labels and metadata, always by id."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import FILE_SUFFIX, MAYBE_CLASS, is_patient, named
from daskcaus.bags.readers.settings import NO_GROUPS, ReadSettings, matching
from daskcaus.errors import InputError
from daskcaus.tables.base import TableReader
from daskcaus.tables.names import match_column, option, warn
from daskcaus.validation import quoted

from .table import BagAnnotations, read_own_labels, read_plain_columns
from .values import as_binary

_MOST_CLASSES = 3
_LIKELY_CAUSES: dict[str, Callable[[str], str]] = {
    "letter case": str.casefold,
    "leading zeros or a decimal point, which spreadsheets change": lambda bag: re.sub(r"^0+|\.0*$", "", bag),
    "a file's suffix": lambda bag: re.sub(FILE_SUFFIX, "", bag),
}


class JoinedLabels(NamedTuple):
    sizes: pd.Series  # by id
    labels: pd.DataFrame
    metadata: pd.DataFrame
    groups: pd.Series | str | None


def join_labels(
    sizes: pd.Series,
    reader: BagReader,
    constants: TableReader | None,
    given: BagAnnotations | None,
    described: BagAnnotations | None,
    settings: ReadSettings,
) -> JoinedLabels:
    """`given` is the table of labels, and `described` that of metadata. `constants` were features."""
    own = read_own_labels(reader, settings, with_labels=given is None)
    if given is not None:
        sizes = _resolve_unmatched(sizes, reader.name, given, settings.unmatched)
    tables = [each for each in (given, own) if each is not None]
    if not tables and (settings.label_columns or settings.positive):
        raise InputError(
            f"{reader.name} has no labels of its own. Name a table of them with {option('labels')}."
        )
    blank = pd.DataFrame(index=sizes.index)
    labels = tables[0].labels.reindex(sizes.index) if tables else blank
    tables += filter(None, [described])
    tables += [read_plain_columns(table, settings) for table in (reader.steady_columns(), constants) if table]
    metadata = pd.concat([blank, *(each.metadata.reindex(sizes.index) for each in tables)], axis=1)
    metadata = metadata.loc[:, ~metadata.columns.duplicated()]

    for pattern in reader.unused_drops:
        if not any(matching(pattern, each.columns) for each in tables):
            raise InputError(
                f"{reader.name} has no column {pattern!r}, which {option('drop_columns')} asks for."
            )
    known = reader.own_groups or (given.groups if given else None)
    return JoinedLabels(sizes, labels, metadata, chosen_groups(metadata, settings.groups, known))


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


def require_matched(ids: pd.Index, source: str, given: BagAnnotations) -> None:
    """Refuse unless the bags and the rows of labels have the same ids."""
    no_row, no_bag = _unmatched(ids, given)
    if len(no_row) or len(no_bag):
        raise InputError(
            f"{_describe(no_row, no_bag, source, given)} Mend the ids, or set {option('unmatched')} to "
            "'drop' to go on without these, or to 'keep' for bags with unknown labels and empty bags."
        )


def require_described(ids: pd.Index, source: str, described: BagAnnotations, policy: str) -> None:
    """Every bag needs a row of metadata. Rows for other bags do no harm."""
    no_row, no_bag = _unmatched(ids, described)
    if len(no_row):
        found = _describe(no_row, no_bag, source, described)
        if policy == "error":
            raise InputError(f"{found} Mend the ids, or set {option('unmatched')} to 'drop' or 'keep'.")
        warn(f"{found} The metadata of those bags is blank.")


def _resolve_unmatched(sizes: pd.Series, source: str, given: BagAnnotations, policy: str) -> pd.Series:
    no_row, no_bag = _unmatched(sizes.index, given)
    if not len(no_row) and not len(no_bag):
        return sizes
    if policy == "error":
        require_matched(sizes.index, source, given)
    found = _describe(no_row, no_bag, source, given)
    if len(no_row) == len(sizes):
        raise InputError(f"{found} No id is in both: check {option('label_id_column')}.")
    if policy == "drop":
        warn(f"{found} They were left out.")
        return sizes.drop(no_row)
    warn(f"{found} They were kept, with unknown labels or as empty bags.")
    return sizes.reindex(sizes.index.append(no_bag), fill_value=0)


def _unmatched(ids: pd.Index, given: BagAnnotations) -> tuple[pd.Index, pd.Index]:
    rows = given.labels.index
    if ids.equals(rows):
        return ids[:0], rows[:0]
    return ids[rows.get_indexer(ids) < 0], rows[ids.get_indexer(rows) < 0]


def _describe(no_row: pd.Index, no_bag: pd.Index, source: str, given: BagAnnotations) -> str:
    sides = [
        (no_row, f"bags in {source} with no row in {given.name}"),
        (no_bag, f"rows in {given.name} with no instances in {source}"),
    ]
    counts = "; ".join(f"{what}: {len(ids):,} ({quoted(ids, 10)})" for ids, what in sides if len(ids))
    for cause, loosen in _LIKELY_CAUSES.items():
        loose = {loosen(bag) for bag in no_bag[:1000]}
        if any(loosen(bag) in loose or bag in loose for bag in no_row[:1000]):
            return f"Unmatched {counts}. Some differ only in {cause}."
    return f"Unmatched {counts}."
