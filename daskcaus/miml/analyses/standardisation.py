"""Mean outcomes had some strong kinds other amounts, from the generalised linear model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ...stats.estimates import Sums, column_sums, sandwich
from ...stats.families import PRIOR_PRECISION
from ...stats.mixed import side_by_side
from .regression import Regression


class Standardisation:
    """For one strong kind. Variances are by the delta method.

    One Newton step allows for the other kinds, and for an effect that differs with the kind's propensity.
    `penalty` is the random effect's, and the `residuals` (rows, 1) are those of all the strong kinds.
    """

    def __init__(self, regression: Regression, kind: int, penalty: float, residuals: NDArray) -> None:
        self._regression = regression
        self._kind = kind
        self._residuals = residuals
        family = regression.family
        structure = regression.structure
        fixed = regression.columns_of([kind, *regression.beside(kind, structure.strong)])
        neighbours = regression.columns_of(structure.neighbours[kind])
        self._fitted = regression.coefficients(fixed)
        self._predictor = regression.subjects @ self._fitted
        self._propensity = regression.propensity(kind)
        self._mean = regression.mean(fixed)
        self._curvatures = family.slope(self._mean)
        self._model = regression.adjusted.given(fixed)

        precisions = np.full(regression.table.shape[1], np.inf)
        precisions[regression.beside(kind, regression.kinds)] = penalty * self._curvatures.mean()
        precisions[[*regression.covariates, *fixed, *neighbours, -1]] = PRIOR_PRECISION
        self._used = np.flatnonzero(np.isfinite(precisions))
        self._precisions = precisions[self._used]
        modifier = regression.comparison.rows(self._propensity * regression.bags[:, kind])
        self._basis = side_by_side(regression.table[:, self._used[:-1]], modifier[:, None])
        scaled = self._basis * np.sqrt(self._curvatures)[:, None]
        self._information = scaled.T @ scaled + np.diag(self._precisions)

    def _totals(self, weights: NDArray, worlds: Sequence[Mapping[int, NDArray]]) -> NDArray:
        """A column for each world: the subjects' weighted total of means, and then its gradient."""
        regression = self._regression
        kind = self._kind
        slopes = np.empty((len(worlds), len(weights)))
        totals = np.zeros((len(worlds), 1 + regression.table.shape[1]))
        for total, own, amounts in zip(totals, slopes, worlds, strict=True):
            changed, falls = regression.changes(amounts)
            means = regression.family.mean(self._predictor - falls @ self._fitted[changed])
            own[:] = weights * regression.family.slope(means)
            trend = regression.bags[:, kind]
            if kind in amounts:
                trend = regression.specification.terms[kind].columns(amounts[kind])[:, 0]
            total[0] = weights @ means
            total[1:][changed] = -own @ falls
            total[-1] = own @ regression.comparison.subjects(self._propensity * trend)
        totals[:, 1:-1] += slopes @ regression.subjects
        return totals.T

    def _estimated(self, totals: NDArray, weight: float, more_weights: NDArray | float = 0.0) -> Sums:
        """`more_weights` (rows, 1) are those of an estimate that is a part of every total already."""
        regression = self._regression
        steps = np.linalg.solve(self._information, totals[1:][self._used])
        weights = (steps.T @ self._basis.T).T
        total = totals[0] + (regression.outcome - self._mean) @ weights
        weights += more_weights
        model = self._model
        dispersion = regression.family.dispersion(model.products[-1, -1] / max(model.freedom, 1))
        by_rows, clustering, freedom = sandwich(weights, self._residuals, regression.comparison.units)
        modelled = column_sums(self._curvatures[:, None], weights, weights)
        variance = clustering * np.maximum(by_rows, dispersion * modelled)
        variance += dispersion * self._precisions @ steps**2
        return Sums.of(total, np.array(weight), variance, np.minimum(freedom, model.freedom))

    def _under_contrast(self, *kinds: int) -> dict[int, NDArray]:
        regression = self._regression
        terms = regression.specification.terms
        return {kind: regression.predictors.amounts(kind, terms[kind].left) for kind in kinds}

    def effect(self, holds: NDArray) -> Sums:
        """The mean fall under the kind's contrast, over the subjects of a mask."""
        totals = self._totals(holds, [{}, self._under_contrast(self._kind)])
        return self._estimated(totals @ [[1], [-1]], holds.sum()).take(0)

    def interaction(self, partner: int, holds: NDArray) -> Sums:
        """How much of that fall is lost under the partner's contrast."""
        changed = [(), (self._kind,), (partner,), (self._kind, partner)]
        totals = self._totals(holds, [self._under_contrast(*kinds) for kinds in changed])
        return self._estimated(totals @ [[1], [-1], [-1], [1]], holds.sum()).take(0)

    def doses(self) -> Sums:
        """The mean over all the subjects, had each of them the kind at each of its term's doses."""
        comparison = self._regression.comparison
        doses, places = np.unique(self._regression.specification.terms[self._kind].doses, return_inverse=True)
        n_subjects = len(self._predictor)
        totals = self._totals(np.ones(n_subjects), [{}, *({self._kind: dose} for dose in doses[:, None])])
        # Pairs say nothing of the intercept, so the model gives only the change from the outcome as it is.
        changes = totals[:, 1:] - totals[:, :1]
        misses = comparison.values - self._regression.family.mean(self._predictor)
        changes[0] += totals[0, 0] + n_subjects * np.nanmean(misses)
        return self._estimated(changes, n_subjects, comparison.mean_weights[:, None]).take(places)
