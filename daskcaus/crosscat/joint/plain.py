"""The paper's posterior predictive distribution, as a `JointModel`."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.column import Column
from .mixture import Mixture, RowPosterior
from .model import JointModel, Rows


class PlainPosterior(JointModel):
    def __init__(self, columns: list[Column], mixture: Mixture) -> None:
        self.columns = columns
        self.mixture = mixture
        self.table = mixture.table
        self.rows_per_block = mixture.rows_per_block

    def prepare(self, positions: NDArray | None = None) -> None:
        for column in range(len(self.columns)):
            self.mixture.column(column)

    def grid(self, column: int) -> NDArray:
        return self.mixture.curves(column)[0]

    def cells(self, numbers: NDArray) -> NDArray:
        """The modelled values."""
        by_column = [column.modelled(x) for column, x in zip(self.columns, numbers.T, strict=True)]
        return np.array(by_column, np.float32).T

    def placed(self, rows: Rows) -> RowPosterior:
        return RowPosterior(self.mixture, self.cells(rows.numbers), rows.positions)

    def curves(self, rows: Rows, wanted: NDArray) -> dict[int, NDArray]:
        placed = self.placed(rows)
        asked = np.flatnonzero(wanted.any(axis=0)).tolist()
        return {column: placed.curves(column, np.flatnonzero(wanted[:, column])) for column in asked}

    def log_density(self, rows: Rows) -> NDArray:
        return self.placed(rows).log_density()

    def cell_log_densities(self, rows: Rows) -> NDArray:
        placed = self.placed(rows)
        return np.column_stack([placed.cell_log_densities(column) for column in range(len(self.columns))])

    def log_slopes(self, numbers: NDArray) -> NDArray:
        cells = self.cells(numbers).astype(float)
        slopes = [column.log_slope(x) for column, x in zip(self.columns, cells.T, strict=True)]
        return np.where(np.isnan(cells), 0, np.transpose(slopes))

    def sample(self, numbers: NDArray, which: NDArray, rng: Generator) -> NDArray:
        drawn = self.placed(Rows(numbers)).draw(which, rng)
        for column, x in zip(self.columns, drawn.T, strict=True):
            if not column.has_levels:
                x[:] = column.numbers(column.as_cells(column.rounded(x)))
        return np.where(np.isnan(numbers[which]), drawn, numbers[which])

    def posterior_draw(self, rng: Generator) -> JointModel:
        state = self.mixture.states[rng.integers(len(self.mixture.states))]
        return PlainPosterior(self.columns, Mixture(self.table, [state]))

    def mutual_information(self, first: int, second: int) -> float:
        return self.mixture.mutual_information(first, second)
