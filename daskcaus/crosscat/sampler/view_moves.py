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
) -> bool:
    """Make one attempt, and say whether it was accepted. `affinity` must not depend on `state`."""
    weights = _anchor_weights(affinity)
    first = _pick(weights, rng)
    together = state.views == state.views[first]
    together[first] = False
    if rng.random() < 0.5:
        return together.any() and _split(
            sampler, state, affinity, first, _pick(weights * together, rng), redraw, rng, constraints
        )
    if len(state.clusters) == 1:
        return False
    chances = _partner_chances(affinity, first, state.columns_of(state.views[first]))
    second = _pick(chances, rng)
    columns = np.flatnonzero((state.views == state.views[first]) | (state.views == state.views[second]))
    return constraints.allow_merge(columns) and _merge(sampler, state, affinity, first, second, redraw, rng)


def _pick(weights: NDArray, rng: Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def _anchor_weights(affinity: NDArray) -> NDArray:
    """How often each column anchors a move. Noise seldom does, or it would waste most of them."""
    return np.clip(affinity.max(axis=1).astype(float), *_ANCHOR_WEIGHTS)


def _partner_chances(affinity: NDArray, first: int, companions: NDArray) -> NDArray:
    """The chance that a merge pairs `first` with each column outside its view."""
    chances = affinity[first].astype(float) + _LEAST_AFFINITY
    chances[companions] = 0
    return chances / chances.sum()


def _allocate_columns(
    affinity: NDArray, first: int, second: int, columns: NDArray, views: NDArray | None, rng: Generator
) -> tuple[NDArray, NDArray, float]:
    """Deal columns one by one to the side of `first` or `second`, or replay the sides in `views`.

    Gives the two sides and the log probability of dealing them.
    """
    others = rng.permutation(columns[(columns != first) & (columns != second)]).tolist()
    guided = rng.random() > _UNGUIDED_SHARE
    sides, pulls, log_chance = ([first], [second]), affinity[[first, second]].astype(float), 0.0
    for column, uniform in zip(others, rng.random(len(others)).tolist(), strict=True):
        if guided:
            left, right = ((pull + _LEAST_AFFINITY) ** 2 for pull in pulls[:, column].tolist())
        else:
            left, right = map(len, sides)
        side = int(uniform * (left + right) >= left if views is None else views[column] != views[first])
        log_chance += math.log((right if side else left) / (left + right))
        sides[side].append(column)
        pulls[side] += affinity[column]
    return np.sort(sides[0]), np.sort(sides[1]), log_chance


def _log_column_odds(
    state: State,
    affinity: NDArray,
    first: int,
    second: int,
    left: NDArray,
    right: NDArray,
    log_allocation: float,
) -> float:
    """The columns' part of a split's ratio: their prior, and the chances of proposing it and its reverse."""
    n_columns = len(left) + len(right)
    prior = (
        math.log(state.column_alpha)
        + math.lgamma(len(left))
        + math.lgamma(len(right))
        - math.lgamma(n_columns)
    )
    weights = _anchor_weights(affinity)
    as_split = weights[second] / (weights[left].sum() + weights[right].sum() - weights[first])
    pairing = math.log(_partner_chances(affinity, first, left)[second] / as_split)
    return prior + pairing - log_allocation


def _split(
    sampler: Sampler,
    state: State,
    affinity: NDArray,
    first: int,
    second: int,
    redraw: bool,
    rng: Generator,
    constraints: Constraints,
) -> bool:
    view, hypers = state.views[first], state.hypers
    columns, alpha, kept = state.columns_of(view), state.row_alphas[view], state.clusters[view]
    left, right, log_allocation = _allocate_columns(affinity, first, second, columns, None, rng)
    if not constraints.allow_split(right):
        return False
    order, new_alpha = rng.permutation(sampler.table.n_rows), sampler.priors.rows.draw(1, rng)
    new_clusters, log_ratio = sampler.grow(right, hypers, new_alpha[0], order, rng)
    if redraw:
        log_ratio -= sampler.shrink(columns, hypers, alpha, kept, order, rng)
        kept, log_weight = sampler.grow(left, hypers, alpha, order, rng)
        log_ratio += log_weight
    else:
        log_ratio -= sampler.log_likelihood(state, right, view, rng)
    if not _accept(
        log_ratio + _log_column_odds(state, affinity, first, second, left, right, log_allocation), rng
    ):
        return False
    state.clusters[view], state.views[right] = kept, len(state.clusters)
    state.add_views(new_clusters, new_alpha)
    return True


def _merge(
    sampler: Sampler, state: State, affinity: NDArray, first: int, second: int, redraw: bool, rng: Generator
) -> bool:
    view, other, hypers = state.views[first], state.views[second], state.hypers
    columns = np.flatnonzero((state.views == view) | (state.views == other))
    alpha, kept = state.row_alphas[view], state.clusters[view]
    left, right, log_allocation = _allocate_columns(affinity, first, second, columns, state.views, rng)
    order = rng.permutation(sampler.table.n_rows)
    log_ratio = -sampler.shrink(right, hypers, state.row_alphas[other], state.clusters[other], order, rng)
    if redraw:
        log_ratio -= sampler.shrink(left, hypers, alpha, kept, order, rng)
        kept, log_weight = sampler.grow(columns, hypers, alpha, order, rng)
        log_ratio += log_weight
    else:
        log_ratio += sampler.log_likelihood(state, right, view, rng)
    if not _accept(
        log_ratio - _log_column_odds(state, affinity, first, second, left, right, log_allocation), rng
    ):
        return False
    state.clusters[view], state.views[right] = kept, view
    state.drop_empty_views()
    return True


def _accept(log_ratio: float, rng: Generator) -> bool:
    return -rng.standard_exponential() < log_ratio
