"""A folder on disk or a prefix on S3, with the few file operations that stores need."""

import errno
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from daskcaus.errors import DaskcausError, StoreError

PathLike = str | os.PathLike[str]

_REQUEST_BYTES = 8 * 2**20


class Location:
    """Where a store lives. It pickles as its address alone, so credentials never enter a task graph."""

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise StoreError(f"Expected the path of a store or an s3:// address, but got {path!r}.")
        self.name = os.fspath(path)
        address = self.name.removeprefix("file://")
        self.is_local = "://" not in address
        # Absolute, because workers may run in another folder.
        self.url = str(Path(address).expanduser().resolve()) if self.is_local else address.rstrip("/")

    def __str__(self) -> str:
        return self.name

    @property
    def _fs(self) -> Any:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file")
        try:
            return fsspec.url_to_fs(self.url, use_listings_cache=False)[0]
        except ImportError as error:
            raise StoreError(f"Can't open {self}: {error}. For S3, install daskcaus's s3 extra.") from error

    def _path(self, key: str) -> str:
        return f"{self.url}/{key}" if key else self.url

    @contextmanager
    def _as_store_error(self, action: str) -> Iterator[None]:
        try:
            yield
        except DaskcausError:
            raise
        except Exception as error:  # S3 clients raise types of their own, which are not OSErrors
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError(
                    f"Can't write {self}: the disk is full. Free some space or write elsewhere; "
                    "what was stored before is unchanged."
                ) from error
            raise StoreError(f"Can't {action} {self}: {getattr(error, 'strerror', None) or error}") from error

    def exists(self, key: str = "") -> bool:
        with self._as_store_error("read"), suppress(FileNotFoundError, NotADirectoryError):
            return bool(self._fs.info(self._path(key)))
        return False

    def is_file(self) -> bool:
        with self._as_store_error("read"):
            return self._fs.isfile(self.url)

    def names(self) -> list[str]:
        """The files and folders directly inside."""
        with self._as_store_error("read"), suppress(FileNotFoundError, NotADirectoryError):
            paths = self._fs.ls(self.url, detail=False)
            root = self._fs._strip_protocol(self.url)
            return [name for path in paths if (name := path[len(root) :].strip("/"))]
        return []

    def keys(self) -> list[str]:
        """Every file inside, at any depth."""
        with self._as_store_error("read"):
            root = self._fs._strip_protocol(self.url)
            return [path[len(root) + 1 :] for path in self._fs.find(self.url)]

    def modified(self, key: str) -> float | None:
        """When a file was last written, in seconds on the file server's clock; None if it is gone."""
        with self._as_store_error("read"), suppress(FileNotFoundError):
            return self._fs.modified(self._path(key)).timestamp()
        return None

    def read(self, key: str) -> bytes | None:
        with self._as_store_error("read"), suppress(FileNotFoundError, NotADirectoryError):
            return self._fs.cat_file(self._path(key))
        return None

    def read_ranges(self, key: str, ranges: Sequence[tuple[int, memoryview]]) -> bool:
        """Fill each buffer from its offset in a file. False if the file is missing or too short."""
        with self._as_store_error("read"), suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                with Path(self._path(key)).open("rb") as file:
                    for offset, buffer in ranges:
                        file.seek(offset)
                        if file.readinto(buffer) != len(buffer):
                            return False
                return True
            return self._fetch_ranges(self._path(key), ranges)
        return False

    def _fetch_ranges(self, path: str, ranges: Sequence[tuple[int, memoryview]]) -> bool:
        """Ask for adjacent ranges together, since each request costs a round trip."""
        spans: list[list[int]] = []
        for offset, buffer in ranges:
            if spans and spans[-1][1] == offset and offset - spans[-1][0] < _REQUEST_BYTES:
                spans[-1][1] += len(buffer)
            else:
                spans.append([offset, offset + len(buffer)])
        starts, stops = map(list, zip(*spans, strict=True))
        if self._fs.size(path) < max(stops):
            return False
        parts = self._fs.cat_ranges([path] * len(spans), starts, stops)
        for part in parts:
            if isinstance(part, Exception):
                raise part
        fetched = io.BytesIO(b"".join(parts))
        return all(fetched.readinto(buffer) == len(buffer) for _, buffer in ranges)

    def write(self, key: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        """Write a file. A durable one has reached the disk on return, as any S3 object has."""
        if self.is_local:
            self._write_local(Path(self._path(key)), parts, durable)
            return
        with self._as_store_error("write"):
            self._fs.pipe_file(self._path(key), b"".join(parts))

    def _write_local(self, path: Path, parts: Iterable[bytes | memoryview], durable: bool) -> None:
        with self._as_store_error("write"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(parts)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())

    def replace(self, key: str, data: bytes, *, durable: bool = False) -> None:
        """Write a file so that readers see either the old one or the whole new one."""
        if not self.is_local:
            self.write(key, data)
            return
        partial = Path(f"{self._path(key)}.partial")
        try:
            self._write_local(partial, [data], durable)
            with self._as_store_error("write"):
                partial.replace(self._path(key))
        finally:
            with suppress(OSError):
                partial.unlink()

    def move(self, key: str, to: str) -> None:
        with self._as_store_error("write"):
            self._fs.mv(self._path(key), self._path(to))

    def delete(self, key: str) -> None:
        with self._as_store_error("write"), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(key))

    def remove_empty_folders(self, key: str = "") -> None:
        if self.is_local:
            remove_if_empty(Path(folder) for folder, _, _ in os.walk(self._path(key), topdown=False))

    def missing_folders(self) -> list[Path]:
        """The folders that a first write would create, innermost first."""
        with self._as_store_error("read"):
            path = Path(self.url)
            return [folder for folder in (path, *path.parents) if self.is_local and not folder.exists()]


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def already_exists(location: Location) -> StoreError:
    return StoreError(
        f"{location} already exists. Write elsewhere, or replace it with overwrite=True (--overwrite)."
    )


def check_file_writable(path: PathLike, overwrite: bool = False) -> None:
    """Raise now if `write_file` would refuse the path after a long computation."""
    location = Location(path)
    if location.exists() and not location.is_file():
        raise StoreError(f"{location} is a folder or a device. Name a file to write.")
    if location.exists() and not overwrite:
        raise already_exists(location)


def write_file(path: PathLike, data: bytes, overwrite: bool = False) -> None:
    check_file_writable(path, overwrite)
    Location(path).replace("", data)
