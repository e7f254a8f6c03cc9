"""Where a fit's kinds come from: a column of the user's, the instances' clouds, or the paper's prototypes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ...bags import Bags, view_of
from ...cluster import Shared, fan_out, together
from ...stats.prevalence import as_labels, prevalence_of
from ...storage import Checkpoint, staged
from ..blocks import Alignment, ModelBlock, blocks_of
from ..covariates import Adjustment
from ..predict.tuning import TunedModel, candidate_settings, choose_scaling, tune
from ..question import Cohort
from ..ragged import Ragged
from ..recipe import Recipe
from ..sample.bags import BagSample, draw_pilot, thinned_pilot
from ..sample.collection import Collection, folds_of_all, rounds_for
from ..sample.plan import SamplePlan, Targets, assign_roles, choosing_bags, plan_sample
from ..wild_values import Bounds
from .bag_table import MAX_PROTOTYPES, WIDTHS, Prototypes, cluster_radii, usual_count
from .batches import Batches, find_batches
from .cells import divided, means_by_cell
from .claims import choose_kinds
from .clouds import Clouds, find_clouds, survey
from .given import prototypes_of_kinds
from .kinds import Kinds
from .paper_tuning import tuned_start
from .prototype_steps import centres_in_collection, centres_in_pilot
from .scaling import Scaler, constant_features, likely_scaling
from .scan import ResponseScan, Scan, join_and_divide
from .strangers import strangest_bags
from .tree import Branches

_PILOT_SHARE = 0.25
_FEWEST_PILOT_INSTANCES = 20_000
# Of the bags in which branches are sought. The rest are drawn at random, and show what is usual.
_STRANGE_SHARE = 0.1
# Ranks bend the space, so they must show this many times more clouds to be preferred.
_RANK_MARGIN = 1.25


@dataclass(frozen=True)
class BuiltPrototypes:
    """Only learned kinds have clouds. Each of their branches has one of the last prototypes."""

    prototypes: Prototypes
    clouds: Clouds | None
    constant_features: NDArray
    branches: Branches | None = None


@dataclass(frozen=True)
class KindSource(ABC):
    """The stages of a fit that lead from the instances to their kinds."""

    cohort: Cohort
    recipe: Recipe
    batches: Batches | None = None

    # Whether the kinds depend on the classifier.
    may_claim: ClassVar[bool] = False
    has_classifier: ClassVar[bool] = True

    @property
    def bags(self) -> Bags:
        return self.cohort.bags

    @property
    def names(self) -> NDArray | None:
        """The kinds' names, if they come with any."""
        return None

    @property
    def classifies_apart(self) -> bool:
        """Whether the classifier learns while the prototypes are built."""
        return False

    @cached_property
    def blocks(self) -> list[ModelBlock]:
        """The collection, as the tasks of a fit read it."""
        bounds = Bounds.of_bags(self.bags)
        alignment = self.batches.taken_out_of(self.bags, bounds, Alignment()) if self.batches else None
        return blocks_of(self.bags, bounds, alignment)

    def with_batches(self) -> Self:
        """The source that reads the bags without their batches' shifts, if its kinds call for that."""
        return self

    @cached_property
    def choosing(self) -> NDArray:
        """A mask of the bags whose labels choose the prototypes' settings, and so are never tested."""
        return np.zeros(len(self.bags), bool)

    @abstractmethod
    def prototypes(self, checkpoint: Checkpoint) -> BuiltPrototypes:
        """The centres among which the instances are divided."""

    @cached_property
    def roles(self) -> tuple[SamplePlan, Targets, Collection]:
        """Which bags are sampled, each one's part in the fit, and that of all the others."""
        rng = self.recipe.rng(2)
        labels = view_of(self.bags).label_codes
        sizes = self.bags.sizes
        order = np.argsort(rng.random(len(sizes)) + (labels < 0).all(axis=1))
        plan = plan_sample(sizes, labels, self.recipe.max_bags, self.recipe.max_instances, order)
        at = plan.positions
        groups = None if self.cohort.groups is None else self.cohort.groups[at]
        targets = assign_roles(plan, sizes[at], groups, ~self.choosing[at], prevalence_of(labels), rng)
        folds = folds_of_all(len(sizes), plan, targets.folds, self.cohort.groups)
        return plan, targets, Collection(self.blocks, folds, rounds_for(sizes, plan), self.recipe.seed)

    def classifier(self, bags: Shared[Ragged], targets: Targets) -> TunedModel:
        """The model of which instances set off each label."""
        candidates = candidate_settings(self._classifier_scaling(bags, targets), targets.labels.shape[1])
        return tune(bags, targets, candidates, self.recipe.seed)

    def _classifier_scaling(self, bags: Shared[Ragged], targets: Targets) -> str:
        return choose_scaling(bags, targets, self.bags.n_features, self.recipe.seed)

    def kinds(self, sample: BagSample, built: BuiltPrototypes, tuned: TunedModel | None) -> Kinds:
        """Unless a variant knows better, each prototype is a kind."""
        return Kinds.of_cells(np.arange(len(built.prototypes)), sample.targets.labels.shape[1])


