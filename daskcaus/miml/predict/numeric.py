"""Predicting a number: what each instance adds to its bag's outcome, joined with the models of whole bags."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from ...cluster import fan_out
from ...stats.ridge import cross_fitted_ridge, known_means, scoring_step
from ..kinds.bag_table import BagTable, Prototypes
from ..ragged import Ragged, bag_totals
from ..sample.bags import BagSample
from .calibration import joined
from .instance_model import Embedding, InstanceModel, fit_embedding
from .predictor import Predictor
from .training import Trainer
from .tuning import LANDMARKS, RANK, TunedModel

# As shares of the features' mean sum of squares.
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_ROWS_FOR_MEDIAN = 5_000
# The first scores can only raise a prediction. The last two are the bag's size, and may have either sign.
_N_RISING = 4
# Those four are in the outcome's units already, so no slope's prior is wider than this.
_WIDEST_PRIOR = 10


@dataclass(frozen=True, kw_only=True)
class NumericPredictor(Predictor):
    """The logits of `contributions` are in the outcomes' units, and `thresholds` are the outcomes' means.

    The `instance_model` is that of high and low outcomes, which the kinds may need.
    """

    contributions: InstanceModel

    def _ungated_terms(self, instances: NDArray) -> NDArray:
        return self.contributions.logits(instances)

    def calibrated(self, table: BagTable, bag_terms: NDArray, pooled_scores: NDArray | None) -> NDArray:
        bag_scores = self.bag_model.scores(table)
        scores = _scores(bag_terms, bag_scores, pooled_scores, table.sizes, self.usual_log_size)
        return self.thresholds + joined(scores, self.coefficients)

    def instance_scores(self, instances: NDArray, terms: NDArray | None = None) -> NDArray:
        """What each instance adds to each outcome, beyond what the median instance does."""
        return self.terms(instances) if terms is None else terms


def _scores(
    bag_terms: NDArray,
    bag_scores: NDArray,
    pooled_scores: NDArray | None,
    sizes: NDArray,
    usual_log_size: float,
) -> NDArray:
    """Of shape (bags, outcomes, 6). Instances may count by their sum or by their mean, so it has both."""
    ratios = np.maximum(sizes, 1)[:, None] / max(np.expm1(usual_log_size), 1)
    pooled = 0.0 if pooled_scores is None else pooled_scores
    columns = (bag_terms, bag_terms / ratios, bag_scores, pooled, ratios, np.log(ratios))
    return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=float)


def _fit_joining(scores: NDArray, values: NDArray) -> NDArray:
    """Each outcome's slopes on its held-out scores, and then its intercept. One bag's weight shrinks them."""
    n_scores = scores.shape[2]
    coefficients = np.zeros((values.shape[1], n_scores + 1))
    floors = np.where(np.arange(n_scores) < _N_RISING, 0, -np.inf)
    for outcome, known in enumerate(np.isfinite(values).T):
        design, target = scores[known, outcome], values[known, outcome]
        if not len(target) or not (unit := target.std()):
            continue
        centre, spread = design.mean(axis=0), design.std(axis=0)
        spread[:_N_RISING] = spread[:_N_RISING].clip(unit / _WIDEST_PRIOR)
        spread = np.where(spread > 1e-9 * np.abs(centre), spread, np.inf)
        rows = np.vstack([(design - centre) / spread, np.eye(n_scores)])
        wanted = np.append((target - target.mean()) / unit, np.zeros(n_scores))
        slopes = lsq_linear(rows, wanted, (floors, np.inf), "bvls").x * unit / spread
        coefficients[outcome] = *slopes, target.mean() - centre @ slopes
    return coefficients


def _designs(bags: Ragged, embedding: Embedding, mean_size: float) -> tuple[NDArray, NDArray]:
    """The kernel features (2, bags, features) summed and averaged over each bag, and its size's terms."""
    kernels = bag_totals(bags, embedding.centred_kernel, len(embedding.basis))
    sums = (kernels @ embedding.basis).astype(float)
    means = sums * (mean_size / np.maximum(bags.sizes, 1))[:, None]
    return np.stack([sums, means]), np.column_stack([np.ones(len(bags)), bags.sizes])


