"""Checking and reading what is given once per instance: features, labels, coordinates, text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from daskcaus.errors import InputError

from .matrices import Matrix, as_csr

INSTANCE_LABEL = "instance_label"
COORDS = "coords"
OBS_NAME = "obs_name"  # a cell's name in the AnnData that it came from
COFACTOR = "asinh_cofactor"  # in obs, so that an AnnData of ours is not transformed a second time
# The settings of `read_bags` that give per-instance columns a part, which the bags remember.
COLUMN_PARTS = ("position_columns", "positions_within", "image_column")


def unnamed_feature(position: int) -> str:
    """The per-instance column that holds a feature with no name, once that is set aside."""
    return f"feature_{position}"


def as_features(values: Any, owner: str) -> Matrix:
    """A 2-D array of floats. Floats keep their precision; other numbers get one that holds them."""
    if sparse.issparse(values) and values.ndim == 2 and values.shape[1] and values.dtype.kind in "biuf":
        return as_csr(values.astype(f"f{min(np.result_type(values.dtype, 'f4').itemsize, 8)}", copy=False))
    try:
        if isinstance(values, pd.DataFrame) and values.to_numpy().dtype == object:
            values = values.to_numpy(np.float64, na_value=np.nan)
        array = values.toarray() if hasattr(values, "toarray") else values
        array = np.ma.filled(array.astype(float), np.nan) if np.ma.is_masked(array) else np.asarray(array)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{owner} is not a table of numbers ({error}). Give an array of instances by features."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{owner} holds {array.dtype} values. Features must be real numbers.")
    if array.shape == (0,):
        return np.empty((0, 0), np.float32)
    if array.ndim != 2:
        raise InputError(
            f"{owner} has shape {array.shape}, but a bag is a 2-D array of instances by features. "
            "Use .reshape(1, -1) for a single instance, or .reshape(-1, 1) for a single feature."
        )
    if array.dtype.kind != "f":
        return array.astype(np.result_type(array.dtype, np.float32))
    return array.astype(f"<f{min(array.itemsize, 8)}", copy=False)


def as_column(values: Any, name: str, n_rows: int, owner: str) -> NDArray:
    """Numbers, with NaN for unknown, or an object array of text, with "" for unknown."""
    try:
        array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    except ValueError:
        array = np.empty(())
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise InputError(
            f"{owner} has {n_rows:,} instances, but its {name!r} has shape {array.shape}. "
            "Give one value, or one row of values, per instance."
        )
    if array.dtype.kind in "biuf":
        return array
    kind = pd.api.types.infer_dtype(array.ravel())
    if kind in ("integer", "boolean", "floating", "mixed-integer-float", "empty"):
        unknown = pd.isna(array)
        dtype = float if unknown.any() else {"integer": np.int64, "boolean": bool}.get(kind, float)
        return np.where(unknown, np.nan, array).astype(dtype)
    return as_strings(array)


def as_strings(values: NDArray) -> NDArray:
    """An object array of str, in which whole numbers have no decimal point."""
    codes, levels = pd.factorize(values.ravel())
    texts = [_text(level) for level in pd.Index(levels, dtype=object)]
    return np.array([*texts, ""], object)[codes].reshape(values.shape)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool | np.bool_) or (isinstance(value, float | np.floating) and value.is_integer()):
        return str(int(value))
    return str(value)


def converted(values: NDArray, dtype: np.dtype) -> NDArray:
    if values.dtype == dtype:
        return values
    return as_strings(values) if dtype.kind == "O" else values.astype(dtype)


def unknowns(n_rows: int, like: NDArray) -> NDArray:
    """Rows for instances that a column says nothing about."""
    if like.dtype == object:
        return np.broadcast_to(np.array("", object), (n_rows, *like.shape[1:]))
    return np.broadcast_to(np.float32(np.nan), (n_rows, *like.shape[1:]))


def columns_frame(columns: Mapping[str, NDArray], label_names: Sequence[str], n_rows: int) -> pd.DataFrame:
    """Per-instance columns as a table, in which those of several values are spread out."""
    spread: dict[str, NDArray] = {}
    for name, values in columns.items():
        if values.dtype == object:
            values = np.where(values == "", np.array(None), values)
        elif values.dtype == np.float16:  # which pandas can neither index nor print cleanly
            values = values.astype(np.float32)
        if values.ndim == 1:
            spread[name] = values
            continue
        suffixes = label_names if name == INSTANCE_LABEL and label_names else range(values.shape[1])
        names = [f"{name}_{suffix}" for suffix in suffixes]
        if name == COORDS and values.shape[1] <= 3 and not columns.keys() & set("xyz"):
            names = list("xyz"[: values.shape[1]])
        spread.update(zip(names, values.T, strict=True))
    return pd.DataFrame(spread, index=pd.RangeIndex(n_rows))


def instance_truth(values: NDArray, label_names: Sequence[str]) -> NDArray:
    """Instance labels as a matrix of instances by labels: 1, 0, or NaN for unknown.

    A value is a label's name. Unless the names are numerals themselves, it may also be 0/1 where there
    is one label, or a label's position where there are several. A matrix has a 0/1 column per label.
    """
    text = as_strings(values)
    unknown = (text == "") | (text == "-1")
    if values.ndim == 2:
        # In a row that has a +1, a -1 is the "no" of a -1/+1 coding.
        unknown &= (text == "") | ~(text == "1").any(axis=1, keepdims=True)
        return np.where(unknown, np.nan, text == "1")
    names = list(label_names)
    if len(names) == 1:
        aliases = names if names[0].isdigit() and names[0] != "0" else ["1"]
        names = aliases if names == ["0"] else names
    else:
        aliases = names if any(map(str.isdigit, names)) else [str(q) for q in range(len(names))]
    hits = (text[:, None] == np.array(names, object)) | (text[:, None] == np.array(aliases, object))
    return np.where(unknown[:, None], np.nan, hits)
