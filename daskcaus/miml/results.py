"""What a fit found, as the DataFrames that the estimator shows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .analyses.base import Analysis
from .findings import CAUSE, NO_COMPANION, Contacts, DoseResponses, Interactions
from .fit import KindResults, MIMLFit
from .space.arrangements import contact_names

_CANDIDATE_VERDICTS = ["cause", "undecided", "bystander", "pruned"]


def as_tuples(masks: NDArray) -> pd.Series:
    """The positions that each row of a mask has."""
    return pd.Series([tuple(np.flatnonzero(row).tolist()) for row in masks], dtype=object)


def _companions(numbers: NDArray) -> pd.Series:
    return pd.Series(numbers, dtype="Int64").mask(numbers == NO_COMPANION)


def default_names(results: KindResults, labels: list[str]) -> list[str]:
    kinds = results.kinds
    claimants = labels
    if len(kinds.of_label) > len(labels):  # An outcome that is a number claims high and low instances.
        claimants = [f"{side} {label}" for label in labels for side in ("high", "low")]
    own = dict(zip(kinds.of_label.tolist(), claimants, strict=True))
    return [f"{own[kind]}-like" if kind in own else f"kind {kind}" for kind in range(len(kinds))]


def kinds_frame(results: KindResults, labels: list[str]) -> pd.DataFrame:
    columns = {
        "name": default_names(results, labels) if results.names is None else results.names.tolist(),
        "prototypes": as_tuples(results.kinds.members()),
        "instance_share": results.instance_shares,
        "bag_share": results.bag_shares,
    }
    return pd.DataFrame(columns).rename_axis("kind")


def term_names(results: KindResults, labels: list[str]) -> pd.Series:
    """Those of the kinds, and then of the contacts, by their numbers in `effects_frame`."""
    names = kinds_frame(results, labels)["name"].tolist()
    if results.contacts is not None:
        names += contact_names(results.contacts.pairs, names)
    return pd.Series(names, name="name").rename_axis("kind")


def contacts_frame(results: KindResults, contacts: Contacts, labels: list[str]) -> pd.DataFrame:
    frame = term_names(results, labels).iloc[len(results.kinds) :].to_frame()
    return frame.assign(
        first=contacts.pairs[:, 0],
        second=contacts.pairs[:, 1],
        ratio=contacts.ratios,
        separation=-np.expm1(-contacts.spreads),
        bag_share=contacts.bag_shares,
    )


def _contrasts(results: KindResults, analysis: Analysis) -> NDArray:
    is_kind = np.arange(len(results.effects.halved)) < len(results.kinds)
    return np.where(is_kind, analysis.contrasts(results.effects.halved), analysis.contact_contrast)


def effects_frame(results: KindResults, labels: list[str], analysis: Analysis) -> pd.DataFrame:
    """By label, then kind. Contacts are numbered on from the kinds."""
    effects = results.effects
    label, kind = np.indices(effects.effect.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "label": pd.Index(labels)[label],
            "kind": kind,
            "name": term_names(results, labels).array[kind],
            "contrast": _contrasts(results, analysis)[kind],
            "effect": effects.effect.ravel(),
            "effect_error": effects.error.ravel(),
            "effect_low": effects.low.ravel(),
            "effect_high": effects.high.ravel(),
            "p_value": effects.p_value.ravel(),
            "q_value": effects.q_value.ravel(),
            "marginal_p_value": effects.marginal_p_value.ravel(),
            "marginal_q_value": effects.marginal_q_value.ravel(),
            "verdict": effects.verdict.ravel().astype(str),
            "companion": _companions(effects.companion.ravel()),
            "detectable_effect": effects.detectable.ravel(),
            "e_value": effects.e_value.ravel(),
            **_further(effects.further, analysis),
        }
    )


def _further(values: NDArray | None, analysis: Analysis) -> dict[str, NDArray]:
    if values is None:
        return {}
    return {name: values[..., place].ravel() for place, name in enumerate(analysis.further_columns)}


def interactions_frame(pairs: Interactions, effects: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """With the columns of the `effects_frame`, and the second kind of each pair as `partner`."""
    n_kinds = effects["kind"].nunique()
    first, second = (
        effects.iloc[n_kinds * pairs.label + kind].reset_index(drop=True) for kind in pairs.kinds.T
    )
    is_alike = first["contrast"] == second["contrast"]
    frame = first.assign(
        name=first["name"] + " with " + second["name"],
        contrast=first["contrast"].where(is_alike, first["contrast"] + " and " + second["contrast"]),
        effect=pairs.interval[:, 0],
        effect_error=pairs.error,
        effect_low=pairs.interval[:, 1],
        effect_high=pairs.interval[:, 2],
        p_value=pairs.p_value,
        q_value=pairs.q_value,
        verdict=CAUSE,
        companion=_companions(np.full(len(first), NO_COMPANION)),
        **dict.fromkeys(["marginal_p_value", "marginal_q_value", "detectable_effect", "e_value"], np.nan),
        **_further(pairs.further, analysis),
    )
    return frame.assign(partner=second["kind"])


def dose_frame(doses: DoseResponses, label: int, kind: int, expectation: str) -> pd.DataFrame:
    columns = np.column_stack([doses.amounts[kind], doses.curves[label, kind]])
    frame = pd.DataFrame(columns, columns=[str(doses.units[kind]), expectation, "low", "high"])
    return frame.drop_duplicates(frame.columns[0], ignore_index=True)


def candidates_frame(
    fitted: MIMLFit, labels: list[str], analysis: Analysis, **extra: NDArray
) -> pd.DataFrame:
    """By label, then verdict, then strength."""
    findings = fitted.findings
    results = fitted.results
    kind = results.terms()[findings.group]
    columns = {
        "label": pd.Index(labels)[findings.label],
        "prototype": findings.prototype,
        "group": findings.group,
        "effect": findings.effect,
        "p_value": findings.p_value,
        "verdict": findings.verdict.astype(str),
        "effect_error": findings.effect_error,
        "insertion_effect": findings.insertion_effect,
        "companion": _companions(findings.companion),
        "members": as_tuples(findings.members),
        "kind": kind,
        "name": term_names(results, labels).array[kind],
        "contrast": _contrasts(results, analysis)[kind],
        "effect_low": results.effects.low[findings.label, kind],
        "effect_high": results.effects.high[findings.label, kind],
    }
    if results.effects.further is not None:
        columns |= _further(results.effects.further[findings.label, kind], analysis)
    verdicts = pd.Index(_CANDIDATE_VERDICTS).get_indexer(findings.verdict)
    order = np.lexsort((findings.p_value, findings.group, -np.abs(findings.effect), verdicts, findings.label))
    return pd.DataFrame(columns | extra).iloc[order].reset_index(drop=True)


def causes_frame(candidates: pd.DataFrame) -> pd.DataFrame:
    named = candidates[candidates["verdict"] == "cause"]
    return named.drop(columns=["verdict", "companion"]).reset_index(drop=True)
