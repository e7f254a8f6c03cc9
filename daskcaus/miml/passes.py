"""What a fitted model computes from each block of a collection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..bags import Bags
from ..bags.blocks import split_bags
from ..cluster import fan_out_iter, share
from ..stats.kernels import pieces
from ..tables.names import warn
from ..validation import listed
from .blocks import Alignment, ModelBlock, bags_of, blocks_of, with_added
from .kinds.bag_table import Prototypes
from .kinds.batches import Batches
from .kinds.kinds import Kinds
from .predict.instance_model import InstanceModel
from .predict.predictor import Predictor
from .ragged import Ragged, add_to_bags, batches_of, best_rows
from .wild_values import WILD_BAGS, Bounds

T = TypeVar("T")

# A task's instances times its labels or prototypes. A block is cut if its results could be more than this.
_MOST_RESULTS = 2**23


@dataclass(frozen=True)
class AlignedBags:
    """A collection, and how a model reads it. `ModelBlock` explains the other fields."""

    bags: Bags
    bounds: Bounds
    alignment: Alignment = field(default_factory=Alignment)
    per_instance: NDArray | None = None

    def without_shifts(self, batches: Batches | None) -> "AlignedBags":
        if batches is None:
            return self
        return replace(self, alignment=batches.taken_out_of(self.bags, self.bounds, self.alignment))

    def each_block(
        self, function: Callable[..., T], model: Predictor | Prototypes, *arguments: Any, stage: str
    ) -> Iterator[tuple[NDArray, T]]:
        """The positions of each block's bags, and ``function(its bags, model, *arguments)``."""
        width = len(model) if isinstance(model, Prototypes) else len(model.thresholds)
        stretches = [
            (block, stretch)
            for block in blocks_of(self.bags, self.bounds, self.alignment, self.per_instance)
            for stretch in split_bags(np.diff(block.stored.offsets), _MOST_RESULTS // width)
        ]
        shared, wild = share(model), set()
        jobs = [(function, block, stretch, shared, *arguments) for block, stretch in stretches]
        results = fan_out_iter(_on_stretch, jobs, stage=stage)
        for (result, found), (block, stretch) in zip(results, stretches, strict=True):
            wild |= found
            yield block.positions[stretch], result
        if wild:
            warn(f"{WILD_BAGS}: {listed(self.bags.ids[sorted(wild)])}.")

    def per_bag(
        self, function: Callable[..., NDArray], model: Any, *arguments: Any, out: NDArray, stage: str
    ) -> NDArray:
        for positions, rows in self.each_block(function, model, *arguments, stage=stage):
            out[positions] = rows
        return out


def _on_stretch(
    function: Callable[..., T], block: ModelBlock, stretch: slice, *arguments: Any
) -> tuple[T, set[int]]:
    wild: set[int] = set()
    return function(bags_of(block, stretch, wild), *arguments), wild


def pooled(bags: Ragged, prototypes: Prototypes, pooling: str) -> NDArray:
    return prototypes.maxima(bags)[0] if pooling == "max" else prototypes.table(bags)[0].fractions


def expectations(bags: Ragged, predictor: Predictor) -> NDArray:
    return predictor.expectations(bags)


def instance_scores(bags: Ragged, predictor: Predictor) -> NDArray:
    return predictor.instance_scores(bags.instances)


def kinds_of(
    instances: NDArray, kinds: Kinds, prototypes: Prototypes, model: InstanceModel | None
) -> NDArray:
    found = np.empty(len(instances), np.intp)
    for rows in pieces(len(instances)):
        some = instances[rows]
        found[rows] = kinds.of(some, prototypes, model.hazards(some) if model and kinds.guided else None)
    return found


def prototypes_of(instances: NDArray, predictor: Predictor, kinds: Kinds | None) -> NDArray:
    """Each instance's prototype: the nearest of its kind's or, with no `kinds`, of all."""
    prototypes = predictor.prototypes
    if kinds is None:
        return prototypes.cells(instances)
    nearest = np.empty(len(instances), np.intp)
    for rows in pieces(len(instances)):
        some = instances[rows]
        own = kinds.of_prototype == kinds_of(some, kinds, prototypes, predictor.instance_model)[:, None]
        nearest[rows] = np.where(own, prototypes.distances(some), np.inf).argmin(axis=1)
    return nearest


def assignments(bags: Ragged, predictor: Predictor, kinds: Kinds) -> NDArray:
    prototypes = prototypes_of(bags.instances, predictor, kinds)
    return np.column_stack([prototypes, kinds.of_prototype[prototypes]])


def edited_expectations(
    bags: Ragged, predictor: Predictor, kinds: Kinds | None, removed: NDArray, inserted: NDArray
) -> NDArray:
    """Expectations once the `removed` prototypes' instances are gone and the `inserted` rows added."""
    if len(removed):
        bags = bags.where(~np.isin(prototypes_of(bags.instances, predictor, kinds), removed))
    return predictor.expectations(with_added(bags, inserted) if len(inserted) else bags)


@dataclass(frozen=True)
class Keys:
    """A block's expectations, and its key instances: `bag` and `rank` are (n,), the others (n, labels)."""

    expectations: NDArray
    bag: NDArray
    rank: NDArray
    position: NDArray
    score: NDArray
    prototype: NDArray


def _keys_of_batch(bags: Ragged, predictor: Predictor, kinds: Kinds | None, top: int) -> Keys:
    """The best of each piece of rows go on to a final, so a large bag's scores are never held at once."""
    n_labels = len(predictor.thresholds)
    totals = np.zeros((len(bags), n_labels))
    finalists, their_scores = [np.zeros((0, n_labels), np.intp)], [np.zeros((0, n_labels), np.float32)]
    for piece in pieces(len(bags.instances)):
        instances, owners = bags.instances[piece], bags.owners[piece]
        add_to_bags(totals, bags, piece, terms := predictor.terms(instances))
        best, _ = best_rows(owners, scores := predictor.instance_scores(instances, terms), top)
        finalists.append(piece.start + best)
        their_scores.append(np.take_along_axis(scores, best, axis=0))
    rows, scores = np.vstack(finalists), np.vstack(their_scores)
    best, ranks = best_rows(bags.owners[rows[:, 0]], scores, top)
    rows = np.take_along_axis(rows, best, axis=0)
    distinct, places = np.unique(rows, return_inverse=True)
    return Keys(
        predictor.combine(bags, predictor.prototypes.table(bags)[0], totals.astype(np.float32)),
        bags.owners[rows[:, 0]],
        ranks,
        bags.places[rows].astype(np.int32),
        np.take_along_axis(scores, best, axis=0),
        prototypes_of(bags.instances[distinct], predictor, kinds).astype(np.int32)[places],
    )


def key_instances(bags: Ragged, predictor: Predictor, kinds: Kinds | None, top: int) -> Keys:
    parts = []
    for batch in batches_of(bags, np.arange(len(bags))):
        keys = _keys_of_batch(bags.take(batch), predictor, kinds, top)
        parts.append(vars(replace(keys, bag=batch[keys.bag])).values())
    return Keys(*map(np.concatenate, zip(*parts, strict=True)))


def nearest_instances(
    bags: Ragged, prototypes: Prototypes, prototype: int, n: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The bag, position and distance of the `n` instances nearest to a prototype."""
    distances = np.empty(len(bags.instances))
    for rows in pieces(len(distances)):
        gaps = prototypes.scaler(bags.instances[rows]) - prototypes.centres[prototype]
        distances[rows] = np.linalg.norm(gaps, axis=1)
    nearest = np.argsort(distances, kind="stable")[:n]
    return bags.owners[nearest], bags.places[nearest], distances[nearest]
