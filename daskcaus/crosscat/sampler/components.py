"""The conjugate component models, compiled: Normal-Inverse-Gamma, Dirichlet-categorical and Gamma-Poisson.

Clusters come in blocks of eight. `reset_block`, `update` and `score` keep a block's posteriors while rows
come and go; `sum_by_cluster` and `log_marginal` judge one column under a whole partition. A binary column is
a categorical one whose two weights are both inferred. Counts leave out their factorials, which no move
changes.

Each continuous cell adds a fixed floor to its cluster's scatter, as if it had been rounded. That keeps a
cluster of tied values from having no variance.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..schema.table import BINARY, CATEGORICAL, CONTINUOUS, COUNT
from .lanes import (
    WIDTH,
    Fields,
    Lanes,
    across,
    add_to,
    at,
    filled,
    helper,
    lanewise,
    log,
    log_gamma,
    maximum,
    root,
    store,
    where,
)
from .state import LEAST_WEIGHT

# The slots of a continuous column. The ratio, curvature and offset are cached to spare `score` its divisions.
_KAPPA, _MEAN, _SCATTER, _NU, _GAMMA_RATIO, _CURVATURE, _OFFSET, _FLOOR = range(8)
# Probabilities are multiplied up, and a logarithm taken before they could underflow.
_FACTORS_PER_LOG = 16


@lanewise
def _update_normal(cluster: Fields, x: Lanes, sign: Lanes) -> None:
    old_kappa, old_nu, floor = cluster[_KAPPA], cluster[_NU], cluster[_FLOOR]
    kappa, gap = old_kappa + sign, x - cluster[_MEAN]
    step = sign * gap / kappa
    scatter = maximum(cluster[_SCATTER] + step * gap * old_kappa + sign * floor, 1e-12)
    cluster[_KAPPA], cluster[_SCATTER], cluster[_NU] = kappa, scatter, old_nu + sign
    cluster[_MEAN] += step
    # With r(v) = Gamma((v + 1) / 2) / Gamma(v / 2), r(v) r(v + 1) = v / 2. The slot holds r squared.
    half_nu, ratio = 0.5 * (old_nu - maximum(0.0 - sign, 0.0)), cluster[_GAMMA_RATIO]
    cluster[_GAMMA_RATIO] = where(sign, "==", 0.0, ratio, half_nu * half_nu / ratio)
    inverse = 1.0 / ((kappa + 1.0) * scatter)
    cluster[_CURVATURE] = kappa * inverse
    cluster[_OFFSET] = 1.0 + floor * (kappa + 1.0) * inverse


@lanewise
def _update_count(cluster: Fields, x: Lanes, sign: Lanes) -> None:
    cluster[0] += sign * x
    cluster[1] += sign


@lanewise
def _plus_student_tail(total: Lanes, cluster: Fields, x: Lanes) -> Lanes:
    gap = x - cluster[_MEAN]
    return total - 0.5 * (cluster[_NU] + 1.0) * log(cluster[_OFFSET] + cluster[_CURVATURE] * gap * gap)


@lanewise
def _times_student_peak(product: Lanes, cluster: Fields) -> Lanes:
    return product * root(cluster[_GAMMA_RATIO] * cluster[_CURVATURE] * (1 / math.pi))


@lanewise
def _times(product: Lanes, factor: Fields) -> Lanes:
    return product * factor[0]


@lanewise
def _plus_negative_binomial(total: Lanes, cluster: Fields, x: Lanes) -> Lanes:
    shape, rate = cluster[0], cluster[1]
    return total + log_gamma(shape + x) - log_gamma(shape) + shape * log(rate) - (shape + x) * log(rate + 1.0)


@lanewise
def _plus_log_ratio(total: Lanes, above: Lanes, below: Lanes) -> Lanes:
    return total + log(above / below)


@helper
def _level_weight(
    kind: int, level: int, n_levels: int, frequency: float, strength: float, tilt: float
) -> float:
    if kind == BINARY:
        return strength * (tilt if level else 1 - tilt) + LEAST_WEIGHT
    return strength * (tilt * frequency + (1 - tilt) / n_levels) + LEAST_WEIGHT


@helper
def reset_block(stats: NDArray, base: int, layout: NDArray, constants: NDArray, hypers: NDArray) -> None:
    """Empty the block of clusters whose slots start at `base`, for the columns in `layout`."""
    for j in range(len(layout)):
        column, kind, first, width = layout[j, 0], layout[j, 1], layout[j, 2], layout[j, 3]
        slot, one, two = base + first, hypers[column, 0], hypers[column, 1]
        if kind == CONTINUOUS:
            nu = math.exp(hypers[column, 3])
            store(at(stats, slot + _KAPPA), math.exp(two))
            store(at(stats, slot + _MEAN), one)
            store(at(stats, slot + _SCATTER), nu * math.exp(hypers[column, 2]))
            store(at(stats, slot + _NU), nu)
            log_ratio = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2)
            store(at(stats, slot + _GAMMA_RATIO), math.exp(2 * log_ratio))
            store(at(stats, slot + _FLOOR), constants[first])
            _update_normal(at(stats, slot), 0.0, 0.0)
        elif kind == COUNT:
            store(at(stats, slot), math.exp(one))
            store(at(stats, slot + 1), math.exp(one - two))
        else:
            strength, tilt, total = math.exp(one), 1 / (1 + math.exp(-two)), 0.0
            for place in range(1, width):
                weight = _level_weight(kind, place - 1, width - 1, constants[first + place], strength, tilt)
                store(at(stats, slot + place), weight)
                total += weight
            store(at(stats, slot), total)


@helper
def update(stats: NDArray, base: int, layout: NDArray, cells: NDArray, sign: Lanes) -> None:
    """Add a row to the clusters of a block where `sign` is 1, and take it from those where it is -1."""
    for j in range(len(layout)):
        # Numba need not test whether an unsigned index counts from the end.
        x, kind, slot = cells[np.uint64(layout[j, 0])], layout[j, 1], base + layout[j, 2]
        if x != x:
            continue
        if kind in (BINARY, CATEGORICAL):
            add_to(at(stats, slot), sign)
            add_to(at(stats, slot + 1 + int(x)), sign)
        elif kind == CONTINUOUS:
            _update_normal(at(stats, slot), x, sign)
        else:
            _update_count(at(stats, slot), x, sign)


@helper
def score(stats: NDArray, base: int, layout: NDArray, cells: NDArray) -> Lanes:
    """The log probability of a row in each cluster of a block."""
    total = filled(0.0)
    for start in range(0, len(layout), _FACTORS_PER_LOG):
        # Levels' weights and their totals are multiplied up apart, which spares each cell a division.
        chances = wholes = filled(1.0)
        for spec in layout[start : start + _FACTORS_PER_LOG]:
            x, kind, slot = cells[np.uint64(spec[0])], spec[1], base + spec[2]
            if x != x:
                continue
            if kind in (BINARY, CATEGORICAL):
                chances = _times(chances, at(stats, slot + 1 + int(x)))
                wholes = _times(wholes, at(stats, slot))
            elif kind == CONTINUOUS:
                total = _plus_student_tail(total, at(stats, slot), x)
                chances = _times_student_peak(chances, at(stats, slot))
            else:
                total = _plus_negative_binomial(total, at(stats, slot), x)
        total = _plus_log_ratio(total, chances, wholes)
    return total


@lanewise
def _normal_marginal(
    sums: Fields, mean: Lanes, kappa: Lanes, scatter: Lanes, nu: Lanes, floor: Lanes
) -> float:
    n, total = sums[0], sums[1] + kappa * mean
    after = scatter + maximum(sums[2] + kappa * mean * mean - total * total / (kappa + n), 0.0) + n * floor
    gammas = log_gamma(0.5 * (nu + n)) - log_gamma(0.5 * nu)
    logs = nu * log(after / scatter) + n * log(math.pi * after) + log(1.0 + n / kappa)
    return across(gammas - 0.5 * logs)


@lanewise
def _count_marginal(sums: Fields, shape: Lanes, rate: Lanes) -> float:
    after = shape + sums[1]
    return across(log_gamma(after) - log_gamma(shape) + shape * log(rate) - after * log(rate + sums[0]))


@lanewise
def _log_rising(counts: Fields, weight: Lanes) -> float:
    return across(log_gamma(weight + counts[0]) - log_gamma(weight))


@lanewise
def _sum(counts: Fields) -> float:
    return across(counts[0])


@lanewise
def _add_counts(total: Fields, counts: Fields) -> None:
    total[0] += counts[0]


@helper
def sum_by_cluster(sums: NDArray, spec: NDArray, cells: NDArray, clusters: NDArray, n_blocks: int) -> None:
    """Sum one column's cells by cluster.

    Numbers take three slots per block: how many, their sum and their sum of squares. Levels take one run of
    `n_blocks` slots for the totals, and then one per level.
    """
    kind, stride = spec[1], n_blocks * WIDTH
    is_number = kind in (CONTINUOUS, COUNT)
    for slot in range(n_blocks * (3 if is_number else spec[3])):
        store(at(sums, slot), 0.0)
    if is_number:
        for row in range(len(cells)):
            x = cells[row] * 1.0
            if x == x:
                place = (clusters[row] >> 3) * 2 * WIDTH + clusters[row]
                sums[place] += 1.0
                sums[place + WIDTH] += x
                sums[place + 2 * WIDTH] += x * x
        return
    for row in range(len(cells)):
        if cells[row] == cells[row]:
            sums[(int(cells[row]) + 1) * stride + clusters[row]] += 1.0
    for place in range(1, spec[3]):
        for block in range(n_blocks):
            _add_counts(at(sums, block), at(sums, place * n_blocks + block))


@helper
def log_marginal(sums: NDArray, spec: NDArray, constants: NDArray, hypers: NDArray, n_blocks: int) -> float:
    """The log likelihood of the column in `sums`, with each cluster's parameters integrated out."""
    kind, first, width, result = spec[1], spec[2], spec[3], 0.0
    if kind == CONTINUOUS:
        kappa, nu = math.exp(hypers[1]), math.exp(hypers[3])
        scatter = nu * math.exp(hypers[2])
        for block in range(n_blocks):
            result += _normal_marginal(at(sums, 3 * block), hypers[0], kappa, scatter, nu, constants[first])
    elif kind == COUNT:
        shape, rate = math.exp(hypers[0]), math.exp(hypers[0] - hypers[1])
        for block in range(n_blocks):
            result += _count_marginal(at(sums, 3 * block), shape, rate)
    else:
        strength, tilt, total = math.exp(hypers[0]), 1 / (1 + math.exp(-hypers[1])), 0.0
        for place in range(1, width):
            weight = _level_weight(kind, place - 1, width - 1, constants[first + place], strength, tilt)
            total += weight
            for slot in range(place * n_blocks, (place + 1) * n_blocks):
                if _sum(at(sums, slot)) > 0:
                    result += _log_rising(at(sums, slot), weight)
        for block in range(n_blocks):
            result -= _log_rising(at(sums, block), total)
    return result
