"""From held-out scores to probabilities and decisions."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from daskcaus.miml.prevalence import prevalence_of, varying

# How firmly a label's coefficients are held to those of all labels: a rare label has little to go on.
_PULL_TO_POOL = 4.0
_LEAST_SLOPE = 1e-3
_MOST_POOLED = 100_000


def _logistic(
    design: NDArray, outcome: NDArray, prior: NDArray, pull: float, n_rising: int
) -> tuple[NDArray, float]:
    """Penalised logistic regression whose first `n_rising` coefficients stay positive, and its mean loss."""

    def objective(coefficients: NDArray) -> tuple[float, NDArray]:
        logits, gap = design @ coefficients, coefficients - prior
        loss = np.sum(np.logaddexp(0, logits) - outcome * logits) + pull / 2 * gap @ gap
        return loss / len(outcome), ((expit(logits) - outcome) @ design + pull * gap) / len(outcome)

    bounds = [(_LEAST_SLOPE if column < n_rising else None, None) for column in range(len(prior))]
    result = minimize(objective, prior, jac=True, method="L-BFGS-B", bounds=bounds)
    return result.x, float(result.fun)


def _pooled(scores: NDArray, labels: NDArray, n_rising: int) -> tuple[NDArray, float]:
    """One regression for all labels, on the scores, the label's log-odds and a constant."""
    bag, label = np.nonzero(np.isfinite(labels) & varying(labels))
    prior = np.zeros(scores.shape[2] + 2)
    if len(bag) == 0:
        return prior, 0.0
    if len(bag) > _MOST_POOLED:
        some = np.random.default_rng(0).choice(len(bag), _MOST_POOLED, replace=False)
        bag, label = bag[some], label[some]
    design = np.column_stack([scores[bag, label], logit(prevalence_of(labels))[label], np.ones(len(bag))])
    return _logistic(design, labels[bag, label], prior, 0.5, n_rising)


def calibrated_loss(scores: NDArray, labels: NDArray) -> float:
    """The log-loss of scores (bags, labels) once calibrated: a fair way to compare two scorers."""
    return _pooled(scores[:, :, None], labels, 1)[1]


def calibrate(scores: NDArray, labels: NDArray, n_rising: int) -> NDArray:
    """For each label, the slopes on its scores (bags, labels, m) and then the intercept of its logit.

    The first `n_rising` scores can only raise the probability.
    """
    shared, _ = _pooled(scores, labels, n_rising)
    log_odds = logit(prevalence_of(labels))
    coefficients = np.zeros((labels.shape[1], scores.shape[2] + 1))
    coefficients[:, -1] = log_odds
    for label in np.flatnonzero(varying(labels)):
        known = np.isfinite(labels[:, label])
        design = np.column_stack([scores[known, label], np.ones(known.sum())])
        prior = np.append(shared[:-2], shared[-2] * log_odds[label] + shared[-1])
        coefficients[label], _ = _logistic(design, labels[known, label], prior, _PULL_TO_POOL, n_rising)
    return coefficients


def probabilities_of(scores: NDArray, coefficients: NDArray) -> NDArray:
    return expit(np.einsum("blm,lm->bl", scores, coefficients[:, :-1]) + coefficients[:, -1])


def log_losses(probabilities: NDArray, labels: NDArray) -> NDArray:
    """Of shape (bags, labels), and 0 where the label is unknown."""
    chances = np.where(labels == 1, probabilities, 1 - probabilities)
    return np.isfinite(labels) * -np.log(np.maximum(chances, 1e-6))


def thresholds_for(probabilities: NDArray, labels: NDArray, prevalence: NDArray) -> NDArray:
    """One half, lowered for a rare label until it is predicted as often as it occurs.

    It stays above twice the prevalence, so that a model that knows nothing predicts nothing.
    """
    thresholds = np.full(labels.shape[1], 0.5)
    for label in np.flatnonzero(varying(labels)):
        known = np.isfinite(labels[:, label])
        matching = np.quantile(probabilities[known, label], 1 - labels[known, label].mean())
        thresholds[label] = min(0.5, max(matching, 2 * prevalence[label]))
    return thresholds
