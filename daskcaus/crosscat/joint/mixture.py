"""The posterior predictive distribution: every cluster of every view of every sample, side by side.

Arrays run over clusters or samples first and over rows last, so that all samples are handled at once.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_softmax

from ..sampler.state import State
from ..schema.table import EncodedTable
from .model import choose, information_of
from .predictive import Predictive, grid_for, predictive

_VALUES_PER_BLOCK = 2_000_000
_NEGLIGIBLE_WEIGHT = 1e-9


class ColumnModel(NamedTuple):
    """One column in all samples. `clusters` lists its clusters' places in the mixture, sample by sample."""

    views: NDArray  # per sample, the place of the column's view among all views
    starts: NDArray  # per sample, where its clusters begin in `clusters`
    sizes: NDArray
    clusters: NDArray
    predictive: Predictive


def _log_sums(log_values: NDArray, starts: NDArray) -> NDArray:
    """The log of the sum over each run of rows."""
    result = np.empty((len(starts), log_values.shape[1]))
    for place, run in enumerate(np.split(log_values, starts[1:])):
        highest = run.max(axis=0)
        result[place] = np.log(np.exp(run - highest).sum(axis=0)) + highest
    return result


def clipped_log_weights(log_evidence: NDArray) -> NDArray:
    """Normalised log weights of the samples for each row, given how well each explains the row.

    Left alone, a wide row would give one sample all the weight. They are clipped, less so with more samples.
    """
    reach = np.log(len(log_evidence)) / 4
    clipped = np.clip(log_evidence - np.median(log_evidence, axis=0), -reach, reach)
    return log_softmax(clipped, axis=0)


