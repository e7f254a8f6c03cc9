"""Plots of an outcome by a kind's amount: the model's curve, and the survival that was observed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from daskcaus.bags import Bags
from daskcaus.errors import InputError
from daskcaus.miml.describe.census import kind_counts
from daskcaus.miml.kinds.names import kind_numbers
from daskcaus.miml.model import MIMLModel, align, fitted_of, provenance_of, term_names_of, truth_of
from daskcaus.miml.patients import as_scored
from daskcaus.stats.kernels import evenly_spaced
from daskcaus.stats.survival import kaplan_meier

from . import style
from .style import AS_TYPED, BLUE, GREY, VERMILION, require, short

_MOST_STEPS = 1_000


def _percent(value: float, _: Any = None) -> str:
    return f"{100 * value:.{2 if value < 0.1 else 3}g}%"


def dose_response(model: MIMLModel, label: Any, kind: Any, ax: Axes | None = None) -> Axes:
    """Draw the mean outcome had every bag each amount of a kind, with all else as it is, and a 95% band.

    Parameters
    ----------
    model : fitted MIMLCausal, MIMLCausalRegressor or MIMLCausalSurvival
    label, kind
        As in `MIMLCausal.dose_response`.
    ax : Matplotlib axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = dc.plot.dose_response(model, "alpha", 0)
    """
    require(model, "MIMLCausal", "dose_response")
    curve = model.dose_response(label, kind)
    names = term_names_of(model)
    name = names[kind_numbers([kind], names)[0]]
    unit = curve.columns[0]
    ax = style.axes_or_new(ax, 4.8, 3.4)
    ax.fill_between(curve[unit], curve["low"], curve["high"], color=BLUE, alpha=0.18, lw=0)
    ax.plot(curve[unit], curve.iloc[:, 1], color=BLUE, marker="o", markersize=3)
    if unit == "share":
        ax.xaxis.set_major_formatter(FuncFormatter(_percent))
    elif unit == "count":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    measure = "Ratio to chance" if unit == "ratio" else unit.capitalize()
    ax.set_xlabel(f"{measure} of {short(name)}", **AS_TYPED)
    ax.set_ylabel(provenance_of(model).outcome.words.quantity.removeprefix("the ").capitalize())
    style.set_title(ax, short(model.label_names_[0] if label is None else label))
    style.open_frame(ax, "left", "bottom")
    return ax


def survival(model: MIMLModel, bags: Bags, kind: Any, ax: Axes | None = None, *, y: Any = None) -> Axes:
    """Draw Kaplan-Meier curves, with 95% bands, for the bags with little, some and much of a kind.

    Those are thirds of the bags. Where many lack the kind, they are those, and the halves of the rest.
    A group of bags with one outcome, such as a patient's slides, counts once. Nothing is held fixed, so a
    bystander's curves differ too.

    Parameters
    ----------
    model : fitted MIMLCausalSurvival
    bags : Bags
        With the fit's columns of times and events, unless `y` has those.
    kind : int or str
        By number or name.
    ax : Matplotlib axes, optional
    y : structured array or DataFrame, optional
        As in the model's `fit`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells, clinical = dc.datasets.tumour_cohort(100)
    >>> tumours = dc.read_bags(cells, id_column="slide", metadata=clinical)
    >>> fitted = dc.MIMLCausalSurvival(kinds="cell_type").fit(tumours, time="months", event="status")
    >>> ax = dc.plot.survival(fitted, tumours, "Treg")
    """
    require(model, "MIMLCausalSurvival", "survival")
    (drawn,) = survival_by_kinds(model, bags, kind_numbers([kind], model.kinds_["name"]), ax, y)
    return drawn


def survival_by_kinds(
    model: MIMLModel, bags: Bags, kinds: list[int], ax: Axes | None = None, y: Any = None
) -> Iterator[Axes]:
    """A plot for each, from one pass over the bags."""
    bags, outcome = truth_of(model, bags, y)
    usable = np.isfinite(outcome.values[:, 0]) & (bags.sizes > 0)
    if not usable.any():
        raise InputError("No bag has both instances and a known follow-up, so there is nothing to draw.")
    bags = bags[usable]
    fitted = fitted_of(model)
    amounts = kind_counts(align(model, bags), fitted.predictor, fitted.results.kinds, np.array(kinds))
    as_shares = fitted.results.in_size.any()
    amounts = amounts / (bags.sizes[:, None] if as_shares else 1)
    observed, amounts = as_scored(bags, outcome.values[usable], amounts)
    for kind, own in zip(kinds, amounts.T, strict=True):
        axes = style.axes_or_new(ax, 5.4, 3.8)
        sides = _sides(own, bool(fitted.results.effects.halved[kind]))
        for side, colour in zip(sides, [BLUE, GREY, VERMILION], strict=True):
            if side.any():
                ends = map(_percent if as_shares else "{:.3g}".format, np.quantile(own[side], [0, 1]))
                _draw_curve(axes, observed[side, 0], " to ".join(dict.fromkeys(ends)), colour)
        axes.axvline(outcome.coding["horizon"], color=GREY, lw=0.8, ls=":")
        axes.set(xlim=(0, None), ylim=(0, 1.02), ylabel="Share free of the event")
        axes.set_xlabel(short(outcome.coding["time"] or "time"), **AS_TYPED)
        style.set_title(axes, short(model.kinds_["name"][kind]))
        axes.legend(loc="lower left", frameon=False, fontsize=8)
        style.open_frame(axes, "left", "bottom")
        yield axes


def _sides(amounts: NDArray, nearly_all_hold: bool) -> list[NDArray]:
    if nearly_all_hold or not amounts.any():
        low, high = np.quantile(amounts, [1 / 3, 2 / 3])
    else:
        low, high = 0, np.median(amounts[amounts > 0])
    return [amounts <= low, (amounts > low) & (amounts <= high), amounts > high]


def _draw_curve(ax: Axes, observed: NDArray, words: str, colour: str) -> None:
    curve = np.column_stack(kaplan_meier(np.abs(observed), observed > 0))
    shown = np.unique(np.r_[evenly_spaced(np.arange(len(curve)), _MOST_STEPS), len(curve) - 1])
    times, free, low, high = np.vstack([[0, 1, 1, 1], curve[shown]]).T
    ax.fill_between(times, low, high, step="post", color=colour, alpha=0.12, lw=0)
    label = f"{words} (n = {len(observed):,}; {np.sum(observed > 0):,} events)"
    ax.step(times, free, where="post", color=colour, label=label)
