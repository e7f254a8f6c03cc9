"""A classifier of rows of the bag table: low-rank kernel ridge regression, each label on its own prototypes.

It sees what a sum over instances can't: two kinds that are needed together, or one that suppresses a label.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out, share
from ...stats.kernels import cauchy, pieces, reach_of
from ...stats.ridge import alike, kernel_ridge, known_means
from ..kinds.bag_table import BagTable

# A few columns span few dimensions, which few landmarks cover.
_LANDMARKS, _LANDMARKS_PER_PROTOTYPE = 384, 24
_LABELS_PER_TASK = 64
_PENALTY = 0.1


@dataclass(frozen=True)
class BagModel:
    """`used` (labels, prototypes) says what each label may look at; `weights` is (landmarks, labels)."""

    used: NDArray
    balance: float
    landmarks: NDArray
    reaches: NDArray
    weights: NDArray
    means: NDArray

    def scores(self, table: BagTable) -> NDArray:
        """Uncalibrated, of shape (bags, labels)."""
        features = _features(table, self.balance)
        scores = np.empty((len(features), len(self.means)))
        for labels in alike(self.used):
            columns = np.tile(self.used[labels[0]], 2)
            active = np.flatnonzero(self.weights[:, labels].any(axis=1))
            landmarks, weights = self.landmarks[np.ix_(active, columns)], self.weights[np.ix_(active, labels)]
            reach = self.reaches[labels[0]]
            for rows in pieces(len(features)):
                scores[rows, labels] = cauchy(features[rows, columns], landmarks, reach) @ weights
        return scores + self.means


def _features(table: BagTable, balance: float) -> NDArray:
    return np.hstack([table.maxima, balance * np.sqrt(table.fractions)], dtype=np.float64)


def _fit_alike(
    table: BagTable, balance: float, order: NDArray, used: NDArray, labels: NDArray, folds: NDArray
) -> tuple[float, NDArray, NDArray]:
    """The reach, weights and held-out scores of labels that use the same prototypes."""
    features = _features(BagTable(table.maxima[:, used], table.fractions[:, used], table.sizes), balance)
    landmarks = features[order[: _LANDMARKS_PER_PROTOTYPE * used.sum()]]
    reach = reach_of(features)
    return reach, *kernel_ridge(cauchy(features, landmarks, reach), landmarks, reach, labels, _PENALTY, folds)


class BagModelFitter:
    """Fits the model under one mask after another. Only the labels whose mask has changed are fitted anew."""

    def __init__(
        self, table: BagTable, labels: NDArray, folds: NDArray, *, with_fractions: bool, seed: int
    ) -> None:
        # Maxima and fractions get an equal say, and fractions all of it where the maxima have saturated.
        ratio = max(reach_of(table.maxima), 1e-3) / reach_of(np.sqrt(table.fractions))
        balance = float(np.sqrt(ratio) * with_fractions)
        self._table, self._labels, self._folds = share(table), labels, folds
        self._order = np.random.default_rng(seed).permutation(len(labels))[:_LANDMARKS]
        landmarks = _features(table.take(self._order), balance)
        n_labels = labels.shape[1]
        unused = np.zeros((n_labels, table.maxima.shape[1]), bool)
        weights = np.zeros((len(landmarks), n_labels))
        self._model = BagModel(unused, balance, landmarks, np.ones(n_labels), weights, known_means(labels))
        self._held_out = np.zeros(labels.shape, np.float32)

    def fit(self, used: NDArray) -> tuple[BagModel, NDArray]:
        """The model, and each bag's scores (bags, labels) from a model that never saw its fold."""
        last = self._model
        changed = np.flatnonzero((used != last.used).any(axis=1))
        groups = [
            changed[same[start : start + _LABELS_PER_TASK]]
            for same in alike(used[changed])
            for start in range(0, len(same), _LABELS_PER_TASK)
        ]
        jobs = [
            (self._table, last.balance, self._order, used[group[0]], self._labels[:, group], self._folds)
            for group in groups
        ]
        reaches, weights = last.reaches.copy(), np.where(np.isin(range(len(used)), changed), 0, last.weights)
        fits = fan_out(_fit_alike, jobs, stage="bag-model")
        for group, (reach, own, scores) in zip(groups, fits, strict=True):
            reaches[group], weights[: len(own), group], self._held_out[:, group] = reach, own, scores
        self._model = replace(last, used=used, reaches=reaches, weights=weights)
        return self._model, self._held_out + last.means.astype(np.float32)
