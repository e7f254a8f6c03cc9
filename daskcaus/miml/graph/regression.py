"""Regression on a few variables: curves of each, and products of the strongest ones' curves."""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from .columns import Columns

MOST_INTERACTING = 4
_MOST_PRODUCTS = 30
_MOST_DEGREE = 5
# The least penalty outweighs the rounding of inner products in single precision.
_PENALTIES = np.logspace(-6, 2, 17)


class Regression:
    """Ridge regression on predictors, given strongest first. Each response takes its most likely penalty.

    RESIT fits hundreds of these, so rows are touched only in single precision, and are never rotated.
    """

    def __init__(self, columns: Columns, predictors: list[int]) -> None:
        self._basis = _basis(columns, predictors)
        eigenvalues, eigenvectors = np.linalg.eigh((self._basis @ self._basis.T).astype(float))
        kept = eigenvalues > 1e-7 * columns.n_rows
        self._to_axes = (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T
        self._shrinkage = eigenvalues[kept] / (eigenvalues[kept] + columns.n_rows * _PENALTIES[:, None])

    def fit(self, responses: NDArray) -> tuple[NDArray, NDArray]:
        """The residuals of responses (r, n), and how far each fit follows each axis of the basis (r, q)."""
        responses = (responses - responses.mean(axis=1, keepdims=True)).astype(np.float32, copy=False)
        projections = (responses @ self._basis.T) @ self._to_axes.T
        squares = np.square(responses).sum(axis=1, keepdims=True)
        misfit = np.maximum(squares - projections**2 @ self._shrinkage.T, 1e-30)
        complexity = -np.log1p(-self._shrinkage).sum(axis=1)
        shrinkage = self._shrinkage[np.argmin((responses.shape[1] - 1) * np.log(misfit) + complexity, axis=1)]
        weights = (shrinkage * projections) @ self._to_axes
        return responses - weights.astype(np.float32) @ self._basis, shrinkage

    def residuals(self, responses: NDArray) -> NDArray:
        return self.fit(responses)[0]

    def leverage(self, shrinkage: NDArray) -> NDArray:
        """How far a fit with this shrinkage (q,) follows each row."""
        axes = (np.sqrt(shrinkage)[:, None] * self._to_axes).astype(np.float32) @ self._basis
        return np.einsum("qn,qn->n", axes, axes) + 1 / self._basis.shape[1]


def _basis(columns: Columns, predictors: list[int]) -> NDArray:
    """Centred features (q, n), the rough ones held back."""
    size = columns.n_curves(len(predictors))
    curves = [columns.curves(predictor) for predictor in predictors]
    n_products = min(_MOST_PRODUCTS, columns.n_rows // 16)
    terms = _product_terms(min(len(predictors), MOST_INTERACTING))[:n_products]
    basis = np.empty((size * len(curves) + len(terms), columns.n_rows), np.float32)
    damping = np.arange(1, size + 1, dtype=np.float32)[:, None] ** -1.5
    for place, own in enumerate(curves):
        np.multiply(own[:size], damping, out=basis[place * size : (place + 1) * size])
    products = basis[size * len(curves) :]
    for row, ((place, degree), *factors) in zip(products, terms, strict=True):
        np.divide(curves[place][degree - 1], (degree + sum(each for _, each in factors)) ** 2, out=row)
        for other, other_degree in factors:
            row *= curves[other][other_degree - 1]
    products -= products.mean(axis=1, keepdims=True)
    return basis


@cache
def _product_terms(n_predictors: int) -> list[list[tuple[int, int]]]:
    """The (predictor, degree) factors of each product of two predictors or more, the simplest first."""
    terms = [
        degrees
        for degrees in product(range(_MOST_DEGREE), repeat=n_predictors)
        if sum(degrees) <= _MOST_DEGREE and np.count_nonzero(degrees) > 1
    ]
    terms.sort(key=lambda degrees: (sum(degrees), np.count_nonzero(degrees), degrees[::-1]))
    return [[(place, degree) for place, degree in enumerate(degrees) if degree] for degrees in terms]
