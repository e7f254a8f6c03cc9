"""From what a user hands to `fit` to a `Cohort`, with a clear error for a design that can't be analysed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import Bags
from ..errors import InputError
from ..validation import listed
from .effects.exact import is_small, least_p_value
from .given_kinds import as_kinds
from .inputs import confounders
from .outcomes import Outcomes
from .question import Cohort


def cohort_of(
    bags: Bags,
    outcomes: Outcomes | None,
    parameters: dict[str, Any],
    adjust_for: str | Sequence[str] | None,
    paired_by: str | None,
    label_is_treatment: bool,
    kind_names: list[str] | None = None,
) -> Cohort:
    """`parameters` are the estimator's. `kind_names` are those of a fitted model that was given its kinds."""
    if not isinstance(label_is_treatment, bool | np.bool_):
        raise InputError(f"label_is_treatment is {label_is_treatment!r}, but must be True or False.")
    column = parameters["kinds"]
    beyond_paper = {
        "kinds": column is not None,
        "paired_by": paired_by is not None,
        "label_is_treatment": label_is_treatment,
        "numeric outcomes": outcomes is not None,
    }
    if parameters["method"] == "paper" and (asked := [name for name, used in beyond_paper.items() if used]):
        raise InputError(f"The paper's method has nothing for {' or '.join(asked)}. Use method='default'.")
    if column is not None:
        if not isinstance(column, str):
            raise InputError(f"kinds is {column!r}, but must be the name of a per-instance column, or None.")
        read = as_kinds(bags, column, kind_names)
    elif bags.n_instances and not bags.n_features:
        raise InputError(
            "The bags have no features, from which a fit learns its kinds. Name a per-instance column of "
            "types with kinds= (--kinds), or read the bags with columns of numbers."
        )
    else:
        read = bags
    if outcomes is not None:
        if np.isnan(outcomes.values).all():
            raise InputError("Every outcome of every bag is blank. Fill in the numbers that are known.")
        read = outcomes.as_labels_of(read)
    groups = None if bags.groups is None else pd.factorize(bags.groups)[0]
    if paired_by is not None:
        groups = _pairs(bags, paired_by, groups)
    return Cohort(read, *confounders(bags, adjust_for), groups, paired_by, bool(label_is_treatment), outcomes)


def _pairs(bags: Bags, column: str, groups: NDArray | None) -> NDArray:
    if not isinstance(column, str) or column not in (metadata := bags.metadata):
        raise InputError(
            f"paired_by is {column!r}, but the bags' metadata has "
            f"{listed(bags.metadata.columns, 20) or 'no column'}. "
            "Name the column that says whose each bag is."
        )
    pairs, names = pd.factorize(metadata[column])
    if (pairs < 0).any():
        raise InputError(
            f"paired_by column {column!r} is blank for {listed(bags.ids[pairs < 0])}. Fill it in, or leave "
            "those bags out."
        )
    if (alone := np.bincount(pairs)[pairs] == 1).any():
        raise InputError(
            f"These pairs are incomplete: {column} {listed(names[pairs[alone]].tolist())}, "
            "with only the bags "
            f"{listed(bags.ids[alone])}. Add their partners, or leave those bags out."
        )
    if groups is not None and (pd.Series(pairs).groupby(groups).nunique() > 1).any():
        raise InputError(
            f"Some of the bags' groups hold several values of {column!r}, so the pairs are not independent. "
            "Pair by the groups' own column or, if they are sites or batches, read the bags without groups."
        )
    return pairs


def design_notes(cohort: Cohort, alpha: float) -> list[str]:
    """What the design alone shows, before any instance is read."""
    paired, hopeless, unused = cohort.paired_by is not None, {}, []
    if not paired and not is_small(len(cohort.bags), cohort.groups, paired):
        return []
    for name, codes in zip(cohort.names, cohort.codes.T, strict=True):
        values, pairs = codes[codes >= 0], cohort.groups[codes >= 0] if cohort.groups is not None else None
        if len(np.unique(values)) < 2:
            continue
        if pairs is not None and (n_alike := int((pd.Series(values).groupby(pairs).nunique() < 2).sum())):
            unused.append(f"{name} ({n_alike:,} of {len(np.unique(pairs)):,})")
        if is_small(len(values), pairs, paired) and (least := least_p_value(values, pairs)) > alpha:
            hopeless[name] = least
    notes = []
    if hopeless:
        needed = (
            f"{int(np.ceil(np.log2(2 / alpha)))} pairs that differ in it"
            if paired
            else "more bags on each side"
        )
        notes.append(
            f"This design can't reach significance for {listed(list(hopeless))}, whatever the instances are: "
            "no "
            f"p-value can be under {min(hopeless.values()):.2g}, and alpha is {alpha:g}. It takes {needed}."
        )
    if unused:
        notes.append(
            f"Some values of {cohort.paired_by!r} don't have bags on both sides of a label, "
            "and tell nothing of "
            f"it: {', '.join(unused[:5])}. Check that no pair is incomplete or mislabelled."
        )
    return notes
