"""Moving drawn numbers onto the values that their column really takes, in its own proportions."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.column import Column
from ..schema.table import COUNT
from .mixture import Mixture

# A value that fewer rows hold is somebody's own, and is blurred into its neighbours.
_LEAST_SHARED = 3
_MOST_PLACES = 15


@dataclass(frozen=True)
class Marginal:
    """Matches a draw's rank among the model's draws to the same rank among the column's cells.

    That keeps ranges, codes, zeros and heaps at round numbers. `steps` says how round each sorted cell is,
    or is zero where that is unknown.
    """

    grid: NDArray
    shares_below: NDArray
    is_count: bool
    cells: NDArray
    is_shared: NDArray
    steps: NDArray

    @classmethod
    def of(cls, mixture: Mixture, place: int, column: Column, numbers: NDArray) -> "Marginal":
        """`numbers` are the column's cells, in its own units."""
        model, (grid, curves) = mixture.column(place), mixture.curves(place)
        is_known = ~np.isnan(mixture.table.by_column[place])
        sizes = np.concatenate(
            [
                np.bincount(mixture.clusterings[view][is_known], minlength=size)
                for view, size in zip(model.views, model.sizes, strict=True)
            ]
        )
        is_count = mixture.table.kinds[place] == COUNT
        cells = np.sort(np.clip(numbers[is_known], *column.limits))
        _, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
        is_shared = (counts[which] >= _LEAST_SHARED) | bool(column.usual_values)
        below = sizes @ curves / sizes.sum()
        if is_count:  # A count of zero spreads over the step below it.
            grid, below = np.append(-1, grid), np.append(0, below)
        return cls(grid, below, is_count, cells, is_shared, _steps(cells, column))

    def numbers(self, draws: NDArray, rng: Generator) -> NDArray:
        """From modelled values to the column's units."""
        draws = draws - rng.random(len(draws)) * self.is_count
        ranks = np.interp(draws, self.grid, self.shares_below) * len(self.cells)
        nearest = np.minimum(ranks.astype(int), len(self.cells) - 1)
        # The outermost cells are reached only in the limit, or every wild draw would repeat them.
        between = np.interp(ranks, np.linspace(0, len(self.cells), len(self.cells)), self.cells)
        steps = self.steps[nearest]
        rounded = np.round(between / np.where(steps, steps, 1)) * steps
        blurred = np.clip(np.where(steps, rounded, between), self.cells[0], self.cells[-1])
        return np.where(self.is_shared[nearest], self.cells[nearest], blurred)


def _steps(cells: NDArray, column: Column) -> NDArray:
    """The largest power of ten that divides each cell, or five times it; or else the step of all cells."""
    if column.decimals is None or (column.type == "date" and column.decimals):
        return np.zeros(len(cells))
    units = np.round(cells * 10.0**column.decimals)
    if np.abs(units).max() >= 2**53:
        return np.zeros(len(cells))
    whole = units.astype(np.int64)
    steps = np.full(len(cells), max(np.gcd.reduce(whole), 1))
    for step in () if column.type == "date" else np.outer(10 ** np.arange(_MOST_PLACES), [5, 10]).ravel():
        # A cell keeps two digits at least, so that blurring it moves it by a twentieth at most.
        is_round = (whole % step == 0) & (np.abs(whole) >= 10 * step) & (step % steps.min() == 0)
        steps[is_round] = step
    return steps / 10.0**column.decimals
