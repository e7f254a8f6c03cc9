"""A fitted model in a few lines, for notebooks and terminals."""

from dataclasses import asdict
from html import escape
from typing import Any

import pandas as pd

from .persistence import Provenance
from .pipeline import MIMLFit

_SHOWN_MEMBERS = 6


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
        "grouped": provenance.grouped,
        "n_bags": provenance.n_bags,
        "n_instances": provenance.n_instances,
        "positives": dict(zip(provenance.label_names, provenance.positives, strict=True)),
        "version": provenance.version,
    }


def _members(members: tuple[int, ...]) -> str:
    more = f" +{len(members) - _SHOWN_MEMBERS}" if len(members) > _SHOWN_MEMBERS else ""
    return " ".join(map(str, members[:_SHOWN_MEMBERS])) + more


def by_group(
    candidates: pd.DataFrame, positives: dict[str, int], stability: pd.DataFrame | None
) -> pd.DataFrame:
    """As text, a row per group that passed the tests, and one for each label that has no cause."""
    passed = candidates[candidates["verdict"] != "pruned"].drop_duplicates(["label", "group"])
    shares = {} if stability is None else stability.groupby(["label", "group"])["stability"].max().to_dict()
    rows = []
    for label, count in positives.items():
        own = passed[passed["label"] == label]
        if not (own["verdict"] == "cause").any():
            rows.append((label, count, "no cause found", "", "", "", ""))
        for row in own.itertuples():
            verdict = "suppresses" if row.verdict == "cause" and row.effect < 0 else row.verdict
            verdict += "" if pd.isna(row.companion) else f" (with {row.companion})"
            share = f"{shares[label, row.group]:.0%}" if (label, row.group) in shares else ""
            figures = (f"{row.effect:+.2f}", f"{row.p_value:.0e}", share)
            rows.append((label, count, verdict, _members(row.members), *figures))
    columns = ["label", "positives", "verdict", "prototypes", "effect", "p-value", "stability"]
    return pd.DataFrame(rows, columns=columns).drop(columns=["stability"] if stability is None else [])


def headline(chosen: dict[str, Any]) -> str:
    sampled = chosen["sample"]
    whole = sampled["instances"] == chosen["n_instances"]
    return (
        f"{chosen['n_prototypes']} prototypes from {chosen['n_bags']:,} bags "
        + f"of {chosen['n_instances']:,} instances"
        + ("" if whole else f" (a sample of {sampled['instances']:,} in {sampled['bags']:,} bags)")
        + f"; causes tested on {sampled['bags_tested']:,} bags."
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
