"""The rows of ``candidates_`` and ``causes_``: each kind's result, repeated for each of its prototypes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..prototypes.kinds import Kinds
from ..selection.kinds import Selection
from .analysis import Effects
from .borrowing import NO_COMPANION
from .verdicts import CAUSE, NO_EVIDENCE


@dataclass(frozen=True)
class Findings:
    """A row for each prototype of a kind that was selected for a label. `members` is (rows, prototypes).

    `group` and `companion` name kinds by their leading prototypes.
    """

    label: NDArray
    prototype: NDArray
    group: NDArray
    effect: NDArray
    effect_error: NDArray
    insertion_effect: NDArray
    p_value: NDArray
    verdict: NDArray
    companion: NDArray
    members: NDArray


def findings_of(effects: Effects, kinds: Kinds, selection: Selection, insertions: NDArray) -> Findings:
    """`insertions` is (prototypes, labels). A cause that only all the bags can show has its rows too."""
    listed = effects.verdict == CAUSE
    listed[selection.label, selection.kind] = True
    leading_first = np.argsort(~np.isin(np.arange(len(insertions)), kinds.leading), kind="stable")
    label, places = np.nonzero(listed[:, kinds.of_prototype[leading_first]])
    prototype = leading_first[places]
    kind = kinds.of_prototype[prototype]
    verdict, companion = effects.verdict[label, kind], effects.companion[label, kind]
    return Findings(
        label,
        prototype,
        kinds.leading[kind],
        effects.effect[label, kind],
        effects.error[label, kind],
        insertions[prototype, label],
        effects.p_value[label, kind],
        np.where(verdict == NO_EVIDENCE, "pruned", verdict),
        np.where(companion == NO_COMPANION, NO_COMPANION, kinds.leading[companion]),
        kinds.members()[kind],
    )
