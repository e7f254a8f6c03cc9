"""Taking out of the pieces the features that turn out to be no measurements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from daskcaus.tables.base import TableReader
from daskcaus.tables.numbers import whole_if_possible

from ..matrices import as_dense
from ..per_instance import unnamed_feature
from .base import Piece, per_bag_table_of, take_columns

NO_MEASUREMENT = "positions, times or serial numbers"
BESIDE_VECTORS = "beside a column of vectors"
NUMBERED = "numbers of clusters or types"
CONSTANT = "constant within each bag"
REPEATS_LABEL = "a label repeated"


class SetAside:
    """One reading's way with such features. Constants go to their bags, and the rest stay with each instance.

    `reasons` has a reason for each of their positions.
    """

    def __init__(self, reasons: dict[int, str], names: Sequence[str] | None) -> None:
        self._reasons = dict(sorted(reasons.items()))
        self._names = {at: names[at] if names else unnamed_feature(at) for at in reasons}
        self._constants = [at for at, reason in self._reasons.items() if reason == CONSTANT]
        self._parts: list[pd.DataFrame] = []
        self.feature_names = names and [name for at, name in enumerate(names) if at not in reasons]

    @property
    def by_name(self) -> dict[str, str]:
        return {self._names[at]: reason for at, reason in self._reasons.items()}

    def taken_from(self, piece: Piece) -> Piece:
        if not self._reasons or not piece.rows.shape[1]:
            return piece
        if self._constants:
            filled = piece.sizes > 0
            firsts = (np.cumsum(piece.sizes) - piece.sizes)[filled]
            values = piece.rows[firsts][:, self._constants].astype(float)
            self._parts.append(pd.DataFrame(values, piece.ids.filter(filled).to_pandas(), self._constants))
        columns = {
            self._names[at]: whole_if_possible(as_dense(piece.rows[:, [at]])[:, 0].astype(float))
            for at, reason in self._reasons.items()
            if reason != CONSTANT
        }
        kept = np.delete(np.arange(piece.rows.shape[1]), list(self._reasons))
        return piece._replace(rows=take_columns(piece.rows, kept), columns=piece.columns | columns)

    def absorb(self, later: "SetAside") -> None:
        self._parts += later._parts

    def per_bag_table(self, source: str) -> TableReader | None:
        if not self._parts:
            return None
        values = pd.concat(self._parts)
        values = values[~values.index.duplicated()]
        columns = {self._names[at]: whole_if_possible(values[at].to_numpy()) for at in self._constants}
        return per_bag_table_of(source, values.index.tolist(), columns)
