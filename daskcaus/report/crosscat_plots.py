"""Plots of a CrossCat model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage

from daskcaus.crosscat.estimator import CrossCat, grouping_of
from daskcaus.crosscat.posterior.groups import Grouping
from daskcaus.errors import InputError

from . import style
from .style import BLUE, GREY, INK, ORANGE, PALE, require

_MOST_ROWS_DRAWN = 1000


def coassignment(model: CrossCat, ax: Axes | None = None, *, threshold: float = 0.75) -> Axes:
    """Draw how often each two columns share a view, with the consensus groups outlined and numbered.

    Parameters
    ----------
    model : CrossCat
        A fitted model.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.
    threshold : float
        As in `CrossCat.consensus_groups`.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.coassignment(crosscat)
    """
    require(model, "CrossCat", "coassignment")
    together, groups = model.coassignment_, model.consensus_groups(threshold)
    names = _in_group_order(together, groups)
    side = float(np.clip(3.5 + 0.11 * len(names), 5.5, 15))
    ax = style.axes_or_new(ax, side + 0.9, side)
    image = ax.imshow(together.loc[names, names], cmap="Blues", vmin=0, vmax=1, interpolation="none")
    size, start = 0.95 * style.fitting_size(ax, len(names)), -0.5
    numbers = Grouping(grouping_of(model).posterior, model.refine, threshold).numbers
    for number, group in zip(numbers, groups, strict=True):
        width = len(group)
        ax.add_patch(Rectangle((start, start), width, width, fill=False, ec=ORANGE, lw=1.5, clip_on=False))
        if width * size >= 6:
            middle, big = start + width / 2, min(14, width * size * 0.7)
            ax.text(
                middle, middle, str(number), color="white", size=big, weight="bold", ha="center", va="center"
            )
        start += width
    style.name_ticks(ax.yaxis, names, size)
    style.name_ticks(ax.xaxis, names, size, rotation=90)
    style.open_frame(ax)
    style.colour_bar(ax, image, "Probability of sharing a view", shrink=min(1, 3 / side))
    return ax


def _in_group_order(together: pd.DataFrame, groups: list[list[Any]]) -> list[Any]:
    """The groups in turn, then the other columns; within each, similar columns side by side."""
    grouped = {name for group in groups for name in group}
    ordered = []
    for names in [*groups, [name for name in together.index if name not in grouped]]:
        distances = 1 - together.loc[names, names].to_numpy()[np.triu_indices(len(names), 1)]
        order = leaves_list(linkage(distances.clip(0), "average")) if len(names) > 2 else range(len(names))
        ordered += [names[place] for place in order]
    return ordered


def row_clusters(model: CrossCat, group: Any = 0, ax: Axes | None = None) -> Axes:
    """A group's columns, with the table's rows sorted into the categories that the group finds.

    A colour is a value's rank within its column, and a missing cell is white. A long table is drawn from an
    even sample of each category.

    Parameters
    ----------
    model : CrossCat
        A fitted model.
    group : int or str
        A group's number, or the name of one of its columns.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.row_clusters(crosscat, "age")
    """
    require(model, "CrossCat", "row_clusters")
    posterior, number = grouping_of(model).posterior, _group_number(model, group)
    places, clusters = grouping_of(model).by_number[number], model.row_clusters_[number].to_numpy()
    ranks = _ranks(model, number)
    order = np.lexsort([ranks.mean(axis=1), category_order(model, number).get_indexer(clusters)])
    order = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ROWS_DRAWN)).astype(int)]
    ax = style.axes_or_new(ax, 8.5, float(np.clip(1.1 + 0.19 * len(places), 1.9, 14)))
    colours = colormaps["cividis"].with_extremes(bad="white")
    image = ax.imshow(ranks.iloc[order].T, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="none")
    style.name_ticks(ax.yaxis, posterior.schema.names[places].tolist(), style.fitting_size(ax, len(places)))
    _mark_categories(ax, clusters[order])
    ax.set_xlabel(f"{len(clusters):,} rows, by category")
    style.open_frame(ax)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.015, 1)))
    bar.set_ticks([0, 1], labels=["lowest", "highest"], fontsize=8)
    style.open_frame(bar.ax)
    return ax


def _ranks(model: CrossCat, number: int) -> pd.DataFrame:
    table, places = grouping_of(model).posterior.table, grouping_of(model).by_number[number]
    ranks = pd.DataFrame(np.transpose([table.by_column[place] for place in places])).rank()
    return (ranks - ranks.min()) / (ranks.max() - ranks.min())


def category_order(model: CrossCat, number: int) -> pd.Index:
    """A group's categories from low to high, so that one trend cut into many reads as a trend."""
    levels = _ranks(model, number).mean(axis=1).groupby(model.row_clusters_[number].to_numpy()).mean()
    return levels.sort_values(kind="stable").index


def _group_number(model: CrossCat, group: Any) -> int:
    numbers = model.columns_["group"].dropna()
    if isinstance(group, int | np.integer) and group in model.groups_.index:
        return int(group)
    if not pd.api.types.is_list_like(group) and group in numbers.index:
        return int(numbers[group])
    if isinstance(group, list) and group in model.consensus_groups():
        return int(numbers[group[0]])
    n_groups = numbers.nunique()
    raise InputError(
        f"{group!r} is neither a group nor a column in one. The model has {n_groups}: see its groups_."
    )


def _mark_categories(ax: Axes, clusters: NDArray) -> None:
    numbers, starts, sizes = np.unique(clusters, return_index=True, return_counts=True)
    for start in starts[starts > 0]:
        ax.axvline(start - 0.5, color="white", lw=2 if len(starts) < 20 else 0.8)
    wide = sizes >= len(clusters) / 35
    ax.set_xticks((starts + sizes / 2 - 0.5)[wide], map(str, numbers[wide]), fontsize=8)
    ax.tick_params(length=0)


def traces(model: CrossCat, ax: Axes | None = None) -> Axes:
    """Each chain's log score by sweep. Chains that agree end in one band.

    Parameters
    ----------
    model : CrossCat
        A fitted model.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.traces(crosscat)
    """
    require(model, "CrossCat", "traces")
    scores = model.log_scores_
    ax = style.axes_or_new(ax, 8.5, 3.2)
    ax.plot(scores.index, scores.to_numpy(), color=BLUE, alpha=0.45, lw=0.8, marker="." * (len(scores) < 10))
    n_burnt = grouping_of(model).posterior.plan.n_burnt(len(scores))
    if n_burnt:
        ax.axvspan(0.5, n_burnt + 0.5, color=PALE, alpha=0.6, lw=0, zorder=0)
        ax.text(0.01, 0.98, "burn-in", transform=ax.transAxes, color=GREY, va="top", size=9)
        # The first sweeps climb from far below, and would flatten the part that matters.
        kept = scores.iloc[n_burnt:].to_numpy()
        low, high = np.nanmin(kept), np.nanmax(scores.to_numpy())
        if high > low:
            ax.set_ylim(max(np.nanmin(scores.to_numpy()), 2 * low - high) - (high - low) / 20, None)
            ax.set_ylim(None, high + (high - low) / 5)
    ax.set_xlim(0.5, len(scores) + 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xlabel("Sweep", color=INK)
    ax.set_ylabel("Log score", color=INK)
    style.open_frame(ax, "left", "bottom")
    return ax
