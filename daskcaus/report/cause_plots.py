"""Plots of the causes that a MIMLCausal model found."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.ticker import MaxNLocator

from daskcaus.errors import InputError
from daskcaus.validation import listed

from .style import (
    AS_TYPED,
    BLUE,
    GREY,
    INK,
    PALE,
    VERMILION,
    axes_or_new,
    fitting_size,
    open_frame,
    require,
    short,
)

if TYPE_CHECKING:
    from daskcaus.miml.estimator import MIMLCausal

_BARS: dict[str, dict[str, Any]] = {
    "cause": {"facecolor": BLUE, "edgecolor": BLUE},
    "suppresses": {"facecolor": VERMILION, "edgecolor": VERMILION},
    "undecided": {"facecolor": "white", "edgecolor": BLUE, "hatch": "////"},
    "bystander": {"facecolor": PALE, "edgecolor": GREY},
}
_MOST_LABELS = 60
_MOST_BARS = 120


def judged_groups(model: "MIMLCausal") -> pd.DataFrame:
    """A row per label and group of prototypes that passed the tests, causes first."""
    found = model.candidates_
    return found[found["verdict"] != "pruned"].drop_duplicates(["label", "group"])


def chosen_labels(model: "MIMLCausal", labels: Any) -> list[str]:
    if labels is None:
        return model.label_names_
    chosen = [str(label) for label in (labels if pd.api.types.is_list_like(labels) else [labels])]
    if not chosen or not set(chosen) <= set(model.label_names_):
        raise InputError(
            f"Asked for {labels!r}, but the model's labels are {listed(model.label_names_, 10)}."
        )
    return chosen


def _first_labels(model: "MIMLCausal", labels: Any) -> tuple[list[str], str]:
    """As many labels as one figure can hold, and a remark on the rest."""
    chosen = chosen_labels(model, labels)
    if labels is not None or len(chosen) <= _MOST_LABELS:
        return chosen, ""
    return chosen[:_MOST_LABELS], f"\nThe first {_MOST_LABELS} of {len(chosen)} labels"


def _group_name(members: Sequence[int], group: int, names: Mapping[int, Any] | None) -> str:
    named = [names[member] for member in (group, *members) if names is not None and member in names]
    if named:
        return short(named[0])
    return f"prototype {group}" + (f" +{len(members) - 1}" if len(members) > 1 else "")


def causes(
    model: "MIMLCausal",
    ax: Axes | None = None,
    *,
    labels: Any = None,
    names: Mapping[int, Any] | None = None,
    bystanders: bool = True,
) -> Axes:
    """Each label's causes, as bars of their effects, beside the undecided and the bystanders.

    A bar is a group of like prototypes: "prototype 7 +2" is number 7 and two neighbours. ``labels`` chooses
    the labels, and ``names`` maps prototypes' numbers to your own words for them.
    """
    require(model, "MIMLCausal", "causes")
    shown, remark = _first_labels(model, labels)
    groups = judged_groups(model)
    groups = groups if bystanders else groups[groups["verdict"] == "cause"]
    most = max(2, _MOST_BARS // len(shown))
    parts = [groups[groups["label"] == label] for label in shown]
    heights = [max(1, min(len(part), most + 1)) for part in parts]
    tops = np.cumsum([0, *(height + 0.6 for height in heights)])
    ax = axes_or_new(ax, 8.5, 1.3 + 0.21 * tops[-1])
    size, kinds = fitting_size(ax, tops[-1]), set()
    for part, top, height in zip(parts, tops, heights, strict=False):
        drawn = part if len(part) <= height else part.head(most)
        kinds |= {
            _draw_bar(ax, row, top + place, names, size) for place, row in enumerate(drawn.itertuples())
        }
        if len(drawn) < height:
            text = f"and {len(part) - most} more" if len(part) else "no cause found"
            _beside(ax, text, 0, top + height - 1, color=GREY, style="italic", size=size)
        if top:
            ax.axhline(top - 0.8, color=PALE, lw=0.8)
    ax.set_yticks(tops[:-1], map(short, shown), weight="bold", fontsize=size + 1, **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(tops[-1] - 0.8, -0.8)
    _effect_axis(ax, groups[groups["label"].isin(shown)], remark)
    handles = [Patch(label=kind, lw=0.8, **look) for kind, look in _BARS.items() if kind in kinds]
    if handles:
        ax.legend(
            handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9
        )
    return ax


def _draw_bar(ax: Axes, row: Any, y: float, names: Mapping[int, Any] | None, size: float) -> str:
    kind = "suppresses" if row.verdict == "cause" and row.effect < 0 else row.verdict
    margin = 2 * np.nan_to_num(row.effect_error)
    ax.barh(y, row.effect, 0.72, lw=0.8, **_BARS[kind])
    ax.plot([row.effect - margin, row.effect + margin], [y, y], color=INK, lw=0.9)
    colour = INK if row.verdict == "cause" else GREY
    _beside(
        ax,
        _group_name(row.members, row.group, names),
        max(0, row.effect + margin),
        y,
        color=colour,
        size=size,
    )
    return kind


def _beside(ax: Axes, text: str, x: float, y: float, **options: Any) -> None:
    ax.annotate(text, (x, y), (5, 0), textcoords="offset points", va="center", **AS_TYPED, **options)


def _effect_axis(ax: Axes, groups: pd.DataFrame, remark: str) -> None:
    effects, margins = groups["effect"].to_numpy(float), 2 * groups["effect_error"].fillna(0).to_numpy(float)
    low, high = np.min(effects - margins, initial=0), np.max(effects + margins, initial=0.2)
    ax.set_xlim(low - 0.01, high + 0.25 * (high - low))  # room for the names
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    ax.set_xticks([tick for tick in ticks if low - 0.01 <= tick <= min(1.001, ax.get_xlim()[1])])
    ax.axvline(0, color=GREY, lw=0.8)
    ax.set_xlabel(f"Effect: the fall in the label's probability when these instances are removed{remark}")
    open_frame(ax, "bottom")


def graph(
    model: "MIMLCausal", ax: Axes | None = None, *, labels: Any = None, names: Mapping[int, Any] | None = None
) -> Axes:
    """Arrows from causes to labels, as wide as their effects, and arcs for `causal_matrix_`'s links.

    ``labels`` and ``names`` are as in `causes`. Prototypes that cause no label are left out.
    """
    require(model, "MIMLCausal", "graph")
    shown, remark = _first_labels(model, labels)
    edges = model.causes_[model.causes_["label"].isin(shown)].drop_duplicates(["label", "group"])
    edges = edges.assign(row=pd.Index(shown).get_indexer(edges["label"]))
    # Each cause stands level with the middle of its labels, which keeps arrows from crossing.
    nodes = edges.groupby("group")["row"].mean().sort_values(kind="stable").index
    n_lines = max(len(nodes), len(shown))
    ax = axes_or_new(ax, 8.5, 1.2 + 0.26 * n_lines)
    size = fitting_size(ax, 1.4 * n_lines)
    left = dict(zip(nodes, (np.arange(len(nodes)) + 0.5) / max(1, len(nodes)), strict=True))
    right = (np.arange(len(shown)) + 0.5) / len(shown)
    for edge in edges.itertuples():
        look = {"color": BLUE} if edge.effect >= 0 else {"color": VERMILION, "linestyle": (0, (3, 1.5))}
        _arrow(ax, (0, left[edge.group]), (1, right[edge.row]), lw=0.6 + 3 * abs(edge.effect), **look)
    arcs = np.argwhere(model.causal_matrix_[np.ix_(nodes.astype(int), nodes.astype(int))])
    for cause, effect in nodes.to_numpy()[arcs]:
        _arc(ax, left[cause], left[effect], alpha=max(0.25, min(1, 15 / len(arcs))))
    for group, y in left.items():
        name = short(_group_name([group], group, names), 20)
        ax.text(-0.2, y, name, ha="center", va="center", size=size, **AS_TYPED)
    for label, y in zip(shown, right, strict=True):
        caused = (edges["label"] == label).any()
        text = short(label, 26) + ("" if caused else " (no cause found)")
        _beside(ax, text, 1, y, size=size, weight="bold" if caused else None, color=INK if caused else GREY)
    ax.set(xlim=(-0.8 if len(arcs) else -0.45, 1.6), ylim=(1, 0), xticks=[], yticks=[], xlabel=remark.strip())
    open_frame(ax)
    keys = [
        (Line2D([], [], color=BLUE, label="raises the label"), (edges["effect"] >= 0).any()),
        (Line2D([], [], color=VERMILION, ls="--", label="lowers it"), (edges["effect"] < 0).any()),
        (Line2D([], [], color=GREY, lw=0.8, label="link between prototypes"), len(arcs)),
    ]
    if handles := [handle for handle, is_drawn in keys if is_drawn]:
        ax.legend(
            handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9
        )
    return ax


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], **look: Any) -> None:
    ax.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=9, **look))


def _arc(ax: Axes, start: float, end: float, alpha: float) -> None:
    """Half an ellipse, which stays inside the axes however tall they are."""
    angles = np.linspace(0, np.pi, 40)
    x = -0.42 - (0.08 + 0.28 * abs(end - start)) * np.sin(angles)
    y = (start + end) / 2 + (start - end) / 2 * np.cos(angles)
    ax.plot(x, y, color=GREY, lw=0.8, alpha=alpha, marker=">", markevery=[-1], markersize=4)
