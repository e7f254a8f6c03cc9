"""How options are declared and grouped, and those of every command that computes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..bags import Bags

Command = Callable[..., None]
COUNT = click.IntRange(min=1)
SECONDS = click.FloatRange(min=0, min_open=True)

# A fit of fewer values takes seconds, and so does each worker to start and import what it needs.
_FEWEST_VALUES_FOR_WORKERS = 1_000_000


class Option:
    """A decorator that adds an option, which is written as --help shows it: ``-o --output FILE``.

    One that has neither a word for its value nor a type is a flag.
    """

    def __init__(
        self, usage: str, help: str | None = None, *, name: str | None = None, **details: Any
    ) -> None:
        flags = [word for word in usage.split() if word.startswith("-")]
        self.name = name or flags[-1].partition("/")[0].removeprefix("--").replace("-", "_")
        if not usage.endswith(flags[-1]):
            details["metavar"] = usage.split()[-1]
        elif "type" not in details:
            details["is_flag"] = True
        show_default = details.get("default") is not None
        self._add = click.option(*flags, self.name, help=help, show_default=show_default, **details)

    def __call__(self, command: Command) -> Command:
        return self._add(command)


def repeatable(usage: str, help: str, **details: Any) -> Option:
    return Option(usage, f"{help} May be repeated.", multiple=True, **details)


def option_group(
    name: str, options: Sequence[Option], pack: Callable[..., Any] = dict
) -> Callable[[Command], Command]:
    """A decorator for a command, which receives ``pack(**the options given)`` as its argument `name`."""

    def add_options(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**arguments: Any) -> None:
            values = {option.name: arguments.pop(option.name) for option in options}
            given = {key: value for key, value in values.items() if value not in (None, ())}
            command(**arguments, **{name: pack(**given)})

        for option in reversed(options):
            option(with_settings)
        return with_settings

    return add_options


def auto_or(number: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: text if text == "auto" else number(text)


def values_in(bags: "Bags") -> int:
    """The size of a job on these bags: a fit computes with each instance's features and its labels."""
    from ..bags import view_of

    return bags.n_instances * (bags.n_features + len(view_of(bags).label_names))


@dataclass(frozen=True)
class Cluster:
    """Where the user asked a command to compute."""

    scheduler: str | None = None
    workers: int | None = None
    memory_limit: str | None = None
    timeout: float | None = None

    @contextmanager
    def __call__(self, n_values: float = math.inf) -> Iterator[None]:
        """Start or join the cluster for a ``with`` block. A small job gets none, unless the user asked."""
        import dask

        is_asked_for = self != Cluster() or dask.config.get("scheduler-address", None)
        if self.workers == 0 or (n_values < _FEWEST_VALUES_FOR_WORKERS and not is_asked_for):
            yield
            return
        from ..cluster.connection import connect

        with connect(
            self.scheduler, workers=self.workers, memory_limit=self.memory_limit, timeout=self.timeout
        ):
            yield


_SEED = Option(
    "--seed N",
    "One seed gives one answer, whatever the workers.",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
)
_CLUSTER = [
    Option("--scheduler ADDRESS", "Join this Dask scheduler instead of starting workers."),
    Option(
        "--workers N",
        "Local worker processes; 0 computes on this process's threads.  "
        "[default: one per core, or 0 for a few bags]",
        type=click.IntRange(min=0),
    ),
    Option("--memory-limit SIZE", "Per local worker, such as 4GB.  [default: an equal share]"),
    Option(
        "--timeout SECONDS",
        "How long to wait for the scheduler, and for a first worker.  [default: 10 and 300]",
        type=SECONDS,
    ),
    Option(
        "--progress/--no-progress", "Progress bars on standard error.  [default: on a terminal]", default=None
    ),
]


def compute_options(command: Command) -> Command:
    """Add the shared options to a command, which receives them as ``seed: int`` and ``cluster: Cluster``.

    Nothing starts before ``with cluster():``, so that a command can refuse bad input first.
    """

    @functools.wraps(command)
    def with_cluster(where: dict[str, Any], **arguments: Any) -> None:
        progress = where.pop("progress", None)
        if "scheduler" in where and ("workers" in where or "memory_limit" in where):
            raise click.UsageError(
                "--workers and --memory-limit size a local cluster; drop them or --scheduler."
            )
        import dask

        with dask.config.set({} if progress is None else {"daskcaus.progress": progress}):
            command(cluster=Cluster(**where), **arguments)

    return _SEED(option_group("where", _CLUSTER)(with_cluster))
