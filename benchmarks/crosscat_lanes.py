"""The vector code of `crosscat/sampler/lanes.py` against plain Numba.

python -m benchmarks.crosscat_lanes

The plain kernel is the same Gibbs scan over rows, with the same cached terms, as scalar loops over the
clusters in use and with fast-math on. Both make the same draws from the same seed. "sweep" estimates the
ratio for a whole sweep, if all the moves on rows were slowed as the scan is and the other moves not at all.
"""

import math
import time
import warnings

import numba
import numpy as np
import pandas as pd

import daskcaus as dc
from daskcaus.crosscat.estimator import grouping_of
from daskcaus.crosscat.sampler.moves import Sampler
from daskcaus.crosscat.sampler.row_moves import LOAD, SEAT
from daskcaus.crosscat.sampler.state import LEAST_WEIGHT
from daskcaus.crosscat.sampler.sweep import Problem, sweep
from daskcaus.crosscat.schema.table import BINARY, CONTINUOUS, COUNT

KAPPA, MEAN, SCATTER, NU, GAMMA_RATIO, CURVATURE, OFFSET, FLOOR = range(8)
MOST_CLUSTERS, FACTORS_PER_LOG = 64, 16
# All of fast-math but the promise that there is no NaN, which marks a missing cell.
plain = numba.njit(error_model="numpy", fastmath={"nsz", "arcp", "contract", "afn", "reassoc"}, _nrt=False)


def empty_statistics(table, hypers):
    """Slots by clusters, laid out as in `components.py`."""
    stats = np.zeros((len(table.constants), MOST_CLUSTERS))
    for (_, kind, first, width), (one, two, three, four) in zip(table.layout, hypers, strict=True):
        if kind == CONTINUOUS:
            kappa, nu, floor = math.exp(two), math.exp(four), table.constants[first]
            scatter = nu * math.exp(three)
            ratio = math.exp(2 * (math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2)))
            values = [
                kappa,
                one,
                scatter,
                nu,
                ratio,
                kappa / (kappa + 1) / scatter,
                1 + floor / scatter,
                floor,
            ]
        elif kind == COUNT:
            values = [math.exp(one), math.exp(one - two)]
        else:
            tilt, frequencies = 1 / (1 + math.exp(-two)), table.constants[first + 1 : first + width]
            base = [1 - tilt, tilt] if kind == BINARY else tilt * frequencies + (1 - tilt) / (width - 1)
            weights = math.exp(one) * np.array(base) + LEAST_WEIGHT
            values = [weights.sum(), *weights]
        stats[first : first + width] = np.array(values)[:, None]
    return stats


@plain
def update(stats, layout, cells, k, sign):
    for j in range(len(layout)):
        x, kind, at = cells[layout[j, 0]], layout[j, 1], layout[j, 2]
        if x != x:
            continue
        if kind == CONTINUOUS:
            old_kappa, old_nu, floor = stats[at + KAPPA, k], stats[at + NU, k], stats[at + FLOOR, k]
            kappa, gap = old_kappa + sign, x - stats[at + MEAN, k]
            step = sign * gap / kappa
            scatter = max(stats[at + SCATTER, k] + step * gap * old_kappa + sign * floor, 1e-12)
            stats[at + KAPPA, k], stats[at + SCATTER, k], stats[at + NU, k] = kappa, scatter, old_nu + sign
            stats[at + MEAN, k] += step
            half_nu, inverse = 0.5 * (old_nu - max(-sign, 0.0)), 1 / ((kappa + 1) * scatter)
            stats[at + GAMMA_RATIO, k] = half_nu * half_nu / stats[at + GAMMA_RATIO, k]
            stats[at + CURVATURE, k] = kappa * inverse
            stats[at + OFFSET, k] = 1 + floor * (kappa + 1) * inverse
        elif kind == COUNT:
            stats[at, k] += sign * x
            stats[at + 1, k] += sign
        else:
            stats[at, k] += sign
            stats[at + 1 + int(x), k] += sign


@plain
def score(stats, layout, cells, k):
    total, chances, wholes = 0.0, 1.0, 1.0
    for j in range(len(layout)):
        if j and j % FACTORS_PER_LOG == 0:
            total, chances, wholes = total + math.log(chances / wholes), 1.0, 1.0
        x, kind, at = cells[layout[j, 0]], layout[j, 1], layout[j, 2]
        if x != x:
            continue
        if kind == CONTINUOUS:
            gap, curvature = x - stats[at + MEAN, k], stats[at + CURVATURE, k]
            total -= 0.5 * (stats[at + NU, k] + 1) * math.log(stats[at + OFFSET, k] + curvature * gap * gap)
            chances *= math.sqrt(stats[at + GAMMA_RATIO, k] * curvature / math.pi)
        elif kind == COUNT:
            shape, rate = stats[at, k], stats[at + 1, k]
            total += math.lgamma(shape + x) - math.lgamma(shape)
            total += shape * math.log(rate) - (shape + x) * math.log(rate + 1)
        else:
            chances *= stats[at + 1 + int(x), k]
            wholes *= stats[at, k]
    return total + math.log(chances / wholes)


