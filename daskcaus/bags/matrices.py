"""What is done alike to instances in a dense array and in a sparse one."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix: TypeAlias = NDArray | sparse.csr_array


def as_csr(matrix: Any) -> sparse.csr_array:
    """With each row's columns distinct and in order. The caller's matrix is never changed."""
    if matrix.dtype == np.float16:  # which SciPy lacks
        matrix = matrix.astype(np.float32)
    rows = sparse.csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_dense(matrix: Any) -> NDArray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def held_values(matrix: Matrix) -> NDArray:
    """All values but the zeros that a sparse matrix leaves out."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def with_values(matrix: Matrix, values: NDArray) -> Matrix:
    """The matrix with other `held_values`."""
    if isinstance(matrix, np.ndarray):
        return values
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def place_of(matrix: Matrix, position: int) -> tuple[int, int]:
    """The row and column of one of the flattened `held_values`."""
    if isinstance(matrix, np.ndarray):
        return divmod(position, matrix.shape[1])
    return int(np.searchsorted(matrix.indptr, position, "right")) - 1, int(matrix.indices[position])


def first_beyond(matrix: Matrix, largest: float = sys.float_info.max) -> tuple[int, int] | None:
    """The row and column of the first NaN, infinity or value of a greater size."""
    values = held_values(matrix)
    if values.dtype.kind != "f" or not values.size:
        return None
    if values.dtype == np.float16:  # NumPy's arithmetic on halves is slow, and the exponent bits tell.
        if (values.view(np.uint16) & 0x7FFF).max() < 0x7C00:
            return None
    elif float(values.min()) >= -largest and float(values.max()) <= largest:
        return None
    return place_of(matrix, int((np.abs(values, dtype=np.float64) <= largest).argmin()))


def bytes_of(matrix: Matrix) -> int:
    if isinstance(matrix, np.ndarray):
        return matrix.nbytes
    return matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """One below the other, and sparse if the first is."""
    if len(matrices) == 1:
        return matrices[0]
    if sparse.issparse(matrices[0]):
        return sparse.vstack([as_csr(matrix) for matrix in matrices], format="csr")
    return np.concatenate([as_dense(matrix) for matrix in matrices])
