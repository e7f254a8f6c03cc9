"""Pieces of a collection that a task can carry and read."""

import itertools
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from daskcaus.storage import ShardedRows

from .matrices import Matrix

BLOCK_BYTES = 32 * 2**20
# Narrow instances still cost a row of distances each, so bytes alone would make their blocks too slow.
MAX_BLOCK_ROWS = 2**18


def block_rows(n_features: int) -> int:
    """Rows in a block. Counted in single precision, so that the type on disk can't change an answer."""
    return min(MAX_BLOCK_ROWS, max(1, BLOCK_BYTES // (4 * max(1, n_features))))


def offsets_of(sizes: NDArray) -> NDArray:
    """Where each bag starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def split_bags(sizes: NDArray, n_rows: int) -> list[slice]:
    """Split consecutive bags into stretches of about ``n_rows`` instances."""
    stretch = offsets_of(np.maximum(sizes, 1))[:-1] // n_rows
    firsts = np.flatnonzero(np.diff(stretch, prepend=-1)).tolist()
    return [slice(*bounds) for bounds in itertools.pairwise([*firsts, len(sizes)])]


def _compact(values: NDArray) -> NDArray:
    """Counts in their smallest type, since a million of them travel in the task graph."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


@dataclass(frozen=True)
class Runs:
    """A sequence of rows, given as runs of consecutive rows of a larger array."""

    starts: NDArray
    sizes: NDArray

    @classmethod
    def merged(cls, starts: NDArray, sizes: NDArray) -> "Runs":
        """The same rows in as few runs as possible."""
        starts, sizes = starts[sizes > 0], sizes[sizes > 0]
        firsts = np.flatnonzero(starts != np.concatenate([[-1], starts + sizes])[:-1])
        return cls(_compact(starts[firsts]), _compact(np.diff(offsets_of(sizes)[np.append(firsts, -1)])))

    def __len__(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))

    def split(self, bounds: NDArray) -> list["Runs"]:
        """The stretches of the sequence between each bound and the next."""
        offsets = offsets_of(self.sizes)
        parts = []
        for start, stop in itertools.pairwise(bounds.tolist()):
            first, last = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
            edges = np.clip(offsets[first : last + 1], start, stop)
            starts = self.starts[first:last].astype(np.int64) + edges[:-1] - offsets[first:last]
            parts.append(Runs.merged(starts, np.diff(edges)))
        return parts

    def indices(self) -> NDArray:
        offsets = offsets_of(self.sizes)
        shifts = self.starts.astype(np.int64) - offsets[:-1]
        return np.repeat(shifts, np.diff(offsets)) + np.arange(offsets[-1])


@dataclass(frozen=True)
class MemoryRows:
    """Instances in memory, read as those in a store are."""

    values: NDArray

    @property
    def rows_per_file(self) -> int:
        return block_rows(self.values.shape[1])

    def read(self, start: int, stop: int) -> NDArray:
        return self.values[start:stop]

    def take(self, rows: NDArray) -> NDArray:
        return self.values.take(rows, axis=0)


@dataclass(frozen=True)
class SparseRows:
    """Instances as the three arrays of a CSR matrix, in memory or in a store. They are read as dense rows."""

    data: MemoryRows | ShardedRows
    indices: MemoryRows | ShardedRows
    indptr: MemoryRows | ShardedRows
    n_features: int

    @property
    def rows_per_file(self) -> int:
        return block_rows(self.n_features)

    def read(self, start: int, stop: int) -> NDArray:
        return self.take(np.arange(start, stop))

    def take(self, rows: NDArray) -> NDArray:
        return self.take_sparse(rows).toarray()

    def take_sparse(self, rows: NDArray) -> sparse.csr_array:
        starts, stops = self._extents(rows, rows + 1)
        runs = Runs.merged(starts, stops - starts)
        data, indices = (InstanceRows(array, runs).read() for array in (self.data, self.indices))
        indptr = offsets_of(stops - starts).astype(sparse.get_index_dtype(maxval=len(data)))
        # Copies, since SciPy sorts in place and what is in memory is read-only.
        parts = (data.copy(), indices.astype(indptr.dtype), indptr)
        return sparse.csr_array(parts, shape=(len(rows), self.n_features))

    def narrowed(self, starts: NDArray, stops: NDArray) -> "SparseRows":
        """A lighter copy of stored rows that can read only these runs of them."""
        data, indices, indptr = (cast(ShardedRows, each) for each in (self.data, self.indices, self.indptr))
        extents = self._extents(starts, stops)
        return SparseRows(
            data.narrowed(*extents),
            indices.narrowed(*extents),
            indptr.narrowed(starts, stops + 1),
            self.n_features,
        )

    def _extents(self, starts: NDArray, stops: NDArray) -> list[NDArray]:
        """Where the values of each run of rows start, and where they stop."""
        return np.split(self.indptr.take(np.concatenate([starts, stops])), 2)


@dataclass(frozen=True)
class IndicatorRows:
    """Rows of zeros, each with a 1 in the column that `numbers` gives it. A row of -1 has none."""

    numbers: NDArray
    n_features: int

    @property
    def rows_per_file(self) -> int:
        return block_rows(self.n_features)

    def read(self, start: int, stop: int) -> NDArray:
        return self.take(slice(start, stop))

    def take(self, rows: NDArray | slice) -> NDArray:
        return np.eye(self.n_features + 1, self.n_features, dtype=np.float32)[self.numbers[rows]]


RowArray = MemoryRows | ShardedRows | SparseRows | IndicatorRows


@dataclass(frozen=True)
class InstanceRows:
    """Some of a collection's instances."""

    array: RowArray
    runs: Runs

    def read(self, start: int = 0, stop: int | None = None) -> NDArray:
        n_rows = len(self.runs)
        start, stop, _ = slice(start, stop).indices(n_rows)
        if stop <= start:
            return self.array.read(0, 0)
        runs = self.runs if stop - start == n_rows else self.runs.split(np.array([start, stop]))[0]
        if len(runs.starts) == 1:
            first = int(runs.starts[0])
            return self.array.read(first, first + stop - start)
        return self.array.take(runs.indices())

    def as_stored(self) -> Matrix:
        """All these rows, sparse if the collection is."""
        if isinstance(self.array, SparseRows):
            return self.array.take_sparse(self.runs.indices())
        return self.read()

    def numbers(self) -> NDArray:
        """Those of all these rows, which must be `IndicatorRows`."""
        return InstanceRows(MemoryRows(cast(IndicatorRows, self.array).numbers), self.runs).read()

    def __reduce__(self) -> tuple[type, tuple[RowArray, Runs]]:
        """Travel with these rows alone, or with the checksums of their chunks alone."""
        whole = Runs(np.array([0]), np.array([len(self.runs)]))
        if isinstance(self.array, MemoryRows):
            return InstanceRows, (MemoryRows(self.read()), whole)
        if isinstance(self.array, IndicatorRows):
            return InstanceRows, (IndicatorRows(self.numbers(), self.array.n_features), whole)
        if isinstance(self.array, SparseRows) and isinstance(self.array.data, MemoryRows):
            own = self.array.take_sparse(self.runs.indices())
            data, indices, indptr = map(MemoryRows, (own.data, own.indices, own.indptr))
            return InstanceRows, (SparseRows(data, indices, indptr, own.shape[1]), whole)
        starts = self.runs.starts.astype(np.int64)
        return InstanceRows, (
            self.array.narrowed(starts, starts + self.runs.sizes.astype(np.int64)),
            self.runs,
        )


class Block:
    """Whole bags that one task handles."""

    def __init__(self, positions: NDArray, sizes: NDArray, rows: InstanceRows) -> None:
        self._positions = Runs.merged(positions, np.ones_like(positions))
        self._sizes = _compact(sizes)
        self._rows = rows

    @property
    def positions(self) -> NDArray:
        """Where its bags stand in the collection. They need not be adjacent or ascending."""
        return self._positions.indices()

    @property
    def offsets(self) -> NDArray:
        """Bag ``i`` of the block is its rows from ``offsets[i]`` up to ``offsets[i + 1]``."""
        return offsets_of(self._sizes)

    def numbers(self) -> NDArray:
        """Where each of its rows has its 1, if they are `IndicatorRows`."""
        return self._rows.numbers()

    def read(self, start: int = 0, stop: int | None = None) -> NDArray:
        """Some or all of its rows, dense and in their stored type. The result may be read-only."""
        return self._rows.read(start, stop)
