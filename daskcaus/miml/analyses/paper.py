"""Causes as Wang, Huang and Zhou (2019) find them: whatever Algorithm 1 selects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ...discovery.published import select_as_published
from ...discovery.study import Study
from ...errors import InputError
from ...stats.imputation import imputations
from ...stats.prevalence import as_labels
from ..covariates import Adjustment
from ..findings import CAUSE, NO_COMPANION, NO_EVIDENCE, Discovery
from ..outcomes.base import Outcome
from ..outcomes.binary import BinaryOutcome
from ..recipe import Recipe
from ..table import Evidence
from .causes import CauseAnalysis


class PaperAnalysis(CauseAnalysis):
    template = "paper.html"
    defaults: ClassVar[Mapping[str, Any]] = {"similarity": "paper", "width": 1.0}

    def run(self, evidence: Evidence, outcome: Outcome, recipe: Recipe) -> Discovery:
        """The effects are the default's. A cause has the p-value that let it in."""
        found = super().run(evidence, outcome, recipe)
        tested = evidence.table.take(evidence.tested)
        (given,) = imputations(
            tested.given, evidence.categories, evidence.similarities, tested.groups, recipe.seed, 1
        )
        given = Adjustment.of(given, evidence.categories, len(tested)).columns(given)
        study = Study(evidence.similarities, as_labels(tested.codes), given, tested.groups)
        selected = np.zeros_like(found.selected)
        p_value = found.effects.p_value.copy()
        selections = select_as_published(study, found.order, found.matrix, recipe.alpha, recipe.seed)
        for label, own in enumerate(selections):
            selected[label, list(own)] = True
            p_value[label, list(own)] = list(own.values())
        effects = replace(
            found.effects,
            verdict=np.where(selected, CAUSE, NO_EVIDENCE),
            companion=np.full(selected.shape, NO_COMPANION),
            p_value=p_value,
            q_value=false_discovery_control(p_value, axis=1),
        )
        return replace(found, effects=effects, selected=selected)

    def n_tested(self, evidence: Evidence) -> int:
        return len(evidence.tested)

    def _graph(self, variables: NDArray, evidence: Evidence, recipe: Recipe) -> tuple[NDArray, NDArray]:
        return super()._graph(evidence.similarities, evidence, recipe)

    def check(self, outcome: Outcome, arguments: Mapping[str, Any]) -> None:
        asked = [name for name in ("kinds", "spatial", "paired_by", "label_is_treatment") if arguments[name]]
        if not isinstance(outcome, BinaryOutcome):
            asked.append(f"{outcome.name} outcomes")
        if asked:
            raise InputError(
                f"The paper's method has nothing for {' or '.join(asked)}. Use method='default'."
            )
