"""Opening a local file or a URL, with errors that name it."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Any

import fsspec

from daskcaus.errors import DaskcausError, InputError
from daskcaus.tables.names import option

_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def suffix_of(path: str) -> str:
    """The extension in lower case, looking past that of a compressed file."""
    name = PurePath(path.lower())
    return (name.with_suffix("") if name.suffix in (".gz", ".bz2", ".xz", ".zip") else name).suffix


def locate(path: str) -> tuple[fsspec.AbstractFileSystem, str]:
    try:
        return fsspec.url_to_fs(path, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{path} can't be reached: {error}") from error


def entry_type(path: str) -> str | None:
    """What is at a path: "file", "directory", or None for nothing."""
    filesystem, location = locate(path)
    try:
        return "directory" if filesystem.info(location)["type"] == "directory" else "file"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Exception as error:  # S3 clients have types of their own for missing keys and dead endpoints.
        raise InputError(f"{path} can't be reached: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def open_bytes(path: str) -> Iterator[IO[Any]]:
    filesystem, location = locate(path)
    try:
        with filesystem.open(location, "rb", compression=fsspec.utils.infer_compression(path)) as file:
            yield file
    except DaskcausError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error


@contextmanager
def open_text(path: str, encoding: str | None) -> Iterator[IO[str]]:
    """Lines end in a line feed, whatever the file has."""
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding=encoding or "utf-8-sig")
        except LookupError:
            raise InputError(f"{option('encoding')} names no known encoding: {encoding!r}.") from None
        try:
            yield text
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with "
                f"{option('encoding')}: Excel on Windows writes cp1252 or utf-16."
            ) from error
