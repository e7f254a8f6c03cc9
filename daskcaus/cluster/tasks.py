"""Turning jobs into delayed tasks, and what runs inside each task."""

from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import dask
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from ..errors import ClusterError, DaskcausError
from .allocator import keep_freed_memory
from .threads import single_threaded
from .version import VERSION

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

_in_task: ContextVar[bool] = ContextVar("in_task", default=False)
_sending = threading.Lock()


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


def send(client: Client, graph: dict[str, Task]) -> list[Future]:
    """Submit every task of a graph, in order."""
    # Data held in memory travels in the graph on purpose. The lock keeps the global setting's undo in order.
    with _sending, dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return client.get(graph, list(graph), sync=False)


@dataclass(eq=False, repr=False)
class _Constant:
    """Hides a value from Dask, which would search it for keys and collections."""

    value: Any

    def __call__(self) -> Any:
        return self.value


class Shared(Generic[T]):
    """A value that many jobs use. See `share`."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._future: Future | None = None

    def _on(self, client: Client) -> Future:
        if self._future is None or self._future.client is not client or self._future.cancelled():
            # Scattered data dies with its worker. A task's result is made again from the scheduler's copy.
            key = f"shared-{uuid.uuid4().hex}"
            (self._future,) = send(client, {key: Task(key, _Constant(self.value))})
        return self._future

    def __reduce__(self) -> NoReturn:
        raise TypeError("A shared value must be an argument of the job itself, not part of another argument.")


def share(value: T) -> Shared[T]:
    """Wrap a large value so that it travels to the cluster once, however many jobs and fan-outs use it.

    Pass the handle as one of a job's arguments; the function receives the value, and must not change it.
    The cluster forgets the value when the handle is dropped.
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


@dataclass(eq=False, repr=False)
class _Call:
    """One job. Its shared arguments arrive as the task's dependencies."""

    function: Callable[..., Any]
    arguments: list[Any]
    shared_places: list[int]
    client_version: str

    def __call__(self, *shared_values: Any) -> Any:
        arguments = list(self.arguments)
        for place, value in zip(self.shared_places, shared_values, strict=True):
            arguments[place] = value
        keep_freed_memory()
        token = _in_task.set(True)
        try:
            if self.client_version != VERSION:
                raise ClusterError(
                    f"A worker joined with daskcaus {VERSION}, but this process has {self.client_version}. "
                    "Install the same version everywhere."
                )
            with single_threaded():
                return self.function(*arguments)
        except DaskcausError as error:
            return _Refusal(error)
        finally:
            _in_task.reset(token)


def delay(function: Callable[..., Any], job: Sequence[Any], stage: str, client: Client | None) -> Delayed:
    """Make the delayed task ``function(*job)``, without the search and hashing of ``dask.delayed``."""
    arguments, places, references = list(job), [], []
    for place, argument in enumerate(job):
        if isinstance(argument, Shared) and client is None:
            arguments[place] = argument.value
        elif isinstance(argument, Shared) and client is not None:
            arguments[place] = None
            places.append(place)
            references.append(TaskRef(argument._on(client).key))
    key = f"{stage}-{uuid.uuid4().hex}"
    call = _Call(function, arguments, places, VERSION)
    # As producers, tasks go to whichever worker is free, instead of piling up where a shared value lies.
    return Delayed(key, {key: Task(key, call, *references, _data_producer=True)})
