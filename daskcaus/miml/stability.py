"""How often each cause is found again in half of the bags."""

import numpy as np
from numpy.typing import NDArray

from ..cluster import fan_out, share
from .classify.tuning import tune
from .discovery import select, weigh
from .pipeline import BagSample, MIMLFit, Recipe
from .prototypes.bag_table import BagTable
from .ragged import Ragged
from .sample.plan import Targets, shuffled_units


def _found_again(
    bags: Ragged, table: BagTable, targets: Targets, fitted: MIMLFit, recipe: Recipe, refit: int
) -> NDArray:
    """For each row of the findings, whether a refit names a prototype of its group, with the same sign."""
    rng = np.random.default_rng([recipe.seed, 3, refit])
    units, seed = shuffled_units(len(bags), targets.groups, rng), int(rng.integers(2**31))
    half = np.flatnonzero(units <= units.max() // 2)
    some, table, targets = share(bags.take(half)), table.take(half), targets.take(half)
    tuned = tune(some, targets, [fitted.classifier], seed) if fitted.classifier else None
    selection = select(table, targets, recipe.method, recipe.alpha, seed)
    judgement, _ = weigh(
        some, table, targets, fitted.predictor.prototypes, tuned, selection, recipe.alpha, seed
    )
    old, new = fitted.findings, judgement.findings
    alike = (old.label[:, None] == new.label) & (np.sign(old.effect)[:, None] == np.sign(new.effect))
    overlapping = old.members[:, new.prototype] | new.members[:, old.prototype].T
    return (alike & overlapping & (new.verdict == "cause")).any(axis=1)


def stability_of(sample: BagSample, fitted: MIMLFit, recipe: Recipe, n_refits: int) -> NDArray:
    """The share of refits that find each row of the findings. Each refit is one task."""
    shared = (sample.bags, share(sample.table), share(sample.targets), share(fitted), recipe)
    jobs = [(*shared, refit) for refit in range(n_refits)]
    return np.mean(fan_out(_found_again, jobs, stage="stability"), axis=0)
