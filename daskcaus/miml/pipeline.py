"""The stages of a fit, in order."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.kernels import pieces

from ..bags import Bags, view_of
from ..cluster import Shared, fan_out
from ..storage import Checkpoint
from .checkpoints import staged
from .classify.predictor import Predictor, Trained, fit_predictor
from .classify.tuning import ClassifierSettings, TunedModel, candidate_settings, choose_scaling, tune
from .discovery import Selection, select, weigh
from .effects.interventions import usual_counts
from .effects.sufficiency import falls_short
from .effects.verdicts import Findings, Judgement
from .prevalence import prevalence_of
from .prototypes.bag_table import BagTable, Prototypes
from .prototypes.tuning import PrototypeOptions, TunedPrototypes, leaves_a_choice, tune_prototypes
from .ragged import Ragged
from .sample.gather import draw_pilot, draw_sample
from .sample.plan import SamplePlan, Targets, assign_roles, choosing_bags, plan_sample

_PILOT_SHARE = 0.25
_FEWEST_PILOT_INSTANCES = 20_000
_N_EXEMPLARS = 3


@dataclass(frozen=True)
class Recipe:
    """An estimator's parameters, checked and resolved against the collection's shape."""

    options: PrototypeOptions
    method: str
    alpha: float
    max_bags: int
    max_instances: int
    seed: int

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])


@dataclass(frozen=True)
class Exemplars:
    """The sampled instances nearest to each prototype."""

    prototype: NDArray
    bag: NDArray
    position: NDArray
    distance: NDArray


@dataclass(frozen=True)
class SampleSizes:
    bags: int
    instances: int
    bags_choosing: int
    bags_tested: int


@dataclass(frozen=True)
class MIMLFit:
    """All that a fit learns. It is what a saved model holds."""

    seed: int
    predictor: Predictor
    classifier: ClassifierSettings | None
    order: NDArray
    matrix: NDArray
    findings: Findings
    exemplars: Exemplars
    usual_counts: NDArray
    constant_features: NDArray
    sample: SampleSizes


@dataclass(frozen=True)
class BagSample:
    """The bags that the tests and classifiers learn from. Their instances stay on the workers."""

    plan: SamplePlan
    bags: Shared[Ragged]
    table: BagTable
    targets: Targets


def label_matrix(bags: Bags) -> NDArray:
    """Bags by labels, with NaN for unknown."""
    codes = view_of(bags).label_codes
    return np.where(codes < 0, np.float32(np.nan), codes.astype(np.float32))


def _group_codes(bags: Bags) -> NDArray | None:
    return None if (groups := bags.groups) is None else pd.factorize(groups)[0]


def _choosing(bags: Bags, recipe: Recipe) -> NDArray:
    if not leaves_a_choice(recipe.options):
        return np.zeros(len(bags), bool)
    return choosing_bags(len(bags), _group_codes(bags), recipe.rng(0))


def _find_prototypes(bags: Bags, recipe: Recipe) -> TunedPrototypes:
    choosing, sizes, labels = _choosing(bags, recipe), bags.sizes, label_matrix(bags)
    room = min(recipe.max_instances, max(int(_PILOT_SHARE * recipe.max_instances), _FEWEST_PILOT_INSTANCES))
    # The pilot favours no label, since the prototypes must owe nothing to the labels that are tested.
    keys = recipe.rng(1).random(len(bags)) - choosing + 2 * (sizes == 0)
    plan = plan_sample(sizes, labels[:, :0], recipe.max_bags, room, np.argsort(keys))
    blocks = view_of(bags).blocks()
    usable = np.where(choosing[plan.positions, None], labels[plan.positions], np.nan)
    return tune_prototypes(blocks, draw_pilot(blocks, plan, recipe.seed), usable, recipe.options, recipe.seed)


def draw(bags: Bags, given: pd.DataFrame, prototypes: Prototypes, recipe: Recipe) -> BagSample:
    """Sample the collection, and give each sampled bag its part in the fit."""
    rng, labels, groups, sizes = recipe.rng(2), label_matrix(bags), _group_codes(bags), bags.sizes
    order = np.argsort(rng.random(len(bags)) + (view_of(bags).label_codes < 0).all(axis=1))
    plan = plan_sample(sizes, labels, recipe.max_bags, recipe.max_instances, order)
    at = plan.positions
    targets = assign_roles(
        plan,
        sizes[at],
        None if groups is None else groups[at],
        pd.get_dummies(given.iloc[at]).to_numpy(float) if given.shape[1] else np.zeros((len(at), 0)),
        ~_choosing(bags, recipe)[at],
        prevalence_of(labels),
        rng,
    )
    return BagSample(plan, *draw_sample(view_of(bags).blocks(), plan, prototypes, recipe.seed), targets)


def _describe_sample(bags: Ragged, prototypes: Prototypes) -> tuple[Exemplars, int]:
    distances = np.concatenate(
        [prototypes.distances(bags.instances[rows]) for rows in pieces(len(bags.weights))]
    )
    n = min(_N_EXEMPLARS, len(distances))
    rows = np.concatenate([sorted(np.argpartition(d, n - 1)[:n], key=d.__getitem__) for d in distances.T])
    of = np.repeat(np.arange(len(prototypes)), n)
    return Exemplars(of, bags.owners[rows], bags.places[rows], np.sqrt(distances[rows, of])), len(distances)


def _from_causes(
    sample: BagSample, tuned: TunedModel | None, judgement: Judgement, with_all: Trained, seed: int
) -> tuple[Predictor, NDArray]:
    """Classifiers that use the causes, and the labels whose causes fall short: those shun only bystanders."""

    def train(used: NDArray) -> Trained:
        job = (sample.bags, sample.table, sample.targets, with_all.predictor.prototypes, tuned, used, seed)
        return fan_out(fit_predictor, [job], stage="calibration")[0]

    trained, used = train(judgement.to_use), judgement.to_use.copy()
    short = falls_short(trained.held_out, with_all.held_out, sample.targets.labels)
    short &= ~used.all(axis=1) & (tuned is not None)
    for label in np.flatnonzero(short).tolist():
        used[label] = ~judgement.findings.prototypes_judged("bystander", label)
    return (train(used) if short.any() else trained).predictor, short


def fit(
    bags: Bags, given: pd.DataFrame, recipe: Recipe, checkpoint: Checkpoint
) -> tuple[MIMLFit, Predictor, NDArray]:
    """Everything, with classifiers from causes; ones from all prototypes; and whose causes fall short."""
    seed = recipe.seed
    found = staged(checkpoint, "prototypes", TunedPrototypes, lambda: _find_prototypes(bags, recipe))
    prototypes = found.prototypes
    sample = draw(bags, given, prototypes, recipe)
    table, targets, n_labels = sample.table, sample.targets, len(view_of(bags).label_names)
    selection = staged(
        checkpoint, "selection", Selection, lambda: select(table, targets, recipe.method, recipe.alpha, seed)
    )

    def classify_instances() -> TunedModel:
        scaling = choose_scaling(sample.bags, targets, bags.n_features, seed)
        return tune(sample.bags, targets, candidate_settings(scaling, n_labels), seed)

    tuned = (
        None if recipe.method == "paper" else staged(checkpoint, "classifier", TunedModel, classify_instances)
    )
    judgement, with_all = weigh(sample.bags, table, targets, prototypes, tuned, selection, recipe.alpha, seed)
    with_causes, short = _from_causes(sample, tuned, judgement, with_all, seed)
    ((exemplars, n_instances),) = fan_out(_describe_sample, [(sample.bags, prototypes)], stage="exemplars")
    fitted = MIMLFit(
        seed,
        with_causes,
        tuned.settings if tuned else None,
        selection.order,
        selection.matrix,
        judgement.findings,
        replace(exemplars, bag=bags.ids[sample.plan.positions[exemplars.bag]].to_numpy(str)),
        usual_counts(table),
        found.constant_features,
        SampleSizes(
            len(table.sizes), n_instances, int(_choosing(bags, recipe).sum()), int(targets.for_testing.sum())
        ),
    )
    return fitted, with_all.predictor, short
