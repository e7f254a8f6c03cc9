"""Carrying chains over to a table that has changed, and sweeping until they have settled on it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out, share
from ..sampler.moves import Sampler
from ..sampler.state import State
from ..sampler.sweep import Problem
from .chains import Chain, ChainPlan
from .schedule import auto_cap, run_chains

_LEAST_SWEEPS = 4
# In nats a row, over the later half of the sweeps.
_NEGLIGIBLE_RISE = 0.1


@dataclass(frozen=True)
class Origins:
    """For each row and modelled column, its place in the table before, or -1 if it is new."""

    rows: NDArray
    columns: NDArray
    keeps_kind: NDArray


def _carried(problem: Problem, plan: ChainPlan, number: int, state: State | None, origins: Origins) -> Chain:
    """The same partitions of the rows and columns that remain. New ones are drawn given those."""
    if state is None:
        return Chain(number)
    rng = plan.rng(number, 0)
    is_old, is_seated = origins.columns >= 0, origins.rows >= 0
    views, hypers = state.views[origins.columns], problem.priors.location.copy()
    hypers[origins.keeps_kind] = state.hypers[origins.columns[origins.keeps_kind]]
    if is_old.any():
        nearest = problem.affinity[np.ix_(~is_old, is_old)].argmax(axis=1)
        views[~is_old] = views[is_old][nearest]
    clusters = [np.unique(old[origins.rows[is_seated]], return_inverse=True)[1] for old in state.clusters]
    result = State(views, np.array(clusters, np.uint8), state.row_alphas.copy(), state.column_alpha, hypers)
    result.drop_empty_views()
    sampler = Sampler(problem.table, problem.priors)
    order = np.append(np.flatnonzero(is_seated), rng.permutation(np.flatnonzero(~is_seated)))
    sampler.seat(result, order, rng)
    sampler.move_columns(result, rng, np.flatnonzero(~is_old))
    sampler.move_hypers(result, rng)
    return Chain(number, result)


def carry_chains(
    problem: Problem, plan: ChainPlan, chains: list[Chain], origins: Origins, changed_share: float
) -> list[Chain]:
    """Chains on the new table, with none of their history.

    They make the share of their earlier sweeps that the table has changed by. They then double those sweeps
    for as long as the log score clearly rises.
    """
    shared, cap = share(problem), auto_cap(problem.table)
    jobs = [(shared, plan, chain.number, chain.state, origins) for chain in chains]
    chains = fan_out(_carried, jobs, stage="Updating")
    more = math.ceil(max(_LEAST_SWEEPS, changed_share * min(plan.earlier_sweeps, cap)))
    while True:
        chains = run_chains(problem, plan, chains, [more] * len(chains))
        more = chains[0].n_sweeps
        rises = np.array([each.log_scores[-1] - each.log_scores[more // 2 - 1] for each in chains])
        least = rises.mean() - 2 * rises.std() / np.sqrt(len(rises))
        if 2 * more > cap or least < _NEGLIGIBLE_RISE * problem.table.n_rows:
            return chains
