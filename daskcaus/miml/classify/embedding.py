"""Bags as kernel features, on which the instance model is linear."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from daskcaus.kernels import cauchy, cauchy_features, pieces, reach_of
from daskcaus.miml.prototypes.kmeans import landmarks
from daskcaus.miml.prototypes.scaling import fit_scaler
from daskcaus.miml.ragged import Ragged

from .batches import batches_of
from .instance_model import InstanceModel

# The principal axes of the kernel come from this many instances for each landmark.
_ROWS_PER_LANDMARK = 12


@dataclass(frozen=True)
class FoldBatch:
    """A few bags of one fold, and their positions among all bags."""

    fold: int
    positions: NDArray
    bags: Ragged

    def __sizeof__(self) -> int:
        return self.bags.__sizeof__()


@dataclass(frozen=True)
class Embedding:
    """Features are ``(cauchy(...) - mean) @ basis``, with the scaler and landmarks of `template`."""

    template: InstanceModel
    basis: NDArray
    mean: NDArray

    def features(self, instances: NDArray) -> NDArray:
        template, values = self.template, np.empty((len(instances), self.basis.shape[1]), np.float32)
        for rows in pieces(len(values)):
            kernel = cauchy(template.scaler(instances[rows]), template.landmarks, template.reach)
            values[rows] = (kernel - self.mean) @ self.basis
        return values

    def model(self, weights: NDArray, bias: NDArray, exclusive: bool) -> InstanceModel:
        """The model of raw instances that has these weights on the features."""
        dual = self.basis @ weights
        return replace(self.template, weights=dual, bias=bias - self.mean @ dual, exclusive=exclusive)


def fit_embedding(instances: NDArray, scaling: str, n_landmarks: int, rank: int, seed: int) -> Embedding:
    """The `rank` leading components of the kernel: the penalty leaves little weight on the others."""
    rng, scaler = np.random.default_rng(seed), fit_scaler(instances, scaling)
    scaled = scaler(instances)
    chosen, reach = landmarks(scaled, n_landmarks, rng), reach_of(scaled)
    scaled = scaled[rng.permutation(len(scaled))[: _ROWS_PER_LANDMARK * n_landmarks]]
    _, basis, mean = cauchy_features(scaled, chosen, reach)
    template = InstanceModel(scaler, chosen, reach, np.zeros(0), np.zeros(0), False)
    return Embedding(template, np.ascontiguousarray(basis[:, -rank:]), mean)


def embed(
    bags: Ragged, folds: NDArray, embedding: Embedding, part: int = 0, n_parts: int = 1
) -> list[FoldBatch]:
    """The bags as features, fold after fold. The parts, one after another, make up the whole."""
    cuts = [
        (fold, at)
        for fold in np.unique(folds).tolist()
        for at in batches_of(bags, np.flatnonzero(folds == fold))
    ]
    batches = []
    for fold, positions in cuts[len(cuts) * part // n_parts : len(cuts) * (part + 1) // n_parts]:
        some = bags.take(positions)
        batches.append(
            FoldBatch(fold, positions, replace(some, instances=embedding.features(some.instances)))
        )
    return batches
