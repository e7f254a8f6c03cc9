"""Estimates that are ratios of sums over independent studies, with their tests and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import digamma, polygamma, stdtr, stdtrit

from .imputation import freedom_with, variance_between


class Additive:
    """A dataclass whose fields, which are arrays or its like, add up over independent sets of rows."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(own + vars(other)[name] for name, own in vars(self).items()))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """Over the imputations of one set of rows."""
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(
            *(
                own[0].pooled(own) if isinstance(own[0], Additive) else np.mean(own, axis=0)
                for own in by_field
            )
        )


@dataclass(frozen=True)
class Sums(Additive):
    """Each estimate is `total` over `weight`. Every field adds up over independent sets of rows.

    Attributes
    ----------
    variance, freedom : ndarray
        The total's variance, and the degrees of freedom with which that is known.
    null_variance, null_third, null_freedom : ndarray
        The total's variance, third cumulant and those degrees of freedom, were its mean zero.
    residual_freedom : ndarray
        The rows, less the coefficients of the null model.
    """

    total: NDArray
    weight: NDArray
    variance: NDArray
    freedom: NDArray
    null_variance: NDArray
    null_third: NDArray
    null_freedom: NDArray
    residual_freedom: NDArray

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...]) -> Self:
        return cls(*np.zeros((len(fields(cls)), *np.atleast_1d(shape))))

    @classmethod
    def of(cls, total: NDArray, weight: NDArray, variance: NDArray, freedom: NDArray) -> Self:
        """Estimates that come with no test."""
        return cls(*np.array(np.broadcast_arrays(total, weight, variance, freedom, 0, 0, 0, 0), float))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """By Rubin's rules."""
        if len(parts) == 1:
            return parts[0]
        mean = super().pooled(parts)
        between = variance_between(*np.array([(part.total, part.weight) for part in parts]).swapaxes(0, 1))
        return replace(
            mean,
            variance=mean.variance + between,
            freedom=freedom_with(between, mean.variance, mean.freedom),
            null_variance=mean.null_variance + between,
            null_freedom=freedom_with(between, mean.null_variance, mean.null_freedom),
        )

    def take(self, places: NDArray | slice | int) -> Self:
        return type(self)(*(values[places] for values in vars(self).values()))

    def put(self, places: Sequence[int] | int, part: Self) -> None:
        for whole, values in zip(vars(self).values(), vars(part).values(), strict=True):
            whole[places] = values

    @property
    def estimate(self) -> NDArray:
        """NaN where the data can't tell."""
        return self.total / np.where(self.weight > 0, self.weight, np.nan)

    @property
    def error(self) -> NDArray:
        return np.sqrt(self.variance) / np.where(self.weight > 0, self.weight, np.nan)

    def quantile(self, level: float) -> NDArray:
        """Of Student's t, for an interval of two sides."""
        return stdtrit(np.maximum(self.freedom, 1), (1 + level) / 2)

    def interval(self) -> NDArray:
        """The estimate, and the ends of its 95% interval, along a last axis."""
        reach = self.quantile(0.95) * self.error
        return np.stack([self.estimate, self.estimate - reach, self.estimate + reach], axis=-1)

    @property
    def p_value(self) -> NDArray:
        spread = np.sqrt(np.where(self.null_variance > 0, self.null_variance, np.inf))
        skew = self.null_third / spread**3
        return score_p_values(self.total / spread, skew, self.residual_freedom, self.null_freedom)


def score_p_values(scores: NDArray, skews: NDArray, n_left: NDArray | int, freedom: NDArray | int) -> NDArray:
    """Two-sided, of standardised scores whose null model leaves `n_left` degrees of freedom.

    With no skew, and a `freedom` of one fewer, this is the t-test of a linear regression. A rare outcome and
    a rare predictor skew the score. On its long side it is then read as a Poisson count of the same skew
    would be, by the signed root of its deviance.
    """
    lean = np.maximum(scores * skews, 1e-4)
    squares = scores**2 * 2 * ((1 + lean) * np.log1p(lean) - lean) / lean**2
    students = np.sqrt(
        squares * np.maximum(n_left - 1, 0) / np.maximum(n_left - squares, 1e-6 * squares + 1e-300)
    )
    return np.where(np.greater(freedom, 0), 2 * stdtr(np.maximum(freedom, 1e-9), -students), 1.0)


def column_sums(*factors: NDArray) -> NDArray:
    """Of the product of up to four tables (rows, columns), which broadcast. No product is ever stored."""
    from .numba_kernels import sum_products

    n_rows = max(map(len, factors))
    if not all(factor.size for factor in factors):
        return np.zeros(np.broadcast_shapes(*(factor.shape for factor in factors))[1])
    columns = [each.T if len(each) == n_rows else each.T.repeat(n_rows, axis=1) for each in factors]
    ones = [np.ones((1, n_rows))] * (4 - len(factors))
    return sum_products(*(np.ascontiguousarray(each, float) for each in columns), *ones)


def sandwich(
    weights: NDArray, residuals: NDArray, units: sparse.csr_array
) -> tuple[NDArray, NDArray, NDArray]:
    """For totals of weights (rows, totals) times residuals (rows, totals or 1), in `units` (units, rows).

    Returns their variance were the rows independent, the factor by which the units raise that, and the
    degrees of freedom. Those count the units that carry the weight, as Bell and McCaffrey's (2002) do,
    scaled so that normal weights leave about all of them.
    """
    n_units, n_rows = units.shape
    by_rows = column_sums(weights, weights, residuals, residuals)
    clustering = np.ones(len(by_rows))
    if n_units < n_rows:
        correction = n_units / max(n_units - 1, 1) * (n_rows - 1) / n_rows
        clustering = np.maximum(
            correction * np.sum((units @ (weights * residuals)) ** 2, axis=0) / (by_rows + 1e-300), 1
        )
        weights = np.sqrt(units @ weights**2)
    n_effective = column_sums(weights, weights) ** 2 / (column_sums(*[weights] * 4) + 1e-300)
    return by_rows, clustering, np.clip(3 * (n_effective - 1), 0, n_units - 1)


def moderated(variances: NDArray, freedom: float) -> tuple[NDArray, float]:
    """Variances shrunk to their common level, and the degrees of freedom that this adds (Smyth, 2004).

    The prior is worth no more than the other variances together.
    """
    logs = np.log(variances[variances > 1e-12]) - digamma(freedom / 2) + np.log(freedom / 2)
    if len(logs) < 3:
        return variances, 0.0
    most = freedom * (len(logs) - 1)
    excess = np.clip(logs.var(ddof=1) - polygamma(1, freedom / 2), polygamma(1, most / 2), polygamma(1, 1e-3))
    prior_freedom = 2 * brentq(lambda half: polygamma(1, half) - excess, 1e-4, most)
    prior = np.exp(logs.mean() + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))
    return (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom), prior_freedom
