"""Finding the table among the comments, titles, units and totals that people put around it."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.cells import is_text, tidy_column
from daskcaus.tables.dates import looks_like_date
from daskcaus.tables.names import warn
from daskcaus.tables.numbers import read_number
from daskcaus.tables.placeholders import is_no_number
from daskcaus.validation import quoted, shorten

_MAX_TITLE_ROWS = 40
_MAX_ANNOTATION_ROWS = 4
COMMENT_MARKS = ("#", "!", "//")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_ROW_NUMBERS = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> set[int]:
        return {position for position, cell in enumerate(self.cells) if cell}

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(COMMENT_MARKS) and not is_no_number(self.cells[0])

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


@dataclass(frozen=True)
class TableLayout:
    columns: dict[int, str]  # by position in a row; columns with neither name nor values are left out
    first_line: int

    def batch(self, rows: Sequence[Row]) -> Batch:
        columns = [pa.array([row.cell(position) for row in rows], pa.string()) for position in self.columns]
        cells = pa.table([tidy_column(column) for column in columns], names=list(self.columns.values()))
        return without_empty_rows(Batch(cells, np.array([row.line for row in rows], np.int64)))


def is_unnamed(column: str) -> bool:
    """Whether the column had no name, as the row numbers that pandas and R write have none."""
    return _ROW_NUMBERS.fullmatch(column) is not None


def find_layout(rows: list[Row], table: TableReader) -> TableLayout:
    """Find the header among the first rows of a file, which are tidied and not blank."""
    header_row, setting = table.options.header_row, table.options.option_name("header_row")
    if not rows:
        raise InputError(f"{table.name} is empty. Export it again.")
    if header_row == 0:
        positions = range(max(max(row.filled) for row in rows) + 1)
        return TableLayout({position: f"column{position + 1}" for position in positions}, rows[0].line)

    n_comments = next((place for place, row in enumerate(rows) if not row.is_comment), 0)
    numeric, upper = _numeric_positions(rows[max(0, n_comments - 1) :]), None
    if header_row is None:
        # One such row may be a header, and so may the last of several if values follow it.
        skipped = n_comments - _is_data(rows[n_comments], numeric) if n_comments > 1 else 0
        start = skipped + _header_index(rows[skipped:], numeric)
        if start > skipped and _are_tiers(rows[start - 1], rows[start], rows[start + 1 :], numeric):
            upper = rows[start - 1]
        elif (
            numeric
            and rows[start + 2 :]
            and _are_tiers(rows[start], rows[start + 1], rows[start + 2 :], numeric)
        ):
            upper, start = rows[start], start + 1
        if upper is None and _is_data(rows[start], numeric):
            raise InputError(
                f"{table.place(rows[start].line)} holds values ({quoted(rows[start].cells, 4)}) where column "
                f"names should be. Set {setting} to 0 to name the columns column1, column2 and so on, "
                f"or to the {table.row_word} that has the names."
            )
        if upper is not None:
            warn(f"{table.place(upper.line)} and the next were joined as the header. {setting} picks one.")
        if start > (upper is not None):
            warn(
                f"{table.place(rows[start].line)} was taken as the header, and what stands above it "
                f"({_quote(rows[0])}) was skipped. {setting} sets another."
            )
    elif header_row in (lines := [row.line for row in rows]):
        start = lines.index(header_row)
    else:
        raise InputError(f"{table.place(header_row)} is empty, so it can't be the header. Check {setting}.")

    header, body = rows[start], rows[start + 1 :]
    header, first_line = header if upper is None else _joined(upper, header), header.line + 1
    for _ in range(_n_annotations(header, body, numeric)):
        warn(f"{table.place(body[0].line)} ({_quote(body[0])}) was skipped as units or a second header.")
        first_line, body = body[0].line + 1, body[1:]
    if table.separator and _has_row_names(header, body):
        header = Row(header.line, ["", *header.cells])
    used = set().union(header.filled, *(row.filled for row in body))
    positions_used = [position for position in sorted(used) if position < len(header.cells)]
    names = unique_names([header.cells[p] or f"Unnamed: {p}" for p in positions_used], table.name)
    return TableLayout(dict(zip(positions_used, names, strict=True)), first_line)


def unique_names(names: list[str], source: str) -> list[str]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        warn(f"{source} has several columns named {quoted(repeated)}. The later ones were numbered.")
    unique: dict[str, None] = {}
    for name in names:
        candidate, copy = name, 1
        while candidate in unique:
            copy += 1
            candidate = f"{name} ({copy})"
        unique[candidate] = None
    return list(unique)


def _quote(row: Row) -> str:
    return repr(shorten(" ".join(filter(None, row.cells))))


def _is_value(cell: str) -> bool:
    return read_number(cell) is not None or looks_like_date(cell)


def _is_word(cell: str) -> bool:
    """Text that is no attempt at a value, as ``<5`` and ``about 12`` are. A question may hold a number."""
    is_sentence = cell.endswith("?") or len(re.findall(r"[^\W\d]{2,}", cell)) > 2
    is_attempt = not is_sentence and re.search(r"(^|[\s<>~=≤≥])\d", cell)
    return not (is_no_number(cell) or _is_value(cell) or is_attempt)


def _numeric_positions(rows: list[Row]) -> set[int]:
    """The columns that hold numbers or dates, judged by the last rows, which no title reaches."""
    last = rows[max(1, len(rows) // 2, len(rows) - 10) :]
    numeric = set()
    for position in set().union(*(row.filled for row in last)):
        cells = [row.cell(position) for row in last if not is_no_number(row.cell(position))]
        if 2 * sum(map(_is_value, cells)) > len(cells):
            numeric.add(position)
    return numeric


def _header_index(rows: list[Row], numeric: set[int]) -> int:
    used = set().union(*(row.filled for row in rows[len(rows) // 2 :]))
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = rows[index + 1 : _MAX_TITLE_ROWS]
        if not _is_title(row, below, used, numeric):
            # A table whose rows all have gaps has no title, however sparse its header is.
            return 0 if index and _is_data(row, numeric) and len(rows[0].filled) > 1 else index
    return 0


def _is_title(row: Row, below: list[Row], used: set[int], numeric: set[int]) -> bool:
    if not below or len(used) < 2:
        return False
    if row.cells[-1].startswith("[") and row.cells[-1].endswith("]") and len(row.filled) > 1:
        return False  # "bag_id, [features]" names all the cells that follow
    named_below = [
        other
        for other in below
        if numeric and other.cells != row.cells and all(_is_word(other.cell(p)) for p in numeric)
    ]
    unnamed = used - row.filled - {min(used)}
    names = [cell for cell in row.cells if cell]
    if unnamed or len(set(names)) < len(names):
        # Names of column groups stand right above the header, with gaps or repeats.
        is_above_names = below[0] in named_below and used - {min(used)} <= below[0].filled
        if (
            is_above_names
            and len(below[0].filled) >= len(row.filled)
            and len(set(below[0].cells)) > len(set(names))
        ):
            return True
    if unnamed and (len(names) == 1 or names[0].startswith("#") or 2 * len(names) <= len(used)):
        return True
    if len(names) > 2:
        return False
    # Details such as "Exported by, Ann" fill a narrow table's width, but a blank line or a colon marks them.
    after_gap = [
        other for above, other in zip([row, *below], below, strict=False) if other.line > above.line + 1
    ]
    return bool(after_gap and (unnamed or after_gap[0] in named_below)) or names[0].endswith(":")


def _is_data(row: Row, numeric: set[int]) -> bool:
    cells = [row.cell(position) for position in sorted(numeric)]
    cells = [cell for cell in cells if not is_no_number(cell)]
    if not cells or not all(map(_is_value, cells)):
        return False
    numbers = [read_number(cell) for cell in cells]
    if len(cells) > 1 and all(number and number.unit for number in numbers):
        return len(set(cells)) < len(cells) or any(number and number.is_money for number in numbers)
    # Numbers can be names when they run in order: 0, 1, 2 or years or wavelengths.
    steps = np.diff([n.size if n else np.nan for n in numbers])
    in_order = (steps > 0).all() or (steps < 0).all()
    return not (in_order and (len(steps) >= 5 or (len(set(steps)) == 1 and steps[0].is_integer())))


def _are_tiers(upper: Row, lower: Row, body: list[Row], numeric: set[int]) -> bool:
    """Whether two rows only make a header together, as a survey's questions and their boxes do."""
    used = set().union(lower.filled, *(row.filled for row in body))
    gaps = used - upper.filled - {min(used)}
    if lower.line != upper.line + 1 or len(upper.filled) < 2 or not gaps or not gaps <= lower.filled:
        return False
    names = [lower.cell(position) for position in used if lower.cell(position) or upper.cell(position)]
    is_whole = "" not in names and len(set(names)) == len(names)
    is_titled = upper.is_comment or upper.cell(min(upper.filled)).endswith(":")
    return not (is_whole or is_titled) and all(_is_word(lower.cell(p)) for p in numeric & lower.filled)


