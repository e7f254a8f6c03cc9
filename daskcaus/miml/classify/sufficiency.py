"""Whether a label's causes are enough to predict it from.

Were they all found, the other prototypes would add little. With few bags, or many rare causes, the tests find
one and miss the rest, and a classifier that is held to that one can be near chance.
"""

import numpy as np
from numpy.typing import NDArray

from daskcaus.miml.classify.calibration import log_losses
from daskcaus.miml.classify.ridge import known_means
from daskcaus.miml.prevalence import prevalence_of

# Causes never earn quite all: a bystander still tells of the instances that their prototypes miss.
_ENOUGH = 0.8
_STANDARD_ERRORS = 2


def falls_short(from_causes: NDArray, from_all: NDArray, labels: NDArray, numeric: bool = False) -> NDArray:
    """Whether each label's causes clearly earn too little of what all prototypes gain over the base rate.

    The arguments are (bags, labels): two sets of held-out expectations, and the truth with NaN for unknown.
    """
    predictions = (from_causes, from_all, known_means(labels) if numeric else prevalence_of(labels))
    causes, everything, base = (
        np.nan_to_num(p - labels) ** 2 if numeric else log_losses(p, labels) for p in predictions
    )
    gaps = causes - everything
    # The unknown have a loss of 0, so that sums skip them.
    spread = np.sqrt(np.sum(np.isfinite(labels) * (gaps - _mean(gaps, labels)) ** 2, axis=0))
    little = (base - causes).sum(axis=0) < _ENOUGH * (base - everything).sum(axis=0)
    return little & (gaps.sum(axis=0) > _STANDARD_ERRORS * spread)


def _mean(losses: NDArray, labels: NDArray) -> NDArray:
    return losses.sum(axis=0) / np.maximum(np.isfinite(labels).sum(axis=0), 1)
