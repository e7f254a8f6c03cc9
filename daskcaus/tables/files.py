"""Opening a local file, a URL or an archive's member (``data.zip/labels.csv``), with errors that name it."""

import gzip
import io
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskcaus.errors import DaskcausError, InputError
from daskcaus.tables.names import option
from daskcaus.validation import quoted

_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".names", ".arff")
_COMPRESSIONS = (".gz", ".bz2", ".xz")
# A request to S3 for a file's header, and one for a file that will be read to its end.
SMALL_REQUEST_BYTES = 256 << 10
LARGE_REQUEST_BYTES = 8 << 20
_ARCHIVE = r".*?\.(?:zip|tgz|tar(?:\.gz|\.bz2|\.xz)?)"
_HIDDEN = re.compile(r"(^|/)(\.[^/]|__MACOSX/)")  # files that an operating system adds


def is_compressed(path: str) -> bool:
    return path.lower().endswith(_COMPRESSIONS)


def suffix_of(path: str) -> str:
    """The extension in lower case, looking past that of a compressed file."""
    return _stem_and_suffix(path)[1].lower()


def stem_of(path: str) -> str:
    """The file's name without `suffix_of` and what follows it."""
    return _stem_and_suffix(path)[0]


def _stem_and_suffix(path: str) -> tuple[str, str]:
    """As pathlib has them, which would take most of the time of listing a folder of many files."""
    name = os.path.basename(path.rstrip("/"))  # noqa: PTH119
    name = name.rpartition(".")[0] if is_compressed(name) else name
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if stem and suffix else (name, "")


def locate(path: str) -> tuple[fsspec.AbstractFileSystem, str]:
    member = re.fullmatch(f"({_ARCHIVE})/(.+)", path, re.IGNORECASE)
    if member and entry_type(member[1]) == "file":
        return _open_archive(member[1]), member[2]
    try:
        return fsspec.url_to_fs(path, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{path} can't be reached: {error}") from error


def absolute(path: str) -> str:
    """A path that means the same on workers, whatever their working folder."""
    filesystem, location = locate(path)
    return filesystem.unstrip_protocol(location) if "://" in path else location


def entry_type(path: str) -> str | None:
    """What is at a path: "file", "directory", or None for nothing."""
    filesystem, location = locate(path)
    try:
        return "directory" if filesystem.info(location)["type"] == "directory" else "file"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Exception as error:  # S3 clients have types of their own for missing keys and dead endpoints.
        raise InputError(f"{path} can't be reached: {getattr(error, 'strerror', None) or error}.") from error


def unpacked(path: str) -> str:
    """The path itself or, for an archive, that of the one file in it."""
    if not re.fullmatch(_ARCHIVE, path, re.IGNORECASE) or entry_type(path) != "file":
        return path
    names = [name for name in _open_archive(path).find("") if not _HIDDEN.search(name)]
    if not names:
        raise InputError(f"{path} is an empty archive. Export it again.")
    if len(names) > 1:
        raise InputError(
            f"{path} holds {len(names):,} files: {quoted(names, 10)}. Name one, as in {path}/{names[0]}, "
            "or unpack it."
        )
    return f"{path}/{names[0]}"


def files_below(path: str) -> list[str]:
    """Every file in a folder, at any depth and behind links, as `locate`'s file system names it."""
    filesystem, root = locate(path)
    if not isinstance(filesystem, LocalFileSystem):
        return filesystem.find(root)
    files: list[str] = []
    for folder, inner, names in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {each.resolve() for each in (here, *here.parents)}
        inner[:] = [name for name in inner if (here / name).resolve() not in above]  # or it would loop
        prefix = here.as_posix().rstrip("/")
        files += [f"{prefix}/{name}" for name in names]
    return files


def file_names(folder: str) -> list[str]:
    """The names of the files directly in a folder."""
    filesystem, root = locate(folder)
    if isinstance(filesystem, LocalFileSystem):  # fsspec would ask for each file's size and times.
        return next(os.walk(root), ("", [], []))[2]
    return [path.rpartition("/")[2] for path in filesystem.find(root, maxdepth=1)]


def in_ranges(path: str, cache: str, request_bytes: int = SMALL_REQUEST_BYTES) -> dict[str, Any]:
    """Options for opening a file of which only parts are read. S3's default would fetch 50 MB for each."""
    if "://" not in path or is_compressed(path):
        return {}
    return {"cache_type": cache, "block_size": request_bytes}


@contextmanager
def open_bytes(path: str, **options: Any) -> Iterator[IO[Any]]:
    filesystem, location = locate(path)
    compression = fsspec.utils.infer_compression(path)
    try:
        with filesystem.open(location, "rb", compression=compression, **options) as file:
            yield file
    except DaskcausError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error


def decompressed(path: str) -> IO[bytes]:
    """A scratch copy of a compressed file, in which a step back doesn't mean starting again."""
    scratch = tempfile.TemporaryFile(prefix="daskcaus-")  # noqa: SIM115
    with open_bytes(path) as stream:
        shutil.copyfileobj(stream, scratch)
    scratch.seek(0)
    return scratch


def open_hdf5(path: str, stream: IO[bytes]) -> Any:
    """The HDF5 file in `stream`. A plain local one is opened by its name."""
    import h5py

    filesystem, location = locate(path)
    is_plain = isinstance(filesystem, LocalFileSystem) and not is_compressed(path)
    try:
        return h5py.File(location if is_plain else stream, "r", locking=False)
    except OSError:  # HDF5 refuses a name that this process has open with other settings.
        return h5py.File(stream, "r")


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
            if (suffix := suffix_of(path)) not in _TEXT_SUFFIXES:
                raise InputError(
                    f"{path}: {suffix} is not a format that daskcaus reads. Save it as CSV or Parquet or, "
                    f"if it is text, name its encoding with {option('encoding')}."
                ) from error
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with "
                f"{option('encoding')}: Excel on Windows writes cp1252 or utf-16."
            ) from error


def _open_archive(path: str) -> fsspec.AbstractFileSystem:
    filesystem, location = fsspec.url_to_fs(path, use_listings_cache=False)
    try:
        if path.lower().endswith(".zip"):
            return fsspec.filesystem("zip", fo=filesystem.open(location))
        compression = fsspec.utils.infer_compression(re.sub(r"(?i)\.tgz$", ".gz", path))
        return fsspec.filesystem("tar", fo=filesystem.open(location), compression=compression)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
