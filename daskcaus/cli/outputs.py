"""What a command puts out: tables for the terminal, and files that never replace its input."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import Command, Option, option_group

if TYPE_CHECKING:
    import pandas as pd


def check_spares_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse an existing output that is an input or lies in an input's folder, even with --overwrite."""
    from ..storage.location import Location

    if output is None or not (target := Location(output)).exists():
        return
    for source in filter(None, inputs):
        written, read = PurePath(target.url), PurePath(Location(source).url)
        if written.is_relative_to(read) or (target.is_file() and read.is_relative_to(written)):  # an archive
            raise InputError(
                f"{output} is part of the input ({source}), so it is never replaced. Write elsewhere."
            )


@dataclass(frozen=True)
class TableOutput:
    """Where a command's table goes: to a file or, with none, to standard output."""

    output: str | None = None
    overwrite: bool = False

    def check(self, *inputs: str | None) -> None:
        """Refuse the file before the work that fills it."""
        from ..tables.writing import check_table_output

        if self.output is not None:
            check_spares_inputs(self.output, *inputs)
            check_table_output(self.output, self.overwrite)

    def write(self, frames: Iterable[pd.DataFrame], what: str) -> None:
        """The parts of one table, as CSV if there is no file."""
        from ..tables.writing import csv_text, write_table

        if self.output is None:
            for number, frame in enumerate(frames):
                click.echo(csv_text(frame, header=number == 0), nl=False)
        else:
            write_table(frames, self.output, overwrite=self.overwrite)
            click.echo(f"Wrote {what} to {self.output}")

    def put(self, table: pd.DataFrame, rows: str, shown: Callable[[], str] | None = None) -> None:
        """`rows` says what those are. With no file, `shown` may give a text for readers in place of CSV."""
        if self.output is None and shown:
            click.echo(shown())
        else:
            self.write([table], f"{len(table):,} {rows}")


def output_options(default: str | None) -> Callable[[Command], Command]:
    """The command receives them as ``destination``. With no `default` to tell of, the file is required."""
    help = "A .csv, .tsv or .parquet." + (f"  [default: {default}]" if default else "")
    options = [
        Option("-o --output FILE", help, required=not default),
        Option("--overwrite", "Replace a file that is already there."),
    ]
    return option_group("destination", options, TableOutput)


def check_apart(output: str | None, other: str | None, flag: str) -> None:
    from ..storage.location import Location

    if output and other and Location(output).url == Location(other).url:
        raise InputError(f"--output and {flag} both name {output}. Give each a name of its own.")


def check_checkpoint_apart(checkpoint: str | None, model: str | None) -> None:
    from ..storage.location import Location

    if checkpoint and model and PurePath(Location(checkpoint).url).is_relative_to(Location(model).url):
        raise InputError(
            f"--checkpoint {checkpoint} lies in the model's folder, {model}. Give it a folder beside that."
        )


def printable(value: Any) -> str:
    if isinstance(value, float):
        return "-" if value != value else f"{value:.3f}"
    # A name from a file must not be able to send control codes to the terminal.
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def aligned(frame: pd.DataFrame) -> str:
    """Columns of text to the left and of numbers to the right, without the index."""
    columns = []
    for name, column in frame.items():
        cells = [printable(value) for value in [name, *column.tolist()]]
        width, pad = max(map(len, cells)), str.rjust if column.dtype.kind in "iuf" else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def plain(table: pd.DataFrame | pd.Series, orient: Any = None, **options: Any) -> Any:
    """As JSON values. pandas writes NaN, which JSON lacks, as null."""
    return json.loads(table.to_json(orient=orient, **options))


def echo_json(values: Any) -> None:
    click.echo(json.dumps(values, indent=2))
