"""The refined predictions of all columns, each learned when it is first asked for."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..mixture import Mixture
from .evidence import PlacedRows, Training
from .predictor import ColumnPredictor

# With fewer known cells there is nothing to learn weights from, and the samples answer alone.
_LEAST_CELLS = 30
_MOST_THINNED_ROWS = 1000


def fit_predictors(training: Training, targets: Iterable[int]) -> dict[int, ColumnPredictor | None]:
    # Copies of rows with any share of their cells hidden teach the pool what to do with a sparse row.
    rng, copies = (
        np.random.default_rng(0),
        np.arange(min(_MOST_THINNED_ROWS, 2 * len(training.cells))) % len(training.cells),
    )
    cells = training.cells[copies]
    cells[rng.random(cells.shape) < rng.random((len(cells), 1))] = np.nan
    whole = PlacedRows(training, training.cells, training.positions)
    thinned = PlacedRows(training, cells, training.positions[copies])
    result: dict[int, ColumnPredictor | None] = dict.fromkeys(targets)
    for target in result:
        known = [np.flatnonzero(~np.isnan(each[:, target])) for each in (training.cells, cells)]
        x = training.cells[known[0], target]
        if (
            len(x) >= _LEAST_CELLS
            and x.min() < x.max()
            and len(known[1])
            and (training.terms.owners != target).any()
        ):
            evidence = whole.evidence(target, known[0]), thinned.evidence(target, known[1])
            result[target] = ColumnPredictor(training, target, *evidence)
    return result


class Refiner:
    def __init__(self, mixture: Mixture) -> None:
        self.mixture, self.training = mixture, Training(mixture)
        self.predictors: dict[int, ColumnPredictor | None] = {}

    def place(self, cells: NDArray, positions: NDArray | None) -> "RefinedRows":
        return RefinedRows(self, cells, positions)


class RefinedRows:
    """Answers `curves` as `RowPosterior` does, for the columns that the refiner has learned."""

    def __init__(self, refiner: Refiner, cells: NDArray, positions: NDArray | None) -> None:
        self.mixture, self.cells, self._predictors = refiner.mixture, cells, refiner.predictors
        self._placed = PlacedRows(refiner.training, cells, positions)

    def curves(self, column: int, rows: NDArray | None = None) -> NDArray:
        rows = np.arange(len(self.cells)) if rows is None else rows
        if (predictor := self._predictors[column]) is None or not len(rows):
            return self._placed.posterior.curves(column, rows)
        return predictor.curves(self._placed.training, self._placed.evidence(column, rows))
