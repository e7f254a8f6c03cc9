"""Ridge regression of labels on a kernel's landmarks, with predictions for held-out folds."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from daskcaus.kernels import cauchy

_JITTER = 1e-4


def alike(rows: NDArray) -> Iterator[NDArray]:
    """The positions of each set of equal boolean rows."""
    sets: dict[bytes, list[int]] = {}
    for position, row in enumerate(np.packbits(rows, axis=1)):
        sets.setdefault(row.tobytes(), []).append(position)
    return map(np.array, sets.values())


def known_means(labels: NDArray) -> NDArray:
    return np.nansum(labels, axis=0) / np.maximum(np.isfinite(labels).sum(axis=0), 1)


def kernel_norm(landmarks: NDArray, reach: float) -> NDArray:
    """The matrix whose quadratic form in the weights is the squared norm of their function."""
    precise = landmarks.astype(np.float64)
    return cauchy(precise, precise, reach) + _JITTER * np.eye(len(landmarks))


def _gram(rows: NDArray) -> NDArray:
    return rows.T @ rows


def _solve(gram: NDArray, moments: NDArray) -> NDArray:
    return cho_solve(cho_factor(gram.T, check_finite=False), moments, check_finite=False)


def cross_fitted_ridge(
    design: NDArray, labels: NDArray, penalty: NDArray, folds: NDArray
) -> tuple[NDArray, NDArray]:
    """The weights from all rows, and each row's prediction from the other folds, both of centred labels.

    A label learns from the rows in which it is not NaN.
    """
    known, means = np.isfinite(labels), known_means(labels)
    masks, complete = [folds == fold for fold in np.unique(folds)], known.all(axis=1)
    designs = [design[mask].astype(np.float64, copy=False) for mask in masks]
    # Labels mostly differ in a few rows, so the rows that all of them share are multiplied out once.
    shared = [_gram(rows[complete[mask]]) for rows, mask in zip(designs, masks, strict=True)]
    moments = np.stack(
        [rows.T @ np.nan_to_num(labels[mask] - means) for rows, mask in zip(designs, masks, strict=True)]
    )
    weights, fold_weights = np.empty(moments.shape[1:]), np.empty(moments.shape)
    for columns in alike(known.T):
        own = known[:, columns[0]] & ~complete
        grams = [
            gram + _gram(rows[own[mask]]) if own.any() else gram
            for gram, rows, mask in zip(shared, designs, masks, strict=True)
        ]
        whole, total = sum(grams, penalty), moments[:, :, columns].sum(axis=0)
        weights[:, columns] = _solve(whole, total)
        for fold, gram in enumerate(grams):
            fold_weights[fold][:, columns] = _solve(whole - gram, total - moments[fold][:, columns])
    held_out = np.empty(labels.shape, np.float32)
    for rows, mask, others in zip(designs, masks, fold_weights, strict=True):
        held_out[mask] = rows @ others
    return weights, held_out
