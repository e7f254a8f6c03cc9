"""The command line: argument parsing and printing only."""

import atexit
import difflib
import gc
import io
import pkgutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..errors import DaskcausError, DaskcausWarning

# name: (the click command, as "module:attribute" within this package; its line in --help)
COMMANDS: dict[str, tuple[str, str]] = {
    # Listed in this order.
    "demo": ("demo:demo", "Find the causes in bags of digit images, and compare with the truth."),
    "ingest": ("bags:ingest", "Read files of bags into a store."),
    "info": ("bags:info", "Describe a store, a file of bags or a table, and warn of what looks wrong."),
    "fit": ("miml:fit", "Find which kinds of instance cause each label, and save the model."),
    "effects": ("miml:effects", "Print or write every label's and kind's effect and verdict."),
    "interactions": ("miml:interactions", "Print or write the pairs of kinds that act together."),
    "dose-response": ("miml:dose_response", "Print or write the outcome by one kind's amount."),
    "describe": ("kinds:describe", "Say what sets each kind of instance apart."),
    "name-kinds": ("kinds:name_kinds", "Give kinds names of your own in a saved model."),
    "assign": ("kinds:assign", "Write each instance's kind and scores."),
    "predict": ("predicting:predict", "Predict each bag's labels and key instances, or a column of a table."),
    "evaluate": ("predicting:evaluate", "Cross-validate the predictions."),
    "types": ("crosscat:types", "Say how each column of a table would be modelled."),
    "crosscat": ("crosscat:crosscat", "Find which columns of a table share a cause."),
    "update": ("crosscat:update", "Add, edit or remove rows and columns of a CrossCat model."),
    "impute": ("crosscat_queries:impute", "Fill in the blanks of a table."),
    "surprises": ("crosscat_queries:surprises", "List the cells of a table that look wrong."),
    "explain": ("crosscat_queries:explain", "Say which cells of a row moved a prediction."),
    "simulate": ("crosscat_queries:simulate", "Draw new rows like those of a table."),
    "second-opinion": ("miml:second_opinion", "Ask CrossCat whether each cause goes with its label."),
    "report": ("report:report", "Write a model's findings as one HTML page."),
}

_BAD_INPUT = 2
_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 50_000


def _say(kind: str, message: object) -> None:
    click.echo(f"{kind}: {' '.join(str(message).splitlines())}", err=True)


@contextmanager
def _tidying_on_termination() -> Iterator[None]:
    """Make SIGTERM, which SLURM and Kubernetes send, an ordinary exit that removes temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports make a million lasting objects. Python would search them for garbage often, and at exit."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class _Commands(click.Group):
    """Imports a command only when it is run, and turns what users can mend into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name][0]}")

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and (near := difflib.get_close_matches(args[0], COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows is cp1252, which lacks most letters.
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with warnings.catch_warnings(), _tidying_on_termination(), _collecting_seldom():
            warnings.simplefilter("default", DaskcausWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly when the reader of our output has gone.
            except (DaskcausError, OSError) as error:
                _say("Error", error)
                ctx.exit(_BAD_INPUT)
            except click.UsageError as error:
                _say("Error", f"{error.format_message()} See '{(error.ctx or ctx).command_path} --help'.")
                ctx.exit(_BAD_INPUT)
            except KeyboardInterrupt:
                click.echo("Interrupted.", err=True)
                ctx.exit(_INTERRUPTED)


@click.group("daskcaus", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="daskcaus", message="daskcaus %(version)s")
def main() -> None:
    """Causal discovery on Dask: MIMLcaus for bags of instances, CrossCat for messy tables."""
