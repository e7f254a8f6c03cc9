"""Choosing the instance model's settings by cross-validation inside the training bags."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import Shared, fan_out, keep, n_slots
from daskcaus.kernels import evenly_spaced
from daskcaus.miml.prevalence import prevalence_of
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.sample.plan import N_FOLDS, Targets

from .calibration import calibrated_loss
from .embedding import Embedding, FoldBatch, embed, fit_embedding
from .instance_model import LEAST_HAZARD, InstanceModel, fit_noisy_or, hazards_of

_SCALINGS = ("none", "standard", "whiten", "rank")
_PENALTY = 0.03
_MOST_WHITENED_FEATURES = 2048
LANDMARKS, RANK, _STEPS = 384, 256, 30
# A sample with fewer instances is cheap, and gets up to twice the rank and the steps.
_CHEAP_INSTANCES = 6_000
# A much smaller model ranks the settings as the full one would.
_TRIAL_LANDMARKS, _TRIAL_RANK, _TRIAL_STEPS = 160, 128, 12
# This many labels rank the settings as all would. Labels that don't compete are fitted this many a task.
_LABELS_AT_ONCE = 32
# Each task that makes features fetches the whole sample, so more of them would gain nothing.
_MOST_PARTS = 8
# Candidates are listed simplest first, and each must beat those before it by this share of the loss.
_MARGIN = 0.01


@dataclass(frozen=True)
class ClassifierSettings:
    scaling: str
    penalty: float
    exclusive: bool


@dataclass(frozen=True)
class TunedModel:
    """The model of all bags, and for each fold the weights and bias of a model that never saw it."""

    settings: ClassifierSettings
    model: InstanceModel
    fold_weights: NDArray
    fold_biases: NDArray

    def without(self, fold: int) -> InstanceModel:
        return replace(self.model, weights=self.fold_weights[fold], bias=self.fold_biases[fold])

    def held_out_hazards(self, instances: NDArray, folds: NDArray) -> NDArray:
        """Each instance's hazards, by the model that never saw its fold."""
        hazards = np.empty((len(instances), len(self.model.bias)), np.float32)
        for fold in np.unique(folds):
            hazards[folds == fold] = self.without(fold).hazards(instances[folds == fold])
        return hazards


def _train(
    embedded: list[FoldBatch],
    labels: NDArray,
    left_out: int | None,
    settings: ClassifierSettings,
    n_steps: int,
) -> tuple[NDArray, NDArray]:
    """Weights and bias from all folds but one."""
    batches = [(batch.bags, labels[batch.positions]) for batch in embedded if batch.fold != left_out]
    # With bags in only one fold, leaving it out leaves a model that knows nothing.
    batches = batches or [(embedded[0].bags.take(np.arange(0)), labels[:0])]
    return fit_noisy_or(batches, penalty=settings.penalty, exclusive=settings.exclusive, n_steps=n_steps)


def _trial_loss(bags: Ragged, targets: Targets, settings: ClassifierSettings, seed: int) -> float:
    """The cross-validated loss of a small model with these settings."""
    some = np.flatnonzero(targets.for_tuning)
    by_prevalence = np.argsort(prevalence_of(targets.labels), kind="stable")
    chosen = np.sort(evenly_spaced(by_prevalence, _LABELS_AT_ONCE))
    labels, folds = targets.labels[np.ix_(some, chosen)], targets.folds[some]
    bags = bags.take(some)
    embedded = embed(
        bags, folds, fit_embedding(bags.instances, settings.scaling, _TRIAL_LANDMARKS, _TRIAL_RANK, seed)
    )
    fits = [_train(embedded, labels, fold, settings, _TRIAL_STEPS) for fold in range(N_FOLDS)]
    totals = np.empty(labels.shape)
    for batch in embedded:
        weights, bias = fits[batch.fold]
        hazards = hazards_of(batch.bags.instances @ weights + bias, settings.exclusive)
        totals[batch.positions] = batch.bags.summing @ hazards
    return calibrated_loss(np.log(totals + LEAST_HAZARD), labels)


def _best_of(
    candidates: list[ClassifierSettings], bags: Shared[Ragged], targets: Targets, seed: int, stage: str
) -> ClassifierSettings:
    if len(candidates) == 1:
        return candidates[0]
    losses = fan_out(_trial_loss, [(bags, targets, settings, seed) for settings in candidates], stage=stage)
    best = 0
    for place, loss in enumerate(losses):
        if loss < losses[best] * (1 - _MARGIN):
            best = place
    return candidates[best]


def choose_scaling(bags: Shared[Ragged], targets: Targets, n_features: int, seed: int) -> str:
    kinds = [kind for kind in _SCALINGS if kind != "whiten" or n_features <= _MOST_WHITENED_FEATURES]
    candidates = [ClassifierSettings(kind, _PENALTY, False) for kind in kinds]
    return _best_of(candidates, bags, targets, seed, "classifier-scaling").scaling


def candidate_settings(scaling: str, n_labels: int) -> list[ClassifierSettings]:
    links = (False, True) if n_labels > 1 else (False,)
    return [ClassifierSettings(scaling, _PENALTY, exclusive) for exclusive in links]


def _effort(n_instances: int) -> float:
    return min(max(_CHEAP_INSTANCES / n_instances, 1), 2)


def _full_embedding(bags: Ragged, scaling: str, seed: int) -> Embedding:
    return fit_embedding(bags.instances, scaling, LANDMARKS, round(RANK * _effort(len(bags.instances))), seed)


def _fit_model(
    embedding: Embedding,
    parts: list[list[FoldBatch]],
    labels: NDArray,
    left_out: int | None,
    settings: ClassifierSettings,
) -> InstanceModel:
    embedded = [batch for part in parts for batch in part]
    n_steps = round(_STEPS * _effort(sum(len(batch.bags.instances) for batch in embedded)))
    return embedding.model(*_train(embedded, labels, left_out, settings, n_steps), settings.exclusive)


def tune(
    bags: Shared[Ragged], targets: Targets, candidates: list[ClassifierSettings], seed: int
) -> TunedModel:
    """Fit the best of some settings. Each trial is a task, and so is each fit of the winner."""
    settings = _best_of(candidates, bags, targets, seed, "classifier-settings")
    (embedding,) = keep(_full_embedding, [(bags, settings.scaling, seed)], stage="kernel-features")
    n_parts = min(n_slots(), _MOST_PARTS)
    cuts = [(bags, targets.folds, embedding, part, n_parts) for part in range(n_parts)]
    embedded = keep(embed, cuts, stage="kernel-features")
    n_groups = 1 if settings.exclusive else ceil(targets.labels.shape[1] / _LABELS_AT_ONCE)
    jobs = [
        (embedding, embedded, labels, left_out, settings)
        for left_out in (None, *range(N_FOLDS))
        for labels in np.array_split(targets.labels, n_groups, axis=1)
    ]
    parts = fan_out(_fit_model, jobs, stage="classifier")
    fits = [parts[start : start + n_groups] for start in range(0, len(parts), n_groups)]
    weights = np.stack([np.hstack([part.weights for part in fit]) for fit in fits])
    biases = np.stack([np.concatenate([part.bias for part in fit]) for fit in fits])
    return TunedModel(
        settings, replace(parts[0], weights=weights[0], bias=biases[0]), weights[1:], biases[1:]
    )
