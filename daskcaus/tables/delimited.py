"""CSV and TSV files, read a block at a time.

pyarrow parses each block. One that it refuses goes through the `csv` module, which is slower, but
forgives what is harmless and knows the line of what is not.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, TableOptions, TableReader
from daskcaus.tables.cells import is_text, tidy, tidy_column
from daskcaus.tables.files import open_bytes, open_text
from daskcaus.tables.layout import COMMENT_MARKS, Row, find_layout, without_empty_rows, without_total
from daskcaus.tables.names import warn

BLOCK_CHARACTERS = 16 << 20
_SAMPLE_CHARACTERS = 1 << 20
_MAX_CELL_CHARACTERS = 4 << 20
_MAX_LINE_CHARACTERS = 64 << 20
_SEPARATORS = "\t;,|"  # the earlier wins a tie, since commas also occur inside numbers and names


class DelimitedTable(TableReader):
    row_word = "line"
    separator: str

    def __init__(self, path: str, options: TableOptions) -> None:
        self.name, self.options = path, options
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        with open_text(path, options.encoding) as file:
            head = self._read_lines(file, _SAMPLE_CHARACTERS)
            head += "".join(self._read_lines(file, 0) for _ in range(50))
            head = _close_quotes(head, file)
        declared = re.match(r'"?sep=(.)"?\n', head, re.IGNORECASE)
        if declared:
            head = head[declared.end() - 1 :]
        comments = list(takewhile(lambda line: line.startswith(COMMENT_MARKS), io.StringIO(head)))
        below = head[sum(map(len, comments[:-1])) :]  # The last of them may be the header.
        self.separator = options.separator or (declared[1] if declared else _find_separator(below))

        raw = list(islice(self._rows(head, 1), SAMPLE_ROWS + (options.header_row or len(comments))))
        rows = [Row(row.line, [tidy(cell) for cell in row.cells]) for row in raw]
        self._layout = find_layout([row for row in rows if any(row.cells)], self)
        self.columns = list(self._layout.columns.values())
        self._last = max(self._layout.columns)
        body = [row for row in raw if row.line >= self._layout.first_line and not self._is_note(row)]
        self._first_line = body[0].line if body else None
        self._width = max(self._last + 1, len(body[0].cells) if body else 0)
        # In "bag_id, [features]" the last name stands for all the cells that follow.
        self._takes_rest = bool(re.fullmatch(r"\[.*\]", self.columns[-1]))
        self.sample = self._layout.batch([self._checked(row) for row in body])

    def exceeds(self, n_rows: int) -> bool:
        n_rows += self._first_line or 0
        with open_bytes(self.name) as file:
            while n_rows >= 0 and (block := file.read(BLOCK_CHARACTERS)):
                n_rows -= block.count(b"\n") or block.count(b"\r")
        return n_rows < 0

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        return without_total(self._batches(set(numbers), decimal), self)

    def _batches(self, numbers: set[str], decimal: str) -> Iterator[Batch]:
        if (line := self._first_line) is None:
            return
        with open_text(self.name, self.options.encoding) as file:
            for _ in range(line - 1):
                file.readline()
            while text := _close_quotes(self._read_lines(file, BLOCK_CHARACTERS), file):
                block = text.encode()
                line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                cells = self._parse_quickly(block, numbers, decimal) or self._parse_quickly(block, set(), ".")
                starts = _row_starts(block, line_ends)
                if cells is not None and len(cells) == len(starts):
                    yield without_empty_rows(Batch(cells, line + starts))
                else:
                    rows = list(self._rows(text, line))
                    if notes := list(filter(self._is_note, rows)):
                        warn(f"{self.place(notes[0].line)} was skipped as a comment, as any like it were.")
                    yield self._layout.batch([self._checked(row) for row in rows if not self._is_note(row)])
                line += len(line_ends)

    def _parse_quickly(self, block: bytes, numbers: set[str], decimal: str) -> pa.Table | None:
        if self._takes_rest or (b'"' in block and f'{self.separator} "'.encode() in block):
            return None
        columns = self._layout.columns
        types = {
            str(p): pa.float64() if columns.get(p) in numbers else pa.string() for p in range(self._width)
        }
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=2 << 20),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=b'"' in block),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=decimal),
            )
        except pa.ArrowInvalid:
            return None
        tidied = [tidy_column(column) if is_text(column.type) else column for column in cells.columns]
        if any(column.null_count < len(column) for p, column in enumerate(tidied) if p not in columns):
            return None
        return pa.table([tidied[position] for position in columns], names=self.columns)

    def _rows(self, text: str, first_line: int) -> Iterator[Row]:
        lines = io.StringIO(text)
        ran_out = False

        def feed() -> Iterator[str]:
            nonlocal ran_out
            yield from lines
            ran_out = True

        reader = _reader(feed(), self.separator)
        line = first_line
        try:
            for cells in reader:
                if ran_out:
                    raise csv.Error
                if any(cell.strip() for cell in cells) and not re.fullmatch(r"```\w*", "".join(cells)):
                    yield Row(line, cells)
                line = first_line + reader.line_num
        except csv.Error:
            raise InputError(
                f"{self.place(line)} opens a quote that is never closed, or has a cell of over "
                f"{_MAX_CELL_CHARACTERS:,} characters. "
                "Mend the line, or copy the file again if it was cut short."
            ) from None

    def _read_lines(self, file: IO[str], size: int) -> str:
        text, rest = file.read(size), file.readline(_MAX_LINE_CHARACTERS)
        if len(rest) == _MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.name} has a line of over {_MAX_LINE_CHARACTERS:,} characters. Save it as a table."
            )
        text += rest
        return text if not text or text.endswith("\n") else text + "\n"

    def _is_note(self, row: Row) -> bool:
        return row.is_comment and len(row.cells) <= self._last

    def _checked(self, row: Row) -> Row:
        if self._takes_rest:
            return Row(row.line, [*row.cells[: self._last], ",".join(row.cells[self._last :])])
        unnamed = [p for p in row.filled - self._layout.columns.keys() if row.cells[p].strip()]
        if len(row.cells) <= self._last:
            fix = "If the file was cut short, copy it again; if the line is a note, delete it"
        elif unnamed:
            fix = f"Put text that contains {self.separator!r} in quotes, and give every column a name"
        else:
            return row
        raise InputError(
            f"{self.place(row.line)} has {len(row.cells)} cells, but the header names {len(self.columns)}. "
            f"{fix}. {self.options.option_name('separator')} and {self.options.option_name('header_row')} "
            "change how the file is split."
        )


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _close_quotes(text: str, file: IO[str]) -> str:
    """Read on to the end of a quoted cell that has line breaks, so that a block holds whole rows."""
    more: list[str] = []
    is_open, size = '"' in text and text.count('"') % 2 == 1, 0
    while is_open and size < _MAX_CELL_CHARACTERS and (line := file.readline(_MAX_CELL_CHARACTERS)):
        more.append(line)
        is_open ^= line.count('"') % 2 == 1
        size += len(line)
    return text + "".join(more) if more else text


def _row_starts(block: bytes, line_ends: NDArray[np.int64]) -> NDArray[np.int64]:
    """The lines, from 0, that start a row: those that are neither empty nor inside quotes."""
    starts = np.diff(line_ends, prepend=-1) > 1
    if b'"' in block:
        quotes = np.flatnonzero(np.frombuffer(block, np.uint8) == ord('"'))
        if len(quotes) % 2:
            return np.empty(0, np.int64)
        starts[1:] &= np.searchsorted(quotes, line_ends[:-1]) % 2 == 0
    return np.flatnonzero(starts)


def _find_separator(head: str) -> str:
    """The separator that splits the most rows into one same number of cells."""

    def agreement(separator: str) -> tuple[bool, int]:
        try:
            rows = [row for row in islice(_reader(io.StringIO(head), separator), SAMPLE_ROWS) if any(row)]
        except csv.Error:
            return False, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return 2 * widths.total() >= len(rows), max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    splits_most, n_rows = agreement(best)
    return best if n_rows and (splits_most or best in head.partition("\n")[0]) else ","
