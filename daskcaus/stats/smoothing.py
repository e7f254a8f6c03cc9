"""Smooth regression of continuous variables, and the conditional test that is built on its residuals."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy.linalg import lapack

from .kernels import gaussian_features, mid_ranks, standardise

# For each row. The least outweighs the rounding of inner products in the basis's precision.
_PENALTIES = {"float64": np.logspace(-7, 2, 19), "float32": np.logspace(-6, 2, 17)}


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
    """Ridge regression on a basis (n, q). Each response takes its most likely penalty.

    Searches fit thousands of these. A tridiagonal form of the Gram matrix makes every penalty cheap, at a
    fifth of the cost of `Ridge`'s principal axes (Gu, Bates, Chen and Wahba, 1989).
    """

    def __init__(self, basis: NDArray) -> None:
        if basis.shape[1] < 2:  # LAPACK needs two columns.
            basis = np.hstack([basis, np.zeros((len(basis), 2), basis.dtype)])
        self._design = basis - basis.mean(axis=0)
        self._gram = (self._design.T @ self._design).astype(float)
        width = len(self._gram)
        reflectors, diagonal, beside, self._scales, _ = lapack.dsytrd(self._gram, lower=True)
        self._reflectors = np.asfortranarray(reflectors[1:, :-1])
        # One tridiagonal system has a block for each penalty. It ends at any that rounding outweighs.
        penalties = len(basis) * _PENALTIES[basis.dtype.name][::-1]
        besides = np.tile(np.append(beside, 0), len(penalties))
        pivots, multipliers, failure = lapack.dpttrf((diagonal + penalties[:, None]).ravel(), besides[:-1])
        self._penalties = penalties[: (failure - 1) // width] if failure else penalties
        end = len(self._penalties) * width
        self._factors = pivots[:end], multipliers[: end - 1]
        self._complexities = np.log(pivots[:end].reshape(-1, width) / self._penalties[:, None]).sum(axis=1)

    def residuals(self, responses: NDArray) -> NDArray:
        """What the basis leaves of the responses (n, r)."""
        return self._fit(responses)[0]

    def _rotated(self, columns: NDArray, transpose: str) -> NDArray:
        """Into the tridiagonal form's axes with "T", and back with "N"."""
        rest, _, _ = lapack.dormqr("L", transpose, self._reflectors, self._scales, columns[1:], columns.size)
        return np.concatenate([columns[:1], rest])

    def _fit(self, responses: NDArray) -> tuple[NDArray, float]:
        """The residuals, and the least penalty among the three leading responses."""
        centred = (responses - responses.mean(axis=0)).astype(self._design.dtype, copy=False)
        if not centred.size:
            return centred, self._penalties[0]
        moments = self._rotated((self._design.T @ centred).astype(float), "T")
        solved, _ = lapack.dpttrs(*self._factors, np.tile(moments, (len(self._penalties), 1)))
        solved = solved.reshape(-1, *moments.shape)
        misfits = np.square(centred).sum(axis=0) - np.einsum("pqr,qr->pr", solved, moments)
        deviances = (len(centred) - 1) * np.log(np.maximum(misfits, 1e-300)) + self._complexities[:, None]
        best = deviances.argmin(axis=0)
        slopes = self._rotated(solved[best, :, np.arange(len(best))].T, "N").astype(centred.dtype)
        # Work on a few long columns is several times faster when each is contiguous.
        return centred - (slopes.T @ self._design.T).T, self._penalties[best[:3]].min()

    def _leverages(self, penalty: float) -> NDArray:
        root, _ = lapack.dpotrf(self._gram + penalty * np.eye(len(self._gram)))
        whitened = lapack.dtrtri(root)[0].T.astype(self._design.dtype) @ self._design.T
        return np.einsum("qn,qn->n", whitened, whitened) + 1 / len(self._design)

    def residual_products(self, left: NDArray, right: NDArray) -> tuple[NDArray, NDArray]:
        """Test material for "left (n, a) and right (n, b) are uncorrelated given the basis".

        Returns the sum over rows of the products of their residuals (a * b,), and each row's term (n, a * b),
        scaled so that the terms' spread estimates that of the sum.
        """
        left, left_penalty = self._fit(left)
        right, right_penalty = self._fit(right)
        terms = (left.T[:, None] * right.T).reshape(-1, len(left)).T
        # A row that both fits follow closely has residuals that understate its noise.
        freedom = np.maximum(1 - self._leverages(max(left_penalty, right_penalty)), 0.05)
        return terms.sum(axis=0, dtype=float), terms / np.sqrt(freedom)[:, None]
