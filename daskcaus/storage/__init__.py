"""Versioned, checksummed, all-or-nothing Zarr groups, for bags, models and checkpoints."""

from .appender import Appender
from .checkpoint import Checkpoint
from .digest import digest
from .files import check_file_writable, write_file
from .location import PathLike
from .reader import StoreReader, load_arrays, stored_kind
from .shards import ShardedRows, checksum
from .writer import StoreWriter, check_writable, save_arrays

__all__ = [
    "Appender",
    "Checkpoint",
    "PathLike",
    "ShardedRows",
    "StoreReader",
    "StoreWriter",
    "check_file_writable",
    "check_writable",
    "checksum",
    "digest",
    "load_arrays",
    "save_arrays",
    "stored_kind",
    "write_file",
]
