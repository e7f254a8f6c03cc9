"""Digests of data and settings that are equal in every process and on every machine."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """Hash any nesting of JSON values, NumPy arrays and pandas objects."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_summarise).encode()).hexdigest()


def _summarise(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OUT":
            return value.tolist()
        return [value.dtype.str, value.shape, hashlib.sha256(value.ravel().view(np.uint8).data).hexdigest()]

    import pandas as pd

    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        names = [str(name) for name in getattr(value, "columns", [])]
        return [names, pd.util.hash_pandas_object(value, categorize=False).to_numpy()]
    raise TypeError(f"A {type(value).__name__} has no stable digest.")
