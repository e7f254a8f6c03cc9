"""Deciding what each column of a table of instances is: the bag's id, a feature, a label, or an extra."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import instance_label_column
from daskcaus.bags.readers.column_names import COORDINATES, named
from daskcaus.bags.readers.ids import id_parts
from daskcaus.bags.readers.labels.values import as_binary
from daskcaus.bags.readers.settings import NO_FEATURES, ReadSettings, positions_matching, select
from daskcaus.bags.readers.sieve import BESIDE_VECTORS, NO_MEASUREMENT, NUMBERED
from daskcaus.errors import InputError
from daskcaus.tables.base import TableReader
from daskcaus.tables.cells import as_text, is_list, is_text
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.magnitudes import read_amounts
from daskcaus.tables.names import fold_name, match_column, option, require_column, warn
from daskcaus.tables.numbers import MANY_LEVELS, read_number
from daskcaus.tables.placeholders import is_no_number
from daskcaus.validation import quoted

from .features import FLAGS, holds_vectors

_FEWEST_PIXELS = 100


@dataclass
class Roles:
    id: str
    features: list[str]
    labels: list[str]
    per_bag: list[str]  # these describe the whole bag, if they turn out not to vary within one
    extras: list[str]
    instance_label: str | None
    weights: str | None
    unused_drops: list[str]
    set_aside: dict[str, str]  # the extras that hold numbers, and why they are no features


def find_roles(table: TableReader, settings: ReadSettings, label_table_columns: Sequence[str] = ()) -> Roles:
    cells = table.sample.cells
    bag_id = bag_id_column(
        table.name, table.columns, settings, label_table_columns, partial(_n_values, table)
    )
    drops = {pattern: positions_matching(pattern, table.columns) for pattern in settings.drop_columns}
    weights = settings.weights and require_column(settings.weights, table.columns, table.name, "weights")
    gone = {bag_id, weights, *(table.columns[position] for found in drops.values() for position in found)}
    free = [column for column in table.columns if column not in gone]

    features = select(settings.feature_columns, table.columns, table.name, "feature_columns")
    features = [column for column in features if column not in gone]
    free = _without(free, features)
    labels = []
    if settings.labels is None:
        labels = select(settings.label_columns, free, table.name, "label_columns")
        labels = labels or [
            column
            for column in free
            if named(column_names.LABEL, column) and column[0] != "[" and not _numbers_rows(cells[column])
        ]
    candidates = free if settings.instance_labels else _without(free, labels)
    instance_label = instance_label_column(candidates, settings, table.name)
    free = _without(free, labels)

    asked = [*id_parts(settings.id_column, free), settings.groups and match_column(settings.groups, free)]
    per_bag = [
        c for c in free if c in asked or column_names.is_patient(c) or fold_name(c) in ("split", "fold")
    ]
    free = [column for column in free if column != instance_label and not is_unnamed(column)]
    set_aside: dict[str, str] = {}
    if not settings.feature_columns and settings.features != NO_FEATURES:
        kept = [match_column(name, free) or name for name in settings.kept_columns]
        candidates = _without(free, [*per_bag, *kept])
        features, set_aside = _recognise_features(table, bag_id, candidates, label_table_columns)
    extras = [*_without(free, [*features, *per_bag]), *filter(None, [weights])]
    if not features and not extras and instance_label is None:
        raise InputError(
            f"{table.name} has no columns of numbers for features, nor any other about its instances; it has "
            f"{quoted(table.columns, 12)}. Name the features with {option('feature_columns')}, or check "
            f"{table.options.option_name('separator')}."
        )
    unused_drops = [pattern for pattern in drops if not drops[pattern]]
    return Roles(bag_id, features, labels, per_bag, extras, instance_label, weights, unused_drops, set_aside)


def _without(columns: list[str], taken: Collection[str]) -> list[str]:
    taken = set(taken)
    return [column for column in columns if column not in taken]


def _n_values(table: TableReader, name: str) -> int:
    """In the whole table, since its first rows may all be one bag's."""
    return len(
        {value for batch in table.batches() for value in as_text(batch.cells[name]).unique().to_pylist()}
    )


def bag_id_column(
    source: str,
    columns: Sequence[str],
    settings: ReadSettings,
    label_table_columns: Sequence[str],
    n_values: Callable[[str], int],
) -> str:
    if settings.id_column is not None:
        return require_column(settings.id_column, columns, source, "id_column")
    pictures = [match_column(name, columns) for name in settings.image_column]
    columns = [column for column in columns if column not in pictures]  # which may be called "image"
    in_labels = {fold_name(column) for column in label_table_columns if not is_unnamed(column)}
    shared = [column for column in columns if fold_name(column) in in_labels]
    ranked = [[column for column in columns if named(name, column)] for name in column_names.BAG_IDS]
    studies = [column for column in columns if named(column_names.STUDY, column)]
    # The column that both tables have is the one they are joined by.
    ranked_shared = [[column for column in rank if column in shared] for rank in ranked]
    others = [column for column in shared if not named(column_names.LABEL, column) and column not in studies]
    tries = [ranked_shared[0], ranked[0], *ranked_shared[1:3], *ranked[1:3], *ranked_shared[3:], others]
    candidates = next(filter(None, [*tries, ranked[3]]), [])
    for study in (each for each in studies if each in shared or named(column_names.NUMBERED_STUDY, each)):
        # A study is a bag only where no other column parts the rows more finely.
        if not candidates:
            candidates = [study]
        elif candidates[0] not in (*ranked[0], *ranked[1]):
            finest = max(map(n_values, candidates))
            joins_alone = study in shared and candidates[0] not in shared
            n_studies = n_values(study)
            if n_studies > finest or (n_studies == finest and joins_alone):
                candidates = [study]
    candidates = candidates or ranked[4] or list(filter(column_names.is_patient, columns))
    if len(candidates) == 1:
        return candidates[0]
    doubt = (
        f"it could be any of {quoted(candidates)}"
        if candidates
        else f"it has {quoted(columns, 12) or 'none'}"
    )
    raise InputError(
        f"{source}: which column says what bag a row belongs to? Name it with {option('id_column')}; {doubt}."
    )


