"""Recognising which column of a label table has the ids, and which columns are labels."""

from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.column_names import named
from daskcaus.bags.readers.ids import count_matches, id_parts
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import as_text
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.names import fold_name, match_column, option, require_column, warn
from daskcaus.tables.numbers import MANY_LEVELS, read_number
from daskcaus.validation import quoted

from .values import LabelColumn


def find_id_column(table: TableReader, batch: Batch, reader: BagReader, settings: ReadSettings) -> str:
    if settings.label_id_column is not None:
        return require_column(settings.label_id_column, table.columns, table.name, "label_id_column")
    if settings.id_column is not None and reader.id_column is None:
        return require_column(settings.id_column, table.columns, table.name, "id_column")
    if reader.id_column is not None and (same := match_column(reader.id_column, table.columns)):
        return same

    matches = {name: count_matches(batch.cells[name], reader.known_ids) for name in table.columns}
    patterns = [*column_names.BAG_IDS, column_names.STUDY]
    likely = [name for pattern in patterns for name in table.columns if named(pattern, name)]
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
    """The labels among the columns."""
    taken = id_parts(settings.label_id_column or settings.id_column, table.columns)
    taken += filter(None, [settings.groups and match_column(settings.groups, columns)])
    # Without a "test" beside it, "train" can be a thing in a picture.
    splits = ("train", "test", "val") if {"train", "test"} <= set(map(fold_name, columns)) else ()

    def names_bags(name: str) -> bool:
        is_id = any(named(kind, name) for kind in (*column_names.BAG_IDS, column_names.STUDY))
        return is_id or (column_names.is_patient(name) and len(columns) > 1)

    likely = {
        name: column
        for name, column in columns.items()
        if name not in taken
        and fold_name(name) not in splits
        and not named(column_names.SPLIT, name)
        and not named(column_names.BACKGROUND, name)
        and (column.is_binary or not names_bags(name))
    }
    return _choose(table, likely, settings)


def strays_among_numbers(column: LabelColumn) -> list[str]:
    """The few words in a column of numbers. Among a handful of codes, a word that repeats is one more."""
    words = [text for text in column.counts if not (read_number(text) or text in column.bounds)]
    n_cells = sum(column.counts[text] for text in words)
    n_numbers = len(column.counts) - len(words)
    is_one_slip = n_cells == 1 and n_numbers > 2
    are_few = n_numbers > MANY_LEVELS and n_cells <= 0.2 * sum(column.counts.values())
    return words if (is_one_slip or are_few) and column.lists is None else []


def names_each_bag(column: LabelColumn) -> bool:
    """Whether nearly every bag has a word of its own there, as in a column of names or remarks."""
    n_words = len(column.counts)
    return n_words > max(MANY_LEVELS, 0.8 * sum(column.counts.values())) and column.lists is None


def _holds_grades(column: LabelColumn) -> bool:
    """Whether its 0s and 1s are the foot of a scale, and the other numbers no slips or codes."""
    if not all(text.isdecimal() for text in column.counts):
        return False
    counts = {int(text): count for text, count in column.counts.items()}
    n_higher = sum(count for grade, count in counts.items() if grade > 1)
    is_unbroken = max(counts) - min(counts) < len(counts)
    is_usual = is_unbroken and n_higher > max(1, 0.02 * sum(counts.values()))
    return is_usual or len(counts) > 3 or named(column_names.GRADE, column.name)


def _choose(table: TableReader, columns: dict[str, LabelColumn], settings: ReadSettings) -> list[str]:
    flags = [name for name, column in columns.items() if column.is_binary]
    titled = [name for name in columns if named(column_names.LABEL, name)]
    classes = [name for name in columns if name not in flags]
    if asked := [name for name in classes if any(map(columns[name].has_value, settings.positive))]:
        return [name for name in asked if name in titled] or asked
    # Among many 0/1 columns, "target" or "class" is one label like the others.
    if titled and (len(flags) < 3 or any(fold_name(name).startswith("label") for name in titled)):
        return titled
    texts = [
        name for name in classes if not (columns[name].is_numeric or strays_among_numbers(columns[name]))
    ]
    if flags or not texts:
        for column in columns.values():
            if column.is_nearly_binary and not _holds_grades(column):
                raise column.invalid_value_error()
        return flags
    texts = [name for name in texts if columns[name].has_repeats or columns[name].lists] or texts
    if all(names_each_bag(columns[name]) for name in texts) and len(texts) < len(classes):
        return []
    if len(texts) > 1:
        possible = [name for name in classes if name in texts or columns[name].has_repeats]
        raise InputError(
            f"{table.name}: any of {quoted(possible, 12)} could be the class. "
            f"Name it with {option('label_columns')}."
        )
    return texts
