"""What a spatial model keeps, so that it can read new bags as it read those of its fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bags import Bags
from ...cluster import share
from ...stats.kernels import squared_distances
from ..kinds.bag_table import Prototypes
from ..kinds.given import with_kinds
from ..kinds.kinds import Kinds
from ..passes import AlignedBags, kinds_of
from ..ragged import Ragged
from .neighbours import SURROUNDING, TOUCHING, neighbourhoods
from .tissue import Image, Tissue

_LEAST_NAMED = 0.1


@dataclass(frozen=True)
class Types:
    """The kinds that instances have by themselves, wherever they lie. Given ones have no clouds."""

    names: NDArray
    prototypes: Prototypes
    kinds: Kinds

    def tissue(self, source: AlignedBags) -> Tissue:
        if self.kinds.clouds is None:
            return Tissue(source.bags)
        parts = source.each_block(_types_of, self.prototypes, share(self.kinds), stage="assign")
        return Tissue(with_kinds(source.bags, self.names.tolist(), parts))


def _types_of(bags: Ragged, prototypes: Prototypes, kinds: Kinds) -> NDArray:
    return kinds_of(bags.instances, kinds, prototypes, None).astype(np.int16)


@dataclass(frozen=True)
class Arrangement(ABC):
    types: Types

    @abstractmethod
    def read(self, tissue: Tissue) -> Bags:
        """The bags with one feature for each of the model's prototypes, of which an instance has one."""


@dataclass(frozen=True)
class Niches(Arrangement):
    """An instance is of the niche whose `make_up` (niches, types) is nearest to its neighbourhood's."""

    make_up: NDArray

    @property
    def names(self) -> list[str]:
        """By their commonest type, the next if it is a tenth, and a third or a number to tell them apart."""
        ranked = np.argsort(-self.make_up, axis=1, kind="stable")[:, :3]
        shares = np.take_along_axis(self.make_up, ranked, axis=1)

        def named(niche: int, n_types: int) -> str:
            pairs = zip(shares[niche], self.types.names[ranked[niche, :n_types]], strict=False)
            return ", ".join(f"{share:.0%} {name}" for share, name in pairs)

        names = pd.Series(
            [named(niche, 1 + np.sum(own[1:2] >= _LEAST_NAMED)) for niche, own in enumerate(shares)]
        )
        names = names.mask(names.duplicated(keep=False), [named(niche, 3) for niche in names.index])
        return names.mask(
            names.duplicated(keep=False), names + [f" ({niche})" for niche in names.index]
        ).tolist()

    def read(self, tissue: Tissue) -> Bags:
        return tissue.sorted_into(self.names, _nearest_niches, self.make_up)


def _nearest_niches(image: Image, centres: NDArray) -> NDArray:
    niches = np.empty(len(image.kinds), np.int16)
    for near in neighbourhoods(image.places, SURROUNDING):
        make_up = near.make_up(image.kinds, centres.shape[1]).astype(np.float32)
        niches[near.rows] = squared_distances(make_up, centres).argmin(axis=1)
    return niches


@dataclass(frozen=True)
class Marks(Arrangement):
    """For each of the `pairs` (a, b) that matter, the instances of a that lie near b have a prototype.

    They are those among whose neighbours b is commoner than in the image. The first such pair has them.
    """

    pairs: NDArray

    def read(self, tissue: Tissue) -> Bags:
        if not len(self.pairs):
            return tissue.bags
        names = self.types.names.tolist()
        return tissue.sorted_into(names + contact_names(self.pairs, names), _marked, self.pairs, len(names))


def contact_names(pairs: NDArray, names: list[str]) -> list[str]:
    return [f"{names[first]} near {names[second]}" for first, second in pairs.tolist()]


def _marked(image: Image, pairs: NDArray, n_kinds: int) -> NDArray:
    numbers = image.kinds.copy()
    counts = np.bincount(image.kinds, minlength=n_kinds)
    for near in neighbourhoods(image.places, TOUCHING, np.flatnonzero(np.isin(numbers, pairs[:, 0]))):
        shares = near.shares
        others = image.kinds[near.others]
        for number, (first, second) in enumerate(pairs.tolist(), n_kinds):
            by_chance = (counts[second] - (first == second)) / max(len(numbers) - 1, 1)
            is_near = np.sum(shares * (others == second), axis=1).round(9) > round(by_chance, 9)
            numbers[near.rows[is_near & (numbers[near.rows] == first)]] = number
    return numbers
