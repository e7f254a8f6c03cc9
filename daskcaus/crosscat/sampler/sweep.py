"""One sweep of all the moves, and the start of a chain from a growing subsample of rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.table import EncodedTable
from .affinity import column_affinity
from .constraints import ColumnLists, Constraints, move_blocks
from .first_views import scattered_views
from .moves import Sampler
from .state import Priors, State
from .view_moves import split_or_merge_views

STARTS = ("scattered", "together", "apart")
# Views that were chosen from all rows are not worth scrambling on very few. Any others are.
_FIRST_ROWS, _FIRST_ROWS_IF_SCATTERED = 64, 256
_SWEEPS_PER_DOUBLING, _LEAST_DOUBLINGS = 4, 3
_ROWS_FOR_FULL_EFFORT = 512


@dataclass(frozen=True)
class Problem:
    """What all chains share."""

    table: EncodedTable
    priors: Priors
    affinity: NDArray
    constraints: Constraints = field(default_factory=Constraints)

    @classmethod
    def of(cls, table: EncodedTable, together: ColumnLists = (), apart: ColumnLists = ()) -> "Problem":
        return cls(table, Priors.default(table), column_affinity(table), Constraints.of(together, apart))


def sweep(problem: Problem, sampler: Sampler, state: State, rng: Generator, effort: float = 0.25) -> float:
    """Apply every kind of move to `state`, and give its new log score.

    `effort` is the chance of trying a view move that redraws its partitions, which costs several sweeps.
    """
    sampler.move_rows(state, rng)
    constraints = problem.constraints
    sampler.move_columns(state, rng, constraints.free_columns(len(state.views)))
    move_blocks(sampler, state, constraints, rng)
    split_or_merge_views(sampler, state, problem.affinity, False, rng, constraints)
    if rng.random() < effort:
        split_or_merge_views(sampler, state, problem.affinity, True, rng, constraints)
    return sampler.move_hypers(state, rng)


def start(problem: Problem, how: str, rng: Generator) -> State:
    """A first state, from sweeps on a random subsample of the rows that doubles until it is the whole table.

    With few rows, columns and clusters still move freely; each doubling then refines what is there.
    """
    table = problem.table
    order = rng.permutation(table.n_rows)
    views = problem.constraints.imposed_on(_first_views(problem, how, rng))
    n_views = views.max() + 1
    no_rows = np.empty((n_views, 0), np.uint8)
    state = State(views, no_rows, np.ones(n_views), 1.0, problem.priors.location.copy())
    sizes = [table.n_rows >> halvings for halvings in range(table.n_rows.bit_length(), 0, -1)]
    most = _FIRST_ROWS_IF_SCATTERED if how == "scattered" else _FIRST_ROWS
    least = np.clip(table.n_rows >> _LEAST_DOUBLINGS, _FIRST_ROWS, most)
    for size in (size for size in sizes if size >= least):
        sampler = Sampler(table.take(order[:size]), problem.priors)
        sampler.seat(state, np.arange(size), rng)
        effort = min(1, _ROWS_FOR_FULL_EFFORT / size)
        for _ in range(max(1, round(_SWEEPS_PER_DOUBLING * effort**0.5))):
            sweep(problem, sampler, state, rng, effort)
    Sampler(table, problem.priors).seat(state, order, rng)
    return state


def _first_views(problem: Problem, how: str, rng: Generator) -> NDArray:
    n_columns = problem.table.n_columns
    if how == "together":
        return np.zeros(n_columns, np.int64)
    if how == "apart":
        return np.arange(n_columns)
    return scattered_views(problem.affinity, rng)
