"""What the classifiers predict when instances are taken out of bags or put in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from daskcaus.kernels import pieces
from daskcaus.miml.classify.predictor import Predictor
from daskcaus.miml.prototypes.bag_table import BagTable
from daskcaus.miml.ragged import Ragged

_MOST_HOLDERS = 256
_N_HOSTS = 128
# Two halves of one cloud of instances lie 2.7 to 3.5 of their own spreads apart.
_NEIGHBOUR_SEPARATION = 5.5


@dataclass(frozen=True)
class Removal:
    """The mean fall in a label's probability in the bags that held the instances, and its standard error."""

    effect: float
    error: float


class Interventions:
    """Edits to a sample of bags. A bag's size is held fixed, so that only the kind of instance counts."""

    def __init__(self, bags: Ragged, table: BagTable, predictor: Predictor, seed: int) -> None:
        self.table, self._bags, self._predictor = table, bags, predictor
        prototypes = predictor.prototypes
        self._distances = np.concatenate(
            [prototypes.distances(bags.instances[r]) for r in pieces(len(bags.weights))]
        )
        self._cells = self._distances.argmin(axis=1)
        self._hazards = predictor.hazards(bags.instances)
        self._totals = bags.summing @ self._hazards
        self._before = predictor.combine(bags, table, self._totals)
        self._rng = np.random.default_rng(seed)
        self._order = self._rng.permutation(len(bags))

    def removal(self, label: int, members: NDArray) -> Removal:
        """Delete the instances in the cells of some prototypes."""
        holders = self._order[self.table.fractions[np.ix_(self._order, members)].any(axis=1)][:_MOST_HOLDERS]
        if len(holders) < 2:
            return Removal(0.0, np.inf)
        rows = self._bags.rows_of(holders)
        starts = np.flatnonzero(np.diff(self._bags.owners[rows], prepend=-1))
        stays = ~np.isin(self._cells[rows], members)[:, None]
        similarities = self._predictor.prototypes.similarities(self._distances[rows])
        with_all, without = (np.maximum.reduceat(s, starts) for s in (similarities, similarities * stays))
        old = self.table.take(holders)
        # A thinned bag's own maxima are lower than the table's, so change only those that the edit changes.
        new = BagTable(np.where(without < with_all, without, old.maxima), old.fractions.copy(), old.sizes)
        new.fractions[:, members] = 0
        totals = np.add.reduceat(self._hazards[rows] * self._bags.weights[rows, None] * stays, starts)
        edited = self._bags.take(holders).where(stays[:, 0])
        falls = self._before[holders, label] - self._predictor.combine(edited, new, totals)[:, label]
        return Removal(float(falls.mean()), float(falls.std(ddof=1) / np.sqrt(len(falls))))

    def insertions(self) -> NDArray:
        """For each prototype and label, the mean rise in probability when random bags get its instances."""
        hosts = self._order[:_N_HOSTS]
        old, counts = self.table.take(hosts), usual_counts(self.table)
        bags = self._bags.take(hosts)
        rises = np.zeros((len(counts), self._hazards.shape[1]))
        for prototype in np.unique(self._cells):
            donors = self._rng.choice(np.flatnonzero(self._cells == prototype), len(hosts))
            maxima = np.maximum(old.maxima, self._predictor.prototypes.similarities(self._distances[donors]))
            fractions = old.fractions.copy()
            added = counts[prototype] / np.maximum(old.sizes, 1)
            fractions[:, prototype] = np.minimum(fractions[:, prototype] + added, 1)
            totals = self._totals[hosts] + counts[prototype] * self._hazards[donors]
            edited = _with_one_more(bags, self._bags.instances[donors], counts[prototype])
            after = self._predictor.combine(edited, BagTable(maxima, fractions, old.sizes), totals)
            rises[prototype] = np.mean(after - self._before[hosts], axis=0)
        return rises

    def neighbours(self) -> NDArray:
        return neighbouring_cells(self._distances)


def _with_one_more(bags: Ragged, instances: NDArray, copies: int) -> Ragged:
    """Each bag with its own row of `instances` at its end, standing for this many copies."""
    ends = bags.offsets[1:]
    return Ragged(
        np.insert(bags.instances, ends, instances, axis=0),
        bags.offsets + np.arange(len(bags) + 1),
        np.insert(bags.weights, ends, copies),
        np.insert(bags.places, ends, bags.sizes),
    )


def usual_counts(table: BagTable) -> NDArray:
    """How many instances of each prototype a bag has, on average, if it has any."""
    holders = np.count_nonzero(table.fractions, axis=0)
    return np.maximum(np.round(table.sizes @ table.fractions / np.maximum(holders, 1)), 1).astype(np.int64)


def neighbouring_cells(distances: NDArray) -> NDArray:
    """Which pairs of cells have no gap between them, from squared distances (instances, prototypes).

    The difference of two squared distances is a position along the line through both centres, so its mean
    and spread in the two cells say how far they are apart in their own spreads.
    """
    cells, n_cells = distances.argmin(axis=1), distances.shape[1]
    counts = np.bincount(cells, minlength=n_cells)[:, None]
    members = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), (n_cells, len(cells)))
    margins = distances - distances.min(axis=1, keepdims=True)
    means = members @ margins / np.maximum(counts, 1)
    scatter = members @ np.square(margins, dtype=np.float64) - counts * means**2
    spread = np.sqrt(np.maximum(scatter + scatter.T, 0) / np.maximum(counts + counts.T - 2, 1))
    return means + means.T < _NEIGHBOUR_SEPARATION * spread
