"""Pruning: drop each selected variable that tells nothing about the label once the others are known."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import ceil

import numpy as np

from daskcaus.cluster import fan_out, share
from daskcaus.independence.nulls import extrapolated_p_value, recombined

from .study import LabelTests, Study

_N_PERMUTATIONS = 500
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES, _MOST_DRAWS = 24, 800_000


@dataclass
class Pruning:
    """How far one label has come.

    Attributes
    ----------
    kept : list of int
    p_values : dict
        Each selected variable's latest p-value, or the one that it was dropped with.
    """

    kept: list[int]
    p_values: dict[int, float]

    @classmethod
    def of(cls, selection: Iterable[int]) -> "Pruning":
        return cls(sorted(selection), dict.fromkeys(selection, 1.0))

    def weakest(self, variables: Iterable[int]) -> int:
        return max(sorted(variables), key=self.p_values.__getitem__)


def prune(study: Study, selections: Sequence[Iterable[int]], threshold: float) -> list[Pruning]:
    """Drop each label's weakest variable, one at a time, until all pass the asymptotic test."""
    shared = share(study)
    jobs = [(shared, label, Pruning.of(selection), threshold) for label, selection in enumerate(selections)]
    return fan_out(_eliminate, jobs, stage="pruning")


def confirm(study: Study, states: list[Pruning], threshold: float, seed: int) -> list[Pruning]:
    """What is kept must also pass a permutation test. If one fails, its label is pruned again without it."""
    shared, states, unsettled = share(study), deepcopy(states), list(range(len(states)))
    while unsettled:
        tests = [(label, variable) for label in unsettled for variable in states[label].kept]
        jobs = [(shared, label, variable, states[label].kept, threshold, seed) for label, variable in tests]
        for (label, variable), found in zip(
            tests, fan_out(_permute, jobs, stage="permutations"), strict=True
        ):
            # Permutations are blind to scale, so a label that is already explained can fool them; a rare
            # label fools the asymptotic null. A cause must convince both.
            states[label].p_values[variable] = max(found, states[label].p_values[variable])
        unsettled = [label for label in unsettled if _drop_weakest(states[label], threshold)]
        again = [(shared, label, states[label], threshold) for label in unsettled]
        for label, state in zip(unsettled, fan_out(_eliminate, again, stage="pruning"), strict=True):
            states[label] = state
    return states


def _drop_weakest(state: Pruning, threshold: float) -> bool:
    """Drop the weakest variable if it fails, and say whether it did."""
    if not state.kept or state.p_values[weakest := state.weakest(state.kept)] <= threshold:
        return False
    state.kept.remove(weakest)
    return True


def _rivals(tests: LabelTests, variable: int, kept: list[int]) -> list[int]:
    # Two variables that each determine the label would explain each other away.
    return [] if tests.separates(variable) else sorted(set(kept) - {variable})


def _eliminate(study: Study, label: int, state: Pruning, threshold: float) -> Pruning:
    """Losing a rival seldom weakens a variable, so after a drop only the one that looks weakest is tested
    again. All are tested before the end."""
    tests, state = LabelTests(study, label), deepcopy(state)
    state.p_values |= dict.fromkeys(state.kept, np.inf)
    stale = set(state.kept)
    while stale:
        variable = state.weakest(stale)
        state.p_values[variable] = tests.p_value(variable, _rivals(tests, variable, state.kept))
        stale.remove(variable)
        weakest = state.weakest(state.kept)
        if weakest not in stale and state.p_values[weakest] > threshold:
            state.kept.remove(weakest)
            stale = set(state.kept)
    return state


def _permute(study: Study, label: int, variable: int, kept: list[int], threshold: float, seed: int) -> float:
    tests, rng = LabelTests(study, label), np.random.default_rng([seed, label, variable])
    score = tests.model(_rivals(tests, variable, kept)).score(tests.features(variable), rng)
    n_draws = min(ceil(_EXCEEDANCES / threshold), _MOST_DRAWS)
    return extrapolated_p_value(
        score.statistic, recombined(score.block_sums(_N_PERMUTATIONS, rng), n_draws, rng)
    )
