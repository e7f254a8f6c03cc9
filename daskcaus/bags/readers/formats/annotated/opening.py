"""Finding the cells' table and a matrix in an AnnData, a MuData or a file, without reading the matrix."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import zarr

from daskcaus.bags.readers.settings import NO_FEATURES
from daskcaus.errors import DaskcausError, InputError
from daskcaus.tables.files import (
    LARGE_REQUEST_BYTES,
    decompressed,
    entry_type,
    in_ranges,
    open_bytes,
    open_hdf5,
)
from daskcaus.tables.names import option
from daskcaus.validation import quoted, require_extra

from .elements import Elements, ElementsInMemory, StoredElements
from .matrix import checked_width

ANNOTATED_FILES = (".h5ad", ".h5mu")
_COORDS = ("obsm/spatial", "obsm/X_spatial", "obsm/spatial3d", "obsm/spatial_3d", "obsm/coords")


class Contents(NamedTuple):
    obs: pd.DataFrame
    matrix: Any  # an array or a sparse matrix in memory, or an array or a group of HDF5 or Zarr
    feature_names: list[str]
    key: str  # the `features` that finds this matrix again, or nothing for none
    coords: np.ndarray | None


class CompressedPath(str):
    """The path of a compressed file, which is decompressed once however often it is opened."""

    @cached_property
    def scratch(self) -> IO[bytes]:
        return decompressed(self)


def is_anndata(source: Any) -> bool:
    """Or a MuData. Whoever holds one has imported its package."""
    classes = (getattr(sys.modules.get(name.lower()), name, ()) for name in ("AnnData", "MuData"))
    return isinstance(source, tuple(classes))


def is_zarr_group(folder: str) -> bool:
    return any(entry_type(f"{folder.rstrip('/')}/{name}") for name in ("zarr.json", ".zgroup"))


@contextmanager
def opened_contents(source: Any, name: str, features: str | None) -> Iterator[Contents]:
    """The matrix can be read until the context is left."""
    if is_anndata(source):
        yield _contents(ElementsInMemory(source, name), features)
        return
    require_extra("anndata", "anndata", f"Reading {name}")
    with opened_root(source, name) as root:
        yield _contents(StoredElements(root, name), features)


@contextmanager
def opened_root(path: str, name: str) -> Iterator[Any]:
    """The group of HDF5 or Zarr that holds all else."""
    with _stream_of(path) as stream:
        try:
            if stream is None:
                yield zarr.open_group(path, mode="r")
            else:
                with open_hdf5(path, stream) as file:
                    yield file
        except DaskcausError:
            raise
        except (OSError, ValueError, LookupError, RuntimeError) as error:
            raise InputError(
                f"{name} is damaged, cut short, or no AnnData file ({error}). Copy or save it again."
            ) from error


def obsm_entry(source: Any, name: str, key: str) -> np.ndarray | None:
    with suppress(InputError), opened_contents(source, name, f"obsm/{key}") as contents:
        return np.asarray(contents.matrix[...])
    return None


def _stream_of(path: str) -> AbstractContextManager[IO[bytes] | None]:
    """A folder of Zarr has none."""
    if entry_type(path) == "directory":
        return nullcontext()
    if isinstance(path, CompressedPath):
        return nullcontext(path.scratch)
    options = in_ranges(path, "blockcache", LARGE_REQUEST_BYTES)
    return open_bytes(path, cache_options={"maxblocks": 8}, **options)


def _contents(elements: Elements, features: str | None) -> Contents:
    if elements.modalities:
        return _of_mudata(elements, features)
    return _of_matrix(elements, _chosen_key(elements, features))


def _of_mudata(elements: Elements, features: str | None) -> Contents:
    """A modality's cells, with what the shared obs says of them."""
    modalities = elements.modalities
    modality, _, inner = (features or "").partition("/")
    if modality not in modalities:
        if features and (shared := _keys_called(features, elements.keys)):
            return _of_matrix(elements, shared[0])
        if len(modalities) == 1:
            modality = next(iter(modalities))
            inner = features or ""
        elif features == NO_FEATURES:
            return _of_matrix(elements, "")
        else:
            raise InputError(
                f"{elements.name} has the modalities {quoted(modalities, 10)}. Name one with "
                f"{option('features')}, or one of its matrices, as in '{next(iter(modalities))}/X_pca'."
            )
    own = _contents(modalities[modality], inner or None)
    obs = elements.table("obs")
    if not obs.index.equals(own.obs.index):
        if obs.index.has_duplicates or not own.obs.index.isin(obs.index).all():
            raise InputError(
                f"{elements.name}: the shared obs repeats or lacks the names of cells in {modality!r}. "
                "Call obs_names_make_unique() and update() on it."
            )
        obs = obs.loc[own.obs.index]
    # mudata copies each modality's columns to the shared obs, under the modality's name.
    obs = obs.drop(columns=[f"{modality}:{column}" for column in own.obs], errors="ignore")
    obs = pd.concat([obs, own.obs.drop(columns=obs.columns, errors="ignore")], axis=1)
    return own._replace(obs=obs, key=f"{modality}/{own.key or NO_FEATURES}")


def _of_matrix(elements: Elements, key: str) -> Contents:
    obs = elements.table("obs")
    coords = None
    if coords_key := next((each for each in _COORDS if each in elements.keys), None):
        coords = elements.array(coords_key)
        checked_width(coords, len(obs), f"{coords_key} of {elements.name}")
    if not key:
        return Contents(obs, np.empty((len(obs), 0), np.float32), [], key, coords)
    matrix = elements.matrix(key)
    if isinstance(matrix, pd.DataFrame):
        return Contents(obs, matrix.infer_objects().to_numpy(), list(map(str, matrix.columns)), key, coords)
    width = checked_width(matrix, len(obs), f"{key} of {elements.name}")
    part, _, inner = key.partition("/")
    if part == "obsm":
        return Contents(obs, matrix, [f"{inner}[{place}]" for place in range(width)], key, coords)
    genes = elements.table("raw/var" if part == "raw" else "var").index
    if len(genes) != width:
        raise InputError(
            f"{elements.name}: {key} has {width:,} columns, but its var names {len(genes):,}. Save it again."
        )
    return Contents(obs, matrix, list(map(str, genes)), key, coords)


def _chosen_key(elements: Elements, features: str | None) -> str:
    """The path of the matrix that `features` names, or nothing for no features."""
    keys = elements.keys
    if features == NO_FEATURES:
        return ""
    if features is None:
        found = ["X"] if "X" in keys else [key for key in keys if key not in _COORDS]
        if len(found) > 1:
            raise InputError(
                f"{elements.name} has no X. Set {option('features')} to one of "
                f"{quoted([*found, NO_FEATURES], 20)}."
            )
        return found[0] if found else ""
    if len(found := _keys_called(features, keys)) != 1:
        raise InputError(
            f"{option('features')} is {features!r}, but {elements.name} has {'several' if found else 'none'} "
            f"of that name. Give one of {quoted([*(found or keys), NO_FEATURES], 20)}."
        )
    return found[0]


def _keys_called(features: str, keys: list[str]) -> list[str]:
    if features in keys:
        return [features]
    return [key for key in keys if features == ("raw" if key == "raw/X" else key.partition("/")[2])]
