"""Versioned, checksummed, all-or-nothing Zarr groups, for bags, models and checkpoints."""

from .checkpoint import Checkpoint
from .digest import digest
from .location import PathLike
from .reader import StoreReader, load_arrays, stored_kind
from .writer import StoreWriter, check_writable, save_arrays

__all__ = [
    "Checkpoint",
    "PathLike",
    "StoreReader",
    "StoreWriter",
    "check_writable",
    "digest",
    "load_arrays",
    "save_arrays",
    "stored_kind",
]
