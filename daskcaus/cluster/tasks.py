"""Turning jobs into ``dask.delayed`` tasks, and what runs inside each task."""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import dask
from dask.delayed import Delayed

from ..errors import ClusterError, DaskcausError
from .threads import single_threaded

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

_in_task: ContextVar[bool] = ContextVar("in_task", default=False)
_sending = threading.Lock()
# Dealing goes on where it stopped, so that stages which run together start on different workers.
_turns = count()


_DASK_TRIM_THRESHOLD = "65536"
# The options of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def digest_of_sources(package: Path) -> str:
    """It is the same for a checkout and for its wheel, whatever their line ends."""
    sources = sorted(path.read_bytes().replace(b"\r", b"") for path in package.rglob("*.py"))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


# The client, the scheduler and every worker must share it. Many commits have one version.
BUILD = f"{version('daskcaus')}+{digest_of_sources(Path(__file__).parents[1])}"


def inside_task() -> bool:
    """Whether this code already runs in a task, where waiting for more tasks could deadlock."""
    if _in_task.get():
        return True
    worker = sys.modules.get("distributed.worker")
    return worker is not None and hasattr(worker.thread_state, "execution_state")


def current_client() -> Client | None:
    """The client that work goes to, or None when it stays in this process."""
    if "distributed" not in sys.modules or inside_task():
        return None
    from distributed import Client

    try:
        return Client.current()
    except ValueError:
        return None


def forget_closed_clients() -> None:
    """Clients that close out of order leave Dask's configuration asking for one, so that nothing computes."""
    is_asked_for = dask.config.get("scheduler", None) == "dask.distributed"
    if is_asked_for and not inside_task() and current_client() is None:
        dask.config.set(scheduler=None)


def _send(client: Client, tasks: list[Delayed]) -> list[Future]:
    # Data held in memory travels in the graph on purpose. The lock keeps the global setting's undo in order.
    with _sending, dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return client.compute(tasks, optimize_graph=False)


class _Opaque:
    """Hides a value from Dask, which would search it for collections and copy its containers."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


class Shared(Generic[T]):
    """A value that many jobs use. See `share`."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._future: Future | None = None

    def as_argument(self, client: Client | None) -> Future | Delayed:
        """What stands for the value in a delayed call that runs on `client`, or on threads."""
        if client and self._future and self._future.client is client and not self._future.cancelled():
            return self._future
        # A tuple key is a task group of its own. The scheduler spreads only the users of small groups.
        task = dask.delayed(_Opaque(self._value), pure=False)(dask_key_name=(f"shared-{uuid.uuid4().hex}", 0))
        if client is None:
            return task
        # Scattered data dies with its worker. A task's result is made again from the scheduler's copy.
        (self._future,) = _send(client, [task])
        return self._future

    def __reduce__(self) -> NoReturn:
        raise TypeError("A shared value must be an argument of the job, or in a list that is one.")


class Kept(Shared[T]):
    """A result that stays on the cluster that made it. See `keep`."""

    _future: Future

    def __init__(self, future: Future) -> None:
        self._future = future

    def as_argument(self, client: Client | None) -> Future:
        if self._future.client is not client:
            raise ClusterError("The cluster changed during the call. Keep one connection open until it ends.")
        return self._future


def share(value: T) -> Shared[T]:
    """Wrap a large value so that it travels to the cluster once, however many jobs and fan-outs use it.

    Pass the handle as one of a job's arguments, or in a list that is one; the function receives the value,
    and must not change it. The cluster forgets the value when the handle is dropped.
    """
    return Shared(value)


@dataclass
class _Refusal:
    """An error for the user, carried back as a result so that the worker logs no traceback."""

    error: DaskcausError


def unwrap(result: Any) -> Any:
    """Give a task's result, or raise the error that it carried."""
    if isinstance(result, _Refusal):
        raise result.error
    return result


class _Call:
    """One job, hidden from Dask. Its shared arguments arrive, in order, as the task's dependencies."""

    def __init__(self, function: Callable[..., Any], job: Sequence[Any]) -> None:
        self.function, self.client_version = function, BUILD
        self.arguments = _replace(job, Shared, lambda _: _Slot())

    def __call__(self, *shared_values: Any) -> Any:
        keep_freed_memory()
        token = _in_task.set(True)
        try:
            if self.client_version != BUILD:
                raise ClusterError(
                    f"A worker joined with daskcaus {BUILD}, but this process has {self.client_version}. "
                    "Install the same commit everywhere."
                )
            values = map(unwrap, shared_values)
            arguments = _replace(self.arguments, _Slot, lambda _: next(values))
            with single_threaded():
                return self.function(*arguments)
        except DaskcausError as error:
            return _Refusal(error)
        finally:
            _in_task.reset(token)


class _Slot:
    """Marks where one of a task's dependencies goes among its arguments."""


def _replace(arguments: Sequence[Any], kind: type, by: Callable[[Any], Any]) -> list[Any]:
    """Replace each argument of a kind, and each item of that kind in an argument that is a list or tuple."""

    def replaced(argument: Any) -> Any:
        if type(argument) in (list, tuple) and any(isinstance(item, kind) for item in argument):
            return type(argument)(by(item) if isinstance(item, kind) else item for item in argument)
        return by(argument) if isinstance(argument, kind) else argument

    return [replaced(argument) for argument in arguments]


def _handles_in(job: Sequence[Any]) -> list[Shared[Any]]:
    handles: list[Shared[Any]] = []
    _replace(job, Shared, handles.append)
    return handles


def delayed_call(
    function: Callable[..., Any], job: Sequence[Any], stage: str, client: Client | None
) -> Delayed:
    """The task ``function(*job)``, for `client` or for threads."""
    inputs = [handle.as_argument(client) for handle in _handles_in(job)]
    call = dask.delayed(_Call(function, job), pure=False)
    return call(*inputs, dask_key_name=f"{stage}-{uuid.uuid4().hex}")


def submit_jobs(
    client: Client, function: Callable[..., Any], jobs: Sequence[Sequence[Any]], stage: str, *, deal: bool
) -> list[Future]:
    """Submit a task for each job, and give their futures in the same order.

    The scheduler spreads a stage over the workers only if it has over two tasks per thread. A smaller one
    piles up where its shared values lie. With `deal`, such a stage's tasks prefer the workers in turn.
    """
    threads = client.nthreads() if deal else {}
    # Every worker's first thread, then every worker's second, and so on.
    slots = [
        worker for _, worker in sorted((turn, each) for each in threads for turn in range(threads[each]))
    ]
    tasks = []
    users = Counter(handle for job in jobs for handle in set(_handles_in(job)))
    for job in jobs:
        # The only user of a kept result should go to where that is.
        travels = [type(handle) is Shared or users[handle] > 1 for handle in _handles_in(job)]
        is_dealt = len(jobs) <= 2 * len(slots) and bool(travels) and all(travels)
        worker = slots[next(_turns) % len(slots)] if is_dealt else None
        with dask.annotate(workers=[worker], allow_other_workers=True) if is_dealt else nullcontext():
            tasks.append(delayed_call(function, job, stage, client))
    return _send(client, tasks)


@cache
def keep_freed_memory() -> None:
    """Let glibc reuse freed arrays, as it does outside Dask.

    Dask starts workers with MALLOC_TRIM_THRESHOLD_=65536, under which every array past 128 kB is mapped
    afresh and faulted in page by page. Doing this from a task reaches workers that we did not start.
    """
    if sys.platform == "linux" and os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_TRIM_THRESHOLD:
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            # The values at which glibc's own adaptive thresholds stop growing.
            mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
            mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
