"""Features that never change within a bag, such as a patient's age. They describe the bag."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.tables.numbers import whole_if_possible

from .base import Piece

# How often a value other than zero must repeat the row above, since sparse features are constant by chance.
_FEWEST_REPEATS = 4
_FIRST_LOOK_ROWS = 64


class ConstantWatch:
    """Looks at each piece, until every feature has varied within some bag."""

    def __init__(self) -> None:
        self._last_row: NDArray | None = None

    def add(self, piece: Piece) -> None:
        rows = piece.rows
        if not len(rows):
            return
        if self._last_row is None:
            width = rows.shape[1]
            self._steady, self._repeats = np.arange(width), np.zeros(width, int)
            self._has_annotations = any(v.dtype == object for v in piece.columns.values())
            self._low, self._high, self._last_row = np.full(width, np.inf), np.full(width, -np.inf), rows[0]
        if len(self._steady):
            follows = np.ones(len(rows), bool)  # whether the row above is of the same bag
            follows[(np.cumsum(piece.sizes) - piece.sizes)[piece.sizes > 0]] = False
            follows[0] = piece.continues
            for part in (slice(0, _FIRST_LOOK_ROWS), slice(_FIRST_LOOK_ROWS, None)):
                self._look(rows[part], follows[part])

    def _look(self, rows: NDArray, follows: NDArray) -> None:
        if not len(rows) or self._last_row is None:
            return
        steady = self._steady
        values = np.vstack([self._last_row[steady], rows[:, steady]])
        repeated = values[1:][follows]
        self._repeats[steady] += np.count_nonzero(repeated, axis=0)
        self._low[steady] = np.minimum(self._low[steady], repeated.min(axis=0, initial=np.inf))
        self._high[steady] = np.maximum(self._high[steady], repeated.max(axis=0, initial=-np.inf))
        self._steady, self._last_row = steady[(repeated == values[:-1][follows]).all(axis=0)], rows[-1].copy()

    def found(self) -> NDArray:
        """The positions of those that differ between bags. None count if nothing else describes instances."""
        if self._last_row is None or (len(self._steady) == len(self._last_row) and not self._has_annotations):
            return np.zeros(0, np.intp)
        steady = self._steady
        return steady[(self._repeats[steady] >= _FEWEST_REPEATS) & (self._low[steady] < self._high[steady])]


class ConstantColumns:
    """Takes some features out of the pieces, and keeps each bag's value of them."""

    def __init__(self, positions: NDArray, names: list[str]) -> None:
        self._positions, self.names = positions, [names[position] for position in positions]
        self.feature_names = np.delete(np.array(names, object), positions).tolist()
        self._parts: list[pd.DataFrame] = []

    def taken_from(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        self._parts = []
        for piece in pieces:
            filled, firsts = piece.sizes > 0, np.cumsum(piece.sizes) - piece.sizes
            values = piece.rows[np.ix_(firsts[filled], self._positions)].astype(float)
            self._parts.append(pd.DataFrame(values, piece.ids.filter(filled).to_pandas(), self.names))
            yield piece._replace(rows=np.delete(piece.rows, self._positions, axis=1))

    def per_bag(self) -> pd.DataFrame:
        values = pd.concat(self._parts)
        return values[~values.index.duplicated()].apply(lambda column: whole_if_possible(column.to_numpy()))
