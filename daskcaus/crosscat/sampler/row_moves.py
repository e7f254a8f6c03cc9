"""Moves on the rows of one view, compiled: Gibbs scans, split-merge, and seating or unseating rows in turn.

`run_steps` follows a list of such steps. An ordinary sweep is a short list. The proposal of a whole new
partition is a longer one, which grows the partition from a few rows (see `view_moves`).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..schema.table import BINARY, CATEGORICAL
from .components import reset_block, score, update
from .lanes import (
    WIDTH,
    Fields,
    Lanes,
    across,
    add_to,
    at,
    exp,
    filled,
    helper,
    kernel,
    lanewise,
    maximum,
    one_lane,
    only,
    store,
)
from .state import MAX_CLUSTERS, UNSEATED

# A step is (operation, start, stop) and covers order[start:stop], backwards if start > stop.
LOAD, SEAT, UNSEAT, SPLIT_MERGE, MEASURE = range(5)
N_BLOCKS = (MAX_CLUSTERS + 1) // WIDTH
# Given a literal 0, Numba would compile a second copy of each helper for it.
_FIRST = np.int64(0)


class Scratch(NamedTuple):
    """Working memory, which holds nothing from one call to the next."""

    stats: NDArray  # (blocks, slots, WIDTH), flat
    sizes: NDArray  # rows per cluster
    scores: NDArray  # three runs of one value per cluster
    weights: NDArray  # likewise
    members: NDArray  # the rows of a split or merge
    sides: NDArray
    gains: NDArray  # per column; see `_add_gains`

    @classmethod
    def allocate(cls, n_rows: int, n_columns: int, n_slots: int) -> "Scratch":
        n = N_BLOCKS * WIDTH
        rows = np.empty(n_rows, np.int64), np.empty(n_rows, np.uint8)
        by_cluster = aligned(n * n_slots), aligned(n), aligned(3 * n), aligned(3 * n)
        return cls(*by_cluster, *rows, np.zeros(n_columns))


def aligned(size: int) -> NDArray:
    """Memory that starts on a cache line, so that no group of eight straddles two."""
    memory = np.empty(size + WIDTH)
    return memory[-memory.ctypes.data // 8 % WIDTH :][:size]


@lanewise
def _highest(best: Lanes, scores: Fields) -> Lanes:
    return maximum(best, across(scores[0], maximum))


@lanewise
def _largest(lanes: Lanes) -> float:
    return across(lanes, maximum)


@lanewise
def _block_weights(
    weights: Fields, scores: Fields, best: Lanes, sizes: Fields, new: Lanes, alpha: Lanes
) -> float:
    weights[0] = result = exp(scores[0] - best) * (sizes[0] + only(new, alpha))
    return across(result)


@lanewise
def _sum_without(weights: Fields, level: Fields, whole: Fields) -> float:
    return across(weights[0] * whole[0] / level[0])


@lanewise
def _sum_alone(sizes: Fields, level: Fields, whole: Fields, new: Lanes, alpha: Lanes) -> float:
    return across((sizes[0] + only(new, alpha)) * level[0] / whole[0])


@lanewise
def _subtract(rest: Fields, whole: Fields, part: Fields) -> None:
    rest[0] = whole[0] - part[0]


@lanewise
def _side_and_union(side: Lanes) -> Lanes:
    """Lanes 0 and 1 hold the two sides of a split, and lane 2 their union."""
    return only(side, 1.0) + only(side.like(2.0), 1.0)


@helper
def _cluster_weights(work: Scratch, run: int, n_blocks: int, new: int, alpha: float) -> tuple[float, float]:
    """Turn a run of scores into weights under the restaurant process. Gives their sum, and its true log."""
    best, total = filled(-math.inf), 0.0
    for block in range(n_blocks):
        best = _highest(best, at(work.scores, run * N_BLOCKS + block))
    for block in range(n_blocks):
        weights, scores = at(work.weights, run * N_BLOCKS + block), at(work.scores, run * N_BLOCKS + block)
        total += _block_weights(weights, scores, best, at(work.sizes, block), new - block * WIDTH, alpha)
    return total, math.log(total) + _largest(best)


@helper
def _add_gains(
    work: Scratch,
    layout: NDArray,
    cells: NDArray,
    stride: int,
    n_blocks: int,
    new: int,
    alpha: float,
    n_seats: float,
) -> None:
    """Credit each column with how much better its cell is predicted from the rest of the row than without.

    The first run of scores is the whole row's. `n_seats` is the number of other rows, plus alpha.
    """
    total, log_total = _cluster_weights(work, _FIRST, n_blocks, new, alpha)
    for j in range(len(layout)):
        column, x = layout[j, 0], cells[layout[j, 0]]
        if x != x:
            continue
        if layout[j, 1] in (BINARY, CATEGORICAL):  # A level's chance can't underflow, so it needs no logs.
            without = alone = 0.0
            for block in range(n_blocks):
                slot = block * stride + layout[j, 2]
                whole, level = at(work.stats, slot), at(work.stats, slot + 1 + int(x))
                without += _sum_without(at(work.weights, block), level, whole)
                alone += _sum_alone(at(work.sizes, block), level, whole, new - block * WIDTH, alpha)
            work.gains[column] += math.log(total * n_seats / (without * alone))
            continue
        for block in range(n_blocks):
            own = at(work.scores, N_BLOCKS + block)
            store(own, score(work.stats, block * stride, layout[j : j + 1], cells))
            _subtract(at(work.scores, 2 * N_BLOCKS + block), at(work.scores, block), own)
        work.gains[column] += log_total + math.log(n_seats)
        for run in range(1, 3):
            work.gains[column] -= _cluster_weights(work, run, n_blocks, new, alpha)[1]


@helper
def _count_sizes(sizes: NDArray, clusters: NDArray, rows: NDArray) -> int:
    """Fill in the clusters' sizes, and give the number of blocks in use."""
    for block in range(N_BLOCKS):
        store(at(sizes, block), 0.0)
    highest = 0
    for row in rows:
        if clusters[row] != UNSEATED:
            sizes[clusters[row]] += 1
            highest = clusters[row] if clusters[row] > highest else highest
    return highest // WIDTH + 1


