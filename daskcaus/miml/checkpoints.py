"""Nested dataclasses of arrays as flat groups of arrays, for checkpoints and saved models.

Field names are the stored names, so renaming a field of a saved record changes the model format.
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


def flatten(record: Any, prefix: str = "") -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {}
    for field in fields(record):
        if is_dataclass(value := getattr(record, field.name)):
            arrays |= flatten(value, f"{prefix}{field.name}.")
        elif value is not None:
            arrays[prefix + field.name] = np.atleast_1d(value)
    return arrays


def rebuild(kind: type[T], arrays: Mapping[str, NDArray], prefix: str = "") -> T:
    values: dict[str, Any] = {}
    for field, hint in get_type_hints(kind).items():
        name = prefix + field
        if isinstance(hint, UnionType):  # Only ever "some record | None".
            present = any(stored.startswith(f"{name}.") for stored in arrays)
            values[field] = rebuild(get_args(hint)[0], arrays, f"{name}.") if present else None
        elif is_dataclass(hint) and isinstance(hint, type):
            values[field] = rebuild(hint, arrays, f"{name}.")
        else:
            values[field] = hint(arrays[name][0]) if hint in _SCALARS else arrays[name]
    return kind(**values)


def staged(checkpoint: Checkpoint, name: str, kind: type[T], compute: Callable[[], T]) -> T:
    """The record that the checkpoint has under this name, or else a new one, which it then keeps."""
    return rebuild(kind, checkpoint.stage(name, lambda: flatten(compute())))
