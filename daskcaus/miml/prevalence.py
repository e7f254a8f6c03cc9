"""How common each label is. Labels are bags by labels, with NaN for unknown."""

import numpy as np
from numpy.typing import NDArray


def prevalence_of(labels: NDArray) -> NDArray:
    """Each label's share of its known bags, kept off 0 and 1."""
    return ((labels == 1).sum(axis=0) + 0.5) / (np.isfinite(labels).sum(axis=0) + 1)


def varying(labels: NDArray) -> NDArray:
    """Which labels have both positive and negative bags."""
    return (labels == 1).any(axis=0) & (labels == 0).any(axis=0)
