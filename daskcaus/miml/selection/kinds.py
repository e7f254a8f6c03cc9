"""RESIT among the kinds, then Algorithm 1 for each label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..graph.resit import learn_graph
from .algorithm1 import screen
from .pruning import Pruning, prune
from .study import Study


@dataclass(frozen=True)
class Selection:
    """The graph among the kinds, and a row for each kind that Algorithm 1 selected for a label."""

    order: NDArray
    matrix: NDArray
    label: NDArray
    kind: NDArray
    p_value: NDArray
    kept: NDArray

    @classmethod
    def without_graph(cls, n_kinds: int, selected: list[dict[int, float]]) -> "Selection":
        """From each label's kinds and their p-values, where no graph was learned."""
        rows = [(label, kind, p_value) for label, own in enumerate(selected) for kind, p_value in own.items()]
        label, kind, p_value = np.reshape(rows, (-1, 3)).T
        graph = np.arange(n_kinds), np.zeros((n_kinds, n_kinds), int)
        return cls(*graph, label.astype(int), kind.astype(int), p_value, np.ones(len(rows), bool))

    def kept_for(self, label: int) -> list[int]:
        """The kinds that pruning left, the most significant first."""
        rows = np.flatnonzero((self.label == label) & self.kept)
        return self.kind[rows[np.argsort(self.p_value[rows], kind="stable")]].tolist()


def select_kinds(study: Study, paper: bool, alpha: float, seed: int) -> Selection:
    """The paper's method prunes nothing."""
    order, matrix = learn_graph(study.variables, alpha=alpha, seed=seed)
    found = screen(study, order, matrix, alpha, paper, seed)
    states = [Pruning(list(own), own) for own in found] if paper else prune(study, found, alpha / len(order))
    rows = [
        (label, kind, p_value, kind in state.kept)
        for label, state in enumerate(states)
        for kind, p_value in sorted(state.p_values.items())
    ]
    label, kind, p_value, kept = np.reshape(rows, (-1, 4)).T
    return Selection(order, matrix, label.astype(int), kind.astype(int), p_value, kept.astype(bool))
