"""RESIT among the kinds, then Algorithm 1 for each label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..graph.resit import learn_graph
from .label_causes import select_causes


@dataclass(frozen=True)
class Selection:
    """The graph among the kinds, and a row for each kind that Algorithm 1 selected for a label."""

    order: NDArray
    matrix: NDArray
    label: NDArray
    kind: NDArray
    p_value: NDArray
    kept: NDArray

    def kept_for(self, label: int) -> list[int]:
        """The kinds that pruning left, the most significant first."""
        rows = np.flatnonzero((self.label == label) & self.kept)
        return self.kind[rows[np.argsort(self.p_value[rows], kind="stable")]].tolist()


def select_kinds(
    variables: NDArray,
    labels: NDArray,
    given: NDArray,
    groups: NDArray | None,
    method: str,
    alpha: float,
    seed: int,
) -> Selection:
    """`variables` is (bags, kinds), and `given` holds the columns that every test conditions on."""
    order, matrix = learn_graph(variables, alpha=alpha, seed=seed)
    found = select_causes(
        variables,
        labels,
        order=order,
        matrix=matrix,
        given=given,
        groups=groups,
        method=method,
        alpha=alpha,
        seed=seed,
    )
    return Selection(order, matrix, *(column.to_numpy() for _, column in found.items()))
