"""A fitted model's findings as frames and text. Each is computed on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .answers import Answers
from .chains import Chain, Plan
from .columns import Column, to_days, to_numbers
from .consensus import central_clustering, coassignment, groups_above, share_explained
from .diagnostics import Diagnosis
from .encoding import Schema
from .mixture import Mixture
from .model import State, Table

DEFAULT_THRESHOLD = 0.75
# Queries on a large table use fewer samples, but always each chain's last.
_CELLS_QUERIED = 100_000_000
_CLUSTERED_ALONE = 0.8


@dataclass(frozen=True, eq=False)
class Sample:
    """One state of one chain.

    Attributes
    ----------
    chain, sweep : int
        Chains count from 0, and sweeps from 1.
    column_views : pandas.Series
        The view of each modelled column, by name.
    row_clusters : ndarray of shape (views, rows)
    log_score : float
        The log joint density of the standardised table, both kinds of partition and the hyperparameters.
    """

    chain: int
    sweep: int
    column_views: pd.Series = field(repr=False)
    row_clusters: NDArray = field(repr=False)
    log_score: float


@dataclass
class Fitted:
    """Everything that a fit leaves behind."""

    schema: Schema
    frame: pd.DataFrame
    table: Table
    plan: Plan
    chains: list[Chain]
    threshold: float = DEFAULT_THRESHOLD

    def at(self, threshold: float) -> "Fitted":
        """The same fit, with its columns grouped at another threshold."""
        return self if threshold == self.threshold else replace(self, threshold=threshold)

    @cached_property
    def _started(self) -> list[Chain]:
        return [chain for chain in self.chains if chain.n_sweeps]

    @cached_property
    def _kept(self) -> list[tuple[Chain, int, State]]:
        """The samples, from the earliest to each chain's last state."""
        kept = []
        for chain in self._started:
            states = list((chain.samples | {chain.n_sweeps: chain.state}).items())[::-1][
                : self.plan.samples_per_chain
            ]
            kept += [(-age, chain.number, chain, *each) for age, each in enumerate(states)]
        return [each[2:] for each in sorted(kept, key=lambda each: each[:2])]  # type: ignore[misc]

    @cached_property
    def samples(self) -> list[Sample]:
        names = self.schema.names
        return [
            Sample(
                chain.number,
                sweep,
                pd.Series(state.views.copy(), names),
                state.clusters.astype(np.int16),
                chain.log_scores[sweep - 1],
            )
            for chain, sweep, state in self._kept
        ]

    @cached_property
    def answers(self) -> Answers:
        n_samples = max(len(self._started), _CELLS_QUERIED // self.table.by_row.size)
        return Answers(
            self.schema, self.frame, Mixture(self.table, [state for *_, state in self._kept[-n_samples:]])
        )

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis.of(self.chains, self.plan, self.table)

    @cached_property
    def log_scores(self) -> pd.DataFrame:
        traces = {
            chain.number: pd.Series(chain.log_scores, range(1, chain.n_sweeps + 1)) for chain in self._started
        }
        return pd.DataFrame(traces).rename_axis(index="sweep", columns="chain")

    @cached_property
    def together(self) -> NDArray:
        """Every chain counts equally, however many sweeps it made."""
        return sum(coassignment(chain.kept_views()) for chain in self._started) / len(self._started)  # type: ignore[return-value]

    def groups_above(self, threshold: float) -> list[NDArray]:
        return groups_above(self.together, self.diagnosis.dependent, threshold)

    @cached_property
    def groups(self) -> list[NDArray]:
        return self.groups_above(self.threshold)

    def clustering_for(self, columns: NDArray) -> NDArray:
        """The most central of the clusterings that the samples give to most of these columns."""
        states = [state for *_, state in self._kept[-64:]]
        return central_clustering(
            [state.clusters[np.bincount(state.views[columns]).argmax()] for state in states]
        )

    @cached_property
    def row_clusters(self) -> pd.DataFrame:
        clusterings = dict(enumerate(map(self.clustering_for, self.groups)))
        return pd.DataFrame(clusterings, self.frame.index).rename_axis(columns="group")

    @cached_property
    def group_table(self) -> pd.DataFrame:
        records = [
            (
                self.schema.names[group].tolist(),
                self.together[np.ix_(group, group)].min(),
                self.row_clusters[number].max() + 1,
            )
            for number, group in enumerate(self.groups)
        ]
        return pd.DataFrame(records, columns=["columns", "probability", "n_categories"]).rename_axis("group")

    @cached_property
    def column_table(self) -> pd.DataFrame:
        group_of = {
            self.schema.names[place]: number for number, group in enumerate(self.groups) for place in group
        }
        missing = self.frame.isna().mean()
        records = [
            (
                column.type,
                group_of.get(column.name),
                *self._status(column, column.name in group_of),
                missing[column.name],
                "; ".join(column.notes),
            )
            for column in self.schema.columns
        ]
        headings = ["type", "group", "status", "reason", "missing", "notes"]
        return pd.DataFrame(records, self.frame.columns.rename("column"), headings).astype({"group": "Int64"})

    def _status(self, column: Column, is_grouped: bool) -> tuple[str, str]:
        if column.set_aside:
            return "set aside", column.set_aside
        if is_grouped:
            return "grouped", ""
        place = self.schema.names.get_loc(column.name)
        if self.diagnosis.dependent[place]:
            return "alone", "it depends on other columns, but not reliably on one group"
        if not column.has_levels:
            clusterings = [
                state.clusters[state.views[place]] for *_, state in self._kept[-len(self._started) :]
            ]
            if (
                np.mean([share_explained(self.table.by_column[place], each) for each in clusterings])
                > _CLUSTERED_ALONE
            ):
                return "alone", "it has clusters of its own, but no other column predicts it"
        return "unstructured", "no other column predicts it"

    def describe(self, columns: NDArray) -> pd.DataFrame:
        clusters = self.clustering_for(columns)
        sizes = np.bincount(clusters)
        typical = [
            _typical(self.schema.modelled[place], self.frame, self.table.by_column[place], clusters)
            for place in columns
        ]
        counts = pd.DataFrame({"n_rows": sizes, "share": sizes / len(clusters)})
        return pd.concat([counts, *typical], axis=1).rename_axis("category")

    def _leftovers(self) -> dict[str, list[str]]:
        table = self.column_table
        named = {
            status: list(map(str, table.index[table.status == status]))
            for status in ("alone", "unstructured")
        }
        aside = table[table.status == "set aside"]
        named["set aside"] = [f"{name} ({reason})" for name, reason in aside.reason.items()]
        return {status.capitalize(): names for status, names in named.items() if names}

    def title(self) -> str:
        return "CrossCat on {:,} rows and {:,} columns".format(*self.frame.shape)

    def lines(self) -> list[tuple[str, str]]:
        """The findings, as headings with their text."""
        groups = [
            (f"Group {number} ({n} categor{'y' if n == 1 else 'ies'} of rows)", ", ".join(map(str, names)))
            for number, names, _, n in self.group_table.itertuples()
        ]
        rest = [(status, ", ".join(names)) for status, names in self._leftovers().items()]
        return (groups or [("Groups", "none; no columns reliably share a view")]) + rest

    def html(self) -> str:
        cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(text))}</tr>" for name, text in self.lines()
        )
        verdict = escape(self.diagnosis.in_words())
        return f"<div><p><b>{self.title()}</b></p><table>{rows}</table><p>{verdict}</p></div>"


def _typical(column: Column, frame: pd.DataFrame, values: NDArray, clusters: NDArray) -> pd.Series:
    """Per cluster: the median, the share of ones, or the commonest level with its share."""
    if column.levels == [0, 1]:
        return pd.Series(values, dtype=float, name=column.name).groupby(clusters).mean()
    if column.has_levels:

        def commonest(codes: pd.Series) -> Any:
            shares = codes.value_counts(normalize=True).sort_index()
            return f"{column.levels[int(shares.idxmax())]} ({shares.max():.0%})" if len(shares) else None

        return pd.Series(values, name=column.name).groupby(clusters).apply(commonest)
    numbers = (to_days if column.type == "date" else to_numbers)(frame[column.name])
    medians = pd.Series(numbers, name=column.name).groupby(clusters).median()
    return pd.to_datetime(medians.round(), unit="D") if column.type == "date" else medians
