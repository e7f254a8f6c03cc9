"""Algorithm 1 of the MIMLcaus paper: each label's candidate causes, from asymptotic tests."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import fan_out, n_slots, share

from .study import LabelTests, Study

# The selected variables of one label, each with the p-value that let it in.
Candidates = dict[int, float]

_MOST_FORWARD_STEPS = 20
# Rows times tests in a speculative task: about a tenth of a second.
_BLOCK_WORK = 200_000


def screen(study: Study, order: NDArray, matrix: NDArray, alpha: float, paper: bool) -> list[Candidates]:
    """Run Algorithm 1 for every label, as one task each. Unless `paper`, it starts from a forward search.

    With fewer labels than slots, a label's next blocks of variables are tested at once, on the guess that
    none will be selected. Blocks after a selection are redone, so the answer is that of the plain loop.
    """
    shared = share(study)
    parents = [np.flatnonzero(column).tolist() for column in np.asarray(matrix).T]
    selections: list[Candidates] = [{} for _ in range(study.n_labels)]
    testable = [label for label in range(study.n_labels) if study.varies(label)]
    if not paper:
        searches = [(shared, label, alpha / study.n_variables) for label in testable]
        for label, found in zip(testable, fan_out(search_forward, searches, stage="label-loop"), strict=True):
            selections[label] = found
    waiting = {label: [v for v in order[::-1].tolist() if v not in selections[label]] for label in testable}
    while waiting := {label: variables for label, variables in waiting.items() if variables}:
        n_lanes = max(1, n_slots() // len(waiting))
        blocks = [
            (label, block)
            for label, variables in waiting.items()
            for block in _next_blocks(variables, n_lanes, study.n_rows)
        ]
        jobs = [
            (shared, label, {v: parents[v] for v in block}, list(selections[label]), alpha, paper)
            for label, block in blocks
        ]
        outdated = set()
        for (label, block), found in zip(blocks, fan_out(walk, jobs, stage="label-loop"), strict=True):
            if label not in outdated:
                selections[label] |= found
                waiting[label] = waiting[label][len(block) :]
            if found:
                outdated.add(label)
    return selections


def _next_blocks(variables: list[int], n_lanes: int, n_rows: int) -> list[list[int]]:
    if n_lanes == 1:
        return [variables]
    size = min(ceil(len(variables) / n_lanes), max(2, _BLOCK_WORK // n_rows))
    return [variables[start : start + size] for start in range(0, len(variables), size)][:n_lanes]


def walk(
    study: Study, label: int, parents: dict[int, list[int]], selected: list[int], alpha: float, paper: bool
) -> Candidates:
    """Test each key of `parents` in turn, given its parents and all that has been selected so far."""
    tests = LabelTests(study, label)
    found: Candidates = {}
    for variable, own_parents in parents.items():
        given = sorted({*selected, *found})
        if paper:
            p_value = tests.residual_p_value(variable, sorted({*own_parents, *given}))
        else:
            p_value = tests.p_value(variable, given, sorted({*own_parents} - {*given}))
        if p_value <= alpha:
            found[variable] = p_value
    return found


def search_forward(study: Study, label: int, threshold: float) -> Candidates:
    """Add the most telling variable until none is significant, without regard to the causal graph.

    Algorithm 1 misses a cause when the learned graph gives it parents that cover for it. This search does
    not, and with the plain causes known, Algorithm 1 selects few of their companions. After the first
    variable it takes only strong evidence, for in a close call the graph is the better guide to the proxy.
    """
    tests = LabelTests(study, label)
    found: Candidates = {}
    candidates = list(range(study.n_variables))
    separating = {
        variable: p_value
        for variable in candidates
        if tests.separates(variable) and (p_value := tests.p_value(variable, [])) <= threshold
    }
    while candidates and not separating and len(found) < _MOST_FORWARD_STEPS:
        p_values = [tests.p_value(variable, sorted(found)) for variable in candidates]
        if min(p_values) > (threshold**2 if found else threshold):
            break
        found[candidates.pop(int(np.argmin(p_values)))] = min(p_values)
    return separating | found
