"""The commands predict and evaluate, which serve both kinds of model."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from .crosscat_queries import predict_column
from .crosscat_source import new_rows
from .miml import model_options, needs_labels
from .options import Cluster, compute_options, values_in
from .outputs import aligned, check_table_destination
from .reading import DataOpener, cell_options, reading_options

if TYPE_CHECKING:
    import pandas as pd

    from ..bags import Bags
    from ..miml.model import MIMLModel

_FOR_CROSSCAT = ("target", "coverage", "rows", "day_first", "text_columns")
_FOR_BOTH = ("model_path", "data", "output", "overwrite", "as_json", "seed", "progress")
_FOR_CLUSTER = ("scheduler", "workers", "memory_limit", "timeout")


def _is_crosscat(path: str, open_data: DataOpener) -> bool:
    """Refuses what the user gave that only the other kind of model takes."""
    from ..storage import stored_kind

    context, is_crosscat = click.get_current_context(), stored_kind(path) == "crosscat"
    for parameter in context.command.params:
        name = str(parameter.name)
        is_given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        is_shared = name in (*_FOR_BOTH, *_FOR_CLUSTER, *open_data.layout)
        if is_given and not is_shared and (name in _FOR_CROSSCAT) != is_crosscat:
            wanted = "bags" if is_crosscat else "a saved CrossCat model"
            raise click.UsageError(
                f"{parameter.get_error_hint(context)} is for {wanted}, which {path} is not."
            )
    return is_crosscat


def _predictions(
    model: MIMLModel, bags: Bags, by_group: bool, times: tuple[float, ...]
) -> Iterable[pd.DataFrame]:
    from ..miml import frames
    from ..miml.estimators import MIMLCausalSurvival
    from ..miml.model import align, expectations_of, fitted_of, provenance_of

    parts = fitted_of(model).predictor, provenance_of(model).outcome
    if times:
        if not isinstance(model, MIMLCausalSurvival):
            raise click.UsageError("--times is for a model that was fitted with --time and --event.")
        curves = model.predict_survival(bags, times, by_group=by_group)
        return [curves.rename(columns="survival_{:g}".format).reset_index()]
    if by_group:
        return [frames.group_predictions(expectations_of(model, bags, True), *parts)]
    return frames.predictions(align(model, bags), *parts)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data", required=False)
@click.option("--target", metavar="NAME", help="With a CrossCat model, the column to predict.")
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    metavar="P",
    help="Of that column's intervals.",
)
@click.option(
    "--by-group", is_flag=True, help="A row for each group, such as a patient, from its bags' mean."
)
@click.option(
    "--times", type=float, multiple=True, metavar="TIME", help="Give the survival by then. May be repeated."
)
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: standard output]")
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
@reading_options
@cell_options
@compute_options
def predict(
    model_path: str,
    data: str | None,
    target: str | None,
    coverage: float,
    by_group: bool,
    times: tuple[float, ...],
    output: str | None,
    overwrite: bool,
    open_data: DataOpener,
    cell_settings: dict[str, Any],
    seed: int,
    cluster: Cluster,
) -> None:
    """Write a row for each bag of DATA: its id and each label's probability, decision and key instance.

    The key instance is a position in the bag, counted from 0; it is blank for an empty bag. A numeric
    outcome has a prediction in the place of a probability and a decision, and a survival model has the
    risk by its horizon.

    With a CrossCat MODEL, write the likeliest level of --target and each level's probability, or its median
    and interval, for each row of the table DATA. With no DATA, the rows are the fitted ones.
    """
    if _is_crosscat(model_path, open_data):
        settings = open_data.layout | cell_settings
        predict_column(model_path, data, target, coverage, output, overwrite, settings, cluster)
        return
    if data is None:
        raise click.UsageError("Missing argument 'DATA'.")

    from ..miml.estimators import load_model
    from ..tables.writing import csv_text, write_table

    check_table_destination(output, overwrite, model_path, data, *open_data.table_paths)
    model = load_model(model_path)
    bags = open_data(data, labels_needed=False)
    with cluster(values_in(bags)):
        frames = _predictions(model, bags, by_group, times)
        if output is None:
            for number, frame in enumerate(frames):
                click.echo(csv_text(frame, header=number == 0), nl=False)
        else:
            write_table(frames, output, overwrite=overwrite)
            click.echo(f"Wrote predictions for {len(bags):,} bags to {output}")


@click.command()
@click.argument("data")
@click.argument("rows", required=False)
@click.option("--target", metavar="NAME", help="With a CrossCat model, score only this column.")
@click.option("--folds", type=click.IntRange(min=2), default=10, show_default=True, metavar="N")
@click.option("--json", "as_json", is_flag=True, help="Print each metric's mean and std as JSON.")
@reading_options
@cell_options
@compute_options
@model_options
def evaluate(
    data: str,
    rows: str | None,
    target: str | None,
    folds: int,
    as_json: bool,
    design: dict[str, Any],
    model: MIMLModel,
    open_data: DataOpener,
    cell_settings: dict[str, Any],
    cluster: Cluster,
) -> None:
    """Cross-validate on the bags of DATA, with shuffled folds that keep each group of bags whole.

    If DATA is a saved CrossCat model, score its predictions of each column beside simple baselines: on a
    table of new ROWS or, with none, on cells that are hidden from a new fit.
    """
    if _is_crosscat(data, open_data):
        from ..crosscat.estimator import load_model

        crosscat = load_model(data)
        frame = new_rows(rows, open_data.layout | cell_settings)
        with cluster():
            scores = crosscat.check(frame, columns=target)
        tables = [scores]
    else:
        from ..miml import evaluation
        from ..miml.model import check_fit

        bags = open_data(data, labels_needed=needs_labels(design))
        cohort = check_fit(model, bags, **design)[0]
        splits = evaluation.splits_of(cohort.bags, folds, model.random_state, cohort.groups)
        with cluster(values_in(bags) * len(splits)):
            result = evaluation.evaluate(model, bags, splits, **design)
        scores = result.summary
        if result.group_predictions is not None and not as_json:
            click.echo(f"Each of the {len(result.group_predictions):,} groups of bags is scored once.\n")
        tables = [evaluation.beside_baseline(result), result.per_label]
    if as_json:
        # Through pandas, which writes an undefined metric as null; JSON has no NaN.
        click.echo(json.dumps(json.loads(scores.to_json(orient="index")), indent=2))
    else:
        click.echo("\n\n".join(aligned(table.reset_index()) for table in tables))
