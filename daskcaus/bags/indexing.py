"""Turning what users put between brackets into positions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.validation import listed


def chosen_positions(key: Any, n_bags: int) -> NDArray:
    """Positions from 0: a 0-D array for one bag, and a 1-D array for a subset."""
    if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:  # how scikit-learn asks
        key = key[0]
    if isinstance(key, slice):
        return np.arange(*key.indices(n_bags))
    chosen = np.asarray(None if isinstance(key, tuple) else key)
    if chosen.dtype == bool and chosen.ndim == 1:
        if len(chosen) != n_bags:
            raise IndexError(f"The mask has {len(chosen):,} values, but there are {n_bags:,} bags.")
        return np.flatnonzero(chosen)
    if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(
            "Choose bags by a position, a slice, a list of positions or a mask. For ids, use bags.loc[...]."
        )
    chosen = chosen.astype(np.int64)
    if (outside := (chosen < -n_bags) | (chosen >= n_bags)).any():
        raise IndexError(f"There is no bag at position {chosen[outside][0]}: there are {n_bags:,} bags.")
    return np.where(chosen < 0, chosen + n_bags, chosen)


class ById:
    """Chooses bags by id."""

    def __init__(self, ids: pd.Index, by_position: Callable[[Any], Any]) -> None:
        self._ids, self._by_position = ids, by_position

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._by_position(self._ids.slice_indexer(key.start, key.stop, key.step))
        many = pd.api.types.is_list_like(key)
        wanted, ids = pd.Index(list(key) if many else [key]), self._ids
        if many and wanted.dtype == bool:
            return self._by_position(wanted.to_numpy())
        wanted = wanted.astype(str)
        positions = ids.get_indexer_for(wanted)
        if (positions < 0).any():
            raise KeyError(
                f"No bag has the id {listed(wanted[~wanted.isin(ids)])}. Ids are like {listed(ids, 3)}."
            )
        return self._by_position(positions if many else positions[0])
