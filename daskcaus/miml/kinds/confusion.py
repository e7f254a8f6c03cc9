"""How often an instance of one learned kind might as well have been of another."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...stats.kernels import evenly_spaced, pieces, row_keys, squared_distances
from ..predict.tuning import TunedModel
from ..ragged import Ragged
from .bag_table import Prototypes
from .kinds import Kinds

# Each is compared with the others. A kind that has a twentieth of them shows strays of 1%.
_MOST_INSTANCES = 8192
# Nearer instances are copies. It is a squared distance in the metric, where a cloud has unit variance.
_COPY = 0.01
_NO_MOVES = partial(np.zeros, (0, 0))


@dataclass(frozen=True)
class Confusion:
    """Each array has the chances that a kind (row) is each kind (column). By default, kinds are certain.

    Attributes
    ----------
    by_mixture : ndarray of shape (kinds, kinds)
        As the mixture has them. They are right where it is, and too sure elsewhere.
    by_neighbours : ndarray of shape (kinds, kinds)
        Those of the instances' nearest neighbours, which assume no shape (Cover and Hart, 1967).
    """

    by_mixture: NDArray = field(default_factory=_NO_MOVES)
    by_neighbours: NDArray = field(default_factory=_NO_MOVES)


def redrawn(counts: NDArray, chances: NDArray, rng: np.random.Generator) -> NDArray:
    """The counts (bags, kinds) once each instance's kind is drawn by the `chances`."""
    result = counts.copy(order="F")
    for kind in np.flatnonzero(chances.diagonal() < 1):
        holders, others = np.flatnonzero(counts[:, kind]), np.flatnonzero(chances[kind])
        whole = counts[holders, kind].astype(int)
        result[holders, kind] -= whole
        result[np.ix_(holders, others)] += rng.multinomial(whole, chances[kind, others])
    return result


def _nearest(points: NDArray, folds: NDArray) -> NDArray:
    """Each point's nearest in another fold, and so from another bag and patient, or else itself."""
    nearest = np.arange(len(points))
    for fold in np.unique(folds):
        own, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        for rows in (own[piece] for piece in pieces(len(own) if len(others) else 0)):
            distances = squared_distances(points[rows], points[others])
            distances[distances < _COPY] = np.inf
            nearest[rows] = others[distances.argmin(axis=1)]
    return nearest


def _chances(kinds: NDArray, others: NDArray, weights: NDArray, varied: NDArray) -> NDArray:
    table = np.zeros((len(varied), len(varied)))
    np.add.at(table, (kinds, others), weights)
    table[~varied] = np.eye(len(varied))[~varied]
    return table / table.sum(axis=1, keepdims=True)


def confusion_of(
    bags: Ragged, folds: NDArray, models: tuple[Kinds, Prototypes, TunedModel | None], seed: int
) -> Confusion:
    """From a sample of bags. A kind whose instances are all alike is a category, and has no strays."""
    kinds, prototypes, tuned = models
    rows = evenly_spaced(np.argsort(row_keys(bags.instances), kind="stable"), _MOST_INSTANCES)
    weights, folds = bags.weights[rows], folds[bags.owners[rows]]
    rng = np.random.default_rng(seed)
    parts = []
    for piece in pieces(len(rows)):
        instances = bags.instances[rows[piece]]
        hazards = tuned.held_out_hazards(instances, folds[piece]) if tuned else None
        assigned = (kinds.of(instances, prototypes, hazards, each) for each in (None, rng))
        parts.append((*assigned, prototypes.scaler(instances)))
    likeliest, drawn, points = map(np.concatenate, zip(*parts, strict=True))
    members = (points[likeliest == kind] for kind in range(len(kinds)))
    varied = np.array([len(own) > 0 and own.var(axis=0).sum() > _COPY for own in members])
    neighbours = drawn[_nearest(points, folds)]
    return Confusion(*(_chances(likeliest, each, weights, varied) for each in (drawn, neighbours)))
