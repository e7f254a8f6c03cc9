"""The whole collection, from which a model that has learned from the sample goes on learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out_iter, share
from ...stats.cross_fitting import N_FOLDS
from ..blocks import ModelBlock, bags_of
from ..ragged import batches_of
from .plan import SamplePlan

# The fold of a bag that every model may learn from, since no sampled bag is related to it.
NO_FOLD = N_FOLDS
# A step can be trusted only so far from the last fit, so each reads at most this many times more bags.
_GROWTH = 10


@dataclass(frozen=True)
class Collection:
    """`folds` has each bag's fold or `NO_FOLD`. `rounds` has the share of the bags that each pass reads."""

    blocks: Sequence[ModelBlock]
    folds: NDArray
    rounds: list[float]
    seed: int

    def sums(self, function: Callable[..., NDArray], read: float, outcomes: NDArray, model: Any) -> NDArray:
        """The sum of ``function(model, bags, outcomes)`` over batches of a share of the bags.

        It gets the outcomes as (bags, training sets, columns), with NaN where a set must not see them. The
        blocks are added in order, so the workers have no part in the rounding.
        """
        shared = share(model)
        jobs = (
            (function, shared, block, read, self.folds[block.positions], outcomes[block.positions], self.seed)
            for block in self.blocks
        )
        return sum(fan_out_iter(_block_sum, jobs, stage="gradients", total=len(self.blocks)), np.zeros(()))


def _block_sum(
    function: Callable[..., NDArray],
    model: Any,
    block: ModelBlock,
    read: float,
    folds: NDArray,
    outcomes: NDArray,
    seed: int,
) -> NDArray:
    bags = bags_of(block)
    rng = np.random.default_rng([seed, block.positions[0], len(bags)])
    total = np.zeros(())
    for batch in batches_of(bags, np.flatnonzero(rng.random(len(bags)) < read)):
        is_hidden = (folds[batch, None] == np.arange(N_FOLDS + 1)) & (folds[batch, None] != NO_FOLD)
        seen = np.where(is_hidden[:, :, None], np.nan, outcomes[batch, None])
        total = total + function(model, bags.take(batch), seen)
    return total


def folds_of_all(n_bags: int, plan: SamplePlan, sampled: NDArray, groups: NDArray | None) -> NDArray:
    """From the `sampled` bags' folds. A model that saw one bag of a group has as good as seen them all."""
    folds = np.full(n_bags, NO_FOLD, np.int8)
    if groups is not None:
        folds[groups[plan.positions]] = sampled
        folds = folds[groups]
    folds[plan.positions] = sampled
    return folds


def rounds_for(sizes: NDArray, plan: SamplePlan) -> list[float]:
    """Shares that grow evenly from the sample's to 1. There are none if the sample holds everything."""
    sampled = len(plan.positions) / len(sizes)
    n_rounds = max(ceil(-log(sampled, _GROWTH) - 1e-9), int(plan.thins(sizes)))
    return [sampled ** (1 - done / n_rounds) for done in range(1, n_rounds + 1)]
