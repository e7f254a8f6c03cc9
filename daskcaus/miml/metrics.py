"""Scores of predictions. The truth is bags by labels, with NaN for unknown."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn import metrics

_RANKING = ("coverage", "one_error", "ranking_loss", "average_precision")
# scikit-learn ranks bag by bag in Python, so beyond this a seeded sample of bags is ranked.
_MOST_RANKED = 50_000


def _ranking(truth: NDArray, scores: NDArray) -> list[float]:
    # Labels tied for the top share the error, so that a constant score earns nothing by column order.
    top = scores == scores.max(axis=1, keepdims=True)
    return [
        metrics.coverage_error(truth, scores) - 1,  # The paper counts from 0.
        1 - np.mean((top * truth).sum(axis=1) / top.sum(axis=1)),
        metrics.label_ranking_loss(truth, scores),
        metrics.label_ranking_average_precision_score(truth, scores),
    ]


def ranking_scores(truth: NDArray, scores: NDArray) -> dict[str, float]:
    """How well each bag's known labels are ranked. A bag with none or all of them has nothing to rank."""
    ranked = np.flatnonzero((truth == 1).any(axis=1) & (truth == 0).any(axis=1))
    if len(ranked) == 0:
        return dict.fromkeys(_RANKING, np.nan)
    if len(ranked) > _MOST_RANKED:
        ranked = np.random.default_rng(0).choice(ranked, _MOST_RANKED, replace=False)
    truth, scores = truth[ranked], scores[ranked]
    patterns, which, counts = np.unique(np.isfinite(truth), axis=0, return_inverse=True, return_counts=True)
    parts = [
        _ranking(truth[which == i][:, known], scores[which == i][:, known])
        for i, known in enumerate(patterns)
    ]
    return dict(zip(_RANKING, np.average(parts, axis=0, weights=counts).tolist(), strict=True))


def label_scores(truth: NDArray, probabilities: NDArray, decisions: NDArray) -> dict[str, float]:
    """The scores of one label. Those that its known bags don't define are NaN."""
    known = np.isfinite(truth)
    truth, probabilities, decisions = truth[known].astype(int), probabilities[known], decisions[known]
    both = 0 < truth.sum() < len(truth)
    return {
        "f1": metrics.f1_score(truth, decisions, zero_division=np.nan) if len(truth) else np.nan,
        "roc_auc": metrics.roc_auc_score(truth, probabilities) if both else np.nan,
        "pr_auc": metrics.average_precision_score(truth, probabilities) if both else np.nan,
        "accuracy": metrics.accuracy_score(truth, decisions) if len(truth) else np.nan,
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, decisions) if both else np.nan,
    }


def _mean_defined(values: list[float]) -> float:
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


def _error_rate(truth: NDArray, decisions: NDArray) -> float:
    known = np.isfinite(truth)
    return float(metrics.hamming_loss(truth[known], decisions[known])) if known.any() else np.nan


def all_scores(truth: NDArray, probabilities: NDArray, decisions: NDArray) -> dict[str, float]:
    """The paper's six metrics, then the means over labels of four more."""
    per_label = [
        label_scores(*columns) for columns in zip(truth.T, probabilities.T, decisions.T, strict=True)
    ]
    means = {name: _mean_defined([scores[name] for scores in per_label]) for name in per_label[0]}
    macro_f1 = means.pop("f1")
    ranking = ranking_scores(truth, probabilities)
    return {"hamming_loss": _error_rate(truth, decisions), **ranking, "macro_f1": macro_f1, **means}


def headline_score(truth: NDArray, probabilities: NDArray, decisions: NDArray) -> float:
    precision = ranking_scores(truth, probabilities)["average_precision"]
    return 1 - _error_rate(truth, decisions) if np.isnan(precision) else precision


def outcome_scores(truth: NDArray, predictions: NDArray) -> dict[str, float]:
    """The scores of one numeric outcome. Those that its known bags don't define are NaN."""
    truth, predictions = truth[np.isfinite(truth)], predictions[np.isfinite(truth)]
    varies = len(np.unique(truth)) > 1
    return {
        "r2": metrics.r2_score(truth, predictions) if varies else np.nan,
        "rmse": metrics.root_mean_squared_error(truth, predictions) if len(truth) else np.nan,
        "mae": metrics.mean_absolute_error(truth, predictions) if len(truth) else np.nan,
        "spearman": spearmanr(truth, predictions).statistic if varies and np.ptp(predictions) else np.nan,
    }


def mean_outcome_scores(truth: NDArray, predictions: NDArray) -> dict[str, float]:
    each = [outcome_scores(*columns) for columns in zip(truth.T, predictions.T, strict=True)]
    return {name: _mean_defined([scores[name] for scores in each]) for name in each[0]}
