"""Plainer errors for where the cluster, and not a task, is at fault."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..errors import ClusterError
from .progress import stop_if_cancelled

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def explaining_failures(client: Client, stage: str) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Workers died repeatedly while running '{stage}', most likely for lack of memory. "
            "Give each worker more (memory_limit, or --memory-limit), or run fewer of them."
        ) from error
    except Exception as error:
        stop_if_cancelled()
        # Dask wraps a failure to connect again in a plain OSError.
        is_cut_off = any(isinstance(each, CommClosedError) for each in (error, error.__cause__))
        if is_cut_off or isinstance(error, CancelledError) or client.status != "running":
            raise ClusterError(
                f"The connection to the scheduler was lost, or its tasks were cancelled, during '{stage}'. "
                "Connect again and repeat the call; with a checkpoint, a fit resumes where it stopped."
            ) from error
        raise
