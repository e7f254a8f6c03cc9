"""Distances, and the low-rank Cauchy kernel that both classifiers use."""

import numpy as np
from numpy.typing import NDArray

from .ragged import pieces

_JITTER = 1e-3


def squared_distances(points: NDArray, centres: NDArray) -> NDArray:
    """Shape (points, centres). scikit-learn's goes through double precision, at several times the cost."""
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.abs(distances, out=distances)


def reach_of(points: NDArray) -> float:
    """The mean squared distance between two points, or 1 if they are all the same."""
    return float(2 * points.var(axis=0, dtype=np.float64).sum()) or 1.0


def cauchy(points: NDArray, landmarks: NDArray, reach: float) -> NDArray:
    """``1 / (1 + distance² / reach)``: a mixture of Gaussian kernels of all widths, so it needs no tuning."""
    kernel = squared_distances(points, landmarks)
    kernel += reach
    return np.divide(reach, kernel, out=kernel)


def nystroem(points: NDArray, landmarks: NDArray, reach: float) -> tuple[NDArray, NDArray, NDArray]:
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
