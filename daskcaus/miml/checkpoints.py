"""Nested dataclasses of arrays as flat groups of arrays, for checkpoints.

Field names are the stored names: a checkpoint is scratch, with no promise across versions.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ..storage import Checkpoint

T = TypeVar("T")
_SCALARS = (bool, int, float, str)


def _flatten(record: Any, prefix: str = "") -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {}
    for field in fields(record):
        if is_dataclass(value := getattr(record, field.name)):
            arrays |= _flatten(value, f"{prefix}{field.name}.")
        elif value is not None:
            arrays[prefix + field.name] = np.atleast_1d(value)
    return arrays


def _rebuild(kind: type[T], arrays: Mapping[str, NDArray], prefix: str = "") -> T:
    values: dict[str, Any] = {}
    for field, hint in get_type_hints(kind).items():
        name = prefix + field
        if isinstance(hint, UnionType):  # Only ever "some record | None".
            present = any(stored.startswith(f"{name}.") for stored in arrays)
            values[field] = _rebuild(get_args(hint)[0], arrays, f"{name}.") if present else None
        elif is_dataclass(hint) and isinstance(hint, type):
            values[field] = _rebuild(hint, arrays, f"{name}.")
        else:
            values[field] = hint(arrays[name][0]) if hint in _SCALARS else arrays[name]
    return kind(**values)


def staged(checkpoint: Checkpoint, name: str, kind: type[T], compute: Callable[[], T]) -> T:
    """The record that the checkpoint has under this name, or else a new one, which it then keeps."""
    return _rebuild(kind, checkpoint.stage(name, lambda: _flatten(compute())))
