"""A model's results as DataFrames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import view_of
from ..bags.blocks import Runs, offsets_of
from . import passes
from .classify.predictor import Predictor
from .effects.verdicts import NO_COMPANION, Findings
from .passes import AlignedBags

_VERDICTS = ["cause", "undecided", "bystander", "pruned"]


def candidates(findings: Findings, labels: list[str], **extra: NDArray) -> pd.DataFrame:
    """By label, then verdict, then strength."""
    frame = pd.DataFrame({name: column for name, column in vars(findings).items() if name != "members"})
    frame = frame[
        ["label", "prototype", "group", "effect", "p_value", "verdict", "effect_error", "insertion_effect"]
    ].assign(
        label=pd.Index(labels)[findings.label],
        verdict=frame["verdict"].astype(str),
        companion=frame["companion"].astype("Int64").mask(frame["companion"] == NO_COMPANION),
        members=pd.Series([tuple(np.flatnonzero(row).tolist()) for row in findings.members], dtype=object),
        **extra,
    )
    verdicts = pd.Index(_VERDICTS).get_indexer(frame["verdict"])
    order = np.lexsort((findings.p_value, findings.group, -np.abs(findings.effect), verdicts, findings.label))
    return frame.iloc[order].reset_index(drop=True)


def causes(candidates: pd.DataFrame) -> pd.DataFrame:
    named = candidates[candidates["verdict"] == "cause"]
    return named.drop(columns=["verdict", "companion"]).reset_index(drop=True)


def _with_instance_columns(frame: pd.DataFrame, source: AlignedBags, bag_positions: NDArray) -> pd.DataFrame:
    columns = view_of(source.bags).instance_columns(bag_positions, frame["position"].to_numpy())
    clashing = {name: f"{name}_of_instance" for name in columns if name in frame}
    return frame.join(columns.rename(columns=clashing)) if columns.shape[1] else frame


def key_instances(source: AlignedBags, predictor: Predictor, labels: list[str], top: int) -> pd.DataFrame:
    """By bag, then label, then rank."""
    n_labels, parts = len(labels), []
    for positions, keys in source.each_block(passes.key_instances, predictor, top, stage="key-instances"):
        columns = {
            "bag": np.repeat(positions[keys.bag], n_labels),
            "label": np.tile(np.arange(n_labels), len(keys.bag)),
            "rank": np.repeat(keys.rank + 1, n_labels),
            "position": keys.position.ravel().astype(np.int64),
            "score": keys.score.ravel().astype(np.float64),
            "probability": keys.probabilities[keys.bag].ravel(),
            "prototype": keys.prototype.ravel().astype(np.int64),
        }
        parts.append(pd.DataFrame(columns))
    frame = pd.concat(parts).sort_values(["bag", "label", "rank"], ignore_index=True)
    at = frame["bag"].to_numpy()
    frame = frame.assign(bag=source.bags.ids[at], label=pd.Index(labels)[frame["label"].to_numpy()])
    return _with_instance_columns(frame, source, at)


def predictions(source: AlignedBags, predictor: Predictor, labels: list[str]) -> Iterator[pd.DataFrame]:
    """Block by block, a row per bag with each label's probability, decision and key instance."""
    for positions, keys in source.each_block(passes.key_instances, predictor, 1, stage="predict"):
        columns = {"bag": source.bags.ids[positions]}
        for place, label in enumerate(labels):
            chances, key = keys.probabilities[:, place], pd.Series(keys.position[:, place], keys.bag, "Int64")
            columns[f"{label}_probability"] = chances.round(6)
            columns[f"{label}_decision"] = (chances > predictor.thresholds[place]).astype(np.int8)
            columns[f"{label}_key_instance"] = key.reindex(range(len(positions))).array
        yield pd.DataFrame(columns)


def instance_scores(source: AlignedBags, predictor: Predictor, labels: list[str]) -> pd.DataFrame:
    sizes = source.bags.sizes
    starts = offsets_of(sizes)[:-1]
    scores = np.empty((sizes.sum(), len(labels)), np.float32)
    for at, rows in source.each_block(passes.instance_scores, predictor, stage="instance-scores"):
        scores[Runs(starts[at], sizes[at]).indices()] = rows
    places = np.arange(len(scores)) - np.repeat(starts, sizes)
    index = pd.MultiIndex.from_arrays([source.bags.ids.repeat(sizes), places], names=["bag", "position"])
    return pd.DataFrame(scores, index, labels, copy=False)


def exemplars(source: AlignedBags, predictor: Predictor, prototype: int, n: int) -> pd.DataFrame:
    found = source.each_block(passes.nearest_instances, predictor.prototypes, prototype, n, stage="exemplars")
    parts = [
        pd.DataFrame({"bag": at[bags], "position": places, "distance": distances})
        for at, (bags, places, distances) in found
    ]
    frame = pd.concat(parts).sort_values(["distance", "bag", "position"], ignore_index=True).head(n)
    positions = frame["bag"].to_numpy()
    return _with_instance_columns(frame.assign(bag=source.bags.ids[positions]), source, positions)
