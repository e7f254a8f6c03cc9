"""The two samples of a fit: a pilot for the prototypes, and the bags that the classifiers learn from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...bags import view_of
from ...cluster import Shared
from ..prevalence import as_labels, prevalence_of
from ..prototypes.bag_table import BagTable, Prototypes
from ..question import Cohort
from ..ragged import Ragged
from ..recipe import Recipe
from ..streaming import ModelBlock
from .gather import draw_pilot, draw_sample
from .plan import SamplePlan, Targets, assign_roles, choosing_bags, plan_sample

_PILOT_SHARE = 0.25
_FEWEST_PILOT_INSTANCES = 20_000


@dataclass(frozen=True)
class BagSample:
    """The bags that the classifiers learn from. Their instances stay on the workers."""

    plan: SamplePlan
    bags: Shared[Ragged]
    table: BagTable
    targets: Targets


def choosing(cohort: Cohort, recipe: Recipe) -> NDArray:
    """A mask of the bags whose labels choose the prototypes' settings. Only the paper's method has any."""
    if recipe.method != "paper" or None not in vars(recipe.options).values():
        return np.zeros(len(cohort.bags), bool)
    return choosing_bags(len(cohort.bags), cohort.groups, recipe.rng(0))


def pilot_of(
    cohort: Cohort, blocks: list[ModelBlock], recipe: Recipe
) -> tuple[Shared[Ragged], NDArray, NDArray]:
    """The pilot, its labels with NaN for every bag that will be tested, and its bags' positions."""
    bags = cohort.bags
    chooses, sizes, labels = choosing(cohort, recipe), bags.sizes, view_of(bags).label_codes
    room = min(recipe.max_instances, max(int(_PILOT_SHARE * recipe.max_instances), _FEWEST_PILOT_INSTANCES))
    # The pilot favours no label, since the prototypes must owe nothing to the labels that are tested.
    keys = recipe.rng(1).random(len(bags)) - chooses + 2 * (sizes == 0)
    plan = plan_sample(sizes, labels[:, :0], recipe.max_bags, room, np.argsort(keys))
    usable = np.where(chooses[plan.positions, None], as_labels(labels[plan.positions]), np.nan)
    return draw_pilot(blocks, plan, recipe.seed), usable, plan.positions


def sample_of(cohort: Cohort, blocks: list[ModelBlock], prototypes: Prototypes, recipe: Recipe) -> BagSample:
    """Sample the collection, and give each sampled bag its part in the fit."""
    bags, groups = cohort.bags, cohort.groups
    rng, labels, sizes = recipe.rng(2), view_of(bags).label_codes, bags.sizes
    order = np.argsort(rng.random(len(bags)) + (labels < 0).all(axis=1))
    plan = plan_sample(sizes, labels, recipe.max_bags, recipe.max_instances, order)
    at = plan.positions
    targets = assign_roles(
        plan,
        sizes[at],
        None if groups is None else groups[at],
        ~choosing(cohort, recipe)[at],
        prevalence_of(labels),
        rng,
    )
    return BagSample(plan, *draw_sample(blocks, plan, prototypes, recipe.seed), targets)