@helper
def _allocate_sides(
    work: Scratch, by_row: NDArray, layout: NDArray, n_members: int, draw: bool, rng: np.random.Generator
) -> tuple[float, int]:
    """Deal the members to the sides of their first two, one by one (Dahl 2003), or replay `work.sides`.

    Gives the log of p(split) / (p(merged) q(split)) but for the concentration, and the size of side 0.
    """
    log_ratio, n_left, n_right = 0.0, 0, 0
    for place in range(n_members):
        cells = by_row[work.members[place]]
        store(at(work.scores, 0), score(work.stats, _FIRST, layout, cells))
        left, right, union = work.scores[0], work.scores[1], work.scores[2]
        if place < 2:
            side = place
            log_ratio += work.scores[side] - union
        else:
            best = left if left > right else right
            left, right = n_left * math.exp(left - best), n_right * math.exp(right - best)
            log_ratio += math.log((left + right) / place) + best - union
            side = int(rng.random() * (left + right) >= left) if draw else int(work.sides[place] > 0)
        work.sides[place] = side
        n_left, n_right = n_left + 1 - side, n_right + side
        update(work.stats, _FIRST, layout, cells, _side_and_union(side))
    return log_ratio, n_left


@helper
def _list_members(
    work: Scratch, clusters: NDArray, rows: NDArray, one: int, two: int, rng: np.random.Generator
) -> int:
    """List two rows and then, in random order, the others of their clusters, each with its present side."""
    members, n = work.members, _FIRST + 2
    members[0], members[1] = one, two
    for row in rows:
        if (clusters[row] == clusters[one] or clusters[row] == clusters[two]) and row != one and row != two:
            place = 2 + int(rng.random() * (n - 1))
            members[n] = members[place]
            members[place] = row
            n += 1
    for place in range(n):
        work.sides[place] = clusters[members[place]] != clusters[one]
    return int(n)


@helper
def _split_or_merge(
    work: Scratch,
    by_row: NDArray,
    layout: NDArray,
    clusters: NDArray,
    rows: NDArray,
    log_alpha: float,
    rng: np.random.Generator,
) -> None:
    """One Metropolis-Hastings attempt, on a blank first block: split a random row's cluster, or merge it."""
    _count_sizes(work.sizes, clusters, rows)
    n_rows, splitting = len(rows), rng.random() < 0.5
    one = two = rows[int(rng.random() * n_rows)]
    new = 0
    while new < MAX_CLUSTERS and work.sizes[new] > 0:
        new += 1
    if work.sizes[clusters[one]] == (1 if splitting else n_rows) or (splitting and new == MAX_CLUSTERS):
        return
    while two == one or (clusters[two] == clusters[one]) != splitting:
        two = rows[int(rng.random() * n_rows)]
    n_members = _list_members(work, clusters, rows, one, two, rng)
    log_ratio, n_left = _allocate_sides(work, by_row, layout, n_members, splitting, rng)
    # A split chooses its second row among the members, and a merge among the rows outside side 0.
    log_ratio += log_alpha + math.log((n_members - 1) / (n_rows - n_left))
    if math.log(1 - rng.random()) < (log_ratio if splitting else -log_ratio):
        for place in range(n_members):
            if work.sides[place]:
                clusters[work.members[place]] = new if splitting else clusters[one]