def _recognise_features(
    table: TableReader, bag_id: str, columns: list[str], label_table_columns: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The features, and why other columns of numbers are none. The whole file may yet show more of those."""
    cells = table.sample.cells
    label_names = {fold_name(column) for column in label_table_columns}

    def is_something_else(column: str) -> bool:
        ids = (column_names.INSTANCE_ID, column_names.STUDY, *column_names.BAG_IDS[:3])
        if (
            any(named(name, column) for name in (*ids, column_names.CLUSTER))
            or fold_name(column) in COORDINATES
        ):
            return True
        if named(column_names.LABEL, column) and column[0] != "[":
            return True
        return fold_name(column) in label_names and _is_binary(cells[column])

    others = [column for column in columns if is_something_else(column)]
    clusters = [column for column in others if named(column_names.CLUSTER, column)]
    columns = _without(columns, others)
    vectors = [column for column in columns if holds_vectors(cells[column], column)]
    if len(vectors) > 1:
        raise InputError(
            f"{table.name} has several columns of vectors: {quoted(vectors)}. "
            f"Name those that are features with {option('feature_columns')}."
        )
    numbers = [column for column in columns if holds_numbers(cells, column)]
    found = column_names.no_measurements(numbers)
    if vectors:
        features = vectors
        set_aside = {
            name: NO_MEASUREMENT if name in found else BESIDE_VECTORS for name in _without(numbers, vectors)
        }
    else:
        if not any(_varies_within(cells[name], cells[bag_id]) for name in _without(numbers, found)):
            # Points may be all that was measured. Beside a cell's type, what is plainly a position is not.
            are_pixels = any(_holds_pixels(cells[name]) for name in column_names.spatial(found))
            are_cells = any(named(column_names.CELL_TYPE, name) for name in table.columns)
            plain = [
                name for name in found if are_pixels or are_cells or column_names.is_no_measurement(name)
            ]
            found = plain if numbers != columns or clusters else []
        chosen = {*numbers, *column_names.numbered_family(columns, numbers)} - {*found}
        features = [column for column in columns if column in chosen]
        set_aside = dict.fromkeys(found, NO_MEASUREMENT)
    words = [
        column for column in _without(columns, [*features, *set_aside]) if _may_be_numbers(cells[column])
    ]
    if doubtful := [column for column in words if not column_names.is_no_measurement(column)]:
        warn(
            f"{table.name}: {quoted(doubtful)} will be kept with each instance, but not as features, since "
            f"they start with blanks or words. {option('feature_columns')} says which columns are features."
        )
    serials = [name for name in others if column_names.is_no_measurement(name) and holds_numbers(cells, name)]
    numbered = [name for name in clusters if holds_numbers(cells, name)]
    return features, dict.fromkeys(serials, NO_MEASUREMENT) | set_aside | dict.fromkeys(numbered, NUMBERED)


def _holds_pixels(column: pa.ChunkedArray) -> bool:
    values = pd.to_numeric(as_text(column).to_pandas(), errors="coerce")
    return bool(values.min() >= 0 and values.max() >= _FEWEST_PIXELS)


def _varies_within(column: pa.ChunkedArray, ids: pa.ChunkedArray) -> bool:
    values = as_text(column)
    bags = as_text(ids)
    return bool(pc.any(pc.and_(pc.equal(bags[1:], bags[:-1]), pc.not_equal(values[1:], values[:-1]))).as_py())


def _numbers_rows(column: pa.ChunkedArray) -> bool:
    """Whether a "label" is an object's number in a segmentation mask, as scikit-image and ImageJ call it."""
    texts = as_text(column).drop_null().to_pylist()
    if not all(text.isdecimal() for text in texts) or len(set(texts)) <= MANY_LEVELS:
        return False
    return sum(int(second) > int(first) for first, second in pairwise(texts)) > 0.75 * len(texts)


def _present(column: pa.ChunkedArray) -> list[str]:
    texts = column.drop_null()[:25].to_pylist()
    return [text for text in texts if not is_no_number(text)]


def holds_numbers(cells: pa.Table, name: str) -> bool:
    """Whether a column is meant as numbers. A few strays don't change that, and are reported later."""
    column = cells[name]
    kind = column.type
    if not is_text(kind):
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        return is_number or pa.types.is_boolean(kind)
    texts = _present(column)
    numbers = read_amounts(name, texts)
    n_numbers = sum(text.lower() in FLAGS or bool(numbers[text]) for text in texts)
    return bool(texts) and 2 * n_numbers >= len(texts)


def _may_be_numbers(column: pa.ChunkedArray) -> bool:
    """Whether text that isn't numbers might have been meant as such: it is blank, or some of it is."""
    if not is_text(column.type):
        return False
    texts = _present(column)
    return not texts or 4 * sum(bool(read_number(text)) for text in texts) >= len(texts)


def _is_binary(column: pa.ChunkedArray) -> bool:
    return not is_list(column.type) and all(
        as_binary(text) is not None for text in as_text(column).drop_null().unique().to_pylist()
    )
