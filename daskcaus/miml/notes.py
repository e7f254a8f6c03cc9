"""What a user should know about a fit, in plain words."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..validation import listed
from .fit import MIMLFit
from .recipe import Recipe
from .wild_values import WILD_BAGS

_FEWEST_POSITIVES = 5
_FEWEST_GROUPS = 20


def notes_on(
    bags: Bags, fitted: MIMLFit, recipe: Recipe, short_of_causes: NDArray, wild: list[int]
) -> list[str]:
    labels, codes = pd.Index(view_of(bags).label_names), view_of(bags).label_codes
    positives, negatives = (codes == 1).sum(axis=0), (codes == 0).sum(axis=0)
    features = pd.Index(bags.feature_names or range(bags.n_features))
    scarcer = np.minimum(positives, negatives)
    cases = {
        "These bags are empty, and are predicted from that alone": bags.ids[bags.sizes == 0],
        WILD_BAGS: bags.ids[wild],
        "These features are constant, and are ignored": features[fitted.constant_features],
        "These labels never occur, so they have no cause and are never predicted": labels[positives == 0],
        "These labels always occur, so they have no cause and are always predicted": labels[
            (negatives == 0) & (positives > 0)
        ],
        f"These labels have under {_FEWEST_POSITIVES} positive or negative bags, too few to trust": labels[
            (scarcer > 0) & (scarcer < _FEWEST_POSITIVES)
        ],
        "These labels seem to have more causes than were found, so their predictions use every prototype but "
        "their bystanders": labels[short_of_causes],
    }
    notes = [f"{case}: {listed(names)}." for case, names in cases.items() if len(names)]
    asked, made = recipe.options.n_prototypes, len(fitted.predictor.prototypes)
    if asked is not None and made < asked:
        notes.append(f"There are {made} prototypes, not {asked}: the bags have too few distinct instances.")
    if (groups := bags.groups) is not None and (n_groups := len(pd.unique(groups))) < _FEWEST_GROUPS:
        notes.append(
            f"There are only {n_groups} groups, so a cause can hardly be shown. If they are sites or batches "
            "whose bags are independent, use adjust_for instead."
        )
    return notes
