"""From a sample of bags and its table to causes and classifiers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..cluster import Shared, fan_out
from .effects import Interventions
from .instance_tuning import TunedModel
from .label_causes import select_causes
from .predictor import Predictor, fit_predictor
from .prototypes import Prototypes, Table
from .ragged import Ragged
from .resit import learn_graph
from .sampling import Targets
from .verdicts import Findings, give_verdicts

_TWIN_CORRELATION = 0.8


@dataclass(frozen=True)
class Selection:
    """The graph among the prototypes, and a row for each that Algorithm 1 selected for a label."""

    order: NDArray
    matrix: NDArray
    label: NDArray
    variable: NDArray
    p_value: NDArray
    kept: NDArray

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: getattr(self, name) for name in ("label", "variable", "p_value", "kept")})


def twin_families(variables: NDArray) -> NDArray:
    """A number for each column, shared by columns that all correlate strongly with one another."""
    if min(variables.shape) < 2:
        return np.arange(variables.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        unlikeness = np.clip(1 - np.nan_to_num(np.corrcoef(variables.T)), 0, 2)
    return fcluster(
        linkage(squareform(unlikeness, checks=False), "complete"), 1 - _TWIN_CORRELATION, "distance"
    )


def select(table: Table, targets: Targets, method: str, alpha: float, seed: int) -> Selection:
    """RESIT on every bag, since it needs no labels; then Algorithm 1 and pruning on the bags for testing."""
    if method == "paper":
        variables, summaries, given, families = table.maxima, table.maxima, targets.given, None
    else:
        variables = np.stack([table.maxima, np.sqrt(table.fractions)], axis=2)
        summaries = variables.sum(axis=2)
        # A larger bag holds more of every kind, so a label that goes with size would go with them all.
        given = np.column_stack([targets.given, np.log1p(table.sizes)])
        families = twin_families(summaries)
    order, matrix = learn_graph(summaries, alpha=alpha, seed=seed)
    tested = targets.for_testing
    found = select_causes(
        variables[tested],
        targets.labels[tested],
        order=order,
        matrix=matrix,
        families=families,
        given=given[tested],
        groups=None if targets.groups is None else targets.groups[tested],
        method=method,
        alpha=alpha,
        seed=seed,
    )
    return Selection(order, matrix, **{name: column.to_numpy() for name, column in found.items()})


def _weigh(
    bags: Ragged,
    table: Table,
    targets: Targets,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    selection: Selection,
    seed: int,
) -> tuple[Findings, Predictor]:
    everything = np.ones((targets.labels.shape[1], len(prototypes)), bool)
    predictor = fit_predictor(bags, table, targets, prototypes, tuned, everything, seed)
    edits = Interventions(bags, table, predictor, seed)
    literal, adjusted = tuned is None, targets.given.shape[1] > 0
    return give_verdicts(
        selection.frame(), edits, targets.prevalence, literal=literal, adjusted=adjusted
    ), predictor


def weigh(
    bags: Shared[Ragged],
    table: Table,
    targets: Targets,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    selection: Selection,
    seed: int,
) -> tuple[Findings, Predictor]:
    """Measure effects with classifiers that may use every prototype, and return those classifiers too."""
    return fan_out(_weigh, [(bags, table, targets, prototypes, tuned, selection, seed)], stage="effects")[0]
