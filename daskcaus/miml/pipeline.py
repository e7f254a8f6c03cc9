"""The stages of a fit, in order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..cluster import fan_out
from ..kernels import pieces
from ..storage import Checkpoint
from .checkpoints import staged
from .classify.insertion import insertion_effects, usual_counts
from .classify.predictor import Predictor
from .classify.training import train_predictors
from .classify.tuning import TunedModel, candidate_settings, choose_scaling, tune
from .discovery import Discovery, discover
from .effects.findings import findings_of
from .evidence import gather_evidence
from .fit import Exemplars, KindResults, MIMLFit, SampleSizes
from .notes import notes_on
from .prototypes.bag_table import Prototypes
from .prototypes.building import BuiltPrototypes, build_prototypes
from .prototypes.claims import choose_kinds
from .prototypes.kinds import Kinds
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


def fit(
    bags: Bags, given: NDArray, recipe: Recipe, checkpoint: Checkpoint
) -> tuple[MIMLFit, Predictor, list[str]]:
    """The fit, whose classifiers use the causes; the predictor that uses everything; and the fit's notes."""
    blocks = blocks_of(bags, Bounds.of_bags(bags))
    seed, paper, n_labels = recipe.seed, recipe.method == "paper", len(view_of(bags).label_names)
    built = staged(
        checkpoint,
        "prototypes",
        BuiltPrototypes,
        lambda: build_prototypes(*pilot_of(bags, blocks, recipe), recipe.options, paper, seed),
    )
    prototypes, sample = built.prototypes, sample_of(bags, blocks, built.prototypes, recipe)

    def classify_instances() -> TunedModel:
        scaling = choose_scaling(sample.bags, sample.targets, bags.n_features, seed)
        return tune(sample.bags, sample.targets, candidate_settings(scaling, n_labels), seed)

    if paper:
        tuned, kinds = None, Kinds.of_cells(np.arange(len(prototypes)), n_labels)
    else:
        tuned = staged(checkpoint, "classifier", TunedModel, classify_instances)
        job = (sample.bags, sample.targets, prototypes, built.clouds, tuned, recipe.alpha)
        (kinds,) = fan_out(choose_kinds, [job], stage="kinds")
    evidence, census = gather_evidence(bags, blocks, given, sample, (kinds, prototypes, tuned), seed)
    found = staged(checkpoint, "selection", Discovery, lambda: discover(evidence, kinds, recipe))
    shares = census.n_instances / bags.n_instances, census.n_holders / len(bags)
    results = KindResults(kinds, *shares, found.in_size, found.effects)

    with_causes, with_all, short = train_predictors(sample, prototypes, tuned, results, seed)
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
        SampleSizes(len(sample.table.sizes), n_instances, int(choosing(bags, recipe).sum()), n_tested),
        results,
    )
    return fitted, with_all, notes_on(bags, fitted, recipe, short, census.wild)
