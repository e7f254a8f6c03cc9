"""Recognising which column of a label table has the ids, and which columns are labels."""

from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import named
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import as_text
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.names import fold_name, match_column, option, require_column, warn
from daskcaus.validation import quoted

from .ids import count_matches
from .values import LabelColumn


def find_id_column(table: TableReader, batch: Batch, reader: BagReader, settings: ReadSettings) -> str:
    if settings.label_id_column is not None:
        return require_column(settings.label_id_column, table.columns, table.name, "label_id_column")
    if settings.id_column is not None and reader.id_column is None:
        return require_column(settings.id_column, table.columns, table.name, "id_column")
    if reader.id_column is not None and (same := match_column(reader.id_column, table.columns)):
        return same

    matches = {name: count_matches(batch.cells[name], reader.known_ids) for name in table.columns}
    likely = [name for pattern in column_names.BAG_IDS for name in table.columns if named(pattern, name)]
    others = [name for name in table.columns if not is_unnamed(name)]
    for names in (likely, others):
        # Small numbers in some other column match numbered bags by chance, but then they repeat.
        best = max(names, key=matches.__getitem__, default="")
        if matches.get(best) and (names is likely or 2 * len(batch.cells[best].unique()) > len(batch.lines)):
            return best
    if likely:
        return likely[0]  # The join then shows both sides' ids.
    for name in filter(is_unnamed, table.columns):
        if matches[name]:
            if as_text(batch.cells[name]).to_pylist() == list(map(str, range(len(batch.lines)))):
                warn(f"{table.name} has no column of ids, so its row numbers, from 0, were taken as the ids.")
            return name
    raise InputError(
        f"{table.name} has no column with the ids of the bags in {reader.name}, such as "
        f"{quoted(reader.known_ids[:3])}. Labels are joined by id, never by position: add such a column, "
        f"or name it with {option('label_id_column')}. For labels per patient, give a table of each bag's "
        f"patient as {option('metadata')}."
    )


def recognise_labels(
    table: TableReader, columns: dict[str, LabelColumn], settings: ReadSettings
) -> list[str]:
    """The labels among the columns, with a warning if some others could have been meant."""
    groups = settings.groups and match_column(settings.groups, columns)
    # Without a "test" beside it, "train" can be a thing in a picture.
    splits = ("train", "test", "val") if {"train", "test"} <= set(map(fold_name, columns)) else ()
    possible = {
        name: column
        for name, column in columns.items()
        if name != groups
        and fold_name(name) not in splits
        and not named(column_names.SPLIT, name)
        and (
            column.is_binary
            or not any(named(kind, name) for kind in (column_names.BACKGROUND, *column_names.BAG_IDS))
        )
    }
    likely = {name: column for name, column in possible.items() if not named(column_names.BACKGROUND, name)}
    chosen = _choose(table, likely, settings)
    if chosen and (others := [name for name in possible if name not in chosen]):
        warn(
            f"{table.name}: took {quoted(chosen)} as labels, and {quoted(others)} as metadata. "
            f"{option('label_columns')} chooses otherwise."
        )
    return chosen


def _choose(table: TableReader, columns: dict[str, LabelColumn], settings: ReadSettings) -> list[str]:
    flags = [name for name, column in columns.items() if column.is_binary]
    titled = [name for name in columns if named(column_names.LABEL, name)]
    classes = [name for name in columns if name not in flags]
    if asked := [name for name in classes if any(map(columns[name].has_value, settings.positive))]:
        return [name for name in asked if name in titled] or asked
    # Among many 0/1 columns, "target" or "class" is one label like the others.
    if titled and (len(flags) < 3 or any(fold_name(name).startswith("label") for name in titled)):
        return titled
    texts = [name for name in classes if not columns[name].is_numeric]
    if flags or not texts:
        for column in columns.values():
            if column.is_nearly_binary:
                raise column.invalid_value_error()
        return flags
    texts = [name for name in texts if columns[name].has_repeats or columns[name].lists] or texts
    if len(texts) > 1:
        possible = [name for name in classes if name in texts or columns[name].has_repeats]
        raise InputError(
            f"{table.name}: any of {quoted(possible, 12)} could be the class. "
            f"Name it with {option('label_columns')}."
        )
    return texts
