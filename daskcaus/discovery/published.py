"""Algorithm 1 as published: HSIC on residuals, a permutation test of each selection, and no pruning."""

from itertools import compress
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cluster import fan_out, n_slots, share
from ..stats.nulls import Score, hsic_bound, hsic_tail, permutation_p_value
from .study import Candidates, LabelTests, Study

# Rows times tests in a speculative task: about a tenth of a second.
_BLOCK_WORK = 200_000


class _Doubt(NamedTuple):
    """A variable that has passed the asymptotic test, and the features that permutations are to judge."""

    variable: int
    p_value: float
    sides: tuple[NDArray, NDArray]


class _Walk(NamedTuple):
    """What was selected, in order, among how many variables. A `doubt` about the last one ended it."""

    found: Candidates
    n_tested: int
    doubt: _Doubt | None


def select_as_published(
    study: Study, order: NDArray, matrix: NDArray, alpha: float, seed: int
) -> list[Candidates]:
    """Walk every label's variables, as one task each. Each permutation test is a task of its own.

    With fewer labels than slots, a label's next blocks of variables are tested at once, on the guess that
    none will be selected. Blocks after a selection are redone, so the answer is that of the plain loop.
    """
    shared = share(study)
    parents = [np.flatnonzero(column).tolist() for column in np.asarray(matrix).T]
    selections: list[Candidates] = [{} for _ in range(study.n_labels)]
    testable = [label for label in range(study.n_labels) if study.varies(label)]
    waiting = {label: order[::-1].tolist() for label in testable}
    while waiting := {label: variables for label, variables in waiting.items() if variables}:
        n_lanes = max(1, n_slots() // len(waiting))
        jobs = [
            (shared, label, {v: parents[v] for v in block}, list(selections[label]), alpha)
            for label, variables in waiting.items()
            for block in _next_blocks(variables, n_lanes, study.n_rows)
        ]
        outdated: set[int] = set()
        doubts = {}
        for (_, label, *_), walked in zip(jobs, fan_out(walk, jobs, stage="label-loop"), strict=True):
            if label in outdated:
                continue
            selections[label] |= walked.found
            waiting[label] = waiting[label][walked.n_tested :]
            if walked.doubt:
                doubts[label] = walked.doubt
            if walked.found or walked.doubt:
                outdated.add(label)
        tests = [(*doubt.sides, alpha, [seed, label, doubt.variable]) for label, doubt in doubts.items()]
        agreed = fan_out(_permutations_agree, tests, stage="permutations")
        for label, doubt in compress(doubts.items(), agreed):
            selections[label][doubt.variable] = doubt.p_value
    return selections


def _next_blocks(variables: list[int], n_lanes: int, n_rows: int) -> list[list[int]]:
    if n_lanes == 1:
        return [variables]
    size = min(ceil(len(variables) / n_lanes), max(2, _BLOCK_WORK // n_rows))
    return [variables[start : start + size] for start in range(0, len(variables), size)][:n_lanes]


def walk(study: Study, label: int, parents: dict[int, list[int]], selected: list[int], alpha: float) -> _Walk:
    """Test each key of `parents` in turn, given its parents and all that has been selected so far."""
    tests = LabelTests(study, label)
    found: Candidates = {}
    for n_tested, (variable, own_parents) in enumerate(parents.items(), 1):
        sides = tests.residual_features(variable, sorted({*own_parents, *selected, *found}))
        p_value = hsic_tail(*sides)
        if p_value > alpha:
            continue
        if hsic_bound(*sides) > alpha:
            return _Walk(found, n_tested, _Doubt(variable, p_value, sides))
        found[variable] = p_value
    return _Walk(found, len(parents), None)


def _permutations_agree(left: NDArray, right: NDArray, alpha: float, seeds: list[int]) -> bool:
    score = Score([(left, right)], np.zeros((0, left.shape[1] * right.shape[1])))
    return permutation_p_value(score, alpha, np.random.default_rng(seeds)) <= alpha