class Mixture:
    def __init__(self, table: EncodedTable, states: list[State]) -> None:
        self.table, self.states = table, states
        self.clusterings = [clusters for state in states for clusters in state.clusters]
        self.alphas = np.concatenate([state.row_alphas for state in states])
        # A new cluster, weighted by the view's concentration, follows those that have rows.
        counts = list(map(np.append, map(np.bincount, self.clusterings), self.alphas))
        self.weights, self.view_sizes = np.concatenate(counts), np.array([len(each) for each in counts])
        self.view_starts = np.cumsum(self.view_sizes) - self.view_sizes
        n_views = np.array([len(state.clusters) for state in states])
        self.sample_starts = np.cumsum(n_views) - n_views
        self._columns: dict[int, ColumnModel] = {}
        self._curves: dict[int, tuple[NDArray, NDArray]] = {}

    @property
    def rows_per_block(self) -> int:
        return max(16, _VALUES_PER_BLOCK // max(len(self.weights), 256))

    def column(self, column: int) -> ColumnModel:
        if column not in self._columns:
            views = self.sample_starts + [state.views[column] for state in self.states]
            sizes, hypers = self.view_sizes[views], np.array([state.hypers[column] for state in self.states])
            starts = np.cumsum(sizes) - sizes
            clusters = np.repeat(self.view_starts[views] - starts, sizes) + np.arange(sizes.sum())
            model = predictive(self.table, column, [self.clusterings[view] for view in views], sizes, hypers)
            self._columns[column] = ColumnModel(views, starts, sizes, clusters, model)
        return self._columns[column]

    def curves(self, column: int) -> tuple[NDArray, NDArray]:
        """The column's grid, and each of its clusters' curves on it."""
        if column not in self._curves:
            grid = grid_for(self.table, column)
            self._curves[column] = grid, self.column(column).predictive.curves(grid)
        return self._curves[column]

    def mixed_curves(self, column: int, weights: NDArray, x: NDArray, positions: NDArray | None) -> NDArray:
        """Each row's mixture of the column's clusters. The cells `x` of fitted rows are taken out of them."""
        model, (grid, curves) = self.column(column), self.curves(column)
        result = weights.T @ curves
        if positions is not None and len(seen := np.flatnonzero(~np.isnan(x))):
            values, codes = np.unique(x[seen], return_inverse=True)
            for start, view in zip(model.starts, model.views, strict=True):
                own = start + self.clusterings[view][positions[seen]].astype(int)
                matters = weights[own, seen] > _NEGLIGIBLE_WEIGHT
                rows, own = seen[matters], own[matters]
                # Equal cells of one cluster change it alike.
                pairs, which = np.unique(own * len(values) + codes[matters], return_inverse=True)
                clusters, taken = np.divmod(pairs, len(values))
                change = model.predictive.without(clusters, values[taken]).curves(grid) - curves[clusters]
                result[rows] += weights[own, rows][:, None] * change[which]
        return np.clip(result, 0, 1)

    def mutual_information(self, first: int, second: int) -> float:
        """In nats, averaged over the samples. Numbers are binned on their grids."""
        one, two = self.column(first), self.column(second)
        left = np.split(self._masses(first), one.starts[1:])
        right = np.split(self._masses(second), two.starts[1:])
        weights = np.split(self.weights[one.clusters], one.starts[1:])
        total = 0.0
        for sample in np.flatnonzero(one.views == two.views):  # In different views they are independent.
            weighted = left[sample].T * weights[sample] / weights[sample].sum()
            joint = np.diag(weighted.sum(axis=1)) if first == second else weighted @ right[sample]
            total += information_of(joint)
        return total / len(self.states)

    def _masses(self, column: int) -> NDArray:
        curves = self.curves(column)[1]
        if self.table.has_levels(column):
            return curves
        return np.maximum(np.diff(curves, axis=1, prepend=0, append=1), 0)


class RowPosterior:
    """Some rows, set against a mixture. Fitted ones, given by `positions`, are first taken out of it."""

    def __init__(self, mixture: Mixture, cells: NDArray, positions: NDArray | None = None) -> None:
        self.mixture, self.cells, self.is_fitted = mixture, cells.astype(float), positions is not None
        self._positions = positions
        weights = np.repeat(mixture.weights[:, None], len(cells), axis=1)
        if positions is not None:
            self._own = np.array([clusters[positions] for clusters in mixture.clusterings])
            weights[mixture.view_starts[:, None] + self._own, np.arange(len(cells))] -= 1
        with np.errstate(divide="ignore"):
            self._log_joint = np.log(weights)
        for column in np.flatnonzero(~np.isnan(cells).all(axis=0)).tolist():
            self._log_joint[mixture.column(column).clusters] += self._log_densities(column, slice(None))

    def _log_densities(self, column: int, rows: NDArray | slice) -> NDArray:
        """Of each cell in each of its column's clusters; zero for a missing cell."""
        model, x = self.mixture.column(column), self.cells[rows, column]
        missing = np.isnan(x)
        result = model.predictive.with_last_axis().log_density(np.where(missing, 0, x))
        if self.is_fitted:
            seen = np.flatnonzero(~missing)
            own = model.starts[:, None] + self._own[model.views][:, rows][:, seen]
            result[own, seen] = model.predictive.without(own, x[seen]).log_density(x[seen])
        result *= ~missing
        return result

    @cached_property
    def _log_views(self) -> NDArray:
        return _log_sums(self._log_joint, self.mixture.view_starts)

    @cached_property
    def _log_rows(self) -> NDArray:
        """Each row's log density in each sample."""
        normalisers = np.log(self.mixture.table.n_rows - self.is_fitted + self.mixture.alphas)
        return np.add.reduceat(self._log_views - normalisers[:, None], self.mixture.sample_starts)

    def log_density(self) -> NDArray:
        # The samples have seen a fitted row, and weighting them by 1 / p(row) undoes that.
        log_weights = clipped_log_weights(-self._log_rows * self.is_fitted)
        return _log_sums(self._log_rows + log_weights, np.zeros(1, int))[0]

    def _given_the_rest(self, column: int, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The log probabilities of a column's clusters and of its cells, given the other cells."""
        model = self.mixture.column(column)
        log_joint = self._log_joint[np.ix_(model.clusters, rows)]
        log_rest = self._log_views[np.ix_(model.views, rows)]
        log_cells = np.zeros_like(log_rest)
        if not np.isnan(self.cells[rows, column]).all():
            log_joint -= self._log_densities(column, rows)
            log_with, log_rest = log_rest, _log_sums(log_joint, model.starts)
            log_cells = log_with - log_rest
        log_joint -= np.repeat(log_rest, model.sizes, axis=0)
        log_samples = clipped_log_weights((0 if self.is_fitted else self._log_rows[:, rows]) - log_cells)
        log_joint += np.repeat(log_samples, model.sizes, axis=0)
        return log_joint, _log_sums(log_samples + log_cells, np.zeros(1, int))[0]

    def cell_log_densities(self, column: int) -> NDArray:
        """Of each cell given the rest of its row; NaN where it is missing."""
        result, rows = np.full(len(self.cells), np.nan), np.flatnonzero(~np.isnan(self.cells[:, column]))
        if len(rows):
            result[rows] = self._given_the_rest(column, rows)[1]
        return result

    def curves(self, column: int, rows: NDArray) -> NDArray:
        """The column's distribution on its grid in each of `rows`, ignoring its own cell."""
        weights = np.exp(self._given_the_rest(column, rows)[0])
        positions = None if self._positions is None else self._positions[rows]
        return self.mixture.mixed_curves(column, weights, self.cells[rows, column], positions)

    def memberships(self) -> NDArray:
        """The probability of each cluster of every view, for each row."""
        return np.exp(self._log_joint - np.repeat(self._log_views, self.mixture.view_sizes, axis=0))

    def draw(self, which: NDArray, rng: Generator) -> NDArray:
        """Draw a whole row given the cells of each of the rows in `which`."""
        mixture = self.mixture
        samples = choose(np.exp(clipped_log_weights(self._log_rows)).T, which, rng)
        # Each view of each row adds one to the running sum, so one search serves them all.
        running = np.cumsum(self.memberships().T)
        # Columns of one view must land in one cluster, so they share that view's uniform draw.
        uniforms = rng.random((max(len(state.clusters) for state in mixture.states), len(which)))
        result = np.empty((len(which), mixture.table.n_columns))
        for column in range(mixture.table.n_columns):
            model = mixture.column(column)
            views = model.views[samples]
            uniform = uniforms[views - mixture.sample_starts[samples], np.arange(len(which))]
            found = np.searchsorted(running, which * len(mixture.view_sizes) + views + uniform)
            within = found - which * len(mixture.weights) - mixture.view_starts[views]
            clusters = model.starts[samples] + np.clip(within, 0, mixture.view_sizes[views] - 1)
            result[:, column] = model.predictive.draw(clusters, rng)
        return result
