"""Which prototypes each label's prediction may use, and the predictors that follow from that."""

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out
from ...stats.kernels import pieces
from ...stats.ridge import known_means
from ..findings import BYSTANDER, CAUSE, UNDECIDED
from ..kinds.bag_table import Prototypes
from ..kinds.kinds import Kinds
from ..ragged import Ragged
from .instance_model import InstanceModel
from .predictor import Predictor
from .training import Trainer

# A cell that holds less of a kind than this share has only strays of it.
_LEAST_SHARE = 0.01
# Causes never earn quite all: a bystander still tells of the instances that their prototypes miss.
_ENOUGH = 0.8
_STANDARD_ERRORS = 2


def _count_overlaps(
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


def falls_short(causes: NDArray, everything: NDArray, base: NDArray) -> NDArray:
    """Whether each label's causes clearly earn too little of what all prototypes gain over the base rate.

    Were the causes all found, the other prototypes would add little. With few bags, or many rare causes, the
    tests find one and miss the rest, and a classifier that is held to that one can be near chance.
    The arguments are held-out losses (bags, labels), with NaN where the label is unknown.
    """
    gaps = causes - everything
    spread = np.sqrt(np.nansum((gaps - known_means(gaps)) ** 2, axis=0))
    little = np.nansum(base - causes, axis=0) < _ENOUGH * np.nansum(base - everything, axis=0)
    return little & (np.nansum(gaps, axis=0) > _STANDARD_ERRORS * spread)


def train_predictors(
    trainer: Trainer, kinds: Kinds, verdicts: NDArray
) -> tuple[Predictor, Predictor, NDArray]:
    """A predictor that uses the causes, one that uses everything, and the labels whose causes are too few.

    Those labels shun only their bystanders. `verdicts` is (labels, kinds).
    """
    job = (
        trainer.sample.bags,
        trainer.sample.targets.folds,
        kinds,
        trainer.prototypes,
        trainer.instance_model,
    )
    (by_fold,) = fan_out(_count_overlaps, [job], stage="overlaps")
    overlaps = by_fold.sum(axis=0)
    everything, causes, allowed = masks_of(verdicts, kinds.of_prototype, overlaps)
    # A fold that chose the cells in which it is heard would hide how often new instances fall outside them.
    fold_masks = np.stack([masks_of(verdicts, kinds.of_prototype, overlaps - own) for own in by_fold])
    totals = trainer.held_out_totals(fold_masks)
    with_all, from_all = trainer.train(everything, totals[0])
    with_causes, from_causes = trainer.train(causes, totals[1])
    short = falls_short(trainer.losses(from_causes), trainer.losses(from_all), trainer.losses())
    short &= ~causes.all(axis=1) & (trainer.instance_model is not None)
    if short.any():
        terms = np.where(short, totals[2], totals[1])
        with_causes, _ = trainer.train(causes | (allowed & short[:, None]), terms)
    return with_causes, with_all, short
