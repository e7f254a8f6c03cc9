"""Zarr's sharding codec for uncompressed rows, read straight into the caller's memory.

Every pass over the instances goes through here. Zarr's own reader copies each chunk several times,
which costs more than the arithmetic of a pass.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from daskcaus.errors import StoreError

from .layout import GROWN, ArrayLayout
from .location import Location

_CRC_BYTES = 4
_CASTAGNOLI = 0x82F63B78


def checksum(data: bytes | NDArray, earlier: int = 0) -> int:
    """The CRC-32C of some bytes, continuing that of the ``earlier`` ones."""
    return google_crc32c.extend(earlier, data)


def joined_checksum(checksums: Iterable[int], n_bytes: int) -> int:
    """The CRC-32C of consecutive chunks of `n_bytes` each, from theirs alone, as in zlib's crc32_combine."""
    zeros = bytes(n_bytes)
    shift = checksum(zeros, 1 << 31) ^ checksum(zeros)  # x ** (8 * n_bytes), since the top bit is x ** 0
    joined = 0
    for product in checksums:
        term = shift
        for bit in range(31, -1, -1):
            product ^= term * (joined >> bit & 1)
            term = term >> 1 ^ _CASTAGNOLI * (term & 1)
        joined = product
    return joined


def encode_shard(layout: ArrayLayout, chunks: list[NDArray]) -> tuple[list[bytes | memoryview], list[int]]:
    """The parts of a shard's file, and the checksums of its chunks, which must be of full size."""
    checksums = [checksum(chunk) for chunk in chunks]
    parts: list[bytes | memoryview] = []
    for chunk, value in zip(chunks, checksums, strict=True):
        parts += [_bytes_of(chunk), value.to_bytes(_CRC_BYTES, "little")]
    return [*parts, _shard_index(layout, len(chunks))], checksums


