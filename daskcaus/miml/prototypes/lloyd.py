"""dask-ml's k-means steps over every chunk of a collection."""

import itertools
import sys
import uuid
from collections.abc import Sequence
from functools import partial

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from daskcaus.bags import Block
from daskcaus.cluster import tracked

from .scaling import Scaler

# The start is already a k-means of a sample, and each step reads the whole collection.
_STEPS = 2
_FEWEST_CHUNKS = 4


def _read_scaled(block: Block, start: int, stop: int, scaler: Scaler) -> NDArray:
    return scaler(block.read(start, stop))


def _scaled_instances(blocks: Sequence[Block], scaler: Scaler) -> da.Array:
    """A small collection is cut further, by its shape alone, so that several workers share each step."""
    n_cuts = -(-_FEWEST_CHUNKS // len(blocks))
    spans = [
        (block, start, stop)
        for block in blocks
        for start, stop in itertools.pairwise(np.linspace(0, block.offsets[-1], n_cuts + 1).astype(int))
        if stop > start
    ]
    name = f"kmeans-instances-{uuid.uuid4().hex}"
    graph = {(name, i, 0): (partial(_read_scaled, *span, scaler),) for i, span in enumerate(spans)}
    chunks = (tuple(int(stop - start) for _, start, stop in spans), (len(scaler.centre),))
    return da.Array(graph, name, chunks, dtype=np.float32)


def settle_centres(blocks: Sequence[Block], scaler: Scaler, start: NDArray) -> NDArray:
    """Move the centres to the means of their cells in the whole collection."""
    from dask_ml.cluster import KMeans

    # Bags held in memory travel in the graph on purpose.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize})
    with tracked("k-means", 1) as advance, quiet:
        # Only the centres are kept: dask-ml's inertia is wrong, and its model holds on to the data.
        kmeans = KMeans(len(start), init=start, max_iter=_STEPS, tol=0, random_state=0)
        centres = kmeans.fit(_scaled_instances(blocks, scaler)).cluster_centers_
        advance()
    # dask-ml sends the centre of an empty cluster to the origin.
    return np.where(centres.any(axis=1, keepdims=True), centres, start).astype(np.float32)
