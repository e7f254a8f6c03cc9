"""Versioned, checksummed, all-or-nothing Zarr groups, for bags, models and checkpoints."""

from .appender import Appender, MisplacedPart, PartAppender, WrittenPart
from .checkpoint import Checkpoint, staged
from .digest import digest
from .lineage import Lineage
from .location import PathLike, check_file_writable, write_file
from .migrations import FORMAT_VERSIONS, load_current
from .reader import StoreReader, load_arrays, stored_kind
from .records import Record
from .shards import ShardedRows, checksum
from .writer import StoreFiles, StoreWriter, check_writable, reserved, rows_per_shard, save_arrays

__all__ = [
    "FORMAT_VERSIONS",
    "Appender",
    "Checkpoint",
    "Lineage",
    "MisplacedPart",
    "PartAppender",
    "PathLike",
    "Record",
    "ShardedRows",
    "StoreFiles",
    "StoreReader",
    "StoreWriter",
    "WrittenPart",
    "check_file_writable",
    "check_writable",
    "checksum",
    "digest",
    "load_arrays",
    "load_current",
    "reserved",
    "rows_per_shard",
    "save_arrays",
    "staged",
    "stored_kind",
    "write_file",
]
