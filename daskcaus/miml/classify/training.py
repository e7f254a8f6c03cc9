"""Training the predictors of a fit: one that uses each label's causes, and one that uses everything."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from daskcaus.cluster import fan_out, share
from daskcaus.miml.fit import KindResults
from daskcaus.miml.prevalence import prevalence_of, varying
from daskcaus.miml.prototypes.bag_table import Prototypes
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.sample.bags import BagSample

from .bag_model import BagModelFitter
from .batches import bag_totals
from .calibration import calibrate, probabilities_of, thresholds_for
from .masks import count_overlaps, masks_of
from .numeric import NumericPredictor, fit_contributions, fit_joining, joined, numeric_scores
from .pooled_model import fit_pooled_model
from .predictor import Predictor, gates, stacked_scores
from .ridge import known_means
from .sufficiency import falls_short
from .tuning import TunedModel

# From instances to what each adds to its bag, for each label.
_Terms = Callable[[NDArray], NDArray]


def _gated_totals(
    bags: Ragged, positions: NDArray, terms_of: _Terms, prototypes: Prototypes, masks: NDArray
) -> NDArray:
    """The summed terms (bags, masks, labels) of some bags, under each of the masks (labels, prototypes)."""
    rows = np.concatenate(masks)

    def gated(instances: NDArray) -> NDArray:
        return np.tile(terms_of(instances), len(masks)) * gates(instances, prototypes, rows)

    return bag_totals(bags.take(positions), gated, len(rows)).reshape(len(positions), *masks.shape[:2])


def _held_out_totals(
    sample: BagSample, prototypes: Prototypes, fold_terms: list[_Terms], fold_masks: NDArray
) -> NDArray:
    """The summed terms (masks, bags, labels) of the sample's bags, by the models that never saw them."""
    folds = sample.targets.folds
    totals = np.zeros((len(folds), *fold_masks.shape[1:3]), np.float32)
    if fold_terms:
        members = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds)}
        shared = share(prototypes)
        jobs = [(sample.bags, at, fold_terms[fold], shared, fold_masks[fold]) for fold, at in members.items()]
        for at, part in zip(members.values(), fan_out(_gated_totals, jobs, stage="hazards"), strict=True):
            totals[at] = part
    return totals.swapaxes(0, 1)


class _Trainer:
    """Holds what the predictors of one sample share."""

    def __init__(
        self, sample: BagSample, labels: NDArray, prototypes: Prototypes, tuned: TunedModel | None, seed: int
    ) -> None:
        self.targets, self.labels, self.prototypes = sample.targets, labels, prototypes
        self.instance_model, folds = tuned.model if tuned else None, sample.targets.folds
        self.bag_models = BagModelFitter(sample.table, labels, folds, with_fractions=bool(tuned), seed=seed)
        self.sizes, self.log_sizes = sample.table.sizes, np.log1p(sample.table.sizes)
        self.pooled, self.fold_terms = None, list[_Terms]()
        if tuned is not None:
            job = (sample.bags, labels, folds, seed)
            (self.pooled,) = fan_out(fit_pooled_model, [job], stage="pooled-model")
            self.fold_terms = [tuned.without(fold).hazards for fold in range(len(tuned.fold_weights))]

    def train(self, used: NDArray, bag_terms: NDArray) -> tuple[Predictor, NDArray]:
        """A predictor from the `used` (labels, prototypes), and the sample's held-out probabilities.

        The pooled model sees every instance, so it counts only for labels that may use every prototype.
        """
        labels, prevalence, unrestricted = self.targets.labels, self.targets.prevalence, used.all(axis=1)
        bag_model, bag_scores = self.bag_models.fit(used)
        pooled_model, pooled_scores = self.pooled if self.pooled and unrestricted.any() else (None, None)
        usual_log_size = float(self.log_sizes.mean())
        scores = stacked_scores(bag_terms, bag_scores, pooled_scores, self.log_sizes - usual_log_size)
        coefficients = np.zeros((len(used), scores.shape[2] + 1))
        for some, n_scores in (~unrestricted, 3), (unrestricted, scores.shape[2]):
            if some.any():
                own = calibrate(scores[:, :, -n_scores:], labels, n_rising=n_scores - 1)
                coefficients[some, -n_scores - 1 :] = own[some]
        held_out = probabilities_of(scores, coefficients)
        # The sample is richer in rare labels than the collection is.
        coefficients[:, -1] += varying(labels) * (logit(prevalence) - logit(prevalence_of(labels)))
        thresholds = thresholds_for(probabilities_of(scores, coefficients), labels, prevalence)
        models = (self.prototypes, self.instance_model, bag_model)
        return Predictor(*models, usual_log_size, coefficients, thresholds, pooled_model), held_out


