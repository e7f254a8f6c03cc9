"""Choosing the instance model's settings by cross-validation inside the training bags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...cluster import Shared, fan_out, keep, n_slots, share
from ...stats.cross_fitting import N_FOLDS, held_out, training_sets
from ...stats.kernels import evenly_spaced
from ...stats.prevalence import prevalence_of
from ..ragged import Ragged, batches_of
from ..sample.plan import Targets
from .calibration import calibrated_loss
from .instance_model import (
    LEAST_HAZARD,
    Embedding,
    FoldBatch,
    InstanceModel,
    fit_embedding,
    fit_noisy_or,
    hazards_of,
)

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
    """The weights and biases of a model for each of the `training_sets`, on the landmarks of one kernel."""

    settings: ClassifierSettings
    embedding: Embedding
    weights: NDArray
    biases: NDArray

    @classmethod
    def of(
        cls, settings: ClassifierSettings, embedding: Embedding, fits: Sequence[Sequence[InstanceModel]]
    ) -> "TunedModel":
        """From a model for each of the `training_sets` and, within that, each of the `label_groups`."""
        weights = np.stack([np.hstack([part.weights for part in fit]) for fit in fits])
        biases = np.stack([np.concatenate([part.bias for part in fit]) for fit in fits])
        return cls(settings, embedding, weights, biases)

    @property
    def models(self) -> list[InstanceModel]:
        return list(map(self.without, range(len(self.weights))))

    @property
    def model(self) -> InstanceModel:
        """That of all the bags."""
        return self.without(N_FOLDS)

    def take(self, labels: NDArray) -> "TunedModel":
        return replace(self, weights=self.weights[..., labels], biases=self.biases[:, labels])

    def without(self, fold: int) -> InstanceModel:
        template = replace(self.embedding.template, exclusive=self.settings.exclusive)
        return replace(template, weights=self.weights[fold], bias=self.biases[fold])

    def held_out_hazards(self, instances: NDArray, folds: NDArray) -> NDArray:
        """Each instance's hazards, by the model that never saw its fold."""
        return held_out(lambda rows, fold: self.without(fold).hazards(rows), instances, range(N_FOLDS), folds)


def embed(
    bags: Ragged, folds: NDArray, embedding: Embedding, part: int = 0, n_parts: int = 1
) -> list[FoldBatch]:
    """The bags as features, in batches of one fold each. The parts, one after another, make up the whole."""
    cuts = [at for fold in np.unique(folds) for at in batches_of(bags, np.flatnonzero(folds == fold))]
    row_bytes = bags.instances.shape[1] * bags.instances.itemsize
    batches = []
    for positions in cuts[len(cuts) * part // n_parts : len(cuts) * (part + 1) // n_parts]:
        some = bags.take(positions)
        # Copies share a row, so given kinds need only one each.
        as_bytes = np.ascontiguousarray(some.instances).view(f"V{row_bytes}").ravel()
        _, distinct, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
        summing = sparse.csr_array((some.weights, rows, some.offsets), shape=(len(some), len(distinct)))
        batches.append(FoldBatch(positions, embedding.features(some.instances[distinct]), summing))
    return batches


def _train(
    batches: list[FoldBatch], labels: NDArray, seen: NDArray, settings: ClassifierSettings, n_steps: int
) -> tuple[NDArray, NDArray]:
    """Weights and bias from the bags of a mask, which holds whole folds."""
    rank = batches[0].features.shape[1]
    batches = [batch for batch in batches if seen[batch.positions[0]]]
    return fit_noisy_or(
        batches, labels, rank, penalty=settings.penalty, exclusive=settings.exclusive, n_steps=n_steps
    )


def _trial_loss(bags: Ragged, targets: Targets, settings: ClassifierSettings, seed: int) -> float:
    """The cross-validated loss of a small model with these settings."""
    some = np.flatnonzero(targets.for_tuning)
    by_prevalence = np.argsort(prevalence_of(targets.labels), kind="stable")
    chosen = np.sort(evenly_spaced(by_prevalence, _LABELS_AT_ONCE))
    labels, folds = targets.labels[np.ix_(some, chosen)], targets.folds[some]
    bags = bags.take(some)
    embedding = fit_embedding(bags.instances, settings.scaling, _TRIAL_LANDMARKS, _TRIAL_RANK, seed)
    batches = embed(bags, folds, embedding)
    fits = [_train(batches, labels, folds != fold, settings, _TRIAL_STEPS) for fold in range(N_FOLDS)]
    totals = np.empty(labels.shape)
    for batch in batches:
        weights, bias = fits[folds[batch.positions[0]]]
        totals[batch.positions] = batch.summing @ hazards_of(
            batch.features @ weights + bias, settings.exclusive
        )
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
    seen: NDArray,
    settings: ClassifierSettings,
) -> InstanceModel:
    batches = [batch for part in parts for batch in part]
    n_steps = round(_STEPS * _effort(sum(batch.summing.nnz for batch in batches)))
    return embedding.model(*_train(batches, labels, seen, settings, n_steps), settings.exclusive)


def embedded_sample(
    bags: Shared[Ragged], folds: NDArray, embedding: Embedding
) -> list[Shared[list[FoldBatch]]]:
    shared = share(embedding)
    n_parts = min(n_slots(), _MOST_PARTS)
    return keep(
        embed, [(bags, folds, shared, part, n_parts) for part in range(n_parts)], stage="kernel-features"
    )


def label_groups(n_labels: int, settings: ClassifierSettings, most: int) -> list[NDArray]:
    """The labels of each task. Those that compete stay together."""
    return np.array_split(np.arange(n_labels), 1 if settings.exclusive else ceil(n_labels / most))


def tune(
    bags: Shared[Ragged], targets: Targets, candidates: list[ClassifierSettings], seed: int
) -> TunedModel:
    """Fit the best of some settings. Each trial is a task, and so is each fit of the winner."""
    settings = _best_of(candidates, bags, targets, seed, "classifier-settings")
    (embedding,) = fan_out(_full_embedding, [(bags, settings.scaling, seed)], stage="kernel-features")
    embedded = share(embedding), embedded_sample(bags, targets.folds, embedding)
    groups = label_groups(targets.labels.shape[1], settings, _LABELS_AT_ONCE)
    jobs = [
        (*embedded, targets.labels[:, group], np.isin(targets.folds, seen), settings)
        for seen in training_sets(range(N_FOLDS))
        for group in groups
    ]
    parts = fan_out(_fit_model, jobs, stage="classifier")
    by_set = [parts[at : at + len(groups)] for at in range(0, len(parts), len(groups))]
    return TunedModel.of(settings, embedding, by_set)
