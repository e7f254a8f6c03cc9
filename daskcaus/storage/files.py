"""Writing one file, on disk or on S3, all or nothing."""

from daskcaus.errors import StoreError

from .location import Location, PathLike


def check_file_writable(path: PathLike, overwrite: bool = False) -> None:
    """Raise now if `write_file` would refuse the path after a long computation."""
    location = Location(path)
    if location.exists() and not location.is_file():
        raise StoreError(f"{location} is a folder or a device. Name a file to write.")
    if location.exists() and not overwrite:
        raise StoreError(
            f"{location} already exists. Write elsewhere, or replace it with overwrite=True (--overwrite)."
        )


def write_file(path: PathLike, data: bytes, overwrite: bool = False) -> None:
    check_file_writable(path, overwrite)
    Location(path).replace("", data)
