"""A classifier of instances that learns from the labels of bags.

Each instance may set a label off, and a bag has the label if any instance does (noisy-OR). With ``hazard =
-log(1 - probability)``, a bag's hazard is the sum of its instances'.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from ...stats.kernels import cauchy, cauchy_features, pieces, reach_of, row_by_row
from ...stats.prevalence import prevalence_of
from ..kinds.kmeans import landmarks
from ..kinds.scaling import Scaler, fit_scaler

LEAST_HAZARD = 1e-6
# Above this, single precision can't take one label's share back out of the softmax's total.
_LOGITS = (-30, 12)
# A typical second derivative of the loss in one instance's logit. It only speeds the optimiser up.
_CURVATURE = 0.01
# The principal axes of the kernel come from this many instances for each landmark.
_ROWS_PER_LANDMARK = 12


@dataclass(frozen=True)
class InstanceModel:
    """Logits are ``cauchy(scaler(x), landmarks, reach) @ weights + bias``.

    If `exclusive`, labels compete for an instance through a softmax; otherwise one instance may set off many.
    """

    scaler: Scaler
    landmarks: NDArray
    reach: float
    weights: NDArray
    bias: NDArray
    exclusive: bool

    def hazards(self, instances: NDArray) -> NDArray:
        """Shape (instances, labels)."""
        hazards = np.empty((len(instances), len(self.bias)), np.float32)
        for rows in pieces(len(instances)):
            hazards[rows] = hazards_of(self.logits(instances[rows]), self.exclusive)
        return hazards

    def logits(self, instances: NDArray) -> NDArray:
        logits = np.empty((len(instances), len(self.bias)), np.float32)
        for rows in pieces(len(instances)):
            kernel = cauchy(self.scaler(instances[rows]), self.landmarks, self.reach, row_by_row)
            logits[rows] = row_by_row(kernel, self.weights) + self.bias
        return logits


def odds_of(logits: NDArray, exclusive: bool) -> NDArray:
    odds = np.exp(np.clip(logits, *_LOGITS))
    if exclusive:
        total = np.einsum("ij->i", odds)[:, None]
        odds /= total - odds + 1
    return odds


def hazards_of(logits: NDArray, exclusive: bool) -> NDArray:
    return np.log1p(odds_of(logits, exclusive))


@dataclass(frozen=True)
class FoldBatch:
    """The bags at `positions`: their distinct instances' `features`, and the matrix that sums them by bag."""

    positions: NDArray
    features: NDArray
    summing: sparse.csr_array

    @cached_property
    def spreading(self) -> sparse.csc_array:
        """Kept, since SciPy takes longer to transpose a small matrix than to multiply by it."""
        return self.summing.T

    def logits(self, parameters: NDArray) -> NDArray:
        """Of the distinct instances. The `parameters` are the weights on the features, and then the bias."""
        single = parameters.astype(np.float32)
        # BLAS copies the features before it multiplies them by more than one column.
        product = row_by_row if single.shape[1] > 1 else np.matmul
        return product(self.features, single[:-1]) + single[-1]

    def __sizeof__(self) -> int:
        return self.features.nbytes + self.summing.data.nbytes + self.summing.indices.nbytes


