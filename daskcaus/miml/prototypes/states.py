"""Cutting a cloud in two where its instances shift between the bags of a pair. No label is used.

A stimulus may move a kind of cell along a continuum, and leave no gap for the clouds to find.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import eigh

from .clouds import Clouds

# The share of the variance along some direction that lies between a pair's bags: a shift of one deviation.
_LEAST_SHIFT = 0.2
# In deviations, the mean of half a normal distribution.
_HALF_MEAN = 0.8


def _shift_direction(points: NDArray, bags: NDArray, pairs: NDArray) -> NDArray | None:
    """Fisher's discriminant between bags within pairs, if they differ far more than by chance."""
    frame = pd.DataFrame(points, dtype=float)
    within = frame - frame.groupby(pairs).transform("mean")
    between, (n_points, n_dimensions) = within.groupby(bags).transform("mean"), points.shape
    # By chance, the largest share would be about the edge of the Marchenko-Pastur law.
    chance = (np.sqrt(len(set(bags)) - len(set(pairs))) + np.sqrt(n_dimensions)) ** 2 / n_points
    shares, directions = eigh(between.T @ between, within.T @ within + np.eye(n_dimensions))
    if shares[-1] < max(_LEAST_SHIFT, 2 * chance):
        return None
    direction = directions[:, -1] / np.linalg.norm(directions[:, -1])
    return direction * np.sign(direction[np.abs(direction).argmax()])


def with_states(clouds: Clouds, scaled: NDArray, bags: NDArray, pair_of_bag: NDArray) -> Clouds:
    """Each cloud that shifts is cut across its shift, at its mean. `bags` are those of the instances."""
    of_instance, parts, n_numbered = clouds.of(scaled), [], 0
    for number in range(clouds.numbers.max() + 1):
        own, rows = clouds.numbers == number, np.flatnonzero(of_instance == number)
        direction = _shift_direction(scaled[rows], bags[rows], pair_of_bag[bags[rows]]) if len(rows) else None
        halves = [clouds.centres[own]]
        if direction is not None:
            # A component and its mirror image divide its instances exactly at the cut.
            offsets = ((halves[0] - scaled[rows].mean(axis=0)) @ direction)[:, None]
            reach = np.maximum(np.abs(offsets), _HALF_MEAN)
            halves = [halves[0] + (side * reach - offsets) * direction for side in (-1, 1)]
        for centres in halves:
            parts.append(
                (centres.astype(np.float32), clouds.log_weights[own], np.full(own.sum(), n_numbered))
            )
            n_numbered += 1
    return Clouds(*map(np.concatenate, zip(*parts, strict=True)))
