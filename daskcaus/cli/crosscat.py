"""The commands types, crosscat and update."""

from __future__ import annotations

import json
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .crosscat_source import (
    ModelSource,
    column_options,
    column_settings,
    listing,
    read_rows,
    row_labels,
    source_options,
    type_options,
)
from .options import Cluster, Option, compute_options
from .outputs import aligned, check_checkpoint_apart, echo_json, plain, printable
from .reading import table_options

if TYPE_CHECKING:
    import pandas as pd

    from ..crosscat.estimator import CrossCat

_LEVELS_SHOWN = 6


@click.command()
@click.argument("path", metavar="TABLE")
@Option("--json", "Print them as JSON, with all levels.", name="as_json")
@table_options
@column_options
def types(path: str, as_json: bool, given: dict[str, Any], table_settings: dict[str, Any]) -> None:
    """Say how CrossCat would model each column of TABLE, without fitting it."""
    from ..crosscat.schema.encoding import read_for_model

    table = read_for_model(path, **table_settings)
    click.echo(table_preview(path, table, as_json, **column_settings(given, table)))


def table_preview(title: str, table: pd.DataFrame, as_json: bool, **settings: Any) -> str:
    from ..crosscat.schema.preview import column_types
    from ..validation import quoted

    found = column_types(table, **settings)
    if as_json:
        return json.dumps({"n_rows": len(table), "columns": plain(found, "index")}, indent=2)
    levels = [quoted(each, _LEVELS_SHOWN) for each in found["levels"]]
    about = zip(found["reason"].fillna(""), levels, found["notes"], strict=True)
    found["about"] = ["; ".join(filter(None, words)) for words in about]
    shown = aligned(found[["type", "missing", "about"]].reset_index())
    return f"{title}: {len(table):,} rows and {table.shape[1]:,} columns\n\n{shown}"


@click.command()
@click.argument("path", metavar="TABLE")
@Option("-o --output MODEL", "Save the model, which holds the table, to this folder.")
@Option("--overwrite", "Replace a model that is already there.")
@Option(
    "--threshold P",
    "In a group, every pair of columns shares a view with a higher probability.",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.75,
)
@Option("--check", "Fit again with cells hidden, and print how well each column is predicted.")
@Option("--describe", "Print each group's categories of rows.")
@Option("--json", "Print the groups, columns and diagnostics as JSON.", name="as_json")
@source_options
def crosscat(
    path: str,
    output: str | None,
    overwrite: bool,
    threshold: float,
    check: bool,
    describe: bool,
    as_json: bool,
    source: ModelSource,
) -> None:
    """Print which columns of TABLE, a CSV, Parquet or Excel file, share a cause.

    Given a saved model in place of TABLE, its chains make more sweeps; --sweeps 0 only prints its findings.
    """
    from ..storage import reserved

    if output is not None:
        click.get_current_context().with_resource(reserved(output, overwrite, kind="crosscat"))
    model, table = source.open(path)
    check_checkpoint_apart(source.run.get("checkpoint"), output)
    # A saved model is checked or described as it is, unless an option asks for more sweeps.
    only_reads = table is None and source.run.get("sweeps") == 0
    with nullcontext() if only_reads and not check else source.cluster():
        if not only_reads:
            source.sample(model, table, resume=not (check or describe))
        if output is not None:
            model.save(output, overwrite)
        checked = model.check() if check else None

    from ..crosscat.estimator import grouping_of
    from ..crosscat.posterior.groups import Grouping
    from ..crosscat.posterior.text import headed_lines, rule_lines, title

    grouping = Grouping(grouping_of(model).posterior, model.refine, threshold)
    categories = [grouping.describe(group) for group in grouping.groups] if describe else []
    if as_json:
        groups = plain(grouping.group_table, "records")
        for group, each in zip(groups, categories, strict=False):
            group["categories"] = plain(each, "split", index=False, date_format="iso")
        findings = {
            "groups": groups,
            "columns": plain(grouping.column_table, "index"),
            "dependence": plain(model.dependence_.round(3)),
            "settled": model.settled_,
            "converged": model.converged_,
            "diagnostics": plain(model.diagnostics_),
            "rules": model.rules_.to_dict("records"),
        }
        echo_json(findings if checked is None else findings | {"check": plain(checked, "index")})
        return
    click.echo(f"{title(grouping)}\n")
    for heading, text in headed_lines(grouping):
        click.echo(click.wrap_text(printable(f"{heading}: {text}"), 100, subsequent_indent="    "))
    if rules := rule_lines(grouping):
        click.echo("\nIn every row\n" + "\n".join(printable(f"  {rule}") for rule in rules))
    for number, each in zip(grouping.numbers, categories, strict=False):
        click.echo(f"\nThe categories of group {number}")
        for category, n_rows, share, *_, summary in each.itertuples():
            click.echo(printable(f"  {category}: {n_rows:,} rows ({share:.0%}); {summary}"))
    if checked is not None:
        click.echo(f"\n{aligned(checked.reset_index())}")
    click.echo(f"\n{printable(grouping.posterior.verdict)}")
    if output is not None:
        click.echo(f"Wrote {output}")


