"""Plots of a MIMLCausal model's kinds: what they are like, their effects, and how much of each a bag has."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

from daskcaus.bags import Bags
from daskcaus.errors import InputError
from daskcaus.miml.describe.census import kind_counts
from daskcaus.miml.kinds.names import kind_numbers
from daskcaus.miml.model import (
    MIMLModel,
    align,
    fitted_of,
    kind_results,
    provenance_of,
    term_names_of,
    truth_of,
)
from daskcaus.miml.summary import in_words
from daskcaus.validation import as_names, counted, listed

from . import style
from .cause_plots import first_labels, judged_for, one_label
from .style import AS_TYPED, BLUE, GREY, INK, PALE, VERMILION, require, short

_MOST_KINDS = 40
_MOST_FEATURES = 40
_MOST_EFFECTS = 60
_MOST_SHARES = 12
_MOST_DOTS = 300
# Beyond this many standard deviations, a kind and the rest hardly overlap, and darker would say no more.
_DARKEST = 3
_TIGHT: dict[str, Any] = {"handletextpad": 0.1, "columnspacing": 0.8}
_MARKS: dict[str, dict[str, Any]] = {
    "cause": {"color": BLUE, "marker": "s"},
    "suppresses": {"color": VERMILION, "marker": "s"},
    "responds": {"color": BLUE, "marker": "s"},
    "undecided": {"color": BLUE, "marker": "o", "markerfacecolor": "white"},
    "bystander": {"color": GREY, "marker": "D", "markerfacecolor": "white"},
    "no evidence": {"color": GREY, "marker": "."},
}


def _chosen_kinds(model: MIMLModel, kinds: Any, labels: list[str], most: int) -> tuple[list[int], str]:
    """Those asked for, or else as many as fit, of those that go most with the labels; and a remark."""
    names = model.kinds_["name"]
    if kinds is not None:
        return kind_numbers(kinds, names), ""
    own = model.effects_[model.effects_["label"].isin(labels)]
    evidence = own.groupby("kind")["marginal_p_value"].min()[names.index]
    chosen = evidence.sort_values(kind="stable").index[:most].tolist()
    which = "a" if len(labels) > 1 else "the"
    remark = f"\nThe {most} of {len(names)} kinds that differ most with {which} label"
    return chosen, remark if len(names) > most else ""


def kind_features(
    model: MIMLModel, bags: Bags, ax: Axes | None = None, *, kinds: Any = None, features: Any = None
) -> Axes:
    """A heat map of kinds by features: how far each kind's mean lies from that of all other instances.

    Parameters
    ----------
    model : fitted MIMLCausal or MIMLCausalRegressor
    bags : Bags
        The instances to measure, as in `MIMLCausal.describe`.
    ax : Matplotlib axes, optional
    kinds : list of numbers or names, optional
        By default all or, of over 40, those that differ most with a label.
    features : list of names, optional
        By default all or, of over 40, each kind's most distinctive.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = dc.plot.kind_features(model, bags, kinds=[0, 1])
    """
    require(model, "MIMLCausal", "kind_features")
    chosen, remark = _chosen_kinds(model, kinds, model.label_names_, _MOST_KINDS)
    sizes = model.describe(bags, sorted(chosen) if kinds is None else chosen, top=1).effect_sizes
    if not sizes.shape[1]:
        raise InputError("The bags have no features, so there is no heat map to draw.")
    if features is None:
        shown = _distinctive_features(np.nan_to_num(sizes.to_numpy()))
        if len(shown) < sizes.shape[1]:
            remark += f"\nThe {len(shown)} most distinctive of {sizes.shape[1]:,} features"
        sizes = sizes.iloc[:, shown]
    else:
        if (absent := [name for name in as_names(features) if name not in sizes]) or not as_names(features):
            raise InputError(
                f"features has {listed(absent) or 'no name'}, but the model's are "
                f"{listed(sizes.columns, 10)}."
            )
        sizes = sizes[list(as_names(features))]
    sizes = sizes.set_axis(model.kinds_["name"][sizes.index])
    inches = 0.22 * max(sizes.shape[1], 14), 0.9 + 0.22 * max(len(sizes), 7)
    bar = {"label": "SDs above the rest", "extend": "both"}
    ax = style.heat_map(ax, sizes, inches, bar, cmap="RdBu_r", vmin=-_DARKEST, vmax=_DARKEST)
    ax.set_xlabel(remark.strip(), color=GREY, size=9)
    return ax


def _distinctive_features(sizes: NDArray) -> NDArray:
    """Every kind's strongest feature, then its second, and so on, ordered by the kind that has most."""
    by_rank = np.argsort(-np.abs(sizes), axis=1, kind="stable")[:, :_MOST_FEATURES].T
    chosen = pd.unique(by_rank.ravel())[:_MOST_FEATURES]
    return chosen[np.lexsort((-sizes[:, chosen].max(axis=0), sizes[:, chosen].argmax(axis=0)))]


