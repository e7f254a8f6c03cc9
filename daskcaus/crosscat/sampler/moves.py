"""The compiled moves, applied to a `State`."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.table import EncodedTable
from . import column_moves, row_moves
from .lanes import WIDTH
from .row_moves import LOAD, MEASURE, N_BLOCKS, SEAT, SPLIT_MERGE, UNSEAT, Scratch
from .state import UNSEATED, Priors, State

_SPLIT_MERGES = 2
_SPARE_VIEWS = 4
_FIRST_PAUSE = 2
_MOST_ROWS_TO_SPLIT = 2048


@lru_cache(maxsize=64)
def _growth_steps(n_rows: int) -> tuple[NDArray, NDArray]:
    """The steps that grow a partition from nothing, pausing to mix at each doubling; and their reversal."""
    pauses = [n_rows >> halvings for halvings in range(n_rows.bit_length(), 0, -1)]
    backward: list[tuple[int, int, int]] = []
    forward, seated = [(LOAD, 0, 0)], 0
    for pause in (pause for pause in pauses if pause >= _FIRST_PAUSE and (pause >= 8 or n_rows < 16)):
        attempts = [(SPLIT_MERGE, 0, pause)] * _SPLIT_MERGES
        splits = [*attempts, (LOAD, 0, pause)] if pause <= _MOST_ROWS_TO_SPLIT else []
        forward += [(SEAT, seated, pause), *splits, (SEAT, 0, pause)]
        backward = [(SEAT, pause, 0), *splits, (UNSEAT, pause, seated), *backward]
        seated = pause
    forward.append((SEAT, seated, n_rows))
    return np.array(forward), np.array([(LOAD, 0, n_rows), (UNSEAT, n_rows, seated), *backward])


class Sampler:
    """A table, its priors and the working memory of one thread. Every move leaves the posterior unchanged."""

    def __init__(self, table: EncodedTable, priors: Priors) -> None:
        self.table, self.priors = table, priors
        self._rows = np.arange(table.n_rows)
        self._work = Scratch.allocate(table.n_rows, table.n_columns, len(table.constants))
        self._sums = row_moves.aligned(N_BLOCKS * WIDTH * max(3, table.layout[:, 3].max()))
        self._held = np.zeros_like(priors.scale)

    def run_steps(
        self,
        steps: NDArray,
        columns: NDArray,
        hypers: NDArray,
        alpha: float,
        clusters: NDArray,
        order: NDArray,
        rng: Generator,
    ) -> float:
        table = self.table
        layout = table.layout[columns]
        return row_moves.run_steps(
            steps, table.by_row, layout, table.constants, hypers, alpha, clusters, order, self._work, rng
        )

    def _run_in_each_view(
        self, steps: list[tuple[int, int, int]], state: State, order: NDArray, rng: Generator
    ) -> None:
        program = np.array(steps)
        for view, clusters in enumerate(state.clusters):
            alpha = state.row_alphas[view]
            self.run_steps(program, state.columns_of(view), state.hypers, alpha, clusters, order, rng)

    def move_rows(
        self, state: State, rng: Generator, split_merges: int = _SPLIT_MERGES, gibbs: bool = True
    ) -> None:
        """In each view, try to split and merge clusters, then draw each row's cluster given the others."""
        n = self.table.n_rows
        steps = [(SPLIT_MERGE, 0, n)] * split_merges + [(LOAD, 0, n), (SEAT, 0, n)] * gibbs
        self._run_in_each_view(steps, state, self._rows, rng)

    def seat(self, state: State, order: NDArray, rng: Generator) -> None:
        """Extend a state that holds just the first rows of `order`, by seating each of the rest in turn."""
        n_views, n_seated = state.clusters.shape
        clusters = np.full((n_views, len(order)), UNSEATED, np.uint8)
        clusters[:, order[:n_seated]] = state.clusters
        state.clusters = clusters
        self._run_in_each_view([(LOAD, 0, n_seated), (SEAT, n_seated, len(order))], state, order, rng)

    def grow(
        self, columns: NDArray, hypers: NDArray, alpha: float, order: NDArray, rng: Generator
    ) -> tuple[NDArray, float]:
        """Propose a partition of the rows for some columns, by annealed importance sampling over the rows.

        The weight, whose log is returned too, is an unbiased estimate of the columns' marginal likelihood.
        """
        clusters = np.full(len(order), UNSEATED, np.uint8)
        steps = _growth_steps(len(order))[0]
        return clusters, self.run_steps(steps, columns, hypers, alpha, clusters, order, rng)

    def shrink(self, state: State, columns: NDArray, order: NDArray, rng: Generator) -> float:
        """The log weight of a path, drawn backwards, by which `grow` could reach these columns' view."""
        view = state.views[columns[0]]
        steps = _growth_steps(len(order))[1]
        clusters = state.clusters[view].copy()
        return self.run_steps(steps, columns, state.hypers, state.row_alphas[view], clusters, order, rng)

    def gains(self, state: State, n_rows: int, rng: Generator) -> NDArray:
        """How much the rest of its view helps to predict each column, in nats over `n_rows` left-out rows."""
        self._work.gains[:] = 0
        steps = [(LOAD, 0, self.table.n_rows), (MEASURE, 0, n_rows)]
        self._run_in_each_view(steps, state, rng.permutation(self.table.n_rows), rng)
        return self._work.gains.copy()

    def move_columns(self, state: State, rng: Generator, columns: NDArray | slice = slice(None)) -> None:
        """Draw the view of each column, or each of `columns`, given the others."""
        table, done = self.table, 0
        layout = table.layout[columns]
        while done < len(layout):
            n_blocks = np.append(_n_blocks(state.clusters), np.zeros(_SPARE_VIEWS, np.int64))
            spare = np.zeros((_SPARE_VIEWS, table.n_rows), np.uint8)
            state.add_views(spare, self.priors.rows.draw(_SPARE_VIEWS, rng))
            sizes = np.bincount(state.views, minlength=len(state.clusters))
            done = column_moves.reassign_columns(
                *(done, table.by_column, layout, table.constants, state.hypers, state.views, sizes),
                *(state.clusters, n_blocks, state.row_alphas, state.column_alpha, self._sums, rng),
            )
            state.drop_empty_views()

    def _update_hypers(
        self, state: State, layout: NDArray, views: NDArray, scale: NDArray, rng: Generator
    ) -> float:
        return column_moves.update_hypers(
            *(self.table.by_column, layout, self.table.constants, state.hypers, self.priors.location, scale),
            *(views, state.clusters, _n_blocks(state.clusters), self._sums, rng),
        )

    def move_hypers(self, state: State, rng: Generator) -> float:
        """Update every hyperparameter, and give the log score of the new state."""
        likelihood = self._update_hypers(state, self.table.layout, state.views, self.priors.scale, rng)
        n_clusters = state.clusters.max(axis=1).astype(int) + 1
        state.row_alphas = self.priors.rows.draw_given(n_clusters, self.table.n_rows, rng)
        n_views = np.array([len(state.clusters)])
        state.column_alpha = float(self.priors.columns.draw_given(n_views, self.table.n_columns, rng)[0])
        return likelihood + self.log_prior(state)

    def log_likelihood(self, state: State, columns: NDArray, view: int, rng: Generator) -> float:
        """Of some columns, were they in `view`; like the weights of `grow`, without counts' factorials."""
        views = np.full(self.table.n_columns, view)
        return self._update_hypers(state, self.table.layout[columns], views, self._held, rng)

    def log_prior(self, state: State) -> float:
        """The rest of the log score, beside `log_likelihood`: the priors, and the counts' factorials."""
        priors = self.priors
        views = priors.columns.log_joint(state.column_alpha, np.bincount(state.views))
        clusters = sum(map(priors.rows.log_joint, state.row_alphas, map(np.bincount, state.clusters)))
        return views + clusters + priors.log_density(state.hypers) - self.table.log_factorials


def _n_blocks(clusters: NDArray) -> NDArray:
    return clusters.max(axis=1).astype(np.int64) // WIDTH + 1
