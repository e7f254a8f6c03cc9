"""Plots of the instances behind a MIMLCausal model's findings."""

import math
import textwrap
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.spatial import KDTree

from daskcaus.bags import Bags, view_of
from daskcaus.bags.positions import has_positions
from daskcaus.miml.inputs import as_bags
from daskcaus.miml.model import MIMLModel, provenance_of

from . import style
from .cause_plots import one_label
from .pictures import Thumbnail, bag_positions, thumbnails_at
from .space_plots import on_one_map, one_bag
from .style import AS_TYPED, BLUE, GREY, PALE, require, short

Draw = Callable[[NDArray, Axes], object]


def draw_profile(instance: NDArray, ax: Axes) -> None:
    """An instance's features, in order."""
    ax.fill_between(np.arange(len(instance) + 1), [*instance, 0], step="post", color=BLUE, lw=0)


def draw_thumbnail(thumbnail: Thumbnail, ax: Axes) -> None:
    if thumbnail.image is not None:
        ax.imshow(thumbnail.image)
        return
    words = textwrap.fill(f"{thumbnail.problem}: {thumbnail.path[-40:]}", 14)
    ax.text(0.5, 0.5, words, ha="center", va="center", size=6, color=GREY, clip_on=True, **AS_TYPED)


def draw_tiles(
    ax: Axes,
    instances: Collection[Any],
    captions: Sequence[str] | None,
    draw: Callable[[Any, Axes], object],
    n_across: int,
) -> None:
    """Fill the axes with a grid of small ones, and draw an instance in each."""
    n_down = math.ceil(len(instances) / n_across)
    filled = 0.92 if captions is None else 0.76
    for place, instance in enumerate(instances):
        down, across = divmod(place, n_across)
        corner = (across + 0.04) / n_across, 1 - (down + 0.04 + filled) / n_down
        tile = ax.inset_axes((*corner, 0.92 / n_across, filled / n_down))
        draw(instance, tile)
        tile.set(xticks=[], yticks=[])
        if captions is not None:
            tile.set_xlabel(captions[place], size=7, color=GREY, labelpad=2, **AS_TYPED)
        tile.spines[:].set_color(PALE)
    ax.set_axis_off()


def exemplars(
    model: MIMLModel,
    bags: Bags,
    prototype: int,
    draw: Draw | None = None,
    n: int = 9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the instances that are nearest to a prototype, each captioned with its bag and position.

    Parameters
    ----------
    model : MIMLCausal or MIMLCausalRegressor
        A fitted model.
    bags : Bags
        The bags to search.
    prototype : int
        A row of the model's ``prototypes_``.
    draw : function of an instance and Matplotlib axes, optional
        Draws one instance. By default, its picture is shown if the bags were read with ``image_column``,
        and else the profile of its features.
    n : int
        How many to draw.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.exemplars(model, bags, 0, lambda row, ax: ax.imshow(row.reshape(8, 8)))
    """
    require(model, "MIMLCausal", "exemplars")
    bags = as_bags(bags)
    nearest = model.exemplars(bags, prototype, n)
    n_across = max(1, min(len(nearest), 9))
    ax = style.axes_or_new(ax, max(3, 0.95 * n_across), 0.45 + 1.15 * math.ceil(len(nearest) / n_across))
    box = ax.bbox
    n_across = max(n_across if box.width > 2 * box.height else 1, math.ceil(math.sqrt(len(nearest))))
    captions = [f"{short(row.bag, 11)}: {row.position}" for row in nearest.itertuples()]
    if draw is None and (thumbnails := thumbnails_at(bags, nearest)):
        draw_tiles(ax, thumbnails, captions, draw_thumbnail, n_across)
    else:
        draw_tiles(ax, instances_at(bags, nearest), captions, draw or draw_profile, n_across)
    style.set_title(ax, f"Nearest to prototype {prototype} (bag: position)")
    return ax


def instances_at(bags: Bags, places: pd.DataFrame) -> NDArray:
    """The features of the instances that a frame names by bag and position."""
    rows = view_of(bags).take(bag_positions(bags, places["bag"]), places["position"])
    return rows.astype(np.promote_types(rows.dtype, np.float32))


def instance_scores(
    model: MIMLModel, bags: Bags, bag: int | str, label: Any = None, ax: Axes | None = None
) -> Axes:
    """How likely each instance of one bag is to set off a label: a map if it has coordinates, or else bars.

    Parameters
    ----------
    model : MIMLCausal or MIMLCausalRegressor
        A fitted model.
    bags : Bags
        The collection that holds the bag.
    bag : int or str
        Its position or its id.
    label : str, optional
        By default the bag's likeliest, or a regressor's first.
    ax : Matplotlib axes, optional
        Where to draw. By default, a new figure that fits.

    Returns
    -------
    Axes
        What was drawn on.

    Examples
    --------
    >>> ax = dc.plot.instance_scores(model, bags, 0, "alpha")
    """
    require(model, "MIMLCausal", "instance_scores")
    one = one_bag(bags, bag)
    outcome = provenance_of(model).outcome
    expected = pd.Series(np.ravel(model.what_if(one))[-len(outcome.names) :], outcome.names)
    label = outcome.foremost(expected) if label is None else one_label(model, label)
    scores = model.instance_scores(one)[label].to_numpy()
    places = on_one_map(one) if has_positions(one) else np.array(np.nan)
    limits = outcome.score_range(scores)
    if np.isfinite(places).all():
        ax = style.axes_or_new(ax, 6.5, 5)
        _draw_map(ax, places, scores, limits)
    else:
        ax = style.axes_or_new(ax, 6.5, 2.6)
        _draw_scores(ax, scores, limits)
    value = outcome.words.bag_value.format(expected[label])
    style.set_title(ax, f"{short(label)} in the bag {short(one.ids[0])}: {value}")
    return ax


def _draw_scores(ax: Axes, scores: NDArray, limits: tuple[float, float]) -> None:
    # Lines keep their width, so one key instance among ten thousand still shows.
    ax.vlines(np.arange(len(scores)), 0, scores, color=BLUE, lw=float(np.clip(250 / len(scores), 1, 14)))
    ax.set(xlabel="Position of the instance", ylabel="Score", ylim=limits)
    ax.set_xlim(-0.5 - len(scores) / 100, len(scores) * 1.01 - 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.open_frame(ax, "left", "bottom")


def _draw_map(ax: Axes, places: NDArray, scores: NDArray, limits: tuple[float, float]) -> None:
    distinct = np.unique(places, axis=0)
    side = np.median(KDTree(distinct).query(distinct, 2)[0][:, 1]) if len(distinct) > 1 else 1.0
    side = max(side, np.ptp(places, axis=0).max() / 300)
    order = np.argsort(scores)  # the highest on top, where tiles overlap
    squares = places[order, None] + side / 2 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    tiles = PolyCollection(list(squares), array=scores[order], cmap="cividis", clim=limits, lw=0)
    tiles.set(antialiased=False, rasterized=len(scores) > 500)
    ax.add_collection(tiles)
    ax.autoscale_view()
    ax.set(aspect="equal", xlabel="x", ylabel="y")
    ax.yaxis.set_inverted(True)  # as in an image
    style.open_frame(ax, "left", "bottom")
    style.colour_bar(ax, tiles, "Score", shrink=0.6)
