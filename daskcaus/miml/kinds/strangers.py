"""The bags whose instances the clouds explain worst. A population that is too rare to sample is in them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out_iter, share
from ...stats.kernels import finite_product, pieces, raised_distances
from ..blocks import ModelBlock, bags_of
from .scaling import Scaler


def _farthest(block: ModelBlock, metric: Scaler, centres: NDArray) -> NDArray:
    """For each bag, the greatest squared distance from an instance to its nearest centre."""
    bags = bags_of(block)
    farthest = np.zeros(len(bags), np.float32)
    for rows in pieces(len(bags.instances)):
        distances = raised_distances(centres, metric(bags.instances[rows]), 0, finite_product).min(axis=0)
        np.maximum.at(farthest, bags.owners[rows], distances)
    return farthest


def strangest_bags(blocks: Sequence[ModelBlock], metric: Scaler, centres: NDArray, count: int) -> NDArray:
    """The positions of `count` bags, from one pass. The `centres` are those of the clouds' components."""
    models = share(metric), share(centres)
    by_block = fan_out_iter(_farthest, [(block, *models) for block in blocks], stage="strangers")
    farthest = np.concatenate(list(by_block))
    positions = np.concatenate([block.positions for block in blocks])
    return positions[np.argpartition(-farthest, count)[:count]]
