"""Bending cumulative probabilities, so that left-out cells fall below them as often as they say."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_KNOTS = np.array([0, 0.01, 0.05, 0.15, 0.25, 0.5, 0.75, 0.85, 0.95, 0.99, 1])
# A map starts from this many cells that were calibrated already.
_CALIBRATED_CELLS = 30


class RankCalibration(NamedTuple):
    """One map for rows as they usually are, and one for sparser ones. An empty row's answer needs none."""

    maps: NDArray  # (3, knots)
    sparseness: NDArray  # where each map holds; rows in between get a blend

    @classmethod
    def fit(cls, ranks: NDArray, sparseness: NDArray, n_usual: int) -> "RankCalibration":
        """From cells' cumulative probabilities in their own predictions. The usual rows come first."""
        usual = sparseness[:n_usual].mean()
        is_sparse = sparseness > usual + (1 - usual) / 4
        maps = [_shares_below(ranks[:n_usual]), _shares_below(ranks[is_sparse]), _KNOTS]
        return cls(np.array(maps), np.array([usual, np.append(sparseness[is_sparse], 1).mean(), 1]))

    def apply(self, curves: NDArray, sparseness: NDArray) -> NDArray:
        result = np.zeros_like(curves)
        for own, shares in zip(np.eye(len(self.maps)), self.maps, strict=True):
            result += np.interp(sparseness, self.sparseness, own)[:, None] * np.interp(curves, _KNOTS, shares)
        return result


def _shares_below(ranks: NDArray) -> NDArray:
    counts = (ranks <= _KNOTS[1:-1, None]).sum(axis=1) + _CALIBRATED_CELLS * _KNOTS[1:-1]
    return np.concatenate([[0], counts / (len(ranks) + _CALIBRATED_CELLS), [1]])
