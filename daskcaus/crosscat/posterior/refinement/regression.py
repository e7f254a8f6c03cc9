"""Penalised regressions that can leave out any one of their rows without a refit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

_PENALTIES = np.geomspace(0.03, 1e5, 14)
_NEWTON_STEPS = 12
# A regression on a row's known inputs takes this many, since it is solved anew for each row.
_MOST_KNOWN_INPUTS = 20
_KNOWN_PENALTY = 1.0
_FOLDS = 5


@dataclass(frozen=True)
class Ridge:
    """`whitener` times its transpose inverts the penalised Gram matrix. `mass` sums the rows' weights."""

    centre: NDArray
    intercept: NDArray
    coefficients: NDArray
    whitener: NDArray
    mass: float
    penalty: float
    is_logistic: bool = False

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, least_penalty: float = 0.0) -> "Ridge":
        """For `y` of shape (rows, outputs), with the penalty whose left-out errors are least."""
        centre, intercept = x.mean(axis=0), y.mean(axis=0)
        x, y = x - centre, y - intercept
        if len(x) < x.shape[1]:  # Only the directions that the rows span matter.
            _, singular, transposed = np.linalg.svd(x, full_matrices=False)
            variances, axes = singular**2, transposed.T
        else:
            variances, axes = np.linalg.eigh(x.T @ x)
        rotated, inverses = x @ axes, 1 / (np.maximum(variances, 0) + _PENALTIES[:, None])
        moments, leverages = rotated.T @ y, inverses @ np.square(rotated).T + 1 / len(x)

        def left_out_error(choice: int) -> float:
            residuals = y - rotated @ (inverses[choice, :, None] * moments)
            errors = np.linalg.norm(residuals, axis=1) / (1 - leverages[choice])
            # A number is judged by its absolute error, which a few wild cells can't dominate.
            return float(np.sum(errors if y.shape[1] == 1 else errors**2))

        best = min(np.flatnonzero(least_penalty <= _PENALTIES).tolist(), key=left_out_error)
        coefficients = axes @ (inverses[best, :, None] * moments)
        return cls(centre, intercept, coefficients, axes * np.sqrt(inverses[best]), len(x), _PENALTIES[best])

    def as_logistic(self, x: NDArray, y: NDArray) -> "Ridge":
        """For the indicators of two levels: logistic regression, with the same prior on probabilities."""
        rate = (y[:, 1].sum() + 0.5) / (len(y) + 1)
        # The least penalty keeps the odds finite where the inputs separate the levels.
        penalty, log_odds = max(self.penalty * rate * (1 - rate), 0.1), np.full(len(y), logit(rate))
        axes = self.whitener / np.linalg.norm(self.whitener, axis=0)
        rotated = x @ axes
        for _ in range(_NEWTON_STEPS):
            chances = expit(log_odds)
            weights = chances * (1 - chances) + 1e-4
            working = log_odds + (y[:, 1] - chances) / weights
            centre, intercept = weights @ rotated / weights.sum(), weights @ working / weights.sum()
            scaled = (rotated - centre) * np.sqrt(weights)[:, None]
            gram = scaled.T @ scaled + penalty * np.eye(axes.shape[1])
            slopes = np.linalg.solve(gram, scaled.T @ (np.sqrt(weights) * working))
            log_odds = intercept + (rotated - centre) @ slopes
            if np.abs(expit(log_odds) - chances).max() < 0.01:
                break
        whitener, coefficients = axes @ np.linalg.inv(np.linalg.cholesky(gram)).T, axes @ slopes[:, None]
        mass = weights.sum()
        return Ridge(weights @ x / mass, np.array([intercept]), coefficients, whitener, mass, penalty, True)

    def _linear(self, x: NDArray) -> NDArray:
        return self.intercept + (x - self.centre) @ self.coefficients

    def _respond(self, linear: NDArray) -> NDArray:
        return expit(np.hstack([-linear, linear])) if self.is_logistic else linear

    def predict(self, x: NDArray) -> NDArray:
        return self._respond(self._linear(x))

    def predict_without(self, x: NDArray, own_x: NDArray, own_y: NDArray) -> NDArray:
        """At each row of `x`, had the fit not seen the matching row of `own_x` and `own_y`.

        That is exact for least squares, and one Newton step for logistic regression.
        """
        own = (own_x - self.centre) @ self.whitener
        asked = own if x is own_x else (x - self.centre) @ self.whitener
        leverages, reach = ((each * own).sum(axis=1, keepdims=True) + 1 / self.mass for each in (own, asked))
        fitted = self.predict(own_x)
        residuals = own_y - fitted
        if self.is_logistic:
            leverages, residuals = leverages * fitted.prod(axis=1, keepdims=True), residuals[:, 1:]
        return self._respond(self._linear(x) - reach / np.maximum(1 - leverages, 1e-6) * residuals)


