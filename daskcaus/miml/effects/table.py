"""The evidence: how many instances of each kind every bag holds, with what is known about the bag."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...kernels import pieces
from ..classify.tuning import TunedModel
from ..prototypes.bag_table import Prototypes
from ..prototypes.kinds import Kinds
from ..ragged import Ragged

# A chunk is analysed in one task, where a few dozen columns of it must stay near the processor's cache.
CHUNK_BAGS = 20_000


def _bytes_of(counts: sparse.csr_array) -> int:
    return counts.data.nbytes + counts.indices.nbytes + counts.indptr.nbytes


@dataclass(frozen=True)
class BlockCounts:
    """The counts (bags, kinds) of the bags at some positions in the collection."""

    positions: NDArray
    counts: sparse.csr_array

    def __sizeof__(self) -> int:
        return self.positions.nbytes + _bytes_of(self.counts)


@dataclass(frozen=True)
class KindTable:
    """A row for each bag.

    Attributes
    ----------
    counts : sparse array of shape (bags, kinds)
    codes : ndarray of shape (bags, labels)
        The labels as 0 or 1, or numeric outcomes scaled to be at least 0. Unknown is -1.
    given : ndarray of shape (bags, columns)
        The confounders.
    groups : ndarray of shape (bags,), or None
    """

    counts: sparse.csr_array
    codes: NDArray
    given: NDArray
    groups: NDArray | None

    def __len__(self) -> int:
        return len(self.codes)

    def __sizeof__(self) -> int:
        return _bytes_of(self.counts) + self.codes.nbytes + self.given.nbytes

    def take(self, bags: NDArray) -> "KindTable":
        groups = None if self.groups is None else self.groups[bags]
        return KindTable(self.counts[bags], self.codes[bags], self.given[bags], groups)


def count_kinds(
    bags: Ragged,
    folds: NDArray,
    kinds: Kinds,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    rng: np.random.Generator | None = None,
) -> sparse.csr_array:
    """Each bag's count of each kind.

    Labels claim a bag's instances by the classifier that left the bag's fold out, so its own labels have no
    part in its counts. With `rng`, each instance's cloud is drawn by its chances. The counts then change by
    as much as they are likely to differ from the truth.
    """
    found = np.empty(len(bags.instances), np.int32)
    for rows in pieces(len(found)):
        instances, own_folds = bags.instances[rows], folds[bags.owners[rows]]
        hazards = tuned.held_out_hazards(instances, own_folds) if tuned and kinds.guided else None
        found[rows] = kinds.of(instances, prototypes, hazards, rng)
    return sparse.csr_array(
        (bags.weights, (bags.owners.astype(np.int32), found)), shape=(len(bags), len(kinds))
    )
