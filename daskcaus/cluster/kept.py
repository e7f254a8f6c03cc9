"""Results that stay on the workers, for later tasks and for libraries that take Dask arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import dask

from .checks import POLL_SECONDS, WorkerWatch
from .fanout import fan_out, tracked
from .jobs import Job
from .tasks import Kept, Shared, current_client, delayed_call, share, submit_jobs, unwrap

if TYPE_CHECKING:
    import dask.array as da
    from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")


def keep(function: Callable[..., T], jobs: Iterable[Sequence[Any]], *, stage: str) -> list[Shared[T]]:
    """Like `fan_out`, but leave the results on the workers and give a handle to each, as `share` does.

    It returns once all are made. A result that is lost with its worker is made again, and one whose handle
    is dropped is forgotten.
    """
    if (client := current_client()) is None:
        return [share(result) for result in fan_out(function, jobs, stage=stage)]
    from .remote import Flight

    if not (jobs := list(jobs)):
        return []
    with tracked(stage, len(jobs)) as advance:
        futures = submit_jobs(client, function, jobs, stage, deal=True)
        handles: list[Shared[T]] = [Kept(future) for future in futures]
        # A trivial task behind each result brings back its error, if any, and nothing else.
        receipts = Flight(client, _ignore, "receipt", advance)
        try:
            list(receipts.run(((handle,) for handle in handles), lambda: len(handles)))
        except BaseException:
            for future in futures:  # A notebook keeps the traceback, and with it the tasks would run on.
                future.release()
            raise
    return handles


def watched(call: Callable[[], T], inputs: Sequence[Shared[Any]], *, stage: str) -> T:
    """Run a library's call that needs the `inputs`, and notice lost workers and cancellation meanwhile.

    The library waits for ever, so it does that on another thread. Cancelling its inputs ends its tasks.
    """
    with tracked(stage, 1) as advance:
        if (client := current_client()) is None:
            result = call()
        else:
            job, watch = Job(stage, call), WorkerWatch(client)
            try:
                while not job.done():
                    with suppress(TimeoutError):
                        job.result(POLL_SECONDS)
                    advance(0)
                    watch.keep()
            except BaseException:
                if client.status == "running":
                    client.cancel([handle.as_argument(client) for handle in inputs], force=True)
                raise
            result = job.result()
        advance()
    return result


def _ignore(result: object) -> None:
    pass


def as_dask_array(
    function: Callable[..., NDArray[Any]],
    jobs: Sequence[Sequence[Any]],
    shapes: Sequence[tuple[int, int]],
    dtype: DTypeLike,
    *,
    stage: str,
) -> da.Array:
    """An array whose chunks of rows are ``function(*job)``, as in `fan_out`. Each use makes them anew.

    Chunks with no rows are left out, since dask-ml fails on them. At least one must have rows.
    """
    import dask.array as da

    client = current_client()
    unwrapped = dask.delayed(unwrap, pure=False)
    chunks = [
        da.from_delayed(unwrapped(delayed_call(function, job, stage, client)), shape, dtype)
        for job, shape in zip(jobs, shapes, strict=True)
        if shape[0]
    ]
    return da.concatenate(chunks)
