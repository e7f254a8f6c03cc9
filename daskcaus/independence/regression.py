"""Smooth regression of continuous variables, and the conditional test that is built on its residuals."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from daskcaus.kernels import gaussian_features, mid_ranks, standardise

_PENALTIES = np.logspace(-7, 2, 19)


def curve_basis(values: NDArray, size: int) -> NDArray:
    """Orthonormal curves (n, size) of one variable: itself, then ever rougher ones. Unused columns are zero.

    They are polynomials in a blend of the value and its rank, so they stay bounded on long tails.
    """
    values = standardise(values)
    basis = np.zeros((size, len(values)))
    if not values.any():
        return basis.T
    position = mid_ranks(values) + (values - values.min()) / np.ptp(values) - 1
    polynomials = legvander(position, size - 1).T
    # A bend comes before the straightening of a skewed scale, which is needed less often.
    candidates = [values, *polynomials[2:4], *polynomials[1:2], *polynomials[4:]]
    rank = 0
    for candidate in candidates:
        curve = candidate - candidate.mean()
        curve -= (basis @ curve / len(values)) @ basis
        if (spread := curve.std()) > 1e-6:
            basis[rank] = curve / spread
            rank += 1
    return basis.T


def smooth_basis(curves: Sequence[NDArray], points: NDArray, n_landmarks: int) -> NDArray:
    """Each variable's curves, the rough ones held back, and joint features of `points` for interactions."""
    columns = [curve / (1 + np.arange(curve.shape[1])) ** 1.5 for curve in curves]
    if points.shape[1] > 1:
        columns.append(2 * gaussian_features(points, n_landmarks).values)
    return np.hstack(columns) if columns else np.zeros((len(points), 0))


class Smoother:
    """Ridge regression on a centred basis (n, q). Each response takes its most likely penalty."""

    def __init__(self, basis: NDArray) -> None:
        self._n_rows = len(basis)
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ basis)
        kept = eigenvalues > 1e-9 * self._n_rows
        self._axes = basis @ (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept]))
        self._shrinkage = eigenvalues[kept] / (eigenvalues[kept] + self._n_rows * _PENALTIES[:, None])

    def residuals(self, responses: NDArray) -> NDArray:
        """What the basis leaves of the responses (n, r)."""
        return self.fit(responses)[0]

    def fit(self, responses: NDArray) -> tuple[NDArray, NDArray]:
        """The residuals (n, r), and how far each response's fit follows each axis (q, r)."""
        responses = responses - responses.mean(axis=0)
        projections = self._axes.T @ responses
        misfit = np.maximum(np.sum(responses**2, axis=0) - self._shrinkage @ projections**2, 1e-300)
        complexity = -np.log1p(-self._shrinkage).sum(axis=1, keepdims=True)
        shrinkage = self._shrinkage[np.argmin((self._n_rows - 1) * np.log(misfit) + complexity, axis=0)].T
        return responses - self._axes @ (shrinkage * projections), shrinkage

    def residual_products(self, left: NDArray, right: NDArray) -> tuple[NDArray, NDArray]:
        """Test material for "left (n, a) and right (n, b) are uncorrelated given the basis".

        Returns the sum over rows of the products of their residuals (a * b,), and each row's term (n, a * b),
        scaled so that the terms' spread estimates that of the sum.
        """
        (left, left_shrinkage), (right, right_shrinkage) = self.fit(left), self.fit(right)
        terms = (left[:, :, None] * right[:, None, :]).reshape(self._n_rows, -1)
        # A row that both fits follow closely has residuals that understate its noise.
        leverage = self._axes**2 @ np.minimum(_leading(left_shrinkage), _leading(right_shrinkage))
        freedom = np.maximum(1 - leverage - 1 / self._n_rows, 0.05)
        return terms.sum(axis=0), terms / np.sqrt(freedom)[:, None]


def _leading(shrinkage: NDArray) -> NDArray:
    return shrinkage[:, :3].max(axis=1, initial=0.0)
