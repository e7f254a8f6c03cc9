"""Which bags and instances a fit learns from, and what each bag is used for. All of it is seeded."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...stats.cross_fitting import N_FOLDS
from ...stats.prevalence import as_labels, prevalence_of
from ..ragged import Ragged, places_in

# Bags are left out before any is thinned below this.
_FEWEST_KEPT = 128
_RARE_BAGS_KEPT = 200
_TUNING_INSTANCES = 30_000
# With fewer bags than this, a quarter of them can't choose settings, and the tests need them all.
_FEWEST_TO_SPLIT = 240
_MOST_CHOOSING = 2_000


@dataclass(frozen=True)
class SamplePlan:
    """The sampled bags' positions, ascending; the most instances that each keeps; and their usable labels."""

    positions: NDArray
    most_per_bag: int
    labels: NDArray

    def thins(self, sizes: NDArray) -> bool:
        """Whether any bag of these sizes would lose instances."""
        return bool(sizes.max() > self.most_per_bag)


@dataclass(frozen=True)
class Targets:
    """What is known about the sampled bags.

    `labels` has NaN for unknown, and `prevalence` is that in the whole collection. A `for_testing` bag's
    labels had no part in choosing the prototypes.
    """

    labels: NDArray
    groups: NDArray | None
    folds: NDArray
    for_tuning: NDArray
    for_testing: NDArray
    prevalence: NDArray


def fair_share(sizes: NDArray, budget: int) -> int:
    """The largest cap, at least 1, under which the sizes add up to no more than the budget."""
    ascending = np.sort(sizes)
    below = np.cumsum(ascending) - ascending
    # The cap that spends the budget exactly if this size and all larger ones are cut to it.
    caps = (budget - below) // np.arange(len(sizes), 0, -1)
    binding = np.flatnonzero(caps < ascending)
    return max(1, int(caps[binding[0]] if len(binding) else ascending.max(initial=1)))


def _first_of_each_class(column: NDArray, order: NDArray, count: int) -> NDArray:
    """The ranks in `order` of a label's first negatives and positives. It reads no further than it must."""
    n_read = 16 * count
    while True:
        firsts = [np.flatnonzero(column[order[:n_read]] == value)[:count] for value in (0, 1)]
        if n_read >= len(order) or min(map(len, firsts)) == count:
            return np.concatenate(firsts)
        n_read *= 8


def plan_sample(
    sizes: NDArray, labels: NDArray, max_bags: int, max_instances: int, order: NDArray
) -> SamplePlan:
    """Take bags in a random `order`, plus the first few positives (and negatives) of every label.

    A bag that is there only for a rare label would bias the others, so its other labels are hidden.
    """
    costs = np.maximum(np.minimum(sizes[order], _FEWEST_KEPT), max_instances / max_bags)
    if len(sizes) <= max_bags and np.minimum(sizes, _FEWEST_KEPT).sum() <= max_instances:
        return SamplePlan(np.arange(len(sizes)), fair_share(sizes, max_instances), as_labels(labels))
    per_class = int(np.clip(max_instances / costs.mean() / (4 * labels.shape[1] + 1), 1, _RARE_BAGS_KEPT))
    wanted = [_first_of_each_class(column, order, per_class) for column in labels.T]
    reserved = np.unique(np.concatenate([[0], *wanted]))
    budget = max_instances - costs[reserved].sum()
    costs[reserved] = 0
    n_random = int(np.searchsorted(np.cumsum(costs), budget, side="right"))
    ranks = np.union1d(np.arange(n_random), reserved)
    usable = np.zeros((len(ranks), len(wanted)), bool)
    for label, own in enumerate(wanted):
        usable[:, label] = (ranks < n_random) | np.isin(ranks, own)
    ascending = np.argsort(order[ranks])
    positions = order[ranks][ascending]
    sampled_labels = np.where(usable[ascending], as_labels(labels[positions]), np.nan)
    return SamplePlan(positions, fair_share(sizes[positions], max_instances), sampled_labels)


def thin(bags: Ragged, cells: NDArray, most_per_bag: int, rng: np.random.Generator) -> Ragged:
    """Cut large bags down, sharing the room evenly among their cells so that rare kinds stay.

    The weights make sums over a thinned bag unbiased.
    """
    kept, weights = np.ones(len(cells), bool), bags.weights.copy()
    for bag in np.flatnonzero(np.diff(bags.offsets) > most_per_bag):
        rows = bags.offsets[bag] + rng.permutation(bags.offsets[bag + 1] - bags.offsets[bag])
        rows = rows[np.argsort(cells[rows], kind="stable")]
        _, counts = np.unique(cells[rows], return_counts=True)
        quotas = np.minimum(counts, fair_share(counts, most_per_bag))
        kept[rows] = places_in(counts) < np.repeat(quotas, counts)
        weights[rows] *= np.repeat(counts / quotas, counts)
    return replace(bags, weights=weights).where(kept)


def shuffled_units(n_bags: int, groups: NDArray | None, rng: np.random.Generator) -> NDArray:
    """For each bag, the place of its group (or of itself) in a random order."""
    if groups is None:
        return rng.permutation(n_bags)
    names, codes = np.unique(groups, return_inverse=True)
    return rng.permutation(len(names))[codes]


def choosing_bags(n_bags: int, groups: NDArray | None, rng: np.random.Generator) -> NDArray:
    """A mask of whole groups whose labels may choose the prototypes' settings, and so are never tested."""
    units = shuffled_units(n_bags, groups, rng)
    taken = np.cumsum(np.bincount(units))
    if len(taken) < _FEWEST_TO_SPLIT:
        return np.zeros(n_bags, bool)
    return taken[units] <= min(n_bags // 4, _MOST_CHOOSING)


def _folds(labels: NDArray, groups: NDArray | None, rng: np.random.Generator) -> NDArray:
    """Deal whole groups to the folds, in order of their rarest label so that each fold gets some of it."""
    if groups is not None and len(np.unique(groups)) < N_FOLDS:
        groups = None
    units = shuffled_units(len(labels), groups, rng)
    rarity = np.where(labels == 1, np.argsort(np.argsort(prevalence_of(labels))), labels.shape[1]).min(axis=1)
    rarest = np.full(units.max() + 1, labels.shape[1])
    np.minimum.at(rarest, units, rarity)
    return (np.argsort(np.argsort(rarest, kind="stable")) % N_FOLDS)[units]


def assign_roles(
    plan: SamplePlan,
    sizes: NDArray,
    groups: NDArray | None,
    for_testing: NDArray,
    prevalence: NDArray,
    rng: np.random.Generator,
) -> Targets:
    """Put the targets together. Sizes, groups and `for_testing` are those of the sampled bags."""
    kept_sizes = np.minimum(sizes, plan.most_per_bag)
    # Tuning thins no bag further, so large bags must count in full against its budget.
    n_bags = max(1, int(_TUNING_INSTANCES / max(kept_sizes.mean(), 1)))
    tuning = plan_sample(np.ones(len(sizes), int), plan.labels, n_bags, n_bags, rng.permutation(len(sizes)))
    for_tuning = np.isin(np.arange(len(sizes)), tuning.positions)
    return Targets(plan.labels, groups, _folds(plan.labels, groups, rng), for_tuning, for_testing, prevalence)
