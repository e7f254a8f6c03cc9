"""The instances in two dimensions, coloured by their kinds or by those kinds' effects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from daskcaus.bags import Bags
from daskcaus.errors import InputError
from daskcaus.miml.model import MIMLModel, embedding_for, provenance_of
from daskcaus.validation import whole_number

from . import style
from .cause_plots import chosen_labels
from .style import AS_TYPED, BLUE, GREY, PALE, VERMILION, require, short

_COLOURS = colormaps["tab10"](range(10))[[0, 1, 2, 3, 4, 5, 6, 8, 9]]
_MARKERS = "o^s"
_EFFECTS = LinearSegmentedColormap.from_list("effects", [VERMILION, "#f4f1ea", BLUE])
_DOTS: dict[str, Any] = {"s": 10, "linewidths": 0, "rasterized": True}
# An effect near zero is nearly white.
_OUTLINED: dict[str, Any] = {**_DOTS, "linewidths": 0.2, "edgecolors": GREY}


def embedding(
    model: MIMLModel, bags: Bags, label: str | None = None, ax: Axes | None = None, *, n_instances: int = 2000
) -> Axes:
    """A t-SNE map of some instances of every kind. Near dots are alike, but long distances mean little.

    Parameters
    ----------
    model : fitted MIMLCausal or MIMLCausalRegressor
    bags : Bags
        The instances to draw from. They need no labels.
    label : str, optional
        Colours each kind by its effect on this label, and names those with a verdict. By default, each kind
        has a colour of its own. The dots lie in the same places either way.
    ax : Matplotlib axes, optional
    n_instances : int
        The most to draw. Each kind gets an equal part of them, so its dots don't show how common it is.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = dc.plot.embedding(model, bags, "alpha", n_instances=200)
    """
    require(model, "MIMLCausal", "embedding")
    labels = [None] if label is None else chosen_labels(model, label)
    if len(labels) > 1:
        raise InputError(
            f"plot.embedding colours by one label, but was given {len(labels)}. Draw each in turn."
        )
    dots = embedding_for(model, bags, whole_number("n_instances", n_instances))
    return draw_embedding(model, dots, labels[0], ax)


def draw_embedding(model: MIMLModel, dots: pd.DataFrame, label: str | None, ax: Axes | None = None) -> Axes:
    ax = style.axes_or_new(ax, 8, 5.5)
    style.open_frame(ax)
    ax.set(xticks=[], yticks=[])
    effects = model.effects_[model.effects_["kind"].isin(dots["kind"])]
    if label is None:
        _by_kind(ax, dots, effects)
    else:
        _by_effect(ax, dots, effects[effects["label"] == label], model)
        ax.set_title(short(label), fontsize=10, **AS_TYPED)
    return ax


def _by_kind(ax: Axes, dots: pd.DataFrame, effects: pd.DataFrame) -> None:
    """Of more kinds than there are marks, those that differ least with the labels are grey."""
    ranked = effects.sort_values("marginal_p_value", kind="stable").drop_duplicates("kind")
    named = ranked.head(len(_COLOURS) * len(_MARKERS)).sort_values("kind")
    others = dots[~dots["kind"].isin(named["kind"])]
    ax.scatter(others["x"], others["y"], color=PALE, **_DOTS)
    handles = []
    for place, kind in enumerate(named["kind"]):
        look = {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place // len(_COLOURS)]}
        ax.scatter("x", "y", data=dots[dots["kind"] == kind], **look, **_DOTS)
        handles.append(style.mark(markersize=5, **look))
    title = f"{len(named)} of {len(ranked)} kinds" if len(others) else None
    style.side_legend(ax, handles, [short(name) for name in named["name"]], title)


def _by_effect(ax: Axes, dots: pd.DataFrame, effects: pd.DataFrame, model: MIMLModel) -> None:
    """A kind with no evidence is grey, since its effect may be large and mere noise."""
    found = effects[effects["verdict"] != "no evidence"].dropna(subset="effect").set_index("kind")
    values = dots["kind"].map(found["effect"])
    ax.scatter("x", "y", data=dots[values.isna()], color=PALE, **_DOTS)
    most = np.abs(found["effect"].to_numpy()).max(initial=0) or 1
    scale: dict[str, Any] = {"cmap": _EFFECTS, "vmin": -most, "vmax": most}
    drawn = ax.scatter("x", "y", c=values.dropna(), data=dots[values.notna()], **scale, **_OUTLINED)
    provenance = provenance_of(model)
    bar = ax.figure.colorbar(drawn, ax=ax, location="bottom", shrink=0.6, aspect=40)
    bar.set_label(provenance.analysis.effect_axis(provenance.outcome), fontsize=9, **AS_TYPED)
    strongest = found.sort_values("marginal_p_value", kind="stable").head(len(_COLOURS) * len(_MARKERS) - 1)
    colours = [*drawn.to_rgba(strongest["effect"].to_numpy()), PALE]
    handles = [style.mark(colour, markeredgecolor=GREY, markeredgewidth=0.3) for colour in colours]
    names = [f"{short(row.name)}: {row.verdict}" for row in strongest.itertuples()]
    style.side_legend(ax, handles, [*names, "no evidence"])
