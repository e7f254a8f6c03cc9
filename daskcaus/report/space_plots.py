"""Plots of where instances lie: maps of one bag, and a spatial model's niches or contacts."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from scipy.special import ndtri

from daskcaus.bags import Bags, view_of
from daskcaus.bags.blocks import Runs
from daskcaus.bags.positions import positions_of
from daskcaus.errors import InputError
from daskcaus.miml.inputs import as_bags
from daskcaus.miml.kinds.names import kind_numbers
from daskcaus.miml.model import MIMLModel, fitted_of, provenance_of, term_names_of, tissue_of
from daskcaus.miml.space.neighbours import TOUCHING, neighbourhoods
from daskcaus.miml.summary import in_words
from daskcaus.stats.kernels import evenly_spaced

from . import style
from .cause_plots import judged_for, one_label
from .style import BLUE, GREY, INK, ORANGE, PALE, require, short

# The strong colours come first, and the greys are kept for the rest.
_COLOURS = colormaps["tab20"]([each for each in (*range(0, 20, 2), *range(1, 20, 2)) if each not in (14, 15)])
_MOST_DOTS = 200_000
_MOST_KINDS = 40
# The dots of a map cover about this many square points in all.
_INK_AREA = 30_000
_DARKEST_SCORE = 4


def one_bag(bags: Any, bag: int | str) -> Bags:
    """By its position or its id."""
    bags = as_bags(bags)
    one = (bags.loc[[bag]] if isinstance(bag, str) else bags[[bag]])[:1]
    if not one.n_instances:
        raise InputError(f"The bag {one.ids[0]!r} is empty, so there is nothing to draw. Choose another.")
    return one


def on_one_map(one: Bags) -> NDArray:
    """Each instance's x and y. Where a bag has several images, they lie side by side in rows."""
    view = view_of(one)
    places, images = positions_of(one).rows(Runs.merged(view.starts, view.sizes)).read()
    places = places[:, :2]
    if not images.any():
        return places
    places = places - pd.DataFrame(places).groupby(images).transform("min").to_numpy()
    down, across = np.divmod(images, math.ceil(math.sqrt(images.max() + 1)))
    return places + 1.1 * np.nanmax(places, axis=0) * np.column_stack([across, down])


def _dots(ax: Axes, places: NDArray, chosen: NDArray, scale: float = 1, **look: Any) -> None:
    shown = evenly_spaced(np.arange(len(places)), _MOST_DOTS)
    size = scale * np.clip(_INK_AREA / len(shown), 0.3, 40)
    x, y = places[shown[chosen[shown]]].T
    ax.scatter(x, y, s=size, rasterized=True, **{"linewidths": 0, **look})


def _key(colour: Any, edge: Any = None) -> Line2D:
    return style.mark(colour, markeredgecolor=edge, markeredgewidth=0.8)


def _as_map(ax: Axes, title: str) -> None:
    ax.set(aspect="equal", xticks=[], yticks=[])
    ax.yaxis.set_inverted(True)  # as in an image
    style.set_title(ax, title)
    style.open_frame(ax)


