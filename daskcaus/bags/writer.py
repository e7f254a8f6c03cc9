"""Building a collection from a stream of rows, in memory or straight into a store."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from daskcaus.errors import InputError
from daskcaus.storage import (
    Appender,
    MisplacedPart,
    PartAppender,
    PathLike,
    StoreFiles,
    StoreWriter,
    WrittenPart,
    checksum,
    digest,
)

from . import per_bag, per_instance
from .arrays import FORMAT_VERSION, KIND, SPARSE_ARRAYS, BagArrays, MemoryArrays, encode_column
from .blocks import offsets_of
from .matrices import Matrix, as_csr, as_dense, first_beyond, held_values, place_of, with_values
from .per_instance import COORDS, INSTANCE_LABEL


class _MemoryAppender:
    def __init__(self) -> None:
        self.parts: list[NDArray] = []

    def append(self, rows: NDArray) -> None:
        self.parts.append(rows.copy())  # the caller may reuse its buffer

    def convert(self, conversion: Callable[[NDArray], NDArray]) -> None:
        self.parts = [conversion(part) for part in self.parts]

    def checksum(self) -> int:
        return reduce(lambda earlier, part: checksum(part, earlier), self.parts, 0)

    def gather(self) -> NDArray:
        """Join the parts, letting go of each, so that the rows are never held twice."""
        shape = (sum(map(len, self.parts)), *self.parts[0].shape[1:])
        whole, stop = np.empty(shape, np.result_type(*{part.dtype for part in self.parts})), shape[0]
        while self.parts:
            part = self.parts.pop()
            whole[stop - len(part) : stop] = part
            stop -= len(part)
        return whole


class WrittenRows(NamedTuple):
    """What a `PartWriter` has done. `start` counts the rows and the sparse values before its own."""

    start: tuple[int, int]
    n_rows: int
    n_sparse_values: int
    like: dict[str, NDArray]
    columns: dict[str, str]
    arrays: dict[str, WrittenPart]


class BagWriter:
    """A context in which to `append` rows, bag after bag, and then `finish`.

    With a path, it holds one shard of rows at a time, and nothing changes at the path unless `finish`
    succeeds. Without one, the collection is built in memory. It is sparse if its first rows are.
    """

    def __init__(self, path: PathLike | None = None, *, overwrite: bool = False) -> None:
        self._store = None
        if path is not None:
            self._store = StoreWriter(path, kind=KIND, format_version=FORMAT_VERSION, overwrite=overwrite)
        self._appenders: dict[str, Appender | _MemoryAppender] = {}
        self._like: dict[str, NDArray] = {}  # no rows, but the width and type of each array
        self._columns: dict[str, str] = {}
        self._keeps_any_type = path is None
        self._n_rows = 0
        self._is_sparse = False
        self._n_sparse_values = 0

    def __enter__(self) -> Self:
        if self._store is not None:
            self._store.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        if self._store is not None:
            self._store.__exit__(*failure)

    @property
    def column_names(self) -> list[str]:
        return list(self._columns)

    def append(
        self,
        rows: ArrayLike | Matrix,
        columns: Mapping[str, ArrayLike] | None = None,
        *,
        place: Callable[[int], str] | None = None,
    ) -> None:
        """Add instances, with their per-instance columns. ``place`` words a row's position for errors."""
        place = place or (lambda row: f"instance {self._n_rows + row:,}")
        features = per_instance.as_features(rows, "A batch of instances")
        if not (n_rows := features.shape[0]):
            if features.shape[1]:
                self._like.setdefault("empty", as_dense(features))
            return
        if (found := first_beyond(features)) is not None:
            raise InputError(
                f"Feature {found[1]} of {place(found[0])} is {features[found]}. Features must be finite: "
                "fill it in, or leave that instance out."
            )
        features = self._like_earlier(features, place)
        if isinstance(features, np.ndarray):
            self._appenders["instances"].append(features)
        else:
            self._append_sparse(features)
        self._append_columns({} if columns is None else columns, n_rows, f"The batch from {place(0)}")
        self._n_rows += n_rows

    def reopen(self) -> BagArrays:
        """Go on from the last row of the collection at the path, which is returned."""
        assert self._store is not None
        stored = BagArrays.open(self._store.location.name)
        if n_rows := stored.attributes["n_instances"]:
            self._n_rows = n_rows
            self._is_sparse = stored.is_sparse
            self._columns = dict(stored.attributes["instance_columns"])
            for array in (*(SPARSE_ARRAYS if stored.is_sparse else ["instances"]), *self._columns.values()):
                self._appenders[array] = self._store.extender(array)
                self._like[array] = stored.arrays.rows(array).read(0, 0)
            self._like["instances"] = stored.instances.read(0, 0)
            if stored.is_sparse:
                self._n_sparse_values = int(stored.arrays.rows(SPARSE_ARRAYS[-1]).read(n_rows, n_rows + 1)[0])
        return stored

    def delegated(self) -> AbstractContextManager[StoreFiles]:
        """What a `PartWriter` needs to write into this one's store."""
        assert self._store is not None
        return self._store.delegated()

    def adopt(self, rows: WrittenRows) -> None:
        """Take in what a `PartWriter` was given, as if it had been appended here."""
        if not rows.n_rows:
            return
        if not self._n_rows:
            self._columns = rows.columns
            if "instances" not in rows.arrays:
                self._start_sparse(rows.like["instances"])
            for array in [name for name in rows.arrays if name not in self._like]:
                self._start(array, rows.like[array])
        is_alike = rows.columns == self._columns and all(
            array in self._like
            and (like.dtype, like.shape) == (self._like[array].dtype, self._like[array].shape)
            for array, like in rows.like.items()
        )
        if not is_alike or rows.start != (self._n_rows, self._n_sparse_values):
            raise MisplacedPart
        for array, part in rows.arrays.items():
            cast(Appender, self._appenders[array]).adopt(part)
        self._n_rows += rows.n_rows
        self._n_sparse_values += rows.n_sparse_values

    def finish(
        self,
        sizes: ArrayLike,
        *,
        ids: Any = None,
        labels: Any = None,
        groups: Any = None,
        metadata: Any = None,
        feature_names: Sequence[Any] | None = None,
        reading: Mapping[str, Any] | None = None,
        weights: str | None = None,
        kinds: str | None = None,
    ) -> BagArrays:
        """Cut the rows into bags of the given sizes, and return the arrays of the collection.

        `weights` and `kinds` name the per-instance columns that have those parts, if any do.
        """
        offsets = offsets_of(np.asarray(sizes, np.int64))
        if offsets[-1] != self._n_rows or (np.diff(offsets) < 0).any():
            raise ValueError(f"The sizes must be counts that add up to the {self._n_rows} rows appended.")
        if "instances" not in self._like:
            self._start("instances", self._like.get("empty", np.empty((0, 0), np.float32)))
        attributes, arrays = _describe_bags(len(offsets) - 1, ids, labels, groups, metadata)
        self._check_instance_labels(attributes["label_names"])
        like = self._like["instances"]
        arrays["offsets"] = offsets
        attributes |= {
            "n_instances": self._n_rows,
            "n_features": like.shape[1],
            "feature_names": _check_feature_names(feature_names, like.shape[1]),
            "instance_columns": self._columns,
        }
        if self._n_rows and not like.shape[1] and not self._columns:
            raise InputError(
                "The instances have neither features nor columns of their own. Give each bag as a 2-D array "
                "of instances by features, or add instance_columns such as a cell type."
            )
        if self._is_sparse:
            attributes["sparse"] = True
        if weights in self._columns:
            attributes |= {"weights": weights, "kinds": kinds}
        sparse_checksums = {
            name: self._appenders[name].checksum() for name in SPARSE_ARRAYS * self._is_sparse
        }
        checksums = sparse_checksums or self._appenders["instances"].checksum()
        attributes["fingerprint"] = digest(checksums, attributes, arrays)
        if reading:
            attributes["reading"] = dict(reading)
        if self._store is None:
            for name, appender in self._appenders.items():
                assert isinstance(appender, _MemoryAppender)
                arrays[name] = appender.gather()
            return BagArrays(MemoryArrays(arrays), attributes)
        for name, values in arrays.items():
            self._store.write(name, values)
        # The oldest version that can hold the bags, so that earlier releases open them too.
        version = 3 if "weights" in attributes else 2 if self._is_sparse or not like.shape[1] else 1
        self._store.commit(attributes, version)
        return BagArrays.open(self._store.location.name)

    def _start(self, array: str, like: NDArray) -> None:
        self._like[array] = like = like[:0].copy()
        sharded = array in ("instances", *SPARSE_ARRAYS) and all(like.shape[1:])
        self._appenders[array] = self._appender(array, like, sharded)
        self._appenders[array].append(like)

    def _appender(self, array: str, like: NDArray, sharded: bool) -> Appender | _MemoryAppender:
        return (
            _MemoryAppender() if self._store is None else self._store.appender(array, like, sharded=sharded)
        )

    def _start_sparse(self, like: NDArray) -> None:
        self._is_sparse, self._like["instances"] = True, like
        types = (like.dtype, np.min_scalar_type(like.shape[1] - 1), np.dtype(np.int64))
        for array, dtype in zip(SPARSE_ARRAYS, types, strict=True):
            self._start(array, np.zeros(0, dtype))
        self._start_indptr()

    def _start_indptr(self) -> None:
        self._appenders[SPARSE_ARRAYS[-1]].append(np.zeros(1, np.int64))

    def _append_sparse(self, rows: sparse.csr_array) -> None:
        indices = rows.indices.astype(self._like[SPARSE_ARRAYS[1]].dtype)
        parts = (np.ascontiguousarray(rows.data), indices, rows.indptr[1:] + np.int64(self._n_sparse_values))
        for array, values in zip(SPARSE_ARRAYS, parts, strict=True):
            self._appenders[array].append(values)
        self._n_sparse_values += rows.nnz

    def _like_earlier(self, features: Matrix, place: Callable[[int], str]) -> Matrix:
        if "instances" not in self._like:
            if isinstance(features, np.ndarray):
                self._start("instances", features)
            else:
                self._start_sparse(as_dense(features[:0]))
        like = self._like["instances"]
        if features.shape[1] != like.shape[1]:
            raise InputError(
                f"There are {features.shape[1]} features in {place(0)}, but {like.shape[1]} in the instances "
                "before it. Every instance needs the same features."
            )
        features = as_csr(features) if self._is_sparse else as_dense(features)
        if self._keeps_any_type or features.dtype == like.dtype:
            return features
        values = held_values(features)
        with np.errstate(over="ignore"):
            stored = values.astype(like.dtype)
        # Rounding to single precision is harmless, since distances are computed in it.
        lost = stored != values if like.dtype == np.float16 else np.isinf(stored)
        if lost.any():
            raise InputError(
                f"The store holds {like.dtype}, as its first instances do, but "
                f"{place(place_of(features, int(lost.argmax()))[0])} needs {features.dtype}. "
                "Give every bag one type."
            )
        return with_values(features, stored)

    def _append_columns(self, columns: Mapping[str, ArrayLike], n_rows: int, owner: str) -> None:
        given = {str(name): per_instance.as_column(v, name, n_rows, owner) for name, v in columns.items()}
        for name, values in given.items():
            if name not in self._columns:
                array = name if name in (INSTANCE_LABEL, COORDS) else f"instance_column_{len(self._columns)}"
                self._columns[name] = array
                self._start(array, values)
                self._extend(name, per_instance.unknowns(self._n_rows, values), owner)
            self._extend(name, values, owner)
        for name in self._columns.keys() - given.keys():
            self._extend(name, per_instance.unknowns(n_rows, self._like[self._columns[name]]), owner)

    def _extend(self, name: str, values: NDArray, owner: str) -> None:
        """Add to a column, widening its type if these values need that."""
        if not len(values):
            return
        array = self._columns[name]
        like = self._like[array]
        if values.shape[1:] != like.shape[1:]:
            raise InputError(
                f"{owner} has {name!r} of shape {values.shape[1:]} per instance, but those before it have "
                f"{like.shape[1:]}. Give it the same shape throughout."
            )
        dtype = np.result_type(like.dtype, values.dtype)
        if dtype != like.dtype:
            self._appenders[array].convert(lambda part: per_instance.converted(part, dtype))
            self._like[array] = like.astype(dtype)
        self._appenders[array].append(per_instance.converted(values, dtype))

    def _check_instance_labels(self, label_names: list[str]) -> None:
        like = self._like.get(INSTANCE_LABEL)
        if like is not None and like.ndim == 2 and len(label_names) not in (0, like.shape[1]):
            raise InputError(
                f"The instance labels have {like.shape[1]} columns, but there are {len(label_names)} labels. "
                "Give a column per label, in the labels' order, or one label name per instance."
            )


