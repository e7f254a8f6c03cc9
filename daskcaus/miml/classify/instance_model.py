"""A classifier of instances that learns from the labels of bags.

Each instance may set a label off, and a bag has the label if any instance does (noisy-OR). With ``hazard =
-log(1 - probability)``, a bag's hazard is the sum of its instances'.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from daskcaus.kernels import cauchy, pieces
from daskcaus.miml.prevalence import prevalence_of
from daskcaus.miml.prototypes.scaling import Scaler
from daskcaus.miml.ragged import Ragged

LEAST_HAZARD = 1e-6
# Above this, single precision can't take one label's share back out of the softmax's total.
_LOGITS = (-30, 12)
# A typical second derivative of the loss in one instance's logit. It only speeds the optimiser up.
_CURVATURE = 0.01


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
            logits[rows] = (
                cauchy(self.scaler(instances[rows]), self.landmarks, self.reach) @ self.weights + self.bias
            )
        return logits


def _odds(logits: NDArray, exclusive: bool) -> NDArray:
    odds = np.exp(np.clip(logits, *_LOGITS))
    if exclusive:
        total = odds @ np.ones((odds.shape[1], 1), odds.dtype)
        odds /= total - odds + 1
    return odds


def hazards_of(logits: NDArray, exclusive: bool) -> NDArray:
    return np.log1p(_odds(logits, exclusive))


def noisy_or_loss(logits: NDArray, bags: Ragged, labels: NDArray, exclusive: bool) -> tuple[float, NDArray]:
    """The negative log-likelihood of the known labels, and its gradient in the instances' logits."""
    odds = _odds(logits, exclusive)
    # log1p is several times slower, and the digits that it would keep are below the least hazard.
    totals = bags.summing @ np.log(1 + odds) + LEAST_HAZARD
    present, absent = labels == 1, labels == 0
    chances = -np.expm1(-totals)
    loss = np.sum(absent * totals - present * np.log(chances), dtype=np.float64)
    pulls = (absent - present * (1 - chances) / chances).take(bags.owners, axis=0)
    pulls *= bags.weights[:, None]
    shares = odds / (1 + odds)
    if not exclusive:
        return loss, pulls * shares
    pulls *= odds
    return loss, pulls - shares * (pulls @ np.ones((odds.shape[1], 1), odds.dtype))


def fit_noisy_or(
    batches: list[tuple[Ragged, NDArray]], *, penalty: float, exclusive: bool, n_steps: int
) -> tuple[NDArray, NDArray]:
    """Weights (features, labels) and bias, from batches of bags and their labels.

    The instances must be centred, uncorrelated features.
    """
    # A positive bag with no instance can't be explained, and would only add a constant.
    batches = [(bags, np.where(bags.sizes[:, None] > 0, labels, np.nan)) for bags, labels in batches]
    labels, sizes = np.concatenate([y for _, y in batches]), np.concatenate([b.sizes for b, _ in batches])
    scatter = sum(
        np.append(np.einsum("ij,ij->j", bags.instances, bags.instances), len(bags.instances))
        for bags, _ in batches
    )
    # The optimiser works in units in which the loss is about equally curved in every direction.
    units = 1 / np.sqrt(_CURVATURE * np.reshape(scatter, (-1, 1)) + penalty)
    start = np.zeros((len(units), labels.shape[1]))
    start[-1] = np.log(prevalence_of(labels) * max(len(sizes), 1) / max(sizes.sum(), 1)) / units[-1]

    def objective(flat: NDArray) -> tuple[float, NDArray]:
        parameters = flat.reshape(start.shape) * units
        single, gradient = parameters.astype(np.float32), penalty * parameters
        gradient[-1] = 0
        total = np.sum(gradient * parameters) / 2
        for bags, known in batches:
            loss, slopes = noisy_or_loss(bags.instances @ single[:-1] + single[-1], bags, known, exclusive)
            total += loss
            gradient[:-1] += (slopes.T @ bags.instances).T
            gradient[-1] += np.ones(len(slopes), np.float32) @ slopes
        return total, (gradient * units).ravel()

    options = {"maxiter": n_steps, "maxfun": 2 * n_steps, "ftol": 1e-5, "maxcor": 6}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    parameters = (best.reshape(start.shape) * units).astype(np.float32)
    return parameters[:-1], parameters[-1]
