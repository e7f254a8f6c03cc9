"""A cluster of processes on this machine, reachable from it alone."""

import logging
import multiprocessing.resource_tracker
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from ..errors import ClusterError

_LEAST_MEMORY_PER_WORKER = 2**30
_GUARD = (
    "Each worker imports the main script again, so a script must call connect() under "
    '`if __name__ == "__main__":`.'
)


@contextmanager
def start_local(
    workers: int | None, memory_limit: int | None, options: dict[str, Any]
) -> Iterator[LocalCluster]:
    """Start single-threaded workers: by default one per core, sharing the machine's memory equally."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise SystemExit(_GUARD)
    workers = workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _LEAST_MEMORY_PER_WORKER))
    settings = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "memory_limit": memory_limit or MEMORY_LIMIT // workers,
        "host": "127.0.0.1",
        # Without processes, Dask would choose a protocol that takes no host.
        "protocol": "tls://" if Security().require_encryption or options.get("security") else "tcp://",
        # Failures reach the caller as errors, while a heartbeat cut short by closing would log a traceback.
        "silence_logs": logging.CRITICAL,
        **options,
    }
    dashboard = settings.pop("dashboard_address", None)
    # Even with no dashboard the scheduler serves HTTP, and warns if its usual port is taken.
    address = str(dashboard or ":0")
    settings["dashboard_address"] = f"127.0.0.1{address}" if address.startswith(":") else address
    settings["scheduler_kwargs"] = {"dashboard": bool(dashboard), **options.get("scheduler_kwargs", {})}
    # The sampling profiler serves only the dashboard, and takes the GIL a hundred times a second.
    config = {
        "distributed.worker.profile.enabled": bool(dashboard),
        # Dask limits the other libraries' threads, but not those of Accelerate on macOS.
        "distributed.nanny.pre-spawn-environ.VECLIB_MAXIMUM_THREADS": 1,
    }
    with ExitStack() as running:
        try:
            with dask.config.set(config), _interrupts_held():
                cluster = running.enter_context(LocalCluster(**settings))
        except (RuntimeError, OSError) as error:
            raise ClusterError(f"The local workers did not start ({error}). {_GUARD}") from error
        yield cluster


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put Ctrl-C off until the block ends, and keep it for good from the processes that it starts.

    Terminals and Jupyter signal the whole process group. The client alone should decide what stops.
    """
    if sys.platform == "win32":
        yield
        return
    multiprocessing.resource_tracker.ensure_running()  # Its start would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
