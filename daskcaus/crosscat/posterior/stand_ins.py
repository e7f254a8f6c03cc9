"""Rows that can stand in for the real ones. Each is drawn from the clusters that some fitted row is in.

The posterior would draw a row's cluster in each view by itself, and so lose every link between views.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.encoding import Schema
from .marginals import Marginal
from .mixture import Mixture, clipped_log_weights
from .orderings import Ordering, find_orderings

_MOST_REPAIRS = 8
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
        self._marginals = {
            place: Marginal.of(mixture, place, column, self._real[:, place])
            for place, column in enumerate(self._columns)
            if not column.has_levels
        }

    @cached_property
    def _orderings(self) -> list[Ordering]:
        places = np.array(list(self._marginals), int)
        is_date = np.array([self._columns[place].type == "date" for place in places], bool)
        return find_orderings(self._real, places[is_date]) + find_orderings(self._real, places[~is_date])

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

    def _draw(self, place: int, samples: NDArray, rows: NDArray, rng: Generator) -> NDArray:
        draws = self._mixture.column(place).predictive.draw(self._clusters(place, samples, rows), rng)
        return self._marginals[place].numbers(draws, rng) if place in self._marginals else draws

    def draw(self, n: int, weights: NDArray, fixed: NDArray, blanks: bool, rng: Generator) -> NDArray:
        """Up to `n` rows that hold the numbers in `fixed`. Copies and impossible rows are left out."""
        samples, rows = np.unravel_index(rng.choice(weights.size, n, p=weights.ravel()), weights.shape)
        is_free, result = np.isnan(fixed), np.tile(fixed, (n, 1))
        for place in np.flatnonzero(is_free).tolist():
            result[:, place] = self._draw(place, samples, rows, rng)
        if blanks:
            result[np.isnan(self._real[rows]) & is_free] = np.nan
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
            best[place] = self._marginals[place].cells[end] if np.isnan(fixed[place]) else fixed[place]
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
                marginal, tied, again = self._marginals[place], broken[is_tied], broken[~is_tied]
                values = numbers[tied, other]
                fits = (marginal.cells[0] <= values) & (values <= marginal.cells[-1])
                numbers[tied, place] = np.where(
                    fits, self._columns[place].nearest(values), numbers[tied, place]
                )
                numbers[again, place] = self._draw(place, samples[again], rows[again], rng)
