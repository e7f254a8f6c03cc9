"""The stages of a fit, in order."""

from dataclasses import replace

import numpy as np

from ..bags import view_of
from ..cluster import fan_out
from ..kernels import pieces
from ..storage import Checkpoint
from .checkpoints import staged
from .classify.insertion import insertion_effects, usual_counts
from .classify.predictor import Predictor
from .classify.training import train_predictors
from .classify.tuning import TunedModel, candidate_settings, choose_scaling, tune
from .discovery import Discovery, discover
from .effects.exact import is_small
from .effects.findings import findings_of
from .evidence import gather_evidence
from .fit import Exemplars, KindResults, MIMLFit, SampleSizes
from .given_kinds import prototypes_of_kinds
from .notes import notes_on
from .prototypes.bag_table import Prototypes
from .prototypes.building import BuiltPrototypes, build_prototypes
from .prototypes.claims import choose_kinds
from .prototypes.kinds import Kinds
from .question import Cohort
from .ragged import Ragged
from .recipe import Recipe
from .sample.bags import choosing, pilot_of, sample_of
from .streaming import blocks_of
from .wild_values import Bounds

_N_EXEMPLARS = 3


def _exemplars(bags: Ragged, prototypes: Prototypes) -> tuple[Exemplars, int]:
    """The exemplars, with bags by position in the sample, and the sample's number of instances."""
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
    return Exemplars(of, bags.owners[chosen], bags.places[chosen], lengths), len(bags.instances)


def fit(cohort: Cohort, recipe: Recipe, checkpoint: Checkpoint) -> tuple[MIMLFit, Predictor, list[str]]:
    """The fit, whose classifiers use the causes; the predictor that uses everything; and the fit's notes."""
    bags, seed, paper, are_given = (
        cohort.bags,
        recipe.seed,
        recipe.method == "paper",
        recipe.kinds is not None,
    )
    blocks, n_labels = blocks_of(bags, Bounds.of_bags(bags)), len(view_of(bags).label_names)
    small = is_small(len(bags), cohort.groups, cohort.question.paired)

    def learn_prototypes() -> BuiltPrototypes:
        pilot, labels, positions = pilot_of(cohort, blocks, recipe)
        # No label helps to outline a small study's kinds, so its pairs do.
        pairs = cohort.groups[positions] if small and cohort.groups is not None else None
        return build_prototypes(pilot, labels, recipe.options, paper, seed, pairs)

    built = (
        prototypes_of_kinds(bags.n_features)
        if are_given
        else staged(checkpoint, "prototypes", BuiltPrototypes, learn_prototypes)
    )
    prototypes, sample = built.prototypes, sample_of(cohort, blocks, built.prototypes, recipe)

    def classify_instances() -> TunedModel:
        scaling = "none" if are_given else choose_scaling(sample.bags, sample.targets, bags.n_features, seed)
        return tune(sample.bags, sample.targets, candidate_settings(scaling, n_labels), seed)

    tuned = None if paper else staged(checkpoint, "classifier", TunedModel, classify_instances)
    if paper or are_given:
        kinds = Kinds.of_cells(np.arange(len(prototypes)), n_labels)
    else:
        # Exact tests rearrange the labels, so the kinds that they test must owe nothing to them.
        claimant = None if small else tuned
        job = (sample.bags, sample.targets, prototypes, built.clouds, claimant, recipe.alpha)
        (kinds,) = fan_out(choose_kinds, [job], stage="kinds")
    evidence, totals = gather_evidence(cohort, blocks, sample, (kinds, prototypes, tuned), seed)
    found = staged(
        checkpoint,
        "selection",
        Discovery,
        lambda: discover(evidence, kinds, recipe, cohort.question, cohort.units),
    )
    shares = totals.n_instances / bags.n_instances, totals.n_holders / len(bags)
    results = KindResults(
        kinds,
        *shares,
        found.in_size,
        found.effects,
        np.array(bags.feature_names, object) if are_given else None,
    )
    values = cohort.outcomes.values[sample.plan.positions] if cohort.outcomes else None

    with_causes, with_all, short = train_predictors(sample, values, prototypes, tuned, results, seed)
    (insertions,) = fan_out(
        insertion_effects, [(sample.bags, sample.table, with_all, seed)], stage="insertion"
    )
    ((exemplars, n_instances),) = fan_out(_exemplars, [(sample.bags, prototypes)], stage="exemplars")
    of_prototype, n_tested = kinds.of_prototype, len(evidence.tested) if paper else len(bags)
    fitted = MIMLFit(
        seed,
        with_causes,
        tuned.settings if tuned else None,
        np.argsort(np.argsort(found.selection.order)[of_prototype], kind="stable"),
        found.selection.matrix[np.ix_(of_prototype, of_prototype)],
        findings_of(found.effects, kinds, found.selection, insertions),
        replace(exemplars, bag=bags.ids[sample.plan.positions[exemplars.bag]].to_numpy(str)),
        usual_counts(sample.table),
        built.constant_features,
        SampleSizes(len(sample.table.sizes), n_instances, int(choosing(cohort, recipe).sum()), n_tested),
        results,
    )
    return fitted, with_all, notes_on(cohort, fitted, recipe, short, totals.wild)