@dataclass(frozen=True)
class KnownInputs:
    """For each row, least squares on just those inputs that it holds.

    One regression for all rows credits a cell only with what it adds to the others. Where those are blank, a
    cell also stands in for them, and so deserves the coefficient that it would have alone.
    """

    # The inputs from the most related to the least: as judged without each fold of rows, and then with all.
    orders: NDArray
    gram: NDArray
    moments: NDArray
    centre: NDArray
    intercept: NDArray
    n_rows: int
    scatter: float  # of the outputs' value, which is a number itself, or a level's place

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, positions: NDArray) -> "KnownInputs":
        centre, intercept = x.mean(axis=0), y.mean(axis=0)
        x, y = x - centre, y - intercept
        gram, moments = x.T @ x, x.T @ y
        # A row has no say in the choice of its own inputs, or noise would seem to predict it.
        folds = [positions % _FOLDS == fold for fold in range(_FOLDS)]
        without = [*(moments - x[fold].T @ y[fold] for fold in folds), moments]
        relevance = np.array([np.square(each).sum(axis=1) for each in without]) / (
            np.diag(gram) + _KNOWN_PENALTY
        )
        orders, scatter = np.argsort(-relevance, kind="stable"), float(np.square(_value_of(y)).sum())
        return cls(orders, gram.astype(np.float32), moments, centre, intercept, len(x), scatter)

    def predict(
        self, x: NDArray, is_known: NDArray, left_out: NDArray, own_y: NDArray, positions: NDArray | None
    ) -> tuple[NDArray, NDArray]:
        """The estimates, and the share of the variance that each row's inputs leave unexplained.

        The rows `left_out` were in the fit, with the outputs `own_y`.
        """
        folds = np.full(len(x), _FOLDS)
        if positions is not None:
            folds[left_out] = positions[left_out] % _FOLDS
        orders = self.orders[folds]
        first = np.argsort(~np.take_along_axis(is_known, orders, axis=1), axis=1, kind="stable")
        used = np.take_along_axis(orders, first[:, :_MOST_KNOWN_INPUTS], axis=1)
        counts = np.take_along_axis(is_known, used, axis=1)
        own = (np.take_along_axis(x, used, axis=1) - self.centre[used]) * counts
        grams = self.gram[used[:, :, None], used[:, None]] * (counts[:, :, None] & counts[:, None])
        sides = np.stack([own, _value_of(self.moments)[used] * counts], axis=2)
        solved, slopes = np.moveaxis(
            np.linalg.solve(grams + _KNOWN_PENALTY * np.eye(used.shape[1]), sides), 2, 0
        )
        unexplained = np.maximum(1 - (slopes * sides[:, :, 1]).sum(axis=1) / self.scatter, 1 / self.n_rows)
        spread = np.zeros(x.shape)
        np.put_along_axis(spread, used, solved, axis=1)
        result = self.intercept + spread @ self.moments
        leverages = (solved * own).sum(axis=1, keepdims=True)[left_out] + 1 / self.n_rows
        result[left_out] -= leverages / np.maximum(1 - leverages, 1e-6) * (own_y - result[left_out])
        return result, unexplained


def _value_of(outputs: NDArray) -> NDArray:
    return outputs @ np.arange(1, outputs.shape[1] + 1)
