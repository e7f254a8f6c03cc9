"""How one array is laid out in files, and the Zarr metadata that says so."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

TEXT = "string"
# Ends the name of a file that has grown, until a manifest that lists its new rows is in place.
GROWN = ".grown"


@dataclass(frozen=True)
class ArrayLayout:
    """An array cut into chunks along its first axis.

    With ``chunks_per_shard``, chunks are uncompressed and grouped into shards, to be read at the
    speed of the disk. Without it, each chunk is one compressed file.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    chunk_rows: int
    chunks_per_shard: int | None
    separator: str

    @property
    def numpy_dtype(self) -> np.dtype:
        return np.dtype(object) if self.dtype == TEXT else np.dtype(self.dtype).newbyteorder("<")

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return (self.chunk_rows, *(max(n, 1) for n in self.shape[1:])) if self.shape else ()

    @property
    def n_chunks(self) -> int:
        if 0 in self.shape:
            return 0
        return -(-self.shape[0] // self.chunk_rows) if self.shape else 1

    @property
    def rows_per_file(self) -> int:
        return self.chunk_rows * (self.chunks_per_shard or 1)

    def key(self, file: int) -> str:
        """The path, inside the store, of a chunk or shard."""
        position = [file, *[0] * (len(self.shape) - 1)] if self.shape else []
        return f"{self.name}/" + self.separator.join(["c", *map(str, position)])

    def keys(self) -> list[str]:
        return [self.key(file) for file in range(-(-self.n_chunks // (self.chunks_per_shard or 1)))]

    def metadata(self) -> dict[str, Any]:
        """The array's ``zarr.json``."""
        raw = {"name": "bytes", "configuration": {"endian": "little"}}
        crc32c = {"name": "crc32c"}
        file_shape = list(self.chunk_shape)
        if self.chunks_per_shard:
            file_shape[0] *= self.chunks_per_shard
            sharding = {
                "chunk_shape": list(self.chunk_shape),
                "codecs": [raw, crc32c],
                "index_codecs": [raw, crc32c],
                "index_location": "end",
            }
            codecs: list[Any] = [{"name": "sharding_indexed", "configuration": sharding}]
        else:
            serializer = {"name": "vlen-utf8", "configuration": {}} if self.dtype == TEXT else raw
            codecs = [serializer, {"name": "zstd", "configuration": {"level": 1, "checksum": False}}, crc32c]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": file_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": self.separator}},
            "fill_value": {"O": "", "f": "NaN", "b": False}.get(self.numpy_dtype.kind, 0),
            "codecs": codecs,
            "attributes": {},
        }

    def encode(self, rows: NDArray) -> bytes:
        """The file of one unsharded chunk."""
        files: dict[str, Any] = {}
        array, key = self._one_chunk(files, rows.shape)
        array[...] = rows
        return files[key].to_bytes()

    def decode(self, chunk: int, file: bytes) -> NDArray:
        """The rows of one unsharded chunk."""
        from zarr.core.buffer.cpu import Buffer

        n_rows = [min(self.chunk_rows, n - chunk * self.chunk_rows) for n in self.shape[:1]]
        files: dict[str, Any] = {}
        array, key = self._one_chunk(files, (*n_rows, *self.shape[1:]))
        files[key] = Buffer.from_bytes(file)
        return np.asarray(array[...]).astype(self.numpy_dtype, copy=False)

    def _one_chunk(self, files: dict[str, Any], shape: tuple[int, ...]) -> tuple[Any, str]:
        """Zarr codes chunks in memory, so that we decide when files appear and notice missing ones."""
        import zarr
        from zarr.storage import MemoryStore, StorePath

        layout = replace(self, shape=shape)
        path = StorePath(MemoryStore(files), self.name)
        metadata: Any = layout.metadata()
        array = zarr.AsyncArray(metadata, path, config={"write_empty_chunks": True})
        return zarr.Array(array), layout.key(0)


def other_separator(separator: str) -> str:
    return "." if separator == "/" else "/"


def dtype_name(values: NDArray) -> str:
    """The Zarr name of an array's type."""
    if values.dtype.kind in "OUT":
        return TEXT
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Only numbers and text can be stored, not {values.dtype}.")
    return values.dtype.name
