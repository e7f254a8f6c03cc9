"""What every kind of table offers: its column names, its first rows, and its cells batch by batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.tables.names import option

SAMPLE_ROWS = 200
# For a table that is held whole. Tables of instances are streamed, and have no limit.
MAX_CELLS = 100_000_000


@dataclass(frozen=True)
class TableOptions:
    """The settings of `read_table` that say how a file is laid out. None means "see from the file"."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    prefix: str = ""  # a label table's own settings are called label_sheet and so on

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"{self.option_name('separator')} must be one character or 'tab', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError(
                f"{self.option_name('header_row')} counts from 1, and 0 means that there is no header."
            )

    def option_name(self, setting: str) -> str:
        return option(self.prefix + setting)


class Batch(NamedTuple):
    """Consecutive rows, and the line or row of the file at which each starts, counted from 1."""

    cells: pa.Table
    lines: NDArray[np.int64]

    def keep(self, mask: NDArray[np.bool_]) -> "Batch":
        return self if mask.all() else Batch(self.cells.filter(mask), self.lines[mask])


class TableReader(ABC):
    """An open table. Text cells come tidied, with nulls for the empty ones."""

    name: str
    columns: list[str]
    sample: Batch
    options = TableOptions()
    separator: str | None = None
    row_word = "row"
    categories: Mapping[str, pd.CategoricalDtype] = {}  # of the columns for which the file lists them
    grades: Mapping[
        str, Sequence[Any]
    ] = {}  # the levels of the ordered columns, whose cells come as plain text

    @abstractmethod
    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        """Yield all rows. The columns named in `numbers` may come as floats where that is quicker."""

    def parts(self) -> list[tuple[Callable[[], Iterator[Batch]], int]]:
        """If tasks can share the reading: for each, what yields its batches, and their number of rows."""
        return []

    def place(self, line: int, column: str | None = None) -> str:
        return f"{self.name}, {self.row_word} {line}" + ("" if column is None else f", column {column!r}")

    def exceeds(self, n_rows: int) -> bool:
        """Whether it has more rows than this, as far as can be told without parsing them."""
        return False

    def read(self) -> Batch:
        most = MAX_CELLS // max(1, len(self.columns))
        if self.exceeds(most):
            raise InputError(
                f"{self.name} has over {most:,} rows of {len(self.columns):,} columns, and the limit for a "
                f"table is {MAX_CELLS:,} cells. Save a random sample of its rows, or fewer columns."
            )
        batches = list(self.batches())
        if not any(len(batch.lines) for batch in batches):
            raise InputError(f"{self.name} has column names but no rows. Export it again with its data.")
        cells = pa.concat_tables([batch.cells for batch in batches], promote_options="permissive")
        return Batch(cells, np.concatenate([batch.lines for batch in batches]))


class MemoryTable(TableReader):
    """Cells that are already in memory."""

    def __init__(self, name: str, batch: Batch, row_word: str = "row") -> None:
        self.name, self.row_word, self._all = name, row_word, batch
        self.columns = batch.cells.column_names
        self.sample = Batch(batch.cells[:SAMPLE_ROWS], batch.lines[:SAMPLE_ROWS])

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        yield self._all
