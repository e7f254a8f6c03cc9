"""Plots of the causes that a MIMLCausal model found."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.ticker import MaxNLocator

from daskcaus.errors import InputError
from daskcaus.miml.model import MIMLModel, fitted_of, provenance_of
from daskcaus.miml.summary import judged_kinds, usually_detectable
from daskcaus.validation import listed

from . import style
from .style import AS_TYPED, BLUE, GREY, INK, PALE, VERMILION, require, short

_BARS: dict[str, dict[str, Any]] = {
    "cause": {"facecolor": BLUE, "edgecolor": BLUE},
    "suppresses": {"facecolor": VERMILION, "edgecolor": VERMILION},
    "undecided": {"facecolor": "white", "edgecolor": BLUE, "hatch": "////"},
    "bystander": {"facecolor": PALE, "edgecolor": GREY},
}
_MOST_LABELS = 60
_MOST_BARS = 120


def judged_for(model: MIMLModel, labels: list[str]) -> pd.DataFrame:
    judged = judged_kinds(fitted_of(model), provenance_of(model))
    return judged[judged["label"].isin(labels)]


def _require_causes(model: MIMLModel, function: str) -> None:
    require(model, "MIMLCausal", function)
    advice = "This model's label is a treatment, so use plot.effects or plot.shares."
    provenance_of(model).analysis.require_causes(f"plot.{function}", advice)


def _full_scale(model: MIMLModel, effects: Any) -> float:
    """The size beside which effects are drawn: the largest possible, or else the largest of these."""
    largest = provenance_of(model).outcome.largest_effect
    return largest if np.isfinite(largest) else np.nanmax([0, *np.abs(effects)]) or 1


def chosen_labels(model: MIMLModel, labels: Any) -> list[str]:
    if labels is None:
        return model.label_names_
    chosen = [str(label) for label in (labels if pd.api.types.is_list_like(labels) else [labels])]
    if not chosen or not set(chosen) <= set(model.label_names_):
        raise InputError(
            f"Asked for {labels!r}, but the model's labels are {listed(model.label_names_, 10)}."
        )
    return chosen


def one_label(model: MIMLModel, label: Any) -> str:
    """By default, the model's first."""
    return chosen_labels(model, None if label is None else [label])[0]


def first_labels(model: MIMLModel, labels: Any) -> tuple[list[str], str]:
    """As many labels as one figure can hold, and a remark on the rest."""
    chosen = chosen_labels(model, labels)
    if labels is not None or len(chosen) <= _MOST_LABELS:
        return chosen, ""
    return chosen[:_MOST_LABELS], f"\nThe first {_MOST_LABELS} of {len(chosen)} labels"


def _own_names(found: pd.DataFrame, names: Mapping[int | str, Any] | None) -> dict[str, Any]:
    """The user's words by each kind's name, whether they gave them by that or by one of its prototypes."""
    names = {} if names is None else names
    chosen = {key: names[key] for key in {*found["name"], *found["companion"].dropna()} if key in names}
    for row in found.itertuples():
        for prototype in (row.group, *row.members):
            if prototype in names:
                chosen.setdefault(row.name, names[prototype])
    return chosen


