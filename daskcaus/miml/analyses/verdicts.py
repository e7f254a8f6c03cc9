"""From one label's sums to each kind's effect, tests and verdict."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from ...stats.estimates import Sums
from ..findings import (
    BYSTANDER,
    CAUSE,
    NO_COMPANION,
    NO_EVIDENCE,
    UNDECIDED,
    Interactions,
    beyond,
    detectable,
)
from ..outcomes.base import Outcome
from .estimation import LabelSums
from .regression import Structure
from .search import TREND_SHARE
from .specification import Specification

# A bystander's own slope is shown to be under this share of its link with the label.
_SMALL = 1 / 3
# A correction for misassigned instances beyond a doubling would be a guess.
_LEAST_ATTENUATION = 0.5


@dataclass(frozen=True)
class Reading:
    """`kernel_p_values` are those of each kind's curves and pairs, and `pair_p_values` go by pair."""

    sums: LabelSums
    specification: Specification
    structure: Structure
    own_kinds: list[int]
    kernel_p_values: NDArray
    pair_p_values: NDArray

    def columns(self, outcome: Outcome, unit: float, alpha: float, min_effect: float) -> dict[str, NDArray]:
        """Of `Effects`. `unit` is how many of the outcome's own units a step of 1 in its codes is."""
        sizes = self.sums.sizes
        most = outcome.largest_effect
        effect, error, low, high = self._effects()
        effect, low, high = (each.clip(-most, most) for each in (effect, low, high))
        p_values = self._p_values()
        q_values = false_discovery_control(p_values)
        marginal_p_values = self.sums.tests.marginal.p_value
        marginal_q_values = false_discovery_control(marginal_p_values)

        threshold = alpha / len(p_values)
        companions = self._companions()
        causes = (p_values <= threshold) & beyond(unit * low, unit * high, min_effect)
        bystanders = (marginal_q_values <= alpha) & self._is_small(alpha) & (companions != NO_COMPANION)
        undecided = np.minimum(q_values, marginal_q_values) <= alpha
        verdicts = np.select([causes, bystanders, undecided], [CAUSE, BYSTANDER, UNDECIDED], NO_EVIDENCE)
        ratios = outcome.risk_ratios(sizes.outcomes / np.maximum(sizes.holders, 1), effect, error)
        return {
            "effect": unit * effect,
            "error": unit * error,
            "low": unit * low,
            "high": unit * high,
            "p_value": p_values,
            "q_value": q_values,
            "marginal_p_value": marginal_p_values,
            "marginal_q_value": marginal_q_values,
            "verdict": verdicts,
            "companion": np.where(undecided & ~causes, companions, NO_COMPANION),
            "detectable": detectable(unit * error, threshold),
            # What an unmeasured confounder needs, to account for the effect (VanderWeele and Ding, 2017).
            "e_value": ratios + np.sqrt(ratios * (ratios - 1)),
            "further": self.sums.further()[: len(effect)],
        }

    def interactions(self, label: int, unit: float, alpha: float) -> Interactions:
        """A pair must act together on the scale of the link, among all pairs, and on that of the effects.

        Two kinds that merely add up on one of the scales would seem to act together on the other.
        """
        sums = self.sums.sizes.interactions
        n_kinds = len(self.specification.terms)
        additive = 2 * stdtr(np.maximum(sums.freedom, 1), -np.abs(sums.estimate / (sums.error + 1e-300)))
        adjusted = np.maximum(self.pair_p_values * n_kinds * (n_kinds - 1) / 2, additive * len(additive))
        found = Interactions(
            np.full(len(adjusted), label),
            np.array(self.structure.pairs, int).reshape(-1, 2),
            unit * sums.interval(),
            unit * sums.error,
            np.maximum(self.pair_p_values, additive),
            adjusted,
            self.sums.further()[n_kinds:],
        )
        return found.where(adjusted <= alpha)

    def dose_responses(self) -> NDArray:
        """The mean outcome and its band (kinds, doses, 3), in codes. Only a strong kind's is curved."""
        sizes = self.sums.sizes
        slopes = sizes.conditional
        trends = np.array([term.columns(term.doses)[:, 0] for term in self.specification.terms])
        lines = Sums.of(
            sizes.level.estimate + slopes.estimate[:, None] * trends,
            np.array(1),
            sizes.level.error**2 + (slopes.error[:, None] * trends) ** 2,
            slopes.freedom[:, None],
        )
        return np.where(sizes.doses.weight[:, :, None] > 0, sizes.doses.interval(), lines.interval())

    def _p_values(self) -> NDArray:
        """A trend must stand however the kind and its neighbours are measured.

        A label's own kind takes strays from its look-alikes, so holding it fixed can link those to the label.
        """
        sums = self.sums.tests

        def confirmed(slope: Sums) -> NDArray:
            return np.where(slope.total * sums.conditional.total > 0, slope.p_value, 1)

        trends = np.max(
            [confirmed(each) for each in (sums.conditional, sums.calibrated, sums.remeasured)], axis=0
        )
        if self.own_kinds:
            is_own = np.isin(np.arange(len(trends)), self.own_kinds)
            trends = np.where(is_own, trends, np.maximum(trends, confirmed(sums.marginal)))
        return np.minimum(trends / TREND_SHARE, self.kernel_p_values).clip(0, 1)

    def _effects(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """The effect, its error and its interval, which spans the estimates with and without calibration."""
        sums = self.sums.sizes
        plain = sums.conditional
        falls = sums.falls / np.where(sums.holders > 0, sums.holders, np.nan)
        is_strong = (sums.standardised.weight > 0) & (plain.weight > 0)
        measured = np.where(is_strong, sums.standardised.estimate, falls * plain.estimate)
        error = np.where(is_strong, sums.standardised.error, falls * plain.error)
        quantile = np.where(is_strong, sums.standardised.quantile(0.95), plain.quantile(0.95))
        shifted = measured + falls * (sums.calibrated.estimate - plain.estimate)
        estimates = np.array([measured, shifted]) / self._attenuation()
        errors = (
            np.array([error, error * sums.calibrated.error / (plain.error + 1e-300)]) / self._attenuation()
        )
        # The correction rests on the mixture's tails, so the interval reaches back to no correction at all.
        errors = np.hypot(errors, (estimates[0] - measured) / 2)
        effect = np.clip(0, estimates.min(axis=0), estimates.max(axis=0))
        low = np.min(estimates - quantile * errors, axis=0)
        high = np.max(estimates + quantile * errors, axis=0)
        return effect, (high - low) / (2 * quantile), low, high

    def _attenuation(self) -> NDArray:
        """By how much misassigned instances shrink a slope. Other kinds explain none of the error."""
        error = self.specification.misassignment
        own = self.sums.tests.conditional.weight / (self.sums.tests.marginal.weight + 1e-300)
        reliabilities = (1 - error / np.maximum(own, 1e-9)) / np.maximum(1 - error, 1e-9)
        return np.clip(self.specification.truth_slope * reliabilities, _LEAST_ATTENUATION, 1)

    def _is_small(self, alpha: float) -> NDArray:
        """Two one-sided tests of equivalence (Schuirmann, 1987)."""
        plain = self.sums.tests.conditional
        bound = np.abs(plain.estimate) + plain.quantile(1 - 2 * alpha) * plain.error
        return bound < _SMALL * np.abs(self.sums.tests.marginal.estimate)

    def _companions(self) -> NDArray:
        """The strong kind that lends most, where the strong kinds together account for most of the link."""
        total = self.sums.tests.marginal.total
        shares = self.sums.tests.lent / np.where(total != 0, total, np.inf)[:, None]
        if not shares.size:
            return np.full(len(total), NO_COMPANION)
        return np.where(
            shares.sum(axis=1) > 0.5, np.array(self.structure.strong)[shares.argmax(axis=1)], NO_COMPANION
        )
