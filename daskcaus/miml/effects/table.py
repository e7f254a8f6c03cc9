"""The evidence: how many instances of each kind every bag holds, with what is known about the bag."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...kernels import pieces
from ..classify.tuning import TunedModel
from ..prototypes.bag_table import Prototypes
from ..prototypes.kinds import Kinds
from ..ragged import Ragged
from ..sample.plan import shuffled_units

# A chunk is analysed in one task, where a few dozen columns of it must stay near the processor's cache.
CHUNK_BAGS = 20_000
NOT_SAMPLED = -1


@dataclass(frozen=True)
class KindTable:
    """A row for each bag.

    Attributes
    ----------
    counts : sparse array of shape (bags, kinds)
    labels : ndarray of shape (bags, labels)
        0, 1, or NaN for unknown.
    given : ndarray of shape (bags, columns)
        The confounders.
    groups : ndarray of shape (bags,), or None
    """

    counts: sparse.csr_array
    labels: NDArray
    given: NDArray
    groups: NDArray | None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, bags: NDArray) -> "KindTable":
        groups = None if self.groups is None else self.groups[bags]
        return KindTable(self.counts[bags], self.labels[bags], self.given[bags], groups)

    def where_known(self, label: int) -> "KindTable":
        """The bags that have this label's value, with that label alone."""
        alone = replace(self, labels=self.labels[:, [label]])
        return alone.take(np.flatnonzero(np.isfinite(alone.labels)))

    def chunks(self, rng: np.random.Generator) -> Iterator["KindTable"]:
        """Random parts of whole groups, which are therefore independent studies of the same question."""
        places = shuffled_units(len(self), self.groups, rng) % -(-len(self) // CHUNK_BAGS)
        return (self.take(np.flatnonzero(places == place)) for place in np.unique(places))


def count_kinds(
    bags: Ragged,
    folds: NDArray,
    kinds: Kinds,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    seed: list[int],
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Whole bags' counts of each kind, and the sampled bags' counts when each instance's cloud is drawn anew.

    Labels claim a bag's instances by the classifier that left the bag's fold out, so its own labels have no
    part in its counts. The two tables differ as much as the counts are likely to differ from the truth.
    """

    def counted(some: Ragged, their_folds: NDArray, rng: np.random.Generator | None) -> sparse.csr_array:
        found = np.empty(len(some.instances), np.int32)
        for rows in pieces(len(found)):
            instances, own_folds = some.instances[rows], their_folds[some.owners[rows]]
            hazards = tuned.held_out_hazards(instances, own_folds) if tuned and kinds.guided else None
            found[rows] = kinds.of(instances, prototypes, hazards, rng)
        cells = (some.owners.astype(np.int32), found)
        return sparse.csr_array((some.weights, cells), shape=(len(some), len(kinds)))

    # A bag that no classifier has seen may take any of them.
    counts = counted(bags, np.maximum(folds, 0), None)
    sampled = np.flatnonzero(folds != NOT_SAMPLED)
    return counts, counted(bags.take(sampled), folds[sampled], np.random.default_rng(seed))
