"""A cluster of processes on this machine, reachable from it alone."""

import logging
import multiprocessing
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster
from distributed.system import MEMORY_LIMIT

from ..errors import ClusterError

_LEAST_MEMORY_PER_WORKER = 2**30
_GUARD = (
    "Each worker imports the main script again, so a script must call connect() under "
    '`if __name__ == "__main__":`.'
)


def start_local(workers: int | None, memory_limit: int | None, options: dict[str, Any]) -> LocalCluster:
    """Start single-threaded workers: by default one per core, sharing the machine's memory equally."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise SystemExit(_GUARD)
    workers = workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _LEAST_MEMORY_PER_WORKER))
    settings = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "memory_limit": memory_limit or MEMORY_LIMIT // workers,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": logging.ERROR,
        **options,
    }
    if str(settings["dashboard_address"]).startswith(":"):
        settings["dashboard_address"] = f"127.0.0.1{settings['dashboard_address']}"
    # The sampling profiler serves only the dashboard, and takes the GIL a hundred times a second.
    profile = {"distributed.worker.profile.enabled": settings["dashboard_address"] is not None}
    try:
        with dask.config.set(profile):
            return LocalCluster(**settings)
    except (RuntimeError, OSError) as error:
        raise ClusterError(f"The local workers did not start ({error}). {_GUARD}") from error
