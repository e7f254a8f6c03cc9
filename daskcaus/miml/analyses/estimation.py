"""What one chunk of bags says of one label, as sums that add up over chunks. docs/model.md derives them."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...stats.estimates import Additive, Sums, column_sums, sandwich
from ...stats.families import PRIOR_PRECISION, Family
from ...stats.mixed import ALIASED, Residuals, inverse_of
from ..terms import N_DOSES
from .regression import Regression
from .standardisation import Standardisation

# Fuller's constant, which keeps a correction for measurement error short of a singular matrix.
_FULLER = 4


@dataclass(frozen=True)
class Slopes(Additive):
    """By kind.

    Attributes
    ----------
    marginal, conditional, calibrated : Sums
        The slope of the trend: given the covariates; given the other kinds too; and had those no error.
    remeasured : Sums
        The calibrated slope, where the label that claimed the kind is taken for its measure.
    lent : ndarray of shape (kinds, strong kinds)
        The part of the marginal total that each strong kind accounts for.
    """

    marginal: Sums
    conditional: Sums
    calibrated: Sums
    remeasured: Sums
    lent: NDArray


@dataclass(frozen=True)
class Sizes(Additive):
    """By kind, on the scale of the effects.

    Attributes
    ----------
    conditional, calibrated : Sums
        As in `Slopes`.
    standardised, doses : Sums
        A strong kind's effect, and the mean outcome at each of its doses. The weight of any other is zero.
    interactions : Sums
        By pair of the structure.
    level : Sums
        The mean outcome.
    holders, falls, outcomes : ndarray
        The subjects that hold the kind, and their sums of the trend's fall and of the outcome.
    """

    conditional: Sums
    calibrated: Sums
    standardised: Sums
    doses: Sums
    interactions: Sums
    level: Sums
    holders: NDArray
    falls: NDArray
    outcomes: NDArray


@dataclass(frozen=True)
class LabelSums(Additive):
    tests: Slopes
    sizes: Sizes

    def further(self) -> NDArray:
        """The analysis's `further_columns`, with a row for each kind and then for each pair."""
        return np.zeros((len(self.sizes.holders) + len(self.sizes.interactions.total), 0))


class _Slope(NamedTuple):
    """An estimator that is linear in the outcome: the table's columns times `coefficients` weigh its rows.

    The total has the mean `weight` times the slope, and in the mixed model a variance of `spread` times the
    noise's. That is `noise` once the kind is fitted, and `n_left` degrees of freedom remain before it is.
    """

    coefficients: NDArray
    weight: float
    spread: float
    noise: float
    n_left: int


def _slope(model: Residuals, family: Family, column: int = 0) -> _Slope:
    """Of one column, by least squares on what the model leaves."""
    information = model.products[column, column]
    if information <= model.floors[column] or model.freedom < 2:
        return _Slope(np.zeros(len(model.weights)), 0.0, 0.0, 0.0, 0)
    misfit = model.products[-1, -1] - model.products[column, -1] ** 2 / information
    if misfit <= model.floors[-1]:
        misfit = max(family.exact_misfit, model.floors[-1])
    noise = misfit / (model.freedom - 1)
    return _Slope(model.weights[:, column], information, information, noise, model.freedom)


def _calibrated(model: Residuals, errors: NDArray, plain: _Slope) -> _Slope:
    """The first column's slope, had the columns before the outcome no error (Fuller, 1987, section 2.5).

    `errors` (all columns, those columns) are the sums of products of the errors. They are cut back if the
    outcome would otherwise fit better than exactly.
    """
    if not plain.noise or not errors.any():
        return plain
    errors = model.weights[:, :-1].T @ errors
    precision = inverse_of(model.products)[0][1:-1, 1:-1]
    excess = np.linalg.eigvals(precision @ errors[1:]).real.max()
    true = model.products[:-1, 1:-1] - errors * max(1 - _FULLER / plain.n_left, 0) / max(excess, 1)
    contrast = np.r_[1, -np.linalg.lstsq(true[1:].T, true[0], rcond=ALIASED)[0], 0]
    spread = contrast @ model.products @ contrast
    weight = contrast @ model.products[0]
    return plain._replace(coefficients=model.weights @ contrast, weight=weight, spread=spread)


