"""Choosing the instance model's settings by cross-validation inside the training bags."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import Shared, fan_out, keep
from daskcaus.kernels import cauchy_features, reach_of
from daskcaus.miml.prototypes.kmeans import landmarks
from daskcaus.miml.prototypes.scaling import fit_scaler
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.sample.plan import N_FOLDS, Targets

from .calibration import calibrated_loss
from .instance_model import LEAST_HAZARD, InstanceModel, fit_noisy_or, hazards_of

_SCALINGS = ("none", "standard", "whiten", "rank")
_PENALTIES = (0.03, 0.005)
_MOST_WHITENED_FEATURES = 2048
_LANDMARKS, _STEPS = 384, 60
_QUICK_LANDMARKS, _QUICK_STEPS = 160, 30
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

    def held_out_hazards(self, bags: Ragged, folds: NDArray) -> NDArray:
        hazards = np.empty((len(bags.instances), len(self.model.bias)), np.float32)
        for fold, (weights, bias) in enumerate(zip(self.fold_weights, self.fold_biases, strict=True)):
            rows = folds[bags.owners] == fold
            hazards[rows] = replace(self.model, weights=weights, bias=bias).hazards(bags.instances[rows])
        return hazards


@dataclass(frozen=True)
class _Embedded:
    """Bags of kernel features, and what turns weights on those into a model of raw instances."""

    bags: Ragged
    template: InstanceModel
    basis: NDArray
    mean: NDArray

    def __sizeof__(self) -> int:
        return self.bags.__sizeof__()


def _embed(bags: Ragged, scaling: str, n_landmarks: int, seed: int) -> _Embedded:
    scaler = fit_scaler(bags.instances, scaling)
    scaled = scaler(bags.instances)
    chosen, reach = landmarks(scaled, n_landmarks, np.random.default_rng(seed)), reach_of(scaled)
    features, basis, mean = cauchy_features(scaled, chosen, reach)
    template = InstanceModel(scaler, chosen, reach, np.zeros(0), np.zeros(0), False)
    return _Embedded(replace(bags, instances=features), template, basis, mean)


def _train(
    embedded: _Embedded,
    labels: NDArray,
    train: NDArray,
    test: NDArray,
    settings: ClassifierSettings,
    n_steps: int,
) -> tuple[InstanceModel, NDArray]:
    """The model of the `train` bags, and its log hazards of the `test` bags."""
    weights, bias = fit_noisy_or(
        embedded.bags.take(train),
        labels[train],
        penalty=settings.penalty,
        exclusive=settings.exclusive,
        n_steps=n_steps,
    )
    tested = embedded.bags.take(test)
    totals = tested.summing @ hazards_of(tested.instances @ weights + bias, settings.exclusive)
    dual = embedded.basis @ weights
    model = replace(
        embedded.template, weights=dual, bias=bias - embedded.mean @ dual, exclusive=settings.exclusive
    )
    return model, np.log(totals + LEAST_HAZARD)


def _splits(bags: NDArray, folds: NDArray) -> list[tuple[NDArray, NDArray]]:
    return [(bags[folds[bags] != fold], bags[folds[bags] == fold]) for fold in range(N_FOLDS)]


def _loss(splits: list[tuple[NDArray, NDArray]], scores: list[NDArray], labels: NDArray) -> float:
    return calibrated_loss(np.concatenate(scores), labels[np.concatenate([test for _, test in splits])])


def _try_scaling(bags: Ragged, targets: Targets, settings: ClassifierSettings, seed: int) -> float:
    some = np.flatnonzero(targets.for_tuning)
    embedded = _embed(bags.take(some), settings.scaling, _QUICK_LANDMARKS, seed)
    labels, splits = targets.labels[some], _splits(np.arange(len(some)), targets.folds[some])
    scores = [_train(embedded, labels, *split, settings, _QUICK_STEPS)[1] for split in splits]
    return _loss(splits, scores, labels)


def _first_best(losses: list[float]) -> int:
    best = 0
    for place, loss in enumerate(losses):
        if loss < losses[best] * (1 - _MARGIN):
            best = place
    return best


def choose_scaling(bags: Shared[Ragged], targets: Targets, n_features: int, seed: int) -> str:
    kinds = [kind for kind in _SCALINGS if kind != "whiten" or n_features <= _MOST_WHITENED_FEATURES]
    jobs = [(bags, targets, ClassifierSettings(kind, _PENALTIES[0], False), seed) for kind in kinds]
    return kinds[_first_best(fan_out(_try_scaling, jobs, stage="classifier-scaling"))]


def candidate_settings(scaling: str, n_labels: int) -> list[ClassifierSettings]:
    links = (False, True) if n_labels > 1 else (False,)
    return [ClassifierSettings(scaling, penalty, exclusive) for exclusive in links for penalty in _PENALTIES]


def tune(
    bags: Shared[Ragged], targets: Targets, candidates: list[ClassifierSettings], seed: int
) -> TunedModel:
    """Fit the best of some settings that share a scaling. Each fit to a fold is a task."""
    (embedded,) = keep(_embed, [(bags, candidates[0].scaling, _LANDMARKS, seed)], stage="kernel-features")

    def train(runs: list[tuple[NDArray, NDArray, ClassifierSettings]]) -> list[tuple[InstanceModel, NDArray]]:
        jobs = [(embedded, targets.labels, *run, _STEPS) for run in runs]
        return fan_out(_train, jobs, stage="classifier")

    splits = _splits(np.flatnonzero(targets.for_tuning), targets.folds)
    fits = train([(*split, settings) for settings in candidates for split in splits])
    by_settings = [fits[start : start + N_FOLDS] for start in range(0, len(fits), N_FOLDS)]
    best = _first_best(
        [_loss(splits, [scores for _, scores in fits], targets.labels) for fits in by_settings]
    )

    everything = np.arange(len(targets.labels))
    remaining = [] if targets.for_tuning.all() else _splits(everything, targets.folds)
    (model, _), *refits = train([(*s, candidates[best]) for s in [(everything, everything[:0]), *remaining]])
    folds = [fold_model for fold_model, _ in refits or by_settings[best]]
    return TunedModel(
        candidates[best], model, np.stack([f.weights for f in folds]), np.stack([f.bias for f in folds])
    )
