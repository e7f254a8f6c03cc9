"""Arrays that grow by rows while a store is being written, in bounded memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .layout import GROWN, TEXT, ArrayLayout, dtype_name, other_separator
from .location import Location
from .shards import ShardedRows, checksum, chunk_bytes, encode_shard, joined_checksum


class MisplacedPart(Exception):
    """A part of an array lies at other rows, or has another type, than its writer was led to expect."""


class WrittenPart(NamedTuple):
    """Consecutive rows: those that end a file, those of whole files that are written, and the rest."""

    head: NDArray
    layout: ArrayLayout
    first_written: int
    checksums: list[int]
    tail: NDArray


class Appender:
    """Gathers rows, and writes each chunk or shard once, when it is full."""

    def __init__(self, layout: ArrayLayout, location: Location, write: Callable[..., None]) -> None:
        self.layout = layout
        self.checksums: list[int] = []
        self._location = location
        self._write = write
        self._free_separator = layout.separator  # under which no chunk of the present store lies
        self._n_files = 0
        self._n_waiting = 0
        self._waiting = np.empty((layout.rows_per_file, *layout.shape[1:]), layout.numpy_dtype)

    def append(self, rows: NDArray) -> None:
        while len(rows):
            part, rows = np.split(rows, [len(self._waiting) - self._n_waiting])
            self._waiting[self._n_waiting :][: len(part)] = part
            self._n_waiting += len(part)
            if self._n_waiting == len(self._waiting):
                self._flush()

    def adopt(self, part: WrittenPart) -> None:
        """Take in the rows that a `PartAppender` got, most of which may be in their files already."""
        self.append(part.head)
        if n_rows := part.layout.shape[0]:
            shape = self.layout.shape
            is_next = not self._n_waiting and shape[0] == part.first_written
            if not is_next or replace(part.layout, shape=shape) != self.layout:
                raise MisplacedPart
            self.checksums += part.checksums
            self._n_files += n_rows // self.layout.rows_per_file
            self.layout = replace(self.layout, shape=(shape[0] + n_rows, *shape[1:]))
        self.append(part.tail)

    def checksum(self) -> int:
        """Of all the rows so far, if they are sharded."""
        written = joined_checksum(self.checksums, chunk_bytes(self.layout))
        return checksum(self._waiting[: self._n_waiting], written)

    def convert(self, conversion: Callable[[NDArray], NDArray]) -> None:
        """Change the type of an unsharded array, when later rows don't fit the type of the earlier."""
        old, waiting = self.layout, conversion(self._waiting[: self._n_waiting])
        layout = replace(
            old, shape=(0, *old.shape[1:]), dtype=dtype_name(waiting), separator=self._free_separator
        )
        converted = Appender(layout, self._location, self._write)
        for chunk in range(self._n_files):
            converted.append(conversion(old.decode(chunk, self._location.read(self._key(chunk)) or b"")))
        converted.append(waiting)
        vars(self).update(vars(converted))

    def close(self) -> None:
        if self._n_waiting:
            if not self._n_files:  # A chunk is stored at full size, so shrink it around a small array.
                self.layout = replace(self.layout, chunk_rows=min(self.layout.chunk_rows, self._n_waiting))
            self._flush()

    def _key(self, file: int) -> str:
        return self.layout.key(file)

    def _flush(self) -> None:
        layout, n_rows = self.layout, self._n_waiting
        if layout.chunks_per_shard:
            padded = self._waiting[: -(-n_rows // layout.chunk_rows) * layout.chunk_rows]
            padded[n_rows:] = 0
            parts, checksums = encode_shard(layout, list(padded.reshape(-1, *layout.chunk_shape)))
            self._write(self._key(self._n_files), *parts)
            self.checksums += checksums
        elif self._waiting.size:
            self.checksums.append(
                write_chunk(layout, self._key(self._n_files), self._waiting[:n_rows], self._write)
            )
        self.layout = replace(layout, shape=(layout.shape[0] + n_rows, *layout.shape[1:]))
        self._n_files += 1
        self._n_waiting = 0


class PartAppender(Appender):
    """Gets the rows of an array from `first_row` on, and writes just the files that they fill."""

    def __init__(
        self, layout: ArrayLayout, location: Location, write: Callable[..., None], first_row: int
    ) -> None:
        super().__init__(layout, location, write)
        self._n_files = -(-first_row // layout.rows_per_file)
        self._first_written = self._n_files * layout.rows_per_file
        self._n_of_head = self._first_written - first_row
        self._head = [self._waiting[:0]]

    def append(self, rows: NDArray) -> None:
        head, rest = np.split(rows, [self._n_of_head])
        self._head.append(head.copy())
        self._n_of_head -= len(head)
        super().append(rest)

    def convert(self, conversion: Callable[[NDArray], NDArray]) -> None:
        raise MisplacedPart

    def written(self) -> WrittenPart:
        tail = self._waiting[: self._n_waiting].copy()
        return WrittenPart(np.concatenate(self._head), self.layout, self._first_written, self.checksums, tail)


class Extender(Appender):
    """Goes on from the end of a stored array, and leaves each of its files as it is."""

    def __init__(self, stored: ShardedRows, write: Callable[..., None]) -> None:
        layout = stored.layout
        self._last_file = layout.shape[0] // layout.rows_per_file
        n_kept = self._last_file * layout.rows_per_file
        super().__init__(replace(layout, shape=(n_kept, *layout.shape[1:])), stored.location, write)
        self._free_separator = other_separator(layout.separator)
        self._n_files = self._last_file
        self.checksums = list(stored.checksums.values())[: n_kept // layout.chunk_rows]
        self.append(stored.read(n_kept, layout.shape[0]))

    def _key(self, file: int) -> str:
        is_in_use = file == self._last_file and self.layout.separator != self._free_separator
        return self.layout.key(file) + GROWN * is_in_use


def write_chunk(layout: ArrayLayout, key: str, rows: NDArray, write: Callable[..., None]) -> int:
    """Write one unsharded chunk and return its checksum."""
    if layout.dtype == TEXT and not all(isinstance(value, str) for value in rows.flat):
        raise TypeError(f"The object array '{layout.name}' must hold nothing but str.")
    file = layout.encode(rows)
    write(key, file)
    return int.from_bytes(file[-4:], "little")
