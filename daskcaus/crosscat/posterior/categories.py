"""A group's categories of rows, for a reader: few of them, each with what is typical of it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

from ..sampler.affinity import ranked_by_size
from ..schema.column import Column
from ..schema.table import EncodedTable
from .consensus import contingency
from .dependence import binned

FEW_CATEGORIES = 6
_BINS = 6
# Categories are merged anyway if that loses less than this share of what they tell about the columns.
_NEGLIGIBLE_LOSS = 0.002
# A summary names a mean, or a level's share, that is this many standard deviations from the table's.
_NOTABLE, _MOST_REMARKS, _LEAST_KNOWN = 0.4, 5, 5
_OFTEN = 0.25


def _tallies(table: EncodedTable, columns: NDArray, clusters: NDArray) -> NDArray:
    """Counts of cells, of shape (clusters, columns, bins)."""
    n, tallies = int(clusters.max()) + 1, []
    for column in columns:
        bins = binned(table.by_column[column], table.has_order(column), _BINS)
        tallies.append(contingency(clusters[bins >= 0], bins[bins >= 0], (n, _BINS)))
    return np.stack(tallies, axis=1).astype(float)


def _log_likelihood(counts: NDArray) -> NDArray:
    totals = counts.sum(axis=-1)
    return (xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)).sum(axis=-1)


def _information(counts: NDArray) -> float:
    return float(_log_likelihood(counts).sum() - _log_likelihood(counts.sum(axis=0)))


def information_in(table: EncodedTable, columns: NDArray, clusters: NDArray) -> float:
    """What the clusters tell about these columns' binned cells, in nats."""
    return _information(_tallies(table, columns, clusters))


def merged(table: EncodedTable, columns: NDArray, clusters: NDArray, most: int) -> NDArray:
    """At most `most` categories, largest first. Each step makes the merge that loses least information."""
    counts = _tallies(table, columns, clusters)
    n, labels = len(counts), np.arange(len(counts))
    own, negligible = _log_likelihood(counts), _NEGLIGIBLE_LOSS * _information(counts)
    losses = np.array([own[k] + own - _log_likelihood(counts[k] + counts) for k in range(n)]).round(6)
    np.fill_diagonal(losses, np.inf)
    for n_left in range(n, 1, -1):
        kept, gone = np.unravel_index(losses.argmin(), losses.shape)
        if n_left <= most and losses[kept, gone] > negligible:
            break
        labels[labels == gone] = kept
        counts[kept] += counts[gone]
        own[kept], losses[gone], losses[:, gone] = _log_likelihood(counts[kept]), np.inf, np.inf
        others = np.setdiff1d(labels, kept)
        loss = own[kept] + own[others] - _log_likelihood(counts[kept] + counts[others])
        losses[kept, others] = losses[others, kept] = loss.round(6)
    return ranked_by_size(labels[clusters])


def describe_categories(
    columns: list[Column], frame: pd.DataFrame, cells: NDArray, clusters: NDArray, by_means: bool
) -> pd.DataFrame:
    """Each category's size, its typical value and number of known cells in each column, and a summary."""
    sizes = np.bincount(clusters)
    counts = pd.DataFrame({"n_rows": sizes, "share": sizes / len(clusters)})
    pairs = list(zip(columns, cells.astype(float), strict=True))
    typical = [_typical(column, frame, x, clusters, by_means) for column, x in pairs]
    known = [pd.Series(x, name=f"{column.name} known").groupby(clusters).count() for column, x in pairs]
    summaries = pd.Series([_summary(pairs, clusters == each) for each in range(len(sizes))], name="summary")
    return pd.concat([counts, *typical, *known, summaries], axis=1).rename_axis("category")


def _typical(column: Column, frame: pd.DataFrame, x: NDArray, clusters: NDArray, by_means: bool) -> pd.Series:
    """Per cluster: the mean or median, the share of ones, or the commonest level with its share."""
    is_graded = column.type == "ordinal" and not any(isinstance(level, str) for level in column.levels)
    if column.levels == [0, 1]:
        return pd.Series(x, name=column.name).groupby(clusters).mean()
    if column.has_levels and not is_graded:

        def commonest(codes: pd.Series) -> Any:
            shares = codes.value_counts(normalize=True).sort_index()
            if not len(shares):
                return None
            among = f" of {codes.count():,}" * by_means
            return f"{column.levels[int(shares.idxmax())]} ({shares.max():.0%}{among})"

        return pd.Series(x, name=column.name).groupby(clusters).apply(commonest)
    numbers = pd.Series(column.numbers(frame[column.name]), name=column.name).groupby(clusters)
    centres = numbers.mean() if by_means else numbers.median()
    return pd.to_datetime(centres.round(), unit="D") if column.type == "date" else centres


def _summary(pairs: list[tuple[Column, NDArray]], is_member: NDArray) -> str:
    """How some rows differ most from the whole table, such as "high age, housing: owns"."""
    remarks = []
    for column, x in pairs:
        everywhere, here = x[~np.isnan(x)], x[is_member & ~np.isnan(x)]
        # A column that most of the rows leave blank does not describe them.
        if len(here) < max(min(_LEAST_KNOWN, is_member.sum()), is_member.sum() / 2):
            continue
        if column.has_levels and column.type != "ordinal":
            usual = np.bincount(everywhere.astype(int), minlength=len(column.levels)) / len(everywhere)
            own = np.bincount(here.astype(int), minlength=len(column.levels)) / len(here)
            # A level is named only if it is true of many of the rows, blanks included.
            shares = own * len(here) / is_member.sum()
            if shares.max() < _OFTEN:
                continue
            level = int(np.argmax(np.where(shares >= _OFTEN, own - usual, -np.inf)))
            gap = (own - usual)[level] / np.sqrt(usual[level] * (1 - usual[level]) + 1e-9)
            gap = max(gap, 0)
            words = f"{column.name}: {'' if shares[level] > 0.5 else 'often '}{column.levels[level]}"
        else:
            gap = (here.mean() - everywhere.mean()) / (everywhere.std() + 1e-9)
            directions = ("early", "late") if column.type == "date" else ("low", "high")
            words = f"{directions[int(gap > 0)]} {column.name}"
        if abs(gap) > _NOTABLE:
            remarks.append((-abs(gap), words))
    return ", ".join(words for _, words in sorted(remarks)[:_MOST_REMARKS]) or "like the whole table"
