"""Rows that can stand in for the real ones. Each is drawn from the clusters that some fitted row is in.

The posterior would draw a row's cluster in each view by itself, and so lose every link between views.
"""

from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.encoding import Schema
from .gaps import Gaps
from .leans import Lean, Rows, most_related
from .marginals import LevelMarginal, RankMarginal
from .mixture import Mixture, clipped_log_weights
from .orderings import Ordering, find_orderings

_MOST_REPAIRS, _MOST_ROWS_LEARNED, _ROWS_PER_BLOCK = 8, 5000, 10_000
# With more copies than this, the table has so few possible rows that a copy singles nobody out.
_MOST_COPIES = 0.05


def own_numbers(schema: Schema, frame: pd.DataFrame, cells: NDArray) -> NDArray:
    """The modelled columns in their own units, with a level as its number."""
    result = cells.astype(float)
    for place, column in enumerate(schema.modelled):
        if not column.has_levels and column.name in frame:
            result[:, place] = column.numbers(frame[column.name])
    return result


def row_hashes(numbers: NDArray) -> NDArray:
    return pd.util.hash_pandas_object(pd.DataFrame(numbers.round(9) + 0.0), index=False).to_numpy()


class StandIns:
    """Draws are in the units of `own_numbers`."""

    def __init__(self, schema: Schema, frame: pd.DataFrame, mixture: Mixture) -> None:
        self._mixture, self._columns = mixture, schema.modelled
        self._real = own_numbers(schema, frame, mixture.table.by_row)
        self._marginals = list(map(self._marginal, range(len(self._columns))))
        self._ranks = {
            place: each
            for place, each in enumerate(self._marginals)
            if isinstance(each, RankMarginal) and not self._columns[place].has_levels
        }

    def _marginal(self, place: int) -> LevelMarginal | RankMarginal:
        mixture, known = self._mixture, np.flatnonzero(~np.isnan(self._mixture.table.by_column[place]))
        cells, clusters = self._real[known, place], self._clusters(place, np.c_[: len(mixture.states)], known)
        if mixture.table.has_order(place):
            return RankMarginal(mixture, place, self._columns[place], cells, clusters)
        return LevelMarginal(mixture, place, cells, clusters)

    @cached_property
    def _orderings(self) -> list[Ordering]:
        places = np.array(list(self._ranks), int)
        is_date = np.array([self._columns[place].type == "date" for place in places], bool)
        return find_orderings(self._real, places[is_date]) + find_orderings(self._real, places[~is_date])

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self._real)

    @cached_property
    def _related(self) -> NDArray:
        return most_related(self._mixture.table)

    def leans(self, is_free: NDArray) -> list[Lean]:
        """How to draw the free columns, in order: those with an order first. The others are given."""
        rng, is_known = np.random.default_rng(0), ~is_free
        rows = rng.permutation(len(self._real))[:_MOST_ROWS_LEARNED]
        samples, leans = rng.integers(len(self._mixture.states), size=len(rows)), []
        real = Rows(self._marginals, self._real[rows], lambda place: self._clusters(place, samples, rows))
        for place in sorted(
            np.flatnonzero(is_free).tolist(), key=lambda at: isinstance(self._marginals[at], LevelMarginal)
        ):
            related = self._related[place]
            leans.append(Lean.learned(real, place, related, related[is_known[related]], rng))
            is_known[place] = True
        return leans

    @cached_property
    def _real_hashes(self) -> NDArray:
        return row_hashes(self._real)

    def _clusters(self, place: int, samples: NDArray, rows: NDArray) -> NDArray:
        model = self._mixture.column(place)
        return model.starts[samples] + self._seats[model.views[samples], rows]

    @cached_property
    def _seats(self) -> NDArray:
        return np.array(self._mixture.clusterings)

    def template_weights(self, given: NDArray) -> NDArray:
        """For each sample and fitted row, how well its clusters explain the `given` modelled values."""
        log_weights = np.zeros((len(self._mixture.states), len(self._real)))
        for place in np.flatnonzero(~np.isnan(given)).tolist():
            model = self._mixture.column(place)
            densities = model.predictive.with_last_axis().log_density(given[[place]].astype(float))[:, 0]
            log_weights += densities[model.starts[:, None] + self._seats[model.views]]
        highest = log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights - highest)
        totals = weights.sum(axis=1, keepdims=True)
        return weights / totals * np.exp(clipped_log_weights(np.log(totals) + highest))

    def draw(
        self, n: int, weights: NDArray, leans: list[Lean], fixed: NDArray, blanks: bool, rng: Generator
    ) -> NDArray:
        """Up to `n` rows that hold the numbers in `fixed`. Copies and impossible rows are left out."""
        samples, rows = np.unravel_index(rng.choice(weights.size, n, p=weights.ravel()), weights.shape)
        is_free, result = np.isnan(fixed), np.tile(fixed, (n, 1))
        for block in (slice(start, start + _ROWS_PER_BLOCK) for start in range(0, n, _ROWS_PER_BLOCK)):
            drawn = Rows(
                self._marginals,
                result[block],
                partial(self._clusters, samples=samples[block], rows=rows[block]),
            )
            for lean in leans:
                lean.draw(drawn, rng)
        if blanks:
            result[self._gaps.draw(result, is_free, rng)] = np.nan
        orderings = [each for each in self._orderings if self._can_hold(each, fixed)]
        for _ in range(_MOST_REPAIRS):
            for ordering in orderings:
                self._repair(result, ordering, is_free, samples, rows, rng)
        for ordering in orderings:
            result = result[~ordering.is_broken(result)]
        is_copy = np.isin(row_hashes(result), self._real_hashes)
        return result[~is_copy] if is_copy.sum() <= max(_MOST_COPIES * n, 1) and is_free.any() else result

    def _can_hold(self, ordering: Ordering, fixed: NDArray) -> bool:
        """What is given comes first, even if no row of the table is like it."""
        best, (lesser, greater, _) = fixed.copy(), ordering
        for place, end in ((lesser, 0), (greater, -1)):
            best[place] = self._ranks[place].cells[end] if np.isnan(fixed[place]) else fixed[place]
        return not ordering.is_broken(best[None])[0]

    def _repair(
        self,
        numbers: NDArray,
        ordering: Ordering,
        is_free: NDArray,
        samples: NDArray,
        rows: NDArray,
        rng: Generator,
    ) -> None:
        """Draw both cells again or, as far as the real rows have too few ties yet, make them equal."""
        broken = np.flatnonzero(ordering.is_broken(numbers))
        if not len(broken):
            return
        pair = [ordering.lesser, ordering.greater]
        lacking = ordering.tie_share * len(numbers) - np.sum(numbers[:, pair[0]] == numbers[:, pair[1]])
        is_tied = rng.random(len(broken)) < lacking / len(broken)
        for place, other in (pair, pair[::-1]):
            if is_free[place]:
                marginal, tied, again = self._ranks[place], broken[is_tied], broken[~is_tied]
                values = numbers[tied, other]
                fits = (marginal.cells[0] <= values) & (values <= marginal.cells[-1])
                numbers[tied, place] = np.where(
                    fits, self._columns[place].nearest(values), numbers[tied, place]
                )
                numbers[again, place] = marginal.draw(
                    self._clusters(place, samples[again], rows[again]), 0, rng
                )
