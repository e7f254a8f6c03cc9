"""dask-ml's k-means on a sample of instances that is spread over the workers."""

import numpy as np
from numpy.typing import NDArray

from ...cluster import Shared, as_dask_array, keep, watched
from ..ragged import Ragged
from .scaling import Scaler

# The start is well spread, and later steps move the centres by less than the sample's own noise.
_STEPS = 8
# The cut depends on the sample's shape alone, so that any number of workers sums in one order.
_N_CHUNKS = 4


def _scaled_chunk(sample: Ragged, chunk: int, scaler: Scaler) -> NDArray:
    return scaler(sample.instances[chunk::_N_CHUNKS])


def kmeans_centres(sample: Shared[Ragged], n_instances: int, scaler: Scaler, start: NDArray) -> NDArray:
    """The centres that Lloyd's algorithm reaches from `start`, in scaled units."""
    from dask_ml.cluster import KMeans

    places = range(min(_N_CHUNKS, n_instances))
    chunks = keep(_scaled_chunk, [(sample, chunk, scaler) for chunk in places], stage="k-means")
    shapes = [(len(range(chunk, n_instances, _N_CHUNKS)), start.shape[1]) for chunk in places]
    kmeans = KMeans(len(start), init=start, max_iter=_STEPS, tol=0, random_state=0)
    instances = as_dask_array(chunks, shapes, np.float32)
    # Only the centres are kept: dask-ml's inertia is wrong, and its model holds on to the data.
    centres = watched(lambda: kmeans.fit(instances).cluster_centers_, chunks, stage="k-means")
    # dask-ml sends the centre of an empty cluster to the origin.
    return np.where(centres.any(axis=1, keepdims=True), centres, start).astype(np.float32)
