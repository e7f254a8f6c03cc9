"""Kernels, their Nyström features, and the scaling of columns that precedes them. Nothing here is random.

The independence tests use `gaussian_features`: double precision, and independent of the order of the rows.
The classifiers use `cauchy_features`: single precision, with a basis that applies to new instances.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

# Differences this small beside the values themselves are rounding error.
_ROUNDING = 1e-13
# Added to the landmarks' eigenvalues, so that single precision survives their inverse root.
_JITTER = 1e-3
# Rows handled at once. Fewer cost more in calls, and the distances of more would leave the processor's cache.
_PIECE = 2048

_Product = Callable[[NDArray, NDArray], NDArray]


def is_constant(columns: NDArray) -> NDArray:
    """For each column, whether it holds one value, up to rounding."""
    return np.ptp(columns, axis=0) <= _ROUNDING * np.abs(columns).max(axis=0)


def standardise(columns: NDArray) -> NDArray:
    """Give each column mean 0 and variance 1. A constant column becomes zeros."""
    constant = is_constant(columns)
    # Dividing by the range first keeps the squares of very large or very small values finite.
    centred = (columns - columns.mean(axis=0)) / np.where(constant, np.inf, np.ptp(columns, axis=0))
    return centred / np.where(constant, 1.0, centred.std(axis=0))


def mid_ranks(values: NDArray) -> NDArray:
    """Ranks within (0, 1); tied values share their mean rank."""
    order = np.argsort(values)
    ascending = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[1:] + edges[:-1]) / 2, edges[1:] - edges[:-1])
    return ranks / len(values)


def standard_ranks(columns: NDArray) -> NDArray:
    return standardise(np.column_stack([mid_ranks(column) for column in columns.T]))


def even_out(columns: NDArray) -> NDArray:
    """Blend each column with its ranks, and standardise it.

    Ranks alone would close the gap between a rare cluster and the rest; values alone would let a long tail
    squeeze the bulk into one point.
    """
    values = standardise(columns)
    return standardise(values + 0.5 * standard_ranks(values))


def row_keys(points: NDArray) -> NDArray:
    """One number per row, equal for equal rows and almost surely different otherwise."""
    weights, step = np.cos(np.arange(points.shape[1])), max(1, 2**20 // max(1, points.shape[1]))
    if len(points) <= step:
        return (points * weights).sum(axis=1)
    parts = [(points[start : start + step] * weights).sum(axis=1) for start in range(0, len(points), step)]
    return np.concatenate(parts)


def evenly_spaced(items: NDArray, count: int) -> NDArray:
    """At most `count` items, from the first to the last."""
    count = min(count, len(items))
    return items[(np.arange(count) * ((len(items) - 1) / max(count - 1, 1))).round().astype(int)]


def median_distance(points: NDArray) -> float:
    """The median distance between distinct points, which is positive even when most points are tied."""
    distances = pdist(points)
    distances = np.sort(distances[distances > 1e-9])  # Several times faster than np.median's partition.
    middle = len(distances) // 2
    return float(distances[middle] + distances[~middle]) / 2 if len(distances) else 1.0


def gaussian_kernel(points: NDArray, landmarks: NDArray, bandwidth: float) -> NDArray:
    """exp(-distance² / (2 bandwidth²)) between each point and each landmark."""
    points, landmarks = points / bandwidth, landmarks / bandwidth
    exponent = points @ landmarks.T
    exponent -= 0.5 * np.einsum("ij,ij->i", points, points)[:, None]
    exponent -= 0.5 * np.einsum("ij,ij->i", landmarks, landmarks)
    # The floor keeps denormal numbers, which are very slow, out of later products.
    return np.exp(np.clip(exponent, -40.0, 0.0, out=exponent), out=exponent)


class KernelFeatures(NamedTuple):
    """Centred features (n, rank) whose inner products approximate the centred kernel matrix."""

    values: NDArray
    bandwidth: float


def gaussian_features(points: NDArray, n_landmarks: int, *, n_for_bandwidth: int = 40) -> KernelFeatures:
    """Nyström features of points (n, d), with the median distance as bandwidth.

    Landmarks and the rows that set the bandwidth are spread evenly over all rows, sorted by their values.
    """
    keys = row_keys(points)
    ranked = np.argsort(keys)
    bandwidth = median_distance(points[evenly_spaced(ranked, n_for_bandwidth)])
    distinct = ranked[np.concatenate([[True], keys[ranked[1:]] > keys[ranked[:-1]]])]
    chosen = evenly_spaced(distinct, n_landmarks)
    kernel = gaussian_kernel(points, points[chosen], bandwidth)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel[chosen])
    kept = eigenvalues > 1e-7 * eigenvalues[-1]
    features = kernel @ (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept]))
    return KernelFeatures(features - features.mean(axis=0), bandwidth)


def leading_components(features: NDArray, most: int, tolerance: float = 1e-4) -> NDArray:
    """Rotate centred features to their principal axes, and keep the largest that are not negligible."""
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    rank = min(most, np.count_nonzero(variances > max(tolerance * variances[-1], 1e-20)))
    return features @ axes[:, ::-1][:, :rank]


def pieces(n_rows: int) -> Iterator[slice]:
    """Consecutive slices that cover the rows."""
    return (slice(start, start + _PIECE) for start in range(0, n_rows, _PIECE))


def column_pieces(table: NDArray) -> Iterator[slice]:
    """Slices of a table's columns, each small enough to be copied in double precision."""
    step = max(1, 2**20 // max(1, len(table)))
    return (slice(start, start + step) for start in range(0, table.shape[1], step))


def finite_product(left: NDArray, right: NDArray) -> NDArray:
    """``left @ right``, of finite numbers. With AVX-512 and five features, OpenBLAS also multiplies stray
    values in lanes that it discards, and NumPy would now and then warn of those."""
    with np.errstate(invalid="ignore"):
        return left @ right


def row_by_row(left: NDArray, right: NDArray) -> NDArray:
    """``left @ right`` in single precision, where a row's result owes nothing to the other rows.

    BLAS orders each row's sum by the row's place, so a bag's last digits would depend on its neighbours.
    """
    from .numba_kernels import multiply

    return multiply(left, right)


def squared_distances(points: NDArray, centres: NDArray, product: _Product = finite_product) -> NDArray:
    """Shape (points, centres). scikit-learn's goes through double precision, at several times the cost."""
    distances = product(points, -2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.abs(distances, out=distances)


def variances_of(table: NDArray) -> NDArray:
    """Of its columns, in one pass. They are taken about the first row, so a constant's is exactly zero."""
    totals, squares = np.zeros((2, table.shape[1]))
    for rows in column_pieces(table.T):
        deviations = np.subtract(table[rows], table[0], dtype=float)
        totals += deviations.sum(axis=0)
        squares += np.einsum("ij,ij->j", deviations, deviations)
    return np.maximum(squares - totals**2 / len(table), 0) / len(table)


def reach_of(points: NDArray) -> float:
    """The mean squared distance between two points, or 1 if they are all the same."""
    return float(2 * variances_of(points).sum()) or 1.0


def raised_distances(
    points: NDArray, centres: NDArray, by: float, product: _Product, scales: NDArray | float = 1.0
) -> NDArray:
    """``(distance² + by) * scales``, from one product in which the norms are two more columns."""
    left = np.empty((len(points), points.shape[1] + 2), np.result_type(points, centres))
    left[:, :-2], left[:, -2], left[:, -1] = points, np.einsum("ij,ij->i", points, points), 1
    right = np.empty((left.shape[1], len(centres)), left.dtype)
    right[:-2], right[-2] = -2 * centres.T, 1
    right[-1] = np.einsum("ij,ij->i", centres, centres) + by
    right *= scales
    return product(left, right)


def cauchy(points: NDArray, landmarks: NDArray, reach: float, product: _Product = np.matmul) -> NDArray:
    """``1 / (1 + distance² / reach)``: a mixture of Gaussian kernels of all widths, so it needs no tuning."""
    from .numba_kernels import invert_above

    kernel = raised_distances(points, landmarks, reach, product)
    invert_above(kernel.ravel(order="K"), kernel.dtype.type(reach))
    return kernel


def cauchy_features(points: NDArray, landmarks: NDArray, reach: float) -> tuple[NDArray, NDArray, NDArray]:
    """Uncorrelated features whose inner products approximate the centred kernel.

    Returns the features, and the `basis` and `mean` with which they are ``(cauchy(...) - mean) @ basis``.
    """
    features = np.empty((len(points), len(landmarks)), np.float32)
    for rows in pieces(len(points)):
        features[rows] = cauchy(points[rows], landmarks, reach)
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    features -= mean
    precise = landmarks.astype(np.float64)
    values, vectors = np.linalg.eigh(cauchy(precise, precise, reach))
    root = vectors / np.sqrt(values.clip(0) + _JITTER)
    scatter = sum((features[rows].T @ features[rows]).astype(np.float64) for rows in pieces(len(points)))
    basis = (root @ np.linalg.eigh(root.T @ scatter @ root)[1]).astype(np.float32)
    for rows in pieces(len(points)):
        features[rows] = features[rows] @ basis
    return features, basis, mean
