"""The distributions of a generalised linear model (McCullagh and Nelder, 1989)."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .estimates import column_sums
from .logistic import logistic_coefficients

# A weakly informative prior, which keeps a fit finite where a predictor separates the outcomes: a standard
# deviation of 2.5 for each standardised predictor (after Gelman, Jakulin, Pittau and Su, 2008).
PRIOR_PRECISION = 1 / 2.5**2


class Family(ABC):
    """How an outcome's mean and spread follow from a linear predictor."""

    # The sum of squared residuals that is assumed of an exact fit.
    exact_misfit = 0.0

    def of_rows(self, observed: NDArray) -> tuple["Family", NDArray]:
        """The family for these rows, and the numbers that a regression on them explains."""
        return self, observed

    def noise(self, residual_variances: NDArray, mean: NDArray) -> NDArray:
        """A typical row's variance about the `mean`, given those that some linear models leave."""
        return residual_variances

    def spreads(self, weights: NDArray, basis: NDArray, mean: NDArray, by_rows: NDArray) -> NDArray:
        """In units of `noise`, the variances of totals of weights (rows, totals) times a model's residuals.

        `by_rows` are those that the rows' own variances give. Lest those be wrong, equal ones count too.
        """
        return np.maximum(column_sums(weights, weights), by_rows)

    @abstractmethod
    def fit(self, basis: NDArray, outcome: NDArray) -> NDArray:
        """The coefficients of a basis whose first column is the intercept."""

    @abstractmethod
    def mean(self, predictor: NDArray) -> NDArray:
        """The inverse of the link."""

    @abstractmethod
    def slope(self, mean: NDArray) -> NDArray:
        """The mean's derivative by the predictor, which is also a row's weight in the information."""

    @abstractmethod
    def dispersion(self, residual_variance: float) -> float:
        """The factor between `slope` and a row's variance."""

    @abstractmethod
    def cumulants(self, mean: NDArray, residuals: NDArray) -> tuple[NDArray, NDArray]:
        """The rows' variances and third cumulants, which broadcast to the shape of the residuals."""

    @abstractmethod
    def freedom(self, sandwich_freedom: NDArray) -> NDArray:
        """The degrees of freedom of a variance from `cumulants`, given those of one from residuals."""


def prior_precisions(n_columns: int) -> NDArray:
    """The intercept, which comes first, is all but free."""
    return np.r_[1e-6, np.full(n_columns - 1, PRIOR_PRECISION)]


class Bernoulli(Family):
    """Yes or no, with the logit link. The mean fixes the whole distribution."""

    # Rows that show no exception don't prove that there are none, so half of one is assumed.
    exact_misfit = 0.5

    def fit(self, basis: NDArray, outcome: NDArray) -> NDArray:
        precision = prior_precisions(basis.shape[1])
        return logistic_coefficients(basis, outcome, np.ones(len(outcome)), precision=precision)

    def mean(self, predictor: NDArray) -> NDArray:
        return expit(predictor)

    def slope(self, mean: NDArray) -> NDArray:
        return mean * (1 - mean)

    def dispersion(self, residual_variance: float) -> float:
        return 1.0

    def cumulants(self, mean: NDArray, residuals: NDArray) -> tuple[NDArray, NDArray]:
        variance = self.slope(mean)
        return variance, variance * (1 - 2 * mean)

    def freedom(self, sandwich_freedom: NDArray) -> NDArray:
        return np.full_like(sandwich_freedom, np.inf)


class Gaussian(Family):
    """A number, with the identity link. Its spread and skew are read from the residuals."""

    def fit(self, basis: NDArray, outcome: NDArray) -> NDArray:
        information = basis.T @ basis + np.diag(prior_precisions(basis.shape[1]))
        return np.linalg.solve(information, outcome @ basis)

    def mean(self, predictor: NDArray) -> NDArray:
        return predictor

    def slope(self, mean: NDArray) -> NDArray:
        return np.ones(len(mean))

    def dispersion(self, residual_variance: float) -> float:
        return residual_variance

    def cumulants(self, mean: NDArray, residuals: NDArray) -> tuple[NDArray, NDArray]:
        return residuals**2, np.mean(residuals**2 * residuals, axis=0, keepdims=True)

    def freedom(self, sandwich_freedom: NDArray) -> NDArray:
        return sandwich_freedom


class Differences(Gaussian):
    """Contrasts within pairs, whose signs are arbitrary, so that they have no skew."""

    def cumulants(self, mean: NDArray, residuals: NDArray) -> tuple[NDArray, NDArray]:
        return residuals**2, np.zeros_like(residuals[:1])
