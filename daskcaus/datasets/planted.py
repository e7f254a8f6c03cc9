"""Generated tables whose views and clusters are known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError

_TYPES = ("continuous", "binary", "categorical", "count")
_LEVELS = np.array(list("abcde"), dtype=object)


class PlantedTable(NamedTuple):
    """A table with its truth.

    Attributes
    ----------
    table : pandas.DataFrame
    views : pandas.Series
        Each column's view, by name; -1 for a noise or constant column.
    clusters : pandas.DataFrame
        Each row's cluster, with a column per view.
    """

    table: pd.DataFrame
    views: pd.Series
    clusters: pd.DataFrame

    @property
    def groups(self) -> list[list[str]]:
        """The names of each view's columns."""
        return [list(self.views.index[self.views == view]) for view in self.clusters]


def planted_table(
    n_rows: int = 600,
    n_columns: int = 24,
    n_views: int = 3,
    n_clusters: int = 4,
    *,
    types: str | Sequence[str] = "continuous",
    missing: float = 0.0,
    n_noise: int = 0,
    n_constant: int = 0,
    random_state: int | None = 0,
) -> PlantedTable:
    """Deal columns evenly to views, each of which puts the rows in equally likely clusters of its own.

    Parameters
    ----------
    n_rows, n_columns, n_views, n_clusters : int
        `n_columns` does not count noise and constant columns; `n_clusters` is per view.
    types : str or list of str
        The types that each view's columns take in turn. Per cluster, a "continuous" column draws a mean from
        N(0, 2²) and adds unit noise; a "binary" one draws a rate from Beta(0.5, 0.5); a "categorical" one
        draws the chances of five levels from Dirichlet(0.3); a "count" draws a Poisson rate from
        Gamma(1.5, scale 4).
    missing : float
        The share of cells left blank, at random.
    n_noise, n_constant : int
        Added columns that depend on nothing, of the same types; and added columns of one value.
    random_state : int or None

    Returns
    -------
    PlantedTable
        The ``table``, with each column's true view in ``views`` and ``groups``, and the rows' ``clusters``.

    Examples
    --------
    >>> import daskcaus as dc
    >>> [len(group) for group in dc.datasets.planted_table(n_columns=6, n_views=2).groups]
    [3, 3]
    """
    types = [types] if isinstance(types, str) else list(types)
    if not types or not set(types) <= set(_TYPES):
        raise InputError(f"types is {types}, but each must be one of {', '.join(_TYPES)}.")
    if not 1 <= n_views <= n_columns or min(n_rows, n_clusters) < 1 or not 0 <= missing < 1:
        raise InputError(
            f"Can't plant {n_views} views of {n_clusters} clusters in {n_rows} rows by {n_columns} columns "
            f"with missing={missing}. Each view needs a column, a row and a cluster, and missing must be "
            "in [0, 1)."
        )
    rng = np.random.default_rng(random_state)
    clusters = rng.integers(n_clusters, size=(n_views, n_rows))
    cells, views = {}, {}
    for column in range(n_columns):
        place, view = divmod(column, n_views)
        name = f"view{view}_{place}"
        cells[name], views[name] = _draw(types[place % len(types)], clusters[view], n_clusters, rng), view
    for column in range(n_noise):
        cells[f"noise_{column}"] = _draw(types[column % len(types)], np.zeros(n_rows, int), 1, rng)
    cells |= {f"constant_{column}": np.full(n_rows, float(column)) for column in range(n_constant)}
    table = pd.DataFrame(cells)
    if missing:
        table = table.mask(rng.random(table.shape) < missing)
    return PlantedTable(
        table, pd.Series(views).reindex(table.columns, fill_value=-1), pd.DataFrame(clusters.T)
    )


def _draw(kind: str, clusters: NDArray, n_clusters: int, rng: np.random.Generator) -> NDArray:
    if kind == "continuous":
        return rng.normal(rng.normal(0, 2, n_clusters)[clusters])
    if kind == "binary":
        return rng.binomial(1, rng.beta(0.5, 0.5, n_clusters)[clusters])
    if kind == "count":
        return rng.poisson(rng.gamma(1.5, 4, n_clusters)[clusters])
    chances = rng.dirichlet(np.full(len(_LEVELS), 0.3), n_clusters)
    return _LEVELS[(rng.random((len(clusters), 1)) > chances.cumsum(axis=1)[clusters, :-1]).sum(axis=1)]
