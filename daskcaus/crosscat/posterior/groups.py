"""The consensus groups at one threshold, as frames: of groups, of columns, and of the rows' categories."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..schema.column import Column
from .consensus import groups_above, share_explained
from .samples import Posterior

DEFAULT_THRESHOLD = 0.75
# A lone column has clusters of its own if they explain this share of its variance.
_CLUSTERED_ALONE = 0.8


class Grouping:
    """`groups` holds each group's places among the modelled columns."""

    def __init__(self, posterior: Posterior, threshold: float = DEFAULT_THRESHOLD) -> None:
        self.posterior, self.threshold = posterior, threshold

    @cached_property
    def groups(self) -> list[NDArray]:
        return groups_above(self.posterior.coassignment, self.posterior.diagnosis.dependent, self.threshold)

    @property
    def names(self) -> list[list[Any]]:
        return [self.posterior.schema.names[group].tolist() for group in self.groups]

    @cached_property
    def row_clusters(self) -> pd.DataFrame:
        clusterings = dict(enumerate(map(self.posterior.clustering_for, self.groups)))
        return pd.DataFrame(clusterings, self.posterior.frame.index).rename_axis(columns="group")

    @cached_property
    def group_table(self) -> pd.DataFrame:
        least = [self.posterior.coassignment[np.ix_(group, group)].min() for group in self.groups]
        records = list(zip(self.names, least, self.row_clusters.max() + 1, strict=True))
        return pd.DataFrame(records, columns=["columns", "probability", "n_categories"]).rename_axis("group")

    @cached_property
    def column_table(self) -> pd.DataFrame:
        frame, records = self.posterior.frame, []
        group_of = {name: number for number, names in enumerate(self.names) for name in names}
        for column in self.posterior.schema.columns:
            cells = frame[column.name]
            is_numeric = not (column.set_aside or column.has_levels)
            missing = np.mean(np.isnan(column.numbers(cells)) if is_numeric else cells.isna())
            status = ("grouped", "") if column.name in group_of else _why_ungrouped(self.posterior, column)
            records.append(
                (column.type, group_of.get(column.name), *status, missing, "; ".join(column.notes))
            )
        headings = ["type", "group", "status", "reason", "missing", "notes"]
        return pd.DataFrame(records, frame.columns.rename("column"), headings).astype({"group": "Int64"})


def _why_ungrouped(posterior: Posterior, column: Column) -> tuple[str, str]:
    """The column's status, and the reason for it."""
    if column.set_aside:
        return "set aside", column.set_aside
    place = posterior.schema.names.get_loc(column.name)
    if posterior.diagnosis.dependent[place]:
        return "alone", "it depends on other columns, but not reliably on one group"
    if not column.has_levels:
        values, states = posterior.table.by_column[place], posterior.last_states(len(posterior.started))
        shares = [share_explained(values, state.clusters[state.views[place]]) for state in states]
        if np.mean(shares) > _CLUSTERED_ALONE:
            return "alone", "it has clusters of its own, but no other column predicts it"
    return "unstructured", "no other column predicts it"


def describe_categories(posterior: Posterior, columns: NDArray) -> pd.DataFrame:
    """Each category of rows that some columns share: its size, and its typical value in each of them."""
    clusters, cells = posterior.clustering_for(columns), posterior.table.by_column
    sizes = np.bincount(clusters)
    typical = [_typical(posterior.schema.modelled[j], posterior.frame, cells[j], clusters) for j in columns]
    counts = pd.DataFrame({"n_rows": sizes, "share": sizes / len(clusters)})
    return pd.concat([counts, *typical], axis=1).rename_axis("category")


def _typical(column: Column, frame: pd.DataFrame, values: NDArray, clusters: NDArray) -> pd.Series:
    """Per cluster: the median, the share of ones, or the commonest level with its share."""
    if column.levels == [0, 1]:
        return pd.Series(values, dtype=float, name=column.name).groupby(clusters).mean()
    if column.has_levels:

        def commonest(codes: pd.Series) -> Any:
            shares = codes.value_counts(normalize=True).sort_index()
            return f"{column.levels[int(shares.idxmax())]} ({shares.max():.0%})" if len(shares) else None

        return pd.Series(values, name=column.name).groupby(clusters).apply(commonest)
    medians = pd.Series(column.numbers(frame[column.name]), name=column.name).groupby(clusters).median()
    return pd.to_datetime(medians.round(), unit="D") if column.type == "date" else medians
