"""Telling causes from bystanders, among the prototypes that the independence tests have kept.

A prototype measures its kind of instance with noise, so a kind that merely comes along with a cause still
passes every test on the table. Editing the bags separates them: only the cause moves the prediction.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.miml.prototypes.bag_table import BagTable

from .interventions import Interventions, Removal

# Shares of the effect of a label's strongest group, or of a group's first prototype.
_COMPARABLE, _FAINT, _FRINGE = 0.5, 0.2, 0.1
# Correlations between the amounts of two groups in a bag.
_COMPANIONS, _CLOSE_COMPANIONS = 0.15, 0.7
_FEWEST_BAGS_APART = 5
# An effect below this share of the label's variance is none.
_NEGLIGIBLE = 0.1
_MOST_RIVALS = 8
NO_COMPANION = -1


@dataclass(frozen=True)
class Findings:
    """A row for each prototype that Algorithm 1 selected for a label. `members` is (rows, prototypes)."""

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

    def prototypes_judged(self, verdict: str, label: int) -> NDArray:
        """A mask of the prototypes in the groups that have this verdict."""
        return self.members[(self.label == label) & (self.verdict == verdict)].any(axis=0)


@dataclass(frozen=True)
class Judgement:
    """The findings, and two masks of shape (labels, prototypes).

    `to_use` is what predictions from causes may look at. `overlooked` is the group that acts most on a label,
    where the tests kept other prototypes but none of its own.
    """

    findings: Findings
    to_use: NDArray
    overlooked: NDArray


@dataclass(frozen=True)
class Group:
    """Neighbouring prototypes that act alike on one label. `first` is the one that acts most."""

    first: int
    members: NDArray
    removal: Removal
    insertion: float
    kept: bool

    @property
    def strength(self) -> float:
        # Two causes cover for each other under removal, and a full bag hides an insertion.
        return (self.removal.effect + self.insertion) / 2


def grow_groups(strengths: NDArray, neighbours: NDArray) -> list[NDArray]:
    """Partition the prototypes. A group starts at the strongest left and takes in comparable neighbours."""
    free, groups = np.ones(len(strengths), bool), []
    for first in np.argsort(-np.abs(strengths), kind="stable"):
        if not free[first]:
            continue
        alike = strengths * np.sign(strengths[first]) > _COMPARABLE * abs(strengths[first])
        members, free[first] = [first], False
        for member in members:
            joining = np.flatnonzero(neighbours[member] & alike & free)
            free[joining] = False
            members.extend(joining)
        groups.append(np.array(members))
    return groups


def _company(one: Group, other: Group, table: BagTable) -> tuple[float, int]:
    """How far two groups push the label the same way in the same bags, and in how many bags they part."""
    shares = np.array([table.fractions[:, group.members].sum(axis=1) for group in (one, other)])
    direction = np.sign(one.strength * other.strength)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = [np.corrcoef(amounts).flat[1] for amounts in (shares > 0, np.sqrt(shares))]
    by_presence, by_amount = direction * np.nan_to_num(correlations)
    # In large bags every kind is present, and only the amounts can part ways.
    apart = (
        np.sum((shares[0] > 0) != (shares[1] > 0)) if by_presence > _CLOSE_COMPANIONS else len(table.sizes)
    )
    return max(by_presence, by_amount), int(apart)


def judge(
    group: Group, rivals: list[Group], table: BagTable, neighbours: NDArray, floor: float
) -> tuple[str, int]:
    """The verdict on a kept group, and the first prototype of the companion that decided it, if any."""
    strength = abs(group.strength)
    weak = strength < _FAINT * max(abs(other.strength) for other in [group, *rivals])
    doubt = NO_COMPANION
    for rival in sorted(rivals, key=lambda other: -abs(other.strength)):
        correlation, bags_apart = _company(group, rival, table)
        share = strength / max(abs(rival.strength), 1e-12)
        if bags_apart < _FEWEST_BAGS_APART:
            return "undecided", rival.first
        if share < _COMPARABLE and correlation > _COMPANIONS:
            return "bystander", rival.first
        on_its_edge = share < _COMPARABLE and neighbours[np.ix_(group.members, rival.members)].any()
        entangled = share < 1 / _COMPARABLE and correlation > _CLOSE_COMPANIONS
        if doubt == NO_COMPANION and (on_its_edge or entangled):
            doubt = rival.first
    if weak:
        return "bystander", doubt
    unconfirmed = strength < floor or group.removal.effect * np.sign(group.strength) < 2 * group.removal.error
    return ("undecided" if unconfirmed or doubt != NO_COMPANION else "cause"), doubt


def _groups_of(
    label: int, tested: pd.DataFrame, strengths: NDArray, neighbours: NDArray, edits: Interventions
) -> list[Group]:
    """The groups that hold a tested prototype, and the strongest others, as those may be what they follow."""
    amounts, kept = edits.table.fractions.mean(axis=0) + 1e-12, tested["variable"][tested["kept"]]
    return [
        Group(
            int(members[0]),
            members,
            edits.removal(label, members),
            float(np.average(strengths[members], weights=amounts[members])),
            bool(np.isin(members, kept).any()),
        )
        for place, members in enumerate(grow_groups(strengths, neighbours))
        if place < _MOST_RIVALS or np.isin(members, tested["variable"]).any()
    ]


def give_verdicts(
    selected: pd.DataFrame, edits: Interventions, prevalence: NDArray, *, literal: bool, adjusted: bool
) -> Judgement:
    """Add groups, effects and verdicts to the table of `select_causes`.

    With `literal`, whatever was selected is a cause, as in the paper. With `adjusted`, a group that the tests
    did not keep is no rival: it may stand for the very confounder that they conditioned on.
    """
    insertions, neighbours, rows = edits.insertions(), edits.neighbours(), []
    overlooked = np.zeros(insertions.T.shape, bool)
    for label, tested in selected.groupby("label"):
        groups = _groups_of(label, tested, insertions[:, label], neighbours, edits)
        floor = _NEGLIGIBLE * prevalence[label] * (1 - prevalence[label])
        rivals = [group for group in groups if abs(group.strength) >= floor and (group.kept or not adjusted)]
        strongest = max(groups, key=lambda group: abs(group.strength))
        if not literal and not strongest.kept and abs(strongest.strength) >= floor and tested["kept"].any():
            overlooked[label, strongest.members] = True
        for group in groups:
            verdict, companion = "cause", NO_COMPANION
            if group.kept and not literal:
                others = [rival for rival in rivals if rival is not group]
                verdict, companion = judge(group, others, edits.table, neighbours, floor)
            members = np.isin(np.arange(len(neighbours)), group.members)
            for test in tested[tested["variable"].isin(group.members)].itertuples():
                effects = (group.removal.effect, group.removal.error, group.insertion)
                outcome = (verdict, companion) if test.kept else ("pruned", NO_COMPANION)
                rows.append((label, test.variable, group.first, *effects, test.p_value, *outcome, members))
    findings = _as_findings(rows, len(neighbours))
    return Judgement(findings, _prototypes_to_use(findings, insertions, neighbours), overlooked)


def _as_findings(rows: list[tuple], n_prototypes: int) -> Findings:
    types = (int, int, int, float, float, float, float, str, int, bool)
    columns: list[NDArray] = [np.array([row[i] for row in rows], kind) for i, kind in enumerate(types)]
    columns[-1] = columns[-1].reshape(len(rows), n_prototypes)
    return Findings(*columns)


def _prototypes_to_use(findings: Findings, insertions: NDArray, neighbours: NDArray) -> NDArray:
    """Each label's causes with their fringes, and what stayed undecided; everything if it has no cause."""
    used = np.ones(insertions.T.shape, bool)
    for label in np.unique(findings.label[findings.verdict == "cause"]):
        causes, undecided, bystanders = (
            findings.prototypes_judged(verdict, label) for verdict in ("cause", "undecided", "bystander")
        )
        strengths = insertions[:, label]
        alike = np.outer(np.sign(strengths[causes]), strengths) > _FRINGE * np.abs(strengths[causes]).max()
        used[label] = causes | undecided | ((neighbours[causes] & alike).any(axis=0) & ~bystanders)
    return used
