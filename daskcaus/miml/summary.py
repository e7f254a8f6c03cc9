"""A fitted model in a few lines, for notebooks, terminals and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..validation import listed
from .effects.verdicts import BYSTANDER, CAUSE, NO_EVIDENCE, RESPONDS, UNDECIDED, VERDICTS
from .fit import KindResults, MIMLFit
from .persistence import Provenance
from .results import candidates_frame, effects_frame, kinds_frame

_MOST_SHOWN = 3
_HEADINGS = (
    "label", "positives", "bags", "verdict", "kind", "contrast", "effect", "95% interval",
    "p-value", "q-value", "marginal q", "E-value", "detectable", "stability", "companion",
)  # fmt: skip


def _size_adjustment(fitted: MIMLFit, provenance: Provenance) -> str:
    if fitted.results is None:
        return "no" if provenance.parameters["method"] == "paper" else "yes"
    left_out = np.flatnonzero(~fitted.results.in_size).tolist()
    if len(left_out) == len(fitted.results.in_size):
        return "no"
    if left_out and fitted.results.names is not None:
        return f"yes, without the instances of {listed(fitted.results.names[left_out].tolist())}"
    return f"yes, without the instances of kind {listed(left_out)}" if left_out else "yes"


def settings(fitted: MIMLFit, provenance: Provenance) -> dict[str, Any]:
    prototypes = fitted.predictor.prototypes
    return {
        "n_prototypes": len(prototypes),
        "scaling": prototypes.scaler.kind,
        "similarity": prototypes.similarity,
        "width": prototypes.width,
        "classifier": fitted.classifier and asdict(fitted.classifier),
        "sample": asdict(fitted.sample),
        "seed": fitted.seed,
        "adjust_for": list(provenance.adjust_for),
        "adjust_for_size": _size_adjustment(fitted, provenance),
        "grouped": provenance.grouped,
        "kinds": provenance.kinds_column,
        "paired_by": provenance.paired_by,
        "label_is_treatment": provenance.label_is_treatment,
        "grades": provenance.grades,
        "n_bags": provenance.n_bags,
        "n_instances": provenance.n_instances,
        "known" if provenance.question.numeric else "positives": dict(
            zip(provenance.label_names, provenance.positives, strict=True)
        ),
        "version": provenance.version,
    }


def judged_kinds(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """``effects_`` by label, verdict and strength, for showing to people.

    The `companion` is a name, `group` is the kind's leading prototype and `members` are all of them. A model
    in format 1 has its groups of prototypes in the place of kinds, and NaN for the figures that it lacks.
    """
    labels, findings = provenance.label_names, fitted.findings
    judged = _stored_groups(fitted, labels) if fitted.results is None else _kinds(fitted.results, provenance)
    if fitted.stability is None:
        return judged.assign(stability=np.nan)
    shares = np.full((len(labels), len(fitted.predictor.prototypes)), np.nan)
    np.fmax.at(shares, (findings.label, findings.group), fitted.stability)
    own = shares[pd.Index(labels).get_indexer(judged["label"]), judged["group"]]
    return judged.assign(stability=np.where(judged["verdict"] == CAUSE, own, np.nan))


def _kinds(results: KindResults, provenance: Provenance) -> pd.DataFrame:
    labels, question = provenance.label_names, provenance.question
    effects, kinds = (
        effects_frame(results, labels, question.treatment),
        kinds_frame(results, labels),
    )
    effects = effects.assign(
        group=results.kinds.leading[effects["kind"]],
        members=effects["kind"].map(kinds["prototypes"]),
        companion=effects["companion"].map(kinds["name"]),
        is_probability=not (question.numeric or question.treatment),
    )
    places = (
        pd.Index([RESPONDS, *VERDICTS]).get_indexer(effects["verdict"]),
        pd.Index(labels).get_indexer(effects["label"]),
    )
    return effects.iloc[np.lexsort((-effects["effect"].abs(), *places))]


def _stored_groups(fitted: MIMLFit, labels: list[str]) -> pd.DataFrame:
    groups = candidates_frame(fitted, labels).drop_duplicates(["label", "group"])
    return groups.assign(
        name="prototype " + groups["group"].astype("string"),
        companion="prototype " + groups["companion"].astype("string"),
        contrast="removal",
        is_probability=True,
        verdict=groups["verdict"].replace("pruned", NO_EVIDENCE),
        **dict.fromkeys(["effect_low", "effect_high", "q_value", "e_value", "detectable_effect"], np.nan),
    )


def _p_text(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def number_text(value: float, scale: float, sign: str = "") -> str:
    """A number with as many decimals as show two figures of `scale`, and so line up with its fellows."""
    decimals = int(np.clip(1 - np.floor(np.log10(scale)), 0, 12)) if 0 < scale < np.inf else 2
    return f"{value:{sign}z,.{decimals}f}"


def _detectable_text(effect: float, is_probability: bool) -> str:
    if not is_probability:
        return number_text(effect, effect)
    return "over 1" if effect > 1 else f"{effect:.2f}" if effect >= 0.01 else f"{effect:.1g}"


def usually_detectable(own: pd.DataFrame) -> str:
    """The median over one label's rows of `judged_kinds`, or nothing if it is unknown."""
    known = own["detectable_effect"].dropna()
    return _detectable_text(known.median(), own["is_probability"].all()) if len(known) else ""


