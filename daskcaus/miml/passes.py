"""What a fitted model computes from each block of a collection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from daskcaus.kernels import pieces

from ..bags import Bags, Block, view_of
from ..cluster import fan_out_iter, share
from .classify.predictor import Predictor
from .prototypes.bag_table import Prototypes
from .prototypes.kinds import Kinds
from .ragged import Ragged

T = TypeVar("T")


@dataclass(frozen=True)
class AlignedBags:
    """A collection, and where in it the model's features stand, if not in the model's own order."""

    bags: Bags
    columns: NDArray | None

    def each_block(
        self, function: Callable[..., T], model: Any, *arguments: Any, stage: str
    ) -> Iterator[tuple[NDArray, T]]:
        """The positions of each block's bags, and ``function(its bags, model, *arguments)``."""
        blocks, shared = view_of(self.bags).blocks(), share(model)
        jobs = [(function, block, self.columns, shared, *arguments) for block in blocks]
        for result, block in zip(fan_out_iter(_on_block, jobs, stage=stage), blocks, strict=True):
            yield block.positions, result

    def per_bag(
        self, function: Callable[..., NDArray], model: Any, *arguments: Any, out: NDArray, stage: str
    ) -> NDArray:
        for positions, rows in self.each_block(function, model, *arguments, stage=stage):
            out[positions] = rows
        return out


def _on_block(function: Callable[..., T], block: Block, columns: NDArray | None, *arguments: Any) -> T:
    instances = block.read()
    return function(
        Ragged.whole(instances if columns is None else instances[:, columns], block.offsets), *arguments
    )


def pooled(bags: Ragged, prototypes: Prototypes, pooling: str) -> NDArray:
    return prototypes.maxima(bags)[0] if pooling == "max" else prototypes.table(bags)[0].fractions


def probabilities(bags: Ragged, predictor: Predictor) -> NDArray:
    return predictor.probabilities(bags)


def instance_scores(bags: Ragged, predictor: Predictor) -> NDArray:
    return predictor.instance_scores(bags.instances)


def prototypes_of(instances: NDArray, predictor: Predictor, kinds: Kinds | None) -> NDArray:
    """Each instance's prototype: the nearest of its kind's. A model in format 1 has no kinds."""
    prototypes, model = predictor.prototypes, predictor.instance_model
    if kinds is None:
        return prototypes.cells(instances)
    hazards = model.hazards(instances) if model and kinds.guided else None
    return kinds.nearest_prototypes(instances, prototypes, kinds.of(instances, prototypes, hazards))


def assignments(bags: Ragged, predictor: Predictor, kinds: Kinds) -> NDArray:
    prototypes = prototypes_of(bags.instances, predictor, kinds)
    return np.column_stack([prototypes, kinds.of_prototype[prototypes]])


def edited_probabilities(
    bags: Ragged, predictor: Predictor, kinds: Kinds | None, removed: NDArray, inserted: NDArray
) -> NDArray:
    """Probabilities once the `removed` prototypes' instances are gone and the `inserted` rows added."""
    if len(removed):
        bags = bags.where(~np.isin(prototypes_of(bags.instances, predictor, kinds), removed))
    return predictor.probabilities(bags.with_added(inserted) if len(inserted) else bags)


@dataclass(frozen=True)
class Keys:
    """A block's probabilities, and its key instances: `bag` and `rank` are (n,), the others (n, labels)."""

    probabilities: NDArray
    bag: NDArray
    rank: NDArray
    position: NDArray
    score: NDArray
    prototype: NDArray


def key_instances(bags: Ragged, predictor: Predictor, kinds: Kinds | None, top: int) -> Keys:
    hazards = predictor.hazards(bags.instances)
    table, cells = predictor.prototypes.table(bags)
    if kinds is not None:
        cells = prototypes_of(bags.instances, predictor, kinds)
    scores = predictor.instance_scores(bags.instances, hazards)
    best = [bags.best_rows(column, top) for column in scores.T]
    rows, ranks = np.column_stack([rows for rows, _ in best]), best[0][1]
    return Keys(
        predictor.combine(bags, table, bags.summing @ hazards),
        bags.owners[rows[:, 0]],
        ranks,
        bags.places[rows].astype(np.int32),
        np.take_along_axis(scores, rows, axis=0),
        cells[rows].astype(np.int32),
    )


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
