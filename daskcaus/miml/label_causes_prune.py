"""Pruning: drop each selected variable that tells nothing about the label once the others are known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from numpy.typing import NDArray

from ..cluster import fan_out, n_slots, share
from ..independence.nulls import Score, extrapolated_p_value
from .label_causes_study import LabelTests, Study

Family = tuple[int, ...]

_N_BATCHES = 4
_PERMUTATIONS_PER_BATCH = 125
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES = 24
_MOST_DRAWS_PER_BATCH = 200_000


@dataclass
class Pruning:
    """How far one label has come. `p_values` holds each family's latest, or the one that it was dropped with."""

    kept: list[Family]
    p_values: dict[Family, float] = field(default_factory=dict)


def prune(study: Study, selections: Sequence[Iterable[int]], threshold: float, seed: int) -> list[Pruning]:
    """Drop each label's least significant family, one at a time, until all pass the threshold.

    Asymptotic p-values do the bulk of the work, in one task per label. What they leave must also pass a
    permutation test; if one fails, the label goes round again without it.
    """
    shared = share(study)
    states = [Pruning(_by_family(study, selection)) for selection in selections]
    for label, state in enumerate(states):
        if not study.varies(label):
            states[label] = Pruning([], dict.fromkeys(state.kept, 1.0))
    unsettled = [label for label, state in enumerate(states) if state.kept]
    while unsettled:
        jobs = [(shared, label, states[label], threshold, seed) for label in unsettled]
        scores = {}
        for label, (state, own) in zip(unsettled, fan_out(eliminate, jobs, stage="pruning"), strict=True):
            states[label] = state
            scores |= {(label, family): score for family, score in zip(state.kept, own, strict=True)}
        for (label, family), p_value in _permute(scores, threshold, seed).items():
            # Permutations are blind to scale, so a label that is already explained can fool them; a rare
            # label fools the asymptotic null. A cause must convince both.
            states[label].p_values[family] = max(p_value, states[label].p_values[family])
        unsettled = [label for label in unsettled if _drop_weakest(states[label], threshold)]
    return states


def _by_family(study: Study, selection: Iterable[int]) -> list[Family]:
    members: dict[int, list[int]] = {}
    for variable in sorted({int(variable) for variable in selection}):
        members.setdefault(study.families[variable], []).append(variable)
    return [tuple(family) for family in members.values()]


def _drop_weakest(state: Pruning, threshold: float) -> bool:
    """Drop the family with the largest p-value if it fails; say whether any remain to be tested again."""
    if (
        not state.kept
        or state.p_values[weakest := max(state.kept, key=state.p_values.__getitem__)] <= threshold
    ):
        return False
    state.kept.remove(weakest)
    return bool(state.kept)


def eliminate(
    study: Study, label: int, state: Pruning, threshold: float, seed: int
) -> tuple[Pruning, list[Score]]:
    """Prune by asymptotic p-values. Returns the new state, and a score to permute for each family left."""
    tests = LabelTests(study, label)
    state = Pruning(list(state.kept), dict(state.p_values))
    decisive = {family for family in state.kept if any(map(tests.separates, family))}

    def rivals(family: Family) -> list[int]:
        # Two variables that each determine the label would explain each other away.
        if family in decisive:
            return []
        return [variable for other in state.kept if other != family for variable in other]

    while True:
        state.p_values |= {family: tests.p_value(family, rivals(family)) for family in state.kept}
        if not _drop_weakest(state, threshold):
            break
    return state, [
        tests.model(rivals(family)).score(
            tests.features(family), np.random.default_rng([seed, label, *family])
        )
        for family in state.kept
    ]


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
    return [
        score.draw_recombined(_PERMUTATIONS_PER_BATCH, n_draws, np.random.default_rng(seed))
        for score, seed in batches
    ]
