"""Turning jobs into Dask tasks, and what runs inside each task."""

from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import dask
from dask.task_spec import DataNode, Task, TaskRef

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


def forget_closed_clients() -> None:
    """Clients that close out of order leave Dask's configuration asking for one, so that nothing computes."""
    is_asked_for = dask.config.get("scheduler", None) == "dask.distributed"
    if is_asked_for and not inside_task() and current_client() is None:
        dask.config.set(scheduler=None)


def send(client: Client, tasks: Sequence[Task]) -> list[Future]:
    """Submit tasks, and give their futures in the same order."""
    graph = {task.key: task for task in tasks}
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
        self._value = value
        self._future: Future | None = None

    def _on(self, client: Client | None) -> TaskRef | DataNode:
        """What stands for the value in a graph that runs on `client`, or on threads."""
        if client is None:
            return DataNode(None, self._value)
        if self._future is None or self._future.client is not client or self._future.cancelled():
            # Scattered data dies with its worker. A task's result is made again from the scheduler's copy.
            key = f"shared-{uuid.uuid4().hex}"
            (self._future,) = send(client, [Task(key, _Constant(self._value))])
        return self._future

    def __reduce__(self) -> NoReturn:
        raise TypeError("A shared value must be an argument of the job, or in a list that is one.")


class Kept(Shared[T]):
    """A result that stays on the cluster that made it. See `keep`."""

    _future: Future

    def __init__(self, future: Future) -> None:
        self._future = future

    def _on(self, client: Client | None) -> Future:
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


@dataclass(eq=False, repr=False)
class _Call:
    """One job. Its shared arguments arrive as the task's dependencies."""

    function: Callable[..., Any]
    arguments: list[Any]
    client_version: str

    def __call__(self, *shared_values: Any) -> Any:
        keep_freed_memory()
        token = _in_task.set(True)
        try:
            if self.client_version != VERSION:
                raise ClusterError(
                    f"A worker joined with daskcaus {VERSION}, but this process has {self.client_version}. "
                    "Install the same version everywhere."
                )
            arguments = _replace(self.arguments, _Slot, lambda slot: unwrap(shared_values[slot.place]))
            with single_threaded():
                return self.function(*arguments)
        except DaskcausError as error:
            return _Refusal(error)
        finally:
            _in_task.reset(token)


@dataclass
class _Slot:
    """Marks where one of a task's dependencies goes among its arguments."""

    place: int


def _replace(arguments: Sequence[Any], kind: type, by: Callable[[Any], Any]) -> list[Any]:
    """Replace each argument of a kind, and each item of that kind in an argument that is a list or tuple."""

    def replaced(argument: Any) -> Any:
        if type(argument) in (list, tuple) and any(isinstance(item, kind) for item in argument):
            return type(argument)(by(item) if isinstance(item, kind) else item for item in argument)
        return by(argument) if isinstance(argument, kind) else argument

    return [replaced(argument) for argument in arguments]


def make_task(function: Callable[..., Any], job: Sequence[Any], stage: str, client: Client | None) -> Task:
    """Make the task ``function(*job)``, without the search and hashing of ``dask.delayed``."""
    handles: list[Shared[Any]] = []

    def slot_for(handle: Shared[Any]) -> _Slot:
        handles.append(handle)
        return _Slot(len(handles) - 1)

    call = _Call(function, _replace(job, Shared, slot_for), VERSION)
    nodes = [handle._on(client) for handle in handles]
    inputs = [TaskRef(node.key) if isinstance(node, TaskRef) else node for node in nodes]
    # A producer goes to whichever worker is free, instead of piling up where a shared value lies.
    # The user of a kept result goes to where that is.
    anywhere = not any(isinstance(handle, Kept) for handle in handles)
    return Task(f"{stage}-{uuid.uuid4().hex}", call, *inputs, _data_producer=anywhere)
