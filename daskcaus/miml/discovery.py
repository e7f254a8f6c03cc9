"""From a sample of bags and its table to causes and classifiers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..cluster import Shared, fan_out, share
from .classify.predictor import Predictor, Trained, fit_predictor
from .classify.tuning import TunedModel
from .effects.interventions import Interventions
from .effects.verdicts import Judgement, give_verdicts
from .graph.resit import learn_graph
from .prototypes.bag_table import BagTable, Prototypes
from .ragged import Ragged
from .sample.plan import Targets
from .selection.label_causes import prune_causes, select_causes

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


def _columns(found: pd.DataFrame) -> dict[str, NDArray]:
    return {name: column.to_numpy() for name, column in found.items()}


def twin_families(variables: NDArray) -> NDArray:
    """A number for each column, shared by columns that all correlate strongly with one another."""
    if min(variables.shape) < 2:
        return np.arange(variables.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        unlikeness = np.clip(1 - np.nan_to_num(np.corrcoef(variables.T)), 0, 2)
    return fcluster(
        linkage(squareform(unlikeness, checks=False), "complete"), 1 - _TWIN_CORRELATION, "distance"
    )


def _tested(table: BagTable, targets: Targets, method: str) -> dict[str, Any]:
    """The arguments of the independence tests, on the bags for testing."""
    variables, given, families, tested = table.maxima, targets.given, None, targets.for_testing
    if method != "paper":
        variables = np.stack([table.maxima, np.sqrt(table.fractions)], axis=2)
        # A larger bag holds more of every kind, so a label that goes with size would go with them all.
        given = np.column_stack([given, np.log1p(table.sizes)])
        families = twin_families(table.summaries())
    return {
        "variables": variables[tested],
        "labels": targets.labels[tested],
        "families": families,
        "given": given[tested],
        "groups": None if targets.groups is None else targets.groups[tested],
    }


def select(table: BagTable, targets: Targets, method: str, alpha: float, seed: int) -> Selection:
    """RESIT on every bag, since it needs no labels; then Algorithm 1 and pruning on the bags for testing."""
    order, matrix = learn_graph(
        table.maxima if method == "paper" else table.summaries(), alpha=alpha, seed=seed
    )
    found = select_causes(
        **_tested(table, targets, method), order=order, matrix=matrix, method=method, alpha=alpha, seed=seed
    )
    return Selection(order, matrix, **_columns(found))


def _reheard(
    selection: Selection, judgement: Judgement, table: BagTable, targets: Targets, alpha: float, seed: int
) -> Selection:
    """Prune again with each overlooked group in the place of its label's bystanders.

    A kind that is split over many prototypes can lose, one prototype at a time, to a bystander that is whole.
    The threshold already allows for a test of every prototype.
    """
    findings, hearing = judgement.findings, judgement.overlooked.copy()
    standing = np.isin(findings.verdict, ["cause", "undecided"]) & hearing[findings.label].any(axis=1)
    hearing[findings.label[standing], findings.prototype[standing]] = True
    selections = [np.flatnonzero(row) for row in hearing]
    again = prune_causes(**_tested(table, targets, "default"), selections=selections, alpha=alpha, seed=seed)
    again = again[again["kept"] | ~judgement.overlooked[again["label"], again["variable"]]]
    found = pd.concat([again, selection.frame()]).drop_duplicates(["label", "variable"])
    return replace(selection, **_columns(found.sort_values(["label", "variable"])))


def _judge(
    bags: Ragged, table: BagTable, targets: Targets, predictor: Predictor, selection: Selection, seed: int
) -> Judgement:
    edits = Interventions(bags, table, predictor, seed)
    literal, adjusted = predictor.instance_model is None, targets.given.shape[1] > 0
    return give_verdicts(selection.frame(), edits, targets.prevalence, literal=literal, adjusted=adjusted)


def weigh(
    bags: Shared[Ragged],
    table: BagTable,
    targets: Targets,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    selection: Selection,
    alpha: float,
    seed: int,
) -> tuple[Judgement, Trained]:
    """Measure effects with classifiers that may use every prototype, and return those classifiers too."""
    data = (bags, share(table), share(targets))
    everything = np.ones((targets.labels.shape[1], len(prototypes)), bool)
    (trained,) = fan_out(fit_predictor, [(*data, prototypes, tuned, everything, seed)], stage="calibration")
    predictor = trained.predictor
    (judgement,) = fan_out(_judge, [(*data, predictor, selection, seed)], stage="effects")
    if judgement.overlooked.any():
        selection = _reheard(selection, judgement, table, targets, alpha, seed)
        (judgement,) = fan_out(_judge, [(*data, predictor, selection, seed)], stage="effects")
    return judgement, trained
