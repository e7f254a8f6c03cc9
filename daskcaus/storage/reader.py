"""Opening a finished store. Every chunk read is checked against the manifest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskcaus.errors import StoreError

from .location import Location, PathLike
from .lock import LOCK_PREFIX
from .manifest import MANIFEST, Manifest, check_version, describe_kind, read_manifest
from .shards import ShardedRows, bad_chunk, checksum


class StoreReader:
    """The arrays of a store of a given kind, whose format is no newer than ``format_version``."""

    def __init__(self, path: PathLike, *, kind: str, format_version: int) -> None:
        self.location = Location(path)
        self.manifest = _require_manifest(self.location)
        if self.manifest.kind != kind:
            raise StoreError(f"{path} holds {describe_kind(self.manifest.kind)}, not {describe_kind(kind)}.")
        check_version(self.location, self.manifest.format_version, format_version)

    def read(self, name: str) -> NDArray:
        """A whole unsharded array. Text comes as an object array of str."""
        layout = self.manifest.layouts[name]
        chunks = ChunkedRows(self.location, layout, dict(enumerate(self.manifest.checksums[name])))
        if layout.n_chunks == 1:
            return chunks.chunk(0)
        out = np.empty(layout.shape, layout.numpy_dtype)
        for chunk in range(layout.n_chunks):
            out[chunk * layout.chunk_rows :][: layout.chunk_rows] = chunks.chunk(chunk)
        return out

    def rows(self, name: str) -> ShardedRows:
        """An array, to be read a few rows at a time."""
        layout = self.manifest.layouts[name]
        variant = ShardedRows if layout.chunks_per_shard else ChunkedRows
        return variant(self.location, layout, dict(enumerate(self.manifest.checksums[name])))


class ChunkedRows(ShardedRows):
    """Reads rows of an array whose every chunk is a compressed file."""

    def chunk(self, chunk: int) -> NDArray:
        file = self.location.read(self.layout.key(chunk))
        if file is None or not is_intact(file, self.checksums[chunk]):
            raise bad_chunk(self.location, self.layout, chunk)
        return self.layout.decode(chunk, file)

    def _fill(self, buffer: NDArray, chunks: list[int]) -> None:
        for slot, chunk in enumerate(chunks):
            rows = self.chunk(chunk)
            buffer[slot, : len(rows)] = rows


def is_intact(file: bytes, expected: int) -> bool:
    """Whether a chunk's file ends in the expected checksum, and its contents match it."""
    return checksum(file[:-4]) == int.from_bytes(file[-4:], "little") == expected


def load_arrays(
    path: PathLike, *, kind: str, format_version: int = 1
) -> tuple[dict[str, NDArray], dict[str, Any], int]:
    """Read what `save_arrays` wrote: the arrays, the attributes and the stored format version.

    ``format_version`` is the newest that the caller understands.
    """
    last_failure = None
    while True:
        store = StoreReader(path, kind=kind, format_version=format_version)
        try:
            arrays = {name: store.read(name) for name in store.manifest.layouts}
            return arrays, store.manifest.attributes, store.manifest.format_version
        except StoreError:
            # A save deletes the chunks that it replaces. Only a store that fails twice unchanged is damaged.
            failure = (store.manifest, store.location.modified(MANIFEST))
            if failure == last_failure:
                raise
            last_failure = failure


def stored_kind(path: PathLike) -> str | None:
    """What a path holds: "bags", "mimlcausal", "crosscat", or None if it is no store of ours.

    A store that is unfinished or damaged is an error, so that it is never taken for a folder of data.
    """
    location = Location(path)
    manifest = read_manifest(location)
    if manifest is None:
        _refuse_unfinished(location)
        return None
    return manifest.kind


def _require_manifest(location: Location) -> Manifest:
    manifest = read_manifest(location)
    if manifest is not None:
        return manifest
    _refuse_unfinished(location)
    if location.exists():
        raise StoreError(f"{location} is not a daskcaus store: it has no zarr.json written by daskcaus.")
    raise StoreError(f"{location} does not exist. Check the path.")


def _refuse_unfinished(location: Location) -> None:
    if any(name.startswith(LOCK_PREFIX) for name in location.names()):
        raise StoreError(
            f"{location} is unfinished: it is still being written, or its writer was interrupted. "
            "Wait, or write it again."
        )
