"""From kinds to verdicts: select among the kinds, and estimate their effects."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ..cluster import fan_out
from .effects.analysis import Effects, estimate_effects, plan_analysis
from .effects.borrowing import NO_COMPANION
from .effects.measures import log_amounts, size_setting_kinds
from .effects.regressions import with_size
from .effects.table import CHUNK_BAGS
from .effects.verdicts import CAUSE, NO_EVIDENCE
from .evidence import Evidence
from .prevalence import as_labels
from .prototypes.kinds import Kinds
from .recipe import Recipe
from .sample.plan import plan_sample
from .selection.kinds import Selection, select_kinds
from .selection.study import Study


@dataclass(frozen=True)
class Discovery:
    """`in_size` marks the kinds that count in the bag size which was adjusted for."""

    selection: Selection
    effects: Effects
    in_size: NDArray


def _in_size(counts: NDArray, adjust_for_size: bool | str) -> NDArray:
    return (
        ~size_setting_kinds(counts)
        if adjust_for_size == "auto"
        else np.full(counts.shape[1], adjust_for_size)
    )


def discover(evidence: Evidence, kinds: Kinds, recipe: Recipe) -> Discovery:
    """Algorithm 1 chooses, on a sample, what each label's tests condition on. The tests see every bag."""
    table, alpha, seed, paper = evidence.table, recipe.alpha, recipe.seed, recipe.method == "paper"
    order = np.argsort(recipe.rng(4).random(len(table)) + (table.codes < 0).all(axis=1))
    plan = plan_sample(np.ones(len(table), int), table.codes, CHUNK_BAGS, CHUNK_BAGS, order)
    some = table.fetch(plan.positions)
    counts = some.counts.toarray()
    in_size = _in_size(counts, recipe.adjust_for_size)
    (design,) = fan_out(plan_analysis, [(some, evidence.retest, in_size, alpha, seed)], stage="measures")
    if paper:
        tested = table.take(evidence.tested)
        study = Study(evidence.similarities, as_labels(tested.codes), tested.given, tested.groups)
    else:
        study = Study(log_amounts(counts), plan.labels, with_size(some.given, counts, in_size), some.groups)
    selection = select_kinds(study, paper, alpha, seed)
    effects = estimate_effects(table, kinds, selection, design, alpha, recipe.min_effect, judged=not paper)
    return Discovery(selection, _as_selected(effects, selection) if paper else effects, in_size)


def _as_selected(effects: Effects, selection: Selection) -> Effects:
    """In the paper, whatever Algorithm 1 selects is a cause, with the p-value that let it in."""
    verdict, p_value = np.full_like(effects.verdict, NO_EVIDENCE), effects.p_value.copy()
    verdict[selection.label, selection.kind], p_value[selection.label, selection.kind] = (
        CAUSE,
        selection.p_value,
    )
    q_value = false_discovery_control(p_value, axis=1)
    return replace(
        effects,
        verdict=verdict,
        companion=np.full(verdict.shape, NO_COMPANION),
        p_value=p_value,
        q_value=q_value,
    )
