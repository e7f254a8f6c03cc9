"""The fits that use where instances lie. Each sorts them anew, and goes on as if it was given kinds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...storage import Checkpoint, staged
from .. import pipeline
from ..findings import BYSTANDER, CAUSE, RESPONDS, UNDECIDED, Discovery, DoseResponses, Effects, Interactions
from ..kinds.kinds import Kinds
from ..kinds.sources import BuiltPrototypes, GivenKinds, SmallStudyKinds
from ..passes import AlignedBags
from ..pipeline import Fitted, Stages
from ..predict.tuning import TunedModel
from ..question import Cohort
from ..recipe import Recipe
from ..sample.bags import BagSample
from ..wild_values import Bounds
from .arrangements import Arrangement, Marks, Niches, Types
from .contacts import with_contacts
from .niches import find_niches
from .tissue import Tissue


def _typed(cohort: Cohort, recipe: Recipe, checkpoint: Checkpoint) -> tuple[Stages, Types, Tissue]:
    """No label may claim an instance, for a bag's neighbours would then depend on its own labels."""
    source = (SmallStudyKinds if recipe.kinds is None else GivenKinds)(cohort, recipe).with_batches()
    stages = Stages(source, checkpoint)
    prototypes = stages.built.prototypes
    names = [f"kind {kind}" for kind in range(len(stages.kinds))] if source.names is None else source.names
    types = Types(np.array(names, object), prototypes, stages.kinds)
    aligned = AlignedBags(cohort.bags, Bounds.of_prototypes(prototypes))
    return stages, types, types.tissue(aligned.without_shifts(source.batches))


def _with_arrangement(fitted: Fitted, arrangement: Arrangement, typed: Stages) -> Fitted:
    fit = replace(fitted.fit, arrangement=arrangement, batches=typed.source.batches)
    return fitted._replace(fit=fit)


def _as_given(recipe: Recipe) -> Recipe:
    return replace(recipe, kinds=recipe.kinds or "kind")


def fit_niches(cohort: Cohort, recipe: Recipe, checkpoint: Checkpoint) -> Fitted:
    """`n_prototypes` is the number of niches."""
    of_types = replace(recipe, options=replace(recipe.options, n_prototypes=None))
    typed, types, tissue = _typed(cohort, of_types, checkpoint)
    niches = Niches(types, find_niches(tissue, recipe))
    fitted = pipeline.fit(replace(cohort, bags=niches.read(tissue)), _as_given(recipe), checkpoint)
    return _with_arrangement(fitted, niches, typed)


@dataclass(frozen=True, kw_only=True)
class _MarkedKinds(GivenKinds):
    """For bags from `Marks.read`. A marked instance keeps its kind."""

    marks: Marks

    @property
    def names(self) -> NDArray:
        return self.marks.types.names

    def kinds(self, sample: BagSample, built: BuiltPrototypes, tuned: TunedModel | None) -> Kinds:
        of_prototype = np.r_[np.arange(len(self.names)), self.marks.pairs[:, 0]]
        return Kinds.of_cells(of_prototype, sample.targets.labels.shape[1])


def fit_contacts(cohort: Cohort, recipe: Recipe, checkpoint: Checkpoint) -> Fitted:
    typed, types, tissue = _typed(cohort, recipe, checkpoint)
    found = staged(checkpoint, "selection", Discovery, lambda: contact_findings(typed, tissue))
    assert found.contacts is not None
    marks = Marks(types, found.contacts.pairs[found.contacts.marked])
    source = _MarkedKinds(replace(cohort, bags=marks.read(tissue)), _as_given(recipe), marks=marks)
    fitted = pipeline.concluded(Stages(source, checkpoint), found)
    # The graph is among the amounts, so a contact's prototype has no links.
    fit = replace(fitted.fit, matrix=np.pad(found.matrix, (0, len(marks.pairs))))
    return _with_arrangement(fitted._replace(fit=fit), marks, typed)


def contact_findings(typed: Stages, tissue: Tissue, pairs: NDArray | None = None) -> Discovery:
    """The kinds spend half of alpha and the contacts the other half, so many pairs can't drown few kinds."""
    cohort = typed.source.cohort
    recipe = replace(typed.source.recipe, alpha=typed.source.recipe.alpha / 2)
    evidence, contacts = with_contacts(typed.evidence, tissue, pairs)
    kinds = cohort.analysis.run(typed.evidence, cohort.outcome, recipe)
    both = cohort.analysis.run_contacts(evidence, cohort.outcome, recipe, contacts, kinds)
    n_kinds = len(kinds.order)
    effects = _joined(kinds.effects, both.effects, recipe.alpha)
    further = both.interactions.where(both.interactions.kinds.max(axis=1) >= n_kinds)
    interactions = Interactions.joined([kinds.interactions, further], len(cohort.analysis.further_columns))
    return replace(
        kinds,
        effects=effects,
        selected=np.hstack([kinds.selected, both.selected[:, n_kinds:]]),
        interactions=replace(interactions, q_value=2 * interactions.q_value),
        doses=kinds.doses and both.doses and _joined_doses(kinds.doses, both.doses, contacts.ratios),
        contacts=replace(contacts, marked=_worth_marking(effects, n_kinds)),
    )


def _worth_marking(effects: Effects, n_kinds: int) -> NDArray:
    """The contacts that are findings or companions, and each label's likeliest if that is undecided."""
    verdicts = effects.verdict[:, n_kinds:]
    p_values = np.where(np.isnan(effects.p_value), effects.marginal_p_value, effects.p_value)[:, n_kinds:]
    is_likeliest = (verdicts == UNDECIDED) & (p_values == p_values.min(axis=1, keepdims=True))
    found = np.nonzero(np.isin(verdicts, [CAUSE, RESPONDS]) | (is_likeliest & (p_values < 1)))[1]
    marked = np.union1d(found, effects.companion[effects.companion >= n_kinds] - n_kinds)
    return marked[np.argsort(p_values.min(axis=0)[marked], kind="stable")]


def _joined(kinds: Effects, both: Effects, alpha: float) -> Effects:
    """A kind keeps its own row, unless it is a cause only while the arrangement is ignored."""
    n_kinds = len(kinds.halved)
    falls = (kinds.verdict == CAUSE) & (both.p_value[:, :n_kinds] > alpha / n_kinds)
    columns = {name: np.copy(values) for name, values in vars(both).items()}
    for name in columns.keys() - {"halved"}:
        stays = ~falls | name.startswith("marginal")
        columns[name][:, :n_kinds][stays] = getattr(kinds, name)[stays]
    columns["verdict"][:, :n_kinds][falls & (both.verdict[:, :n_kinds] != BYSTANDER)] = UNDECIDED
    for name in ("q_value", "marginal_q_value"):
        columns[name] = np.minimum(2 * columns[name], 1)
    return Effects(**columns)


def _joined_doses(kinds: DoseResponses, both: DoseResponses, ratios: NDArray) -> DoseResponses:
    n_kinds = len(kinds.units)
    amounts = np.vstack([kinds.amounts, both.amounts[n_kinds:] * ratios[:, None]])
    return DoseResponses(both.units, amounts, np.hstack([kinds.curves, both.curves[:, n_kinds:]]))


FITS: dict[str | None, Callable[[Cohort, Recipe, Checkpoint], Fitted]] = {
    None: pipeline.fit,
    "niches": fit_niches,
    "contacts": fit_contacts,
}
