"""What the report says about a MIMLCausal model."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from daskcaus.bags import Bags, view_of
from daskcaus.bags.blocks import block_rows
from daskcaus.bags.positions import has_positions
from daskcaus.bags.readers.reading import read_bags
from daskcaus.errors import InputError
from daskcaus.miml.estimators import estimator_for
from daskcaus.miml.evaluation import Evaluation, beside_baseline, held_out
from daskcaus.miml.inputs import as_bags
from daskcaus.miml.model import MIMLModel, align, embedding_for, fitted_of, provenance_of, truth_of
from daskcaus.miml.persistence import Provenance
from daskcaus.miml.summary import in_words, interaction_table, judged_kinds, size_in_words

from . import cause_plots, cohort_plots, kind_plots
from .embedding_plots import draw_embedding
from .instance_plots import Draw, instance_scores
from .parts import Table, call_text, picture
from .pictures import thumbnails_at
from .portraits import instance_table, portraits
from .space_page import tissue_contents
from .vocabulary import nouns_of, reworded

_FEW_BAGS = 20
_STABLE = 0.5
# A modest confounder, with this risk ratio to both the kind and the label, is easy to overlook.
_MODEST_CONFOUNDER = 1.5
_NEAR_ZERO = 0.2
_N_KEY_BAGS = 3
_N_KEY_PICTURES = 8
_MOST_MAPS = 6
_MOST_SHARES = 8
_MOST_DOTS = 800
_PLOTS: dict[str, Callable[..., Any]] = {"causes": cause_plots.causes, "effects": kind_plots.effects}
_HEADLINES = {"r2": "an R²", "concordance": "a concordance", "roc_auc": "a ROC area"}
# These say how prototypes are found, and so nothing of a model whose kinds were given. The first also
# counts niches.
_OF_PROTOTYPES = ("n_prototypes", "scaling", "similarity", "width")
_METRICS = {
    "concordance": "How often the first of two to have the event had the higher risk. Chance: 0.5; best: 1.",
    "r2": "The share of the outcome's variance that is explained. Chance: 0; best: 1.",
    "rmse": "The root of the mean squared error, in the outcome's units. Best: 0.",
    "mae": "The mean size of an error, in the outcome's units. Best: 0.",
    "spearman": "How well the bags are put in order. Chance: 0; best: 1.",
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


def miml_contents(model: MIMLModel, data: Any, evaluation: Any, draw: Draw | None) -> dict[str, Any]:
    provenance = provenance_of(model)
    fitted = fitted_of(model)
    outcome = provenance.outcome
    if evaluation is not None and not isinstance(evaluation, Evaluation):
        raise InputError(
            f"evaluation must be what daskcaus.evaluate returns, not a {type(evaluation).__name__}."
        )
    bags = None if data is None else _open(model, data)
    shown = None if bags is None or not bags.n_instances else _some_of(bags)
    judged = judged_kinds(fitted, provenance)
    keys = None if shown is None else model.key_instances(shown)
    labels = [
        _label(model, name, judged[judged["label"] == name], keys, shown) for name in model.label_names_
    ]
    if shown is not None and has_positions(shown) and not provenance.spatial:
        for label in [label for label in labels if label["surest_bag"] is not None][:_MOST_MAPS]:
            label["map"] = picture(instance_scores(model, shown, label["surest_bag"], label["name"]))
    is_whole = not provenance.lacks
    if shown is not None and is_whole:
        _add_share_pictures(model, shown, labels)
    names = shown.feature_names if shown is not None and provenance.reads_kinds else provenance.feature_names
    has_heat_map = is_whole and draw is None and names
    parameters = provenance.parameters | {"predictors": model.predictors}
    if provenance.kinds_column:
        idle = _OF_PROTOTYPES[provenance.spatial == "niches" :]
        parameters = {name: value for name, value in parameters.items() if name not in idle}
    design = outcome.arguments | provenance.design
    fit = ", ".join(["bags", *(f"{name}={value!r}" for name, value in design.items() if value)])
    is_training = bags is not None and _is_training(model, bags)
    kinds = portraits(model, judged[judged["verdict"] != "no evidence"], shown, draw)
    for found in (found for label in labels for found in label["cause"]):
        found["doubts"] = list(_doubts_about(found, provenance, kinds[found["group"]]["mark"]))
    for label in labels:
        label["cause"].sort(key=lambda found: bool(found["doubts"]))
    types = fitted.arrangement.types if fitted.arrangement else fitted.results
    return {
        "chosen": model.settings_,
        "nouns": nouns_of(provenance),
        "n_groups": provenance.columns.get("n_groups"),
        "interactions": Table.of(interaction_table(fitted, provenance)),
        "dose_pictures": _dose_pictures(model, judged),
        "survival_pictures": lambda: _survival_pictures(model, bags, judged[~judged["is_contact"]]),
        "tissue": tissue_contents(model, shown, judged, keys),
        "reads_kinds": provenance.reads_kinds,
        "outcome": outcome,
        "words": outcome.words,
        "analysis": provenance.analysis,
        "related": provenance.study_design.relatedness(),
        "size": size_in_words(fitted, provenance),
        "is_current": provenance.has_current_analysis,
        "n_features": model.n_features_in_,
        "parameters": parameters,
        "notes": model.notes_,
        "labels": labels,
        "n_kinds": len(fitted.results.kinds),
        "is_whole": is_whole,
        "has_own_kinds": judged["name"].str.endswith("-like").any(),
        "has_branches": types.kinds.branches is not None,
        "kinds": kinds,
        "has_stability": judged["stability"].notna().any(),
        "causes_picture": picture(_PLOTS[provenance.analysis.plot](model)),
        "features_picture": shown and has_heat_map and picture(kind_plots.kind_features(model, shown)),
        "embeddings": _embeddings(model, shown, labels) if shown and is_whole and shown.n_features else {},
        "graph_picture": picture(cause_plots.graph(model)) if _is_a_web(model, judged) else None,
        "n_given": None if bags is None else len(bags),
        "n_shown": None if shown is None else len(shown),
        "is_training": is_training,
        "given_scores": None if bags is None or is_training else _scores_on(model, bags),
        "evaluation": None if evaluation is None else _cross_validated(evaluation),
        "call": call_text(f"model = dc.{estimator_for(outcome).__name__}", parameters)
        + f"\nmodel.fit({fit})",
    }


def _open(model: MIMLModel, data: Any) -> Bags:
    bags = as_bags(read_bags(data) if isinstance(data, str | os.PathLike) else data)
    align(model, bags)  # Refuses bags that the model can't read.
    return bags


def _some_of(bags: Bags) -> Bags:
    """About a block of bags, so that looking for examples never takes a pass over a large store."""
    room = block_rows(bags.n_features)
    if view_of(bags).n_instances <= room:
        return bags
    # Short runs of neighbours spread over the collection, since scattered bags would touch every chunk.
    runs = np.random.default_rng(0).permutation(256)[np.arange(len(bags)) * 256 // len(bags)]
    order = np.argsort(runs, kind="stable")
    return bags[np.sort(order[: max(8, np.searchsorted(np.cumsum(view_of(bags).sizes[order]), room))])]


def _is_training(model: MIMLModel, bags: Bags) -> bool:
    """By their counts, which survive a change of file format, order or precision."""
    provenance = provenance_of(model)
    if (len(bags), bags.n_instances) != (provenance.n_bags, provenance.n_instances):
        return False
    return not provenance.outcome.is_in(bags) or truth_of(model, bags)[1].counts == provenance.positives


def _is_a_web(model: MIMLModel, judged: pd.DataFrame) -> bool:
    """Whether the graph would show more than the bars do: a shared cause, or a link between causes."""
    groups = judged.loc[judged["verdict"] == "cause", "group"].to_numpy(int)
    return len(set(groups)) < len(groups) or bool(model.causal_matrix_[np.ix_(groups, groups)].any())


def _label(
    model: MIMLModel, name: str, own: pd.DataFrame, keys: pd.DataFrame | None, bags: Bags | None
) -> dict[str, Any]:
    found: dict[str, Any] = {
        verdict: [row | {"text": in_words(row)} for row in own[own["verdict"] == verdict].to_dict("records")]
        for verdict in ["cause", "undecided", "bystander", "responds"]
    }
    detectable, provenance = own.loc[~own["is_contact"], "detectable_effect"].dropna(), provenance_of(model)
    found |= {"name": name, "positives": provenance.positives[provenance.label_names.index(name)]}
    found["is_rare"] = found["positives"] < _FEW_BAGS
    found["detectable"] = detectable.agg(["median", "max"]).to_dict() if len(detectable) else None
    found |= dict.fromkeys(["key_instances", "key_pictures", "surest_bag", "map", "shares"])
    if keys is not None:
        words = provenance.outcome.words
        threshold = fitted_of(model).predictor.thresholds[provenance.label_names.index(name)]
        likely = keys[(keys["label"] == name) & (keys[words.expectation] > threshold)]
        surest = likely.nlargest(_N_KEY_BAGS, [words.expectation, "score"]).drop(columns=["label", "rank"])
        found["key_pictures"] = thumbnails_at(bags, surest)
        for cause in found["cause"]:
            of_cause = likely[likely["kind_name"] == cause["name"]]
            cause["key_pictures"] = thumbnails_at(bags, of_cause.nlargest(_N_KEY_PICTURES, "score"))
        surest = surest.assign(prototype=surest.pop("kind_name"))
        nouns = nouns_of(provenance)
        surest = surest.rename(
            columns={"prototype": reworded("kind of instance", nouns), "bag": reworded("bag", nouns)}
        )
        found["key_instances"] = instance_table(surest, words.formats)
        found["surest_bag"] = next(iter(surest.iloc[:, 0]), None)
    return found


def _doubts_about(cause: Mapping[Any, Any], provenance: Provenance, mark: str) -> Iterator[str]:
    """Cautions to the reader, which change no verdict. `mark` is what most of the kind's instances are."""
    label, size = cause["label"], abs(cause["effect"])
    owners = [mark, cause["name"].removesuffix("-like")]
    owner = next((each for each in owners if each in provenance.label_names), label)
    if owner != label:
        yield (
            f"this kind belongs more to {owner}, and labels that occur together or apart can "
            "borrow each other’s kinds"  # noqa: RUF001
        )
    n_bags = provenance.positives[provenance.label_names.index(label)]
    if n_bags < _FEW_BAGS:
        yield f"only {n_bags} bags have the {provenance.outcome.words.noun}"
    if cause["stability"] < _STABLE:
        yield "most refits on half of the bags miss it"
    if min(abs(cause["effect_low"]), abs(cause["effect_high"])) < _NEAR_ZERO * size:
        yield "its interval comes close to zero"
    if cause["e_value"] < _MODEST_CONFOUNDER:
        yield f"an unmeasured confounder with a risk ratio of only {cause['e_value']:.1f} could explain it"