class PartWriter(BagWriter):
    """In a task, writes the rows that follow so many rows and sparse values of another writer's store."""

    def __init__(self, files: StoreFiles, start: tuple[int, int]) -> None:
        super().__init__()
        self._files = files
        self._first = start
        self._n_sparse_values = start[1]
        self._keeps_any_type = False

    def written(self) -> WrittenRows:
        arrays = {name: cast(PartAppender, each).written() for name, each in self._appenders.items()}
        like = {name: values for name, values in self._like.items() if name != "empty"}
        n_sparse_values = self._n_sparse_values - self._first[1]
        return WrittenRows(self._first, self._n_rows, n_sparse_values, like, self._columns, arrays)

    def _appender(self, array: str, like: NDArray, sharded: bool) -> PartAppender:
        row, value = self._first
        first = dict(zip(SPARSE_ARRAYS, (value, value, row + 1), strict=True)).get(array, row)
        return self._files.part_appender(array, like, first, sharded=sharded)

    def _start_indptr(self) -> None:
        """Its first zero is the other writer's."""


def _describe_bags(
    n_bags: int, ids: Any, labels: Any, groups: Any, metadata: Any
) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """The attributes and arrays for all that is given once per bag."""
    if ids is None and (ids := per_bag.ids_in_index(labels, metadata)) is not None and len(ids) != n_bags:
        ids = None  # so that the error is about the table's length
    join = ids is not None
    index = per_bag.check_ids(ids, n_bags) if join else per_bag.default_ids(n_bags)
    labels, metadata = (
        pd.DataFrame(index=index) if table is None else per_bag.per_bag_frame(table, index, what, join=join)
        for table, what in [(labels, "labels"), (metadata, "metadata")]
    )
    arrays = {"ids": index.to_numpy(object), "labels": per_bag.label_codes(labels)}

    def encoded(column: pd.Series, array: str) -> dict[str, Any]:
        entry, parts = encode_column(column, array)
        arrays.update(parts)
        return entry

    attributes = {
        "n_bags": n_bags,
        "label_names": list(labels.columns),
        "metadata": [encoded(metadata[name], f"metadata_{i}") for i, name in enumerate(metadata)],
        "groups": None,
    }
    if groups is not None:
        attributes["groups"] = encoded(per_bag.check_groups(groups, metadata, join=join), "groups")
    return attributes, arrays


def _check_feature_names(names: Sequence[Any] | None, n_features: int) -> list[str] | None:
    if names is None or not n_features:
        return None
    if len(names) != n_features:
        raise InputError(f"There are {n_features} features but {len(names)} feature names. Give one each.")
    return [str(name) for name in names]
