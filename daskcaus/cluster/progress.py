"""Progress bars, and the link by which a background job is watched and cancelled."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Protocol

import dask
from tqdm import tqdm

_SECONDS_BEFORE_A_BAR = 0.3


@dataclass(frozen=True)
class Progress:
    """How far a stage has come: ``done`` of ``total`` tasks (None if unknown), ``on`` threads or cluster."""

    stage: str
    done: int
    total: int | None
    on: str

    def __str__(self) -> str:
        out_of = "" if self.total is None else f" of {self.total}"
        return f"{self.stage} ({self.on}): {self.done}{out_of}"


@dataclass
class Watcher:
    """What a background job and its handle share. A job that serves a call also reports to that call's."""

    latest: Progress
    caller: "Watcher | None" = None
    # A job of the user's would draw into whichever notebook cell happens to be running.
    draws: bool = False
    cancelled: threading.Event = field(default_factory=threading.Event)


class Advance(Protocol):
    def __call__(self, steps: int = 1) -> None: ...


watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def stop_if_cancelled() -> None:
    """Raise CancelledError if this code runs for a background job that has been cancelled."""
    if (watching := watcher.get()) and watching.cancelled.is_set():
        raise CancelledError("The job was cancelled.")


def _bars_wanted() -> bool:
    someone_looks = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return bool(dask.config.get("daskcaus.progress", someone_looks))


@contextmanager
def reporting(stage: str, total: int | None, on: str, *, quiet: bool = False) -> Iterator[Advance]:
    """Give a function that counts finished steps and raises if the job has been cancelled."""
    stop_if_cancelled()
    watching = watcher.get()
    progress = Progress(stage, 0, total, on)
    is_wanted = not quiet and _bars_wanted()
    bar = None

    def advance(steps: int = 1) -> None:
        nonlocal progress, bar
        progress = replace(progress, done=progress.done + steps)
        listener = watching
        while listener:
            listener.latest = progress
            listener = listener.caller
        if is_wanted and bar is None and (watching is None or watching.draws):
            title = f"{stage} ({on})"
            bar = tqdm(desc=title, total=total, unit="", leave=False, miniters=0, delay=_SECONDS_BEFORE_A_BAR)
        if bar is not None:
            bar.update(progress.done - bar.n)
        stop_if_cancelled()

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.close()
