"""Gathering a sample of bags on the workers. Its instances never come to the client."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import Shared, fan_out, keep
from daskcaus.miml.prototypes.bag_table import BagTable, Prototypes
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.streaming import ModelBlock, bags_of

from .plan import SamplePlan, thin

_Part = tuple[Ragged, BagTable | None]


def _wanted(blocks: Sequence[ModelBlock], plan: SamplePlan) -> Iterator[tuple[ModelBlock, NDArray]]:
    """Each block that holds sampled bags, and their places in it."""
    sampled = np.zeros(max(block.positions.max() for block in blocks) + 1, bool)
    sampled[plan.positions] = True
    for block in blocks:
        if len(places := np.flatnonzero(sampled[block.positions])):
            yield block, places


def _draw_part(
    block: ModelBlock, places: NDArray, most_per_bag: int, prototypes: Prototypes | None, seed: int
) -> _Part:
    bags = bags_of(block, slice(places[0], places[-1] + 1)).take(places - places[0])
    table, cells = prototypes.table(bags) if prototypes else (None, np.zeros(len(bags.instances), int))
    rng = np.random.default_rng([seed, block.positions[places[0]]])
    kept = thin(bags, cells, most_per_bag, rng)
    return replace(kept, instances=kept.instances[:]), table


def _join_bags(parts: list[_Part], order: NDArray) -> Ragged:
    return Ragged.joined([bags for bags, _ in parts]).take(order)


def _join_tables(parts: list[_Part], order: NDArray) -> BagTable:
    return BagTable.joined([table for _, table in parts if table is not None]).take(order)


def _draw(
    blocks: Sequence[ModelBlock], plan: SamplePlan, prototypes: Prototypes | None, seed: int, stage: str
) -> tuple[list[Shared[_Part]], NDArray]:
    wanted = list(_wanted(blocks, plan))
    jobs = [(block, places, plan.most_per_bag, prototypes, seed) for block, places in wanted]
    order = np.argsort(np.concatenate([block.positions[places] for block, places in wanted]))
    return keep(_draw_part, jobs, stage=stage), order


def draw_pilot(blocks: Sequence[ModelBlock], plan: SamplePlan, seed: int) -> Shared[Ragged]:
    """The planned bags, thinned at random."""
    return keep(_join_bags, [_draw(blocks, plan, None, seed, "pilot")], stage="pilot")[0]


def draw_sample(
    blocks: Sequence[ModelBlock], plan: SamplePlan, prototypes: Prototypes, seed: int
) -> tuple[Shared[Ragged], BagTable]:
    """The planned bags, thinned cell by cell, and the exact table of the whole bags, from one pass."""
    job = _draw(blocks, plan, prototypes, seed, "bag-table")
    return keep(_join_bags, [job], stage="sample")[0], fan_out(_join_tables, [job], stage="sample")[0]