@dataclass(frozen=True)
class _Contributions:
    """Ridge regressions of the outcomes, with `weights` (training sets, features, outcomes).

    Each outcome has `chosen` one of the `_designs`, and a penalty. The bag's size is the joining's business,
    so neither side keeps what it explains: those are the `design_slopes` and `value_slopes`.
    """

    embedding: Embedding
    mean_size: float
    design_slopes: NDArray
    value_slopes: NDArray
    chosen: NDArray
    penalties: NDArray
    grams: NDArray
    weights: NDArray

    def gradients(self, bags: Ragged, values: NDArray) -> NDArray:
        """For each training set and outcome, the gradient of half the squared error, then the known bags."""
        designs, size_terms = _designs(bags, self.embedding, self.mean_size)
        designs -= size_terms @ self.design_slopes
        values = values.swapaxes(0, 1) - size_terms @ self.value_slopes
        either = [design.T @ np.nan_to_num(design @ self.weights - values) for design in designs]
        return np.hstack([np.choose(self.chosen, either), np.isfinite(values).sum(axis=1, keepdims=True)])

    def stepped(self, sums: NDArray, n_sampled: int) -> "_Contributions":
        """After a step of scoring, from each training set's sum of `gradients`."""
        weights = self.weights.copy()
        for outcome, fits in enumerate(weights.transpose(2, 0, 1)):
            shares = n_sampled / np.maximum(sums[:, -1, outcome], 1)
            penalty = np.full(fits.shape[1], self.penalties[outcome])
            fits += scoring_step(
                fits, sums[:, :-1, outcome], shares, self.grams[self.chosen[outcome]], penalty
            )
        return replace(self, weights=weights)


def _fit_contributions(
    bags: Ragged, values: NDArray, folds: NDArray, scaling: str, seed: int
) -> _Contributions:
    """Held-out bags choose each outcome's design and penalty."""
    embedding = fit_embedding(bags.instances, scaling, LANDMARKS, RANK, seed)
    designs, size_terms = _designs(bags, embedding, bags.sizes.mean())
    design_slopes = np.linalg.pinv(size_terms) @ designs
    value_slopes = np.linalg.pinv(size_terms) @ np.nan_to_num(values)
    designs -= size_terms @ design_slopes
    values = values - size_terms @ value_slopes
    penalties = np.outer(np.square(designs).sum(axis=1).mean(axis=1) + 1e-9, _PENALTIES)
    fits = [
        cross_fitted_ridge(design, values, penalty * np.eye(design.shape[1]), folds)
        for design, own in zip(designs, penalties, strict=True)
        for penalty in own
    ]
    best = np.argmin([np.nansum((values - predicted) ** 2, axis=0) for _, predicted in fits], axis=0)
    sizing = (bags.sizes.mean(), design_slopes, value_slopes)
    choices = (best // len(_PENALTIES), penalties.ravel()[best])
    weights = np.choose(best, [slopes for slopes, _ in fits])
    return _Contributions(embedding, *sizing, *choices, designs.swapaxes(1, 2) @ designs, weights)


def _as_instance_models(bags: Ragged, fit: _Contributions) -> list[InstanceModel]:
    """For each of the `training_sets`. The median instance adds nothing."""
    # A row may stand for many instances, so the rows are spaced evenly by their weights.
    ends = np.cumsum(bags.weights, dtype=float)
    places = np.linspace(1, ends[-1], min(_ROWS_FOR_MEDIAN, int(ends[-1]))).round()
    typical = fit.embedding.features(bags.instances[np.searchsorted(ends[:-1], places)])
    weights = fit.weights.astype(np.float32)
    return [fit.embedding.model(own, -np.median(typical @ own, axis=0), False) for own in weights]


class NumericTrainer(Trainer):
    """`values` are the outcomes of every bag, and its `labels` are the sample's less their means."""

    def __init__(
        self, sample: BagSample, values: NDArray, prototypes: Prototypes, tuned: TunedModel, seed: int
    ) -> None:
        self.means = known_means(values[sample.plan.positions])
        values = values - self.means
        super().__init__(sample, values[sample.plan.positions], prototypes, tuned, seed)
        job = (sample.bags, self.labels, sample.targets.folds, tuned.settings.scaling, seed)
        (fit,) = fan_out(_fit_contributions, [job], stage="contributions")
        for read in sample.collection.rounds:
            sums = sample.collection.sums(_Contributions.gradients, read, values, fit)
            fit = fit.stepped(sums, len(self.labels))
        (models,) = fan_out(_as_instance_models, [(sample.bags, fit)], stage="contributions")
        self.contributions = models[-1]
        self.fold_terms = [model.logits for model in models[:-1]]

    def losses(self, expectations: NDArray | None = None) -> NDArray:
        return np.square(self.labels if expectations is None else self.labels - expectations)

    def train(self, used: NDArray, bag_terms: NDArray) -> tuple[Predictor, NDArray]:
        assert self.pooled is not None
        bag_model, bag_scores = self.bag_models.fit(used)
        pooled_model, pooled_scores = self.pooled
        sizes = self.sample.table.sizes
        scores = _scores(bag_terms, bag_scores, pooled_scores * used.all(axis=1), sizes, self.usual_log_size)
        coefficients = _fit_joining(scores, self.labels)
        models = (self.prototypes, self.instance_model, bag_model)
        predictor = NumericPredictor(
            *models,
            self.usual_log_size,
            coefficients,
            self.means,
            pooled_model,
            contributions=self.contributions,
        )
        return predictor, joined(scores, coefficients)
