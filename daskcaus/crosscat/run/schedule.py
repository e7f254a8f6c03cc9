"""Running chains as Dask tasks, in rounds: progress, the stopping rule, the time limit and checkpoints."""

import math
import time
from collections.abc import Sequence

import numpy as np

from ...cluster import fan_out, n_slots, share
from ...storage import Checkpoint
from ..sampler.sweep import Problem
from ..schema.table import EncodedTable
from .chains import Chain, ChainPlan, Countdown, advance, next_check, pack_chains, unpack_chains
from .diagnostics import Diagnosis

# A task sweeps about this many cells, which takes a few seconds; a sweep also has a fixed cost.
_CELLS_PER_TASK, _CELLS_OF_OVERHEAD = 30_000_000, 10_000
_CELLS_PER_AUTO_RUN, _LEAST_CAP, _MOST_CAP = 30_000_000, 100, 200
_CELLS_TO_CONVERGE = 1_500_000
_SECONDS_BETWEEN_CHECKPOINTS = 5.0
_ROUNDS_PER_TIME_LIMIT = 3


def _cost_of_sweep(table: EncodedTable) -> int:
    return table.by_row.size + _CELLS_OF_OVERHEAD


def auto_cap(table: EncodedTable) -> int:
    """The most sweeps that ``n_iter="auto"`` adds to each chain."""
    return int(np.clip(_CELLS_PER_AUTO_RUN // _cost_of_sweep(table), _LEAST_CAP, _MOST_CAP))


def _may_stop(found: Diagnosis, table: EncodedTable) -> bool:
    """On a small table, chains that are at rest may yet converge, and go on while sweeps are cheap."""
    is_cheap = found.n_sweeps * _cost_of_sweep(table) < _CELLS_TO_CONVERGE
    return found.is_at_rest and (found.converged or not is_cheap)


def _compile_kernels() -> None:
    """Have Numba compile every kernel, or load it from its cache."""
    table = EncodedTable.build(np.eye(2), np.zeros(2, int), np.zeros(2, int), np.ones(2))
    # One sweep might try neither to split nor to merge views.
    advance(Problem.of(table), ChainPlan(0, "scattered", 0.5, 1), Chain(0), 20, np.inf, Countdown())


def run_chains(
    problem: Problem,
    plan: ChainPlan,
    chains: list[Chain],
    more_sweeps: Sequence[int] | None,
    max_time: float | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[Chain]:
    """Add `more_sweeps` to each chain or, if that is None, sweep until more would change no answer.

    The rounds, and so the sweep at which that is noticed, depend only on the table's shape. Once the
    time limit has cut a chain short, chains go by the clock instead, and none waits for another to catch up.
    """
    table, shared = problem.table, share(problem)
    first = [chain.n_sweeps for chain in chains]
    goals = np.add(first, auto_cap(table) if more_sweeps is None else more_sweeps)
    per_task = max(1, _CELLS_PER_TASK // _cost_of_sweep(table))
    if checkpoint and (saved := checkpoint.get("chains")) is not None:
        chains = unpack_chains(saved)
    left = Countdown()
    if max_time is not None:
        fan_out(_compile_kernels, [()] * min(n_slots(), len(chains)), stage="Compiling")
        left = Countdown(max_time)
    by_the_clock, saved_at = False, time.monotonic()
    while waiting := [chain for chain in chains if chain.n_sweeps < goals[chain.number]]:
        done = min(chain.n_sweeps for chain in waiting)
        is_check = done > min(first) and (by_the_clock or next_check(done - 1) == done)
        if more_sweeps is None and is_check and _may_stop(Diagnosis(chains, plan, table), table):
            break
        if left.seconds <= 0 and any(chain.n_sweeps for chain in chains):
            break
        stop = min(done + per_task, next_check(done) if more_sweeps is None else math.inf)
        targets = goals if by_the_clock else np.minimum(goals, stop).astype(int)
        waiting = [chain for chain in waiting if chain.n_sweeps < targets[chain.number]]
        waves = math.ceil(len(waiting) / n_slots()) if max_time else 1
        seconds = min(left.seconds, (max_time or math.inf) / _ROUNDS_PER_TIME_LIMIT) / waves
        jobs = [
            (shared, plan, chain.without_history(), targets[chain.number], seconds, left) for chain in waiting
        ]
        stage = f"Sweeps from {done + 1}, of {'at most ' * (more_sweeps is None)}{goals.max()}"
        chains = list(chains)
        for chain in fan_out(advance, jobs, stage=stage):
            chains[chain.number] = chain.after(chains[chain.number], plan)
            by_the_clock |= bool(chain.n_sweeps < targets[chain.number])
        if checkpoint and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.put("chains", pack_chains(chains))
            saved_at = time.monotonic()
    if checkpoint:
        checkpoint.put("chains", pack_chains(chains))
    return chains