class GivenKinds(KindSource):
    """For bags from `as_kinds`. A kind's instances are all alike, so one weighted row stands for a bag's."""

    @property
    def names(self) -> NDArray:
        return np.array(self.bags.feature_names, object)

    @cached_property
    def blocks(self) -> list[ModelBlock]:
        unbounded = Bounds(np.inf, np.zeros(self.bags.n_features))
        return [replace(block, tallied=True) for block in blocks_of(self.bags, unbounded)]

    def prototypes(self, checkpoint: Checkpoint) -> BuiltPrototypes:
        return BuiltPrototypes(prototypes_of_kinds(self.bags.n_features), None, np.zeros(0, np.intp))

    def _classifier_scaling(self, bags: Shared[Ragged], targets: Targets) -> str:
        return "none"


class _ClusteredKinds(KindSource):
    """The prototypes are the centres that dask-ml's k-means reaches, from a start on a pilot sample."""

    def prototypes(self, checkpoint: Checkpoint) -> BuiltPrototypes:
        return staged(checkpoint, "prototypes", BuiltPrototypes, self._build)

    @abstractmethod
    def _build(self) -> BuiltPrototypes: ...

    @property
    def _pilot_room(self) -> int:
        most = self.recipe.max_instances
        return min(most, max(int(_PILOT_SHARE * most), _FEWEST_PILOT_INSTANCES))

    def _centres(self, pilot: Shared[Ragged], n_instances: int, scaler: Scaler, start: NDArray) -> NDArray:
        centres = centres_in_pilot(pilot, n_instances, scaler, start)
        if self.bags.n_instances <= self.recipe.max_instances:
            return centres
        return centres_in_collection(self.blocks, self.bags.n_features, scaler, centres)

    def _plan(self, room: int, favoured: NDArray | None = None) -> SamplePlan:
        """It uses no label, and one with less room has some of the same bags."""
        sizes = self.bags.sizes
        keys = self.recipe.rng(1).random(len(sizes)) - self.choosing + 2 * (sizes == 0)
        if favoured is not None:
            keys[favoured] -= 1
        return plan_sample(sizes, np.zeros((len(sizes), 0)), self.recipe.max_bags, room, np.argsort(keys))


