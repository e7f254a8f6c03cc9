"""What a fitted model says about a collection, as DataFrames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..bags.blocks import Runs, offsets_of
from ..cluster import share
from . import passes
from .kinds.kinds import Kinds
from .outcomes.base import Outcome
from .passes import AlignedBags
from .predict.predictor import Predictor
from .ragged import Ragged, places_in
from .stability import Refit, times_in_a_cause


def with_instance_columns(frame: pd.DataFrame, source: AlignedBags, bag_positions: NDArray) -> pd.DataFrame:
    columns = view_of(source.bags).instance_columns(bag_positions, frame["position"].to_numpy())
    clashing = {name: f"{name}_of_instance" for name in columns if name in frame}
    return frame.join(columns.rename(columns=clashing)) if columns.shape[1] else frame


def key_instances(
    source: AlignedBags,
    predictor: Predictor,
    kinds: Kinds,
    names: pd.Series,
    outcome: Outcome,
    top: int,
) -> pd.DataFrame:
    """By bag, then label, then rank. `names` go by prototype."""
    n_labels = len(outcome.names)
    parts = []
    for positions, keys in source.each_block(
        passes.key_instances, predictor, share(kinds), top, stage="key-instances"
    ):
        columns = {
            "bag": np.repeat(positions[keys.bag], n_labels),
            "label": np.tile(np.arange(n_labels), len(keys.bag)),
            "rank": np.repeat(keys.rank + 1, n_labels),
            "position": keys.position.ravel().astype(np.int64),
            "score": keys.score.ravel().astype(np.float64),
            outcome.words.expectation: keys.expectations[keys.bag].ravel(),
            "prototype": keys.prototype.ravel().astype(np.int64),
        }
        parts.append(pd.DataFrame(columns))
    frame = pd.concat(parts).sort_values(["bag", "label", "rank"], ignore_index=True)
    at = frame["bag"].to_numpy()
    frame = frame.assign(bag=source.bags.ids[at], label=pd.Index(outcome.names)[frame["label"].to_numpy()])
    frame["kind_name"] = names.array[frame["prototype"]]
    return with_instance_columns(frame, source, at)


def predictions(source: AlignedBags, predictor: Predictor, outcome: Outcome) -> Iterator[pd.DataFrame]:
    """Block by block, a row per bag with each label's predictions and key instance."""
    for positions, keys in source.each_block(passes.key_instances, predictor, None, 1, stage="predict"):
        columns = {"bag": source.bags.ids[positions]}
        for place, label in enumerate(outcome.names):
            own = outcome.prediction_columns(keys.expectations[:, place], predictor.thresholds[place])
            columns |= {f"{label}_{name}": values for name, values in own.items()}
            key = pd.Series(keys.position[:, place], keys.bag, "Int64")
            columns[f"{label}_key_instance"] = key.reindex(range(len(positions))).array
        yield pd.DataFrame(columns)


def group_predictions(expectations: pd.DataFrame, predictor: Predictor, outcome: Outcome) -> pd.DataFrame:
    """As `predictions`, from a row for each group. A group has no key instance."""
    columns: dict[str, NDArray] = {}
    for label, threshold in zip(outcome.names, predictor.thresholds, strict=True):
        own = outcome.prediction_columns(expectations[label].to_numpy(), threshold)
        columns |= {f"{label}_{name}": values for name, values in own.items()}
    return pd.DataFrame(columns, expectations.index).reset_index()


def _per_instance(
    bags: Bags, blocks: Iterator[tuple[NDArray, NDArray]], columns: list[str], dtype: type
) -> pd.DataFrame:
    sizes = view_of(bags).sizes
    starts = offsets_of(sizes)[:-1]
    values: NDArray = np.empty((sizes.sum(), len(columns)), dtype)
    for at, rows in blocks:
        values[Runs(starts[at], sizes[at]).indices()] = rows
    index = pd.MultiIndex.from_arrays([bags.ids.repeat(sizes), places_in(sizes)], names=["bag", "position"])
    return pd.DataFrame(values, index, columns, copy=False)


def instance_scores(source: AlignedBags, predictor: Predictor, labels: list[str]) -> pd.DataFrame:
    blocks = source.each_block(passes.instance_scores, predictor, stage="instance-scores")
    return _per_instance(source.bags, blocks, labels, np.float32)


def instance_stability(
    source: AlignedBags, predictor: Predictor, refits: list[Refit], labels: list[str]
) -> pd.DataFrame:
    blocks = source.each_block(times_in_a_cause, predictor, share(refits), stage="stability")
    return _per_instance(source.bags, blocks, labels, np.float32)


def assignments(source: AlignedBags, predictor: Predictor, kinds: Kinds) -> pd.DataFrame:
    blocks = source.each_block(passes.assignments, predictor, share(kinds), stage="assign")
    return _per_instance(source.bags, blocks, ["prototype", "kind"], np.int64)


def annotations(
    source: AlignedBags, predictor: Predictor, kinds: Kinds, names: pd.Series, labels: list[str]
) -> Iterator[pd.DataFrame]:
    """Block by block, a row per instance with its kind, its scores and its own columns."""
    sizes = view_of(source.bags).sizes
    for positions, (assigned, scores) in source.each_block(
        _annotated, predictor, share(kinds), stage="assign"
    ):
        at = np.repeat(positions, sizes[positions])
        columns = {
            "bag": source.bags.ids[at],
            "position": places_in(sizes[positions]),
            "kind": assigned[:, 1],
            "kind_name": names.array[assigned[:, 1]],
            "prototype": assigned[:, 0],
        }
        columns |= {f"{label}_score": own for label, own in zip(labels, scores.T, strict=True)}
        yield with_instance_columns(pd.DataFrame(columns), source, at)


def _annotated(bags: Ragged, predictor: Predictor, kinds: Kinds) -> tuple[NDArray, NDArray]:
    return passes.assignments(bags, predictor, kinds), passes.instance_scores(bags, predictor)


def exemplars(source: AlignedBags, predictor: Predictor, prototype: int, n: int) -> pd.DataFrame:
    found = source.each_block(passes.nearest_instances, predictor.prototypes, prototype, n, stage="exemplars")
    parts = [
        pd.DataFrame({"bag": at[bags], "position": places, "distance": distances})
        for at, (bags, places, distances) in found
    ]
    frame = pd.concat(parts).sort_values(["distance", "bag", "position"], ignore_index=True).head(n)
    positions = frame["bag"].to_numpy()
    return with_instance_columns(frame.assign(bag=source.bags.ids[positions]), source, positions)