@click.command()
@click.argument("path", metavar="MODEL")
@Option("--append-rows FILE", "A table of new rows.")
@Option("--append-columns FILE", "A table of new columns.")
@Option("--edit-cells FILE", "A table of new values for some rows and columns.")
@Option("--skip-blanks", "A blank among the edits leaves its cell as it is.")
@listing("--remove-rows A,B", "May be repeated.")
@Option("-o --output MODEL", "Save the updated model here.  [default: over MODEL]")
@Option("--overwrite", "Replace a model that is already there, such as MODEL.")
@type_options
@table_options
@compute_options
def update(
    path: str,
    append_rows: str | None,
    append_columns: str | None,
    edit_cells: str | None,
    skip_blanks: bool,
    remove_rows: tuple[str, ...],
    output: str | None,
    overwrite: bool,
    given: dict[str, Any],
    table_settings: dict[str, Any],
    seed: int,
    cluster: Cluster,
) -> None:
    """Change the table of a saved CrossCat MODEL, let its chains settle, and say what changed.

    Rows are removed, columns appended, rows appended and cells edited, in that order, and all or nothing.
    Rows go by the model's id column if it has one, and otherwise by their numbers from 0. A table of columns
    or edits has that column, or one called 'row', or else a row for each fitted row. Updates of
    one model take turns.
    """
    from ..storage import reserved

    if not (append_rows or append_columns or edit_cells or remove_rows):
        raise click.UsageError("Give --append-rows, --append-columns, --edit-cells or --remove-rows.")
    if given and not append_columns:
        raise click.UsageError(f"--{next(iter(given))} is for the columns of --append-columns.")
    rows, columns, edits = (
        read_rows(each, table_settings) for each in (append_rows, append_columns, edit_cells)
    )

    from ..crosscat.estimator import load_model  # It takes seconds, which others need not wait for.

    click.get_current_context().with_resource(reserved(output or path, overwrite, kind="crosscat"))
    model, changes = load_model(path), []
    with cluster():
        if remove_rows:
            changes.append(model.remove_rows(row_labels(model, remove_rows)).changes_)
        if columns is not None:
            declared = column_settings(given, columns)["column_types"]
            changes.append(model.append_columns(_by_row(model, columns), column_types=declared).changes_)
        if rows is not None:
            changes.append(model.append_rows(rows).changes_)
        if edits is not None:
            changes.append(model.edit_cells(_by_row(model, edits), skip_blanks=skip_blanks).changes_)
    model.save(output or path, overwrite)
    for what, name, change in (row for each in changes for row in each.itertuples(index=False)):
        click.echo(printable(f"{what}{'' if name is None else f' {name}'}: {change}"))
    click.echo(f"Wrote {output or path}")


def _by_row(model: CrossCat, table: pd.DataFrame) -> pd.DataFrame:
    """A table from a file, indexed by the fitted rows that it speaks of."""
    from ..crosscat.estimator import grouping_of

    fitted = grouping_of(model).posterior
    key = "row" if fitted.schema.id_column is None else fitted.schema.id_column
    if key in table:
        return table.drop(columns=[key]).set_axis(row_labels(model, table[key].tolist()))
    if len(table) != len(fitted.frame):
        raise InputError(
            f"The file has {len(table):,} rows and the model has {len(fitted.frame):,}, so they can't be "
            f"matched in order. Add a column {key!r} that names each row."
        )
    return table.set_axis(fitted.frame.index)
