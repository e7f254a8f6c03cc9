"""The commands predict and evaluate, which serve both kinds of model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from .crosscat_source import read_rows
from .miml import model_options, needs_labels
from .options import Cluster, Option, compute_options, repeatable, values_in
from .outputs import TableOutput, aligned, echo_json, output_options, plain
from .reading import DataOpener, cell_options, reading_options

if TYPE_CHECKING:
    import pandas as pd

    from ..bags import Bags
    from ..crosscat.estimator import CrossCat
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


def _column_predictions(
    model: CrossCat, frame: pd.DataFrame | None, target: str, coverage: float
) -> pd.DataFrame:
    from ..crosscat.estimator import grouping_of

    fitted = grouping_of(model).posterior
    if fitted.schema.modelled[fitted.schema.position(target, "--target")].has_levels:
        chances = model.predict_proba(target, frame)
        found = chances.add_prefix("probability ")
        found.insert(0, "prediction", chances.idxmax(axis=1).array)
    else:
        found = model.predict_interval(target, frame, coverage).rename(columns={"median": "prediction"})
    asked, id_column = fitted.frame if frame is None else frame, fitted.schema.id_column
    if id_column in asked:
        found.insert(0, id_column, asked[id_column].array, allow_duplicates=True)
    else:
        found.insert(0, "row", found.index.to_flat_index())
    return found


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
@Option("--target NAME", "With a CrossCat model, the column to predict.")
@Option(
    "--coverage P",
    "Of that column's intervals.",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
)
@Option("--by-group", "A row for each group, such as a patient, from its bags' mean.")
@repeatable("--times TIME", "Give the survival by then.", type=float)
@output_options("standard output")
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
    destination: TableOutput,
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
        from ..crosscat.estimator import load_model as load_crosscat

        if target is None:
            raise click.UsageError(
                f"{model_path} is a CrossCat model, so name the column to predict with --target."
            )
        destination.check(model_path, data)
        crosscat = load_crosscat(model_path)
        frame = read_rows(data, open_data.layout | cell_settings)
        with cluster():
            destination.put(_column_predictions(crosscat, frame, target, coverage), "rows")
        return
    if data is None:
        raise click.UsageError("Missing argument 'DATA'.")

    from ..miml.estimators import load_model

    destination.check(model_path, data, *open_data.table_paths)
    model = load_model(model_path)
    bags = open_data(data, labels_needed=False)
    with cluster(values_in(bags)):
        destination.write(_predictions(model, bags, by_group, times), f"predictions for {len(bags):,} bags")


@click.command()
@click.argument("data")
@click.argument("rows", required=False)
@Option("--target NAME", "With a CrossCat model, score only this column.")
@Option("--folds N", type=click.IntRange(min=2), default=10)
@Option("--json", "Print each metric's mean and std as JSON.", name="as_json")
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
        frame = read_rows(rows, open_data.layout | cell_settings)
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
        echo_json(plain(scores, "index"))
    else:
        click.echo("\n\n".join(aligned(table.reset_index()) for table in tables))
