"""The stages of a fit, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..cluster import fan_out, together
from ..stats.kernels import pieces
from ..storage import Checkpoint, staged
from .evidence import KindTotals, gather_evidence
from .findings import Discovery, findings_of
from .fit import Exemplars, KindResults, MIMLFit, SampleSizes
from .kinds.bag_table import Prototypes
from .kinds.kinds import Kinds
from .kinds.sources import BuiltPrototypes, KindSource, kind_source
from .notes import notes_on
from .predict.insertion import insertion_effects, usual_counts
from .predict.masks import train_predictors
from .predict.predictor import Predictor
from .predict.training import Trainer
from .predict.tuning import TunedModel
from .question import Cohort
from .ragged import Ragged
from .recipe import Recipe
from .sample.bags import BagSample, draw_pilot, draw_sample
from .table import Evidence

T = TypeVar("T")

_N_EXEMPLARS = 3


def _exemplars(bags: Ragged, prototypes: Prototypes) -> Exemplars:
    """The exemplars, with bags by position in the sample."""
    n, rows, distances = min(_N_EXEMPLARS, len(bags.instances)), [], []
    for piece in pieces(len(bags.instances)):
        some = prototypes.distances(bags.instances[piece])
        nearest = np.argpartition(some, min(n, len(some)) - 1, axis=0)[:n]
        rows.append(piece.start + nearest)
        distances.append(np.take_along_axis(some, nearest, axis=0))
    best, of = (
        np.argsort(np.vstack(distances), axis=0)[:n].T.ravel(),
        np.repeat(np.arange(len(prototypes)), n),
    )
    chosen, lengths = np.vstack(rows)[best, of], np.sqrt(np.vstack(distances)[best, of])
    return Exemplars(of, bags.owners[chosen], bags.places[chosen], lengths)


class _Once(Generic[T]):
    """A `cached_property` with no lock. In Python 3.11 all instances share that, so fits would take turns."""

    def __init__(self, stage: Callable[[Any], T]) -> None:
        self._stage = stage

    def __get__(self, stages: Any, owner: type) -> T:
        return vars(stages).setdefault(self._stage.__name__, self._stage(stages))


@dataclass(frozen=True)
class Stages:
    """From the instances to the analysis. Each stage runs once, when it is first needed."""

    source: KindSource
    checkpoint: Checkpoint

    @_Once
    def built(self) -> BuiltPrototypes:
        return self.source.prototypes(self.checkpoint)

    @_Once
    def sample(self) -> BagSample:
        return draw_sample(*self.source.roles, self.built.prototypes)

    @_Once
    def tuned(self) -> TunedModel | None:
        source = self.source

        def classify() -> TunedModel:
            plan, targets, _ = source.roles
            if source.classifies_apart:
                return source.classifier(draw_pilot(source.blocks, plan, source.recipe.seed), targets)
            return source.classifier(self.sample.bags, targets)

        return staged(self.checkpoint, "classifier", TunedModel, classify) if source.has_classifier else None

    @_Once
    def kinds(self) -> Kinds:
        return self.source.kinds(self.sample, self.built, self.tuned if self.source.may_claim else None)

    @property
    def claiming(self) -> TunedModel | None:
        """The classifier, if the kinds depend on it."""
        return self.tuned if self.kinds.guided else None

    @_Once
    def counted(self) -> tuple[Evidence, KindTotals]:
        source = self.source
        models = (self.kinds, self.built.prototypes, self.claiming)
        return gather_evidence(source.cohort, source.blocks, self.sample, models, source.recipe.seed)

    @property
    def evidence(self) -> Evidence:
        return self.counted[0]

    @_Once
    def trainer(self) -> Trainer:
        """It has learned all that needs no verdict."""
        source = self.source
        return source.cohort.outcome.trainer(
            self.sample, self.built.prototypes, self.tuned, source.recipe.seed
        )

    def analyse(self) -> Discovery:
        cohort = self.source.cohort
        return cohort.analysis.run(self.evidence, cohort.outcome, self.source.recipe)


class Fitted(NamedTuple):
    """The fit, whose classifiers use the causes; the predictor that uses everything; and the fit's notes."""

    fit: MIMLFit
    with_all: Predictor
    notes: list[str]


def fit(cohort: Cohort, recipe: Recipe, checkpoint: Checkpoint) -> Fitted:
    stages = Stages(kind_source(cohort, recipe).with_batches(), checkpoint)
    if stages.source.classifies_apart:
        together(lambda: stages.built, lambda: stages.tuned)
    _: object = stages.kinds  # This makes all that the two calls share, or both would.
    found, _ = together(
        lambda: staged(checkpoint, "selection", Discovery, stages.analyse), lambda: stages.trainer
    )
    return concluded(stages, found)


def concluded(stages: Stages, found: Discovery) -> Fitted:
    """Train the predictors on what was found, and gather all that a model keeps."""
    source = stages.source
    cohort = source.cohort
    bags = cohort.bags
    seed = source.recipe.seed
    prototypes = stages.built.prototypes
    sample = stages.sample
    tuned = stages.tuned
    kinds = stages.kinds
    evidence, totals = stages.counted
    shares = totals.n_instances / bags.n_instances, totals.n_holders / len(bags)
    results = KindResults(kinds, *shares, found.in_size, found.effects, source.names)
    results = replace(results, interactions=found.interactions, doses=found.doses, contacts=found.contacts)
    (with_causes, with_all, short), (exemplars,) = together(
        lambda: train_predictors(stages.trainer, kinds, found.verdicts_for_predictors()),
        lambda: fan_out(_exemplars, [(sample.bags, prototypes)], stage="exemplars"),
    )
    (insertions,) = fan_out(
        insertion_effects, [(sample.bags, sample.table, with_all, seed)], stage="insertion"
    )
    of_prototype = kinds.of_prototype
    n_tested = cohort.analysis.n_tested(evidence)
    fitted = MIMLFit(
        seed,
        with_causes,
        tuned.settings if tuned else None,
        np.argsort(np.argsort(found.order)[of_prototype], kind="stable"),
        found.matrix[np.ix_(of_prototype, of_prototype)],
        findings_of(found, results.members(), results.leading(), insertions),
        replace(exemplars, bag=bags.ids[sample.plan.positions[exemplars.bag]].to_numpy(str)),
        usual_counts(sample.table),
        stages.built.constant_features,
        SampleSizes(len(sample.table.sizes), sample.n_instances, int(source.choosing.sum()), n_tested),
        results,
        batches=source.batches,
    )
    return Fitted(fitted, with_all, notes_on(cohort, fitted, source.recipe, short, totals.wild))
