"""A fitted model in a few lines, for notebooks, terminals and the report."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..validation import listed, number_text
from .findings import BYSTANDER, CAUSE, RESPONDS, UNDECIDED, VERDICTS
from .fit import KindResults, MIMLFit
from .persistence import Provenance
from .results import as_tuples, effects_frame, interactions_frame, term_names

_MOST_SHOWN = 3
_HEADINGS = (
    "label", "positives", "bags", "with event", "verdict", "kind", "contrast", "effect", "95% interval",
    "hazard ratio", "p-value", "q-value", "marginal q", "E-value", "detectable", "stability", "companion",
)  # fmt: skip
_REASONS: dict[str | None, str] = {
    "samples": ", as the bags were taken for samples, in which shares matter",
    "wholes": ", as the bags were taken for wholes, in which counts matter",
}


def _size_adjustment(results: KindResults) -> str:
    left_out = np.flatnonzero(~results.in_size).tolist()
    if len(left_out) == len(results.in_size):
        return "no"
    if left_out and results.names is not None:
        return f"yes, without the instances of {listed(results.names[left_out].tolist())}"
    return f"yes, without the instances of kind {listed(left_out)}" if left_out else "yes"


def _bags_taken_for(results: KindResults, provenance: Provenance) -> str | None:
    if not (provenance.analysis.adjusts_for_size and provenance.has_current_analysis):
        return None
    return "samples" if results.in_size.any() else "wholes"


def size_in_words(fitted: MIMLFit, provenance: Provenance) -> str:
    """Whether the bag's size was held fixed, and why."""
    reason = _REASONS.get(_bags_taken_for(fitted.results, provenance), "")
    return _size_adjustment(fitted.results) + reason


def settings(fitted: MIMLFit, provenance: Provenance) -> dict[str, Any]:
    prototypes = fitted.predictor.prototypes
    counts = dict(zip(provenance.label_names, provenance.positives, strict=True))
    return {
        "n_prototypes": len(prototypes),
        "scaling": prototypes.scaler.kind,
        "similarity": prototypes.similarity,
        "width": prototypes.width,
        "classifier": fitted.classifier and asdict(fitted.classifier),
        "sample": asdict(fitted.sample),
        "seed": fitted.seed,
        **deepcopy(provenance.design),
        "adjust_for_size": _size_adjustment(fitted.results),
        "bags_taken_for": _bags_taken_for(fitted.results, provenance),
        "batches": [] if fitted.batches is None else fitted.batches.columns.tolist(),
        "grouped": provenance.grouped,
        "kinds": provenance.kinds_column,
        "spatial": provenance.spatial,
        "grades": provenance.outcome_coding.get("grades"),
        **{
            name: value
            for name, value in provenance.outcome_coding.items()
            if name in ("horizon", "reference")
        },
        "n_bags": provenance.n_bags,
        "n_instances": provenance.n_instances,
        provenance.outcome.words.count_setting: counts,
        "version": provenance.version,
    }


