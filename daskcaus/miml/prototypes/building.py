"""Building the prototypes from a pilot sample: a metric, a start, and k-means."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...cluster import Shared, fan_out
from ...kernels import squared_distances
from ..ragged import Ragged
from .bag_table import Prototypes, cluster_radii
from .clouds import Clouds, Survey, find_clouds, survey
from .kmeans import means_by_cell, spread_seeds
from .lloyd import kmeans_centres
from .options import MAX_PROTOTYPES, WIDTHS, PrototypeOptions, usual_count
from .paper_tuning import tuned_start
from .scaling import constant_features, likely_scaling
from .states import with_states

# Ranks bend the space, so they must show this many times more clouds to be preferred.
_RANK_MARGIN = 1.25


@dataclass(frozen=True)
class BuiltPrototypes:
    """The paper's method has no clouds."""

    prototypes: Prototypes
    clouds: Clouds | None
    constant_features: NDArray


def _describe(pilot: Ragged) -> tuple[str, NDArray, int]:
    return likely_scaling(pilot.instances), constant_features(pilot.instances), len(pilot.instances)


def _start_in_clouds(
    pilot: Ragged, first: Survey, options: PrototypeOptions, n_labels: int, seed: int, pairs: NDArray | None
) -> tuple[Prototypes, Clouds]:
    """A centre in each cloud, so that rare kinds have one, and the others wherever the instances are."""
    scaler, clouds = find_clouds(pilot, first, seed)
    scaled = scaler(pilot.instances)
    clouds = clouds if pairs is None else with_states(clouds, scaled, pilot.owners, pairs)
    of_instance = clouds.of(scaled)
    _, one_of_each = np.unique(of_instance, return_index=True)
    usual = min(max(usual_count(len(scaled), n_labels), len(one_of_each)), MAX_PROTOTYPES)
    count, rng = options.n_prototypes or usual, np.random.default_rng(seed)
    # All seeds are instances: in many dimensions, a cloud's mean would leave another seed no members.
    seeds = spread_seeds(scaled, count, rng, scaled[one_of_each] if len(one_of_each) <= count else None)
    distances = squared_distances(scaled, seeds)
    distances += (of_instance[:, None] != clouds.of(seeds)) * distances.max()
    centres = means_by_cell(scaled, np.unique(distances.argmin(axis=1), return_inverse=True)[1])
    similarity = options.similarity or "relative"
    width = options.width or WIDTHS[similarity][0]
    return Prototypes(scaler, centres, np.ones(len(centres)), similarity, width), clouds


def _with_radii(pilot: Ragged, prototypes: Prototypes) -> Prototypes:
    return replace(prototypes, radii=cluster_radii(prototypes.scaler(pilot.instances), prototypes.centres))


def build_prototypes(
    pilot: Shared[Ragged],
    labels: NDArray,
    options: PrototypeOptions,
    paper: bool,
    seed: int,
    pairs: NDArray | None = None,
) -> BuiltPrototypes:
    """`labels` are the pilot's, with NaN for each bag that will be tested. Only the paper uses any.

    With `pairs`, one for each of the pilot's bags, clouds that shift within a pair are cut into states.
    """
    ((usual, constant, n_instances),) = fan_out(_describe, [(pilot,)], stage="prototypes")
    if paper:
        start, clouds = tuned_start(pilot, labels, usual, options, seed), None
    else:
        scalings = [options.scaling] if options.scaling else [usual, "rank"]
        surveys = fan_out(survey, [(pilot, scaling, seed) for scaling in scalings], stage="metric")
        first = surveys[-1] if surveys[-1].n_clouds > _RANK_MARGIN * surveys[0].n_clouds else surveys[0]
        job = (pilot, first, options, labels.shape[1], seed, pairs)
        ((start, clouds),) = fan_out(_start_in_clouds, [job], stage="clouds")
    moved = replace(start, centres=kmeans_centres(pilot, n_instances, start.scaler, start.centres))
    return BuiltPrototypes(fan_out(_with_radii, [(pilot, moved)], stage="prototypes")[0], clouds, constant)
