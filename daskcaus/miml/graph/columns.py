"""The variables, and the features of each that regressions and measures of dependence share."""

import numpy as np
from numpy.typing import NDArray

from daskcaus.independence.regression import curve_basis
from daskcaus.kernels import even_out, mid_ranks

N_CURVES = 10
_FREQUENCIES = np.arange(1, 5, dtype=np.float32)[:, None]


class Columns:
    """Standardised variables (n, K), none of them constant, held as rows. Features are made on demand."""

    def __init__(self, values: NDArray) -> None:
        self.values = np.ascontiguousarray(values.T)
        self.n_rows, self.n_variables = values.shape
        self._curves: dict[int, NDArray] = {}
        self._evened: dict[int, NDArray] = {}

    def n_curves(self, n_predictors: int) -> int:
        """Curves per predictor that leave a regression several rows for each coefficient."""
        return int(np.clip(self.n_rows // 4 // max(1, n_predictors), 1, N_CURVES))

    def curves(self, variable: int) -> NDArray:
        """Orthonormal curves (N_CURVES, n) in single precision: the variable, then ever rougher ones."""
        if variable not in self._curves:
            self._curves[variable] = curve_basis(self.values[variable], N_CURVES).T.astype(np.float32)
        return self._curves[variable]

    def evened(self, variable: int) -> NDArray:
        """The variable blended with its ranks."""
        if variable not in self._evened:
            self._evened[variable] = even_out(self.values[variable][:, None])[:, 0].astype(np.float32)
        return self._evened[variable]


def rank_waves(values: NDArray) -> NDArray:
    """Features (k, waves, n) of a smooth kernel on the ranks of each variable (k, n).

    They are centred cosines, the slow weighing most, and their variances add up to 1 however many ranks tie.
    """
    ranks = np.array([mid_ranks(variable) for variable in values], dtype=np.float32)
    waves = np.cos(np.pi * _FREQUENCIES * ranks[:, None]) / np.sqrt(_FREQUENCIES)
    waves -= waves.mean(axis=2, keepdims=True)
    variances = np.einsum("kan,kan->k", waves, waves) / values.shape[1]
    waves /= np.sqrt(np.maximum(variances, 1e-9))[:, None, None]
    return waves


def pairwise_dependence(left: NDArray, right: NDArray) -> NDArray:
    """HSIC times the rows, near 1 under independence, between waves (a, waves, n) and (b, waves, n)."""
    n_rows = left.shape[2]
    products = left.reshape(-1, n_rows) @ right.reshape(-1, n_rows).T
    return np.square(products).reshape(*left.shape[:2], *right.shape[:2]).sum(axis=(1, 3)) / n_rows
