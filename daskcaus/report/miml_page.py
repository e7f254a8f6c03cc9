"""What the report says about a MIMLCausal model."""

import os
from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags, view_of, with_labels
from daskcaus.bags.blocks import block_rows
from daskcaus.bags.per_instance import COORDS, INSTANCE_LABEL
from daskcaus.errors import InputError
from daskcaus.miml.estimator import MIMLCausal, align, provenance_of
from daskcaus.miml.evaluation import Evaluation, held_out

from . import cause_plots
from .instance_plots import Draw, draw_tiles, instance_scores, instances_at
from .parts import Table, call_text, cell, picture
from .style import axes_or_new

_MOST_ILLUSTRATED = 80
_N_EXEMPLARS = 8
_N_KEY_BAGS = 3
_MOST_MAPS = 6
_METRICS = {
    "average_precision": "How far a bag's true labels are ranked above its others. Best: 1.",
    "roc_auc": "The chance that a positive bag scores above a negative one. Chance: 0.5; best: 1.",
    "pr_auc": "Precision, averaged over all thresholds. Chance: the label's frequency; best: 1.",
    "macro_f1": "The balance of precision and recall, averaged over labels. Best: 1.",
    "accuracy": "The share of decisions that are right. It flatters rare labels.",
    "balanced_accuracy": "Accuracy, with positive and negative bags counting equally. Chance: 0.5.",
    "key_instance_accuracy": "How often the instance pointed at really has the label. Best: 1.",
    "hamming_loss": "The share of decisions that are wrong. Best: 0.",
    "one_error": "How often a bag's top label is wrong. Best: 0.",
    "ranking_loss": "The share of pairs of labels in the wrong order. Best: 0.",
    "coverage": "How many places below the top a bag's last true label is ranked. Lower is better.",
}


def miml_contents(model: MIMLCausal, data: Any, evaluation: Any, draw: Draw | None) -> dict[str, Any]:
    provenance = provenance_of(model)
    if evaluation is not None and not isinstance(evaluation, Evaluation):
        raise InputError(
            f"evaluation must be what daskcaus.evaluate returns, not a {type(evaluation).__name__}."
        )
    bags = None if data is None else _open(model, data)
    shown = None if bags is None or not bags.n_instances else _some_of(bags)
    groups, chosen = cause_plots.judged_groups(model), model.settings_
    kinds = _kinds(model, groups, shown, draw)
    keys = None if shown is None else model.key_instances(shown)
    labels = [_label(model, name, groups, keys) for name in model.label_names_]
    if shown is not None and COORDS in view_of(shown).source.attributes["instance_columns"]:
        for label in [label for label in labels if label["surest_bag"] is not None][:_MOST_MAPS]:
            label["map"] = picture(instance_scores(model, shown, label["surest_bag"], label["name"]))
    parameters = provenance.parameters | {"predictors": model.predictors}
    fit = f"bags, adjust_for={chosen['adjust_for']!r}" if chosen["adjust_for"] else "bags"
    is_training = bags is not None and _is_training(model, bags)
    return {
        "chosen": chosen,
        "n_features": model.n_features_in_,
        "parameters": parameters,
        "notes": model.notes_,
        "labels": labels,
        "kinds": kinds,
        "causes_picture": picture(cause_plots.causes(model)),
        "graph_picture": picture(cause_plots.graph(model)) if _is_a_web(model) else None,
        "n_pruned": int((model.candidates_["verdict"] == "pruned").sum()),
        "n_given": None if bags is None else len(bags),
        "n_shown": None if shown is None else len(shown),
        "is_training": is_training,
        "given_scores": None if bags is None or is_training else _scores_on(model, bags),
        "evaluation": None if evaluation is None else _cross_validated(evaluation),
        "call": call_text("model = dc.MIMLCausal", parameters) + f"\nmodel.fit({fit})",
    }


def _open(model: MIMLCausal, data: Any) -> Bags:
    if isinstance(data, str | os.PathLike):
        from daskcaus.bags.readers.reading import read_bags

        data = read_bags(data)
    return align(model, data).bags


