"""Where the clouds are too coarse, each label claims the instances that the classifier says set it off."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...stats.prevalence import varying
from ..predict.calibration import calibrate, log_losses, probabilities_of
from ..predict.tuning import TunedModel
from ..ragged import Ragged
from ..sample.plan import Targets
from .bag_table import Prototypes
from .clouds import Clouds
from .kinds import Kinds, form_kinds, with_branches
from .tree import Branches

# Below this, a bag's hazard is noise, which its logarithm would magnify.
_LEAST_BAG_HAZARD = 0.02
# A classifier gives a close follower a little of its leader's hazard, but seldom this much.
_LEAST_PART = 0.05


def _held_out_losses(bags: Ragged, hazards: NDArray, targets: Targets) -> NDArray:
    """The calibrated log loss of each bag, over all labels."""
    totals = np.log(bags.summing @ hazards + _LEAST_BAG_HAZARD)
    scores = np.stack([totals, np.broadcast_to(np.log1p(bags.sizes)[:, None], totals.shape)], axis=2)
    chances = probabilities_of(scores, calibrate(scores, targets.labels, n_rising=1))
    return np.nansum(log_losses(chances, targets.labels), axis=1)


def _design_effect(values: NDArray, groups: NDArray | None) -> float:
    """By how much the bags of a group, being alike, raise the variance of a sum (Rao and Scott, 1981)."""
    if groups is None:
        return 1.0
    deviations = values - values.mean()
    return max(1.0, np.sum(np.bincount(groups, deviations) ** 2) / (deviations @ deviations + 1e-300))


def _testable(bags: Ragged, clouds: NDArray, targets: Targets, alpha: float) -> NDArray:
    """Clouds by labels: whether a cloud would pass a test if every bag that holds it had the label."""
    n_bags = np.diff(csr_array((bags.weights, (clouds, bags.owners))).indptr)
    return targets.prevalence ** n_bags[:, None] <= alpha / np.count_nonzero(n_bags)


def clouds_are_too_coarse(
    bags: Ragged, clouds: NDArray, held_out_hazards: NDArray, targets: Targets, alpha: float
) -> bool:
    """Whether held-out bags are predicted worse once each instance's hazard is its cloud's mean.

    If the clouds are the kinds, the differences within one are noise, and the mean can only help. A ratio of
    held-out likelihoods then passes 1 / alpha with a chance of at most alpha (Wasserman and others, 2020).
    A cloud in too few bags to pass a test could never be named, so its hazard counts as lost.
    """
    # Each fold has a model of its own, and the others have seen its labels.
    cells = np.unique(clouds * (targets.folds.max() + 1) + targets.folds[bags.owners], return_inverse=True)[1]
    totals = np.column_stack([np.bincount(cells, bags.weights * column) for column in held_out_hazards.T])
    means = totals / np.bincount(cells, bags.weights)[:, None]
    by_cloud = means[cells] * _testable(bags, clouds, targets, alpha)[clouds]
    gains = _held_out_losses(bags, by_cloud, targets) - _held_out_losses(bags, held_out_hazards, targets)
    return bool(gains.sum() / _design_effect(gains, targets.groups) > -np.log(alpha))


def claim_hazards(hazards: NDArray, targets: Targets, mean_size: float) -> NDArray:
    """The hazard at which a bag of such instances is half as likely to lack the label as the usual bag.

    It must also be a fair part of the hazard of the instance that typically sets the label off.
    """
    halving = (np.log(2) - np.log1p(-targets.prevalence)) / max(mean_size, 1)
    typical = np.einsum("ij,ij->j", hazards, hazards) / np.maximum(hazards.sum(axis=0), 1e-9)
    return np.where(varying(targets.labels), np.maximum(halving, _LEAST_PART * typical), np.inf)


def choose_kinds(
    bags: Ragged,
    targets: Targets,
    prototypes: Prototypes,
    clouds: Clouds,
    branches: Branches | None,
    tuned: TunedModel | None,
    alpha: float,
) -> Kinds:
    """Claims take the place of the branches. Without `tuned`, no label claims any instance."""
    instances = bags.instances
    kinds = with_branches(instances, prototypes, clouds, branches, targets.labels.shape[1])
    if tuned is None:
        return kinds
    hazards = tuned.held_out_hazards(instances, targets.folds[bags.owners])
    if not clouds_are_too_coarse(bags, kinds.of(instances, prototypes, None), hazards, targets, alpha):
        return kinds
    return form_kinds(
        instances, prototypes, clouds, hazards, claim_hazards(hazards, targets, bags.sizes.mean())
    )
