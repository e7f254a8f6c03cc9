"""Predicting a number: what each instance adds to its bag's outcome, joined with the models of whole bags."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from daskcaus.kernels import evenly_spaced
from daskcaus.miml.prototypes.bag_table import BagTable
from daskcaus.miml.ragged import Ragged

from .batches import bag_totals
from .embedding import fit_embedding
from .instance_model import InstanceModel
from .predictor import Predictor
from .ridge import cross_fitted_ridge
from .tuning import LANDMARKS, RANK, TunedModel

# As shares of the features' mean sum of squares.
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
_ROWS_FOR_MEDIAN = 5_000
# The first scores can only raise a prediction. The last two are the bag's size, and may have either sign.
_N_RISING = 4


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
        scores = numeric_scores(bag_terms, bag_scores, pooled_scores, table.sizes, self.usual_log_size)
        return self.thresholds + joined(scores, self.coefficients)

    def instance_scores(self, instances: NDArray, terms: NDArray | None = None) -> NDArray:
        """What each instance adds to each outcome, beyond what the median instance does."""
        return self.terms(instances) if terms is None else terms


def numeric_scores(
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


def joined(scores: NDArray, coefficients: NDArray) -> NDArray:
    return np.einsum("blm,lm->bl", scores, coefficients[:, :-1]) + coefficients[:, -1]


def fit_joining(scores: NDArray, values: NDArray) -> NDArray:
    """Each outcome's slopes on its held-out scores, and then its intercept. One bag's weight shrinks them."""
    n_scores = scores.shape[2]
    coefficients = np.zeros((values.shape[1], n_scores + 1))
    floors = np.where(np.arange(n_scores) < _N_RISING, 0, -np.inf)
    for outcome, known in enumerate(np.isfinite(values).T):
        design, target = scores[known, outcome], values[known, outcome]
        if not len(target) or not (unit := target.std()):
            continue
        centre, spread = design.mean(axis=0), design.std(axis=0)
        spread = np.where(spread > 1e-9 * np.abs(centre), spread, np.inf)
        rows = np.vstack([(design - centre) / spread, np.eye(n_scores)])
        wanted = np.append((target - target.mean()) / unit, np.zeros(n_scores))
        slopes = lsq_linear(rows, wanted, (floors, np.inf), "bvls").x * unit / spread
        coefficients[outcome] = *slopes, target.mean() - centre @ slopes
    return coefficients


def fit_contributions(
    bags: Ragged, values: NDArray, folds: NDArray, tuned: TunedModel, seed: int
) -> TunedModel:
    """A ridge regression of the `values` on the instances' kernel features, summed or averaged over each bag.

    Held-out bags choose between the two for each outcome, and choose its penalty.
    """
    embedding = fit_embedding(bags.instances, tuned.settings.scaling, LANDMARKS, RANK, seed)
    sums, sizes = bag_totals(bags, embedding.features, embedding.basis.shape[1]).astype(float), bags.sizes
    size_terms = np.column_stack([np.ones(len(sizes)), sizes])
    candidates = []
    for design in (sums, sums * (sizes.mean() / np.maximum(sizes, 1))[:, None]):
        # The bag's size is the joining's business, so neither side keeps what it explains.
        design = design - size_terms @ np.linalg.lstsq(size_terms, design)[0]
        usual = np.mean(np.square(design).sum(axis=0)) + 1e-9
        candidates += [(design, share * usual * np.eye(design.shape[1])) for share in _PENALTIES]
    values = values - size_terms @ np.linalg.lstsq(size_terms, np.nan_to_num(values))[0]
    errors = [
        values - cross_fitted_ridge(design, values, penalty, folds)[1] for design, penalty in candidates
    ]
    best = np.nansum(np.square(errors), axis=1).argmin(axis=0)
    left_out = [np.zeros(len(folds), bool), *(folds == fold for fold in range(len(tuned.fold_weights)))]
    weights = np.zeros((len(left_out), sums.shape[1], values.shape[1]), np.float32)
    for choice in np.unique(best):
        design, penalty = candidates[choice]
        for own, hidden in zip(weights, left_out, strict=True):
            seen = np.where(hidden[:, None], np.nan, values[:, best == choice])
            own[:, best == choice] = cross_fitted_ridge(design, seen, penalty, folds)[0]
    typical = embedding.features(evenly_spaced(bags.instances, _ROWS_FOR_MEDIAN))
    model, *others = (embedding.model(own, -np.median(typical @ own, axis=0), False) for own in weights)
    fold_weights, fold_biases = np.stack([m.weights for m in others]), np.stack([m.bias for m in others])
    return replace(tuned, model=model, fold_weights=fold_weights, fold_biases=fold_biases)
