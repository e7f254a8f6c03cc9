"""The commands crosscat, impute and surprises."""

from __future__ import annotations

import csv
import functools
import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import Cluster, collect_options, compute_options
from .outputs import check_checkpoint_apart, check_spares_inputs
from .printing import aligned
from .reading import table_options

if TYPE_CHECKING:
    import pandas as pd

    from ..crosscat.estimator import CrossCat
    from ..crosscat.posterior.groups import Grouping


def _auto_or_count(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _split(text: str, form: str, *, at_last: bool = False) -> tuple[str, str]:
    name, _, value = text.rpartition("=") if at_last else text.partition("=")
    if not name or not value:
        raise ValueError(f"{text!r} is not of the form {form}.")
    return name, value


def _values(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def _type(text: str) -> tuple[str, str]:
    return _split(text, "NAME=TYPE", at_last=True)


def _levels(text: str) -> tuple[str, list[str]]:
    name, levels = _split(text, "NAME=A,B,C")
    return name, _values(levels)


def _rule(text: str) -> tuple[str, str, list[str]]:
    names, values = _split(text, "NAME:OTHER=A,B")
    name, _, other = names.partition(":")
    if not name or not other:
        raise ValueError(f"{text!r} is not of the form NAME:OTHER=A,B.")
    return name, other, _values(values)


_RUN: dict[str, dict[str, Any]] = {
    "sweeps": {
        "type": _auto_or_count,
        "metavar": "N",
        "help": "Per chain.  [default: until the answers stop changing]",
    },
    "max_time": {"type": click.FloatRange(0, min_open=True), "metavar": "SECONDS", "help": "For sampling."},
    "checkpoint": {
        "metavar": "FOLDER",
        "help": "Keep the chains' progress, so that the same command resumes.",
    },
}
_MODEL: dict[str, dict[str, Any]] = {
    "chains": {"type": click.IntRange(min=1), "metavar": "N", "help": "Independent chains.  [default: 16]"},
    "type": {
        "type": _type,
        "multiple": True,
        "metavar": "NAME=TYPE",
        "help": "continuous, binary, categorical, ordinal, count, date, id, text or ignore. May be repeated.",
    },
    "levels": {
        "type": _levels,
        "multiple": True,
        "metavar": "NAME=A,B,C",
        "help": "All of a column's levels, seen or not. May be repeated.",
    },
    "grades": {
        "type": _levels,
        "multiple": True,
        "metavar": "NAME=A,B,C",
        "help": "An ordinal column's levels, from least to most. May be repeated.",
    },
    "missing": {"multiple": True, "metavar": "CODE", "help": "Such as --missing=-999. May be repeated."},
    "not_applicable": {
        "type": _rule,
        "multiple": True,
        "metavar": "NAME:OTHER=A,B",
        "help": "NAME does not apply where OTHER is A or B. May be repeated.",
    },
    "blank_means_none": {
        "type": _values,
        "multiple": True,
        "metavar": "A,B",
        "help": "In these columns a blank is the level 'none', or zero.",
    },
    "informative_blanks": {
        "type": _values,
        "multiple": True,
        "metavar": "A,B",
        "help": "Model where these columns are blank, too; 'all' for every column.",
    },
    "together": {
        "type": _values,
        "multiple": True,
        "metavar": "A,B",
        "help": "Columns that must share a view. May be repeated.",
    },
    "apart": {
        "type": _values,
        "multiple": True,
        "metavar": "A,B",
        "help": "Columns that must not. May be repeated.",
    },
}
_ANSWERS: dict[str, dict[str, Any]] = {
    "answers": {
        "type": click.Choice(["refined", "plain"]),
        "help": "Plain answers are the posterior's own.  [default: refined, or as the model was saved]",
    },
}


@dataclass(frozen=True)
class _ModelInput:
    """A saved model, or a table and the model that is yet to be fitted to it."""

    model: CrossCat
    table: pd.DataFrame | None
    run: dict[str, Any]

    def sampled(self, resume: bool = False) -> CrossCat:
        """Fit the table. A saved model makes more sweeps if `resume` is set or an option asks for them."""
        sweeps = self.run.get("sweeps", "auto")
        max_time, checkpoint = self.run.get("max_time"), self.run.get("checkpoint")
        if self.table is not None:
            self.model.set_params(n_iter=sweeps, max_time=max_time)
            return self.model.fit(self.table, checkpoint=checkpoint)
        return (
            self.model.resume(sweeps, max_time, checkpoint=checkpoint) if resume or self.run else self.model
        )


def _open(path: str, given: dict[str, Any], seed: int, table_settings: dict[str, Any]) -> _ModelInput:
    from ..crosscat.schema.encoding import check_size, read_for_model
    from ..storage import stored_kind

    run = {name: given[name] for name in _RUN if name in given}
    answers = {"refine": given["answers"] == "refined"} if "answers" in given else {}
    table = None if stored_kind(path) else read_for_model(path, **table_settings)

    from ..crosscat.estimator import CrossCat, load_model  # It takes seconds, so bad files are refused first.

    if table is None:
        model = load_model(path)
        if fixed := [name for name in _MODEL if name in given] + ["seed"] * (
            seed not in (0, model.random_state)
        ):
            raise InputError(
                f"{path} is a saved model, so --{fixed[0].replace('_', '-')} is settled. "
                "To change it, fit the table again."
            )
        return _ModelInput(model.set_params(**answers), None, run)
    check_size(*table.shape)
    rules: dict[str, dict[str, list[str]]] = {}
    for name, other, values in given.get("not_applicable", ()):
        rules.setdefault(name, {}).setdefault(other, []).extend(values)
    grades = {name: {"ordinal": levels} for name, levels in given.get("grades", ())}
    nones, informative = (
        [name for names in given.get(option, ()) for name in names]
        for option in ("blank_means_none", "informative_blanks")
    )
    model = CrossCat(
        column_types=dict(given.get("type", ()) + given.get("levels", ())) | grades or None,
        random_state=seed,
        missing_values=list(given.get("missing", ())) or None,
        not_applicable=rules or None,
        together=list(given.get("together", ())) or None,
        apart=list(given.get("apart", ())) or None,
        informative_blanks=(informative == ["all"] and "all" not in table) or informative or None,
        blank_means_none=nones or None,
    ).set_params(**answers)
    return _ModelInput(model.set_params(n_chains=given.get("chains", model.n_chains)), table, run)


def _source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a fit to a command, which receives ``open_source`` in place of them and the seed."""

    @functools.wraps(command)
    def with_source(seed: int, given: dict[str, Any], **arguments: Any) -> None:
        settings = arguments["table_settings"]
        command(open_source=lambda path: _open(path, given, seed, settings), **arguments)

    return collect_options(with_source, _MODEL | _ANSWERS | _RUN, "given", dict)


def _new_rows(path: str | None, table_settings: dict[str, Any]) -> pd.DataFrame | None:
    from ..crosscat.schema.encoding import read_for_model

    return None if path is None else read_for_model(path, **table_settings)


def _printable(text: str) -> str:
    """A name from a file must not be able to send control codes to the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _findings(model: CrossCat, grouping: Grouping) -> dict[str, Any]:
    # Through pandas, which writes an undefined figure as null; JSON has no NaN.
    return {
        "groups": json.loads(grouping.group_table.to_json(orient="records")),
        "columns": json.loads(grouping.column_table.to_json(orient="index")),
        "dependence": json.loads(model.dependence_.round(3).to_json()),
        "settled": model.settled_,
        "converged": model.converged_,
        "diagnostics": json.loads(model.diagnostics_.to_json()),
    }


@click.command()
@click.argument("path", metavar="TABLE")
@click.option(
    "-o", "--output", metavar="MODEL", help="Save the model, which holds the table, to this folder."
)
@click.option("--overwrite", is_flag=True, help="Replace a model that is already there.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.75,
    show_default=True,
    metavar="P",
    help="In a group, every pair of columns shares a view with a higher probability.",
)
@click.option(
    "--check", is_flag=True, help="Fit again with cells hidden, and print how well each column is predicted."
)
@click.option("--describe", is_flag=True, help="Print each group's categories of rows.")
@click.option("--json", "as_json", is_flag=True, help="Print the groups, columns and diagnostics as JSON.")
@table_options
@compute_options
@_source_options
def crosscat(
    path: str,
    output: str | None,
    overwrite: bool,
    threshold: float,
    check: bool,
    describe: bool,
    as_json: bool,
    open_source: Callable[[str], _ModelInput],
    table_settings: dict[str, Any],
    cluster: Cluster,
) -> None:
    """Print which columns of TABLE, a CSV, Parquet or Excel file, share a cause.

    Given a saved model in place of TABLE, its chains make more sweeps; --sweeps 0 only prints its findings.
    """
    from ..storage import check_writable

    if output is not None:
        check_writable(output, overwrite, kind="crosscat")
    source = open_source(path)
    check_checkpoint_apart(source.run.get("checkpoint"), output)
    model = source.model
    # A saved model is checked or described as it is, unless an option asks for more sweeps.
    only_reads = source.table is None and source.run.get("sweeps") == 0
    with nullcontext() if only_reads and not check else cluster():
        if not only_reads:
            source.sampled(resume=not (check or describe))
        if output is not None:
            model.save(output, overwrite)
        checked = model.check() if check else None

    from ..crosscat.estimator import grouping_of
    from ..crosscat.posterior.groups import Grouping
    from ..crosscat.posterior.text import headed_lines, title

    grouping = Grouping(grouping_of(model).posterior, model.refine, threshold)
    categories = [grouping.describe(group) for group in grouping.groups] if describe else []
    if as_json:
        findings = _findings(model, grouping)
        for group, each in zip(findings["groups"], categories, strict=False):
            group["categories"] = json.loads(each.to_json(orient="split", index=False, date_format="iso"))
        if checked is not None:
            findings["check"] = json.loads(checked.to_json(orient="index"))
        click.echo(json.dumps(findings, indent=2))
        return
    click.echo(f"{title(grouping)}\n")
    for heading, text in headed_lines(grouping):
        click.echo(click.wrap_text(_printable(f"{heading}: {text}"), 100, subsequent_indent="    "))
    for number, each in enumerate(categories):
        click.echo(f"\nThe categories of group {number}")
        for category, n_rows, share, *_, summary in each.itertuples():
            click.echo(_printable(f"  {category}: {n_rows:,} rows ({share:.0%}); {summary}"))
    if checked is not None:
        click.echo(f"\n{aligned(checked.reset_index())}")
    click.echo(f"\n{_printable(grouping.posterior.verdict)}")
    if output is not None:
        click.echo(f"Wrote {output}")


@click.command()
@click.argument("path", metavar="MODEL")
@click.argument("rows", required=False)
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: standard output]")
@click.option("--confidence", metavar="FILE", help="Also write each cell's confidence, from 0 to 1.")
@click.option("--overwrite", is_flag=True, help="Replace files that are already there.")
@table_options
@compute_options
@_source_options
def impute(
    path: str,
    rows: str | None,
    output: str | None,
    confidence: str | None,
    overwrite: bool,
    open_source: Callable[[str], _ModelInput],
    table_settings: dict[str, Any],
    cluster: Cluster,
) -> None:
    """Fill the blanks of the table that MODEL was fitted to, or of a table of new ROWS.

    MODEL may also be a table, which is then fitted first.
    """
    from ..storage.location import Location
    from ..tables.writing import check_table_output, csv_text, write_table

    for each in filter(None, (output, confidence)):
        check_spares_inputs(each, path, rows)
        check_table_output(each, overwrite)
    if output and confidence and Location(output).url == Location(confidence).url:
        raise InputError(f"--output and --confidence both name {output}. Give each a file of its own.")
    source, frame = open_source(path), _new_rows(rows, table_settings)
    with cluster():
        filled, sure = source.sampled().impute(frame, return_confidence=True)
    if output is None:
        click.echo(csv_text(filled), nl=False)
    else:
        write_table(filled, output, overwrite=overwrite)
        click.echo(f"Wrote {len(filled):,} rows to {output}")
    if confidence is not None:
        types = source.model.columns_["type"]
        for name in filled.columns.intersection(types.index[types == "id"]):
            sure[name] = filled[name]  # So that the two files can be joined.
        write_table(sure.round(3), confidence, overwrite=overwrite)


@click.command()
@click.argument("path", metavar="MODEL")
@click.argument("rows", required=False)
@click.option("--top", type=click.IntRange(min=1), default=20, show_default=True, metavar="N")
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: standard output]")
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
@table_options
@compute_options
@_source_options
def surprises(
    path: str,
    rows: str | None,
    top: int,
    output: str | None,
    overwrite: bool,
    open_source: Callable[[str], _ModelInput],
    table_settings: dict[str, Any],
    cluster: Cluster,
) -> None:
    """List the cells that the rest of their rows explain worst, in MODEL's own table or in new ROWS.

    MODEL may also be a table, which is then fitted first. Rows count from 0, below the header. The surprise
    is how far a cell's log density falls below the mean for its column.
    """
    import pandas as pd

    from ..tables.writing import check_table_output, write_table

    if output is not None:
        check_spares_inputs(output, path, rows)
        check_table_output(output, overwrite)
    source, frame = open_source(path), _new_rows(rows, table_settings)
    with cluster():
        found = source.sampled().surprises(frame, top)
    # Numbers, dates and levels share a column. Only a file of text can hold them all as they are.
    is_delimited = output is not None and not output.lower().endswith(".parquet")
    for name in ("value", "expected"):
        cells = [_cell(value, keep_numbers=is_delimited) for value in found[name].tolist()]
        found[name] = pd.Series(cells, found.index, object)
    if output is None:
        click.echo(aligned(found))
    else:
        write_table(found, output, overwrite=overwrite)
        click.echo(f"Wrote {len(found):,} cells to {output}")


def _cell(value: Any, keep_numbers: bool) -> str | float:
    text = f"{value:.12g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    if keep_numbers and isinstance(value, int | float) and value < 0:
        return int(value) if value == int(value) else float(text)
    return text
