"""Starting or joining a cluster, and fanning plain functions out on it."""

from .checks import require_visible
from .fanout import batches_for_tasks, fan_out, fan_out_iter, n_slots, tracked
from .jobs import together
from .kept import as_dask_array, keep, watched
from .tasks import Shared, share
from .threads import single_threaded

__all__ = [
    "Shared",
    "as_dask_array",
    "batches_for_tasks",
    "fan_out",
    "fan_out_iter",
    "keep",
    "n_slots",
    "require_visible",
    "share",
    "single_threaded",
    "together",
    "tracked",
    "watched",
]