@helper
def _draw(weights: NDArray, n_choices: int, mass: float) -> int:
    """The choice at which the weights add up to `mass`; never one of no weight, whatever the rounding."""
    choice = 0
    for candidate in range(n_choices):
        if weights[candidate] > 0:
            choice, mass = candidate, mass - weights[candidate]
            if mass < 0:
                break
    return choice


@helper
def _renumber(work: Scratch, clusters: NDArray, rows: NDArray) -> None:
    """Close the gaps that emptied clusters left in the numbering."""
    n_clusters = 0
    for cluster in range(_count_sizes(work.sizes, clusters, rows) * WIDTH):
        work.weights[cluster] = n_clusters
        n_clusters += work.sizes[cluster] > 0
    for row in rows:
        if clusters[row] != UNSEATED:
            clusters[row] = int(work.weights[clusters[row]])


@kernel
def run_steps(
    steps: NDArray,
    by_row: NDArray,
    layout: NDArray,
    constants: NDArray,
    hypers: NDArray,
    alpha: float,
    clusters: NDArray,
    order: NDArray,
    work: Scratch,
    rng: np.random.Generator,
) -> float:
    """Apply steps to the partition `clusters` of the view whose columns are in `layout`.

    LOAD builds the statistics of the seated rows, and must come first and follow SPLIT_MERGE. SEAT draws each
    row's cluster given all seated rows, which for a seated row is a Gibbs step. UNSEAT takes rows away.
    MEASURE adds to ``work.gains`` and moves nothing.

    Returns the sum of the log predictive probabilities of the rows that were newly seated or were unseated.
    """
    stats, sizes, stride = work.stats, work.sizes, len(constants)
    log_weight, n_blocks, n_seated = 0.0, _FIRST, _FIRST
    for step in range(len(steps)):
        operation, start, stop = steps[step, 0], steps[step, 1], steps[step, 2]
        if operation == SPLIT_MERGE:
            reset_block(stats, _FIRST, layout, constants, hypers)
            _split_or_merge(work, by_row, layout, clusters, order[:stop], math.log(alpha), rng)
            continue
        if operation == LOAD:
            n_blocks, n_seated = _count_sizes(sizes, clusters, order[:stop]), _FIRST
            for block in range(n_blocks):
                reset_block(stats, block * stride, layout, constants, hypers)
            for row in order[:stop]:
                if clusters[row] != UNSEATED:
                    own = np.int64(clusters[row])
                    update(stats, own // WIDTH * stride, layout, by_row[row], one_lane(own % WIDTH, 1.0))
                    n_seated += 1
            continue
        new = _FIRST
        for place in range(abs(stop - start)):
            row = order[start + place if start < stop else start - 1 - place]
            cells, own = by_row[row], np.int64(clusters[row])
            if own != UNSEATED:
                leaving = one_lane(own % WIDTH, -1.0)
                update(stats, own // WIDTH * stride, layout, cells, leaving)
                add_to(at(sizes, own // WIDTH), leaving)
                n_seated -= 1
                new = own if own < new and sizes[own] == 0 else new
            while new < MAX_CLUSTERS and sizes[new] > 0:
                new += 1
            if new == n_blocks * WIDTH:
                reset_block(stats, n_blocks * stride, layout, constants, hypers)
                n_blocks += 1
            opening = alpha if new < MAX_CLUSTERS else 0.0
            for block in range(n_blocks):
                store(at(work.scores, block), score(stats, block * stride, layout, cells))
            total, log_total = _cluster_weights(work, _FIRST, n_blocks, new, opening)
            if own == UNSEATED or operation == UNSEAT:
                log_weight += log_total - math.log(n_seated + alpha)
            if operation == UNSEAT:
                clusters[row] = UNSEATED
                continue
            if operation == MEASURE:
                _add_gains(work, layout, cells, stride, n_blocks, new, opening, n_seated + alpha)
            else:
                own = _draw(work.weights, n_blocks * WIDTH, rng.random() * total)
            joining = one_lane(own % WIDTH, 1.0)
            update(stats, own // WIDTH * stride, layout, cells, joining)
            add_to(at(sizes, own // WIDTH), joining)
            clusters[row] = own
            n_seated += 1
    _renumber(work, clusters, order)
    return log_weight
