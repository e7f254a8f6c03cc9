"""The options that every command that computes shares."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click

Command = Callable[..., None]


@dataclass(frozen=True)
class Cluster:
    """Where the user asked a command to compute."""

    scheduler: str | None
    workers: int | None
    memory_limit: str | None
    timeout: float | None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Start or join the cluster for the length of a ``with`` block."""
        if self.workers == 0:
            yield
            return
        from ..cluster.connection import connect

        with connect(
            self.scheduler, workers=self.workers, memory_limit=self.memory_limit, timeout=self.timeout
        ):
            yield


_OPTIONS = [
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        show_default=True,
        metavar="N",
        help="One seed gives one answer, whatever the workers.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Join this Dask scheduler instead of starting workers."
    ),
    click.option(
        "--workers",
        type=click.IntRange(min=0),
        metavar="N",
        help="Local worker processes; 0 computes on this process's threads.  [default: one per core]",
    ),
    click.option(
        "--memory-limit", metavar="SIZE", help="Per local worker, such as 4GB.  [default: an equal share]"
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="How long to wait for the scheduler, and for a first worker.  [default: 10 and 300]",
    ),
    click.option(
        "--progress/--no-progress",
        default=None,
        help="Progress bars on standard error.  [default: on a terminal]",
    ),
]


def compute_options(command: Command) -> Command:
    """Add the shared options to a command, which receives them as ``seed: int`` and ``cluster: Cluster``.

    Nothing starts before ``with cluster():``, so that a command can refuse bad input first.
    """

    @functools.wraps(command)
    def with_cluster(
        scheduler: str | None,
        workers: int | None,
        memory_limit: str | None,
        timeout: float | None,
        progress: bool | None,
        **arguments: Any,
    ) -> None:
        if scheduler is not None and (workers is not None or memory_limit is not None):
            raise click.UsageError(
                "--workers and --memory-limit size a local cluster; drop them or --scheduler."
            )
        import dask

        with dask.config.set({} if progress is None else {"daskcaus.progress": progress}):
            command(cluster=Cluster(scheduler, workers, memory_limit, timeout), **arguments)

    for option in reversed(_OPTIONS):
        with_cluster = option(with_cluster)
    return with_cluster


def collect_options(
    command: Command, options: dict[str, dict[str, Any]], name: str, pack: Callable[..., Any]
) -> Command:
    """Add options to a command, which receives ``pack(those that were given)`` as its argument `name`."""

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> None:
        values = {key: arguments.pop(key) for key in (spec.partition("/")[0] for spec in options)}
        given = {key: value for key, value in values.items() if value not in (None, ())}
        command(**arguments, **{name: pack(given)})

    for spec, details in reversed(options.items()):
        with_settings = click.option(f"--{spec.replace('_', '-')}", **details)(with_settings)
    return with_settings
