"""A fitted model in a few lines, for notebooks and terminals."""

from dataclasses import asdict
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..validation import listed
from .fit import MIMLFit
from .persistence import Provenance
from .results import candidates_frame, effects_frame

_MOST_SHOWN = 3
_COLUMNS = (
    "label", "positives", "verdict", "kind", "contrast", "effect", "95% interval",
    "p-value", "q-value", "E-value", "stability",
)  # fmt: skip


def _size_adjustment(fitted: MIMLFit, provenance: Provenance) -> str:
    if fitted.results is None:
        return "no" if provenance.parameters["method"] == "paper" else "yes"
    left_out = np.flatnonzero(~fitted.results.in_size).tolist()
    if len(left_out) == len(fitted.results.in_size):
        return "no"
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
        "n_bags": provenance.n_bags,
        "n_instances": provenance.n_instances,
        "positives": dict(zip(provenance.label_names, provenance.positives, strict=True)),
        "version": provenance.version,
    }


def _judged(fitted: MIMLFit, labels: list[str]) -> pd.DataFrame:
    """``effects_``, with each kind's leading prototype as `group`. A model in format 1 has only its groups."""
    if fitted.results is None:
        groups = candidates_frame(fitted, labels).drop_duplicates(["label", "group"])
        named = {side: "prototype " + groups[side].astype("string") for side in ("group", "companion")}
        return groups.assign(name=named["group"], companion=named["companion"], contrast="removal")
    effects = effects_frame(fitted.results, labels)
    names = effects.drop_duplicates("kind").set_index("kind")["name"]
    return effects.assign(
        group=fitted.results.kinds.leading[effects["kind"]], companion=effects["companion"].map(names)
    )


def _finding(row: pd.Series) -> dict[str, str]:
    verdict = "suppresses" if row["verdict"] == "cause" and row["effect"] < 0 else row["verdict"]
    shown = {
        "verdict": verdict + ("" if pd.isna(row["companion"]) else f" (with {row['companion']})"),
        "kind": row["name"],
        "contrast": row["contrast"],
        "effect": f"{row['effect']:+.2f}",
        "p-value": f"{row['p_value']:.0e}",
    }
    if "effect_low" in row:
        shown["95% interval"] = f"{row['effect_low']:+.2f} to {row['effect_high']:+.2f}"
        shown |= {"q-value": f"{row['q_value']:.0e}", "E-value": f"{row['e_value']:.1f}"}
    return shown


def _nothing_found(own: pd.DataFrame) -> str:
    if "detectable_effect" not in own or own["detectable_effect"].isna().all():
        return "no cause found"
    typical = own["detectable_effect"].median()
    return f"no cause found ({'too few bags to show one' if typical > 1 else f'{typical:.2f} would usually show'})"


def overview(fitted: MIMLFit, provenance: Provenance, stability: pd.DataFrame | None) -> pd.DataFrame:
    """As text, each label's causes and its few strongest other findings, or a row that says it has no cause."""
    judged = _judged(fitted, provenance.label_names).sort_values("effect", key=np.abs, ascending=False)
    shares = {} if stability is None else stability.groupby(["label", "group"])["stability"].max().to_dict()
    rows = []
    for label, count in zip(provenance.label_names, provenance.positives, strict=True):
        own, start = judged[judged["label"] == label], {"label": label, "positives": count}
        if not (own["verdict"] == "cause").any():
            rows.append(start | {"verdict": _nothing_found(own)})
        for verdict, most in {"cause": None, "undecided": _MOST_SHOWN, "bystander": _MOST_SHOWN}.items():
            for _, row in own[own["verdict"] == verdict][:most].iterrows():
                share = shares.get((label, row["group"]))
                rows.append(start | _finding(row) | ({} if share is None else {"stability": f"{share:.0%}"}))
    frame = pd.DataFrame(rows)
    return frame[[column for column in _COLUMNS if column in frame]].fillna("")


def headline(chosen: dict[str, Any]) -> str:
    sampled = chosen["sample"]
    whole = sampled["instances"] == chosen["n_instances"]
    return (
        f"{chosen['n_prototypes']} prototypes from {chosen['n_bags']:,} bags "
        + f"of {chosen['n_instances']:,} instances"
        + ("" if whole else f" (a sample of {sampled['instances']:,} in {sampled['bags']:,} bags)")
        + f"; causes tested on {sampled['bags_tested']:,} bags. Adjusted for bag size: {chosen['adjust_for_size']}."
    )


def unfitted_html(text: str) -> str:
    return f"<p><code>{escape(text)}</code> is not fitted yet.</p>"


def as_html(overview: pd.DataFrame, chosen: dict[str, Any], notes: list[str]) -> str:
    table = overview.to_html(index=False, border=0, max_rows=60)
    remarks = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep a notebook from typesetting a label that has dollar signs in it.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>MIMLCausal</b>: {headline(chosen)}</p>{table}{remarks}</div>"
    )
