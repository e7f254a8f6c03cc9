"""What each kind of instance is like, for the report."""

from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags
from daskcaus.bags.per_instance import INSTANCE_LABEL
from daskcaus.miml.describe.description import Description, phrases
from daskcaus.miml.model import MIMLModel, description_of, fitted_of, provenance_of
from daskcaus.validation import shorten

from .instance_plots import Draw, draw_tiles, instances_at
from .parts import Table, cell, picture
from .pictures import thumbnails_at
from .style import axes_or_new
from .vocabulary import nouns_of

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
    found = found.drop_duplicates("group")
    contacts = {row.group: _contact_portrait(model, row) for row in found[found["is_contact"]].itertuples()}
    found = found[~found["is_contact"]]
    description = None
    if bags is not None and len(found):
        description = description_of(model, bags, found["kind"], _N_EXEMPLARS)
    kinds: dict[int, dict[str, Any]] = {}
    for place, row in enumerate(found.itertuples()):
        nearest = model.exemplars_[model.exemplars_["prototype"] == row.group].drop(columns="prototype")
        instances = model.prototypes_[[row.group]]
        is_drawn = place < _MOST_ILLUSTRATED
        said = {}
        if bags is not None and description and description.kinds.at[row.kind, "n_instances"]:
            said = _described(description, row.kind, with_features=draw is None)
            if is_drawn:
                examples = description.examples
                nearest = examples[examples["kind"] == row.kind].drop(columns=["kind", "name"])
                instances = instances_at(bags, nearest)
                said["pictures"] = [] if draw else thumbnails_at(bags, nearest)
        kinds[row.group] = _portrait(model, row, nearest, instances, draw if is_drawn else None) | said
    return kinds | contacts


def _contact_portrait(model: MIMLModel, row: Any) -> dict[str, Any]:
    nothing = dict.fromkeys(
        ["gist", "mark", "traits", "phrases", "shares", "nearest", "strip", "thumbnail"], ""
    )
    return nothing | {"pictures": [], "contact": model.contacts_.loc[row.kind].to_dict()}


def _portrait(
    model: MIMLModel, row: Any, nearest: pd.DataFrame, instances: np.ndarray, draw: Draw | None
) -> dict[str, Any]:
    traits = {} if draw or provenance_of(model).reads_kinds else _traits(model, row.group)
    if provenance_of(model).reads_kinds:
        nearest = nearest.drop(columns="distance").rename(
            columns={"bag": nouns_of(provenance_of(model)).get("bag", "bag")}
        )
    results = fitted_of(model).results
    shares = {"instances": results.instance_shares[row.kind], "bags": results.bag_shares[row.kind]}
    return {
        "gist": ", ".join(list(traits)[:2]),
        "mark": "",
        "contact": None,
        "traits": [f"{trait} ({values})" for trait, values in traits.items()],
        "phrases": {},
        "shares": None if np.isnan(shares["bags"]) else shares,
        "nearest": instance_table(nearest.head(3), {}),
        "pictures": [],
        "strip": _strip(instances, draw) if draw else None,
        "thumbnail": _strip(instances[:1], draw) if draw else None,
    }


def _described(description: Description, kind: int, *, with_features: bool) -> dict[str, Any]:
    """What the kind's instances show, in place of what its prototype alone does."""
    said = phrases(description, kind)
    said = {what: text for what, text in said.items() if with_features or what not in ("high", "low")}
    # A kind may span several prototypes, so the instances nearest to one can't speak for it.
    marks = description.words.query("kind == @kind and column == @INSTANCE_LABEL and share > 0.5")
    mark = next(iter(marks["word"]), "")
    gist = None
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
    return {"mark": mark, "traits": [], "phrases": said} | ({"gist": gist} if gist else {})


def instance_table(frame: pd.DataFrame, formats: dict[str, str]) -> Table:
    spread = frame.columns.str.startswith(f"{INSTANCE_LABEL}_")  # a column per label would fill the page
    return Table.of(frame.loc[:, ~spread].iloc[:, :10].dropna(axis=1, how="all"), formats)


def _strip(instances: np.ndarray, draw: Draw) -> str:
    ax = axes_or_new(None, 0.6 * len(instances), 0.6)
    ax.figure.set(layout_engine="none")
    ax.set_position((0, 0, 1, 1))
    draw_tiles(ax, instances, None, draw, len(instances))
    return picture(ax)


def _traits(model: MIMLModel, prototype: int) -> dict[str, str]:
    """The features in which a prototype stands furthest from the others, with their values."""
    centres = model.prototypes_.astype(float)
    usual, spread = np.median(centres, axis=0), centres.std(axis=0)
    deviations = (centres[prototype] - usual) / np.where(spread > 0, spread, np.inf)
    names = getattr(model, "feature_names_in_", [f"feature {i}" for i in range(len(usual))])
    return {
        f"{'high' if deviations[i] > 0 else 'low'} {names[i]}": (
            f"{cell(centres[prototype, i])}; usually {cell(usual[i])}"
        )
        for i in np.argsort(-np.abs(deviations), kind="stable")[:3]
        if abs(deviations[i]) > np.abs(deviations).max() / 3
    }
