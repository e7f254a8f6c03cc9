"""What the classifiers predict when a prototype's instances are put into bags."""

import numpy as np
from numpy.typing import NDArray

from ..prototypes.bag_table import BagTable
from ..ragged import Ragged
from .batches import bag_totals
from .predictor import Predictor

# The hosts are scored once for each prototype, so there are few, and fewer still if they are large.
_MOST_HOSTS, _FEWEST_HOSTS, _HOST_INSTANCES = 128, 8, 4_000


def insertion_effects(bags: Ragged, table: BagTable, predictor: Predictor, seed: int) -> NDArray:
    """For each prototype and label, the mean rise in probability when random bags get its instances.

    A bag's size is held fixed, so that only the kind of instance counts.
    """
    prototypes, counts, rng = predictor.prototypes, usual_counts(table), np.random.default_rng(seed)
    n_hosts = np.clip(_HOST_INSTANCES * len(bags) // len(bags.instances), _FEWEST_HOSTS, _MOST_HOSTS)
    places, cells = rng.permutation(len(bags))[:n_hosts], prototypes.cells(bags.instances)
    hosts, old = bags.take(places), table.take(places)
    totals = bag_totals(hosts, predictor.hazards, len(predictor.thresholds))
    pooled_with = predictor.pooled_model.scores_with(hosts) if predictor.pooled_model else None
    before = predictor.combine(hosts, old, totals)
    rises = np.zeros((len(counts), before.shape[1]))
    for prototype in np.unique(cells):
        count, fractions = counts[prototype], old.fractions.copy()
        donors = bags.instances[rng.choice(np.flatnonzero(cells == prototype), len(hosts))]
        maxima = np.maximum(old.maxima, prototypes.similarities(prototypes.distances(donors)))
        fractions[:, prototype] = np.minimum(fractions[:, prototype] + count / np.maximum(old.sizes, 1), 1)
        new, pooled = (
            BagTable(maxima, fractions, old.sizes),
            pooled_with(donors, count) if pooled_with else None,
        )
        after = predictor.calibrated(new, totals + count * predictor.hazards(donors), pooled)
        rises[prototype] = np.mean(after - before, axis=0)
    return rises


def usual_counts(table: BagTable) -> NDArray:
    """How many instances of each prototype a bag has, on average, if it has any."""
    holders = np.count_nonzero(table.fractions, axis=0)
    return np.maximum(np.round(table.sizes @ table.fractions / np.maximum(holders, 1)), 1).astype(np.int64)
