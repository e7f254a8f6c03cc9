"""The consensus groups at one threshold, as frames: of groups, of columns, and of the rows' categories."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..schema.column import Column
from .categories import describe_categories
from .consensus import DEFAULT_THRESHOLD, groups_above, share_explained
from .numbering import group_numbers
from .samples import Posterior

# A lone column has clusters of its own if they explain this share of its variance.
_CLUSTERED_ALONE = 0.8


class Grouping:
    """`groups` holds each group's places among the modelled columns, in the order of their `numbers`."""

    def __init__(self, posterior: Posterior, refine: bool, threshold: float = DEFAULT_THRESHOLD) -> None:
        self.posterior, self.refine, self.threshold = posterior, refine, threshold

    @cached_property
    def by_number(self) -> dict[int, NDArray]:
        """Numbered from the largest or, after an update, as before."""
        fitted = self.posterior
        groups = groups_above(fitted.coassignment, fitted.diagnosis.dependent, self.threshold)
        numbers = group_numbers([fitted.schema.names[group].tolist() for group in groups], fitted.earlier)
        return {number: groups[numbers.index(number)] for number in sorted(numbers)}

    @property
    def groups(self) -> list[NDArray]:
        return list(self.by_number.values())

    @property
    def numbers(self) -> list[int]:
        return list(self.by_number)

    @property
    def names(self) -> list[list[Any]]:
        return [self.posterior.schema.names[group].tolist() for group in self.groups]

    @cached_property
    def row_clusters(self) -> pd.DataFrame:
        earlier = self.posterior.earlier
        before = {} if earlier is None else dict(zip(earlier.numbers, earlier.categories, strict=True))
        clusterings = {
            number: self.posterior.clustering_for(group, self.refine, before.get(number))
            for number, group in self.by_number.items()
        }
        return pd.DataFrame(clusterings, self.posterior.frame.index).rename_axis(columns="group")

    @cached_property
    def group_table(self) -> pd.DataFrame:
        least = [self.posterior.coassignment[np.ix_(group, group)].min() for group in self.groups]
        pairs = [self.posterior.dependence[np.ix_(group, group)] for group in self.groups]
        strengths = [each[np.triu_indices(len(each), 1)].mean() for each in pairs]
        records = list(zip(self.names, least, self.row_clusters.nunique(), strengths, strict=True))
        headings = ["columns", "probability", "n_categories", "strength"]
        return pd.DataFrame(records, self.numbers or None, headings).rename_axis("group")

    @cached_property
    def column_table(self) -> pd.DataFrame:
        frame, records = self.posterior.frame, []
        names = self.posterior.schema.names
        group_of = {name: number for number, group in self.by_number.items() for name in names[group]}
        for column in self.posterior.schema.columns:
            missing = column.missing_share(frame[column.name])
            status = ("grouped", "") if column.name in group_of else self._why_ungrouped(column)
            notes = "; ".join(column.notes)
            records.append((column.type, group_of.get(column.name), *status, missing, notes))
        headings = ["type", "group", "status", "reason", "missing", "notes"]
        table = pd.DataFrame(records, frame.columns.rename("column"), headings).astype({"group": "Int64"})
        unsteady = names[self.posterior.steadiness.unsteady]
        return table.assign(**self._closest.reindex(table.index), steady=~table.index.isin(unsteady))

    def places_of(self, group: Any) -> NDArray:
        """The columns that a group's number, one of its columns, or any list of columns stands for."""
        schema, groups = self.posterior.schema, self.by_number
        if isinstance(group, int | np.integer):
            if group not in groups:
                raise InputError(f"There is no group {group}: the model has {len(groups)}. See its groups_.")
            return groups[int(group)]
        if not pd.api.types.is_list_like(group):
            place = schema.position(group, "group")
            return next((each for each in groups.values() if place in each), np.array([place]))
        if not len(group):
            raise InputError("group is empty. Give a group's number, or the names of its columns.")
        return np.array([schema.position(name, "group") for name in group])

    def describe(self, columns: NDArray) -> pd.DataFrame:
        posterior = self.posterior
        described, cells = [posterior.schema.modelled[j] for j in columns], posterior.table.by_column[columns]
        number = next((n for n, each in self.by_number.items() if np.array_equal(each, columns)), None)
        own = posterior.clustering_for(columns, self.refine) if number is None else self.row_clusters[number]
        numbers, clusters = np.unique(own, return_inverse=True)
        result = describe_categories(described, posterior.frame, cells, clusters, by_means=self.refine)
        return result.set_axis(pd.Index(numbers, name="category"))

    @cached_property
    def _closest(self) -> pd.DataFrame:
        """By name, the column on which each modelled one depends most, if any, and how strongly."""
        names, others = self.posterior.schema.names, self.posterior.dependence.copy()
        np.fill_diagonal(others, 0)
        closest = pd.Series(names[others.argmax(axis=1)], names, object).where(others.max(axis=1) > 0)
        return pd.DataFrame({"closest": closest, "strength": others.max(axis=1)})

    def _why_ungrouped(self, column: Column) -> tuple[str, str]:
        """The column's status, and the reason for it."""
        if column.set_aside:
            return "set aside", column.set_aside
        posterior, place = self.posterior, self.posterior.schema.names.get_loc(column.name)
        if posterior.diagnosis.dependent[place]:
            return "alone", "it depends on other columns, but not reliably on one group"
        closest, strength = self._closest.iloc[place]
        if self.refine and strength:
            link = f"it depends on {closest!r} (strength {strength:.2f})"
            return "alone", f"{link}, but fits no group's clusters"
        if not column.has_levels:
            values, states = posterior.table.by_column[place], posterior.last_states(len(posterior.started))
            shares = [share_explained(values, state.clusters[state.views[place]]) for state in states]
            if np.mean(shares) > _CLUSTERED_ALONE:
                return "alone", "it has clusters of its own, but no other column predicts it"
        return "unstructured", "no other column predicts it"
