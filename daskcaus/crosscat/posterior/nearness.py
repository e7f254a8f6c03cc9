"""How near some rows come to the fitted ones."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..joint.codings import LARGEST
from .frames import FrameQueries

_MOST_ROWS, _LEAST_ROWS, _CELLS_COMPARED = 1000, 50, 2_000_000_000
_CLOSE = 0.05


def nearness(model: FrameQueries, table: Any) -> pd.Series:
    """All rows are searched for copies, and a sample of them is measured."""
    rows = model.rows(table)[1].numbers
    real = model.numbers
    if not len(rows):
        raise InputError("There are no rows to compare with the fitted ones. Give at least one.")
    has_order = np.array([model.joint.table.has_order(place) for place in range(real.shape[1])])
    n, rng = int(np.clip(_CELLS_COMPARED // real.size, _LEAST_ROWS, _MOST_ROWS)), np.random.default_rng(0)
    some, own = rng.permutation(len(rows))[:n], rng.permutation(len(real))[:n]
    asked, fitted = _ranked(rows[some], real, has_order), _ranked(real, real, has_order)
    distances = np.array([_distances(row, fitted, has_order).min() for row in asked])
    usual = np.array([np.delete(_distances(fitted[at], fitted, has_order), at).min() for at in own])
    figures = {
        "copies": np.isin(row_hashes(rows), row_hashes(real)).mean(),
        "distance": np.median(distances),
        "real_distance": np.median(usual),
        "close_share": np.mean(distances < np.quantile(usual, _CLOSE)),
    }
    return pd.Series(figures)


def row_hashes(numbers: NDArray) -> NDArray:
    rounded = np.clip(numbers, -LARGEST, LARGEST).round(9) + 0.0
    return pd.util.hash_pandas_object(pd.DataFrame(rounded), index=False).to_numpy()


def _ranked(rows: NDArray, real: NDArray, has_order: NDArray) -> NDArray:
    """What has an order becomes its rank among the real cells, from 0 to 1."""
    result = rows.astype(np.float32)
    for place in np.flatnonzero(has_order):
        seen, x = np.sort(real[~np.isnan(real[:, place]), place]), rows[:, place]
        ranks = (np.searchsorted(seen, x) + np.searchsorted(seen, x, "right")) / (2 * len(seen))
        result[:, place] = np.where(np.isnan(x), np.nan, ranks)
    return result


def _distances(row: NDArray, real: NDArray, has_order: NDArray) -> NDArray:
    """Gower's distance to each real row, over the cells that both hold; 1 if there are none."""
    gaps = np.abs(real - row)
    gaps[:, ~has_order] = np.minimum(gaps[:, ~has_order], 1)
    n_shared = np.sum(~np.isnan(gaps), axis=1)
    return np.where(n_shared, np.nansum(gaps, axis=1) / np.maximum(n_shared, 1), 1)