def _joined(upper: Row, lower: Row) -> Row:
    """A name that spans several columns is followed by each column's own."""
    names, over = [], ""
    for position in range(max(len(upper.cells), len(lower.cells))):
        own, over = lower.cell(position), upper.cell(position) or over
        stands_alone = upper.cell(position) and (upper.cell(position + 1) or not lower.cell(position + 1))
        names.append(upper.cell(position) if stands_alone or not own else f"{over}: {own}" if over else own)
    return Row(lower.line, names)


def _n_annotations(header: Row, body: list[Row], numeric: set[int]) -> int:
    """How many rows under the header give units, questions or settings."""
    count = 0
    for place, row in enumerate(body[:-2][:_MAX_ANNOTATION_ROWS]):
        below, cells = body[place + 1 :], list(filter(None, row.cells))
        if len(cells) > 1 and all(cell.startswith('{"') and cell.endswith("}") for cell in cells):
            count = count if below[-1].cells[0].startswith("{") else place + 1  # and all that stand above it
        elif count == place and (
            _restates(row, header, below, numeric) or _is_annotation(row, below, numeric)
        ):
            count += 1
    return count


def _restates(row: Row, header: Row, below: list[Row], numeric: set[int]) -> bool:
    """Whether a row with no values is a comment, spells a column's name again, or lacks the others' id."""
    if row.is_comment:
        return not any(other.is_comment for other in below[_MAX_ANNOTATION_ROWS:] or below[-1:])
    if len(row.filled) < 2 or any(_is_value(row.cell(position)) for position in numeric):
        return False
    unique = {p for p in row.filled if all(other.cell(p) != row.cells[p] for other in below)}
    lacks_id = not row.cells[0] and len({other.cells[0] for other in below} - {""}) == len(below) >= 10
    stands_out = [
        _is_word(row.cells[p]) if p in numeric else 2 * len({other.cell(p) for other in below}) <= len(below)
        for p in unique
    ]
    if lacks_id and unique == row.filled and sum(stands_out) > 1:
        return True
    n_names = sum(
        len(name := _letters(header.cell(p))) > 3 and name == _letters(row.cells[p]) for p in unique
    )
    asks = any(row.cells[p].endswith("?") and not below[-1].cell(p).endswith("?") for p in unique)
    # One name alone is not enough: a codebook's column "name" may well begin with "Name".
    return n_names > 0 and n_names + asks + any(_is_word(row.cell(p)) for p in numeric) > 1


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _is_annotation(row: Row, below: list[Row], numeric: set[int]) -> bool:
    """Whether a row under the header has words where the columns have numbers."""
    if set(row.cells) <= {"", "-"}:
        return len(row.cells) > 1
    words = {position for position in numeric if _is_word(row.cell(position))}
    if not words or any(not is_no_number(row.cell(p)) for p in numeric - words):
        return False
    if any(other.cell(position) == row.cell(position) for other in below for position in words):
        return False
    others = [row.cell(position) for position in row.filled - numeric]
    if all(cell[0] in "([" or cell.lower() in ("-", "unit", "units", "text") for cell in others):
        return len(row.cells) > 1
    return words == numeric and len({row.cell(position) for position in words}) > 1


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    width = len(header.cells) + 1
    return (
        not header.cells[-1].endswith("]")
        and all(len(row.cells) == width for row in body)
        and any(row.cells[-1] for row in body)
        and len({row.cells[0] for row in body}) == len(body) > 1
    )


def without_empty_rows(batch: Batch) -> Batch:
    if not all(column.null_count for column in batch.cells.columns):
        return batch
    return batch.keep(np.any([column.is_valid().to_numpy() for column in batch.cells.columns], axis=0))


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
