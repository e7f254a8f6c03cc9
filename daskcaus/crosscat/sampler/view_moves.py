"""Splitting a view in two and merging two views, with the exact Metropolis-Hastings ratio.

A partition drawn from the prior never fits many rows, so `Sampler.grow` proposes one from the data, and
`Sampler.shrink` prices the way back. Their weights stand in the ratio for the marginal likelihoods of the
views (annealed reversible jumps: Karagiannis and Andrieu 2013). There are two forms:

- the first view *keeps* its partition, which suits shedding columns that don't belong and absorbing a twin;
- every partition is *redrawn*, which parts two structures whose fused view has a cluster for each pair.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...compiling import compiled
from .constraints import Constraints
from .moves import Sampler
from .state import State

# Added to every affinity, so that any proposal remains possible.
_LEAST_AFFINITY = 0.05
_UNGUIDED_SHARE = 0.25
_ANCHOR_WEIGHTS = (1.0, 20.0)
_UNCONSTRAINED = Constraints()


def split_or_merge_views(
    sampler: Sampler,
    state: State,
    affinity: NDArray,
    redraw: bool,
    rng: Generator,
    constraints: Constraints = _UNCONSTRAINED,
) -> None:
    """Make one attempt. `affinity` must not depend on `state`."""
    # Noise seldom anchors a move, or it would waste most of them.
    anchors = np.clip(affinity.max(axis=1).astype(float), *_ANCHOR_WEIGHTS)
    first = _pick(anchors, rng)
    partners = affinity[first].astype(float) + _LEAST_AFFINITY
    is_split = rng.random() < 0.5
    is_companion = state.views == state.views[first]
    candidates = anchors * is_companion if is_split else partners * ~is_companion
    candidates[first] = 0
    if not candidates.any():
        return
    second = _pick(candidates, rng)
    is_right = state.views == state.views[second]
    columns = np.flatnonzero(is_companion | is_right)
    if not (is_split or constraints.allow_merge(columns)):
        return
    others = rng.permutation(columns[(columns != first) & (columns != second)])
    log_allocation = _allocate_columns(affinity, first, second, others, is_right, is_split, rng)
    left = columns[~is_right[columns]]
    right = columns[is_right[columns]]
    # A split picks its second column within the view, and a merge among the columns outside `left`.
    as_split = anchors[second] / (anchors[columns].sum() - anchors[first])
    as_merge = partners[second] / np.delete(partners, left).sum()
    log_odds = _log_column_odds(state, left, right) + math.log(as_merge / as_split) - log_allocation
    if not is_split:
        _merge(sampler, state, left, right, -log_odds, redraw, rng)
    elif constraints.allow_split(right):
        _split(sampler, state, left, right, log_odds, redraw, rng)


def _pick(weights: NDArray, rng: Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))


@compiled()
def _allocate_columns(
    affinity: NDArray, first: int, second: int, others: NDArray, is_right: NDArray, draw: bool, rng: Generator
) -> float:
    """Deal `others` one by one to the side of `first` or `second`, and give the log chance of that.

    The sides are written to `is_right` if they are to be drawn, and are otherwise replayed from it.
    """
    is_right[first] = False
    is_guided = rng.random() > _UNGUIDED_SHARE
    sizes = np.ones(2)
    pulls = np.zeros((2, len(affinity)))
    pulls[0] += affinity[first]
    pulls[1] += affinity[second]
    log_chance = 0.0
    for column in others:
        weights = (pulls[:, column] + _LEAST_AFFINITY) ** 2 if is_guided else sizes
        drawn = rng.random() * weights.sum() >= weights[0]
        if draw:
            is_right[column] = drawn
        side = int(is_right[column])
        log_chance += math.log(weights[side] / weights.sum())
        sizes[side] += 1
        for other in range(len(affinity)):
            pulls[side, other] += affinity[column, other]
    return log_chance


def _log_column_odds(state: State, left: NDArray, right: NDArray) -> float:
    """The prior odds that the two sides are apart, against their being together."""
    apart = math.log(state.column_alpha) + math.lgamma(len(left)) + math.lgamma(len(right))
    return apart - math.lgamma(len(left) + len(right))


def _split(
    sampler: Sampler,
    state: State,
    left: NDArray,
    right: NDArray,
    log_odds: float,
    redraw: bool,
    rng: Generator,
) -> None:
    """`log_odds` is the columns' part of the ratio, to which the rows' is added here."""
    view = state.views[left[0]]
    alpha, kept = state.row_alphas[view], state.clusters[view]
    order, new_alpha = rng.permutation(sampler.table.n_rows), sampler.priors.rows.draw(1, rng)
    new_clusters, log_ratio = sampler.grow(right, state.hypers, new_alpha[0], order, rng)
    if redraw:
        log_ratio -= sampler.shrink(state, state.columns_of(view), order, rng)
        kept, log_weight = sampler.grow(left, state.hypers, alpha, order, rng)
        log_ratio += log_weight
    else:
        log_ratio -= sampler.log_likelihood(state, right, view, rng)
    if _accept(log_ratio + log_odds, rng):
        state.clusters[view], state.views[right] = kept, len(state.clusters)
        state.add_views(new_clusters, new_alpha)


def _merge(
    sampler: Sampler,
    state: State,
    left: NDArray,
    right: NDArray,
    log_odds: float,
    redraw: bool,
    rng: Generator,
) -> None:
    view = state.views[left[0]]
    alpha, kept = state.row_alphas[view], state.clusters[view]
    order = rng.permutation(sampler.table.n_rows)
    log_ratio = -sampler.shrink(state, right, order, rng)
    if redraw:
        log_ratio -= sampler.shrink(state, left, order, rng)
        kept, log_weight = sampler.grow(np.union1d(left, right), state.hypers, alpha, order, rng)
        log_ratio += log_weight
    else:
        log_ratio += sampler.log_likelihood(state, right, view, rng)
    if _accept(log_ratio + log_odds, rng):
        state.clusters[view], state.views[right] = kept, view
        state.drop_empty_views()


def _accept(log_ratio: float, rng: Generator) -> bool:
    return -rng.standard_exponential() < log_ratio
