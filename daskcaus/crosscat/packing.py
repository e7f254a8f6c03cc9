"""Chains and tables as plain arrays, for models and checkpoints."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .chains import Chain
from .model import State


def pack_chains(chains: list[Chain]) -> dict[str, NDArray]:
    """Ragged parts are concatenated. Each started chain's samples are followed by its present state."""
    started = [chain for chain in chains if chain.state is not None]
    states = [state for chain in started for state in [*chain.samples.values(), chain.state] if state]
    views = [views for chain in started for views in chain.views.values()]
    return {
        "chain_lengths": np.array(
            [(chain.n_sweeps, len(chain.views), len(chain.samples)) for chain in chains]
        ),
        "log_scores": np.concatenate([chain.log_scores for chain in started]),
        "gains": np.array([chain.gains for chain in started]),
        "trace_sweeps": np.array([sweep for chain in started for sweep in chain.views], np.int64),
        "trace_views": np.array(views, np.int16).reshape(len(views), len(states[0].views)),
        "sweeps": np.array([sweep for chain in started for sweep in [*chain.samples, chain.n_sweeps]]),
        "views": np.array([state.views for state in states]),
        "clusters": np.concatenate([state.clusters for state in states]),
        "row_alphas": np.concatenate([state.row_alphas for state in states]),
        "column_alphas": np.array([state.column_alpha for state in states]),
        "hypers": np.array([state.hypers for state in states]),
    }


def unpack_chains(arrays: Mapping[str, NDArray]) -> list[Chain]:
    cuts = np.cumsum(arrays["views"].max(axis=1) + 1)[:-1]
    by_view = np.split(arrays["clusters"], cuts), np.split(arrays["row_alphas"], cuts)
    states = map(State, arrays["views"], *by_view, arrays["column_alphas"].tolist(), arrays["hypers"])
    samples = zip(arrays["sweeps"].tolist(), states, strict=True)
    views = zip(arrays["trace_sweeps"].tolist(), arrays["trace_views"], strict=True)
    scores, gains, chains = iter(arrays["log_scores"].tolist()), iter(arrays["gains"]), []
    for number, (n_sweeps, n_views, n_samples) in enumerate(arrays["chain_lengths"]):
        chains.append(chain := Chain(number))
        if n_sweeps:
            chain.log_scores = [next(scores) for _ in range(n_sweeps)]
            chain.views = dict(next(views) for _ in range(n_views))
            chain.samples = dict(next(samples) for _ in range(n_samples))
            chain.state, chain.gains = next(samples)[1], next(gains)
    return chains


def pack_frame(frame: pd.DataFrame) -> NDArray:
    """The bytes of a Parquet file, which keeps every column's type and the index. The names go elsewhere."""
    frame = frame.set_axis([f"column {place}" for place in range(frame.shape[1])], axis=1)
    if frame.index.nlevels == 1 and frame.index.inferred_type.startswith("mixed"):
        frame = frame.set_axis(frame.index.map(str))
    file = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(frame), file)
    return np.frombuffer(file.getvalue(), np.uint8)


def unpack_frame(data: NDArray, names: list[str | int]) -> pd.DataFrame:
    return pq.read_table(pa.BufferReader(data.tobytes())).to_pandas().set_axis(names, axis=1)
