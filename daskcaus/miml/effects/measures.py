"""How each kind enters the regressions, and what is known about it before any label is looked at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from ...independence.binary import describe
from ...kernels import is_constant, standardise

# Removal compares bags with and without the kind, so it needs this share, and this number, without.
_LEAST_SHARE_LACKING, _FEWEST_LACKING = 0.1, 5
# The weight of a kind's second feature beside its first. Tests lose little power to it, and still see it.
_AMOUNT_WEIGHT, _CURVE_WEIGHT = 0.6, 0.25
# More would cost small studies their power, and a label's own causes are conditioned on in any case.
_MOST_NEIGHBOURS = 3


def log_amounts(counts: NDArray) -> NDArray:
    """Half an instance keeps the logarithm of none finite."""
    return np.log(counts + 0.5)


def log_shares(counts: NDArray) -> NDArray:
    """Each kind's share of its bag (bags, kinds), in doublings. All bags are first brought to one size."""
    sizes = np.maximum(counts.sum(axis=1, keepdims=True, dtype=float), 1)
    return log_amounts(counts * (sizes.mean() / sizes)) / np.log(2)


@dataclass(frozen=True)
class Measures:
    """Two features for each kind. The first is presence or, for a kind that is `halved`, its log amount.

    The second is the log amount among holders, or the square of the first. `centre` and `spread` standardise
    the log amounts.
    """

    halved: NDArray
    centre: NDArray
    spread: NDArray

    @classmethod
    def of(cls, counts: NDArray) -> "Measures":
        holds, amounts = counts > 0, log_amounts(counts)
        halved = (~holds).sum(axis=0) < max(_LEAST_SHARE_LACKING * len(counts), _FEWEST_LACKING)
        halved &= 2 * holds.sum(axis=0) > len(counts)
        weights = (holds | halved) / np.maximum((holds | halved).sum(axis=0), 1)
        centre = (weights * amounts).sum(axis=0)
        spread = np.sqrt((weights * (amounts - centre) ** 2).sum(axis=0))
        # Twice the spread gives an amount the variance of a presence that is as likely as not.
        return cls(halved, centre, np.where(halved, np.maximum(2 * spread, 0.1), np.maximum(spread, 1)))

    def features(self, counts: NDArray) -> NDArray:
        """Of shape (bags, kinds, 2), from the counts (bags, kinds). Each column is contiguous."""
        features = np.empty((counts.shape[1], 2, len(counts))).transpose(2, 0, 1)
        for kind, column in enumerate(np.asfortranarray(counts).T):
            features[:, kind] = self.features_of(kind, column)
        return features

    def features_of(self, kind: int, counts: NDArray) -> NDArray:
        """Of shape (bags, 2), from one kind's counts (bags,)."""
        features = np.zeros((2, len(counts)))
        rows = slice(None) if self.halved[kind] else np.flatnonzero(counts > 0)
        amounts = (log_amounts(counts[rows]) - self.centre[kind]) / self.spread[kind]
        if self.halved[kind]:
            features[:] = amounts, _CURVE_WEIGHT * np.minimum(amounts**2, 4)
        else:
            features[0, rows], features[1, rows] = 1, _AMOUNT_WEIGHT * amounts
        return features.T

    def edited_features(self, kind: int, counts: NDArray) -> NDArray:
        """One kind's features after its contrast."""
        return self.features_of(kind, counts / 2) if self.halved[kind] else np.zeros((len(counts), 2))


def confounder_features(given: NDArray) -> NDArray:
    """A few smooth features of each confounder that varies, on the scale of a kind's."""
    described = [describe(column[:, None]).features for column in given.T if not is_constant(column)]
    return np.asfortranarray(np.hstack([np.zeros((len(given), 0)), *described]))


def residuals(columns: NDArray, given: NDArray) -> NDArray:
    """What a linear regression on the `given` columns and a constant leaves."""
    basis = np.column_stack([np.ones(len(given)), given])
    return columns - basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ columns, rcond=1e-10)[0]


def neighbours_of(values: NDArray, threshold: float) -> tuple[list[list[int]], NDArray]:
    """For each column, those that most clearly rise with it, and the share of its variance that they explain.

    Kinds that fall as it rises are left out: in a bag of a given size they are merely what it displaces.
    """
    scaled = standardise(values)
    correlations = scaled.T @ scaled / len(values)
    least = np.tanh(norm.isf(threshold) / np.sqrt(max(len(values) - 3, 1)))
    neighbours, explained = [], np.zeros(len(correlations))
    for kind, row in enumerate(correlations):
        ranked = [other for other in np.argsort(-row, kind="stable").tolist() if other != kind]
        near = [other for other in ranked[:_MOST_NEIGHBOURS] if row[other] > least]
        explained[kind] = row[near] @ np.linalg.pinv(correlations[np.ix_(near, near)]) @ row[near]
        neighbours.append(near)
    return neighbours, explained


def agreement(measured: NDArray, redrawn: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's reliability, and the slope of the truth on it, with a second draw as the truth."""
    steady = is_constant(measured) | is_constant(redrawn)
    correlation = np.where(steady, 1, np.mean(standardise(measured) * standardise(redrawn), axis=0))
    ratio = np.divide(redrawn.std(axis=0), measured.std(axis=0), out=np.ones(len(steady)), where=~steady)
    return correlation.clip(0, 1) ** 2, correlation * ratio


def size_setting_kinds(counts: NDArray) -> NDArray:
    """A mask of the kinds that by themselves make most of the difference between the bags' sizes.

    In a large bag every kind is plentiful. These kinds go with the size, but not with the rest of the bag.
    """
    sizes, scaled = counts.sum(axis=1, keepdims=True), standardise(counts)
    with_size = np.mean(scaled * standardise(sizes), axis=0).clip(0)
    with_rest = np.mean(scaled * standardise(sizes - counts), axis=0).clip(0)
    return with_size**2 - with_rest**2 > 0.5
