"""Which kinds cause the outcome."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...cluster import batches_for_tasks, fan_out, share
from ...discovery.algorithm1 import Selected
from ...discovery.graph.resit import learn_graph
from ...stats.prevalence import varying
from ..findings import Contacts, Discovery, DoseResponses, Effects, Interactions
from ..outcomes.base import Outcome
from ..recipe import Recipe
from ..space.terms import Tissues
from ..table import MOST_LABELS_PER_TASK, Evidence, KindTable, summed_over_chunks
from ..terms import N_DOSES, Samples, Wholes, sort_of_bags
from .base import Analysis
from .estimation import LabelSums, label_sums
from .regression import Regression, Structure
from .search import kernel_p_value, pair_p_value, search
from .specification import Predictors, Specification, specify
from .verdicts import Reading


def _searches(
    sample: KindTable,
    specification: Specification,
    labels: list[int],
    order: NDArray,
    matrix: NDArray,
    alpha: float,
) -> list[tuple[Structure, Selected]]:
    predictors = Predictors(sample, specification)
    return [search(predictors.completed(label, 1)[0], label, order, matrix, alpha) for label in labels]


def _kernel_p_values(
    sample: KindTable,
    specification: Specification,
    structures: dict[int, Structure],
    threshold: float,
    seed: int,
) -> list[tuple[NDArray, NDArray]]:
    """For each label, those of its kinds and those of its pairs."""
    predictors = Predictors(sample, specification)
    found = []
    for label, structure in structures.items():
        regression = Regression(predictors.completed(label, 1)[0], label, structure)
        p_values = np.ones(len(specification.terms))
        for kind in structure.strong:
            p_values[kind] = kernel_p_value(regression, kind, threshold, np.random.default_rng([seed, kind]))
        found.append((p_values, np.array([pair_p_value(regression, pair) for pair in structure.pairs])))
    return found


def _label_sums(
    chunk: KindTable,
    labels: list[int],
    specification: Specification,
    structures: dict[int, Structure],
    estimator: Callable[[Regression], LabelSums],
) -> list[LabelSums]:
    predictors = Predictors(chunk, specification)
    sums = []
    for label in labels:
        parts = [
            estimator(Regression(each, label, structures[label])) for each in predictors.completed(label)
        ]
        sums.append(parts[0].pooled(parts))
    return sums


class CauseAnalysis(Analysis):
    finding = "cause"
    findings = "causes"
    no_finding = "no cause found"
    q_heading = "q-value"
    template = "causes.html"
    plot = "causes"
    contact_contrast = "separation"

    def run(self, evidence: Evidence, outcome: Outcome, recipe: Recipe) -> Discovery:
        sort = partial(sort_of_bags, adjust_for_size=recipe.adjust_for_size, alpha=recipe.alpha)
        return self._run(
            evidence, outcome, recipe, sort, partial(self._graph, evidence=evidence, recipe=recipe)
        )

    def run_contacts(
        self, evidence: Evidence, outcome: Outcome, recipe: Recipe, contacts: Contacts, kinds: Discovery
    ) -> Discovery:
        matrix = np.pad(kinds.matrix, (0, len(contacts.pairs)))
        order = np.r_[kinds.order, len(kinds.order) : len(matrix)]
        bags = Tissues(Samples() if kinds.in_size.any() else Wholes(), contacts)
        return self._run(evidence, outcome, recipe, lambda _: bags, lambda _: (order, matrix))

    def _run(
        self,
        evidence: Evidence,
        outcome: Outcome,
        recipe: Recipe,
        sort: Callable[[NDArray], Wholes],
        graph: Callable[[NDArray], tuple[NDArray, NDArray]],
    ) -> Discovery:
        """The model is chosen on a sample of the bags, and then tested and estimated on them all."""
        alpha = recipe.alpha
        sample = evidence.table.sample(recipe.rng(4))
        shared = share(sample)
        job = (shared, evidence.without_table(), outcome.family, sort, recipe.seed)
        ((specification, variables),) = fan_out(specify, [job], stage="terms")
        order, matrix = graph(variables)
        model = share(specification)

        labels = np.flatnonzero(varying(sample.codes)).tolist()
        batches = batches_for_tasks(labels, MOST_LABELS_PER_TASK)
        jobs = [(shared, model, batch, order, matrix, alpha) for batch in batches]
        searches = dict(zip(labels, chain(*fan_out(_searches, jobs, stage="label-loop")), strict=True))
        structures = {label: structure for label, (structure, _) in searches.items()}

        threshold = alpha / len(order)
        tests = [
            (shared, model, {label: structures[label] for label in batch}, threshold, recipe.seed)
            for batch in batches
        ]
        kernel_p_values = dict(
            zip(labels, chain(*fan_out(_kernel_p_values, tests, stage="permutations")), strict=True)
        )
        arguments = (model, share(structures), self._estimator(outcome))
        sums = summed_over_chunks(_label_sums, evidence.table, recipe.seed, *arguments)

        terms = specification.terms
        n_further = len(self.further_columns)
        effects = Effects.blank(np.array([term.left > 0 for term in terms]), len(outcome.names), n_further)
        curves = np.full((*effects.effect.shape, N_DOSES, 3), np.nan)
        pairs = []
        units = outcome.units
        selected = np.zeros(effects.effect.shape, bool)
        for label, own in sums.items():
            structure, found = searches[label]
            selected[label, [*found.p_values, *structure.strong]] = True
            reading = Reading(
                own, specification, structure, specification.own_kinds(label), *kernel_p_values[label]
            )
            effects.put(label, **reading.columns(outcome, units[label], alpha, recipe.min_effect))
            pairs.append(reading.interactions(label, units[label], alpha))
            curves[label] = reading.dose_responses()
        doses = DoseResponses(
            np.array([term.unit for term in terms]),
            np.array([term.in_units(term.doses) for term in terms]),
            outcome.decoded(curves),
        )
        in_size = np.full(len(order), specification.bags.size_is_fixed)
        return Discovery(
            effects, order, matrix, selected, in_size, Interactions.joined(pairs, n_further), doses
        )

    def _estimator(self, outcome: Outcome) -> Callable[[Regression], LabelSums]:
        """What a task makes of one label in one chunk."""
        return label_sums

    def _graph(self, variables: NDArray, evidence: Evidence, recipe: Recipe) -> tuple[NDArray, NDArray]:
        return learn_graph(variables, alpha=recipe.alpha, seed=recipe.seed)

    def largest_effect(self, outcome: Outcome) -> float:
        return outcome.largest_effect

    def contrasts(self, halved: NDArray) -> NDArray:
        return np.where(halved, "halving", "removal")

    def effect_axis(self, outcome: Outcome) -> str:
        return f"Fall in {outcome.words.quantity}"

    def legend(self, outcome: Outcome) -> dict[str, str]:
        return {
            "effect": f"{outcome.words.effect} when the kind is removed, or halved, in bags that hold it",
            "separation": "the two kinds touch less, by one standard deviation among the bags; amounts stay",
            "marginal q": "the q-value when other kinds aren't held fixed, which shows mere association",
            "E-value": "the risk ratio that an unmeasured confounder would need to explain the effect away",
            "stability": "the share of refits on half of the bags that find the cause again",
            "suppresses": outcome.words.suppressor,
            "undecided": "the kind goes with the label, but the data can't tell whether it is a cause",
            "bystander": "the kind goes with the label through its companion; its own effect is small",
        }
