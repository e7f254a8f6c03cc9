"""What an analysis finds: effects and verdicts, and the rows of ``candidates_`` and ``causes_``."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

CAUSE, UNDECIDED, BYSTANDER, NO_EVIDENCE = VERDICTS = ("cause", "undecided", "bystander", "no evidence")
# Where the label is a treatment, a kind either responds to it or shows no evidence of that.
RESPONDS = "responds"
NO_COMPANION = -1


@dataclass(frozen=True)
class Effects:
    """The columns of ``effects_``, each of shape (labels, kinds), but `halved`, which is by kind alone.

    `further` has a last axis for the analysis's own columns.
    """

    halved: NDArray
    effect: NDArray
    error: NDArray
    low: NDArray
    high: NDArray
    p_value: NDArray
    q_value: NDArray
    marginal_p_value: NDArray
    marginal_q_value: NDArray
    verdict: NDArray
    companion: NDArray
    detectable: NDArray
    e_value: NDArray
    further: NDArray | None = None

    @classmethod
    def blank(cls, halved: NDArray, n_labels: int, n_further: int = 0) -> "Effects":
        """As for labels that never vary."""
        shape = (n_labels, len(halved))
        unknown = {
            name: np.full(shape, np.nan)
            for name in ("effect", "error", "low", "high", "detectable", "e_value")
        }
        tests = {
            name: np.ones(shape) for name in ("p_value", "q_value", "marginal_p_value", "marginal_q_value")
        }
        unknown["further"] = np.full((*shape, n_further), np.nan)
        verdict = np.full(shape, NO_EVIDENCE)
        return cls(halved, verdict=verdict, companion=np.full(shape, NO_COMPANION), **unknown, **tests)

    def put(self, place: int | tuple[int, slice], **columns: NDArray | float) -> None:
        """`place` is a label, or some of its kinds."""
        for name, values in columns.items():
            getattr(self, name)[place] = values


def beyond(low: NDArray, high: NDArray, least: float) -> NDArray:
    """Where an interval lies beyond the least effect of interest, if there is one, on either side of zero."""
    return (low > least) | (high < -least) | (least == 0)


def detectable(error: NDArray, threshold: float) -> NDArray:
    """The least effect that a two-sided test at this threshold finds four times in five."""
    return (ndtri(0.8) - ndtri(threshold / 2)) * error


@dataclass(frozen=True)
class Interactions:
    """A row for each pair of `kinds` that act together on a label.

    `interval` has the effect and the ends of its interval, and `q_value` allows for all the label's pairs.
    """

    label: NDArray
    kinds: NDArray
    interval: NDArray
    error: NDArray
    p_value: NDArray
    q_value: NDArray
    further: NDArray

    def where(self, kept: NDArray) -> "Interactions":
        return Interactions(*(values[kept] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: list["Interactions"], n_further: int = 0) -> "Interactions":
        whole = np.zeros((0, 2), int)
        empty = np.zeros(0)
        none = cls(whole[:, 0], whole, np.zeros((0, 3)), empty, empty, empty, np.zeros((0, n_further)))
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in [none, *parts]), strict=True)))


@dataclass(frozen=True)
class DoseResponses:
    """Each kind's mean outcome, at some `amounts` (kinds, doses) that are in its own `units`.

    `curves` is (labels, kinds, doses, 3), with the mean and the ends of its band.
    """

    units: NDArray
    amounts: NDArray
    curves: NDArray


@dataclass(frozen=True)
class Contacts:
    """The pairs of kinds whose contacts were tested. In `Effects`, their columns follow the kinds'.

    Attributes
    ----------
    pairs : ndarray of shape (contacts, 2)
    ratios : ndarray
        How many times as often as by chance the two kinds usually touch.
    spreads, noise : ndarray
        The standard deviation of the bags' log ratios, and the share of its square that is error.
    bag_shares : ndarray
        The share of the bags that hold both kinds.
    marked : ndarray
        The contacts that matter to some label. They have the last prototypes, in this order.
    """

    pairs: NDArray
    ratios: NDArray
    spreads: NDArray
    noise: NDArray
    bag_shares: NDArray
    marked: NDArray


@dataclass(frozen=True)
class Discovery:
    """The effects, and how they were reached.

    Attributes
    ----------
    effects : Effects
    order, matrix : ndarray
        The causal graph among the kinds.
    selected : ndarray of shape (labels, kinds)
        A mask of what Algorithm 1 selected, before pruning.
    in_size : ndarray of shape (kinds,)
        A mask of the kinds that count in the bag size which was held fixed.
    interactions : Interactions
    doses : DoseResponses or None
    contacts : Contacts or None
    """

    effects: Effects
    order: NDArray
    matrix: NDArray
    selected: NDArray
    in_size: NDArray
    interactions: Interactions
    doses: DoseResponses | None
    contacts: Contacts | None = None

    def verdicts_for_predictors(self) -> NDArray:
        """Of shape (labels, kinds). A predictor can judge a contact only beside both its kinds."""
        of_kinds, of_contacts = np.hsplit(self.effects.verdict.copy(), [len(self.order)])
        if self.contacts is not None:
            marked = self.contacts.marked
            for verdict in (UNDECIDED, CAUSE):
                labels, contacts = np.nonzero(of_contacts[:, marked] == verdict)
                places = labels, self.contacts.pairs[marked[contacts]].T
                of_kinds[places] = np.where(of_kinds[places] == CAUSE, CAUSE, verdict)
        return of_kinds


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


def findings_of(found: Discovery, members: NDArray, leading: NDArray, insertions: NDArray) -> Findings:
    """`members` and `leading` are those of `KindResults`, and `insertions` is (prototypes, labels).

    A cause that only all the bags can show has its rows too.
    """
    effects = found.effects
    listed = found.selected | (effects.verdict == CAUSE)
    prototypes, kinds = np.nonzero(members.T)
    leading_first = np.argsort(prototypes != leading[kinds], kind="stable")
    label, places = np.nonzero(listed[:, kinds[leading_first]])
    prototype = prototypes[leading_first[places]]
    kind = kinds[leading_first[places]]
    verdict = effects.verdict[label, kind]
    companion = effects.companion[label, kind]
    return Findings(
        label,
        prototype,
        leading[kind],
        effects.effect[label, kind],
        effects.error[label, kind],
        insertions[prototype, label],
        effects.p_value[label, kind],
        np.where(verdict == NO_EVIDENCE, "pruned", verdict),
        np.where(companion == NO_COMPANION, NO_COMPANION, leading[companion]),
        members[kind],
    )
