"""Weighing several predictions of the same cells by how well they did."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

_STACKING_STEPS, _NEWTON_STEPS = 50, 25
# The prior's precision for each weight of a pool: experts are so alike that a few hundred cells
# can't say how to trade one for another, so a weight is expected to stay within 0.1 or so of the best one's.
_PRECISION = 100.0
# Experts that are within about this many nats of the best share its place, since luck could have ranked them.
_CLOSE_CALL = 3.0


def stacking_weights(log_densities: NDArray) -> NDArray:
    """The mixture of the samples (rows) that best predicts left-out cells (columns), by EM.

    This is stacking (Yao, Vehtari and Gelman, 2022), with one imagined cell for each sample as a prior.
    """
    densities = np.exp(log_densities - log_densities.max(axis=0))
    weights = np.full(len(densities), 1 / len(densities))
    for _ in range(_STACKING_STEPS):
        weights = weights * (densities @ (1 / (weights @ densities))) + 1
        weights /= weights.sum()
    return weights


def pooled(scores: NDArray, weights: NDArray) -> NDArray:
    """The logarithmic pool of `scores`, of shape (rows, outcomes, experts), as log probabilities."""
    return log_softmax(scores @ weights, axis=1)


def pooling_weights(scores: NDArray, outcomes: NDArray) -> NDArray:
    """The weights that make `outcomes` likeliest under `pooled`, with a prior about the best single experts.

    The experts come in two sets, for full rows and for empty ones, and each set has its best.
    """
    rows = np.arange(len(scores))
    alone = np.eye(scores.shape[2] // 2)

    def best_of(candidates: NDArray) -> NDArray:
        merits = np.array([pooled(scores, each)[rows, outcomes].sum() for each in candidates])
        return softmax(merits / _CLOSE_CALL) @ candidates

    for_full = np.split(best_of(np.hstack([alone, alone])), 2)[0]
    weights = prior = best_of(np.hstack([np.tile(for_full, (len(alone), 1)), alone]))
    observed, flat = scores[rows, outcomes].sum(axis=0), scores.reshape(-1, len(prior))

    def evaluate(weights: NDArray) -> tuple[float, NDArray]:
        log_masses = pooled(scores, weights)
        return log_masses[rows, outcomes].sum() - _PRECISION / 2 * np.square(
            weights - prior
        ).sum(), log_masses

    value, log_masses = evaluate(weights)
    for _ in range(_NEWTON_STEPS):
        masses = np.exp(log_masses)
        means = (masses[:, None] @ scores)[:, 0]
        gradient = observed - means.sum(axis=0) - _PRECISION * (weights - prior)
        curvature = (flat.T * masses.ravel()) @ flat - means.T @ means + _PRECISION * np.eye(len(prior))
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 0.01:  # Twice the nats that are left to gain.
            break
        while (tried := evaluate(weights + step))[0] < value - 1e-6:
            step /= 2
        weights, (value, log_masses) = weights + step, tried
    return weights
