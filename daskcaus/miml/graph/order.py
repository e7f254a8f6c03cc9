"""RESIT's first phase: peel off, one by one, the variable whose residual depends least on the others."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from daskcaus.independence.regression import Smoother, curve_basis, smooth_basis
from daskcaus.kernels import even_out

N_CURVES = 10
# With this few variables left, regressions with interactions are affordable.
_MOST_FOR_INTERACTIONS = 14
_MOST_INTERACTING = 4
_MOST_ADDITIVE_COLUMNS = 800
_N_WAVES = 4


class Columns:
    """Standardised variables (n, K), none of them constant, with the bases that regressions share."""

    def __init__(self, values: NDArray) -> None:
        self.values = values
        self.n_rows = len(values)
        self.points = even_out(values)
        self.curves = np.stack([curve_basis(column, N_CURVES) for column in values.T], axis=1)

    def n_curves(self, n_variables: int) -> int:
        """Curves per variable that leave a regression several rows for each coefficient."""
        return int(np.clip(min(self.n_rows // 4, _MOST_ADDITIVE_COLUMNS) // max(1, n_variables), 1, N_CURVES))

    def smoother(self, predictors: list[int], interacting: list[int]) -> Smoother:
        size = self.n_curves(len(predictors))
        curves = [self.curves[:, predictor, :size] for predictor in predictors]
        n_landmarks = int(np.clip(self.n_rows // 16, 2, 25 * max(1, len(interacting))))
        return Smoother(smooth_basis(curves, self.points[:, interacting], n_landmarks))


def causal_order(columns: Columns) -> list[int]:
    """Positions of the variables, causes first."""
    remaining = list(range(columns.values.shape[1]))
    waves = rank_waves(columns.values)
    additive = AdditiveFits(columns)
    sinks = []
    while len(remaining) > 1:
        residuals, importance = additive.fit(remaining)
        if len(remaining) <= _MOST_FOR_INTERACTIONS:
            dependence = [
                _dependence_with_interactions(columns, waves, remaining, place, importance[:, place])
                for place in range(len(remaining))
            ]
        else:
            pairs = pairwise_dependence(rank_waves(residuals), waves[:, remaining])
            np.fill_diagonal(pairs, 0)
            dependence = list(pairs.sum(axis=1))
        sinks.append(remaining.pop(int(np.argmin(dependence))))
    return remaining + sinks[::-1]


class AdditiveFits:
    """Every remaining variable regressed on curves of all the others, read off one precision matrix."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._size = 0
        self._variables: list[int] = []

    def fit(self, variables: list[int]) -> tuple[NDArray, NDArray]:
        """Residuals (n, k), and the importance (k, k) of each predictor (row) for each target (column)."""
        count, size = len(variables), self._columns.n_curves(len(variables))
        basis = self._columns.curves[:, variables, :size].reshape(-1, count * size)
        if size == self._size:
            self._drop_all_but(variables)
        else:
            ridge = 1e-3 * np.tile(1.0 + np.arange(size), count) ** 3 + 10 * basis.shape[1] / len(basis)
            inverse = lapack.dpotri(lapack.dpotrf(basis.T @ basis + np.diag(ridge))[0])[0]
            self._precision = np.triu(inverse) + np.triu(inverse, 1).T
        self._size, self._variables = size, list(variables)
        blocks = self._precision.reshape(count, size, count, size)
        own = np.linalg.inv(blocks[np.arange(count), :, np.arange(count)])
        # A variable is its own first curve. These weights are 1 on it and 0 on its other curves.
        weights = np.einsum("iajb,jb->iaj", blocks, own[:, :, 0])
        importance = np.einsum("iaj,iaj->ij", weights, own @ weights)
        return basis @ weights.reshape(-1, count), importance

    def _drop_all_but(self, variables: list[int]) -> None:
        kept = np.repeat(np.isin(self._variables, variables), self._size)
        across, dropped = self._precision[kept][:, ~kept], self._precision[~kept][:, ~kept]
        self._precision = self._precision[kept][:, kept] - across @ np.linalg.solve(dropped, across.T)


def rank_waves(values: NDArray) -> NDArray:
    """Features (n, k, waves) of a smooth kernel on each column's ranks: cosines, the slow weighing most."""
    n_rows = len(values)
    frequencies = np.arange(1, _N_WAVES + 1)
    table = np.cos(np.pi * np.outer((np.arange(n_rows) + 0.5) / n_rows, frequencies)) / np.sqrt(frequencies)
    by_column = np.ascontiguousarray(values.T)
    ranks = np.empty(by_column.shape, dtype=np.int32)
    np.put_along_axis(ranks, np.argsort(by_column, axis=1), np.arange(n_rows, dtype=np.int32), axis=1)
    return table.astype(np.float32).take(ranks.T, axis=0)


def pairwise_dependence(left: NDArray, right: NDArray) -> NDArray:
    """HSIC, times the rows, between each variable of left (n, a, waves) and each of right (n, b, waves)."""
    n_rows = len(left)
    products = left.reshape(n_rows, -1).T @ right.reshape(n_rows, -1)
    products = products.reshape(*left.shape[1:], *right.shape[1:])
    return np.einsum("iajb,iajb->ij", products, products) / n_rows


def _dependence_with_interactions(
    columns: Columns, waves: NDArray, remaining: list[int], place: int, importance: NDArray
) -> float:
    others = [remaining[other] for other in np.argsort(-importance) if other != place]
    smoother = columns.smoother(others, others[:_MOST_INTERACTING])
    residual = rank_waves(smoother.residuals(columns.values[:, [remaining[place]]]))
    return float(pairwise_dependence(residual, waves[:, others]).sum())
