"""A last row that adds up the others."""

import math
import re
from collections.abc import Iterator

import pyarrow as pa

from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import is_text
from daskcaus.tables.names import warn
from daskcaus.tables.numbers import read_number

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


def without_total(batches: Iterator[Batch], table: TableReader) -> Iterator[Batch]:
    """Pass the batches on, less a last row that adds up the others."""
    last, is_whole = None, True
    for batch in batches:
        if len(batch.lines):
            if last is not None:
                is_whole = False
                yield last
            last = batch
    if last is None:
        return
    if _ends_in_total(last.cells, is_whole):
        warn(f"{table.place(last.lines[-1])} was skipped as a row of totals.")
        last = Batch(last.cells[:-1], last.lines[:-1])
    yield last


def _ends_in_total(cells: pa.Table, is_whole: bool) -> bool:
    words = [column[-1].as_py() for column in cells.columns if is_text(column.type)]
    is_marked = any(word and _TOTAL.fullmatch(word) for word in words)
    if not is_whole:
        return is_marked
    filled = [column for column in cells.columns if column[-1].is_valid]
    if is_marked:
        return any(map(_adds_up, filled))
    return 1 < len(filled) < cells.num_columns and len(cells) > 4 and all(map(_adds_up, filled))


def _adds_up(column: pa.ChunkedArray) -> bool:
    if read_number(str(column[-1].as_py())) is None:
        return False
    numbers = [number for number in map(read_number, map(str, column.drop_null().to_pylist())) if number]
    for decimal in ".,":
        *parts, total = [number.value(decimal) or 0.0 for number in numbers]
        if total and math.isclose(sum(parts), total, rel_tol=1e-3):
            return True
    return False
