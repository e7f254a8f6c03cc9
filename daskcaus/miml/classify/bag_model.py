"""A classifier of rows of the bag table: low-rank kernel ridge regression, each label on its own prototypes.

It sees what a sum over instances can't: two kinds that are needed together, or one that suppresses a label.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve

from daskcaus.kernels import cauchy, pieces, reach_of
from daskcaus.miml.prototypes.bag_table import BagTable

_LANDMARKS = 384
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
            landmarks, reach = self.landmarks[:, columns], self.reaches[labels[0]]
            for rows in pieces(len(features)):
                scores[rows, labels] = (
                    cauchy(features[rows, columns], landmarks, reach) @ self.weights[:, labels]
                )
        return scores + self.means


def _features(table: BagTable, balance: float) -> NDArray:
    return np.hstack([table.maxima, balance * np.sqrt(table.fractions)], dtype=np.float64)


def alike(rows: NDArray) -> Iterator[NDArray]:
    """The positions of each set of equal boolean rows."""
    keys = np.unique([row.tobytes().hex() for row in np.packbits(rows, axis=1)], return_inverse=True)[1]
    return (np.flatnonzero(keys == key) for key in range(keys.max() + 1))


def fit_bag_model(
    table: BagTable, labels: NDArray, folds: NDArray, used: NDArray, *, with_fractions: bool, seed: int
) -> tuple[BagModel, NDArray]:
    """The model, and each bag's scores from a model that never saw its fold."""
    # Maxima and fractions get an equal say, and fractions all of it where the maxima have saturated.
    balance = np.sqrt(max(reach_of(table.maxima), 1e-3) / reach_of(np.sqrt(table.fractions))) * with_fractions
    features = _features(table, balance)
    landmarks = features[np.random.default_rng(seed).permutation(len(features))[:_LANDMARKS]]
    known = np.isfinite(labels)
    means = np.nansum(labels, axis=0) / np.maximum(known.sum(axis=0), 1)
    weights, reaches = np.zeros((len(landmarks), len(means))), np.ones(len(means))
    held_out = np.zeros(labels.shape)
    for same in alike(np.hstack([used, known.T])):
        columns, rows = np.tile(used[same[0]], 2), np.flatnonzero(known[:, same[0]])
        reaches[same] = reach = reach_of(features[:, columns])
        kernel = cauchy(features[np.ix_(rows, columns)], landmarks[:, columns], reach)
        prior = cauchy(landmarks[:, columns], landmarks[:, columns], reach) + 1e-4 * np.eye(len(landmarks))
        weights[:, same], held_out[np.ix_(rows, same)] = cross_fitted_ridge(
            kernel, labels[np.ix_(rows, same)] - means[same], _PENALTY * prior, folds[rows]
        )
    return BagModel(used, float(balance), landmarks, reaches, weights, means), held_out + means


def cross_fitted_ridge(
    design: NDArray, targets: NDArray, penalty: NDArray, folds: NDArray
) -> tuple[NDArray, NDArray]:
    """The weights from all rows, and each row's prediction from the other folds."""
    masks = [folds == fold for fold in np.unique(folds)]
    parts = [(rows.T @ rows, rows.T @ targets[mask]) for mask in masks for rows in [design[mask]]]
    gram = penalty + sum(part for part, _ in parts)
    moments = design.T @ targets
    held_out = np.zeros(targets.shape)
    for mask, (own_gram, own_moments) in zip(masks, parts, strict=True):
        held_out[mask] = design[mask] @ solve(gram - own_gram, moments - own_moments, assume_a="pos")
    return solve(gram, moments, assume_a="pos"), held_out