def kind_map(model: MIMLModel, bags: Bags, bag: int | str, label: Any = None, ax: Axes | None = None) -> Axes:
    """Draw one bag's instances where they lie, coloured by kind, with a ring around those of a cause.

    Of a contact "a near b", the instances of a that lie near b have the ring. A kind has one colour in every
    bag. Of over 18 kinds, the rarest that have no finding are grey.

    Parameters
    ----------
    model : fitted MIMLCausal, MIMLCausalRegressor or MIMLCausalSurvival
        It need not be spatial.
    bags : Bags
        With positions. Several images of one bag are drawn side by side, and depth is ignored.
    bag : int or str
        Its position or its id.
    label : str, optional
        Whose causes, or responses, to mark. By default the model's first.
    ax : Matplotlib axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells, clinical = dc.datasets.tissue_images(40)
    >>> images = dc.read_bags(cells, id_column="image", labels=clinical)
    >>> ax = dc.plot.kind_map(dc.MIMLCausal(kinds="cell_type").fit(images), images, "P001a")
    """
    require(model, "MIMLCausal", "kind_map")
    one = one_bag(bags, bag)
    places = on_one_map(one)
    prototypes, kinds = model.assign(one)[["prototype", "kind"]].to_numpy().T
    judged = judged_for(model, [one_label(model, label)])
    found = judged[judged["verdict"] == provenance_of(model).analysis.finding]
    verdicts = {row["kind"]: in_words(row)["verdict"] for row in found.to_dict("records")}
    ringed = np.isin(prototypes, [each for own in found["members"] for each in own])
    has_finding = ~model.kinds_.index.isin(judged.loc[judged["verdict"] == "no evidence", "kind"])
    ranked = np.argsort(-model.kinds_["instance_share"].to_numpy() - has_finding, kind="stable")
    ax = style.axes_or_new(ax, 8, 5)
    _dots(ax, places, ~np.isin(kinds, ranked[: len(_COLOURS)]), color=PALE)
    names = term_names_of(model)
    keys = {}
    for kind, colour in zip(ranked, _COLOURS, strict=False):
        _dots(ax, places, kinds == kind, color=colour)
        if (kinds == kind).any() and kind not in verdicts:
            keys[short(names[kind], 48)] = _key(colour)
    _dots(
        ax, places, ringed, 1.2, facecolors="none", edgecolors=INK, linewidths=min(1, 35 / len(kinds) ** 0.5)
    )
    colours = dict(zip(ranked, _COLOURS, strict=False))
    of_prototype = fitted_of(model).results.kinds.of_prototype
    marked = {
        f"{short(row.name, 48)}: {verdicts[row.kind]}": _key(colours.get(of_prototype[row.group], PALE), INK)
        for row in found.head(len(_COLOURS)).itertuples()
    }
    keys = marked | keys | ({"others": _key(PALE)} if len(ranked) > len(_COLOURS) else {})
    style.side_legend(ax, list(keys.values()), list(keys))
    _as_map(ax, short(one.ids[0]))
    return ax


def _spatial_table(model: MIMLModel, spatial: str, function: str) -> pd.DataFrame:
    """The model's ``contacts_`` or ``niches_``."""
    require(model, "MIMLCausal", function)
    if not hasattr(model, f"{spatial}_"):
        raise InputError(f"plot.{function} draws a model that was fitted with {spatial=}. Refit it so.")
    return getattr(model, f"{spatial}_")


