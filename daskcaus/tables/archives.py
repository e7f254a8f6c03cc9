"""Zip and tar archives, in which ``archive.zip/labels.csv`` names one file."""

import re
import tarfile
import zipfile

import fsspec

from daskcaus.errors import InputError

_ARCHIVE = r".*?\.(?:zip|tgz|tar(?:\.gz|\.bz2|\.xz)?)"
_HIDDEN = re.compile(r"(^|/)(\.[^/]|__MACOSX/)")


def is_archive(path: str) -> bool:
    return re.fullmatch(_ARCHIVE, path, re.IGNORECASE) is not None


def split_member(path: str) -> tuple[str, str] | None:
    """What would be the archive and the name within it, if the path has that form."""
    found = re.fullmatch(f"({_ARCHIVE})/(.+)", path, re.IGNORECASE)
    return (found[1], found[2]) if found else None


def open_archive(path: str) -> fsspec.AbstractFileSystem:
    filesystem, location = fsspec.url_to_fs(path, use_listings_cache=False)
    try:
        if path.lower().endswith(".zip"):
            return fsspec.filesystem("zip", fo=filesystem.open(location))
        compression = fsspec.utils.infer_compression(re.sub(r"(?i)\.tgz$", ".gz", path))
        return fsspec.filesystem("tar", fo=filesystem.open(location), compression=compression)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def members(path: str) -> list[str]:
    """The archive's files, less those that an operating system adds."""
    return [name for name in open_archive(path).find("") if not _HIDDEN.search(name)]