class Estimation:
    def __init__(self, regression: Regression) -> None:
        self.regression = regression
        self.strong = regression.structure.strong
        self.weak = [kind for kind in regression.kinds if kind not in self.strong]
        fixed = regression.adjusted.given(regression.columns_of(self.strong))
        self.penalty = fixed.reml_penalty(self.weak)
        self.mixed = regression.adjusted.given_random(self.weak, self.penalty)
        self.residuals = self._residuals(regression.columns_of(self.strong))[:, None]
        # The sum of squares, over the rows, of a noise that has unit variance in each bag.
        self.noise_scale = np.sum(regression.comparison.matrix.data**2)

    def _residuals(self, columns: list[int]) -> NDArray:
        """Each is scaled up for its row's leverage (MacKinnon and White, 1985)."""
        regression = self.regression
        mean = regression.mean(columns)
        basis = regression.table[:, [*regression.covariates, *columns]]
        basis *= np.sqrt(regression.family.slope(mean))[:, None]
        inverse = np.linalg.inv(basis.T @ basis + PRIOR_PRECISION * np.eye(basis.shape[1]))
        leverages = np.einsum("ij,ij->i", basis @ inverse, basis)
        return (regression.outcome - mean) / np.sqrt(np.maximum(1 - leverages, 1e-6))

    def _slopes(self, kind: int, measure: int) -> tuple[_Slope, _Slope]:
        """Of a column that measures the kind, without and with calibration. Its neighbours become fixed."""
        regression = self.regression
        fixed = regression.beside(kind, {*self.strong, *regression.structure.neighbours[kind]})
        alternatives = np.flatnonzero(regression.specification.alternatives[kind]).tolist()
        model = self.mixed.given_random([each for each in alternatives if each in self.weak], -self.penalty)
        held = model.estimable(regression.columns_of(fixed))
        columns = [measure, *held, -1]
        made_fixed = [place for place, column in enumerate(columns) if column in self.weak]
        model = model.take(columns).given_random(made_fixed, -self.penalty)
        plain = _slope(model.given(range(1, len(columns) - 1)), regression.family)
        return plain, _calibrated(model, self.noise_scale * regression.errors(kind, held), plain)

    def _tested(self, slopes: list[_Slope], null: list[int], residuals: NDArray, lines: bool = False) -> Sums:
        """Score tests against the generalised linear model on the `null` columns.

        The `residuals` (rows, 1) show how the noise varies, so they must be free of the kind's effect. With
        `lines`, each slope is first taken out of them.
        """
        regression = self.regression
        coefficients, weight, spread, noise, n_left = map(np.array, zip(*slopes, strict=True))
        weights = (coefficients @ regression.table.T).T
        if lines:
            residuals = residuals - weights * (regression.outcome @ weights / np.where(weight, weight, 1))
        mean = regression.mean(null)
        noise = regression.family.noise(noise, mean)
        # Only the null model's curvature is taken off, for the weights have dealt with its straight part.
        used = [*regression.covariates, *null]
        basis = regression.table[:, used]
        curvature = mean - basis @ (inverse_of(basis.T @ basis)[0] @ (mean @ basis))
        total = (regression.outcome - curvature) @ weights

        length = column_sums(weights, weights)
        variances, thirds = regression.family.cumulants(mean[:, None], residuals)
        modelled = column_sums(variances, weights, weights) + 1e-300
        by_rows, clustering, freedom = sandwich(weights, residuals, regression.comparison.units)
        random = np.maximum(spread - length, 0)
        uneven = modelled / (variances.mean(axis=0) + 1e-300)
        null_spread = clustering * regression.family.spreads(weights, basis, mean, uneven) + random
        mean_squares = column_sums(residuals, residuals) / len(mean)
        robust_spread = clustering * by_rows / (mean_squares + 1e-300) + random
        # A score's variance is that of the null model, in which the kind's share of the outcome is noise.
        null_variance = (noise * null_spread * np.maximum(n_left - 1, 0) + total**2) / np.maximum(n_left, 1)
        skew = column_sums(thirds, weights, weights, weights) / np.maximum(modelled, 1e-100) ** 1.5
        most = np.clip(n_left - 1, 0, regression.comparison.n_units - 1)
        return Sums(
            total,
            weight,
            noise * np.maximum(null_spread, robust_spread),
            np.minimum(freedom, most),
            null_variance,
            skew * null_variance**1.5,
            np.minimum(regression.family.freedom(freedom), most),
            n_left,
        )

    def _marginal(self) -> Sums:
        regression = self.regression
        slopes = [_slope(regression.adjusted, regression.family, kind) for kind in regression.kinds]
        return self._tested(slopes, [], self._residuals([])[:, None], lines=True)

    def _retested(self, sums: Sums, slopes: dict[int, _Slope]) -> Sums:
        """The sums, with these kinds' slopes in place of their own."""
        regression = self.regression
        sums = deepcopy(sums)
        by_null = defaultdict(list)
        for kind in slopes:
            by_null[tuple(regression.beside(kind, self.strong))].append(kind)
        for others, kinds in by_null.items():
            null = regression.columns_of(others)
            sums.put(kinds, self._tested([slopes[kind] for kind in kinds], null, self.residuals))
        return sums

    def _lent(self) -> NDArray:
        """The omitted-variable formula, one strong kind at a time."""
        regression = self.regression
        products = regression.adjusted.products
        columns = regression.adjusted.estimable(regression.columns_of(self.strong))
        slopes = np.zeros(len(products))
        slopes[columns] = inverse_of(products[np.ix_(columns, columns)])[0] @ products[columns, -1]
        lent = np.zeros((len(regression.kinds), len(self.strong)))
        for place, kind in enumerate(self.strong):
            own = regression.columns_of([kind])
            others = regression.beside(kind, regression.kinds)
            lent[others, place] = products[np.ix_(others, own)] @ slopes[own]
        return lent

    @cached_property
    def _conditional_and_calibrated(self) -> tuple[Sums, Sums]:
        kinds = self.regression.kinds
        slopes = {kind: self._slopes(kind, kind) for kind in kinds}
        plain = {kind: first for kind, (first, _) in slopes.items()}
        conditional = self._retested(Sums.zeros(len(kinds)), plain)
        corrected = {kind: second for kind, (first, second) in slopes.items() if second is not first}
        return conditional, self._retested(conditional, corrected)

    def tests(self) -> Slopes:
        conditional, calibrated = self._conditional_and_calibrated
        claimants = self.regression.claimants
        by_claimants = {kind: self._slopes(kind, column)[1] for kind, column in claimants.items()}
        remeasured = self._retested(conditional, by_claimants)
        return Slopes(self._marginal(), conditional, calibrated, remeasured, self._lent())

    def sizes(self) -> Sizes:
        regression = self.regression
        comparison = regression.comparison
        pairs = regression.structure.pairs
        holds = comparison.subjects(regression.predictors.counts) > 0
        standardised = Sums.zeros(len(regression.kinds))
        doses = Sums.zeros((len(regression.kinds), N_DOSES))
        interactions = Sums.zeros(len(pairs))
        for kind in self.strong:
            model = Standardisation(regression, kind, self.penalty, self.residuals)
            standardised.put(kind, model.effect(holds[:, kind]))
            doses.put(kind, model.doses())
            for place, pair in enumerate(pairs):
                if pair[0] == kind:
                    interactions.put(place, model.interaction(pair[1], holds[:, kind] & holds[:, pair[1]]))

        values = np.nan_to_num(comparison.values, nan=np.nanmean(comparison.values))
        by_rows, clustering, freedom = sandwich(
            comparison.mean_weights[:, None], self.residuals, comparison.units
        )
        return Sizes(
            *self._conditional_and_calibrated,
            standardised,
            doses,
            interactions,
            Sums.of(values.sum(), np.array(len(values)), clustering * by_rows, freedom),
            holds.sum(axis=0),
            comparison.pooling.sum(axis=0) @ regression.predictors.falls,
            np.einsum("i,ij->j", values, holds),
        )


def label_sums(regression: Regression) -> LabelSums:
    estimation = Estimation(regression)
    return LabelSums(estimation.tests(), estimation.sizes())
