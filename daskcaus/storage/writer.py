"""Writing a store all or nothing, without the rename that S3 lacks.

Zarr can name a chunk ``c/0/0`` or ``c.0.0``. A new version of a store takes the spelling that the old
one does not use, so both lie side by side until one write, the manifest's, switches from old to new.
An array that only grows keeps its files but the last, whose successor is moved into place after the switch.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from daskcaus.errors import StoreError

from .appender import Appender, Extender, PartAppender, write_chunk
from .layout import GROWN, ArrayLayout, dtype_name, other_separator
from .location import Location, PathLike, already_exists, remove_if_empty
from .lock import LOCK_PREFIX, VOID_LOCK, WriterLock
from .manifest import MANIFEST, Manifest, describe_kind, read_manifest
from .shards import stored_rows

CHUNK_BYTES = 2**20
CHUNKS_PER_SHARD = 32

_NAME = r"\w[\w.-]*"
_ARRAY_FILE = re.compile(rf"(?P<array>{_NAME})/(c([./]\d+)*({re.escape(GROWN)})?|zarr\.json(\.partial)?)")
_OUR_METADATA = b'{"zarr_format": 3, "node_type": "array"'
# The lock of the enclosing `reserved` block, by its store's address.
_RESERVED: ContextVar[Mapping[str, WriterLock]] = ContextVar("reserved")


def rows_per_shard(row_bytes: int) -> int:
    return CHUNKS_PER_SHARD * _chunk_rows(row_bytes)


def _chunk_rows(row_bytes: int) -> int:
    return max(1, CHUNK_BYTES // max(1, row_bytes))


@dataclass(frozen=True)
class StoreFiles:
    """Writes chunks for as long as one writer holds the lock. A task can carry it."""

    location: Location
    lock_key: str
    separator: str = "/"
    in_use: Mapping[str, str] | None = None  # the separator of each array of any present store

    def layout(self, name: str, like: NDArray, sharded: bool) -> ArrayLayout:
        item_bytes = like.itemsize if like.dtype.kind in "biuf" else 16
        chunk_rows = _chunk_rows(math.prod(like.shape[1:]) * item_bytes)
        per_shard = CHUNKS_PER_SHARD if sharded else None
        taken = (self.in_use or {}).get(name)
        separator = other_separator(taken) if taken else self.separator
        return ArrayLayout(name, (0, *like.shape[1:]), dtype_name(like), chunk_rows, per_shard, separator)

    def part_appender(self, name: str, like: NDArray, first_row: int, *, sharded: bool) -> PartAppender:
        self.check_name(name)
        return PartAppender(self.layout(name, like, sharded), self.location, self.put, first_row)

    def put(self, key: str, *parts: bytes | memoryview) -> None:
        self.check_lock()
        # The old version is deleted after the switch, so the new one must survive a power cut by then.
        self.location.write(key, *parts, durable=self.in_use is not None)

    def check_lock(self) -> None:
        if not self.location.exists(self.lock_key):
            raise StoreError(
                f"Another writer took over {self.location}, or it was deleted. Nothing was saved."
            )

    def check_name(self, name: str) -> None:
        if not re.fullmatch(_NAME, name):
            raise ValueError(f"{name!r} can't name an array: use letters, digits, '_', '.' and '-'.")
        if self.in_use is not None and name not in self.in_use and self.is_foreign(name):
            raise StoreError(
                f"{self.location} has an array {name!r} that daskcaus didn't write, and the new contents "
                "need that name. Rename the array, or write elsewhere."
            )

    def is_foreign(self, name: str) -> bool:
        """Zarr describes an array before it writes a chunk, and in other words than we do."""
        metadata = self.location.read(f"{name}/zarr.json")
        return metadata is not None and not metadata.startswith(_OUR_METADATA)


class StoreWriter:
    """A context in which to write arrays. Unless `commit` is reached, nothing changes at the path."""

    def __init__(
        self, path: PathLike, *, kind: str, format_version: int, overwrite: bool = False, wait: bool = False
    ) -> None:
        self.location = Location(path)
        self._kind, self._format_version, self._overwrite = kind, format_version, overwrite
        self._wait = wait
        self._is_reserved = self.location.url in _RESERVED.get({})
        self.lock = _RESERVED.get()[self.location.url] if self._is_reserved else WriterLock(self.location)
        self._appenders: list[Appender] = []
        self._layouts: dict[str, ArrayLayout] = {}
        self._checksums: dict[str, list[int]] = {}
        self._started: set[str] = set()
        self._has_delegates = False

    def __enter__(self) -> Self:
        _replaceable(self.location, self._overwrite, self._kind)
        self._made_folders = self.location.missing_folders()
        try:
            self._has_unlisted_files = not self._is_reserved and self.lock.acquire(wait=self._wait)
            # Again, since another writer may have finished in between.
            self._previous = _replaceable(self.location, self._overwrite, self._kind)
        except BaseException:
            with suppress(StoreError):
                self._unlock(tidy=True)
            raise
        self._files = StoreFiles(self.location, self.lock.key)
        if self._previous:
            in_use = {name: each.separator for name, each in self._previous.layouts.items()}
            self._files = replace(
                self._files, separator=other_separator(self._previous.separator), in_use=in_use
            )
        if self._has_unlisted_files:
            with suppress(StoreError):  # only frees space early; leaving the context tidies again
                self._delete_leftovers()
        return self

    def __exit__(self, *failure: object) -> None:
        # Committed or not, the manifest now in place says what belongs. Failing to tidy loses no data.
        tidy = False
        try:
            with suppress(StoreError):
                if self.lock.is_held():
                    self._delete_leftovers()
                tidy = not self._has_delegates
        finally:
            with suppress(StoreError):
                self._unlock(tidy=tidy)

    def write(self, name: str, values: ArrayLike) -> None:
        """Store a whole array of numbers or text."""
        values = np.asarray(values)
        if values.ndim:
            self.appender(name, values).append(values)
            self._finish(self._appenders.pop())
        else:
            self._claim(name)
            layout = replace(self._files.layout(name, values, False), shape=(), chunk_rows=1)
            checksum = write_chunk(layout, layout.key(0), values.astype(layout.numpy_dtype), self._files.put)
            self._layouts[name] = layout
            self._checksums[name] = [checksum]

    def appender(self, name: str, like: NDArray, *, sharded: bool = False) -> Appender:
        """Start an empty array whose rows will have the shape and type of those in ``like``."""
        self._claim(name)
        layout = self._files.layout(name, like, sharded)
        self._appenders.append(Appender(layout, self.location, self._files.put))
        return self._appenders[-1]

    def extender(self, name: str) -> Appender:
        """Go on from the end of an array of the present store."""
        assert self._previous is not None
        layout = self._previous.layouts[name]
        stored = stored_rows(self.location, layout, self._previous.checksums[name])
        if len(layout.keys()) > 1:
            self._claim(name)
            self._appenders.append(Extender(stored, self._files.put))
        else:  # Its chunks may have been shrunk around it.
            nothing = np.empty(layout.shape, layout.numpy_dtype)
            rows = stored.read(0, layout.shape[0]) if layout.n_chunks else nothing
            self.appender(name, rows, sharded=bool(layout.chunks_per_shard)).append(rows)
        return self._appenders[-1]

    @contextmanager
    def delegated(self) -> Iterator[StoreFiles]:
        """Let tasks write files. After an exception some may go on, so the next writer tidies too."""
        self._has_unlisted_files = self._has_delegates = True
        yield self._files
        self._has_delegates = False

    def commit(self, attributes: Mapping[str, Any], format_version: int | None = None) -> None:
        """Make what was written the store. It may have turned out to need only an earlier format."""
        while self._appenders:
            self._finish(self._appenders.pop(0))
        manifest = Manifest(
            self._kind,
            format_version or self._format_version,
            self._files.separator,
            dict(attributes),
            self._layouts,
            self._checksums,
        )
        self._files.check_lock()
        if self._previous is None:
            self._describe_arrays(manifest)
        self.location.replace(MANIFEST, manifest.to_bytes(), durable=self._previous is not None)

    def _claim(self, name: str) -> None:
        self._files.check_name(name)
        self._started.add(name)

    def _finish(self, appender: Appender) -> None:
        appender.close()
        self._layouts[appender.layout.name] = appender.layout
        self._checksums[appender.layout.name] = appender.checksums

    def _describe_arrays(self, manifest: Manifest) -> None:
        """Give each array its own zarr.json, for tools that don't use the manifest's copy."""
        for name, layout in manifest.layouts.items():
            key, metadata = f"{name}/zarr.json", json.dumps(layout.metadata()).encode()
            if self.location.read(key) != metadata:
                self.location.replace(key, metadata)

    def _delete_leftovers(self) -> None:
        """Delete the files that we wrote and the manifest doesn't list. Anything else stays."""
        if not (self._started or self._has_unlisted_files):
            return
        manifest = read_manifest(self.location)
        present = set(self.location.keys())
        keep: set[str] = set()
        if manifest is not None:
            if self._has_unlisted_files or manifest != self._previous:
                self._describe_arrays(manifest)
            for name, layout in manifest.layouts.items():
                keep.update(layout.keys(), [f"{name}/zarr.json"])
                for number, key in enumerate(layout.keys()):
                    if key + GROWN in present:
                        rows = stored_rows(self.location, layout, manifest.checksums[name])
                        if rows.is_in(key + GROWN, number):
                            self.location.move(key + GROWN, key)
        files = list(filter(None, map(_ARRAY_FILE.fullmatch, present - keep)))
        ours = self._started.union(self._previous.layouts if self._previous else ())
        if self._has_unlisted_files:  # of a dead writer, or of tasks
            ours |= {name for name in {file["array"] for file in files} if not self._files.is_foreign(name)}
            self.location.delete(f"{MANIFEST}.partial")
        for file in files:
            if file["array"] in ours:
                self.location.delete(file[0])
        for name in ours:
            self.location.remove_empty_folders(name)

    def _unlock(self, *, tidy: bool) -> None:
        if not self._is_reserved:
            self.lock.release(tidy=tidy)
        elif not tidy:
            self.location.write(VOID_LOCK)
        remove_if_empty(self._made_folders)


