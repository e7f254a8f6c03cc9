"""What each kind of instance is like, for the report."""

from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags
from daskcaus.bags.per_instance import INSTANCE_LABEL
from daskcaus.miml.describe.description import Description, phrases
from daskcaus.miml.model import MIMLModel, provenance_of
from daskcaus.validation import shorten

from .instance_plots import Draw, draw_tiles, instances_at
from .parts import Table, cell, picture
from .style import axes_or_new

_MOST_ILLUSTRATED = 80
_N_EXEMPLARS = 8
_LONGEST_GIST = 90


def portraits(
    model: MIMLModel, found: pd.DataFrame, bags: Bags | None, draw: Draw | None
) -> dict[int, dict[str, Any]]:
    """The kinds of these rows of `judged_kinds`, by leading prototype."""
    # Causes come first, in case there are too many to draw.
    found = found.sort_values(
        "verdict", key=lambda verdicts: ~verdicts.isin(["cause", "responds"]), kind="stable"
    )
    found, has_kinds, description = found.drop_duplicates("group"), hasattr(model, "kinds_"), None
    if bags is not None and has_kinds and len(found):
        description = model.describe(bags, found["kind"], top=_N_EXEMPLARS)
    kinds: dict[int, dict[str, Any]] = {}
    for place, row in enumerate(found.itertuples()):
        nearest = model.exemplars_[model.exemplars_["prototype"] == row.group].drop(columns="prototype")
        instances, is_drawn = model.prototypes_[[row.group]], place < _MOST_ILLUSTRATED
        if bags is not None and is_drawn and len(typical := _typical(model, bags, row, description)):
            nearest, instances = typical, instances_at(bags, typical)
        portrait = kinds[row.group] = _portrait(
            model, row.group, nearest, instances, draw if is_drawn else None
        )
        portrait["shares"] = model.kinds_.loc[row.kind].to_dict() if has_kinds else None
        if description is not None and description.kinds.at[row.kind, "n_instances"]:
            portrait |= _described(description, row.kind, portrait, with_features=draw is None)
    return kinds


def _typical(model: MIMLModel, bags: Bags, row: Any, description: Description | None) -> pd.DataFrame:
    """A model in format 1 has no description, and goes by nearness to a prototype alone."""
    if description is None:
        return model.exemplars(bags, row.group, _N_EXEMPLARS)
    return description.examples[description.examples["kind"] == row.kind].drop(columns=["kind", "name"])


def _portrait(
    model: MIMLModel, prototype: int, nearest: pd.DataFrame, instances: np.ndarray, draw: Draw | None
) -> dict[str, Any]:
    traits = {} if draw or provenance_of(model).kinds_column else _traits(model, prototype)
    mark, n_marked = _usual_mark(nearest)
    return {
        "gist": f"typically {cell(mark)}" if mark else ", ".join(list(traits)[:2]),
        "mark": mark,
        "traits": [f"{trait} ({values})" for trait, values in traits.items()],
        "phrases": {},
        "known_as": mark and f"{n_marked} of its {len(nearest)} most typical instances are marked {mark}",
        "nearest": instance_table(nearest.head(3), {}),
        "strip": _strip(instances, draw) if draw else None,
        "thumbnail": _strip(instances[:1], draw) if draw else None,
    }


def _described(
    description: Description, kind: int, portrait: dict[str, Any], *, with_features: bool
) -> dict[str, Any]:
    """What the kind's instances show, in place of what its prototype alone does."""
    said = phrases(description, kind)
    said = {what: text for what, text in said.items() if with_features or what not in ("high", "low")}
    # A kind may span several prototypes, so the instances nearest to one can't speak for it.
    marks = description.words.query("kind == @kind and column == @INSTANCE_LABEL and share > 0.5")
    mark, gist = next(iter(marks["word"]), ""), portrait["gist"]
    if "typical" in said:
        examples = description.examples[description.examples["kind"] == kind]
        gist = f"“{shorten(examples[description.text_column].dropna().iloc[0], _LONGEST_GIST)}”"
    elif mark:
        gist = f"typically {cell(mark)}"
    elif said.keys() & {"high", "low"}:
        features = description.features[description.features["kind"] == kind]
        strong = features[features["effect_size"].abs() > features["effect_size"].abs().max() / 3].head(3)
        gist = ", ".join(
            f"{'high' if row.effect_size > 0 else 'low'} {row.feature}" for row in strong.itertuples()
        )
    return {"gist": gist, "mark": mark, "known_as": "", "traits": [], "phrases": said}


def instance_table(frame: pd.DataFrame, formats: dict[str, str]) -> Table:
    spread = frame.columns.str.startswith(f"{INSTANCE_LABEL}_")  # a column per label would fill the page
    return Table.of(frame.loc[:, ~spread].iloc[:, :10].dropna(axis=1, how="all"), formats)


def _strip(instances: np.ndarray, draw: Draw) -> str:
    ax = axes_or_new(None, 0.6 * len(instances), 0.6)
    ax.figure.set(layout_engine="none")
    ax.set_position((0, 0, 1, 1))
    draw_tiles(ax, instances, None, draw, len(instances))
    return picture(ax)


def _traits(model: MIMLModel, prototype: int, most: int = 3) -> dict[str, str]:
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
