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
        logits = np.empty((len(instances), len(self.bias)), np.float32)
        for rows in pieces(len(instances)):
            logits[rows] = cauchy(self.scaler(instances[rows]), self.landmarks, self.reach) @ self.weights
        return hazards_of(logits + self.bias, self.exclusive)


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
    totals = (bags.summing @ np.log1p(odds)).astype(np.float64) + LEAST_HAZARD
    present, absent = labels == 1, labels == 0
    chances = -np.expm1(-totals)
    loss = totals[absent].sum() - np.log(chances[present]).sum()
    slopes = absent - present * (1 - chances) / chances
    pulls = (bags.summing.T @ slopes.astype(logits.dtype)) * odds
    if not exclusive:
        return loss, pulls / (1 + odds)
    return loss, pulls - odds / (1 + odds) * (pulls @ np.ones((odds.shape[1], 1), odds.dtype))


def fit_noisy_or(
    bags: Ragged, labels: NDArray, *, penalty: float, exclusive: bool, n_steps: int
) -> tuple[NDArray, NDArray]:
    """Weights (features, labels) and bias for bags whose instances are centred, uncorrelated features."""
    features, n_labels = bags.instances, labels.shape[1]
    # A positive bag with no instance can't be explained, and would only add a constant.
    labels = np.where(bags.sizes[:, None] > 0, labels, np.nan)
    scatter = np.einsum("ij,ij->j", features, features).astype(np.float64)
    # The optimiser works in units in which the loss is about equally curved in every direction.
    units = 1 / np.sqrt(_CURVATURE * np.append(scatter, len(features)) + penalty)[:, None]
    start = np.zeros((len(units), n_labels))
    start[-1] = np.log(prevalence_of(labels) * max(len(bags), 1) / max(bags.sizes.sum(), 1)) / units[-1]

    def objective(flat: NDArray) -> tuple[float, NDArray]:
        parameters = flat.reshape(start.shape) * units
        single = parameters.astype(np.float32)
        loss, slopes = noisy_or_loss(features @ single[:-1] + single[-1], bags, labels, exclusive)
        gradient = np.vstack([(slopes.T @ features).T + penalty * parameters[:-1], slopes.sum(axis=0)])
        return loss + penalty / 2 * np.sum(parameters[:-1] ** 2), (gradient * units).ravel()

    options = {"maxiter": n_steps, "maxfun": 2 * n_steps, "ftol": 1e-5, "maxcor": 6}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    parameters = (best.reshape(start.shape) * units).astype(np.float32)
    return parameters[:-1], parameters[-1]