@dataclass(frozen=True)
class ShardedRows:
    """Reads rows of a sharded array. It is small and picklable, so tasks can carry it."""

    location: Location
    layout: ArrayLayout
    checksums: dict[int, int]

    @property
    def rows_per_file(self) -> int:
        return self.layout.rows_per_file

    def narrowed(self, starts: NDArray, stops: NDArray) -> "ShardedRows":
        """A lighter copy that can read only these runs of rows."""
        filled = stops > starts
        first, last = starts[filled] // self.layout.chunk_rows, (stops[filled] - 1) // self.layout.chunk_rows
        spans = np.flatnonzero(last - first > 1)
        chunks = np.unique(np.concatenate([first, last, *(np.arange(first[i], last[i]) for i in spans)]))
        return replace(self, checksums={chunk: self.checksums[chunk] for chunk in chunks.tolist()})

    def read(self, start: int, stop: int) -> NDArray:
        """Consecutive rows."""
        size = self.layout.chunk_rows
        chunks = range(start // size, -(-stop // size)) if stop > start else range(0)
        buffer = np.empty((len(chunks), *self.layout.chunk_shape), self.layout.numpy_dtype)
        self._fill(buffer, list(chunks))
        return buffer.reshape(len(chunks) * size, *self.layout.shape[1:])[start % size :][: stop - start]

    def take(self, rows: NDArray) -> NDArray:
        """Any rows in any order, reading each chunk once and holding only a few at a time."""
        out = np.empty((len(rows), *self.layout.shape[1:]), self.layout.numpy_dtype)
        size, batch = self.layout.chunk_rows, 8
        order = np.argsort(rows, kind="stable")
        chunk_of, within = np.divmod(rows[order], size)
        firsts = np.flatnonzero(np.diff(chunk_of, prepend=-1))
        buffer = np.empty((min(batch, len(firsts)), *self.layout.chunk_shape), out.dtype)
        for first, stop in itertools.pairwise([*firsts[::batch], len(rows)]):
            chunks = chunk_of[firsts[np.searchsorted(firsts, first) :][:batch]]
            self._fill(buffer, chunks.tolist())
            places = np.searchsorted(chunks, chunk_of[first:stop]) * size + within[first:stop]
            out[order[first:stop]] = buffer.reshape(-1, *out.shape[1:]).take(places, axis=0)
        return out

    def is_in(self, key: str, file: int) -> bool:
        """Whether what lies at a key ends as that file of the array should."""
        last = min((file + 1) * (self.layout.chunks_per_shard or 1), self.layout.n_chunks) - 1
        buffer = np.empty((1, *self.layout.chunk_shape), self.layout.numpy_dtype)
        return self._read_file(key, [(0, last)], buffer)

    def _fill(self, buffer: NDArray, chunks: list[int]) -> None:
        per_file = self.layout.chunks_per_shard or 1
        for file, group in itertools.groupby(enumerate(chunks), lambda pair: pair[1] // per_file):
            wanted = list(group)
            key = self.layout.key(file)
            # A writer may be moving a grown file into place just now, or have died before it could.
            if not any(self._read_file(each, wanted, buffer) for each in (key, key + GROWN, key)):
                raise bad_chunk(self.location, self.layout, file)

    def _read_file(self, key: str, wanted: list[tuple[int, int]], buffer: NDArray) -> bool:
        """Put each wanted chunk in its slot of the buffer, and say whether all were intact."""
        layout = self.layout
        per_shard = layout.chunks_per_shard or 1
        stride = chunk_bytes(layout) + _CRC_BYTES
        n_stored = min(per_shard, layout.n_chunks - wanted[0][1] // per_shard * per_shard)
        expected_index = _shard_index(layout, n_stored)
        index = bytearray(len(expected_index))
        trailers = np.empty((len(wanted), 1), "<u4")
        ranges = []
        for (slot, chunk), trailer in zip(wanted, trailers, strict=True):
            offset = chunk % per_shard * stride
            ranges += [(offset, _bytes_of(buffer[slot])), (offset + stride - _CRC_BYTES, _bytes_of(trailer))]
        return (
            self.location.read_ranges(key, [*ranges, (n_stored * stride, memoryview(index))])
            and index == expected_index
            and all(
                checksum(buffer[slot]) == trailer[0] == self.checksums[chunk]
                for (slot, chunk), trailer in zip(wanted, trailers, strict=True)
            )
        )


class ChunkedRows(ShardedRows):
    """Reads rows of an array whose every chunk is a compressed file."""

    def _read_file(self, key: str, wanted: list[tuple[int, int]], buffer: NDArray) -> bool:
        ((slot, chunk),) = wanted
        file = self.location.read(key) or b""
        if (
            not file
            or not checksum(file[:-4]) == int.from_bytes(file[-4:], "little") == self.checksums[chunk]
        ):
            return False
        rows = self.layout.decode(chunk, file)
        buffer.reshape(len(buffer), -1)[slot, : rows.size] = rows.ravel()
        return True

    def whole(self) -> NDArray:
        layout = self.layout
        buffer = np.empty((layout.n_chunks, *layout.chunk_shape), layout.numpy_dtype)
        self._fill(buffer, list(range(layout.n_chunks)))
        return buffer.reshape(-1)[: math.prod(layout.shape)].reshape(layout.shape)


def stored_rows(location: Location, layout: ArrayLayout, checksums: list[int]) -> ShardedRows:
    variant = ShardedRows if layout.chunks_per_shard else ChunkedRows
    return variant(location, layout, dict(enumerate(checksums)))


def bad_chunk(location: Location, layout: ArrayLayout, file: int) -> StoreError:
    """The error for a chunk or shard that is not as it was written."""
    if not location.exists():
        return StoreError(
            f"Can't read the array '{layout.name}': {location} was moved or deleted, or this machine can't "
            "see it. On a cluster, keep stores where every worker can read them: a shared volume or S3."
        )
    state = "fails its checksum" if location.exists(layout.key(file)) else "is missing"
    return StoreError(
        f"The array '{layout.name}' of {location} is damaged: the chunk {layout.key(file)} {state}. "
        "If the store was overwritten since it was opened, open it again; otherwise restore or rewrite it."
    )


def chunk_bytes(layout: ArrayLayout) -> int:
    return int(np.prod(layout.chunk_shape)) * layout.numpy_dtype.itemsize


def _shard_index(layout: ArrayLayout, n_chunks: int) -> bytes:
    """An offset and a length for each chunk; all ones for those past the end of the array."""
    index = np.full((layout.chunks_per_shard or 1, 2), 2**64 - 1, "<u8")
    index[:n_chunks] = chunk_bytes(layout) + _CRC_BYTES
    index[:n_chunks, 0] *= np.arange(n_chunks, dtype="<u8")
    return index.tobytes() + checksum(index).to_bytes(_CRC_BYTES, "little")


def _bytes_of(array: NDArray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