def save_arrays(
    path: PathLike,
    *,
    kind: str,
    format_version: int,
    arrays: Mapping[str, ArrayLike],
    attributes: Mapping[str, Any],
    overwrite: bool = False,
) -> None:
    """Store arrays of numbers or text, and JSON attributes, all or nothing."""
    with StoreWriter(path, kind=kind, format_version=format_version, overwrite=overwrite) as writer:
        for name, values in arrays.items():
            writer.write(name, values)
        writer.commit(attributes)


def check_writable(path: PathLike, overwrite: bool = False, *, kind: str | None = None) -> None:
    """Raise now if saving there would be refused after a long computation."""
    previous = _replaceable(Location(path), overwrite, kind)
    with StoreWriter(path, kind=previous.kind if previous else "", format_version=0, overwrite=overwrite):
        pass


@contextmanager
def reserved(path: PathLike, overwrite: bool, *, kind: str) -> Iterator[None]:
    """Wait for a store's other writers, and then keep them out, so that it can be read, changed and saved."""
    if _replaceable(Location(path), overwrite, kind) is None:
        check_writable(path, overwrite, kind=kind)
        yield
        return
    with StoreWriter(path, kind=kind, format_version=0, overwrite=overwrite, wait=True) as holder:
        token = _RESERVED.set({holder.location.url: holder.lock})
        try:
            yield
        finally:
            _RESERVED.reset(token)


def _replaceable(location: Location, overwrite: bool, kind: str | None) -> Manifest | None:
    """The store that a write would replace, if any. Raises if the write is not allowed."""
    manifest = read_manifest(location)
    if manifest is None:
        names = [] if (is_file := location.is_file()) else location.names()
        unfinished = MANIFEST not in names and any(name.startswith(LOCK_PREFIX) for name in names)
        if is_file or (names and not unfinished):
            raise StoreError(
                f"{location} already exists and is not a daskcaus store, so it is never overwritten. "
                "Choose another path."
            )
    elif kind not in (None, manifest.kind):
        raise StoreError(
            f"{location} already exists and holds {describe_kind(manifest.kind)}, which is never overwritten "
            f"with {describe_kind(str(kind))}. Choose another path."
        )
    elif not overwrite:
        raise already_exists(location)
    return manifest
