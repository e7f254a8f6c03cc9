"""Pruning: drop each selected variable that tells nothing about the label once the others are known."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import fan_out, n_slots, share
from daskcaus.independence.nulls import Score, extrapolated_p_value, recombined

from .study import LabelTests, Study

Family = tuple[int, ...]

_N_BATCHES = 4
_PERMUTATIONS_PER_BATCH = 125
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES = 24
_MOST_DRAWS_PER_BATCH = 200_000


@dataclass
class Pruning:
    """How far one label has come.

    Attributes
    ----------
    kept : list of families
    p_values : dict
        Each family's latest p-value, or the one that it was dropped with.
    barred : set of families
        Those that may not come back: they failed a permutation test, or have come back once already.
    """

    kept: list[Family]
    p_values: dict[Family, float]
    barred: set[Family] = field(default_factory=set)

    def weakest(self, families: Iterable[Family]) -> Family:
        return max(sorted(families), key=self.p_values.__getitem__)


def prune(study: Study, selections: Sequence[Iterable[int]], threshold: float, seed: int) -> list[Pruning]:
    """Drop each label's least significant family, one at a time, until all pass the threshold.

    Asymptotic p-values do the bulk of the work, in one task per label. What they leave must also pass a
    permutation test; if one fails, the label goes round again without it.
    """
    shared = share(study)
    states = []
    for label, selection in enumerate(selections):
        families = _by_family(study, selection)
        states.append(Pruning(list(families) if study.varies(label) else [], dict.fromkeys(families, 1.0)))
    unsettled = [label for label, state in enumerate(states) if state.kept]
    while unsettled:
        jobs = [(shared, label, states[label], threshold, seed) for label in unsettled]
        scores: dict[tuple[int, Family], Score] = {}
        for label, (state, own) in zip(unsettled, fan_out(eliminate, jobs, stage="pruning"), strict=True):
            states[label] = state
            scores |= {(label, family): score for family, score in zip(state.kept, own, strict=True)}
        for (label, family), p_value in _permute(scores, threshold, seed).items():
            # Permutations are blind to scale, so a label that is already explained can fool them; a rare
            # label fools the asymptotic null. A cause must convince both.
            states[label].p_values[family] = max(p_value, states[label].p_values[family])
        unsettled = [label for label in unsettled if _bar_weakest(states[label], threshold)]
    return states


def _by_family(study: Study, selection: Iterable[int]) -> list[Family]:
    members: dict[int, list[int]] = {}
    for variable in sorted({int(variable) for variable in selection}):
        members.setdefault(study.families[variable], []).append(variable)
    return [tuple(family) for family in members.values()]


def _bar_weakest(state: Pruning, threshold: float) -> bool:
    """Drop the weakest family for good if it fails, and say whether it did."""
    if not state.kept or state.p_values[weakest := state.weakest(state.kept)] <= threshold:
        return False
    state.kept.remove(weakest)
    state.barred.add(weakest)
    return True


def eliminate(
    study: Study, label: int, state: Pruning, threshold: float, seed: int
) -> tuple[Pruning, list[Score]]:
    """Prune by asymptotic p-values. Returns the new state, and a score to permute for each family left."""
    search = _Elimination(LabelTests(study, label), deepcopy(state), threshold)
    search.shrink()
    while search.readmit():
        search.shrink()
    return search.state, [
        search.score(family, np.random.default_rng([seed, label, *family])) for family in search.state.kept
    ]


class _Elimination:
    def __init__(self, tests: LabelTests, state: Pruning, threshold: float) -> None:
        self.state = state
        self._tests = tests
        self._threshold = threshold
        self._decisive = {family for family in state.p_values if any(map(tests.separates, family))}

    def shrink(self) -> None:
        """Drop the weakest family until all pass.

        Losing a rival seldom weakens a family, so after a drop only the one that looks weakest is tested
        again. All are tested before the end.
        """
        state = self.state
        state.p_values |= dict.fromkeys(state.kept, np.inf)
        stale = set(state.kept)
        while stale:
            family = state.weakest(stale)
            state.p_values[family] = self._p_value(family)
            stale.remove(family)
            weakest = state.weakest(state.kept)
            if weakest not in stale and state.p_values[weakest] > self._threshold:
                state.kept.remove(weakest)
                stale = set(state.kept)

    def readmit(self) -> bool:
        """Take back the strongest dropped family if it passes now: chance rivals can hide a true cause."""
        state = self.state
        dropped = sorted(state.p_values.keys() - state.kept - state.barred)
        p_value, strongest = min(((self._p_value(family), family) for family in dropped), default=(1.0, ()))
        if p_value > self._threshold:
            return False
        state.kept.append(strongest)
        state.barred.add(strongest)
        return True

    def score(self, family: Family, rng: np.random.Generator) -> Score:
        return self._tests.model(self._rivals(family)).score(self._tests.features(family), rng)

    def _p_value(self, family: Family) -> float:
        return self._tests.p_value(family, self._rivals(family))

    def _rivals(self, family: Family) -> list[int]:
        # Two variables that each determine the label would explain each other away.
        if family in self._decisive:
            return []
        return sorted(variable for other in self.state.kept if other != family for variable in other)


def _permute(
    scores: dict[tuple[int, Family], Score], threshold: float, seed: int
) -> dict[tuple[int, Family], float]:
    """Permutation p-values. Each batch has its own seed, so it does not matter which task runs it."""
    n_draws = min(ceil(_EXCEEDANCES / threshold / _N_BATCHES), _MOST_DRAWS_PER_BATCH)
    batches = [
        (score, np.random.SeedSequence(seed, spawn_key=(label, family[0], batch)))
        for (label, family), score in scores.items()
        for batch in range(_N_BATCHES)
    ]
    size = max(1, len(batches) // (2 * n_slots()))
    jobs = [(batches[start : start + size], n_draws) for start in range(0, len(batches), size)]
    draws = [batch for task in fan_out(_draw_batches, jobs, stage="permutations") for batch in task]
    return {
        key: extrapolated_p_value(score.statistic, own)
        for (key, score), own in zip(
            scores.items(), np.reshape(draws, (-1, _N_BATCHES * n_draws)), strict=True
        )
    }


def _draw_batches(batches: list[tuple[Score, np.random.SeedSequence]], n_draws: int) -> list[NDArray]:
    seeded = [(score, np.random.default_rng(seed)) for score, seed in batches]
    return [recombined(score.block_sums(_PERMUTATIONS_PER_BATCH, rng), n_draws, rng) for score, rng in seeded]
