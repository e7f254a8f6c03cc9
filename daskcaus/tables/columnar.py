"""Tables whose columns have types of their own, and pandas and Dask DataFrames as such tables."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, TableOptions, TableReader
from daskcaus.tables.cells import is_text, tidy, tidy_column
from daskcaus.tables.layout import unique_names
from daskcaus.validation import quoted

BATCH_BYTES = 16 << 20


class TypedTable(TableReader):
    def __init__(self, name: str, options: TableOptions) -> None:
        self.name, self.options = name, options
        first = next((part for part in self._parts(SAMPLE_ROWS) if len(part)), None)
        if first is None:
            raise InputError(f"{name} has no rows.")
        self._stored_names = first.column_names
        self.columns = unique_names([tidy(column) for column in first.column_names], name)
        self.grades = {
            name: column.chunk(0).dictionary.to_pylist()
            for name, column in zip(self.columns, first.columns, strict=True)
            if pa.types.is_dictionary(column.type) and column.type.ordered
        }
        self.sample = self._batch(first, 1)
        n_rows = BATCH_BYTES * len(first) // max(first.nbytes, 64 * len(first))
        # Columns whose length is a power of two fight for the same cache lines when they become rows.
        self._batch_rows = n_rows // 32 * 32 + 16

    @abstractmethod
    def _parts(self, n_rows: int) -> Iterator[pa.Table]: ...

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        return self._batches_of(self._parts(self._batch_rows), 1)

    def _batches_of(self, parts: Iterator[pa.Table], line: int) -> Iterator[Batch]:
        for part in parts:
            if len(part):
                yield self._batch(part, line)
            line += len(part)

    def _batch(self, part: pa.Table, line: int) -> Batch:
        if (names := part.column_names) != self._stored_names:
            if odd := sorted(set(names) ^ set(self._stored_names)):
                raise InputError(
                    f"{self.place(line)} starts a part whose columns differ from the first's in "
                    f"{quoted(odd)}. Give every part the same columns."
                )
            part = part.select(self._stored_names)
        cells = part if self._stored_names == self.columns else part.rename_columns(self.columns)
        if any(pa.types.is_dictionary(kind) or is_text(kind) for kind in set(cells.schema.types)):
            cells = pa.table([_tidied(column) for column in cells.columns], names=self.columns)
        return Batch(cells, np.arange(line, line + len(part)))


def _tidied(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_dictionary(kind := column.type):
        column, kind = column.cast(kind.value_type), kind.value_type
    return tidy_column(column.cast(pa.string())) if is_text(kind) else column


def grades_of(dtypes: Any) -> dict[str, list[Any]]:
    """The levels of the ordered ones among the types of some columns, which are given by name."""
    ordered = {name: dtype for name, dtype in dtypes.items() if getattr(dtype, "ordered", False)}
    return {tidy(str(name)): dtype.categories.tolist() for name, dtype in ordered.items()}


def natural_order(name: str) -> tuple[list[Any], str]:
    """Sort part.2 before part.10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))], name


class FrameTable(TypedTable):
    """A pandas DataFrame, or a Dask DataFrame computed one partition at a time."""

    def __init__(self, frame: Any, name: str, options: TableOptions) -> None:
        self._frame = frame
        super().__init__(name, options)

    def _parts(self, n_rows: int) -> Iterator[pa.Table]:
        is_pandas = isinstance(self._frame, pd.DataFrame)
        for frame in [self._frame] if is_pandas else (part.compute() for part in self._frame.to_delayed()):
            for start in range(0, len(frame), n_rows):
                yield _to_arrow(frame.iloc[start : start + n_rows])


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    index = frame.index
    levels = [
        (f"__index_level_{level}__" if name is None else name, index.get_level_values(level))
        for level, name in enumerate(index.names)
        if name is None or name not in frame.columns
    ]
    names, columns = zip(*levels, *frame.items(), strict=True)
    return pa.table([to_array(column) for column in columns], names=[str(name) for name in names])


def to_array(column: pd.Series | pd.Index) -> pa.Array:
    if isinstance(getattr(column.dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
        return pa.array(pd.Categorical(column).rename_categories(str))  # Arrow can't decode such levels.
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        return pa.array(column.map(str).to_numpy(object), pa.string(), mask=np.asarray(column.isna()))
