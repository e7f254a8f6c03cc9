"""From kinds to verdicts: select among the kinds, and estimate their effects."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ..cluster import fan_out
from .effects.analysis import Effects, estimate_effects, plan_analysis
from .effects.borrowing import NO_COMPANION
from .effects.exact import ExactTests, exact_tests, is_small
from .effects.measures import log_amounts, size_setting_kinds
from .effects.regressions import CONDITIONAL, MARGINAL, with_size
from .effects.table import CHUNK_BAGS
from .effects.verdicts import CAUSE, NO_EVIDENCE, RESPONDS, UNDECIDED
from .evidence import Evidence
from .prevalence import as_labels
from .prototypes.kinds import Kinds
from .question import Question
from .recipe import Recipe
from .sample.plan import plan_sample, shuffled_units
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


def discover(
    evidence: Evidence, kinds: Kinds, recipe: Recipe, question: Question, units: NDArray
) -> Discovery:
    """Algorithm 1 chooses, on a sample, what each label's tests condition on. The tests see every bag.

    A small study has exact tests in the place of both. `units` are as for `estimate_effects`.
    """
    table, alpha, seed, paper = evidence.table, recipe.alpha, recipe.seed, recipe.method == "paper"
    order = np.argsort(recipe.rng(4).random(len(table)) + (table.codes < 0).all(axis=1))
    if question.paired and table.groups is not None:  # A bag is of no use without its partners.
        order = np.argsort(shuffled_units(len(table), table.groups, recipe.rng(4)), kind="stable")
    plan = plan_sample(np.ones(len(table), int), table.codes, CHUNK_BAGS, CHUNK_BAGS, order)
    some = table.fetch(plan.positions)
    counts = some.counts.toarray()
    in_size = _in_size(counts, False if question.treatment else recipe.adjust_for_size)
    (design,) = fan_out(
        plan_analysis, [(some, evidence.retest, in_size, alpha, seed, question)], stage="measures"
    )
    exact: list[ExactTests] = []
    if not paper and is_small(len(table), table.groups, question.paired):
        jobs = [(some, label, in_size, question, alpha, seed) for label in range(table.codes.shape[1])]
        exact = fan_out(exact_tests, jobs, stage="permutations")
    if exact or question.treatment:
        selection = Selection.without_graph(
            len(kinds), [] if question.treatment else [e.selected for e in exact]
        )
    elif paper:
        tested = table.take(evidence.tested)
        study = Study(evidence.similarities, as_labels(tested.codes), tested.given, tested.groups)
        selection = select_kinds(study, paper, alpha, seed)
    else:
        given, form = (
            with_size(some.given, counts, in_size),
            {"numeric": question.numeric, "paired": question.paired},
        )
        selection = select_kinds(
            Study(log_amounts(counts), plan.labels, given, some.groups, **form), paper, alpha, seed
        )
    judged = not (paper or exact or question.treatment)
    effects = estimate_effects(
        table, kinds, selection, design, alpha, recipe.min_effect, units, judged=judged
    )
    if paper:
        effects = _as_selected(effects, selection)
    if exact:
        effects = _as_exactly_tested(effects, exact, recipe)
    if question.treatment:
        effects = _as_responses(effects, recipe)
    return Discovery(selection, effects, in_size)


def _as_exactly_tested(effects: Effects, tests: list[ExactTests], recipe: Recipe) -> Effects:
    """So few bags can't show that a kind is a bystander, so whatever differs and is no cause is undecided."""
    p_values, q_values, of_any = (
        np.stack([vars(t)[name] for t in tests], 1) for name in ("p", "q", "of_any")
    )
    causes = (of_any[CONDITIONAL] <= recipe.alpha) & effects.beyond(recipe.min_effect)
    differs = (of_any[CONDITIONAL] <= recipe.alpha) | (q_values[MARGINAL] <= recipe.alpha)
    return replace(
        effects,
        p_value=p_values[CONDITIONAL],
        q_value=q_values[CONDITIONAL],
        marginal_p_value=p_values[MARGINAL],
        marginal_q_value=q_values[MARGINAL],
        verdict=np.select([causes, differs], [CAUSE, UNDECIDED], NO_EVIDENCE),
    )


def _as_responses(effects: Effects, recipe: Recipe) -> Effects:
    """Holding other responses fixed answers no question about a treatment, so those columns are blank."""
    responds, blank = effects.marginal_q_value <= recipe.alpha, np.full(effects.effect.shape, np.nan)
    if recipe.min_effect:
        responds &= effects.beyond(recipe.min_effect)
    verdict = np.where(responds, RESPONDS, NO_EVIDENCE)
    return replace(effects, verdict=verdict, p_value=blank, q_value=blank, e_value=blank)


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
