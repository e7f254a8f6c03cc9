"""The rows of an AnnData's matrix in a given order, a piece at a time, in bounded memory.

A file is read once, from start to end. If it lies by gene, or a sample's cells are scattered, its values are
dealt out to their pieces through a scratch file. Sparse matrices are read from their three datasets, since
anndata's own row slices load the whole of one that lies by gene.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
import zarr
from numpy.typing import NDArray
from scipy import sparse

from daskcaus.bags.blocks import split_bags
from daskcaus.bags.matrices import Matrix, as_csr
from daskcaus.bags.readers import base
from daskcaus.bags.readers.formats.folders.files import MAX_WIDTH, check_declared_size
from daskcaus.errors import InputError, StoreError

_VALUE_BYTES = 8  # in a sparse matrix: a number and its index
_MOST_ROWS = 2**18
_GROUPS: tuple[Any, ...] = (h5py.Group, zarr.Group)
_ARRAYS = (np.ndarray, h5py.Dataset, zarr.Array)


def checked_width(matrix: Any, n_cells: int, name: str) -> int:
    """The number of features. Anything but a row of numbers per cell is refused."""
    is_group = isinstance(matrix, _GROUPS) and _sparse_format(matrix) in ("csr", "csc")
    if not (is_group or sparse.issparse(matrix) or isinstance(matrix, _ARRAYS)):
        raise InputError(f"{name} is a {type(matrix).__name__}. Make it a NumPy array or a sparse matrix.")
    shape, values = _shape(matrix), matrix["data"] if is_group else matrix
    if values.dtype.kind not in "biuf" or len(shape) != 2 or shape[0] != n_cells or shape[1] > MAX_WIDTH:
        raise InputError(
            f"{name} holds {values.dtype} values of shape {shape}. Features must be a row of at most "
            f"{MAX_WIDTH:,} real numbers for each of the {n_cells:,} cells."
        )
    if isinstance(matrix, h5py.Dataset):
        check_declared_size(matrix, name)
    return shape[1]


def rows_in_order(matrix: Any, order: NDArray) -> Iterator[Matrix]:
    """``matrix[order]`` in consecutive pieces, sparse if the matrix is."""
    if isinstance(matrix, _GROUPS):
        yield from _sparse_rows_of_file(matrix, order)
    elif sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        for start, stop in pairwise(_sparse_bounds(np.diff(matrix.indptr)[order])):
            yield as_csr(matrix[order[start:stop]])
    else:
        bounds = _dense_bounds(matrix, len(order))
        if isinstance(matrix, np.ndarray):
            yield from (np.asarray(matrix)[order[start:stop]] for start, stop in pairwise(bounds))
        elif _is_sorted(order):
            yield from rows_between(matrix, 0, len(order))
        else:
            places = np.argsort(order)
            parts = ((places[start:stop], matrix[start:stop]) for start, stop in pairwise(bounds))
            yield from (rows[np.argsort(keys)] for keys, rows in _dealt_out(parts, bounds))


def path_in_file(matrix: Any) -> str | None:
    return matrix.name if isinstance(matrix, h5py.Group | zarr.Group | h5py.Dataset | zarr.Array) else None


def stretches_of(matrix: Any, order: NDArray, n_kept: int) -> list[tuple[int, int, int]]:
    """Each task's first row, its end and its sparse values, if a file has the rows in order and apart."""
    if not _is_sorted(order):
        return []
    if isinstance(matrix, h5py.Dataset | zarr.Array):
        row_bytes = n_kept * (matrix.dtype.itemsize if matrix.dtype.kind == "f" else 4)
        fewest = base.PIECE_BYTES // max(1, row_bytes)
        step = max(1, fewest, base.rows_per_part(len(order), row_bytes))
        return [(start, min(start + step, len(order)), 0) for start in range(0, len(order), step)]
    # Only the values themselves show how many of them the kept features have.
    if _sparse_format(matrix) != "csr" or n_kept != _shape(matrix)[1]:
        return []
    indptr = _indptr(matrix, len(order))
    bounds = _sparse_bounds(np.diff(indptr)).tolist()
    step = int(np.clip(len(bounds) // 8, 2, 16))
    return [
        (start, stop, int(indptr[stop] - indptr[start]))
        for start, stop in pairwise([*bounds[:-1:step], len(order)])
    ]


def rows_between(matrix: Any, start: int, stop: int) -> Iterator[Matrix]:
    """One of the `stretches_of` a matrix, in pieces."""
    if isinstance(matrix, _GROUPS):
        indptr = matrix["indptr"][start : stop + 1].astype(np.int64)
        for first, end in pairwise(_sparse_bounds(np.diff(indptr))):
            yield as_csr(_lines(matrix, indptr[first : end + 1], _shape(matrix)[1]))
    else:
        yield from (matrix[first:end] for first, end in pairwise(start + _dense_bounds(matrix, stop - start)))


def _dense_bounds(matrix: Any, n_rows: int) -> NDArray:
    step = np.clip(base.PIECE_BYTES // max(1, matrix.shape[1] * matrix.dtype.itemsize), 1, _MOST_ROWS)
    return np.append(np.arange(0, n_rows, step), n_rows)


def _sparse_format(group: Any) -> str:
    return str(group.attrs.get("encoding-type", group.attrs.get("h5sparse_format"))).removesuffix("_matrix")


def _shape(matrix: Any) -> tuple[int, ...]:
    if isinstance(matrix, _GROUPS):
        return tuple(map(int, matrix.attrs.get("shape", matrix.attrs.get("h5sparse_shape", ()))))
    return matrix.shape or ()


def _is_sorted(order: NDArray) -> bool:
    return bool((np.diff(order) > 0).all())


def _sparse_bounds(counts: NDArray) -> NDArray:
    """Where to cut rows that hold so many values each into pieces."""
    n_values = max(1, base.PIECE_BYTES // _VALUE_BYTES)
    parts = split_bags(np.maximum(counts, n_values // _MOST_ROWS), n_values)
    return np.array([*(part.start for part in parts), len(counts)])


def _indptr(group: Any, n_lines: int) -> NDArray:
    indptr = group["indptr"][:].astype(np.int64)
    n_values = min(group["data"].shape[0], group["indices"].shape[0])
    if len(indptr) != n_lines + 1 or indptr[0] or (np.diff(indptr) < 0).any() or indptr[-1] > n_values:
        raise ValueError("the parts of its sparse matrix don't agree")
    return indptr


def _lines(group: Any, indptr: NDArray, length: int) -> sparse.csr_array:
    """The rows, or the columns, that a stretch of a sparse matrix's `indptr` spans."""
    held = slice(indptr[0], indptr[-1])
    ends = (indptr - indptr[0]).astype(sparse.get_index_dtype(maxval=held.stop))
    values = group["data"][held]
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    part = sparse.csr_array((values, group["indices"][held], ends), shape=(len(indptr) - 1, length))
    part.check_format()  # SciPy would follow an index that is out of range.
    return part


def _sparse_rows_of_file(group: Any, order: NDArray) -> Iterator[sparse.csr_array]:
    (n_cells, width), by_cell = _shape(group), _sparse_format(group) == "csr"
    n_lines, line_length = (n_cells, width) if by_cell else (width, n_cells)
    indptr = _indptr(group, n_lines)
    counts: Any = np.diff(indptr)
    stretches = list(pairwise(_sparse_bounds(counts)))

    def lines(start: int, stop: int) -> sparse.csr_array:
        return _lines(group, indptr[start : stop + 1], line_length)

    if by_cell and _is_sorted(order):
        yield from (as_csr(lines(*stretch)) for stretch in stretches)
        return
    if not by_cell:
        counts = sum(np.bincount(lines(*stretch).indices, minlength=n_cells) for stretch in stretches)
    places, bounds = (
        np.argsort(order).astype(sparse.get_index_dtype(maxval=n_cells)),
        _sparse_bounds(counts[order]),
    )

    def triplets(start: int, stop: int) -> tuple[NDArray, ...]:
        part = lines(start, stop).tocoo()
        cells, genes = (part.row + start, part.col) if by_cell else (part.col, part.row + start)
        return places[cells], genes.astype(np.int32), part.data

    dealt = _dealt_out((triplets(*stretch) for stretch in stretches), bounds)
    for (start, stop), (cells, genes, values) in zip(pairwise(bounds.tolist()), dealt, strict=True):
        yield sparse.csr_array((values, (cells - start, genes)), shape=(stop - start, width))


def _dealt_out(parts: Iterable[tuple[NDArray, ...]], bounds: NDArray) -> Iterator[list[NDArray]]:
    """For each bound and the next, the entries of all parts whose keys, the first array, lie between them."""
    with tempfile.TemporaryFile(prefix="daskcaus-") as scratch:
        written = []  # for each part: where its arrays start in the file, and where each range starts in them
        for arrays in parts:
            by_key, starts = np.argsort(arrays[0], kind="stable"), []
            for values in arrays:
                starts.append(scratch.tell())
                try:
                    scratch.write(values[by_key].tobytes())
                    scratch.flush()
                except OSError as error:
                    raise StoreError(
                        f"Cells are sorted by bag in {tempfile.gettempdir()}, which could not be written "
                        f"({error}). Set TMPDIR to a folder with room for the matrix."
                    ) from error
            written.append((starts, np.searchsorted(arrays[0][by_key], bounds)))

        def collect(column: int, piece: int) -> NDArray:
            like, found = arrays[column], bytearray()
            entry_bytes = like.itemsize * math.prod(like.shape[1:])
            for starts, edges in written:
                scratch.seek(starts[column] + edges[piece] * entry_bytes)
                found += scratch.read((edges[piece + 1] - edges[piece]) * entry_bytes)
            return np.frombuffer(found, like.dtype).reshape(-1, *like.shape[1:])

        for piece in range(len(bounds) - 1):
            yield [collect(column, piece) for column in range(len(arrays))]
