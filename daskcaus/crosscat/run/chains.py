"""One chain's history, the task that extends it, and its form as plain arrays."""

import math
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..sampler.moves import Sampler
from ..sampler.state import State
from ..sampler.sweep import Problem, start, sweep

_VIEWS_KEPT = 128
# A long table keeps fewer samples, since each holds a byte per row and view.
_ROWS_KEPT = 20_000_000
_FIRST_CHECK, _GROWTH_BETWEEN_CHECKS = 14, 1.4
_CELLS_MEASURED, _LEAST_ROWS_MEASURED = 100_000, 1000


@dataclass(frozen=True)
class ChainPlan:
    """What decides a chain's course and which of its sweeps are kept.

    `earlier_sweeps` were made before the table's last update, after which sweeps count from 1 again.
    """

    seed: int
    init: str
    burn_in: float
    samples_per_chain: int
    together: list[list[int]] = field(default_factory=list)
    apart: list[list[int]] = field(default_factory=list)
    earlier_sweeps: int = 0

    def rng(self, chain: int, sweep_number: int) -> np.random.Generator:
        """Each sweep of each chain has its own stream, so no generator needs to be carried between tasks."""
        key = (chain, sweep_number, self.earlier_sweeps) if self.earlier_sweeps else (chain, sweep_number)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def n_burnt(self, n_sweeps: int) -> int:
        return int(n_sweeps * self.burn_in)

    def thinned(self, by_sweep: dict[int, Any], n_sweeps: int, most: int) -> dict[int, Any]:
        """Up to `most` evenly spaced sweeps after burn-in. What is dropped no longer run would keep."""
        burnt = self.n_burnt(n_sweeps)
        stride = 1 << ((n_sweeps - burnt - 1) // most).bit_length()
        return {number: kept for number, kept in by_sweep.items() if number > burnt and number % stride == 0}


@dataclass
class Chain:
    """A chain after ``len(log_scores)`` sweeps. `views` and `samples` are thinned, by sweep, from 1.

    `gains` says how well the present state predicts each column in left-out rows. `past_gains` holds their
    sum at each check.
    """

    number: int
    state: State | None = None
    log_scores: list[float] = field(default_factory=list)
    views: dict[int, NDArray] = field(default_factory=dict)
    samples: dict[int, State] = field(default_factory=dict)
    gains: NDArray = field(default_factory=lambda: np.zeros(0))
    past_gains: dict[int, float] = field(default_factory=dict)

    @property
    def n_sweeps(self) -> int:
        return len(self.log_scores)

    def without_history(self) -> "Chain":
        """All that a worker needs to go on."""
        return replace(self, views={}, samples={})

    def after(self, earlier: "Chain", plan: ChainPlan) -> "Chain":
        """With the history that `without_history` left behind."""
        joined = replace(self, views=earlier.views | self.views, samples=earlier.samples | self.samples)
        joined.thin(plan)
        return joined

    def thin(self, plan: ChainPlan) -> None:
        self.views = plan.thinned(self.views, self.n_sweeps, _VIEWS_KEPT)
        self.samples = plan.thinned(self.samples, self.n_sweeps, plan.samples_per_chain)

    def kept_views(self) -> NDArray:
        """The columns' views after burn-in, of shape (sweeps kept, columns), ending with the last sweep."""
        assert self.state is not None
        return np.array(list((self.views | {self.n_sweeps: self.state.views}).values()))


def samples_per_chain(wanted: int, n_rows: int, n_chains: int) -> int:
    return max(1, min(wanted, _ROWS_KEPT // n_rows // n_chains))


def next_check(n_sweeps: int) -> int:
    """The first sweep after `n_sweeps` at which chains are judged: 14, 20, 28, 40 and so on."""
    check = _FIRST_CHECK
    while check <= n_sweeps:
        check = math.ceil(check * _GROWTH_BETWEEN_CHECKS)
    return check


def n_rows_measured(n_rows: int, n_columns: int) -> int:
    return min(n_rows, max(_LEAST_ROWS_MEASURED, _CELLS_MEASURED // n_columns))


class Countdown:
    """The time that is left. It travels as a duration, since two machines' clocks need not agree."""

    def __init__(self, seconds: float = np.inf) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds(self) -> float:
        return self._end - time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Countdown, (self.seconds,)


def advance(
    problem: Problem, plan: ChainPlan, chain: Chain, target: int, seconds: float, left: Countdown
) -> Chain:
    """Sweep until the chain has made `target` sweeps, `seconds` have passed, or no time is `left`.

    Only the first chain is started after that, so that there is always an answer.
    """
    if left.seconds <= 0 and (chain.n_sweeps or chain.number):
        return chain
    turn = Countdown(min(left.seconds, seconds))
    chain = deepcopy(chain)  # A task may run twice, so it leaves its arguments as they are.
    state = chain.state = chain.state or start(problem, plan.init, plan.rng(chain.number, 0))
    sampler = Sampler(problem.table, problem.priors)
    while True:
        number = chain.n_sweeps + 1
        rng = plan.rng(chain.number, number)
        chain.log_scores.append(sweep(problem, sampler, state, rng))
        chain.views[number], chain.samples[number] = state.views.astype(np.int16), deepcopy(state)
        chain.thin(plan)
        is_check, is_last = next_check(number - 1) == number, number >= target or turn.seconds <= 0
        if is_check or is_last:
            chain.gains = sampler.gains(state, n_rows_measured(*problem.table.by_row.shape), rng)
        if is_check:
            chain.past_gains[number] = float(chain.gains.sum())
        if is_last:
            return chain


def pack_chains(chains: list[Chain]) -> dict[str, NDArray]:
    """For checkpoints and saved models, so the arrays' names are the file format.

    Ragged parts are concatenated. Each started chain's samples are followed by its present state.
    """
    started = [chain for chain in chains if chain.state is not None]
    states = [state for chain in started for state in [*chain.samples.values(), chain.state] if state]
    views = [views for chain in started for views in chain.views.values()]
    return {
        "chain_lengths": np.array(
            [(chain.n_sweeps, len(chain.views), len(chain.samples)) for chain in chains]
        ),
        "log_scores": np.concatenate([chain.log_scores for chain in started]),
        "gains": np.array([chain.gains for chain in started]),
        "past_gains": np.array(
            [(chain.number, *entry) for chain in started for entry in chain.past_gains.items()], float
        ).reshape(-1, 3),
        "trace_sweeps": np.array([sweep for chain in started for sweep in chain.views], np.int64),
        "trace_views": np.array(views, np.int16).reshape(len(views), len(states[0].views)),
        "sweeps": np.array([sweep for chain in started for sweep in [*chain.samples, chain.n_sweeps]]),
        "views": np.array([state.views for state in states]),
        "clusters": np.concatenate([state.clusters for state in states]),
        "row_alphas": np.concatenate([state.row_alphas for state in states]),
        "column_alphas": np.array([state.column_alpha for state in states]),
        "hypers": np.array([state.hypers for state in states]),
    }


def unpack_chains(arrays: Mapping[str, NDArray]) -> list[Chain]:
    cuts = np.cumsum(arrays["views"].max(axis=1) + 1)[:-1]
    by_view = np.split(arrays["clusters"], cuts), np.split(arrays["row_alphas"], cuts)
    states = map(State, arrays["views"], *by_view, arrays["column_alphas"].tolist(), arrays["hypers"])
    samples = zip(arrays["sweeps"].tolist(), states, strict=True)
    views = zip(arrays["trace_sweeps"].tolist(), arrays["trace_views"], strict=True)
    scores, gains, chains = iter(arrays["log_scores"].tolist()), iter(arrays["gains"]), []
    for number, (n_sweeps, n_views, n_samples) in enumerate(arrays["chain_lengths"]):
        chains.append(chain := Chain(number))
        if n_sweeps:
            chain.log_scores = [next(scores) for _ in range(n_sweeps)]
            chain.views = dict(next(views) for _ in range(n_views))
            chain.samples = dict(next(samples) for _ in range(n_samples))
            chain.state, chain.gains = next(samples)[1], next(gains)
    for number, after, gain in arrays["past_gains"].tolist():
        chains[int(number)].past_gains[int(after)] = gain
    return chains
