"""dask-ml's k-means moves the prototypes: over the chunks of a pilot, and then over the collection's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...bags.blocks import block_rows
from ...cluster import Shared, as_dask_array, keep, share, watched
from ..blocks import ModelBlock, instances_of
from ..ragged import Ragged
from .scaling import Scaler

# The start is well spread, and later steps move the centres by less than the pilot's own noise.
_PILOT_STEPS = 8
# A step reads the whole store. The first takes that noise out of each cell's mean.
_COLLECTION_STEPS = 1
# The cuts depend on shapes alone, so that any number of workers sums in one order.
_PILOT_CHUNK_ROWS = 16_384


def centres_in_pilot(pilot: Shared[Ragged], n_instances: int, scaler: Scaler, start: NDArray) -> NDArray:
    """The centres that Lloyd's algorithm reaches from `start`, in scaled units."""
    size = min(_PILOT_CHUNK_ROWS, -(-n_instances // 2))
    firsts = range(0, n_instances, size)
    chunks = keep(_scaled, [(pilot, slice(at, at + size), scaler) for at in firsts], stage="k-means")
    lengths = [min(size, n_instances - at) for at in firsts]
    return _lloyd(np.asarray, [(chunk,) for chunk in chunks], lengths, chunks, start, _PILOT_STEPS)


def centres_in_collection(
    blocks: Sequence[ModelBlock], n_features: int, scaler: Scaler, start: NDArray
) -> NDArray:
    """The same over every instance. No chunk is kept, and the block of a huge bag is several."""
    shared = share(scaler)
    size = 2 * block_rows(n_features)
    jobs = []
    lengths = []
    for block in blocks:
        n_rows = int(block.stored.offsets[-1])
        for at in range(0, n_rows, size):
            # Weighted rows are repeated, so the last chunk may be longer than it is said to be.
            jobs.append((block, slice(at, at + size if at + size < n_rows else None), shared))
            lengths.append(min(size, n_rows - at))
    return _lloyd(_scaled_in_block, jobs, lengths, [shared], start, _COLLECTION_STEPS)


def _scaled(bags: Ragged, rows: slice, scaler: Scaler) -> NDArray:
    return scaler(bags.instances[rows])


def _scaled_in_block(block: ModelBlock, rows: slice, scaler: Scaler) -> NDArray:
    return _scaled(instances_of(block), rows, scaler)


def _lloyd(
    chunk_of: Callable[..., NDArray],
    jobs: Sequence[tuple[Any, ...]],
    lengths: list[int],
    inputs: Sequence[Shared[Any]],
    start: NDArray,
    n_steps: int,
) -> NDArray:
    # Its KMeans calls this, between one pass to check the values and another for an inertia that is wrong.
    from dask_ml.cluster.k_means import k_means

    shapes = [(length, start.shape[1]) for length in lengths]
    instances = as_dask_array(chunk_of, jobs, shapes, np.float32, stage="k-means")
    steps = {"init": start, "max_iter": n_steps, "tol": 0, "random_state": 0}
    centres = watched(lambda: k_means(instances, len(start), **steps)[1], inputs, stage="k-means")
    # dask-ml sends the centre of an empty cluster to the origin.
    return np.where(centres.any(axis=1, keepdims=True), centres, start).astype(np.float32)
