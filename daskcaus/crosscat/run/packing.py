"""Chains as plain arrays, for checkpoints and saved models. The arrays' names are the file format."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..sampler.state import State
from .chains import Chain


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
        "past_gains": np.array(
            [(chain.number, *entry) for chain in started for entry in chain.past_gains.items()], float
        ).reshape(-1, 3),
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
    for number, sweep, gain in np.asarray(arrays.get("past_gains", [])).tolist():  # Format 1 has none.
        chains[int(number)].past_gains[int(sweep)] = gain
    return chains
