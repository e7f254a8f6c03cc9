"""Ridge regression: along a path of penalties from one decomposition, or cross-fitted under one penalty."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from .cross_fitting import N_FOLDS, held_out, training_sets
from .kernels import cauchy

_JITTER = 1e-4


class Ridge:
    """Regressions of any responses (n, r) on one design (n, q), with a free intercept.

    The design's principal axes make every penalty cheap (Hastie, Tibshirani and Friedman, 2009, 3.4.1).
    A `penalty` is a number, or one for each response. The rows are handled in the design's own precision.
    """

    def __init__(self, design: NDArray) -> None:
        self.centre = design.mean(axis=0)
        self._design = design - self.centre
        if len(design) < design.shape[1]:  # Only the directions that the rows span matter.
            _, singular_values, axes = np.linalg.svd(self._design.astype(float), full_matrices=False)
            self.variances = singular_values**2
            self.axes = axes.T
        else:
            variances, self.axes = np.linalg.eigh((self._design.T @ self._design).astype(float))
            self.variances = np.maximum(variances, 0)

    def _centred(self, responses: NDArray) -> NDArray:
        return (responses - responses.mean(axis=0)).astype(self._design.dtype, copy=False)

    def _moments(self, centred: NDArray) -> NDArray:
        return self.axes.T @ (self._design.T @ centred)

    @cached_property
    def _squared_components(self) -> NDArray:
        return np.square(self.axes.T.astype(self._design.dtype) @ self._design.T)

    def coefficients(self, responses: NDArray, penalty: NDArray | float) -> NDArray:
        """The slopes (q, r). The fit passes through the design's `centre` and the responses' mean."""
        return self.axes @ (self._moments(self._centred(responses)) / (self.variances[:, None] + penalty))

    def predict(self, design: NDArray, responses: NDArray, penalty: NDArray | float) -> NDArray:
        """The fit to the `responses`, at the rows of another design."""
        return responses.mean(axis=0) + (design - self.centre) @ self.coefficients(responses, penalty)

    def residuals(self, responses: NDArray, penalty: NDArray | float) -> NDArray:
        slopes = self.coefficients(responses, penalty).astype(self._design.dtype, copy=False)
        # Work on a few long columns is several times faster when each is contiguous.
        return self._centred(responses) - (slopes.T @ self._design.T).T

    def leverages(self, penalty: float) -> NDArray:
        """How far the fit follows each row (n,)."""
        inverses = (1 / (self.variances + penalty)).astype(self._design.dtype)
        return inverses @ self._squared_components + 1 / len(self._design)

    def left_out_residuals(self, responses: NDArray, penalty: float) -> NDArray:
        """Each row's residual under the fit to all the other rows, with no refit (Allen, 1974)."""
        return self.residuals(responses, penalty) / np.maximum(1 - self.leverages(penalty), 1e-12)[:, None]

    def left_out_errors(self, responses: NDArray, penalties: NDArray) -> NDArray:
        """The mean squares (penalties, r) of those residuals."""
        return np.array(
            [np.mean(self.left_out_residuals(responses, each) ** 2, axis=0) for each in penalties]
        )

    def likeliest_penalties(self, responses: NDArray, penalties: NDArray) -> NDArray:
        """For each response, the one of `penalties` with the greatest marginal likelihood."""
        centred = self._centred(responses)
        explained = (1 / (self.variances + penalties[:, None])) @ self._moments(centred) ** 2
        misfit = np.maximum(np.square(centred).sum(axis=0) - explained, 1e-300)
        complexity = np.log1p(self.variances / penalties[:, None]).sum(axis=1, keepdims=True)
        return penalties[np.argmin((len(centred) - 1) * np.log(misfit) + complexity, axis=0)]


def alike(rows: NDArray) -> Iterator[NDArray]:
    """The positions of each set of equal boolean rows."""
    sets: dict[bytes, list[int]] = {}
    for position, row in enumerate(np.packbits(rows, axis=1)):
        sets.setdefault(row.tobytes(), []).append(position)
    return map(np.array, sets.values())


def known_means(responses: NDArray) -> NDArray:
    return np.nansum(responses, axis=0) / np.maximum(np.isfinite(responses).sum(axis=0), 1)


def _gram(rows: NDArray) -> NDArray:
    return rows.T @ rows


def cross_fitted_ridge(
    design: NDArray, responses: NDArray, penalty: NDArray, folds: NDArray
) -> tuple[NDArray, NDArray]:
    """Regress centred responses (n, r) on a design (n, q), each from the rows in which it is not NaN.

    Returns the slopes (folds + 1, q, r) of the `training_sets`, and each row's held-out prediction.
    `penalty` is a matrix (q, q). For one penalty, Cholesky's factor is much cheaper than `Ridge`'s axes.
    """
    design = design.astype(np.float64, copy=False)
    known = np.isfinite(responses)
    complete = known.all(axis=1)
    centred = np.nan_to_num(responses - known_means(responses))
    members = [folds == fold for fold in range(N_FOLDS)]
    # Responses mostly differ in a few rows, so the rows that all of them share are multiplied out once.
    shared = [_gram(design[rows & complete]) for rows in members]
    moments = [design[rows].T @ centred[rows] for rows in members]
    slopes = np.empty((N_FOLDS + 1, *moments[0].shape))
    for columns in alike(known.T):
        own = known[:, columns[0]] & ~complete
        grams = shared
        if own.any():
            grams = [gram + _gram(design[rows & own]) for gram, rows in zip(shared, members, strict=True)]
        for place, seen in enumerate(training_sets(range(N_FOLDS))):
            factor = cho_factor(sum((grams[fold] for fold in seen), penalty).T, check_finite=False)
            total = sum(moments[fold][:, columns] for fold in seen)
            slopes[place][:, columns] = cho_solve(factor, total, check_finite=False)
    return slopes, held_out(np.matmul, design, slopes, folds).astype(np.float32)


def kernel_ridge(
    kernel: NDArray, landmarks: NDArray, reach: float, responses: NDArray, penalty: float, folds: NDArray
) -> tuple[NDArray, NDArray]:
    """The landmarks' weights and the held-out predictions, from the rows' `cauchy` kernel with the landmarks.

    The penalty is on the norm of the fitted function, which makes this Nyström's kernel ridge regression.
    """
    precise = landmarks.astype(np.float64)
    norm = cauchy(precise, precise, reach) + _JITTER * np.eye(len(landmarks))
    weights, predictions = cross_fitted_ridge(kernel, responses, penalty * norm, folds)
    return weights[-1], predictions


def scoring_step(
    fits: NDArray, gradients: NDArray, shares: NDArray, information: NDArray, penalty: NDArray
) -> NDArray:
    """How the fits (training sets, q) change in a step of penalised scoring, with a sample's `information`.

    The `gradients` are those of each set's loss, and the sample has `shares` of its rows. The matrix keeps
    the whole `penalty` (q,), which damps the step where the sample knows little (Levenberg, 1944).
    """
    slopes = np.minimum(shares, 1)[:, None] * (gradients + penalty * fits)
    return -np.linalg.solve(information + np.diag(penalty), slopes.T).T
