"""Kinds: one partition of the instances, and of the prototypes, that every label shares."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ...stats.kernels import pieces
from .bag_table import Prototypes
from .clouds import Clouds
from .tree import NO_BRANCH, Branches

NO_KIND = -1


@dataclass(frozen=True)
class Kinds:
    """An instance is of the kind of the label that claims it, or else of its branch, or else of its cloud.

    Attributes
    ----------
    of_prototype : ndarray of shape (prototypes,)
    leading : ndarray of shape (kinds,)
        The prototype that holds most of each kind.
    clouds : Clouds or None
        Their numbers are kinds. With None, an instance is of the kind of its nearest prototype.
    of_label, claim_hazards : ndarray of shape (labels,)
        Each label's own kind or `NO_KIND`, and the hazard from which it claims an instance or infinity.
    branches : Branches or None
        Their numbers are kinds.
    """

    of_prototype: NDArray
    leading: NDArray
    clouds: Clouds | None
    of_label: NDArray
    claim_hazards: NDArray
    branches: Branches | None = None

    @classmethod
    def of_cells(cls, of_prototype: NDArray, n_labels: int) -> "Kinds":
        """Kinds that are whole cells of prototypes."""
        leading = np.unique(of_prototype, return_index=True)[1]
        return cls(of_prototype, leading, None, np.full(n_labels, NO_KIND), np.full(n_labels, np.inf))

    def __len__(self) -> int:
        return len(self.leading)

    @property
    def guided(self) -> bool:
        return bool((self.of_label != NO_KIND).any())

    def members(self) -> NDArray:
        """A mask of shape (kinds, prototypes)."""
        return self.of_prototype == np.arange(len(self))[:, None]

    def of(
        self,
        instances: NDArray,
        prototypes: Prototypes,
        hazards: NDArray | None,
        rng: np.random.Generator | None = None,
    ) -> NDArray:
        """Each instance's kind. With `rng`, its cloud is drawn by its chances instead of being the likeliest.

        `hazards` (instances, labels) are the instance model's, and are needed if the kinds are `guided`.
        """
        if self.clouds is None:
            return self.of_prototype[prototypes.cells(instances)]
        kinds = np.empty(len(instances), np.intp)
        for rows in pieces(len(instances)):
            scaled = prototypes.scaler(instances[rows])
            clouds = self.clouds.of(scaled) if rng is None else self.clouds.drawn(scaled, rng)
            branches = NO_BRANCH if self.branches is None else self.branches.of(instances[rows])
            kinds[rows] = np.where(branches == NO_BRANCH, clouds, branches)
        if hazards is None:
            return kinds
        claims = hazards * (hazards > self.claim_hazards)
        return np.where(claims.any(axis=1), self.of_label[claims.argmax(axis=1)], kinds)


def form_kinds(
    instances: NDArray,
    prototypes: Prototypes,
    clouds: Clouds,
    hazards: NDArray | None,
    claim_hazards: NDArray,
) -> Kinds:
    """Give each prototype to the cloud or label that holds most of its cell. Those that get one are kinds.

    A label that claims any instances gets at least the cell that suits it best, while prototypes last.
    """
    n_clouds, n_labels = clouds.numbers.max() + 1, len(claim_hazards)
    draft = Kinds(np.zeros(0), np.zeros(0), clouds, n_clouds + np.arange(n_labels), claim_hazards)
    overlaps = np.zeros((len(prototypes), n_clouds + n_labels))
    np.add.at(overlaps, (prototypes.cells(instances), draft.of(instances, prototypes, hazards)), 1)
    # A cell that the sample leaves empty goes with the cloud in which its centre lies.
    overlaps[np.arange(len(prototypes)), clouds.of(prototypes.centres)] += 1e-3
    owners = overlaps.argmax(axis=1)
    # The unclaimed instances need a kind too, so they take part in the matching as one more label.
    unclaimed = overlaps[:, :n_clouds].sum(axis=1)
    suits = np.column_stack([overlaps[:, n_clouds:], unclaimed]) ** 2 / (overlaps.sum(axis=1)[:, None] + 1)
    reserved = suits[:, -1].argmax()
    owners[reserved] = overlaps[reserved, :n_clouds].argmax()
    suits[reserved] = 0
    cells, labels = linear_sum_assignment(suits[:, :-1], maximize=True)
    won = suits[cells, labels] > 0
    owners[cells[won]] = n_clouds + labels[won]

    standing, of_prototype = np.unique(owners, return_inverse=True)
    numbers = np.full(n_clouds + n_labels, NO_KIND)
    numbers[standing] = np.arange(len(standing))
    held = np.where(owners[:, None] == standing, overlaps[:, standing], -1)
    kept = numbers[clouds.numbers] != NO_KIND
    return Kinds(
        of_prototype,
        held.argmax(axis=0),
        Clouds(clouds.centres[kept], clouds.log_weights[kept], numbers[clouds.numbers[kept]]),
        numbers[n_clouds:],
        np.where(numbers[n_clouds:] == NO_KIND, np.inf, claim_hazards),
    )


def with_branches(
    instances: NDArray, prototypes: Prototypes, clouds: Clouds, branches: Branches | None, n_labels: int
) -> Kinds:
    """The clouds as kinds, and then the branches, each of which has one of the last prototypes."""
    n_branches = 0 if branches is None else branches.numbers.max() + 1
    n_shared = len(prototypes) - n_branches
    shared = replace(prototypes, centres=prototypes.centres[:n_shared], radii=prototypes.radii[:n_shared])
    kinds = form_kinds(instances, shared, clouds, None, np.full(n_labels, np.inf))
    if branches is None:
        return kinds
    numbers = np.where(branches.numbers == NO_BRANCH, NO_BRANCH, len(kinds) + branches.numbers)
    return replace(
        kinds,
        of_prototype=np.r_[kinds.of_prototype, len(kinds) + np.arange(n_branches)],
        leading=np.r_[kinds.leading, n_shared + np.arange(n_branches)],
        branches=replace(branches, numbers=numbers),
    )
