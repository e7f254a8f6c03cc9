"""A block's bags for a task to work on. A bag that is too large to hold is read a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..bags.blocks import Block, block_rows
from .ragged import Ragged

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


def bags_of(block: Block, columns: NDArray | None = None, stretch: slice = slice(None)) -> Ragged:
    """A stretch of the block's bags, with the features at `columns` or all of them."""

    def read(start: int, stop: int) -> NDArray:
        instances = block.read(start, stop)
        return instances if columns is None else instances[:, columns]

    first, last, _ = stretch.indices(len(block.offsets) - 1)
    offsets, window_rows = block.offsets[first : last + 1], block_rows(block.read(0, 0).shape[1])
    if offsets[-1] - offsets[0] <= _MOST_WINDOWS_HELD * window_rows:
        return Ragged.whole(read(offsets[0], offsets[-1]), offsets - offsets[0])
    # Two windows, since a piece of rows may straddle them.
    window = lru_cache(2)(lambda number: read(number * window_rows, (number + 1) * window_rows))
    rows = StreamedRows(window, window_rows, np.arange(offsets[0], offsets[-1]), read(0, 0))
    return Ragged.whole(cast(NDArray, rows), offsets - offsets[0])


def with_added(bags: Ragged, added: NDArray) -> Ragged:
    """Whole bags, each with these instances at its end."""
    at, instances = np.repeat(bags.offsets[1:], len(added)), cast(NDArray | StreamedRows, bags.instances)
    if isinstance(instances, StreamedRows):
        rows = np.insert(instances.rows, at, np.tile(np.arange(-len(added), 0), len(bags)))
        instances = replace(instances, rows=rows, added=added)
    else:
        instances = np.insert(instances.astype(added.dtype), at, np.tile(added, (len(bags), 1)), axis=0)
    return Ragged.whole(cast(NDArray, instances), bags.offsets + len(added) * np.arange(len(bags) + 1))
