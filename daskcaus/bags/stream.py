"""Feeding bags that come one at a time to a writer, in batches."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.validation import listed

from . import per_instance
from .arrays import BagArrays
from .blocks import offsets_of
from .matrices import Matrix, bytes_of, stacked
from .per_bag import check_ids, named_frame
from .per_instance import INSTANCE_LABEL
from .writer import BagWriter

_BATCH_BYTES = 8 * 2**20
_BATCH_BAGS = 10_000
_KEYS = ["instances", "id", "labels", "instance_labels", "instance_columns"]


@dataclass(slots=True)
class _Bag:
    name: Any
    rows: Matrix
    labels: Any
    columns: dict[str, NDArray] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.rows.shape[0]


class BagStream:
    """Takes bags one by one, and keeps only their sizes, ids and labels once they are written."""

    def __init__(self, writer: BagWriter) -> None:
        self._writer = writer
        self._sizes = array("q")
        self._ids: list[pd.Series] = []
        self._labels: list[pd.DataFrame] = []
        self._batch: list[_Bag] = []
        self._batch_bytes = 0
        self._first_has: tuple[bool, bool] | None = None
        self._first_filled: tuple[str, int] | None = None
        self._frame_columns: pd.Index | None = None

    def add_item(self, item: Any) -> None:
        """Add a bag in any form that `Bags.from_iterable` takes."""
        if isinstance(item, Mapping):
            if "instances" not in item or not item.keys() <= set(_KEYS):
                raise InputError(
                    f"The bag at position {len(self._sizes)} has the keys {listed(list(item))}. "
                    f"It needs 'instances', and may have {listed(_KEYS[1:])}."
                )
            columns = dict(item.get("instance_columns", {})) | {INSTANCE_LABEL: item.get("instance_labels")}
            self.add(item["instances"], item.get("id"), item.get("labels"), columns)
        elif isinstance(item, tuple) and len(item) in (2, 3) and np.isscalar(item[0]):
            self.add(item[1], item[0], *item[2:])
        else:
            self.add(item)

    def add(
        self, values: Any, name: Any = None, labels: Any = None, columns: Mapping[str, Any] | None = None
    ) -> None:
        owner = f"The bag at position {len(self._sizes)}" if name is None else f"The bag {str(name)!r}"
        has = (name is not None, labels is not None)
        self._first_has = self._first_has or has
        if has != self._first_has:
            what = "an id" if has[0] != self._first_has[0] else "labels"
            raise InputError(f"{owner} and the first bag differ in having {what}. Give them all one form.")
        if isinstance(values, pd.DataFrame) and len(values):
            values = self._in_column_order(values, owner)
        rows = per_instance.as_features(values, owner)
        if rows.shape[0]:
            self._check_width(rows, owner)
        # Copies, because a generator may hand over the same buffers again and again.
        bag = _Bag(name, rows.copy(), labels.copy() if hasattr(labels, "copy") else labels)
        for column, given in (columns or {}).items():
            if given is not None:
                bag.columns[column] = per_instance.as_column(given, column, bag.size, owner).copy()
        self._batch.append(bag)
        self._sizes.append(bag.size)
        self._batch_bytes += bytes_of(rows)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_BAGS:
            self._flush()

    def finish(self, labels: Any, groups: Any, metadata: Any, feature_names: Any) -> BagArrays:
        self._flush()
        if self._labels and labels is not None:
            raise InputError("The bags came with labels, and labels= was given too. Give them once.")
        if self._labels:
            labels = pd.concat(self._labels, ignore_index=True)
        ids = pd.concat(self._ids) if self._ids else None
        if feature_names is None and not isinstance(self._frame_columns, pd.RangeIndex):
            feature_names = self._frame_columns
        return self._writer.finish(
            self._sizes, ids=ids, labels=labels, groups=groups, metadata=metadata, feature_names=feature_names
        )

    def _in_column_order(self, frame: pd.DataFrame, owner: str) -> pd.DataFrame:
        if self._frame_columns is None:
            self._frame_columns = frame.columns
        if frame.columns.equals(self._frame_columns):
            return frame
        if len(odd := frame.columns.symmetric_difference(self._frame_columns, sort=False)):
            raise InputError(
                f"{owner} and the first bag differ in the columns {listed(odd)}. "
                "Every bag needs the same features."
            )
        return frame[self._frame_columns]

    def _check_width(self, rows: Matrix, owner: str) -> None:
        first, width = self._first_filled = self._first_filled or (owner, rows.shape[1])
        if rows.shape[1] != width:
            raise InputError(
                f"{owner} has {rows.shape[1]} features (shape {rows.shape}), but t{first[1:]} has {width}. "
                "Every bag needs the same features."
            )

    def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if not batch:
            return
        if batch[0].name is not None:
            self._ids.append(pd.Series([bag.name for bag in batch], dtype=object).map(str, "ignore"))
        if batch[0].labels is not None:
            rows = [
                bag.labels.to_dict() if isinstance(bag.labels, pd.Series) else bag.labels for bag in batch
            ]
            self._labels.append(named_frame(rows, "labels"))
        filled = [bag for bag in batch if bag.size]
        if not filled:
            self._writer.append(batch[0].rows)
            return
        offsets, first = offsets_of(np.array([bag.size for bag in batch])), len(self._sizes) - len(batch)

        def place(row: int) -> str:
            at = int(np.searchsorted(offsets, row, "right")) - 1
            name = f"at position {first + at}" if batch[at].name is None else repr(str(batch[at].name))
            return f"row {row - offsets[at]} of the bag {name}"

        names = dict.fromkeys(name for bag in filled for name in bag.columns)
        values = stacked([bag.rows for bag in filled])
        self._writer.append(values, {name: _joined_column(filled, name) for name in names}, place=place)


def add_arrays(stream: BagStream, arrays: Any, ids: Any, columns: Mapping[str, Any]) -> None:
    """Add bags whose ids and per-instance columns come in lists of their own."""
    if isinstance(arrays, pd.DataFrame) or not pd.api.types.is_list_like(arrays, allow_sets=False):
        raise InputError(
            f"Expected a list with a 2-D array per bag, but got a {type(arrays).__name__}. "
            "For a file or a table with a row per instance, use read_bags."
        )
    if isinstance(arrays, Mapping):
        ids = list(arrays) if ids is None else ids
        columns = {
            name: [given.get(key) for key in arrays] if isinstance(given, Mapping) else given
            for name, given in columns.items()
        }
        arrays = arrays.values()
    arrays = list(arrays)
    names = [None] * len(arrays) if ids is None else check_ids(ids, len(arrays)).tolist()
    columns = {name: _per_bag(given, name, arrays) for name, given in columns.items()}
    for position, values in enumerate(arrays):
        stream.add(values, names[position], None, {name: given[position] for name, given in columns.items()})


def _per_bag(given: Any, name: str, arrays: list[Any]) -> list[Any]:
    """An array per bag, from that or from one long column."""
    if len(given) == len(arrays) and any(map(pd.api.types.is_list_like, given)):
        return list(given)
    offsets = offsets_of(np.array([np.shape(values)[0] for values in arrays]))
    if len(given) != offsets[-1]:
        raise InputError(
            f"{name!r} has {len(given):,} entries, but there are {len(arrays):,} bags of {offsets[-1]:,} "
            "instances. Give an array per bag, or a value per instance."
        )
    return np.split(per_instance.as_column(given, name, len(given), "The collection"), offsets[1:-1])


def _joined_column(bags: list[_Bag], name: str) -> NDArray:
    like = next(bag.columns[name] for bag in bags if name in bag.columns)
    parts = [
        bag.columns[name] if name in bag.columns else per_instance.unknowns(bag.size, like) for bag in bags
    ]
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise InputError(
            f"The bags' {name!r} have the shapes {sorted(shapes)} per instance. Give them all one shape."
        )
    if any(part.dtype == object for part in parts):
        parts = [per_instance.converted(part, np.dtype(object)) for part in parts]
    return np.concatenate(parts)