def _add_share_pictures(model: MIMLModel, bags: Bags, labels: list[dict[str, Any]]) -> None:
    """For the first few labels that have findings, if the bags have the labels too."""
    if not provenance_of(model).outcome.is_in(bags):
        return
    truth = truth_of(model, bags)[1]
    known = pd.DataFrame(truth.values[bags.sizes > 0], columns=truth.names).notna().any()
    found = [label for label in labels if (label["cause"] or label["responds"]) and known[label["name"]]]
    for label in found[:_MOST_MAPS]:
        rows = label["responds"] + label["cause"] + label["undecided"] + label["bystander"]
        if kinds := [row["kind"] for row in rows if not row["is_contact"]][:_MOST_SHARES]:
            label["shares"] = picture(kind_plots.shares(model, bags, label["name"], kinds=kinds))


def _dose_pictures(model: MIMLModel, judged: pd.DataFrame) -> list[str]:
    if fitted_of(model).results.doses is None:
        return []
    causes = judged[judged["verdict"] == "cause"].head(_MOST_MAPS)
    return [picture(cohort_plots.dose_response(model, row.label, row.kind)) for row in causes.itertuples()]


def _survival_pictures(model: MIMLModel, bags: Bags | None, judged: pd.DataFrame) -> list[str]:
    """Of the first findings or, with none, of the kind that comes nearest."""
    if bags is None or not provenance_of(model).outcome.is_in(bags):
        return []
    if not np.isfinite(truth_of(model, bags)[1].values[bags.sizes > 0]).any():
        return []
    found = judged[judged["verdict"] != "no evidence"].head(_MOST_MAPS)
    kinds = (found if len(found) else judged.nsmallest(1, "marginal_p_value"))["kind"].tolist()
    return [picture(ax) for ax in cohort_plots.survival_by_kinds(model, bags, kinds)]


