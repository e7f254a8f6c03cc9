"""A block's bags for a task to work on. A bag that is too large to hold is read a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..bags.blocks import Block, Runs, block_rows, offsets_of
from ..bags.cofactor import with_cofactor
from ..errors import InputError
from .ragged import Ragged
from .wild_values import Bounds

# A block ends with a whole bag, so most run over their usual size. Up to this many times it, they are held.
_MOST_WINDOWS_HELD = 4


@dataclass(frozen=True)
class StreamedRows:
    """Stands in for an array of instances. A slice reads its rows, and a mask or positions select lazily.

    `window` gives each run of `window_rows` of the block's rows. A negative entry of `rows` counts from the
    end of `added`.
    """

    window: Callable[[int], NDArray]
    window_rows: int
    rows: NDArray
    added: NDArray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.added.shape[1]

    def __getitem__(self, key: slice | NDArray) -> Any:
        rows = self.rows[key]
        if not isinstance(key, slice):
            return replace(self, rows=rows)
        values, numbers = np.empty((len(rows), self.shape[1]), self.added.dtype), rows // self.window_rows
        values[rows < 0] = self.added[rows[rows < 0]]
        for number in np.unique(numbers[rows >= 0]).tolist():
            values[numbers == number] = self.window(number)[rows[numbers == number] % self.window_rows]
        return values


@dataclass(frozen=True)
class Alignment:
    """From some bags' features to a model's.

    The per-instance columns in `of_instances`, and then the values in `of_bags`, follow each instance's own
    features. `columns` picks the model's from all those. The `cofactors` are the bags' and the model's.
    Last, each bag loses the row of `offsets` that `batches` gives it.
    """

    columns: NDArray | None = None
    of_instances: list[str] = field(default_factory=list)
    of_bags: NDArray | None = None
    cofactors: tuple[float | None, float | None] = (None, None)
    offsets: NDArray | None = None
    batches: NDArray | None = None

    @property
    def changes_nothing(self) -> bool:
        return self.columns is None and self.cofactors[0] == self.cofactors[1]

    def take(self, bags: NDArray) -> "Alignment":
        of_bags, batches = (None if each is None else each[bags] for each in (self.of_bags, self.batches))
        return replace(self, of_bags=of_bags, batches=batches)


@dataclass(frozen=True)
class ModelBlock:
    """A block, and how a model reads it.

    `alignment` is for the block's bags, and `added` has the values of its `of_instances`. Those in
    `per_instance` come last. If `tallied`, the kinds are given, and a bag is read as one weighted row for
    each kind that it holds. `weights` are those of the stored rows, if they have any.
    """

    stored: Block
    bounds: Bounds
    alignment: Alignment
    added: NDArray | None = None
    per_instance: NDArray | None = None
    tallied: bool = False
    weights: NDArray | None = None

    @property
    def positions(self) -> NDArray:
        return self.stored.positions


def blocks_of(
    bags: Bags, bounds: Bounds, alignment: Alignment | None = None, per_instance: NDArray | None = None
) -> list[ModelBlock]:
    """`per_instance` has a value for each instance of the whole collection, even if the bags are a subset."""
    alignment = alignment or Alignment()
    view = view_of(bags)
    starts = view.starts
    sizes = view.sizes
    blocks = []
    for block in view.blocks():
        at = block.positions
        runs = Runs(starts[at], sizes[at])
        own = alignment.take(at)
        added = [_numbers(bags, name, runs) for name in alignment.of_instances]
        kinds = None if per_instance is None else per_instance[runs.indices()]
        weights = None if view.source.weights is None else view.source.weights[runs.indices()]
        extras = np.column_stack(added) if added else None
        blocks.append(ModelBlock(block, bounds, own, extras, kinds, weights=weights))
    return blocks


def _numbers(bags: Bags, name: str, runs: Runs) -> NDArray:
    values = view_of(bags).source.instance_column(name, runs.indices())
    if (
        values.ndim == 1
        and np.isfinite(numbers := pd.to_numeric(values, errors="coerce").astype(float)).all()
    ):
        return numbers
    raise InputError(
        f"The model has {name!r} as a feature, but in these bags that column has blanks or words. Fill it "
        "with numbers, or fit again without it."
    )


def bags_of(block: ModelBlock, stretch: slice = slice(None), wild: set[int] | None = None) -> Ragged:
    """A stretch of the block's bags. `wild` gains the position of each that is found to have a wild value."""
    edges = block.stored.offsets

    def owners(rows: NDArray) -> NDArray:
        return np.searchsorted(edges, rows, "right") - 1

    def read(start: int, stop: int) -> NDArray:
        instances = block.stored.read(start, stop)
        alignment = block.alignment
        raw = [] if block.added is None else [block.added[start:stop]]
        if alignment.of_bags is not None:
            raw.append(alignment.of_bags[owners(start + np.arange(len(instances)))])
        instances = with_cofactor(instances, *alignment.cofactors)
        if raw:
            instances = np.hstack([instances, with_cofactor(np.hstack(raw), None, alignment.cofactors[1])])
        instances, rows = block.bounds.tamed(
            instances if alignment.columns is None else instances[:, alignment.columns]
        )
        if alignment.offsets is not None and alignment.batches is not None:
            instances = (
                instances - alignment.offsets[alignment.batches[owners(start + np.arange(len(instances)))]]
            )
        if wild is not None and len(rows):
            wild.update(block.positions[owners(start + rows)].tolist())
        if block.per_instance is not None:
            return np.column_stack([instances, block.per_instance[start:stop]])
        return instances

    first, last, _ = stretch.indices(len(edges) - 1)
    offsets = edges[first : last + 1]
    n_features = block.stored.read(0, 0).shape[1]
    weights = None if block.weights is None else block.weights[offsets[0] : offsets[-1]]
    if block.tallied:
        kinds = block.stored.numbers()[offsets[0] : offsets[-1]]
        return Ragged.tally(kinds, offsets - offsets[0], n_features, weights)
    window_rows = block_rows(n_features)
    if offsets[-1] - offsets[0] <= _MOST_WINDOWS_HELD * window_rows:
        return Ragged.whole(read(offsets[0], offsets[-1]), offsets - offsets[0], weights)
    # Two windows, since a piece of rows may straddle them.
    window = lru_cache(2)(lambda number: read(number * window_rows, (number + 1) * window_rows))
    rows = StreamedRows(window, window_rows, np.arange(offsets[0], offsets[-1]), read(0, 0))
    return Ragged.whole(cast(NDArray, rows), offsets - offsets[0], weights)