def bag_losses(hazards: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The negative log-likelihood of each known label, and its derivative in the bag's hazard."""
    hazards = hazards + LEAST_HAZARD
    present = labels == 1
    absent = labels == 0
    chances = -np.expm1(-hazards)
    return absent * hazards - present * np.log(chances), absent - present * (1 - chances) / chances


def logit_slopes(odds: NDArray, pulls: NDArray, exclusive: bool) -> NDArray:
    """The gradient in the instances' logits, from the `pulls` on their hazards."""
    shares = odds / (1 + odds)
    if not exclusive:
        return pulls * shares
    pulls = pulls * odds
    return pulls - shares * (pulls @ np.ones((odds.shape[1], 1), odds.dtype))


def noisy_or_loss(
    logits: NDArray, batch: FoldBatch, labels: NDArray, exclusive: bool
) -> tuple[float, NDArray]:
    """The negative log-likelihood of the known labels, and its gradient in the rows' logits."""
    odds = odds_of(logits, exclusive)
    # log1p is several times slower, and the digits that it would keep are below the least hazard.
    losses, pulls = bag_losses(batch.summing @ np.log(1 + odds), labels)
    return losses.sum(dtype=np.float64), logit_slopes(odds, batch.spreading @ pulls, exclusive)


def fit_noisy_or(
    batches: list[FoldBatch], labels: NDArray, rank: int, *, penalty: float, exclusive: bool, n_steps: int
) -> tuple[NDArray, NDArray]:
    """Weights (rank, labels) and bias. The features must be centred and uncorrelated."""
    sizes = np.zeros(len(labels))
    scatter = np.zeros(rank + 1)
    for batch in batches:
        sizes[batch.positions] = batch.summing.sum(axis=1)
        scatter[:-1] += np.bincount(batch.summing.indices) @ np.square(batch.features)
        scatter[-1] += batch.summing.nnz
    # A positive bag with no instance can't be explained, and would only add a constant.
    labels = np.where(sizes[:, None] > 0, labels, np.nan)
    known = [labels[batch.positions] for batch in batches]
    n_bags = sum(map(len, known))
    # The optimiser works in units in which the loss is about equally curved in every direction.
    units = 1 / np.sqrt(_CURVATURE * scatter[:, None] + penalty)
    start = np.zeros((len(units), labels.shape[1]))
    start[-1] = np.log(prevalence_of(labels) * max(n_bags, 1) / max(sizes.sum(), 1)) / units[-1]

    def objective(flat: NDArray) -> tuple[float, NDArray]:
        parameters = flat.reshape(start.shape) * units
        gradient = penalty * parameters
        gradient[-1] = 0
        total = np.sum(gradient * parameters) / 2
        for batch, own in zip(batches, known, strict=True):
            loss, slopes = noisy_or_loss(batch.logits(parameters), batch, own, exclusive)
            total += loss
            gradient[:-1] += (slopes.T @ batch.features).T
            gradient[-1] += np.ones(len(slopes), np.float32) @ slopes
        return total, (gradient * units).ravel()

    options = {"maxiter": n_steps, "maxfun": 2 * n_steps, "ftol": 1e-5, "maxcor": 6}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    parameters = (best.reshape(start.shape) * units).astype(np.float32)
    return parameters[:-1], parameters[-1]


@dataclass(frozen=True)
class Embedding:
    """The features on which a model is linear: ``(cauchy(...) - mean) @ basis``, as in `template`."""

    template: InstanceModel
    basis: NDArray
    mean: NDArray

    def centred_kernel(self, instances: NDArray) -> NDArray:
        kernel = cauchy(self.template.scaler(instances), self.template.landmarks, self.template.reach)
        return np.subtract(kernel, self.mean, out=kernel)

    def features(self, instances: NDArray) -> NDArray:
        values = np.empty((len(instances), self.basis.shape[1]), np.float32)
        for rows in pieces(len(values)):
            values[rows] = self.centred_kernel(instances[rows]) @ self.basis
        return values

    def model(self, weights: NDArray, bias: NDArray, exclusive: bool) -> InstanceModel:
        """The model of raw instances that has these weights on the features."""
        dual = self.basis @ weights
        return replace(self.template, weights=dual, bias=bias - self.mean @ dual, exclusive=exclusive)

    def parameters(self, model: InstanceModel) -> NDArray:
        """The inverse of `model`: the weights on the features, and then the bias."""
        weights = np.linalg.lstsq(self.basis.astype(float), model.weights)[0]
        return np.vstack([weights, model.bias + self.mean @ model.weights])

    def gradient(self, in_model: NDArray) -> NDArray:
        """A gradient in those parameters, from that in a model's own weights and bias."""
        return np.vstack([self.basis.T @ (in_model[:-1] - np.outer(self.mean, in_model[-1])), in_model[-1]])


def fit_embedding(instances: NDArray, scaling: str, n_landmarks: int, rank: int, seed: int) -> Embedding:
    """The `rank` leading components of the kernel: the penalty leaves little weight on the others."""
    rng, scaler = np.random.default_rng(seed), fit_scaler(instances, scaling)
    scaled = scaler(instances)
    chosen, reach = landmarks(scaled, n_landmarks, rng), reach_of(scaled)
    scaled = scaled[rng.permutation(len(scaled))[: _ROWS_PER_LANDMARK * n_landmarks]]
    _, basis, mean = cauchy_features(scaled, chosen, reach)
    template = InstanceModel(scaler, chosen, reach, np.zeros(0), np.zeros(0), False)
    return Embedding(template, np.ascontiguousarray(basis[:, -rank:]), mean)
