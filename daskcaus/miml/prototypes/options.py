"""The settings of the prototypes that a user may fix, and their usual values."""

from dataclasses import dataclass

import numpy as np

MAX_PROTOTYPES = 512
SCALINGS = ("none", "standard", "rank")
# The first width of each similarity is its usual one.
WIDTHS = {"relative": (1.0, 0.6), "paper": (1.5, 1.0, 2.5)}
_MOST_AUTOMATIC = 128
_FEWEST_PER_CLUSTER = 8


@dataclass(frozen=True)
class PrototypeOptions:
    """What the user has fixed. None leaves the choice open."""

    n_prototypes: int | None
    scaling: str | None
    similarity: str | None
    width: float | None


def largest_count(n_instances: int) -> int:
    return int(np.clip(n_instances // _FEWEST_PER_CLUSTER, 2, _MOST_AUTOMATIC))


def usual_count(n_instances: int, n_labels: int) -> int:
    return min(max(32, 4 * n_labels), largest_count(n_instances))