@plain
def gibbs_scan(stats, sizes, weights, by_row, layout, alpha, clusters, uniforms):
    n_used = 0
    for row in range(len(clusters)):
        update(stats, layout, by_row[row], clusters[row], 1.0)
        sizes[clusters[row]] += 1
        n_used = max(n_used, clusters[row] + 1)
    for row in range(len(clusters)):
        update(stats, layout, by_row[row], clusters[row], -1.0)
        sizes[clusters[row]] -= 1
        new = 0
        while sizes[new] > 0:
            new += 1
        n_choices, best, total = max(n_used, new + 1), -1e300, 0.0
        for k in range(n_choices):
            weights[k] = score(stats, layout, by_row[row], k) if sizes[k] > 0 or k == new else -1e300
            best = max(best, weights[k])
        for k in range(n_choices):
            total += math.exp(max(weights[k] - best, -600.0)) * (alpha if k == new else sizes[k])
            weights[k] = total
        chosen = 0
        while weights[chosen] <= uniforms[row] * total:
            chosen += 1
        update(stats, layout, by_row[row], chosen, 1.0)
        sizes[chosen] += 1
        clusters[row], n_used = chosen, max(n_used, chosen + 1)


def cpu_seconds(function, *arguments):
    start = time.thread_time()
    function(*arguments)
    return time.thread_time() - start


def share_on_rows(problem, state):
    """The share of a sweep's time that goes to the kernel of the moves on rows."""
    spent, sampler, rng = [], Sampler(problem.table, problem.priors), np.random.default_rng(0)
    run_steps = sampler.run_steps

    def timed(*arguments):
        start, result = time.thread_time(), run_steps(*arguments)
        spent.append(time.thread_time() - start)
        return result

    sampler.run_steps = timed
    whole = sum(cpu_seconds(sweep, problem, sampler, state, rng) for _ in range(20))
    return sum(spent) / whole


def compare(types, n_clusters, n_rows=5000, n_repeats=9):
    """Scan one view of a fitted table with each kernel in turn, and keep the least time of each."""
    frame = dc.datasets.planted_table(n_rows, 24, 2, n_clusters, types=types).table
    posterior = grouping_of(dc.CrossCat(1, 20).fit(frame)).posterior
    table, state, problem = posterior.table, posterior.chains[0].state, Problem.of(posterior.table)
    view = np.bincount(state.views).argmax()
    columns, alpha, sampler = state.columns_of(view), state.row_alphas[view], Sampler(table, problem.priors)
    steps, rows, times = np.array([(LOAD, 0, n_rows), (SEAT, 0, n_rows)]), np.arange(n_rows), []
    for seed in range(n_repeats):
        ours, theirs = state.clusters[view].copy(), state.clusters[view].astype(np.int64)
        rng, uniforms = np.random.default_rng(seed), np.random.default_rng(seed).random(n_rows)
        scratch = empty_statistics(table, state.hypers), np.zeros(MOST_CLUSTERS), np.zeros(MOST_CLUSTERS)
        with_lanes = cpu_seconds(sampler.run_steps, steps, columns, state.hypers, alpha, ours, rows, rng)
        without = cpu_seconds(
            gibbs_scan, *scratch, table.by_row, table.layout[columns], alpha, theirs, uniforms
        )
        np.testing.assert_array_equal(ours, np.unique(theirs, return_inverse=True)[1])
        times.append((with_lanes, without))
    with_lanes, without = np.min(times, axis=0)
    ratio = without / with_lanes
    return {
        "clusters": int(state.clusters[view].max()) + 1,
        "lanes ms": 1000 * with_lanes,
        "plain ms": 1000 * without,
        "scan": ratio,
        "sweep": 1 + share_on_rows(problem, state) * (ratio - 1),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    kinds = ["continuous", "binary", "categorical", "count"]
    tables = {name: [name] for name in kinds} | {"mixed": kinds}
    rows = [{"types": name, **compare(types, n)} for name, types in tables.items() for n in (3, 8, 20)]
    print(pd.DataFrame(rows).round(2).to_string(index=False))
