"""CrossCat's second opinion on the causes of a MIMLcaus model."""

from typing import Any

import numpy as np
import pandas as pd

from .crosscat.estimator import CrossCat
from .errors import InputError
from .miml.estimator import MIMLCausal, with_model_labels
from .miml.sample.bags import label_matrix
from .miml.sample.plan import plan_sample, shuffled_units
from .validation import as_seed

_MOST_BAGS = 5_000


def second_opinion(
    model: MIMLCausal,
    bags: Any,
    y: Any = None,
    *,
    n_chains: int = 16,
    n_iter: int | str = "auto",
    max_time: float | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Run CrossCat on a model's prototype variables and the labels, and set its answer beside each cause.

    CrossCat finds dependence, not direction, and a bystander depends on its label too. So a low
    ``same_view`` casts doubt on a cause, while a high one only fails to.

    Parameters
    ----------
    model : fitted MIMLCausal
    bags : Bags, or a list of 2-D arrays with `y`
        At most 5,000 are used, and one of each group, since CrossCat takes rows to be independent.
    n_chains, n_iter, max_time, random_state
        As in `CrossCat`.

    Returns
    -------
    DataFrame
        A row per cause: label, prototype, group, effect, p_value; ``same_view``, the probability that the
        prototype shares a view with the label; and ``others``, its mean for prototypes outside the label's
        causes. Where that is high too, one view has swallowed the table and says little.
    """
    if not isinstance(model, MIMLCausal):
        raise InputError(f"A second opinion is on a MIMLCausal model, but this is a {type(model).__name__}.")
    bags = with_model_labels(model, bags, y)
    seed = as_seed(random_state) % 2**32
    groups = None if bags.groups is None else pd.factorize(bags.groups)[0]
    order = np.unique(shuffled_units(len(bags), groups, np.random.default_rng(seed)), return_index=True)[1]
    labels = label_matrix(bags)[order]
    plan = plan_sample(np.ones(len(order), int), labels, _MOST_BAGS, _MOST_BAGS, np.arange(len(order)))
    some = bags[order[plan.positions]]
    # The variables that the causal order was learned on: nearness, and the amount where nearness saturates.
    variables = np.asarray(model.transform(some)) + np.sqrt(np.asarray(model.transform(some, "fraction")))
    names = list(model.get_feature_names_out())
    label_columns = {label: f"label_{place}" for place, label in enumerate(model.label_names_)}
    table = pd.DataFrame(np.hstack([variables, plan.labels]), columns=[*names, *label_columns.values()])
    table = table.loc[:, table.nunique() > 1]
    types = {name: "continuous" if name in names else "binary" for name in table}
    together = CrossCat(n_chains, n_iter, max_time, types, seed).fit(table).coassignment_
    together = together.reindex(index=list(label_columns.values()), columns=names).set_axis(
        list(label_columns)
    )

    causes = model.causes_
    others = {
        label: together.loc[label].drop([names[k] for members in own["members"] for k in members]).mean()
        for label, own in causes.groupby("label")
    }
    shared = [together.at[row.label, names[row.prototype]] for row in causes.itertuples()]
    return causes[["label", "prototype", "group", "effect", "p_value"]].assign(
        same_view=np.array(shared, float), others=causes["label"].map(others).astype(float)
    )