def causes(
    model: MIMLModel,
    ax: Axes | None = None,
    *,
    labels: Any = None,
    names: Mapping[int | str, Any] | None = None,
    bystanders: bool = True,
) -> Axes:
    """Draw each label's causes as bars of their effects, with 95% intervals.

    Parameters
    ----------
    model : MIMLCausal or MIMLCausalRegressor
        A fitted model.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.
    labels : str or list of str, optional
        The labels to show.
    names : dict, optional
        Your own words for kinds, each by its name in ``kinds_`` or by the number of one of its prototypes.
    bystanders : bool
        Whether to show the bystanders too.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.causes(model, labels="alpha", names={0: "round digits"})
    """
    _require_causes(model, "causes")
    shown, remark = first_labels(model, labels)
    judged = judged_for(model, shown)
    found = judged[judged["verdict"].isin(["cause", "undecided", "bystander"] if bystanders else ["cause"])]
    own_names, most = _own_names(found, names), max(2, _MOST_BARS // len(shown))
    parts = [
        _lines(found[found["label"] == label], judged[judged["label"] == label], most) for label in shown
    ]
    heights = [len(drawn) + bool(note) for drawn, note in parts]
    tops = np.cumsum([0, *(height + 0.6 for height in heights)])
    ax = style.axes_or_new(ax, 8.5, 1.3 + 0.21 * tops[-1])
    size, verdicts = style.fitting_size(ax, tops[-1]), set()
    for (drawn, note), top in zip(parts, tops, strict=False):
        verdicts |= {
            _draw_bar(ax, row, top + place, own_names, size) for place, row in enumerate(drawn.itertuples())
        }
        if note:
            _beside(ax, note, 0, top + len(drawn), color=GREY, style="italic", size=size)
        if top:
            ax.axhline(top - 0.8, color=PALE, lw=0.8)
    ax.set_yticks(tops[:-1], map(short, shown), weight="bold", fontsize=size + 1, **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(tops[-1] - 0.8, -0.8)
    _effect_axis(ax, model, found, remark)
    handles = [Patch(label=verdict, lw=0.8, **look) for verdict, look in _BARS.items() if verdict in verdicts]
    style.top_legend(ax, handles, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _lines(found: pd.DataFrame, judged: pd.DataFrame, most: int) -> tuple[pd.DataFrame, str]:
    """The rows of one label that get a bar, and the note below them."""
    drawn = found if len(found) <= most + 1 else found.head(most)
    notes = [f"and {len(found) - len(drawn)} more"] if len(drawn) < len(found) else []
    if not (found["verdict"] == "cause").any():
        reach = usually_detectable(judged)
        notes.append("no cause found" + (f" (it usually takes an effect of {reach})" if reach else ""))
    return drawn, "; ".join(notes)


def _draw_bar(ax: Axes, row: Any, y: float, own_names: dict[str, Any], size: float) -> str:
    verdict = "suppresses" if row.verdict == "cause" and row.effect < 0 else row.verdict
    ax.barh(y, np.nan_to_num(row.effect), 0.72, lw=0.8, **_BARS[verdict])
    ax.plot([row.effect_low, row.effect_high], [y, y], color=INK, lw=0.9)
    text = short(own_names.get(row.name, row.name)) + (", halved" if row.contrast == "halving" else "")
    if pd.notna(row.companion):
        text += f" (with {short(own_names.get(row.companion, row.companion), 20)})"
    end = np.nanmax([0, row.effect, row.effect_high])
    _beside(ax, text, end, y, color=INK if row.verdict == "cause" else GREY, size=size)
    return verdict


def _beside(ax: Axes, text: str, x: float, y: float, **options: Any) -> None:
    ax.annotate(text, (x, y), (5, 0), textcoords="offset points", va="center", **AS_TYPED, **options)


def _effect_axis(ax: Axes, model: MIMLModel, found: pd.DataFrame, remark: str) -> None:
    outcome = provenance_of(model).outcome
    ends = found[["effect", "effect_low", "effect_high"]].to_numpy(float).ravel()
    reach = 0.2 * _full_scale(model, ends)
    low, high = np.nanmin([0, *ends]), np.nanmax([reach, *ends])
    ax.set_xlim(low - reach / 20, high + 0.25 * (high - low))  # room for the names
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    last = 1.001 * outcome.largest_effect
    ax.set_xticks([tick for tick in ticks if ax.get_xlim()[0] <= tick <= min(last, ax.get_xlim()[1])])
    ax.axvline(0, color=GREY, lw=0.8)
    edit = "removed or halved" if (found["contrast"] == "halving").any() else "removed"
    edit += ",\nor when the kinds of a contact are separated" * bool(found["is_contact"].any())
    ax.set_xlabel(f"Effect: the fall in {outcome.words.quantity} when the kind is {edit}{remark}")
    style.open_frame(ax, "bottom")


def graph(
    model: MIMLModel,
    ax: Axes | None = None,
    *,
    labels: Any = None,
    names: Mapping[int | str, Any] | None = None,
) -> Axes:
    """Draw arrows from causes to labels, as wide as their effects, and arcs for the links between causes.

    Parameters
    ----------
    model : MIMLCausal or MIMLCausalRegressor
        A fitted model. Kinds that cause no label are left out.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.
    labels, names : optional
        As in `causes`.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.graph(model)
    """
    _require_causes(model, "graph")
    shown, remark = first_labels(model, labels)
    edges = judged_for(model, shown).query("verdict == 'cause'")
    texts = edges["name"].set_axis(edges["group"]).to_dict()
    edges = edges.assign(row=pd.Index(shown).get_indexer(edges["label"]))
    # Each cause stands level with the middle of its labels, which keeps arrows from crossing.
    nodes = edges.groupby("group")["row"].mean().sort_values(kind="stable").index
    n_lines = max(len(nodes), len(shown))
    ax = style.axes_or_new(ax, 8.5, 1.2 + 0.26 * n_lines)
    size = style.fitting_size(ax, 1.4 * n_lines)
    left = dict(zip(nodes, (np.arange(len(nodes)) + 0.5) / max(1, len(nodes)), strict=True))
    right = (np.arange(len(shown)) + 0.5) / len(shown)
    widest = _full_scale(model, edges["effect"])
    for edge in edges.itertuples():
        look = {"color": VERMILION, "linestyle": (0, (3, 1.5))} if edge.effect < 0 else {"color": BLUE}
        width = 0.6 + 3 * abs(np.nan_to_num(edge.effect / widest))
        ends = (0, left[edge.group]), (1, right[edge.row])
        ax.add_patch(FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=9, lw=width, **look))
    arcs = np.argwhere(model.causal_matrix_[np.ix_(nodes.astype(int), nodes.astype(int))])
    for cause, effect in nodes.to_numpy()[arcs]:
        _arc(ax, left[cause], left[effect], alpha=max(0.25, min(1, 15 / len(arcs))))
    own_names = _own_names(edges, names)
    for group, y in left.items():
        name = short(own_names.get(texts[group], texts[group]), 20)
        ax.text(-0.2, y, name, ha="center", va="center", size=size, **AS_TYPED)
    for label, y in zip(shown, right, strict=True):
        caused = (edges["label"] == label).any()
        text = short(label, 26) + ("" if caused else " (no cause found)")
        _beside(ax, text, 1, y, size=size, weight="bold" if caused else None, color=INK if caused else GREY)
    ax.set(xlim=(-0.8 if len(arcs) else -0.45, 1.6), ylim=(1, 0), xticks=[], yticks=[], xlabel=remark.strip())
    style.open_frame(ax)
    keys = [
        (Line2D([], [], color=BLUE, label="raises the label"), (edges["effect"] >= 0).any()),
        (Line2D([], [], color=VERMILION, ls="--", label="lowers it"), (edges["effect"] < 0).any()),
        (Line2D([], [], color=GREY, lw=0.8, label="link between kinds"), len(arcs)),
    ]
    style.top_legend(ax, [handle for handle, is_drawn in keys if is_drawn])
    return ax


def _arc(ax: Axes, start: float, end: float, alpha: float) -> None:
    """Half an ellipse, which stays inside the axes however tall they are."""
    angles = np.linspace(0, np.pi, 40)
    x = -0.42 - (0.08 + 0.28 * abs(end - start)) * np.sin(angles)
    y = (start + end) / 2 + (start - end) / 2 * np.cos(angles)
    ax.plot(x, y, color=GREY, lw=0.8, alpha=alpha, marker=">", markevery=[-1], markersize=4)