def effects(model: MIMLModel, ax: Axes | None = None, *, labels: Any = None, kinds: Any = None) -> Axes:
    """A forest plot: each kind's effect with its 95% interval and q-value, whatever its verdict.

    Parameters
    ----------
    model : fitted MIMLCausal or MIMLCausalRegressor
    ax : Matplotlib axes, optional
    labels : name or list of names, optional
        By default all, or the first 60.
    kinds : list of numbers or names, optional
        By default all or, where they would take over 60 lines, each label's strongest. A contact is shown
        only if it has a verdict, or is asked for.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = dc.plot.effects(model, labels="alpha")
    """
    require(model, "MIMLCausal", "effects")
    chosen = kind_numbers(kinds, term_names_of(model))
    shown, remark = first_labels(model, labels)
    provenance = provenance_of(model)
    judged = judged_for(model, shown)
    judged = judged[judged["kind"].isin(chosen)]
    if kinds is None:
        is_idle = judged["is_contact"] & (judged["verdict"] == "no evidence")
        judged = judged[judged["kind"].isin(judged.loc[~is_idle, "kind"])]
        chosen = judged["kind"].unique().tolist()
    most = len(chosen) if kinds is not None else max(1, _MOST_EFFECTS // len(shown))
    if most < len(chosen):
        remark += f"\nThe strongest {most} of {len(chosen)} kinds"
    n_lines = len(shown) * (min(most, len(chosen)) + 1)
    ax = style.axes_or_new(ax, 8.5, 1.5 + 0.21 * n_lines)
    size, y = style.fitting_size(ax, n_lines), 0
    rows: dict[int, dict[Any, Any]] = {}
    for label in shown:
        ax.axhspan(y - 0.5, y + 0.5, color=PALE, lw=0)
        heading = {"weight": "bold", "size": size, "va": "center", **AS_TYPED}
        ax.text(0.01, y, short(label), transform=ax.get_yaxis_transform(), **heading)
        own = judged[judged["label"] == label].head(most).sort_values("effect", ascending=False)
        rows |= dict(enumerate(own.to_dict("records"), y + 1))
        y += len(own) + 1
    words = {y: in_words(row) for y, row in rows.items()}
    for y, row in rows.items():
        look = _MARKS[words[y]["verdict"]]
        ax.plot([row["effect_low"], row["effect_high"]], [y, y], color=look["color"], lw=1.2)
        ax.plot(row["effect"], y, markersize=5, **look)
    names = [short(row["name"]) + ", halved" * (row["contrast"] == "halving") for row in rows.values()]
    ax.set_yticks(list(rows), names, fontsize=size, **AS_TYPED)
    figures = ax.secondary_yaxis("right")
    texts = [_figures(text, provenance.analysis.q_heading) for text in words.values()]
    figures.set_yticks(list(rows), texts, fontsize=size, color=INK)
    for axes in (ax, figures):
        axes.tick_params(axis="y", length=0)
    figures.spines[:].set_visible(False)
    ax.set_ylim(n_lines - 0.4, -0.5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    ax.set_xlabel(f"{provenance.analysis.effect_axis(provenance.outcome)}, with its 95% interval{remark}")
    style.open_frame(ax, "bottom")
    verdicts = {text["verdict"] for text in words.values()}
    style.top_legend(
        ax, [style.mark(label=name, **look) for name, look in _MARKS.items() if name in verdicts], **_TIGHT
    )
    return ax


def _figures(words: dict[str, str], q_heading: str) -> str:
    if "effect" not in words:
        return "unknown"
    interval = f" ({words['95% interval']})" if "95% interval" in words else ""
    q_value = words.get(q_heading)
    return words["effect"] + interval + (f", q = {q_value}" if q_value else "")


def shares(
    model: MIMLModel,
    bags: Bags,
    label: Any = None,
    ax: Axes | None = None,
    *,
    kinds: Any = None,
    paired_by: str | None = None,
) -> Axes:
    """Each kind's share of each bag's instances, in the bags with a label and in those without.

    A numeric outcome is cut at its median. A dot is a bag, and a bar is the mean. Of over 300 bags on one
    side, a seeded sample is drawn.

    Parameters
    ----------
    model : fitted MIMLCausal or MIMLCausalRegressor
    bags : Bags
        With the model's labels.
    label : str, optional
        By default the model's first.
    ax : Matplotlib axes, optional
    kinds : list of numbers or names, optional
        By default all or, of over 12, those that differ most with the label.
    paired_by : str, optional
        A metadata column, such as a donor. A line joins each one's mean with the label to that without.
        By default, that of the fit.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = dc.plot.shares(model, bags, "alpha")
    """
    require(model, "MIMLCausal", "shares")
    label = one_label(model, label)
    chosen, remark = _chosen_kinds(model, kinds, [label], _MOST_SHARES)
    bags, outcome = truth_of(model, bags)
    truth = outcome.values[:, outcome.names.index(label)]
    if paired_by is None and provenance_of(model).paired_by in bags.metadata:
        paired_by = provenance_of(model).paired_by
    if paired_by is not None and paired_by not in bags.metadata:
        raise InputError(
            f"paired_by is {paired_by!r}, but the bags' metadata has "
            f"{listed(bags.metadata.columns, 20) or 'no column'}."
        )
    usable = (bags.sizes > 0) & np.isfinite(truth)
    bags = bags[usable]
    if not len(bags):
        raise InputError(f"No bag has both instances and a known {label!r}, so there is nothing to draw.")
    found = kind_results(model, "plot.shares").kinds
    counts = kind_counts(align(model, bags), fitted_of(model).predictor, found, np.array(chosen))
    values = counts / bags.sizes[:, None]
    is_high, high, low = outcome.halves(truth[usable])
    rng, lines = np.random.default_rng(0), np.arange(len(chosen))
    ax, handles = style.axes_or_new(ax, 7.5, 1.5 + 0.5 * len(chosen)), []
    for side, colour, shift, word in [(is_high, VERMILION, -0.2, high), (~is_high, BLUE, 0.2, low)]:
        if not len(own := values[side]):
            continue
        dots = rng.permutation(own)[:_MOST_DOTS]
        heights = lines + shift + (paired_by is None) * rng.uniform(-0.1, 0.1, dots.shape)
        look: dict[str, Any] = {"s": 16, "alpha": 0.7} if len(dots) < 50 else {"s": 6, "alpha": 0.35}
        ax.scatter(
            dots, heights, color=colour, lw=0, zorder=2, clip_on=False, rasterized=dots.size > 500, **look
        )
        ax.vlines(own.mean(axis=0), lines + shift - 0.15, lines + shift + 0.15, color=INK, lw=1.5, zorder=3)
        handles.append(style.mark(colour, markersize=4, label=f"{word} ({counted(len(own), 'bag')})"))
    if paired_by is not None:
        _join_pairs(ax, values, is_high, bags.metadata[paired_by].to_numpy())
    for line in lines[1:]:
        ax.axhline(line - 0.5, color=PALE, lw=0.8)
    style.name_ticks(ax.yaxis, model.kinds_["name"][chosen].tolist(), style.fitting_size(ax, len(chosen)))
    ax.set_ylim(len(chosen) - 0.5, -0.5)
    _share_axis(ax, values.max(), remark)
    handles.append(style.mark(INK, "|", markersize=9, mew=1.5, label="mean"))
    style.top_legend(ax, handles, short(label), **_TIGHT)
    return ax


def _join_pairs(ax: Axes, values: NDArray, outcomes: NDArray, pairs: NDArray) -> None:
    without, having = (
        pd.DataFrame(values[outcomes == n]).groupby(pairs[outcomes == n]).mean() for n in (0, 1)
    )
    for pair in having.index.intersection(without.index)[:_MOST_DOTS]:
        heights = np.arange(values.shape[1]) + np.array([[-0.2], [0.2]])
        ax.plot([having.loc[pair], without.loc[pair]], heights, color=GREY, lw=0.5, alpha=0.6, zorder=1)


def _share_axis(ax: Axes, largest: float, remark: str) -> None:
    """Square roots show rare kinds beside common ones and, unlike logarithms, bags that have none."""
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
    top = min(1.0, 1.05 * largest) or 0.01
    ticks = [0.0]
    for tick in [*(step * 10.0**power for power in range(-6, 0) for step in (1, 2, 5)), 1.0]:
        if tick <= top and np.sqrt(tick) - np.sqrt(ticks[-1]) > 0.08 * np.sqrt(top):
            ticks.append(tick)
    ax.set(xlim=(0, top), xticks=ticks, xlabel=f"Share of a bag's instances, on a square-root scale{remark}")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.tick_params(axis="y", pad=8)
    style.open_frame(ax, "bottom")
