"""What all plots share: colours that colour-blind readers can tell apart, and names shown as typed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.utils.validation import check_is_fitted

from daskcaus.errors import InputError

# From Okabe and Ito's palette.
BLUE, VERMILION, ORANGE = "#0072b2", "#d55e00", "#e69f00"
INK, GREY, PALE = "#22272e", "#737b85", "#dfe3e8"

# Without these, Matplotlib would typeset a name that holds dollar signs, or fail on it.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

_offscreen = ContextVar("offscreen", default=False)


@contextmanager
def offscreen() -> Iterator[None]:
    """Keep new figures away from pyplot, so that no window opens and no notebook shows them."""
    token = _offscreen.set(True)
    try:
        yield
    finally:
        _offscreen.reset(token)


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    if _offscreen.get():
        return Figure((width, height), layout="constrained").subplots()
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def short(name: Any, most: int = 36) -> str:
    """A name on one line. A long one loses its middle, since names often differ only at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def fitting_size(ax: Axes, n_lines: float, *, across: bool = False) -> float:
    """The font size at which so many lines fit down the axes, or side by side across them."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    points = (ax.bbox.width if across else ax.bbox.height) * 72 / figure.dpi
    return min(9.0, 0.85 * points / max(n_lines, 1))


def name_ticks(axis: Axis, names: Sequence[Any], size: float, **options: Any) -> None:
    """A name at 0, 1, 2, ..., or at every few of them if they would be too small to read."""
    step = int(-(-4.5 // size))
    texts = [short(name) for name in names[::step]]
    axis.set_ticks(range(0, len(names), step), texts, fontsize=min(9, size * step), **AS_TYPED, **options)
    axis.set_tick_params(length=0)


def open_frame(ax: Axes, *sides: str) -> None:
    """Keep only these sides of the frame."""
    for side, spine in ax.spines.items():
        spine.set(visible=side in sides, color=GREY)
    ax.tick_params(color=GREY)


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", size=10, **AS_TYPED)


def colour_bar(ax: Axes, drawn: Any, label: str, **options: Any) -> None:
    open_frame(ax.figure.colorbar(drawn, ax=ax, label=label, **options).ax)


def heat_map(
    ax: Axes | None, table: pd.DataFrame, inches: tuple[float, float], bar: dict[str, Any], **look: Any
) -> Axes:
    """A new figure has so many `inches` across and down, and room for the names besides."""
    margins = [0.075 * max(len(short(name)) for name in texts) for texts in (table.index, table.columns)]
    ax = axes_or_new(ax, margins[0] + 1.6 + inches[0], margins[1] + inches[1])
    image = ax.imshow(table.to_numpy(), aspect="auto", interpolation="none", **look)
    name_ticks(ax.yaxis, table.index.tolist(), fitting_size(ax, len(table)))
    name_ticks(ax.xaxis, table.columns.tolist(), fitting_size(ax, table.shape[1], across=True), rotation=90)
    open_frame(ax)
    colour_bar(ax, image, aspect=25, **bar)
    return ax


def mark(color: Any, marker: str = "o", **look: Any) -> Line2D:
    """A legend's key."""
    return Line2D([], [], linestyle="", color=color, marker=marker, **look)


def top_legend(ax: Axes, handles: Sequence[Any], title: str = "", **options: Any) -> None:
    if handles:
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)} | options
        legend = ax.legend(handles=handles, ncols=5, frameon=False, fontsize=9, title=title, **place)
        legend.get_title().set(weight="bold", size=10, **AS_TYPED)


def side_legend(
    ax: Axes, handles: Sequence[Any], names: list[str], title: str | None = None, **place: Any
) -> None:
    """Its names are shown as typed, even those that start with an underscore."""
    place = place or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    look: dict[str, Any] = {"fontsize": 8, "labelspacing": 0.2, "title_fontsize": 8, "frameon": False}
    legend = ax.legend(handles, [" "] * len(names), title=title, **place, **look)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_TYPED)


def is_a(model: Any, kind: str) -> bool:
    """By name, so that drawing one kind of model never imports the other."""
    names = [base.__name__ for base in type(model).__mro__]
    return not {kind, f"{kind}Regressor", f"{kind}Survival"}.isdisjoint(names)


def require(model: Any, kind: str, function: str) -> None:
    """Refuse the wrong kind of model, or one that is not fitted."""
    if not is_a(model, kind):
        raise InputError(f"plot.{function} draws a fitted {kind}, but was given a {type(model).__name__}.")
    check_is_fitted(model)
