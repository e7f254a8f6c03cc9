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


@dataclass(frozen=True)
class Embedding:
    """Features are ``(cauchy(...) - mean) @ basis``, with the scaler and landmarks of `template`."""

    batches: list[FoldBatch]
    template: InstanceModel
    basis: NDArray
    mean: NDArray

    def __sizeof__(self) -> int:
        return sum(batch.bags.__sizeof__() for batch in self.batches)

    def model(self, weights: NDArray, bias: NDArray, exclusive: bool) -> InstanceModel:
        """The model of raw instances that has these weights on the features."""
        dual = self.basis @ weights
        return replace(self.template, weights=dual, bias=bias - self.mean @ dual, exclusive=exclusive)


def embed(bags: Ragged, folds: NDArray, scaling: str, n_landmarks: int, rank: int, seed: int) -> Embedding:
    """The `rank` leading components of the kernel: the penalty leaves little weight on the others."""
    rng, scaler = np.random.default_rng(seed), fit_scaler(bags.instances, scaling)
    scaled = scaler(bags.instances)
    chosen, reach = landmarks(scaled, n_landmarks, rng), reach_of(scaled)
    some = rng.permutation(len(scaled))[: _ROWS_PER_LANDMARK * n_landmarks]
    _, basis, mean = cauchy_features(scaled[some], chosen, reach)
    basis = np.ascontiguousarray(basis[:, -rank:])

    def features(batch: Ragged) -> Ragged:
        values = np.empty((len(batch.instances), basis.shape[1]), np.float32)
        for rows in pieces(len(values)):
            values[rows] = (cauchy(batch.instances[rows], chosen, reach) - mean) @ basis
        return replace(batch, instances=values)

    bags = replace(bags, instances=scaled)
    batches = [
        FoldBatch(int(fold), positions, features(bags.take(positions)))
        for fold in np.unique(folds)
        for positions in batches_of(bags, np.flatnonzero(folds == fold))
    ]
    return Embedding(
        batches, InstanceModel(scaler, chosen, reach, np.zeros(0), np.zeros(0), False), basis, mean
    )
