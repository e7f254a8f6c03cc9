"""All that a fit learns. It is what a saved model holds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .findings import Contacts, DoseResponses, Effects, Findings, Interactions
from .kinds.bag_table import Prototypes
from .kinds.batches import Batches
from .kinds.kinds import Kinds
from .predict.predictor import Predictor
from .predict.tuning import ClassifierSettings
from .space.arrangements import Arrangement


@dataclass(frozen=True)
class Exemplars:
    """The sampled instances nearest to each prototype."""

    prototype: NDArray
    bag: NDArray
    position: NDArray
    distance: NDArray


@dataclass(frozen=True)
class SampleSizes:
    bags: int
    instances: int
    bags_choosing: int
    bags_tested: int


@dataclass(frozen=True)
class KindResults:
    """The kinds, how common each is, whether it counts in the bag size that is fixed, and its effects.

    `names` has every kind's name as text, or is None while they all have their defaults. Models of the
    earlier formats have no `interactions` or `doses`.
    """

    kinds: Kinds
    instance_shares: NDArray
    bag_shares: NDArray
    in_size: NDArray
    effects: Effects
    names: NDArray | None = None
    interactions: Interactions | None = None
    doses: DoseResponses | None = None
    contacts: Contacts | None = None

    def leading(self) -> NDArray:
        """For each kind and contact, the prototype that stands for it, or else a number that none has."""
        if self.contacts is None:
            return self.kinds.leading
        marked = self.contacts.marked
        own = len(self.kinds.of_prototype) + np.arange(len(self.contacts.pairs))
        own[marked] = len(self.kinds) + np.arange(len(marked))
        return np.r_[self.kinds.leading, own]

    def members(self) -> NDArray:
        """A mask (kinds and contacts, prototypes)."""
        of_contacts = self.leading()[len(self.kinds) :, None] == np.arange(len(self.kinds.of_prototype))
        return np.vstack([self.kinds.members(), of_contacts])

    def terms(self) -> NDArray:
        """For each prototype, the contact that it stands for, or else its kind."""
        if self.contacts is None:
            return self.kinds.of_prototype
        return np.r_[np.arange(len(self.kinds)), len(self.kinds) + self.contacts.marked]


@dataclass(frozen=True)
class MIMLFit:
    """`order` and `matrix` are among the prototypes.

    `stability` has a share for each of the `findings`, once it has been measured.
    """

    seed: int
    predictor: Predictor
    classifier: ClassifierSettings | None
    order: NDArray
    matrix: NDArray
    findings: Findings
    exemplars: Exemplars
    usual_counts: NDArray
    constant_features: NDArray
    sample: SampleSizes
    results: KindResults
    stability: NDArray | None = None
    batches: Batches | None = None
    arrangement: Arrangement | None = None

    @property
    def reading_prototypes(self) -> Prototypes:
        """Those that meet the bags' own features."""
        return (self.predictor if self.arrangement is None else self.arrangement.types).prototypes
