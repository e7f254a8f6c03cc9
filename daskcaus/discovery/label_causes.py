"""Which variables directly cause which 0/1 labels: Algorithm 1 of the MIMLcaus paper, then pruning."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..cluster import fan_out, share, single_threaded
from ..errors import DaskcausWarning, InputError
from ..stats.nulls import permutation_p_value
from ..validation import as_seed, listed
from . import inputs
from .algorithm1 import Selected, prune, rivals, select
from .graph.resit import LEAST_ROWS, learn_graph, require_few_variables
from .published import select_as_published
from .study import Candidates, LabelTests, Study


def _select(study: Study, label: int, order: NDArray, matrix: NDArray, alpha: float) -> Selected:
    return select(LabelTests(study, label), order, matrix, alpha) if study.varies(label) else Selected({}, [])


def _prune(study: Study, label: int, selected: Selected, threshold: float) -> Selected:
    return prune(LabelTests(study, label), selected, threshold)


def _permute(study: Study, label: int, variable: int, kept: list[int], threshold: float, seed: int) -> float:
    tests = LabelTests(study, label)
    rng = np.random.default_rng([seed, label, variable])
    score = tests.model(rivals(tests, variable, kept)).score(tests.features(variable), rng)
    return permutation_p_value(score, threshold, rng)


def select_and_confirm(
    study: Study, order: NDArray, matrix: NDArray, alpha: float, seed: int
) -> list[Candidates]:
    """Permutations are blind to scale, and a rare label fools the asymptotic null. A cause convinces both."""
    shared = share(study)
    threshold = alpha / study.n_variables
    labels = list(range(study.n_labels))
    states = fan_out(_select, [(shared, label, order, matrix, alpha) for label in labels], stage="label-loop")
    while labels:
        tested = [(label, variable) for label in labels for variable in states[label].kept]
        jobs = [(shared, label, variable, states[label].kept, threshold, seed) for label, variable in tested]
        p_values = fan_out(_permute, jobs, stage="permutations")
        for (label, variable), found in zip(tested, p_values, strict=True):
            states[label].p_values[variable] = max(found, states[label].p_values[variable])
        labels = sorted({label for label, variable in tested if states[label].p_values[variable] > threshold})
        for label in labels:
            states[label].kept.remove(states[label].weakest(states[label].kept))
        again = [(shared, label, states[label], threshold) for label in labels]
        for label, state in zip(labels, fan_out(_prune, again, stage="pruning"), strict=True):
            states[label] = state
    return [{variable: state.p_values[variable] for variable in state.kept} for state in states]


METHODS = {"default": select_and_confirm, "paper": select_as_published}


def label_causes(
    variables: Any,
    labels: Any,
    given: Any = None,
    random_state: Any = 0,
    *,
    groups: Any = None,
    alpha: float = 0.05,
    method: str = "default",
) -> pd.DataFrame:
    """Find the variables that directly cause each 0/1 label.

    A variable is named when it still tells something about the label once the label's other causes are
    known. That makes it a cause if labels cause nothing, and no common cause is missing from the table.

    Parameters
    ----------
    variables : array or DataFrame of shape (n, K)
        Numeric candidates.
    labels : array, Series or DataFrame of shape (n,) or (n, L)
        0 or 1. A missing value is unknown, and its row is skipped for that label only.
    given : array, Series or DataFrame, optional
        Confounders, numeric or categorical, that every test conditions on.
    random_state : int, Generator or None
        One seed gives one answer, on any number of workers.
    groups : array or Series of shape (n,), optional
        Ids of rows that are not independent, such as a patient's. Each group counts as one observation.
    alpha : float
        The chance that a label with no cause is given one. A cause needs a p-value below ``alpha / K``.
    method : {"default", "paper"}
        "paper" is Algorithm 1 as published, with its residual test and no pruning. It names false causes.

    Returns
    -------
    DataFrame
        A row of `label`, `variable` and `p_value` for each cause. Arrays' columns are named by position.

    References
    ----------
    Wang, Huang and Zhou (2019). Towards Identifying Causal Relation Between Instances and Labels. SDM.

    Examples
    --------
    >>> import daskcaus as dc
    >>> system = dc.datasets.paper_system()
    >>> sorted(dc.label_causes(system.variables, system.labels[["y1"]])["variable"])
    ['z1', 'z3']
    """
    inputs.check_alpha(alpha)
    if method not in list(METHODS):
        raise InputError(f"method is {method!r}, but must be one of {listed(list(METHODS), 8)}.")
    seed = as_seed(random_state)
    frames = inputs.aligned_frames(
        variables=variables, labels=labels, given=given if np.size(given) else None, groups=groups
    )
    inputs.require_rows(frames["variables"], LEAST_ROWS, "variables")
    require_few_variables(frames["variables"].shape[1])
    columns = inputs.encode_all(frames["variables"], "variables")
    inputs.require_single_columns(frames["variables"], columns, "variables")
    values, outcomes = np.hstack(columns), _label_values(frames["labels"])
    conditions = np.hstack(inputs.encode_all(frames["given"], "given")) if "given" in frames else None
    codes = _group_codes(frames["groups"], alpha / values.shape[1]) if "groups" in frames else None

    study = Study(values, outcomes, conditions, codes)
    with single_threaded():
        graph = learn_graph(values, alpha=alpha, seed=seed)
        found = METHODS[method](study, *graph, alpha, seed)
    pairs = [(label, variable) for label, own in enumerate(found) for variable in sorted(own)]
    return pd.DataFrame(
        {
            "label": frames["labels"].columns[[label for label, _ in pairs]],
            "variable": frames["variables"].columns[[variable for _, variable in pairs]],
            "p_value": np.array([found[label][variable] for label, variable in pairs], float),
        }
    )


def _label_values(labels: pd.DataFrame) -> NDArray:
    for name, column in labels.items():
        known = column.dropna()
        if len(strange := known[~known.astype(object).isin([0, 1])].unique()):
            raise InputError(
                f"Label {name!r} holds {inputs.listed(strange.tolist(), 4)}, but labels must be "
                "0, 1 or missing. Compare the column with its positive value, "
                "or split classes with pandas.get_dummies."
            )
    if constant := [name for name, column in labels.items() if column.nunique() < 2]:
        warnings.warn(
            f"Labels that never or always occur can have no cause: {listed(constant, 8)}.",
            DaskcausWarning,
            stacklevel=3,
        )
    return labels.astype("Float64").to_numpy(dtype=float, na_value=np.nan)


def _group_codes(groups: pd.DataFrame, threshold: float) -> NDArray:
    if groups.shape[1] != 1:
        raise InputError(f"groups has {groups.shape[1]} columns, but must be one id for each row.")
    codes, ids = pd.factorize(groups.iloc[:, 0])
    if (codes < 0).any():
        raise InputError(
            f"groups is missing in {np.sum(codes < 0)} rows, the first being row "
            f"{groups.index[codes < 0].tolist()[0]!r}. Give each such row an id of its own."
        )
    if len(ids) < (needed := int(np.ceil(-2 * np.log(threshold))) + 2):
        warnings.warn(
            f"There are only {len(ids)} groups, and a cause can hardly be shown with fewer than {needed}. "
            "If they are sites or batches whose rows are independent, pass them as given= instead.",
            DaskcausWarning,
            stacklevel=3,
        )
    return codes
