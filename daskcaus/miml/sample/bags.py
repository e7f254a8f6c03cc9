"""Gathering a sample of bags on the workers. Its instances never come to the client."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...cluster import Shared, fan_out, keep
from ..blocks import ModelBlock, instances_of
from ..kinds.bag_table import BagTable, Prototypes
from ..ragged import Ragged
from .collection import Collection
from .plan import SamplePlan, Targets, thin

# A block's sampled bags, the table of the whole bags, and how many instances were thinned away.
_Part = tuple[Ragged, BagTable | None, int]


@dataclass(frozen=True)
class BagSample:
    """The bags that the classifiers learn from. `table` is of the whole bags, before any were thinned."""

    plan: SamplePlan
    targets: Targets
    bags: Shared[Ragged]
    table: BagTable
    n_dropped: int
    collection: Collection

    @property
    def n_instances(self) -> int:
        return int(self.table.sizes.sum()) - self.n_dropped


def _draw_part(
    block: ModelBlock, places: NDArray, most_per_bag: int, prototypes: Prototypes | None, seed: int
) -> _Part:
    bags = instances_of(block, slice(places[0], places[-1] + 1)).take(places - places[0])
    table, cells = prototypes.table(bags) if prototypes else (None, np.zeros(len(bags.instances), int))
    rng = np.random.default_rng([seed, block.positions[places[0]]])
    kept = thin(bags, cells, most_per_bag, rng)
    return replace(kept, instances=kept.instances[:]), table, len(cells) - len(kept.weights)


def _join_bags(parts: list[_Part], order: NDArray) -> Ragged:
    return Ragged.joined([bags for bags, _, _ in parts]).take(order)


def _join_tables(parts: list[_Part], order: NDArray) -> tuple[BagTable, int]:
    table = BagTable.joined([table for _, table, _ in parts if table is not None])
    return table.take(order), sum(n_dropped for _, _, n_dropped in parts)


def _draw(
    blocks: Sequence[ModelBlock], plan: SamplePlan, prototypes: Prototypes | None, seed: int, stage: str
) -> tuple[list[Shared[_Part]], NDArray]:
    sampled = np.zeros(max(block.positions.max() for block in blocks) + 1, bool)
    sampled[plan.positions] = True
    blocks = [block for block in blocks if sampled[block.positions].any()]
    jobs = [
        (block, np.flatnonzero(sampled[block.positions]), plan.most_per_bag, prototypes, seed)
        for block in blocks
    ]
    positions = np.concatenate([block.positions for block in blocks])
    return keep(_draw_part, jobs, stage=stage), np.argsort(positions[sampled[positions]])


def draw_pilot(blocks: Sequence[ModelBlock], plan: SamplePlan, seed: int) -> Shared[Ragged]:
    """The planned bags, thinned at random."""
    return keep(_join_bags, [_draw(blocks, plan, None, seed, "pilot")], stage="pilot")[0]


def _thinned(bags: Ragged, places: NDArray, most_per_bag: int, seed: int) -> Ragged:
    some = bags.take(places)
    return thin(some, np.zeros(len(some.instances), int), most_per_bag, np.random.default_rng(seed))


def thinned_pilot(pilot: Shared[Ragged], plan: SamplePlan, smaller: SamplePlan, seed: int) -> Shared[Ragged]:
    """What a `smaller` plan takes of a pilot that was drawn by `plan`."""
    places = np.flatnonzero(np.isin(plan.positions, smaller.positions))
    return keep(_thinned, [(pilot, places, smaller.most_per_bag, seed)], stage="pilot")[0]


def draw_sample(
    plan: SamplePlan, targets: Targets, collection: Collection, prototypes: Prototypes
) -> BagSample:
    """The planned bags, thinned cell by cell, and their exact table, from one pass."""
    job = _draw(collection.blocks, plan, prototypes, collection.seed, "bag-table")
    (bags,) = keep(_join_bags, [job], stage="sample")
    ((table, n_dropped),) = fan_out(_join_tables, [job], stage="sample")
    return BagSample(plan, targets, bags, table, n_dropped, collection)
