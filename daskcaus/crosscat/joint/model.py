"""What a joint distribution offers. Every query about cells is a view of these few methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..schema.column import Column
from ..schema.table import EncodedTable
from .rules import Rule


class Rows(NamedTuple):
    """Cells in their columns' own units, with a level as its number and NaN for a blank.

    Fitted rows have their `positions` in the table. The model never predicts a cell from its own value.
    """

    numbers: NDArray
    positions: NDArray | None = None

    def take(self, which: NDArray | slice) -> "Rows":
        return Rows(self.numbers[which], None if self.positions is None else self.positions[which])


class JointModel(ABC):
    """A *curve* gives each level's probability, or else the cumulative one at each point of the `grid`."""

    columns: list[Column]
    table: EncodedTable
    rows_per_block: int
    rules: Sequence[Rule] = ()
    # The chance that a sound new row breaks one of the rules.
    breach_rate = 0.0
    # Intervals of whole values can't cover exactly. They cover at least what they say, or that on average.
    covers_on_average = False

    @abstractmethod
    def prepare(self, positions: NDArray | None = None) -> None:
        """Work out what all tasks will need, also to score the cells of these fitted rows."""

    @abstractmethod
    def grid(self, column: int) -> NDArray:
        """Every level's number, or ascending points on the column's modelled scale."""

    @abstractmethod
    def curves(self, rows: Rows, wanted: NDArray) -> dict[int, NDArray]:
        """By column, a curve for each cell that is `wanted`, given the cells of its row that are not."""

    def possible(self, column: int, values: NDArray, numbers: NDArray) -> NDArray:
        """The nearest values that a column can hold in each of the rows."""
        return values

    @abstractmethod
    def log_density(self, rows: Rows) -> NDArray:
        """Of each row's known cells, on the model's own scale."""

    @abstractmethod
    def cell_log_densities(self, rows: Rows) -> NDArray:
        """Of each cell given the rest of its row, on the model's own scale; NaN for a blank."""

    @abstractmethod
    def log_slopes(self, numbers: NDArray) -> NDArray:
        """For each cell, what turns a log density on the model's scale into one in the column's units."""

    @abstractmethod
    def sample(self, numbers: NDArray, which: NDArray, rng: Generator) -> NDArray:
        """The rows ``numbers[which]``, each with its blanks drawn jointly given its known cells."""

    @abstractmethod
    def posterior_draw(self, rng: Generator) -> "JointModel":
        """The model under one draw of its parameters, as proper multiple imputation needs."""

    @abstractmethod
    def mutual_information(self, first: int, second: int) -> float:
        """In nats."""


def choose(probabilities: NDArray, which: NDArray, rng: Generator) -> NDArray:
    """An outcome for each row in `which`. Rows add one each to a running sum, so one search serves all."""
    n_rows, n_outcomes = probabilities.shape
    running = np.arange(n_rows)[:, None] + np.minimum(np.cumsum(probabilities, axis=1), 1)
    places = np.searchsorted(running.ravel(), which + rng.random(len(which)) * (1 - 1e-9), "right")
    return np.clip(places - which * n_outcomes, 0, n_outcomes - 1)


def information_of(joint: NDArray) -> float:
    """The mutual information of a table of joint probabilities, in nats."""
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    possible = joint > 1e-100
    return max(float(joint[possible] @ np.log(joint[possible] / apart[possible])), 0.0)
