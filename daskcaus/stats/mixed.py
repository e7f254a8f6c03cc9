"""Linear and linear mixed models, from the sums of products of their columns. The outcome is the last."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

# A column that keeps less than this share of its sum of squares is taken to be determined by the others.
ALIASED = 1e-9
# The random effect's variance over the noise's, in a row.
_VARIANCE_RATIOS = np.logspace(-6, 6, 121)


def side_by_side(*blocks: NDArray) -> NDArray:
    """One table, with each column contiguous, which makes work on a few of them several times faster."""
    table = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), order="F")
    return np.concatenate(blocks, axis=1, out=table)


def inverse_of(gram: NDArray) -> tuple[NDArray, int]:
    """A generalised inverse that ignores aliased columns, whatever their scales, and the rank."""
    scales = np.sqrt(np.maximum(gram.diagonal(), ALIASED))
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    kept = values > ALIASED * max(len(gram), 1)
    roots = vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None]
    return roots @ roots.T, int(kept.sum())


@dataclass(frozen=True)
class Residuals:
    """What is left of some columns, once a model of others is fitted to each.

    With a random effect, the fits and the `products` are those of generalised least squares.

    Attributes
    ----------
    weights : ndarray of shape (all columns, columns)
        The original table times these is the residuals.
    products : ndarray of shape (columns, columns)
        Of each column with each residual.
    freedom : int
        The rows, less the rank of the fixed effects.
    floors : ndarray of shape (columns,)
        The sum of squares under which a residual is rounding error.
    """

    weights: NDArray
    products: NDArray
    freedom: int
    floors: NDArray

    @classmethod
    def of(cls, table: NDArray) -> "Residuals":
        """Of a table (rows, columns), to which nothing is fitted yet."""
        gram = table.T @ table
        return cls(np.eye(len(gram)), gram, len(table), ALIASED * np.maximum(gram.diagonal(), 1))

    def take(self, columns: list[int]) -> "Residuals":
        products = self.products[columns][:, columns]
        return Residuals(self.weights[:, columns], products, self.freedom, self.floors[columns])

    def estimable(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns that have anything left."""
        return [column for column in columns if self.products[column, column] > self.floors[column]]

    def correlations(self) -> NDArray:
        """Of the outcome with each other column. It is zero where either has nothing left."""
        squares = self.products.diagonal()
        spreads = np.sqrt(np.where(squares > self.floors, squares, np.inf))
        return (self.products[-1] / spreads / spreads[-1])[:-1]

    def given(self, fixed: Iterable[int]) -> "Residuals":
        """With these columns as fixed effects too."""
        columns = self.estimable(fixed)
        return self._swept(columns, *inverse_of(self.products[columns][:, columns])) if columns else self

    def given_random(self, random: list[int], penalty: float) -> "Residuals":
        """With these columns as a random effect. `penalty` is the noise's variance over a coefficient's.

        The same call with the penalty's negative takes them out of the model again.
        """
        if not random:
            return self
        inner = self.products[random][:, random] + penalty * np.eye(len(random))
        return self._swept(random, np.linalg.inv(inner), 0)

    def reml_penalty(self, random: list[int]) -> float:
        """A `penalty` from the restricted likelihood, by one eigendecomposition (Kang and others, 2008).

        With few rows its maximum is often at no noise at all. This is the posterior mean of the logarithm,
        under a flat prior on the random effect's share of the variance.
        """
        values, vectors = np.linalg.eigh(self.products[random][:, random])
        values = values.clip(0)
        projections = (self.products[-1, random] @ vectors) ** 2
        penalties = max(values.sum() / max(self.freedom, 1), 1e-3) / _VARIANCE_RATIOS
        misfits = self.products[-1, -1] - np.sum(projections / (values + penalties[:, None]), axis=1)
        deviances = self.freedom * np.log(np.maximum(misfits, self.floors[-1]))
        deviances += np.log1p(values / penalties[:, None]).sum(axis=1)
        log_prior = np.log(_VARIANCE_RATIOS) - 2 * np.log1p(_VARIANCE_RATIOS)
        return float(np.exp(softmax(log_prior - deviances / 2) @ np.log(penalties)))

    def _swept(self, columns: list[int], inverse: NDArray, rank: int) -> "Residuals":
        slopes = inverse @ self.products[columns]
        weights = self.weights - self.weights[:, columns] @ slopes
        products = self.products - self.products[:, columns] @ slopes
        return Residuals(weights, products, self.freedom - rank, self.floors)
