"""MATLAB files: bags in a cell array or an array of structs, with their labels beside them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskcaus.bags.per_instance import INSTANCE_LABEL
from daskcaus.bags.readers.base import (
    Bag,
    BagReader,
    Piece,
    join_into_pieces,
    per_bag_table_of,
    require_finite,
    take_columns,
)
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import TableReader
from daskcaus.tables.names import option, warn

from .loading import load_variables
from .variables import Part, chosen_variables, find_parts, label_names

# How many times more the columns' means must vary than the rows' to show that columns are features.
_CLEARLY = 10


class MatlabBags(BagReader):
    knows_all_ids = True

    def __init__(self, path: str, settings: ReadSettings) -> None:
        self.name, self._settings = path, settings
        variables = chosen_variables(load_variables(path), settings.variable, path)
        self._parts = find_parts(variables, path)
        self._bags = self._oriented([bag for part in self._parts for bag in part.bags])
        names = [name for part in self._parts for name in part.ids]
        is_named = len(set(names) - {""}) == len(self._bags)
        self.known_ids = names if is_named else list(map(str, range(len(self._bags))))
        self._width = next(bag.shape[1] for bag in self._bags if bag.size)
        self._kept = self.choose_features(None, self._width, settings)
        self._labels = {} if settings.labels is not None else self._read_labels(variables)
        self.own_labels = list(self._labels)

    def pieces(self) -> Iterator[Piece]:
        truths = self._as_instance_labels(dict(self._instance_truths()))
        return join_into_pieces(self._bag(at, truths.get(at)) for at in range(len(self._bags)))

    def per_bag_table(self) -> TableReader:
        splits = [part.split for part in self._parts for _ in part.bags]
        columns: dict[str, Any] = {"split": splits} if len(self._parts) > 1 else {}
        return per_bag_table_of(self.name, self.known_ids, columns | self._labels)

    def _bag(self, position: int, truth: NDArray | None) -> Bag:
        rows = take_columns(self._bags[position].reshape(-1, self._width).astype(np.float64), self._kept)
        require_finite(
            rows,
            lambda i, j: f"{self.name}, bag {position + 1}, instance {i + 1}, feature {self._kept[j] + 1}",
        )
        return self.known_ids[position], rows, {} if truth is None else {INSTANCE_LABEL: truth}

    def _oriented(self, bags: list[NDArray]) -> list[NDArray]:
        """Each bag as instances by features. The size that all bags share is the number of features."""
        filled = [bag for bag in bags if bag.size]
        if not filled:
            raise InputError(f"{self.name} has only empty bags. Export it again with its data.")
        shared = [len({bag.shape[side] for bag in filled}) == 1 for side in (0, 1)]
        axis = self._parts[0].instances_in or self._settings.instances_in
        if axis is None:
            axis = self._infer_orientation(filled) if all(shared) else "columns" if shared[0] else "rows"
        across = int(axis == "rows")  # the side along which the features lie
        width = filled[0].shape[across]
        if not shared[across]:
            odd = next(n for n, bag in enumerate(bags) if bag.size and bag.shape[across] != width)
            raise InputError(
                f"{self.name}: the first bag is {_size(filled[0])}, but bag {odd + 1} is {_size(bags[odd])}. "
                "Every instance needs the same features."
            )
        return [(bag if axis == "rows" else bag.T) if bag.size else np.empty((0, width)) for bag in bags]

    def _infer_orientation(self, bags: list[NDArray]) -> str:
        doubt = f"{self.name}: every bag is {_size(bags[0])}, so instances could be its rows or its columns"
        mean = np.nan_to_num(np.mean(bags[:1000], axis=0, dtype=np.float64))
        noise = np.nan_to_num(np.mean(np.var(bags[:1000], axis=0))) / min(len(bags), 1000)
        # Instances are alike on average, whereas each feature has a level of its own.
        if mean.size > 1 and mean.mean(axis=0).var() <= _CLEARLY * max(mean.mean(axis=1).var(), noise):
            raise InputError(f"{doubt}. Say which with {option('instances_in')}.")
        warn(
            f"{doubt}. They were read as rows, since the columns differ as features do; "
            f"{option('instances_in')} decides."
        )
        return "rows"

    def _read_labels(self, variables: dict[str, NDArray]) -> dict[str, Any]:
        axis = self._settings.labels_in or self._infer_label_axis()
        matrices = [None if part.labels is None else self._bags_by_labels(part, axis) for part in self._parts]
        widths = {matrix.shape[1] for matrix in matrices if matrix is not None}
        if not widths:
            return {}
        if len(widths) > 1:
            raise InputError(f"{self.name}: its parts have different numbers of labels, {sorted(widths)}.")
        (width,) = widths
        known = [
            np.full((len(part.bags), width), np.nan) if matrix is None else matrix
            for part, matrix in zip(self._parts, matrices, strict=True)
        ]
        numbered = [f"label_{q}" for q in range(width)]
        names = ["class"] if width == 1 else label_names(variables, width) or numbered
        return dict(zip(names, np.concatenate(known).T, strict=True))

    def _infer_label_axis(self) -> str | None:
        """Whether each label is a row or a column, if the parts that show it agree."""
        shapes = [(part.labels.shape, len(part.bags)) for part in self._parts if part.labels is not None]
        axes = {"columns" if height == n else "rows" for (height, width), n in shapes if height != width}
        return axes.pop() if len(axes) == 1 else None

    def _bags_by_labels(self, part: Part, axis: str | None) -> NDArray:
        assert part.labels is not None
        labels, n_bags = part.labels, len(part.bags)
        if axis is None and labels.shape == (n_bags, n_bags) and n_bags > 1:
            raise InputError(
                f"{self.name}: the labels are {_size(labels)}, as many as the bags, so each label could be "
                f"a row or a column. Say which with {option('labels_in')}."
            )
        labels = labels.T if axis == "rows" or (axis is None and len(labels) != n_bags) else labels
        if len(labels) != n_bags:
            raise InputError(
                f"{self.name} has {n_bags:,} bags, but labels of size {_size(part.labels)}. Make them agree."
            )
        return labels

    def _instance_truths(self) -> Iterator[tuple[int, NDArray]]:
        """By bag, with a row per instance. Arrays of other sizes are about something else."""
        first = 0
        for part in self._parts:
            for at, truth in enumerate(part.instance_labels, first):
                if truth.size and len(self._bags[at]) in truth.shape:
                    yield at, truth if len(truth) == len(self._bags[at]) else truth.T
            first += len(part.bags)

    def _as_instance_labels(self, truths: dict[int, NDArray]) -> dict[int, NDArray]:
        """Label names where each instance has one label at most, or else a 0/1 column per label."""
        names = np.array(self.own_labels, object)
        widths = {truth.shape[1] for truth in truths.values()}
        if widths == {1} and len(names) > 1:  # class numbers, which MATLAB counts from 1
            lookup = dict(enumerate(names, 1))
            return {at: np.array([lookup.get(x, "") for x in t[:, 0]], object) for at, t in truths.items()}
        if widths == {1}:
            is_signs = all(truth.all() for truth in truths.values())
            return {at: (np.maximum(t, 0) if is_signs else t)[:, 0] for at, t in truths.items()}
        if widths != {len(names)}:
            return {}
        if self._settings.label_columns or all(((t > 0).sum(axis=1) <= 1).all() for t in truths.values()):
            return {
                at: np.where((t > 0).any(axis=1), names[t.argmax(axis=1)], "") for at, t in truths.items()
            }
        return {at: (t > 0).astype(np.int8) for at, t in truths.items()}


def _size(matrix: NDArray) -> str:
    return " x ".join(map(str, matrix.shape))
