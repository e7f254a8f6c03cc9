"""Arrays that grow by rows while a store is being written, in bounded memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .layout import TEXT, ArrayLayout, dtype_name
from .location import Location
from .shards import encode_shard


class Appender:
    """Gathers rows, and writes each chunk or shard once, when it is full."""

    def __init__(self, layout: ArrayLayout, location: Location, write: Callable[..., None]) -> None:
        self.layout = layout
        self.checksums: list[int] = []
        self._location = location
        self._write = write
        self._n_files = 0
        self._n_waiting = 0
        n_rows = layout.chunk_rows * (layout.chunks_per_shard or 1)
        self._waiting = np.empty((n_rows, *layout.shape[1:]), layout.numpy_dtype)

    def append(self, rows: NDArray) -> None:
        while len(rows):
            part, rows = np.split(rows, [len(self._waiting) - self._n_waiting])
            self._waiting[self._n_waiting :][: len(part)] = part
            self._n_waiting += len(part)
            if self._n_waiting == len(self._waiting):
                self._flush()

    def convert(self, conversion: Callable[[NDArray], NDArray]) -> None:
        """Change the type of an unsharded array, when later rows don't fit the type of the earlier."""
        old, waiting = self.layout, conversion(self._waiting[: self._n_waiting])
        layout = replace(old, shape=(0, *old.shape[1:]), dtype=dtype_name(waiting))
        converted = Appender(layout, self._location, self._write)
        for chunk in range(self._n_files):
            converted.append(conversion(old.decode(chunk, self._location.read(old.key(chunk)) or b"")))
        converted.append(waiting)
        vars(self).update(vars(converted))

    def close(self) -> None:
        if self._n_waiting:
            if not self._n_files:  # A chunk is stored at full size, so shrink it around a small array.
                self.layout = replace(self.layout, chunk_rows=min(self.layout.chunk_rows, self._n_waiting))
            self._flush()

    def _flush(self) -> None:
        layout, n_rows = self.layout, self._n_waiting
        if layout.chunks_per_shard:
            padded = self._waiting[: -(-n_rows // layout.chunk_rows) * layout.chunk_rows]
            padded[n_rows:] = 0
            parts, checksums = encode_shard(layout, list(padded.reshape(-1, *layout.chunk_shape)))
            self._write(layout.key(self._n_files), *parts)
            self.checksums += checksums
        elif self._waiting.size:
            self.checksums.append(write_chunk(layout, self._n_files, self._waiting[:n_rows], self._write))
        self.layout = replace(layout, shape=(layout.shape[0] + n_rows, *layout.shape[1:]))
        self._n_files += 1
        self._n_waiting = 0


def write_chunk(layout: ArrayLayout, chunk: int, rows: NDArray, write: Callable[..., None]) -> int:
    """Write one unsharded chunk and return its checksum."""
    if layout.dtype == TEXT and not all(isinstance(value, str) for value in rows.flat):
        raise TypeError(f"The object array '{layout.name}' must hold nothing but str.")
    file = layout.encode(rows)
    write(layout.key(chunk), file)
    return int.from_bytes(file[-4:], "little")