def _some_of(bags: Bags) -> Bags:
    """About a block of bags, so that looking for examples never takes a pass over a large store."""
    room = block_rows(bags.n_features)
    if bags.n_instances <= room:
        return bags
    # Short runs of neighbours spread over the collection, since scattered bags would touch every chunk.
    runs = np.random.default_rng(0).permutation(256)[np.arange(len(bags)) * 256 // len(bags)]
    order = np.argsort(runs, kind="stable")
    return bags[np.sort(order[: max(8, np.searchsorted(np.cumsum(bags.sizes[order]), room))])]


def _is_training(model: MIMLCausal, bags: Bags) -> bool:
    """By their counts, which survive a change of file format, order or precision."""
    chosen, positives = model.settings_, (view_of(bags).label_codes == 1).sum(axis=0).tolist()
    same_labels = not positives or sorted(positives) == sorted(chosen["positives"].values())
    return same_labels and (len(bags), bags.n_instances) == (chosen["n_bags"], chosen["n_instances"])


def _is_a_web(model: MIMLCausal) -> bool:
    """Whether the graph would show more than the bars do: a shared cause, or a link between causes."""
    groups = model.causes_.drop_duplicates(["label", "group"])["group"].to_numpy(int)
    return len(set(groups)) < len(groups) or bool(model.causal_matrix_[np.ix_(groups, groups)].any())


def _label(model: MIMLCausal, name: str, groups: pd.DataFrame, keys: pd.DataFrame | None) -> dict[str, Any]:
    own = groups[groups["label"] == name].astype({"companion": object})
    own["companion"] = own["companion"].where(own["companion"].notna(), None)
    verdicts = ["cause", "undecided", "bystander"]
    found: dict[str, Any] = {
        verdict: own[own["verdict"] == verdict].to_dict("records") for verdict in verdicts
    }
    found |= {"name": name, "positives": model.settings_["positives"][name]}
    found |= dict.fromkeys(["key_instances", "surest_bag", "map"])
    if keys is not None:
        likely = keys[(keys["label"] == name) & (keys["probability"] > model.thresholds_[name])]
        surest = likely.nlargest(_N_KEY_BAGS, ["probability", "score"]).drop(columns=["label", "rank"])
        found["key_instances"] = _instance_table(surest, {"score": "{:.2f}", "probability": "{:.2f}"})
        found["surest_bag"] = next(iter(surest["bag"]), None)
    return found


def _instance_table(frame: pd.DataFrame, formats: dict[str, str]) -> Table:
    spread = frame.columns.str.startswith(f"{INSTANCE_LABEL}_")  # a column per label would fill the page
    return Table.of(frame.loc[:, ~spread].iloc[:, :10].dropna(axis=1, how="all"), formats)


def _kinds(
    model: MIMLCausal, groups: pd.DataFrame, bags: Bags | None, draw: Draw | None
) -> dict[int, dict[str, Any]]:
    """What each group's first prototype is like. Causes come first, in case there are too many to draw."""
    by_importance = groups.sort_values("verdict", key=lambda verdicts: verdicts != "cause", kind="stable")
    kinds: dict[int, dict[str, Any]] = {}
    for place, prototype in enumerate(by_importance["group"].unique().tolist()):
        nearest = model.exemplars_[model.exemplars_["prototype"] == prototype].drop(columns="prototype")
        instances = model.prototypes_[[prototype]]
        if bags is not None and place < _MOST_ILLUSTRATED:
            nearest = model.exemplars(bags, prototype, _N_EXEMPLARS)
            instances = instances_at(bags, nearest)
        drawn = draw is not None and place < _MOST_ILLUSTRATED
        traits = {} if drawn else _traits(model, prototype)
        mark, n_marked = _usual_mark(nearest)
        kinds[prototype] = {
            "gist": f"mostly {cell(mark)}" if mark else ", ".join(list(traits)[:2]),
            "traits": [f"{trait} ({values})" for trait, values in traits.items()],
            "known_as": mark and f"{n_marked} of its {len(nearest)} nearest instances are marked {mark}",
            "nearest": _instance_table(nearest.head(3), {}),
            "strip": _strip(instances, draw) if draw and drawn else None,
            "thumbnail": _strip(instances[:1], draw) if draw and drawn else None,
        }
    return kinds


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


def _metric_table(scores: pd.DataFrame) -> Table:
    ordered = scores.reindex([name for name in _METRICS if name in scores.index]).dropna(how="all")
    frame = ordered.assign(meaning=ordered.index.map(_METRICS)).rename_axis("metric").reset_index()
    return Table.of(frame, dict.fromkeys(scores.columns, "{:.3f}"))


def _scores_on(model: MIMLCausal, bags: Bags) -> Table | None:
    if not bags.n_instances or not set(view_of(bags).label_names) >= set(model.label_names_):
        return None
    scores = held_out(model, with_labels(bags, bags.labels[model.label_names_].reset_index(drop=True)))[2]
    return _metric_table(pd.Series(scores).to_frame("score"))


def _cross_validated(evaluation: Evaluation) -> dict[str, Any]:
    per_label = evaluation.per_label
    return {
        "n_folds": len(evaluation.folds),
        "summary": _metric_table(evaluation.summary),
        "per_label": Table.of(
            per_label.reset_index(), dict.fromkeys(per_label.select_dtypes(float), "{:.3f}")
        ),
    }