def in_words(row: Mapping[Any, Any]) -> dict[str, str]:
    """A row of `judged_kinds` as text, under the headings that readers see. What is unknown is left out."""
    is_probability = row["is_probability"]

    def signed(value: float) -> str:
        return number_text(value, 0.1 if is_probability else row["effect_high"] - row["effect_low"], "+")

    forms: dict[str, tuple[str, Callable[[Any], str]]] = {
        "kind": ("name", str),
        "contrast": ("contrast", str),
        "effect": ("effect", signed),
        "95% interval": ("effect_low", lambda low: f"{signed(low)} to {signed(row['effect_high'])}"),
        "p-value": ("p_value", _p_text),
        "q-value": ("q_value", _p_text),
        "marginal q": ("marginal_q_value", _p_text),
        "E-value": ("e_value", "{:.1f}".format),
        "detectable": ("detectable_effect", lambda effect: _detectable_text(effect, is_probability)),
        "stability": ("stability", "{:.0%}".format),
        "companion": ("companion", str),
    }
    verdict = "suppresses" if row["verdict"] == CAUSE and row["effect"] < 0 else row["verdict"]
    known = {heading: write(row[name]) for heading, (name, write) in forms.items() if pd.notna(row.get(name))}
    return {"label": row["label"], "verdict": verdict} | known


def _text_table(rows: list[dict[str, Any]], headings: Sequence[str]) -> pd.DataFrame:
    """Without the columns that have nothing in them."""
    frame = pd.DataFrame([[row.get(heading, "") for heading in headings] for row in rows], columns=headings)
    return frame.loc[:, (frame != "").any()]


def every_effect(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """As text, a row for every label and kind."""
    return _text_table(
        [in_words(row) for row in judged_kinds(fitted, provenance).to_dict("records")], _HEADINGS
    )


def overview(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """As text, each label's causes, or a row that says it has none, and its few strongest other findings."""
    judged, question = judged_kinds(fitted, provenance), provenance.question
    finding, none = (RESPONDS, "no kind responds") if question.treatment else (CAUSE, "no cause found")
    rows = []
    for label, count in zip(provenance.label_names, provenance.positives, strict=True):
        own, start = (
            judged[judged["label"] == label],
            {"label": label, "bags" if question.numeric else "positives": count},
        )
        if not (own["verdict"] == finding).any():
            rows.append(start | {"verdict": none, "detectable": usually_detectable(own)})
        for verdict, most in {finding: len(own), UNDECIDED: _MOST_SHOWN, BYSTANDER: _MOST_SHOWN}.items():
            found = own[own["verdict"] == verdict].drop(columns="detectable_effect").to_dict("records")
            rows += [start | in_words(row) for row in found[:most]]
            if len(found) > most:
                rows.append(start | {"verdict": verdict, "kind": f"and {len(found) - most} more"})
    return _text_table(
        rows, [heading for heading in _HEADINGS if heading != "marginal q" or question.treatment]
    )


def headline(chosen: dict[str, Any]) -> str:
    sampled = chosen["sample"]
    whole = sampled["instances"] == chosen["n_instances"]
    made_of = "prototypes" if chosen["kinds"] is None else f"kinds, given by {chosen['kinds']},"
    return (
        f"{chosen['n_prototypes']} {made_of} from {chosen['n_bags']:,} bags "
        + f"of {chosen['n_instances']:,} instances"
        + ("" if whole else f" (a sample of {sampled['instances']:,} in {sampled['bags']:,} bags)")
        + f"; {'responses' if chosen['label_is_treatment'] else 'causes'} tested on "
        f"{sampled['bags_tested']:,} bags"
        + ("." if chosen["paired_by"] is None else f", paired by {chosen['paired_by']}.")
        + ("" if chosen["label_is_treatment"] else f" Adjusted for bag size: {chosen['adjust_for_size']}.")
    )


def unfitted_html(text: str) -> str:
    return f"<p><code>{escape(text)}</code> is not fitted yet.</p>"


def as_html(name: str, overview: pd.DataFrame, chosen: dict[str, Any], notes: list[str]) -> str:
    table = overview.to_html(index=False, border=0, max_rows=60)
    remarks = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep a notebook from typesetting a label that has dollar signs in it.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{name}</b>: {escape(headline(chosen))}</p>{table}{remarks}</div>"
    )
