"""Calls in the background: `submit` leaves a notebook free, and `together` overlaps a fit's stages."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import nullcontext, suppress
from typing import Any, Generic, TypeVar

from ..errors import InputError
from .checks import POLL_SECONDS
from .progress import Progress, Watcher, stop_if_cancelled, watcher
from .tasks import current_client

T = TypeVar("T")
U = TypeVar("U")


class Job(Generic[T]):
    """A call running in the background. Made by `submit`."""

    def __init__(self, name: str, call: Callable[[], T], caller: Watcher | None = None) -> None:
        self._name = name
        self._client = current_client()
        self._watcher = Watcher(
            Progress("starting", 0, None, "cluster" if self._client else "threads"), caller
        )
        self._outcome: Future[T] = Future()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run, call), name=name, daemon=True).start()

    def _run(self, call: Callable[[], T]) -> None:
        watcher.set(self._watcher)
        try:
            # The job stays on its own cluster, even if the notebook connects to another meanwhile.
            with self._client.as_current() if self._client else nullcontext():
                result = call()
            stop_if_cancelled()
        except BaseException as error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(result)

    @property
    def status(self) -> str:
        """One of "running", "cancelling", "finished", "cancelled" and "failed"."""
        if not self.done():
            return "cancelling" if self._watcher.cancelled.is_set() else "running"
        if (error := self._outcome.exception()) is None:
            return "finished"
        return "cancelled" if isinstance(error, CancelledError) else "failed"

    def done(self) -> bool:
        """Whether the job has ended, in whichever way."""
        return self._outcome.done()

    def progress(self) -> Progress:
        """The latest stage: its name in ``stage``, and ``done`` of ``total`` tasks."""
        return self._watcher.latest

    def cancel(self) -> bool:
        """Drop the job's waiting tasks and start no more. Gives False if it had already ended."""
        if self.done():
            return False
        self._watcher.cancelled.set()
        return True

    def result(self, timeout: float | None = None) -> T:
        """Wait for the call's result, or raise its error.

        Raises ``concurrent.futures.CancelledError`` if the job was cancelled. After `timeout` seconds it
        raises TimeoutError; that, like an interrupt, leaves the job running.
        """
        try:
            self._outcome.exception(timeout)
        except TimeoutError:
            raise TimeoutError(f"The job is still running after {timeout:g} s: {self.progress()}.") from None
        return self._outcome.result()

    def __repr__(self) -> str:
        status = self.status
        if status == "failed":
            return f"<Job {self._name}: failed with {self._outcome.exception()!r}>"
        detail = "" if status == "finished" else f" at {self.progress()}"
        return f"<Job {self._name}: {status}{detail}>"


def submit(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Job[T]:
    """Start ``function(*args, **kwargs)`` in the background and return at once.

    The call is steered from a thread of this process, and its tasks go to the current cluster, so both must
    last until it ends. Leave its arguments alone meanwhile: ``model.fit`` fits that very model.

    Parameters
    ----------
    function : callable
        Such as ``model.fit``.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    Job
        With ``progress()``, ``cancel()``, ``result()``, ``done()`` and ``status``.

    Examples
    --------
    >>> import daskcaus as dc
    >>> job = dc.submit(dc.CrossCat(n_chains=2, n_iter=20).fit, dc.datasets.customer_table(100))
    >>> job.result().n_iter_
    [20, 20]
    """
    if not callable(function):
        raise InputError(
            f"submit needs a function, not a {type(function).__name__}. "
            "Write submit(model.fit, bags) rather than submit(model.fit(bags))."
        )
    name = getattr(function, "__qualname__", type(function).__name__)
    return Job(name, lambda: function(*args, **kwargs))


def together(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    """Make two calls that don't depend on each other. On a cluster, their tasks run at the same time.

    The bars of the `second` show once the `first` has ended. If that fails or is cancelled, so is the other.
    """
    if current_client() is None:
        return _in_turn(first, second)
    caller = watcher.get()
    job = Job("together", second, caller)
    try:
        result = first()
        while not job.done():
            job._watcher.draws = caller is None or caller.draws
            stop_if_cancelled()
            with suppress(TimeoutError):
                job.result(POLL_SECONDS)
        return result, job.result()
    finally:
        job.cancel()


def _in_turn(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    return first(), second()