def contact_map(
    model: MIMLModel, bags: Bags, bag: int | str, contact: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the two kinds of a contact in one bag, with a line between those that are neighbours.

    Parameters
    ----------
    model : a model that was fitted with ``spatial="contacts"``
    bags : Bags
    bag : int or str
        Its position or its id.
    contact : str or int, optional
        A name or number in ``contacts_``. By default, the one with the strongest evidence.
    ax : Matplotlib axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells, clinical = dc.datasets.tissue_images(40)
    >>> images = dc.read_bags(cells, id_column="image", labels=clinical)
    >>> touching = dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(images)
    >>> ax = dc.plot.contact_map(touching, images, "P001a", "T cell near Tumour")
    """
    tested = _spatial_table(model, "contacts", "contact_map")
    if contact is None:
        strongest = _scores(model.effects_).abs().groupby(model.effects_["kind"]).max()
        contact = strongest[tested.index].fillna(0).idxmax()
    (number,) = kind_numbers([contact], term_names_of(model))
    if number not in tested.index:
        raise InputError(f"{contact!r} is a kind, not a contact. Name one of the model's contacts_.")
    name, first, second = tested.loc[number, ["name", "first", "second"]]
    one = one_bag(bags, bag)
    places = on_one_map(one)
    (block,) = tissue_of(model, one).blocks
    links = [np.zeros((0, 2), int)]
    for image in block.images():
        of_either = np.flatnonzero(np.isin(image.kinds, [first, second]))
        for near in neighbourhoods(image.places, TOUCHING, of_either):
            partners = first + second - image.kinds[near.rows, None]
            rows, ranks = np.nonzero((image.kinds[near.others] == partners) & (near.shares > 0))
            links.append(image.rows[np.column_stack([near.rows[rows], near.others[rows, ranks]])])
    ax = style.axes_or_new(ax, 5, 5)
    _dots(ax, places, np.ones(len(places), bool), 0.6, color=PALE)
    lines = list(places[evenly_spaced(np.vstack(links), _MOST_DOTS)])
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.6, rasterized=True, zorder=2))
    colours = {second: ORANGE, first: BLUE}
    for kind, colour in colours.items():
        _dots(ax, places, block.kinds == kind, 0.6, color=colour, zorder=3)
    names = [short(model.kinds_["name"][kind], 28) for kind in colours]
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
    style.side_legend(ax, [_key(colour) for colour in colours.values()][::-1], names[::-1], **below)
    ratio = model.contact_ratios(one)[name].item()
    remark = "lacks one of the two" if np.isnan(ratio) else f"{ratio:.2f} times chance"
    _as_map(ax, f"{short(one.ids[0])}: {remark}")
    return ax


def _scores(effects: pd.DataFrame) -> pd.Series:
    """Each test as a normal deviate, with its effect's sign."""
    p_values = effects["p_value"].fillna(effects["marginal_p_value"])
    return -ndtri(p_values.clip(1e-300) / 2) * np.sign(effects["effect"])


def _inches(table: pd.DataFrame) -> tuple[float, float]:
    side = np.clip(3 / max(table.shape), 0.2, 0.45)
    return side * table.shape[1], 0.7 + side * max(len(table), 5)


def contacts(model: MIMLModel, label: Any = None, ax: Axes | None = None) -> Axes:
    """A heat map of the evidence for each contact, with a star on each finding. Untested pairs are grey.

    Parameters
    ----------
    model : a model that was fitted with ``spatial="contacts"``
    label : str, optional
        By default the model's first.
    ax : Matplotlib axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells, clinical = dc.datasets.tissue_images(40)
    >>> images = dc.read_bags(cells, id_column="image", labels=clinical)
    >>> ax = dc.plot.contacts(dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(images))
    """
    tested = _spatial_table(model, "contacts", "contacts")
    judged = judged_for(model, [one_label(model, label)]).join(
        tested[["first", "second"]], on="kind", how="inner"
    )
    kinds, places = np.unique(judged[["first", "second"]], return_inverse=True)
    rows, columns = np.hstack([places.reshape(-1, 2).T, places.reshape(-1, 2).T[::-1]])
    scores = np.full((len(kinds), len(kinds)), np.nan)
    scores[rows, columns] = np.tile(_scores(judged), 2)
    names = model.kinds_["name"][kinds]
    colours = colormaps["RdBu"].with_extremes(bad=GREY)
    table = pd.DataFrame(scores, names, names)
    bar = {"label": "Standard errors from no effect"}
    ax = style.heat_map(
        ax, table, _inches(table), bar, cmap=colours, vmin=-_DARKEST_SCORE, vmax=_DARKEST_SCORE
    )
    found = np.tile(judged["verdict"] == provenance_of(model).analysis.finding, 2)
    ax.scatter(columns[found], rows[found], marker="*", color="white", edgecolors=INK, linewidths=0.5, s=90)
    style.set_title(ax, short(judged["label"].iloc[0]))
    return ax


def niches(model: MIMLModel, ax: Axes | None = None) -> Axes:
    """A heat map of each niche's make-up. Of over 40 types, those that make up most of any niche are shown.

    Parameters
    ----------
    model : a model that was fitted with ``spatial="niches"``
    ax : Matplotlib axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells, clinical = dc.datasets.tissue_images(40)
    >>> images = dc.read_bags(cells, id_column="image", labels=clinical)
    >>> ax = dc.plot.niches(dc.MIMLCausal(kinds="cell_type", spatial="niches").fit(images))
    """
    table = _spatial_table(model, "niches", "niches").set_axis(model.kinds_["name"])
    table = table[table.max().nlargest(_MOST_KINDS).index]
    bar = {"label": "Share of a neighbourhood", "format": PercentFormatter(1)}
    return style.heat_map(ax, table, _inches(table), bar, cmap="Blues", norm=PowerNorm(0.5, 0, 1))