def instances_of(block: ModelBlock, stretch: slice = slice(None), wild: set[int] | None = None) -> Ragged:
    """As `bags_of`, for learning kinds, which is done from instances: a weighted row comes that many times.

    Where that would add over a block of rows, it comes in proportion, and its copies share its weight.
    """
    bags = bags_of(block, stretch, wild)
    if block.weights is None or block.tallied:
        return bags
    share = min(1, block_rows(bags.instances.shape[1]) / max(bags.sizes.sum(), 1))
    repeats = np.ceil(share * bags.weights.astype(float)).astype(np.int64)
    rows = np.repeat(np.arange(len(repeats)), repeats)
    weights = (bags.weights / repeats).astype(np.float32)
    return Ragged(bags.instances[rows], offsets_of(repeats)[bags.offsets], weights[rows], bags.places[rows])


def with_added(bags: Ragged, added: NDArray) -> Ragged:
    """Whole bags, each with these instances at its end."""
    at, instances = np.repeat(bags.offsets[1:], len(added)), cast(NDArray | StreamedRows, bags.instances)
    if isinstance(instances, StreamedRows):
        rows = np.insert(instances.rows, at, np.tile(np.arange(-len(added), 0), len(bags)))
        instances = replace(instances, rows=rows, added=added)
    else:
        instances = np.insert(instances.astype(added.dtype), at, np.tile(added, (len(bags), 1)), axis=0)
    offsets = bags.offsets + len(added) * np.arange(len(bags) + 1)
    return Ragged.whole(cast(NDArray, instances), offsets, np.insert(bags.weights, at, 1))
