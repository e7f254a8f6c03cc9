"""Recurring neighbourhoods, by k-means on their make-up (Schürch and others, 2020)."""

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out, keep
from ..kinds.cells import cells_of
from ..recipe import Recipe
from .neighbours import SURROUNDING, neighbourhoods
from .tissue import Tissue, TissueBlock

# As in that paper. Of fewer than five types, so many would be thin slices of one gradient.
_USUAL_NICHES = 10
_NICHES_PER_TYPE = 2
_LLOYD_STEPS = 100


def _sampled_make_ups(block: TissueBlock, share: float) -> NDArray:
    """Of evenly spaced instances, so that the niches owe nothing to a seed."""
    found = [np.zeros((0, block.n_kinds))]
    for image in block.images():
        rows = np.flatnonzero(np.floor((image.rows + 1) * share) > np.floor(image.rows * share))
        found += [
            near.make_up(image.kinds, block.n_kinds)
            for near in neighbourhoods(image.places, SURROUNDING, rows)
        ]
    return np.vstack(found).astype(np.float32)


def _centres(parts: list[NDArray], n_niches: int) -> NDArray:
    """The commonest is first."""
    centres, cells = cells_of(np.vstack(parts), n_niches, _LLOYD_STEPS)
    return centres[np.argsort(-np.bincount(cells), kind="stable")].clip(0)


def find_niches(tissue: Tissue, recipe: Recipe) -> NDArray:
    """Their make-up, of shape (niches, types)."""
    bags = tissue.bags
    n_niches = recipe.options.n_prototypes or min(_USUAL_NICHES, _NICHES_PER_TYPE * bags.n_features)
    share = min(recipe.max_instances / bags.n_instances, 1)
    parts = keep(_sampled_make_ups, [(block, share) for block in tissue.blocks], stage="neighbours")
    return fan_out(_centres, [(parts, n_niches)], stage="niches")[0]