class LearnedKinds(_ClusteredKinds):
    """The kinds are the instances' clouds, as the labels join them and cut branches from them.

    Where those are too coarse, each label claims instances instead.
    """

    may_claim = True

    @property
    def classifies_apart(self) -> bool:
        """It needs them only to thin its bags, cell by cell."""
        return not self.roles[0].thins(self.bags.sizes)

    def with_batches(self) -> Self:
        batches = find_batches(
            self.bags, self.cohort.adjust_for, self.recipe.max_instances, self.recipe.alpha
        )
        return replace(self, batches=batches)

    def _build(self) -> BuiltPrototypes:
        options = self.recipe.options
        plan = self._plan(self.recipe.max_instances)
        pilot, every_bag = self._pilots(plan)
        ((scaling, constant, n_instances),) = fan_out(_describe, [(pilot,)], stage="prototypes")

        scalings = [options.scaling] if options.scaling else [scaling, "rank"]
        surveys = fan_out(survey, [(pilot, each) for each in scalings], stage="metric")
        first = surveys[-1] if surveys[-1].n_clouds > _RANK_MARGIN * surveys[0].n_clouds else surveys[0]
        ((metric, clouds),) = fan_out(find_clouds, [(pilot, first)], stage="clouds")

        # Each kind needs a prototype, which limits the branches.
        most = options.n_prototypes or MAX_PROTOTYPES
        n_clouds = clouds.numbers.max() + 1
        usual = max(usual_count(n_instances, len(view_of(self.bags).label_names)), n_clouds)

        def grown() -> tuple[Clouds, Branches | None, NDArray]:
            bags, at = (every_bag, plan.positions) if every_bag else self._strange(plan, metric, clouds)
            job = (bags, first.scaler, metric, clouds, self._scan(at, most - n_clouds))
            return fan_out(join_and_divide, [job], stage="tree")[0]

        def moved(count: int) -> NDArray:
            (start,) = fan_out(_start_in_clouds, [(pilot, metric, clouds, count)], stage="clouds")
            return self._centres(pilot, n_instances, metric, start)

        count = min(options.n_prototypes or usual, most)
        tree, centres = together(grown, lambda: moved(count))
        joined, branches, means = tree
        if count + len(means) > most:
            centres = moved(most - len(means))
        # The branches' means come last, since Lloyd's steps would draw them into their neighbours.
        centres = np.vstack([centres, means])
        similarity = options.similarity or "relative"
        width = options.width or WIDTHS[similarity][0]
        bare = Prototypes(metric, centres, np.ones(len(centres)), similarity, width)
        (prototypes,) = fan_out(_with_radii, [(pilot, bare)], stage="prototypes")
        return BuiltPrototypes(prototypes, joined, constant, branches)

    def _pilots(self, plan: SamplePlan) -> tuple[Shared[Ragged], Shared[Ragged] | None]:
        """The pilot, and the sample from which it was thinned if that has every bag."""
        seed = self.recipe.seed
        sample = draw_pilot(self.blocks, plan, seed)
        pilot = thinned_pilot(sample, plan, self._plan(self._pilot_room), seed)
        return pilot, sample if len(plan.positions) == len(self.bags) else None

    def _strange(self, usual: SamplePlan, metric: Scaler, clouds: Clouds) -> tuple[Shared[Ragged], NDArray]:
        """A sample that favours the bags which the clouds explain worst, and its bags' positions."""
        count = int(_STRANGE_SHARE * len(usual.positions))
        strangest = strangest_bags(self.blocks, metric, clouds.centres, count)
        plan = self._plan(self.recipe.max_instances, strangest)
        return draw_pilot(self.blocks, plan, self.recipe.seed), plan.positions

    def _scan(self, at: NDArray, most_branches: int) -> Scan:
        cohort = self.cohort
        categories = list(cohort.covariates.values())
        # For the scan, a blank is a category of its own, or the mean number.
        fills = np.where(categories, -1, np.nanmean(cohort.given, axis=0))
        given = np.where(np.isnan(cohort.given[at]), fills, cohort.given[at])
        return (Scan if cohort.analysis.holds_kinds_fixed else ResponseScan)(
            cohort.design,
            cohort.outcome.family,
            cohort.outcome.codes[at],
            None if cohort.groups is None else cohort.groups[at],
            Adjustment.of(given, categories, len(at)).columns(given),
            self.recipe.alpha,
            most_branches,
            self.recipe.adjust_for_size,
        )

    def kinds(self, sample: BagSample, built: BuiltPrototypes, tuned: TunedModel | None) -> Kinds:
        job = (
            sample.bags,
            sample.targets,
            built.prototypes,
            built.clouds,
            built.branches,
            tuned if self.may_claim else None,
            self.recipe.alpha,
        )
        return fan_out(choose_kinds, [job], stage="kinds")[0]


class SmallStudyKinds(LearnedKinds):
    """There are too few bags to train a classifier on some and test its claims on the others."""

    may_claim = False


def _start_in_clouds(pilot: Ragged, metric: Scaler, clouds: Clouds, count: int) -> NDArray:
    """A centre in each cloud, so that rare kinds have one, and the others where they gain most."""
    scaled = metric(pilot.instances)
    parts = clouds.of(scaled) * (clouds.numbers.max() < count)
    return means_by_cell(scaled, divided(scaled, parts, count))


class PaperPrototypes(_ClusteredKinds):
    """Each prototype is a kind. Bags that are held aside choose the settings that the user has left open."""

    has_classifier = False

    @cached_property
    def choosing(self) -> NDArray:
        if None not in vars(self.recipe.options).values():
            return np.zeros(len(self.bags), bool)
        return choosing_bags(len(self.bags), self.cohort.groups, self.recipe.rng(0))

    def _build(self) -> BuiltPrototypes:
        plan = self._plan(self._pilot_room)
        pilot = draw_pilot(self.blocks, plan, self.recipe.seed)
        ((scaling, constant, n_instances),) = fan_out(_describe, [(pilot,)], stage="prototypes")
        labels = as_labels(view_of(self.bags).label_codes[plan.positions])
        labels[~self.choosing[plan.positions]] = np.nan
        start = tuned_start(pilot, labels, scaling, self.recipe.options, self.recipe.seed)
        moved = replace(start, centres=self._centres(pilot, n_instances, start.scaler, start.centres))
        (prototypes,) = fan_out(_with_radii, [(pilot, moved)], stage="prototypes")
        return BuiltPrototypes(prototypes, None, constant)


def kind_source(cohort: Cohort, recipe: Recipe) -> KindSource:
    if recipe.kinds is not None:
        return GivenKinds(cohort, recipe)
    if recipe.method == "paper":
        return PaperPrototypes(cohort, recipe)
    return (SmallStudyKinds if cohort.is_small else LearnedKinds)(cohort, recipe)


def _describe(pilot: Ragged) -> tuple[str, NDArray, int]:
    return likely_scaling(pilot.instances), constant_features(pilot.instances), len(pilot.instances)


def _with_radii(pilot: Ragged, prototypes: Prototypes) -> Prototypes:
    return replace(prototypes, radii=cluster_radii(prototypes.scaler(pilot.instances), prototypes.centres))
