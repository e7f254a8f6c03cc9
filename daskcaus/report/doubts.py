"""Reasons to doubt a cause, in words. Each is a caution to the reader, and changes no verdict."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from daskcaus.miml.persistence import Provenance

FEW_BAGS = 20
_STABLE = 0.5
# A modest confounder, with this risk ratio to both the kind and the label, is easy to overlook.
_MODEST_CONFOUNDER = 1.5
_NEAR_ZERO = 0.2


def doubts_about(
    cause: Mapping[Any, Any], causes: pd.DataFrame, provenance: Provenance, mark: str
) -> Iterator[str]:
    """`causes` are those of all labels. `mark` is what most of the kind's instances are labelled."""
    label, size = cause["label"], abs(cause["effect"])
    stronger = causes[(causes["group"] == cause["group"]) & (causes["effect"].abs() > size)]
    namesake = cause["name"].removesuffix("-like")
    owners = [mark, namesake, *(stronger["label"] if not provenance.question.numeric else [])]
    # The first of these that names a label decides whose kind it is.
    owner = next((each for each in owners if each in provenance.label_names), label)
    if owner != label:
        yield (
            f"this kind belongs more to {owner}, and labels that occur together or apart can "
            "borrow each other’s kinds"  # noqa: RUF001
        )
    n_bags = provenance.positives[provenance.label_names.index(label)]
    if n_bags < FEW_BAGS:
        yield f"only {n_bags} bags have {'the outcome' if provenance.question.numeric else 'the label'}"
    if cause["stability"] < _STABLE:
        yield "most refits on half of the bags miss it"
    if min(abs(cause["effect_low"]), abs(cause["effect_high"])) < _NEAR_ZERO * size:
        yield "its interval comes close to zero"
    if cause["e_value"] < _MODEST_CONFOUNDER:
        yield f"an unmeasured confounder with a risk ratio of only {cause['e_value']:.1f} could explain it"
