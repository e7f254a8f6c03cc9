"""Ids that lie in several columns, such as a plate and a well. Their column is named ``plate,well``."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import as_text
from daskcaus.tables.names import match_column

_JOINT = "_"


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