def _embeddings(model: MIMLModel, bags: Bags, labels: list[dict[str, Any]]) -> dict[str | None, str]:
    """Coloured by kind, under None, and by the effects on the first label that has any."""
    dots = embedding_for(model, bags, _MOST_DOTS)
    found = [label["name"] for label in labels if label["cause"] or label["responds"] or label["undecided"]]
    return {label: picture(draw_embedding(model, dots, label)) for label in [None, *found[:1]]}


def _metric_table(scores: pd.DataFrame) -> Table:
    ordered = scores.reindex([name for name in _METRICS if name in scores.index]).dropna(how="all")
    frame = ordered.assign(meaning=ordered.index.map(_METRICS)).rename_axis("metric").reset_index()
    return Table.of(frame, dict.fromkeys(scores.columns, "{:.3f}"))


def _scores_on(model: MIMLModel, bags: Bags) -> Table | None:
    if not bags.n_instances or not provenance_of(model).outcome.is_in(bags):
        return None
    bags, truth = truth_of(model, bags)
    scores = held_out(model, bags, truth.values)[1]
    return _metric_table(pd.Series(scores).to_frame("score"))


def _headline_score(evaluation: Evaluation) -> dict[str, Any] | None:
    """One score that needs no threshold, with the baseline's if there is one."""
    metric = next((name for name in _HEADLINES if name in evaluation.summary.index), "roc_auc")
    score = evaluation.summary["mean"].get(metric, np.nan)
    baseline = None if evaluation.baseline is None else evaluation.baseline.get(metric)
    return None if np.isnan(score) else {"metric": _HEADLINES[metric], "score": score, "baseline": baseline}


def _cross_validated(evaluation: Evaluation) -> dict[str, Any]:
    per_label = evaluation.per_label
    return {
        "n_folds": len(evaluation.folds),
        "is_by_group": evaluation.group_predictions is not None,
        "summary": _metric_table(beside_baseline(evaluation)),
        "headline": _headline_score(evaluation),
        "per_label": Table.of(
            per_label.reset_index(), dict.fromkeys(per_label.select_dtypes(float), "{:.3f}")
        ),
    }
