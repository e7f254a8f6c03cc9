"""Moves on single columns, compiled: a Gibbs step among the views, and slice steps on the hyperparameters."""

import math

import numpy as np
from numpy.typing import NDArray

from .components import log_marginal, sum_by_cluster
from .lanes import WIDTH, helper, kernel
from .state import MAX_CLUSTERS, N_HYPERS

# A hyperparameter stays within this many prior standard deviations, which keeps every score finite.
REACH = 5.0
_SLICE_WIDTH = 2.0
_MOST_SHRINKS = 100


@helper
def _draw_partition(clusters: NDArray, alpha: float, rng: np.random.Generator) -> int:
    """Draw from the Chinese restaurant process, and give the number of blocks of clusters."""
    n_clusters = 0
    for row in range(len(clusters)):
        neighbour = int(rng.random() * (row + (alpha if n_clusters < MAX_CLUSTERS else 0.0)))
        if neighbour < row:
            clusters[row] = clusters[neighbour]
        else:
            clusters[row] = n_clusters
            n_clusters += 1
    return (n_clusters + WIDTH - 1) // WIDTH


@kernel
def reassign_columns(
    start: int,
    by_column: NDArray,
    layout: NDArray,
    constants: NDArray,
    hypers: NDArray,
    views: NDArray,
    view_sizes: NDArray,
    clusters: NDArray,
    n_blocks: NDArray,
    row_alphas: NDArray,
    column_alpha: float,
    sums: NDArray,
    rng: np.random.Generator,
) -> int:
    """Draw the view of each column in `layout`, from `start` on, given the others.

    A new view is offered as in Neal's algorithm 8 with one auxiliary view, which is kept from column to
    column until it is taken. A column that is alone is offered its own view instead. Views with no blocks are
    spare: their concentrations are draws from the prior, and their partitions are drawn here.

    Returns the position at which the spare views ran out, or the number of columns.
    """
    auxiliary = -1
    for position in range(start, len(layout)):
        if auxiliary < 0:
            auxiliary = len(clusters) - 1
            while auxiliary >= 0 and n_blocks[auxiliary] > 0:
                auxiliary -= 1
            if auxiliary < 0:
                return position
            n_blocks[auxiliary] = _draw_partition(clusters[auxiliary], row_alphas[auxiliary], rng)
        spec, column = layout[position], layout[position, 0]
        own = views[column]
        view_sizes[own] -= 1
        offered = own if view_sizes[own] == 0 else auxiliary
        chosen, best = own, -math.inf
        for view in range(len(clusters)):
            if view_sizes[view] > 0 or view == offered:
                sum_by_cluster(sums, spec, by_column[column], clusters[view], n_blocks[view])
                log_weight = log_marginal(sums, spec, constants, hypers[column], n_blocks[view])
                log_weight += math.log(column_alpha if view == offered else view_sizes[view])
                log_weight -= math.log(-math.log(rng.random()))  # The Gumbel-max trick.
                if log_weight > best:
                    chosen, best = view, log_weight
        views[column] = chosen
        view_sizes[chosen] += 1
        if chosen == auxiliary:
            auxiliary = -1
        elif chosen != offered:
            auxiliary = offered
    return len(layout)


@kernel
def update_hypers(
    by_column: NDArray,
    layout: NDArray,
    constants: NDArray,
    hypers: NDArray,
    location: NDArray,
    scale: NDArray,
    views: NDArray,
    clusters: NDArray,
    n_blocks: NDArray,
    sums: NDArray,
    rng: np.random.Generator,
) -> float:
    """Take a slice step on each hyperparameter with a positive `scale`, for the columns in `layout`.

    Returns those columns' log likelihood afterwards.
    """
    total = 0.0
    for position in range(len(layout)):
        spec, column = layout[position], layout[position, 0]
        own, blocks = hypers[column], n_blocks[views[column]]
        sum_by_cluster(sums, spec, by_column[column], clusters[views[column]], blocks)
        likelihood = log_marginal(sums, spec, constants, own, blocks)
        for which in range(N_HYPERS):
            centre, spread, before = location[column, which], scale[column, which], own[which]
            if spread == 0:
                continue
            deviation = (before - centre) / spread
            level = likelihood - 0.5 * deviation * deviation + math.log(rng.random())
            low = before - _SLICE_WIDTH * spread * rng.random()
            high = low + _SLICE_WIDTH * spread
            for _ in range(_MOST_SHRINKS):
                own[which] = tried = low + (high - low) * rng.random()
                deviation = (tried - centre) / spread
                if -REACH < deviation < REACH:
                    candidate = log_marginal(sums, spec, constants, own, blocks)
                    if candidate - 0.5 * deviation * deviation > level:
                        likelihood = candidate
                        break
                own[which] = before
                low, high = (tried, high) if tried < before else (low, tried)
        total += likelihood
    return total
