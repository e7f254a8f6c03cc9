"""How often each cause is found again in half of the bags."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from ..cluster import fan_out, share
from .classify.tuning import tune
from .discovery import discover
from .effects.table import CHUNK_BAGS, BlockCounts
from .effects.verdicts import CAUSE
from .evidence import Evidence, gather_evidence
from .fit import MIMLFit
from .prototypes.kinds import Kinds
from .question import Cohort, Question
from .recipe import Recipe
from .sample.bags import sample_of
from .sample.plan import shuffled_units
from .streaming import blocks_of
from .wild_values import Bounds


def _kinds_of(fitted: MIMLFit) -> Kinds:
    """A model in format 1 stored only the groups of its findings, which serve as kinds where they overlap."""
    if fitted.results is not None:
        return fitted.results.kinds
    members = fitted.findings.members
    return Kinds.of_cells(connected_components(members.T @ members)[1], len(fitted.predictor.thresholds))


def _signs_found(
    evidence: Evidence, kinds: Kinds, recipe: Recipe, question: Question, scales: NDArray, refit: int
) -> NDArray:
    """For each label and kind, the sign of its effect if it is a cause in a random half, and otherwise 0."""
    rng = np.random.default_rng([recipe.seed, 3, refit])
    units = shuffled_units(len(evidence.table), evidence.table.groups, rng)
    half = evidence.take(np.flatnonzero(units <= units.max() // 2))
    effects = discover(half, kinds, replace(recipe, seed=int(rng.integers(2**31))), question, scales).effects
    return np.where(effects.verdict == CAUSE, np.sign(effects.effect), 0)


def _signs_in_one_task(blocks: list[BlockCounts], evidence: Evidence, *arguments: Any) -> NDArray:
    return _signs_found(replace(evidence, table=evidence.table.with_blocks(blocks)), *arguments)


def stability_of(cohort: Cohort, fitted: MIMLFit, recipe: Recipe, n_refits: int) -> NDArray:
    """The share of refits that find each row of the findings, with the same sign.

    A refit on a single chunk of bags is one task. A larger one fans out as a fit does.
    """
    kinds, prototypes, findings = _kinds_of(fitted), fitted.predictor.prototypes, fitted.findings
    bags, arguments = cohort.bags, (kinds, recipe, cohort.question, cohort.units)
    blocks = blocks_of(bags, Bounds.of_bags(bags))
    sample, tuned = sample_of(cohort, blocks, prototypes, recipe), None
    if kinds.guided and fitted.classifier:  # The classifiers that each left a fold out are not stored.
        tuned = tune(sample.bags, sample.targets, [fitted.classifier], recipe.seed)
    evidence, _ = gather_evidence(cohort, blocks, sample, (kinds, prototypes, tuned), recipe.seed)
    if len(bags) <= 2 * CHUNK_BAGS:
        bare = share(replace(evidence, table=replace(evidence.table, blocks=[])))
        jobs = [(evidence.table.blocks, bare, *arguments, refit) for refit in range(n_refits)]
        signs = np.array(fan_out(_signs_in_one_task, jobs, stage="stability"))
    else:
        signs = np.array([_signs_found(evidence, *arguments, refit) for refit in range(n_refits)])
    return np.mean(
        signs[:, findings.label, kinds.of_prototype[findings.prototype]] == np.sign(findings.effect), axis=0
    )
