"""A table whose rows come from a parser of ours: C4.5 data and flat ARFF."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, TableOptions, TableReader
from daskcaus.tables.cells import tidy_column
from daskcaus.tables.layout import Row

_BATCH_CELLS = 1 << 20


class TextRows(TableReader):
    row_word = "line"
    options = TableOptions(decimal=".")

    def __init__(self, name: str, columns: list[str], rows: Callable[[], Iterator[Row]]) -> None:
        self.name, self.columns, self._rows = name, columns, rows
        self.sample = self._batch(list(islice(rows(), SAMPLE_ROWS)))

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        rows = self._rows()
        while some := list(islice(rows, 1 + _BATCH_CELLS // len(self.columns))):
            yield self._batch(some)

    def _batch(self, rows: list[Row]) -> Batch:
        width = len(self.columns)
        for row in rows:
            if len(row.cells) != width:
                raise InputError(
                    f"{self.place(row.line)} has {len(row.cells)} values, but {width} are declared. "
                    "Mend the line, or copy the file again if it was cut short."
                )
        by_column = [[row.cells[position] for row in rows] for position in range(width)]
        columns = [tidy_column(pa.array(cells, pa.string())) for cells in by_column]
        return Batch(pa.table(columns, names=self.columns), np.array([row.line for row in rows], np.int64))