def judged_kinds(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """``effects_`` by label, verdict and strength, for showing to people.

    The `companion` is a name, `group` is the kind's leading prototype and `members` are all of them.
    """
    labels = provenance.label_names
    analysis = provenance.analysis
    effects = effects_frame(fitted.results, labels, analysis)
    effects = effects.assign(
        group=fitted.results.leading()[effects["kind"]],
        members=effects["kind"].map(as_tuples(fitted.results.members())),
        companion=effects["companion"].map(term_names(fitted.results, labels)),
        is_probability=analysis.largest_effect(provenance.outcome) == 1,
        is_contact=effects["kind"] >= len(fitted.results.kinds),
        stability=np.where(effects["verdict"] == CAUSE, _stability_by_kind(fitted).ravel(), np.nan),
    )
    by_verdict = pd.Index([RESPONDS, *VERDICTS]).get_indexer(effects["verdict"])
    by_label = pd.Index(labels).get_indexer(effects["label"])
    return effects.iloc[np.lexsort((-effects["effect"].abs(), by_verdict, by_label))]


def _stability_by_kind(fitted: MIMLFit) -> NDArray:
    """Of shape (labels, kinds), with NaN where it was not measured."""
    shares = np.full(fitted.results.effects.effect.shape, np.nan)
    if fitted.stability is not None:
        kinds = fitted.results.terms()[fitted.findings.group]
        np.fmax.at(shares, (fitted.findings.label, kinds), fitted.stability)
    return shares


def _p_text(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def _detectable_text(effect: float, is_probability: bool) -> str:
    if not is_probability:
        return number_text(effect, effect)
    return "over 1" if effect > 1 else f"{effect:.2f}" if effect >= 0.01 else f"{effect:.1g}"


def usually_detectable(own: pd.DataFrame) -> str:
    """The median over one label's kinds in `judged_kinds`, or nothing if it is unknown."""
    known = own.loc[~own["is_contact"], "detectable_effect"].dropna()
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
        "hazard ratio": (
            "hazard_ratio",
            lambda ratio: f"{ratio:.2f} ({row['hazard_ratio_low']:.2f} to {row['hazard_ratio_high']:.2f})",
        ),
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


def interaction_table(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """As text, a row for every pair of kinds that act together."""
    results = fitted.results
    analysis = provenance.analysis
    if results.interactions is None:
        return pd.DataFrame()
    pairs = interactions_frame(
        results.interactions, effects_frame(results, provenance.label_names, analysis), analysis
    )
    pairs["is_probability"] = analysis.largest_effect(provenance.outcome) == 1
    headings = [heading for heading in _HEADINGS if heading != "verdict"]
    return _text_table([in_words(row) for row in pairs.to_dict("records")], headings).rename(
        columns={"kind": "pair"}
    )


def overview(fitted: MIMLFit, provenance: Provenance) -> pd.DataFrame:
    """As text, each label's causes, or a row that says it has none, and its few strongest other findings."""
    judged = judged_kinds(fitted, provenance)
    analysis = provenance.analysis
    rows = []
    for label, count in zip(provenance.label_names, provenance.positives, strict=True):
        own = judged[judged["label"] == label]
        start = {"label": label, provenance.outcome.words.count_heading: count}
        if not (own["verdict"] == analysis.finding).any():
            rows.append(start | {"verdict": analysis.no_finding, "detectable": usually_detectable(own)})
        limits = {analysis.finding: len(own), UNDECIDED: _MOST_SHOWN, BYSTANDER: _MOST_SHOWN}
        for verdict, most in limits.items():
            found = own[own["verdict"] == verdict].drop(columns="detectable_effect").to_dict("records")
            rows += [start | in_words(row) for row in found[:most]]
            if len(found) > most:
                rows.append(start | {"verdict": verdict, "kind": f"and {len(found) - most} more"})
    spare = {"q-value", "marginal q"} - {analysis.q_heading}
    return _text_table(rows, [heading for heading in _HEADINGS if heading not in spare])


def _made_of(fitted: MIMLFit, provenance: Provenance) -> str:
    given = "" if provenance.kinds_column is None else f", given by {provenance.kinds_column},"
    n_prototypes = len(fitted.predictor.prototypes)
    if fitted.arrangement is None:
        return f"{n_prototypes} kinds{given}" if given else f"{n_prototypes} prototypes"
    kinds = f"{len(fitted.arrangement.types.names)} kinds{given}"
    contacts = fitted.results.contacts
    return (
        f"{n_prototypes} niches of {kinds}"
        if contacts is None
        else f"{kinds} and {len(contacts.pairs)} contacts"
    )


def headline(fitted: MIMLFit, provenance: Provenance) -> str:
    sample = fitted.sample
    text = f"{_made_of(fitted, provenance)} from {provenance.n_bags:,} bags"
    text += f" of {provenance.n_instances:,} instances"
    if sample.instances < provenance.n_instances:
        text += f" (a sample of {sample.instances:,} in {sample.bags:,} bags)"
    text += f"; {provenance.analysis.findings} tested on {sample.bags_tested:,} bags"
    text += f"{provenance.study_design.relatedness().brief}."
    if provenance.analysis.adjusts_for_size:
        text += f" Adjusted for bag size: {size_in_words(fitted, provenance)}."
    return text


def unfitted_html(text: str) -> str:
    return f"<p><code>{escape(text)}</code> is not fitted yet.</p>"


def as_html(name: str, fitted: MIMLFit, provenance: Provenance) -> str:
    table = overview(fitted, provenance).to_html(index=False, border=0, max_rows=60)
    remarks = "".join(f"<p>{escape(note)}</p>" for note in provenance.notes)
    # The classes keep a notebook from typesetting a label that has dollar signs in it.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{name}</b>: {escape(headline(fitted, provenance))}</p>{table}{remarks}</div>"
    )
