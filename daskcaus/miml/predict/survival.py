"""Predicting a time to an event: a Cox model that joins the predictor of numbers with one of log shares."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out
from ...stats.cox import RiskSets
from ...stats.cross_fitting import N_FOLDS, held_out
from ...stats.ridge import Ridge
from ..kinds.bag_table import BagTable, Prototypes
from ..sample.bags import BagSample
from .numeric import NumericPredictor, NumericTrainer
from .predictor import Predictor
from .tuning import TunedModel

# In bags, for standardised predictors.
_PENALTIES = np.geomspace(1, 1e5, 21)
# The two models start with half of the say each, give or take a half.
_JOINING_MEAN = np.array([0.5, 0.5])
_JOINING_PRECISION = 4.0
# Beyond this log hazard, a risk could not be told from 1.
_MOST_LOG_HAZARD = 3.4


@dataclass(frozen=True, kw_only=True)
class SurvivalPredictor(NumericPredictor):
    """An expectation is the risk by the horizon, and `thresholds` has the mean risk.

    The logarithm of the cumulative hazard by then is the joined scores, plus `slopes` times the log shares.
    `hazards` is the cumulative hazard at each of the `times`, as a multiple of that.
    """

    slopes: NDArray
    times: NDArray
    hazards: NDArray

    def calibrated(self, table: BagTable, bag_terms: NDArray, pooled_scores: NDArray | None) -> NDArray:
        joined = super().calibrated(table, bag_terms, pooled_scores) - self.thresholds
        return _risks(joined + np.einsum("ij,j->i", _log_shares(table), self.slopes)[:, None])

    def survival(self, risks: NDArray, times: NDArray) -> NDArray:
        """Of shape (bags, times), from the bags' risks by the horizon."""
        hazards = np.r_[0, self.hazards][np.searchsorted(self.times, times, "right")]
        return np.exp(np.outer(np.log1p(-risks), hazards))


def _risks(log_hazards: NDArray) -> NDArray:
    return -np.expm1(-np.exp(np.minimum(log_hazards, _MOST_LOG_HAZARD)))


def _log_shares(table: BagTable) -> NDArray:
    """By prototype, and then the logarithm of the bag's size."""
    sizes = table.sizes[:, None].astype(float)
    return np.log(np.hstack([(table.fractions * sizes + 0.5) / (sizes + 1), sizes + 1]))


def _ridge_cox(
    design: NDArray, responses: NDArray, codes: NDArray, folds: NDArray
) -> tuple[NDArray, NDArray]:
    """The slopes, and the held-out log hazards. The penalty is the likeliest for the martingale residuals."""
    spreads = design.std(axis=0)
    scales = 1 / np.where(spreads > 1e-9, spreads, np.inf)
    scaled = (design - design.mean(axis=0)) * scales
    (penalty,) = Ridge(scaled).likeliest_penalties(responses, _PENALTIES)
    precision = penalty * max(np.mean(codes % 2 == 0), 1 / len(codes))
    fits = [
        RiskSets.of(codes[folds != fold]).fit(scaled[folds != fold], precision) for fold in range(N_FOLDS + 1)
    ]
    return fits[-1] * scales, held_out(np.matmul, scaled, fits, folds)


class SurvivalTrainer(NumericTrainer):
    """`responses` are all bags' martingale residuals. `codes` and `times` are the sample's follow-up."""

    def __init__(
        self,
        sample: BagSample,
        responses: NDArray,
        codes: NDArray,
        times: NDArray,
        horizon: float,
        prototypes: Prototypes,
        tuned: TunedModel,
        seed: int,
    ) -> None:
        super().__init__(sample, responses, prototypes, tuned, seed)
        self._known = codes >= 0
        self._codes = codes[self._known]
        self._times = times[self._known]
        self._horizon = horizon

    def train(self, used: NDArray, bag_terms: NDArray) -> tuple[Predictor, NDArray]:
        numeric, residuals = super().train(used, bag_terms)
        known = self._known
        risk_sets = RiskSets.of(self._codes)
        # A martingale residual is about this many times its log hazard ratio.
        event_rate = max(len(risk_sets.events), 1) / len(self._codes)
        log_shares = _log_shares(self.sample.table)[known] * np.append(used, True)
        job = (log_shares, self.labels[known], self._codes, self.sample.targets.folds[known])
        ((slopes, from_shares),) = fan_out(_ridge_cox, [job], stage="hazards")
        scores = np.column_stack([residuals[known, 0] / event_rate, from_shares])
        weights = risk_sets.fit(scores, _JOINING_PRECISION, _JOINING_MEAN).clip(0)
        log_hazards = scores @ weights

        times = self._times[risk_sets.rows[risk_sets.events]]
        steps = risk_sets.steps(np.exp(log_hazards))
        by_horizon = max(steps[times <= self._horizon].sum(), 0.5 / len(self._codes))
        coefficients = numeric.coefficients * weights[0] / event_rate
        coefficients[:, -1] += np.log(by_horizon) - weights[1] * log_shares.mean(axis=0) @ slopes
        mean_risk = _risks(log_hazards + np.log(by_horizon)).mean(keepdims=True)
        predictor = SurvivalPredictor(
            **vars(numeric) | {"coefficients": coefficients, "thresholds": mean_risk},
            slopes=weights[1] * slopes,
            times=times,
            hazards=np.cumsum(steps) / by_horizon,
        )
        residuals[known, 0] = event_rate * log_hazards
        return predictor, residuals
