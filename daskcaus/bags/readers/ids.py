"""How bags' ids are spelled: in several columns, which share a name such as ``plate,well``, or as files."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import as_text, is_list
from daskcaus.tables.names import match_column

from .column_names import FILE_SUFFIX

_JOINT = "_"
# What follows ".ome" or comes before ".gz" is one suffix with it.
_SUFFIX = rf"(?i)(\.ome)?{FILE_SUFFIX.removesuffix('$')}(\.gz)?$"
_FOLDERS = r"^.*[/\\]"


def id_parts(name: str | None, columns: Sequence[str]) -> list[str]:
    """The columns that a name such as ``plate,well`` lists, if they are all there."""
    parts = [match_column(part, columns) for part in (name or "").split(",")]
    return list(filter(None, parts)) if len(parts) > 1 and all(parts) else []


class IdJoiner:
    """Spells each row's parts as one id, such as ``P1_A01``. It is blank if a part is."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._parts_of: dict[str, tuple[str, ...]] = {}

    def __call__(self, parts: Sequence[pa.Array]) -> pa.Array:
        for distinct in pc.binary_join_element_wise(*parts, "\0").drop_null().unique().to_pylist():
            own = tuple(distinct.split("\0"))
            other = self._parts_of.setdefault(_JOINT.join(own), own)
            if other != own:
                raise InputError(
                    f"{self._source}: {other} and {own} both make the id {_JOINT.join(own)!r}. Rename one."
                )
        return pc.binary_join_element_wise(*parts, _JOINT)


class _JoinedIds(TableReader):
    def __init__(self, table: TableReader, id_column: str) -> None:
        self._table = table
        self._parts = id_parts(id_column, table.columns)
        self._join = IdJoiner(table.name)
        self.name = table.name
        self.columns = [*table.columns, id_column]
        self.categories = table.categories
        self.grades = table.grades
        self.options = table.options
        self.separator = table.separator
        self.row_word = table.row_word
        self.sample = self._with_ids(table.sample)

    def _with_ids(self, batch: Batch) -> Batch:
        ids = self._join([as_text(batch.cells[part]) for part in self._parts])
        return Batch(batch.cells.append_column(self.columns[-1], ids), batch.lines)

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        return map(self._with_ids, self._table.batches(numbers, decimal))

    def place(self, line: int, column: str | None = None) -> str:
        return self._table.place(line, column)


def with_joined_ids(table: TableReader, id_column: str | None) -> TableReader:
    """The table, with one more column if `id_column` lists several."""
    if id_column is None or match_column(id_column, table.columns) or not id_parts(id_column, table.columns):
        return table
    return _JoinedIds(table, id_column)


def as_bag_ids(ids: pa.Array, bag_ids: Sequence[str]) -> pa.Array:
    """The ids, respelled as the bags that they stand for, as ``slides/a.svs`` does for ``a``.

    An id that is a bag's stays as it is. The others lose their suffixes, and then their folders, and then
    the bags' ids do. A step that would confuse two ids, or that matches no more of them, is not taken.
    """
    known = pa.array(bag_ids, pa.string())
    if pc.is_in(known, ids).false_count == 0:
        return ids
    stems = pc.replace_substring_regex(ids, _SUFFIX, "")
    known_stems = pc.replace_substring_regex(known, _SUFFIX, "")
    names = pc.replace_substring_regex(stems, _FOLDERS, "")
    known_names = pc.replace_substring_regex(known_stems, _FOLDERS, "")
    n_distinct, best = len(ids.unique()), ids
    for ours, theirs in [(stems, known), (names, known), (ids, known_names), (names, known_names)]:
        if len(theirs.unique()) < len(known):
            continue
        found = pc.coalesce(known.take(pc.index_in(ours, theirs)), ours)
        respelled = pc.if_else(pc.is_in(ids, known), ids, found)
        matches_more = pc.is_in(known, respelled).true_count > pc.is_in(known, best).true_count
        if matches_more and len(respelled.unique()) == n_distinct:
            best = respelled
    return best


def count_matches(column: pa.ChunkedArray, bag_ids: Sequence[str]) -> int:
    """How many of the bags a column names."""
    if is_list(column.type):
        return 0
    values = as_text(column).unique()
    is_flags = set(values[:4].to_pylist()) <= {"0", "1", None} and len(column) > 2
    return 0 if is_flags else pc.is_in(pa.array(bag_ids, pa.string()), as_bag_ids(values, bag_ids)).true_count
