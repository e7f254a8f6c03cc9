"""What the report says about a MIMLCausal model."""

import os
from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags, view_of, with_labels
from daskcaus.bags.blocks import block_rows
from daskcaus.bags.per_instance import COORDS
from daskcaus.errors import InputError
from daskcaus.miml.estimator import MIMLCausal, align, fitted_of, provenance_of
from daskcaus.miml.evaluation import Evaluation, held_out
from daskcaus.miml.summary import in_words, judged_kinds

from . import cause_plots, kind_plots
from .instance_plots import Draw, instance_scores
from .parts import Table, call_text, picture
from .portraits import instance_table, portraits

_N_KEY_BAGS = 3
_MOST_MAPS = 6
_MOST_SHARES = 8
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
    judged, chosen = judged_kinds(fitted_of(model), model.label_names_), model.settings_
    keys = None if shown is None else model.key_instances(shown)
    labels = [_label(model, name, judged[judged["label"] == name], keys) for name in model.label_names_]
    if shown is not None and COORDS in view_of(shown).source.attributes["instance_columns"]:
        for label in [label for label in labels if label["surest_bag"] is not None][:_MOST_MAPS]:
            label["map"] = picture(instance_scores(model, shown, label["surest_bag"], label["name"]))
    has_kinds = hasattr(model, "kinds_")
    if shown is not None and has_kinds:
        _add_share_pictures(model, shown, labels)
    has_heat_map = shown is not None and has_kinds and draw is None and provenance.feature_names is not None
    parameters = provenance.parameters | {"predictors": model.predictors}
    fit = f"bags, adjust_for={chosen['adjust_for']!r}" if chosen["adjust_for"] else "bags"
    is_training = bags is not None and _is_training(model, bags)
    return {
        "chosen": chosen,
        "n_features": model.n_features_in_,
        "parameters": parameters,
        "notes": model.notes_,
        "labels": labels,
        "n_kinds": len(model.kinds_) if has_kinds else None,
        "has_own_kinds": judged["name"].str.endswith("-like").any(),
        "kinds": portraits(model, judged[judged["verdict"] != "no evidence"], shown, draw),
        "causes_picture": picture(cause_plots.causes(model)),
        "features_picture": picture(kind_plots.kind_features(model, shown))
        if shown and has_heat_map
        else None,
        "graph_picture": picture(cause_plots.graph(model)) if _is_a_web(model, judged) else None,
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


def _is_a_web(model: MIMLCausal, judged: pd.DataFrame) -> bool:
    """Whether the graph would show more than the bars do: a shared cause, or a link between causes."""
    groups = judged.loc[judged["verdict"] == "cause", "group"].to_numpy(int)
    return len(set(groups)) < len(groups) or bool(model.causal_matrix_[np.ix_(groups, groups)].any())


def _label(model: MIMLCausal, name: str, own: pd.DataFrame, keys: pd.DataFrame | None) -> dict[str, Any]:
    found: dict[str, Any] = {
        verdict: [row | {"text": in_words(row)} for row in own[own["verdict"] == verdict].to_dict("records")]
        for verdict in ["cause", "undecided", "bystander"]
    }
    detectable = own["detectable_effect"].dropna()
    found |= {"name": name, "positives": model.settings_["positives"][name]}
    found["detectable"] = detectable.agg(["median", "max"]).to_dict() if len(detectable) else None
    found |= dict.fromkeys(["key_instances", "surest_bag", "map", "shares"])
    if keys is not None:
        likely = keys[(keys["label"] == name) & (keys["probability"] > model.thresholds_[name])]
        surest = likely.nlargest(_N_KEY_BAGS, ["probability", "score"]).drop(columns=["label", "rank"])
        if "kind_name" in surest:
            surest = surest.assign(prototype=surest.pop("kind_name"))
            surest = surest.rename(columns={"prototype": "kind of instance"})
        found["key_instances"] = instance_table(surest, {"score": "{:.2f}", "probability": "{:.2f}"})
        found["surest_bag"] = next(iter(surest["bag"]), None)
    return found


def _add_share_pictures(model: MIMLCausal, bags: Bags, labels: list[dict[str, Any]]) -> None:
    """For the first few labels that have findings, if the bags have the labels too."""
    if not set(view_of(bags).label_names) >= set(model.label_names_):
        return
    known = bags.labels[bags.sizes > 0].notna().any()
    for label in [label for label in labels if label["cause"] and known[label["name"]]][:_MOST_MAPS]:
        kinds = [row["kind"] for row in [*label["cause"], *label["undecided"], *label["bystander"]]]
        label["shares"] = picture(kind_plots.shares(model, bags, label["name"], kinds=kinds[:_MOST_SHARES]))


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