class _NumericTrainer(_Trainer):
    """Its `labels` are the outcomes less their means."""

    def __init__(
        self, sample: BagSample, values: NDArray, prototypes: Prototypes, tuned: TunedModel, seed: int
    ) -> None:
        self.means = known_means(values)
        super().__init__(sample, values - self.means, prototypes, tuned, seed)
        job = (sample.bags, self.labels, sample.targets.folds, tuned, seed)
        (self.additive,) = fan_out(fit_contributions, [job], stage="contributions")
        self.fold_terms = [self.additive.without(fold).logits for fold in range(len(tuned.fold_weights))]

    def train(self, used: NDArray, bag_terms: NDArray) -> tuple[Predictor, NDArray]:
        assert self.pooled is not None
        (bag_model, bag_scores), (pooled_model, pooled_scores) = self.bag_models.fit(used), self.pooled
        usual_log_size = float(self.log_sizes.mean())
        scores = numeric_scores(
            bag_terms, bag_scores, pooled_scores * used.all(axis=1), self.sizes, usual_log_size
        )
        coefficients, models = (
            fit_joining(scores, self.labels),
            (self.prototypes, self.instance_model, bag_model),
        )
        predictor = NumericPredictor(
            *models, usual_log_size, coefficients, self.means, pooled_model, contributions=self.additive.model
        )
        return predictor, joined(scores, coefficients)


def train_predictors(
    sample: BagSample,
    values: NDArray | None,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    results: KindResults,
    seed: int,
) -> tuple[Predictor, Predictor, NDArray]:
    """A predictor that uses the causes, one that uses everything, and the labels whose causes are too few.

    Those labels shun only their bystanders. `values` are the sampled bags' outcomes, if they are numbers.
    """
    kinds, verdicts = results.kinds, results.effects.verdict
    job = (sample.bags, sample.targets.folds, kinds, prototypes, tuned and tuned.model)
    (by_fold,) = fan_out(count_overlaps, [job], stage="overlaps")
    overlaps = by_fold.sum(axis=0)
    everything, causes, allowed = masks_of(verdicts, kinds.of_prototype, overlaps)
    # A fold that chose the cells in which it is heard would hide how often new instances fall outside them.
    fold_masks = np.stack([masks_of(verdicts, kinds.of_prototype, overlaps - own) for own in by_fold])
    if values is None or tuned is None:
        trainer = _Trainer(sample, sample.targets.labels, prototypes, tuned, seed)
    else:
        trainer = _NumericTrainer(sample, values, prototypes, tuned, seed)
    totals = _held_out_totals(sample, prototypes, trainer.fold_terms, fold_masks)
    with_all, from_all = trainer.train(everything, totals[0])
    with_causes, from_causes = trainer.train(causes, totals[1])
    short = falls_short(from_causes, from_all, trainer.labels, numeric=values is not None)
    short &= ~causes.all(axis=1) & (tuned is not None)
    if short.any():
        terms = np.where(short, totals[2], totals[1])
        with_causes, _ = trainer.train(causes | (allowed & short[:, None]), terms)
    return with_causes, with_all, short
