"""Which prototypes each label's prediction may use."""

import numpy as np
from numpy.typing import NDArray

from daskcaus.kernels import pieces
from daskcaus.miml.effects.verdicts import BYSTANDER, CAUSE, UNDECIDED
from daskcaus.miml.prototypes.bag_table import Prototypes
from daskcaus.miml.prototypes.kinds import Kinds
from daskcaus.miml.ragged import Ragged

from .instance_model import InstanceModel

# A cell that holds less of a kind than this share has only strays of it.
_LEAST_SHARE = 0.01


def count_overlaps(
    bags: Ragged, folds: NDArray, kinds: Kinds, prototypes: Prototypes, model: InstanceModel | None
) -> NDArray:
    """How many of each kind's instances lie in each cell, of shape (folds, kinds, prototypes)."""
    overlaps = np.zeros((folds.max() + 1, len(kinds), len(prototypes)))
    for rows in pieces(len(bags.instances)):
        instances = bags.instances[rows]
        hazards = model.hazards(instances) if model and kinds.guided else None
        at = (folds[bags.owners[rows]], kinds.of(instances, prototypes, hazards), prototypes.cells(instances))
        np.add.at(overlaps, at, bags.weights[rows])
    return overlaps


def masks_of(verdicts: NDArray, of_prototype: NDArray, overlaps: NDArray) -> NDArray:
    """Three masks (labels, prototypes): everything, the causes, and all but the bystanders.

    `verdicts` is (labels, kinds), and `overlaps` (kinds, prototypes). Cells cut through kinds, so the causes'
    mask also has the cells into which a cause spills, unless they are a bystander's. A label with no cause
    uses everything.
    """
    causes, allowed = verdicts == CAUSE, (verdicts != BYSTANDER)[:, of_prototype]
    own = (causes | (verdicts == UNDECIDED))[:, of_prototype] | ~causes.any(axis=1, keepdims=True)
    spilled = causes @ (overlaps > _LEAST_SHARE * overlaps.sum(axis=1, keepdims=True))
    return np.stack([np.ones_like(own), own | (spilled & allowed), allowed])
