"""What each kind of instance is like, for the report."""

from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags
from daskcaus.bags.per_instance import INSTANCE_LABEL
from daskcaus.miml.estimator import MIMLCausal

from .instance_plots import Draw, draw_tiles, instances_at
from .parts import Table, cell, picture
from .style import axes_or_new

_MOST_ILLUSTRATED = 80
_N_EXEMPLARS = 8
_N_NEIGHBOURS = 200


def portraits(
    model: MIMLCausal, found: pd.DataFrame, bags: Bags | None, draw: Draw | None
) -> dict[int, dict[str, Any]]:
    """The kinds of these rows of `judged_kinds`, by leading prototype."""
    # Causes come first, in case there are too many to draw.
    found = found.sort_values("verdict", key=lambda verdicts: verdicts != "cause", kind="stable")
    has_kinds = hasattr(model, "kinds_")
    assigned = model.assign(bags)["kind"] if bags is not None and has_kinds else None
    kinds: dict[int, dict[str, Any]] = {}
    for place, row in enumerate(found.drop_duplicates("group").itertuples()):
        nearest = model.exemplars_[model.exemplars_["prototype"] == row.group].drop(columns="prototype")
        instances = model.prototypes_[[row.group]]
        if bags is not None and place < _MOST_ILLUSTRATED:
            members = None if assigned is None else assigned.index[assigned == row.kind]
            if len(typical := _typical(model, bags, row.group, members)):
                nearest, instances = typical, instances_at(bags, typical)
        kinds[row.group] = _portrait(
            model, row.group, nearest, instances, draw if place < _MOST_ILLUSTRATED else None
        )
        kinds[row.group]["shares"] = model.kinds_.loc[row.kind].to_dict() if has_kinds else None
    return kinds


def _typical(model: MIMLCausal, bags: Bags, prototype: int, members: pd.Index | None) -> pd.DataFrame:
    """The `members` that are nearest to a prototype. Nearness alone doesn't decide an instance's kind."""
    nearest = model.exemplars(bags, prototype, _N_NEIGHBOURS)
    if members is not None:
        nearest = nearest[pd.MultiIndex.from_frame(nearest[["bag", "position"]]).isin(members)]
    return nearest.head(_N_EXEMPLARS)


def _portrait(
    model: MIMLCausal, prototype: int, nearest: pd.DataFrame, instances: np.ndarray, draw: Draw | None
) -> dict[str, Any]:
    traits = {} if draw else _traits(model, prototype)
    mark, n_marked = _usual_mark(nearest)
    return {
        "gist": f"typically {cell(mark)}" if mark else ", ".join(list(traits)[:2]),
        "traits": [f"{trait} ({values})" for trait, values in traits.items()],
        "known_as": mark and f"{n_marked} of its {len(nearest)} most typical instances are marked {mark}",
        "nearest": instance_table(nearest.head(3), {}),
        "strip": _strip(instances, draw) if draw else None,
        "thumbnail": _strip(instances[:1], draw) if draw else None,
    }


def instance_table(frame: pd.DataFrame, formats: dict[str, str]) -> Table:
    spread = frame.columns.str.startswith(f"{INSTANCE_LABEL}_")  # a column per label would fill the page
    return Table.of(frame.loc[:, ~spread].iloc[:, :10].dropna(axis=1, how="all"), formats)


def _strip(instances: np.ndarray, draw: Draw) -> str:
    ax = axes_or_new(None, 0.6 * len(instances), 0.6)
    ax.figure.set(layout_engine="none")
    ax.set_position((0, 0, 1, 1))
    draw_tiles(ax, instances, None, draw, len(instances))
    return picture(ax)


def _traits(model: MIMLCausal, prototype: int, most: int = 3) -> dict[str, str]:
    """The features in which a prototype stands furthest from the others, with their values."""
    centres = model.prototypes_.astype(float)
    usual, spread = np.median(centres, axis=0), centres.std(axis=0)
    deviations = (centres[prototype] - usual) / np.where(spread > 0, spread, np.inf)
    names = getattr(model, "feature_names_in_", [f"feature {i}" for i in range(len(usual))])
    return {
        f"{'high' if deviations[i] > 0 else 'low'} {names[i]}": (
            f"{cell(centres[prototype, i])}; usually {cell(usual[i])}"
        )
        for i in np.argsort(-np.abs(deviations), kind="stable")[:most]
        if abs(deviations[i]) > np.abs(deviations).max() / 3
    }


def _usual_mark(nearest: pd.DataFrame) -> tuple[str, int]:
    """The instance label that most of a prototype's nearest instances carry, if any, and how many do."""
    if INSTANCE_LABEL not in nearest or pd.api.types.is_numeric_dtype(nearest[INSTANCE_LABEL]):
        return "", 0
    counts = nearest[INSTANCE_LABEL].value_counts()
    if counts.empty or 2 * counts.iloc[0] <= len(nearest):
        return "", 0
    return str(counts.index[0]), counts.iloc[0]
