"""What a user should know about a fit, in plain words."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..validation import listed
from .fit import MIMLFit
from .prevalence import varying
from .question import Cohort
from .recipe import Recipe
from .wild_values import WILD_BAGS

_FEWEST_POSITIVES = 5
_FEWEST_GROUPS = 20


def _poor_labels(cohort: Cohort) -> dict[str, pd.Index]:
    labels, codes = pd.Index(cohort.names), cohort.codes
    if cohort.outcomes is not None:
        return {"These outcomes never vary, so they have no cause": labels[~varying(codes)]}
    positives, negatives = (codes == 1).sum(axis=0), (codes == 0).sum(axis=0)
    scarcer = np.minimum(positives, negatives)
    never, always = positives == 0, (negatives == 0) & (positives > 0)
    few = (scarcer > 0) & (scarcer < _FEWEST_POSITIVES)
    return {
        "These labels never occur, so they have no cause and are never predicted": labels[never],
        "These labels always occur, so they have no cause and are always predicted": labels[always],
        f"These labels have under {_FEWEST_POSITIVES} positive or negative bags, too few to trust": labels[
            few
        ],
    }


def notes_on(
    cohort: Cohort, fitted: MIMLFit, recipe: Recipe, short_of_causes: NDArray, wild: list[int]
) -> list[str]:
    bags, labels = cohort.bags, pd.Index(cohort.names)
    features = pd.Index(bags.feature_names or range(bags.n_features))
    cases = {
        "These bags are empty, and are predicted from that alone": bags.ids[bags.sizes == 0],
        WILD_BAGS: bags.ids[wild],
        "These features are constant, and are ignored": features[fitted.constant_features],
        **_poor_labels(cohort),
        "These labels seem to have more causes than were found, so their predictions use every prototype but "
        "their bystanders": labels[short_of_causes],
    }
    notes = [f"{case}: {listed(names)}." for case, names in cases.items() if len(names)]
    asked, made = recipe.options.n_prototypes, len(fitted.predictor.prototypes)
    if asked is not None and made < asked and recipe.kinds is None:
        notes.append(f"There are {made} prototypes, not {asked}: the bags have too few distinct instances.")
    groups = None if cohort.question.paired else bags.groups
    if groups is not None and (n_groups := len(pd.unique(groups))) < _FEWEST_GROUPS:
        notes.append(
            f"There are only {n_groups} groups, so a cause can hardly be shown. If they are sites or batches "
            "whose bags are independent, use adjust_for instead. "
            "If each has bags on both sides of the label, use paired_by."
        )
    return notes
