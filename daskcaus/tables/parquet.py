"""Parquet: one file, or a folder of parts as Dask and Spark write them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.archive import AbstractArchiveFileSystem

from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableOptions
from daskcaus.tables.columnar import TypedTable, natural_order
from daskcaus.tables.files import LARGE_REQUEST_BYTES, entry_type, files_below, in_ranges, locate

_FEWEST_PARTS = 8
_BATCHES_PER_PART = (2, 16)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Such a table keeps its deleted and superseded rows among its parts, and only its log says which they are.
_LOGS = {"Delta Lake": r"/_delta_log/", "Hudi": r"/\.hoodie/", "Iceberg": r"/metadata/.*\.metadata\.json$"}


class ParquetTable(TypedTable):
    def __init__(self, name: str, options: TableOptions) -> None:
        if (found := entry_type(name)) is None:
            raise InputError(f"{name} does not exist. Check the path.")
        self._filesystem, self._root = locate(name)
        self._paths = parquet_parts(name) if found == "directory" else [self._root]
        self._first_remote: IO[bytes] | None = None
        super().__init__(name, options)

    def exceeds(self, n_rows: int) -> bool:
        for path in self._paths:
            with self._opened(path) as parquet:
                if (n_rows := n_rows - parquet.metadata.num_rows) < 0:
                    return True
        return False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first_remote": None, "_paths": []}  # A task is told its own files.

    def parts(self) -> list[tuple[Callable[[], Iterator[Batch]], int]]:
        if isinstance(self._filesystem, AbstractArchiveFileSystem):
            return []
        groups = []
        for path in self._paths:
            with self._opened(path) as parquet:
                groups += [(path, number, size) for number, size in enumerate(_group_sizes(parquet))]
        frame = pd.DataFrame(groups, columns=["path", "number", "size"])
        starts = frame["size"].cumsum() - frame["size"]
        n_batches = np.clip(frame["size"].sum() // self._batch_rows // _FEWEST_PARTS, *_BATCHES_PER_PART)
        parts: list[tuple[Callable[[], Iterator[Batch]], int]] = []
        for _, own in frame.groupby(starts // (n_batches * self._batch_rows)):
            numbers = {str(path): each.tolist() for path, each in own.groupby("path", sort=False)["number"]}
            line = int(starts[own.index[0]]) + 1
            parts.append((partial(self._batches_in, numbers, line), int(own["size"].sum())))
        return parts

    def _batches_in(self, row_groups: dict[str, list[int]], line: int) -> Iterator[Batch]:
        tables = (self._tables(path, self._batch_rows, numbers) for path, numbers in row_groups.items())
        return self._batches_of(chain.from_iterable(tables), line)

    def _parts(self, n_rows: int) -> Iterator[pa.Table]:
        return chain.from_iterable(self._tables(path, n_rows) for path in self._paths)

    def _tables(self, path: str, n_rows: int, row_groups: list[int] | None = None) -> Iterator[pa.Table]:
        # Folder names such as slide=007 are columns, and stay text so that ids keep their zeros.
        partitions = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path.removeprefix(self._root))
        with self._opened(path, is_shared=row_groups is not None) as parquet:
            start = sum(_group_sizes(parquet)[: row_groups[0]]) if row_groups else 0
            indexes = _range_indexes(parquet)
            for batch in parquet.iter_batches(n_rows, row_groups, use_threads=row_groups is None):
                for index in indexes:
                    numbers = index["start"] + index["step"] * np.arange(start, start + len(batch))
                    batch = batch.append_column(str(index["name"]), pa.array(numbers))
                for name, value in partitions:
                    cell = pa.scalar(None if value == _NULL_PARTITION else unquote(value), pa.string())
                    batch = batch.append_column(name, pa.repeat(cell, len(batch)))
                start += len(batch)
                yield pa.table(batch)

    @contextmanager
    def _opened(self, path: str, is_shared: bool = False) -> Iterator[pq.ParquetFile]:
        """A remote file is fetched into a scratch file. The first stays open, unless tasks share it."""
        try:
            options = in_ranges(self.name, "mmap", LARGE_REQUEST_BYTES)
            is_kept = bool(options) and not is_shared and path == self._paths[0]
            file = (is_kept and self._first_remote) or self._filesystem.open(path, **options)
            try:
                yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            finally:
                if is_kept:
                    self._first_remote = file
                else:
                    file.close()
        except (pa.ArrowException, OSError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{path} can't be read as Parquet; it may be cut short. {reason}") from error


def _group_sizes(parquet: pq.ParquetFile) -> list[int]:
    metadata = parquet.metadata
    return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]


def _range_indexes(parquet: pq.ParquetFile) -> list[dict[str, Any]]:
    """pandas stores a named index of evenly spaced integers, such as ids, in the metadata alone."""
    schema = parquet.schema_arrow
    return [
        index
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict)
        and index["name"] not in (None, *schema.names)
        and len(range(index["start"], index["stop"], index["step"])) == parquet.metadata.num_rows
    ]


def parquet_parts(folder: str) -> list[str]:
    root = locate(folder)[1]
    inner = {path: path.removeprefix(root) for path in files_below(folder)}
    for kind, pattern in _LOGS.items():
        if any(re.search(pattern, name) for name in inner.values()):
            raise InputError(
                f"{folder} is a table of {kind}, whose files hold old rows too. Export it as plain Parquet."
            )
    visible = [path for path, name in inner.items() if not re.search(r"/[._]", name)]
    return sorted((path for path in visible if path.lower().endswith((".parquet", ".pq"))), key=natural_order)
