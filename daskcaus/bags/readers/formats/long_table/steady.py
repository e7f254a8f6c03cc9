"""Columns that are kept with each instance, and turn out to describe whole bags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.bags.readers.base import Piece


class SteadyColumns:
    """Keeps each bag's value of some columns, and forgets a column once it has varied within a bag."""

    def __init__(self, names: Sequence[str]) -> None:
        self._parts: dict[str, list[pd.Series]] = {name: [] for name in names}
        self._n_rows = 0

    def add(self, piece: Piece) -> None:
        self._n_rows += int(piece.sizes.sum())
        firsts = np.cumsum(piece.sizes) - piece.sizes
        for name in list(self._parts):
            values = piece.columns.get(name)
            if values is None or values.ndim > 1 or not _same(np.repeat(values[firsts], piece.sizes), values):
                del self._parts[name]
            else:
                self._parts[name].append(pd.Series(values[firsts], piece.ids.to_pandas()))

    def per_bag(self) -> pd.DataFrame:
        """By id. Bags of one instance each show nothing."""
        steady = {}
        for name, parts in self._parts.items():
            runs = pd.concat(parts)
            firsts = runs[~runs.index.duplicated()]
            if len(firsts) < self._n_rows and _same(firsts[runs.index].to_numpy(), runs.to_numpy()):
                steady[name] = firsts
        return pd.DataFrame(steady)


def _same(first: NDArray, second: NDArray) -> bool:
    return bool(((first == second) | (pd.isna(first) & pd.isna(second))).all())
