"""The arrays behind a collection, in memory or in a store. docs/stored-formats.md describes them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.storage import FORMAT_VERSIONS, PathLike, StoreReader

from .blocks import InstanceRows, MemoryRows, RowArray, Runs, SparseRows, offsets_of
from .matrices import Matrix
from .per_instance import COLUMN_PARTS

KIND = "bags"
FORMAT_VERSION = FORMAT_VERSIONS[KIND]
SPARSE_ARRAYS = ("instances_data", "instances_indices", "instances_indptr")


class MemoryArrays:
    """Read-only arrays in memory, read as those of a store are."""

    def __init__(self, arrays: Mapping[str, NDArray]) -> None:
        self._arrays = dict(arrays)
        for values in self._arrays.values():
            values.flags.writeable = False

    def read(self, name: str) -> NDArray:
        return self._arrays[name]

    def rows(self, name: str) -> MemoryRows:
        return MemoryRows(self._arrays[name])


class BagArrays:
    """What a collection and all its subsets share. Each array is read when it is first needed."""

    def __init__(self, arrays: MemoryArrays | StoreReader, attributes: Mapping[str, Any]) -> None:
        self.arrays = arrays
        self.attributes = attributes
        self.location = arrays.location if isinstance(arrays, StoreReader) else None

    @classmethod
    def open(cls, path: PathLike) -> "BagArrays":
        store = StoreReader(path, kind=KIND, format_version=FORMAT_VERSION)
        return cls(store, store.manifest.attributes)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return BagArrays, (self.arrays, self.attributes)  # without what is cached

    @property
    def is_sparse(self) -> bool:
        return self.attributes.get("sparse", False)

    @property
    def reading(self) -> dict[str, Any]:
        """What `read_bags` decided and did. It is empty for bags that were made in any other way."""
        return self.attributes.get("reading", {})

    @property
    def transform(self) -> dict[str, Any]:
        """The settings that changed the features' values as they were read, as far as those are known."""
        return self.reading.get("transform", {})

    @property
    def column_parts(self) -> dict[str, Any]:
        """What `read_bags` was told of per-instance columns."""
        return {part: self.reading[part] for part in (*COLUMN_PARTS, "image_folders") if part in self.reading}

    @property
    def weights_column(self) -> str | None:
        return self.attributes.get("weights")

    @property
    def kinds_column(self) -> str | None:
        """The per-instance column of kinds, where the bags were a table of counts."""
        return self.attributes.get("kinds")

    @property
    def image_column(self) -> str | None:
        """The per-instance column of the paths of pictures."""
        return next(iter(self.reading.get("image_column", ())), None)

    @cached_property
    def weights(self) -> NDArray | None:
        """How many instances each row stands for, unless each is one."""
        name = self.weights_column
        return None if name is None else self.arrays.read(self.attributes["instance_columns"][name])

    @cached_property
    def weighted_offsets(self) -> NDArray:
        """As `offsets`, but in instances and not in rows."""
        return self.offsets if self.weights is None else offsets_of(self.weights)[self.offsets]

    @cached_property
    def instances(self) -> RowArray:
        if self.is_sparse:
            data, indices, indptr = (self.arrays.rows(name) for name in SPARSE_ARRAYS)
            return SparseRows(data, indices, indptr, self.attributes["n_features"])
        if not self.attributes["n_features"]:
            return MemoryRows(np.empty((self.attributes["n_instances"], 0), np.float32))
        return self.arrays.rows("instances")

    @cached_property
    def offsets(self) -> NDArray:
        return self.arrays.read("offsets")

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.arrays.read("ids"), dtype=str, name="bag")

    @cached_property
    def label_codes(self) -> NDArray:
        codes = self.arrays.read("labels")
        codes.flags.writeable = False
        return codes

    @cached_property
    def metadata(self) -> pd.DataFrame:
        columns = {entry["name"]: self._decode(entry) for entry in self.attributes["metadata"]}
        return pd.DataFrame(columns, index=pd.RangeIndex(self.attributes["n_bags"]))

    @cached_property
    def groups(self) -> pd.Series | None:
        entry = self.attributes["groups"]
        return None if entry is None else self._decode(entry).rename(entry["name"])

    def instance_column(self, name: str, rows: NDArray) -> NDArray:
        return self.arrays.rows(self.attributes["instance_columns"][name]).take(rows)

    def instance_columns(self, rows: NDArray) -> dict[str, NDArray]:
        return {name: self.instance_column(name, rows) for name in self.attributes["instance_columns"]}

    def take(self, runs: Runs) -> tuple[Matrix, dict[str, NDArray]]:
        """Some rows, sparse if the collection is, and their per-instance columns."""
        return InstanceRows(self.instances, runs).as_stored(), self.instance_columns(runs.indices())

    def _decode(self, entry: Mapping[str, Any]) -> pd.Series:
        values = self.arrays.read(entry["array"])
        if entry["dtype"] is None:
            return pd.Series(values)
        levels = pd.Series(self.arrays.read(f"{entry['array']}_levels"))
        if entry["dtype"] == "category":
            return pd.Series(pd.Categorical.from_codes(values, levels, entry.get("ordered", False)))
        if entry["dtype"] != "text":
            levels = levels.astype(entry["dtype"])
        return levels.reindex(values).reset_index(drop=True)


def encode_column(column: pd.Series, array: str) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """A per-bag column's entry in the attributes, and its arrays: numbers, or codes and their levels."""
    column = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column.infer_objects()
    entry = {"name": column.name, "array": array, "dtype": None}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return entry, {array: column.to_numpy(copy=True)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels, dtype = column.cat.codes.to_numpy(), column.cat.categories, "category"
        if column.cat.ordered:
            entry["ordered"] = True
    else:
        try:
            codes, levels = pd.factorize(column)
        except TypeError:  # Lists and dicts have no hash.
            codes, levels = pd.factorize(column.map(str, na_action="ignore"))
        levels = levels.infer_objects()
        dtype = str(levels.dtype) if levels.dtype.kind in "biufmM" else "text"
        if isinstance(levels.dtype, pd.DatetimeTZDtype):
            levels = levels.tz_convert("UTC")  # not every time zone has a name that pandas reads back
            dtype = str(levels.dtype)
    stored = np.array(levels.tolist()) if levels.dtype.kind in "biuf" else levels.astype(str).to_numpy(object)
    return entry | {"dtype": dtype}, {array: codes.astype(np.int32), f"{array}_levels": stored}
