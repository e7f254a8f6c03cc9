"""Doubly robust estimates of the fall in an outcome when the bags that hold a kind lose it, or half of it.

An outcome model, cross-fitted, predicts each holder's outcome after the edit. Weights that make the observed
bags stand for the edited ones then correct it with its own residuals. The estimate is right if either part
is. The weights are the Riesz representer, by least squares (Chernozhukov, Newey and Singh, 2022). For a
removal they are the odds of holding the kind, and the estimate is the usual AIPW one among the treated.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import norm, t

from ...independence.binary import logistic_coefficients

N_FOLDS = 5
# In bags. It only matters where a kind and its companions hardly ever part.
_RIDGE = 0.1
# A correction for misassigned instances beyond a doubling would be a guess.
_LEAST_ATTENUATION = 0.5
_POWER = 0.8
# As much as the logistic model's prior weighs at even odds.
_LINEAR_PENALTY = 4.0
# Numeric outcomes are scaled to the standard deviation of a fair coin.
OUTCOME_SPREAD = 0.5


class OutcomeModel:
    """Logistic regressions on a basis whose first column is the intercept. Each leaves one fold out."""

    def __init__(self, basis: NDArray, outcome: NDArray, folds: NDArray) -> None:
        fits: list[NDArray] = []
        for fold in range(
            N_FOLDS
        ):  # The optimum is unique, so starting from another fold's only saves steps.
            fits.append(logistic_coefficients(basis, outcome, (folds != fold) + 1e-9, *fits[-1:]))
        self._coefficients = np.array(fits)[folds]

    def predict(self, basis: NDArray) -> NDArray:
        """Each bag's probability, from the model that never saw it."""
        return expit(np.einsum("ij,ij->i", basis, self._coefficients))


class LinearOutcomeModel:
    """The same for an outcome that is a number, by ridge regression."""

    def __init__(self, basis: NDArray, outcome: NDArray, folds: NDArray) -> None:
        parts = [(basis[folds == fold], outcome[folds == fold]) for fold in range(N_FOLDS)]
        grams, moments = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])
        others = grams.sum(axis=0) - grams + _LINEAR_PENALTY * np.eye(basis.shape[1])
        self._coefficients = np.linalg.solve(others, (moments.sum(axis=0) - moments)[:, :, None])[folds, :, 0]

    def predict(self, basis: NDArray) -> NDArray:
        return np.einsum("ij,ij->i", basis, self._coefficients)


def effect_sums(
    outcome: NDArray,
    holds: NDArray,
    predicted: tuple[NDArray, NDArray],
    bases: tuple[NDArray, NDArray],
    units: NDArray,
    absorbed: NDArray | float = 0.0,
) -> NDArray:
    """The sums that `Estimates.of` needs. They add up over independent sets of bags.

    Parameters
    ----------
    outcome, holds : ndarray of shape (bags,)
    predicted : two ndarrays of shape (bags,)
        The outcome model's probabilities for each bag as it is, and after the edit.
    bases : two ndarrays of shape (bags, columns)
        The functions that the weights balance, for each bag as it is, and after the edit.
    units : ndarray of shape (bags,)
        Each bag's group, numbered from 0.
    absorbed : ndarray of shape (bags,), optional
        The leverage of intercepts that were taken out of the outcome and the bases beforehand.
    """
    (observed, edited), errors = bases, outcome - predicted[0]
    wanted, gram = holds @ edited, observed.T @ observed
    inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))
    weights, mend = observed @ (inverse @ wanted), inverse @ (errors @ observed)
    # A fitted residual is too small by its bag's leverage, which matters where few bags lack the kind.
    leverage = np.einsum("ji,ji->i", inverse @ observed.T, observed.T)
    leverage = np.minimum(leverage / (1 - np.minimum(absorbed, 0.5)), 1 - 1e-6)
    left = errors - observed @ mend
    falls = holds * (outcome - predicted[1] - edited @ mend)
    total = falls.sum() - weights @ left
    terms = np.bincount(units, falls - weights * left / np.sqrt(1 - leverage))
    holders = np.bincount(units, holds)
    # Holders that no weights can stand for have an unknown outcome, and half its range is their error.
    unmatched = np.abs(wanted - weights @ observed).max() / 2
    squares = (terms @ terms, terms @ holders, holders @ holders)
    return np.array([total, holders.sum(), *squares, unmatched, holds @ outcome, np.count_nonzero(holders)])


def slope_sums(response: NDArray, label: NDArray, units: NDArray) -> NDArray:
    """The sums of `effect_sums` for a least-squares slope. The response and the label are residuals."""
    terms, squares = np.bincount(units, response * label), np.bincount(units, label**2)
    n_units = int(np.count_nonzero(squares > 1e-12))
    scatter = np.array([terms @ terms, terms @ squares, squares @ squares]) * n_units / max(n_units - 2, 1)
    return np.array([terms.sum(), squares.sum(), *scatter, 0, 0, n_units])


@dataclass(frozen=True)
class Estimates:
    """Effects, their standard errors and 95% intervals, and the outcome's mean among holders."""

    effect: NDArray
    error: NDArray
    low: NDArray
    high: NDArray
    holders_mean: NDArray

    @classmethod
    def of(cls, sums: NDArray, attenuation: NDArray, most: float = 1) -> "Estimates":
        """From `effect_sums` along the last axis. Misassigned instances shrink an effect by `attenuation`.

        No effect can be beyond plus or minus `most`.
        """
        total, holders, squares, products, holder_squares, unmatched, outcomes, n_units = np.moveaxis(
            sums, -1, 0
        )
        holders = np.where(holders > 0, holders, np.nan)
        measured = total / holders
        scatter = np.maximum(squares - 2 * measured * products + measured**2 * holder_squares, 0)
        # Half a group's worth of doubt keeps the error above zero where a few holders happen to agree.
        variance = (scatter + unmatched**2 + holder_squares / np.maximum(n_units, 1) / 4) / holders**2
        attenuation = attenuation.clip(_LEAST_ATTENUATION, 1)
        effect = measured / attenuation
        # The correction rests on the mixture's tails, so the interval reaches back to no correction at all.
        error = np.sqrt(variance / attenuation**2 + (effect - measured) ** 2 / 4)
        reach = t.ppf(0.975, np.maximum(n_units - 1, 1)) * error
        effect = effect.clip(-most, most)
        return cls(
            effect,
            error,
            (effect - reach).clip(-most, most),
            (effect + reach).clip(-most, most),
            outcomes / holders,
        )

    def scaled(self, factors: NDArray) -> "Estimates":
        """In other units."""
        return Estimates(*(factors * values for values in vars(self).values()))

    def detectable(self, threshold: float) -> NDArray:
        """The least effect that a two-sided test at this threshold finds four times in five."""
        return (norm.isf(threshold / 2) + norm.ppf(_POWER)) * self.error

    def e_values(self, numeric: bool = False) -> NDArray:
        """The risk ratio that an unmeasured confounder needs, with both the kind and the outcome, to account
        for the whole effect (VanderWeele and Ding, 2017)."""
        # A risk is known no better than the effect, so none is taken to be under half its error.
        risks = np.maximum([self.holders_mean, self.holders_mean - self.effect], self.error / 2)
        ratio = risks.max(axis=0) / risks.min(axis=0)
        if numeric:  # Their conversion of a standardised difference.
            ratio = np.exp(np.minimum(0.91 * np.abs(self.effect) / OUTCOME_SPREAD, 100))
        return ratio + np.sqrt(ratio * (ratio - 1))
