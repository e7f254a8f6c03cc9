"""The report command."""

from contextlib import nullcontext
from typing import Any

import click

from ..errors import InputError
from .miml import needs_labels
from .options import Cluster, Option, compute_options
from .outputs import check_spares_inputs
from .reading import DataOpener, reading_options


def _design_of(model: Any) -> dict[str, Any]:
    from ..miml.model import provenance_of

    provenance = provenance_of(model)
    return provenance.outcome.arguments | provenance.design


@click.command()
@click.argument("model_path", metavar="MODEL")
@Option("-o --output FILE", "Where to write.", default="report.html")
@Option("--data BAGS", "A store or file of bags, for typical and key instances.")
@Option("--folds N", "Add scores cross-validated on --data (N more fits).", type=click.IntRange(min=2))
@Option("--check", "For a CrossCat, add how well it predicts hidden cells.")
@Option("--title TEXT", "The page's heading.")
@Option("--overwrite", "Replace the output if it exists.")
@reading_options
@compute_options
def report(
    model_path: str,
    output: str,
    data: str | None,
    folds: int | None,
    check: bool,
    title: str | None,
    overwrite: bool,
    open_data: DataOpener,
    seed: int,
    cluster: Cluster,
) -> None:
    """Write the findings of a saved model, of either kind, as one HTML file that needs no network."""
    from ..loading import load
    from ..report import report as write_report
    from ..storage import check_file_writable, stored_kind

    check_spares_inputs(output, model_path, data, *open_data.table_paths)
    check_file_writable(output, overwrite)
    model = load(model_path)
    takes_bags = stored_kind(model_path) == "mimlcausal"
    if folds is not None and not (takes_bags and data):
        raise InputError("--folds cross-validates a model from 'daskcaus fit', and needs its bags as --data.")
    if check and takes_bags:
        raise InputError("--check is for a model from 'daskcaus crosscat'. For this one, use --folds.")
    design = {} if folds is None else _design_of(model)
    bags = None
    if takes_bags and data:
        bags = open_data(data, labels_needed=folds is not None and needs_labels(design))
    with nullcontext() if bags is None and not check else cluster():
        evaluation = model.check() if check else None
        if folds is not None:
            from ..miml.evaluation import evaluate

            evaluation = evaluate(model, bags, folds, **design, random_state=seed)
        write_report(model, output, bags, evaluation=evaluation, title=title, overwrite=overwrite)
    click.echo(output)
