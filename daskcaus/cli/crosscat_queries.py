"""The commands that ask a CrossCat model: impute, surprises, simulate and explain, and its predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .crosscat_source import (
    ModelSource,
    listing,
    named_range,
    named_values,
    read_rows,
    row_labels,
    source_options,
)
from .options import COUNT, Option, repeatable
from .outputs import TableOutput, aligned, check_apart, output_options, printable

if TYPE_CHECKING:
    import pandas as pd

_OUTPUT = output_options("standard output")
Conditions = tuple[tuple[str, Any], ...]
_SHARE = click.FloatRange(0, 1)


@click.command()
@click.argument("path", metavar="MODEL")
@click.argument("rows", required=False)
@_OUTPUT
@Option("--confidence FILE", "Also write each cell's confidence, from 0 to 1.")
@listing("--columns A,B", "Fill only these.")
@Option("--min-confidence P", "Leave a blank if the guess is less sure.", type=_SHARE)
@Option(
    "--draws N",
    "For multiple imputation, write N tables of random draws, numbered in a column 'draw'.",
    type=COUNT,
)
@source_options
def impute(
    path: str,
    rows: str | None,
    destination: TableOutput,
    confidence: str | None,
    columns: tuple[str, ...],
    min_confidence: float | None,
    draws: int | None,
    source: ModelSource,
) -> None:
    """Fill the blanks of the table that MODEL was fitted to, or of a table of new ROWS.

    MODEL may also be a table, which is then fitted first.
    """
    from ..tables.writing import write_table

    if draws and (confidence or columns or min_confidence):
        raise click.UsageError("--draws fills every blank at random; drop the options for best guesses.")
    destination.check(path, rows)
    TableOutput(confidence, destination.overwrite).check(path, rows)
    check_apart(destination.output, confidence, "--confidence")
    frame = read_rows(rows, source.table_settings)
    with source.fitted(path, draws=bool(draws)) as model:
        if draws:
            destination.put(_numbered(model.draw(draws, frame, random_state=source.seed or None)), "rows")
            return
        filled, sure = model.impute(frame, True, columns=list(columns) or None, min_confidence=min_confidence)
    destination.put(filled, "rows")
    if confidence is not None:
        types = model.columns_["type"]
        for name in filled.columns.intersection(types.index[types == "id"]):
            sure[name] = filled[name]  # So that the two files can be joined.
        write_table(sure.round(3), confidence, overwrite=destination.overwrite)


def _numbered(tables: list[pd.DataFrame]) -> pd.DataFrame:
    import pandas as pd

    heading = "draw"
    while heading in tables[0]:
        heading += "_"
    return pd.concat(tables, keys=range(1, len(tables) + 1), names=[heading]).reset_index(heading)


@click.command()
@click.argument("path", metavar="MODEL")
@click.argument("rows", required=False)
@Option("--top N", type=COUNT, default=20)
@Option("--flagged", "List every flagged cell, in place of the top ones.")
@Option("--rate P", "The share of clean rows that may get a flag.", type=_SHARE, default=0.01)
@_OUTPUT
@source_options
def surprises(
    path: str,
    rows: str | None,
    top: int,
    flagged: bool,
    rate: float,
    destination: TableOutput,
    source: ModelSource,
) -> None:
    """List the cells that the rest of their rows explain worst, in MODEL's own table or in new ROWS.

    MODEL may also be a table, which is then fitted first. Rows count from 0, below the header. The surprise
    is how far a cell's log density falls below the mean for its column.
    """
    import pandas as pd

    destination.check(path, rows)
    frame = read_rows(rows, source.table_settings)
    with source.fitted(path) as model:
        found = model.surprises(frame, None if flagged else top, rate=rate)
    # Numbers, dates and levels share a column. Only a file of text can hold them all as they are.
    is_delimited = destination.output is not None and not destination.output.lower().endswith(".parquet")
    for name in ("value", "expected"):
        cells = [_cell(value, keep_numbers=is_delimited) for value in found[name].tolist()]
        found[name] = pd.Series(cells, found.index, object)
    destination.put(found, "cells", lambda: aligned(found))


def _cell(value: Any, keep_numbers: bool) -> str | float:
    text = f"{value:.12g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    if keep_numbers and isinstance(value, int | float) and value < 0:
        return int(value) if value == int(value) else float(text)
    return text


def _condition(text: str) -> tuple[str, Any]:
    if ".." in text.partition("=")[2]:
        return named_range(text)
    name, values = named_values(text)
    return name, values[0] if len(values) == 1 else values


@click.command()
@click.argument("path", metavar="MODEL")
@Option("-n --rows N", "[default: as many as were fitted]", type=COUNT)
@repeatable(
    "--given NAME=VALUE",
    "Also NAME=LOW..HIGH for a range, and NAME=A,B for a choice of levels.",
    type=_condition,
)
@Option("--blanks", "Leave blanks as the real rows do.")
@_OUTPUT
@source_options
def simulate(
    path: str,
    rows: int | None,
    given: Conditions,
    blanks: bool,
    destination: TableOutput,
    source: ModelSource,
) -> None:
    """Draw new rows like those of MODEL's table, and say how near they come to the real ones.

    MODEL may also be a table, which is then fitted first. The rows carry no guarantee of privacy.
    """
    destination.check(path)
    with source.fitted(path, draws=True) as model:
        from ..crosscat.estimator import grouping_of

        n = rows or len(grouping_of(model).posterior.frame)
        drawn = model.simulate(n, dict(given), blanks=blanks, random_state=source.seed or None)
        near = model.nearness(drawn)
    destination.put(drawn, "rows")
    click.echo(
        f"{near['copies']:.1%} of these rows copy a real one. Their median distance to the nearest is "
        f"{near['distance']:.3f}, against {near['real_distance']:.3f} among the real rows. That is no "
        "guarantee of privacy.",
        err=True,
    )


@click.command()
@click.argument("path", metavar="MODEL")
@Option("--target NAME", "The column that is predicted.", required=True)
@Option("--row ID", "A fitted row: its id or, if the table has none, its number from 0.")
@repeatable("--given NAME=VALUE", "A cell of a new row, in place of --row.", type=_condition, name="cells")
@Option("--level LEVEL", "Whose probability to explain.  [default: the likeliest]")
@source_options
def explain(
    path: str, target: str, row: str | None, cells: Conditions, level: str | None, source: ModelSource
) -> None:
    """Say which cells of a row moved MODEL's prediction of one column, and how far."""
    if (row is None) == (not cells) or not all(isinstance(value, str) for _, value in cells):
        raise click.UsageError("Give either --row, or one value for each cell with --given.")
    with source.fitted(path) as model:
        found = model.explain(target, dict(cells) if row is None else row_labels(model, [row]), level=level)
    level, baseline, prediction = (found.attrs[name] for name in ("level", "baseline", "prediction"))
    what = f"The median of {target}" if level is None else f"The probability that {target} is {level}"
    click.echo(printable(f"{what} is {prediction:,.3f}. With no cell known it is {baseline:,.3f}."))
    found["value"] = [_cell(value, keep_numbers=False) for value in found["value"]]
    click.echo(f"\n{aligned(found.reset_index())}")
