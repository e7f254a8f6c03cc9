"""The commands ingest and info."""

from __future__ import annotations

import warnings
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from ..errors import DaskcausWarning, InputError
from .options import Cluster, Option, compute_options
from .outputs import echo_json, printable
from .reading import DataOpener, reading_options

if TYPE_CHECKING:
    from ..bags import Bags


@click.command()
@click.argument("source")
@Option("-o --output STORE", "A new folder or s3:// address.", required=True)
@Option("--overwrite", "Replace a store of bags that is already there.")
@Option("--append", "Add to the bags that are already there.")
@reading_options
@compute_options
def ingest(
    source: str,
    output: str,
    overwrite: bool,
    append: bool,
    open_data: DataOpener,
    seed: int,
    cluster: Cluster,
) -> None:
    """Read SOURCE into a store of bags, all or nothing, and describe it.

    SOURCE is a table with a row per instance (CSV, TSV, Parquet, Excel, Stata, SPSS, SAS); a folder with a
    table or an .fcs, .h5 or .npy file per bag; AnnData or MuData as .h5ad, .h5mu or Zarr (--features
    rna/X_pca picks a matrix); or an ARFF, MATLAB or C4.5 file. It may be larger than memory. Workers read
    and store a folder's .fcs, .h5 or .npy files, Parquet and AnnData.
    """
    from ..bags.readers.checks import label_warnings
    from ..bags.readers.formats.detect import is_read_in_parallel
    from ..storage import check_writable

    check_writable(output, overwrite or append, kind="bags")
    with cluster() if cluster.scheduler or cluster.workers or is_read_in_parallel(source) else nullcontext():
        bags = open_data(source, labels_needed=False, store=output, overwrite=overwrite, append=append)
    for message in label_warnings(bags):
        warnings.warn(message, DaskcausWarning, stacklevel=1)
    click.echo(_as_text(f"Wrote {output}", bags))


@click.command()
@click.argument("data")
@Option("--json", "Print the facts and the warnings as JSON.", name="as_json")
@reading_options
def info(data: str, as_json: bool, open_data: DataOpener) -> None:
    """Describe DATA, a store or any readable file: sizes, label counts, and what looks wrong.

    A table whose rows are not grouped in bags is described by its columns.
    """
    from ..bags.readers.checks import label_warnings, reading_warnings

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DaskcausWarning)
        try:
            bags = open_data(data, labels_needed=False)
        except InputError:
            if (preview := _as_plain_table(data, open_data, as_json)) is None:
                raise
            click.echo(preview)
            return
    raised = [str(warning.message) for warning in caught if warning.category is DaskcausWarning]
    found = list(dict.fromkeys([*raised, *reading_warnings(bags), *label_warnings(bags)]))
    if as_json:
        echo_json(_facts(bags) | {"warnings": found})
        return
    click.echo(_as_text(data, bags))
    if found:
        click.echo("\n" + "\n".join(f"Warning: {message}" for message in found))


def _as_plain_table(path: str, open_data: DataOpener, as_json: bool) -> str | None:
    """None if the user spoke of bags, if the file is no table, or if its first column could name bags."""
    from ..crosscat.schema.encoding import read_for_model
    from .crosscat import table_preview

    if open_data.layout != open_data.settings:
        return None
    try:
        table = read_for_model(path, **open_data.layout)
        return table_preview(path, table, as_json) if table.iloc[:, 0].is_unique else None
    except InputError:
        return None


def _facts(bags: Bags) -> dict[str, Any]:
    import numpy as np

    from ..bags import view_of
    from ..bags.summary import label_counts

    view = view_of(bags)
    sizes, groups = bags.sizes if len(bags) else np.zeros(1, int), bags.groups
    return {
        "n_bags": len(bags),
        "n_instances": bags.n_instances,
        "n_features": bags.n_features,
        "sparse": view.source.is_sparse,
        "bag_sizes": {"min": int(sizes.min()), "median": float(np.median(sizes)), "max": int(sizes.max())},
        "feature_names": bags.feature_names,
        "instance_columns": list(view.source.attributes["instance_columns"]),
        "metadata": list(bags.metadata.columns),
        "n_groups": None if groups is None else len(set(groups)),
        "groups": None if view.source.groups is None else view.source.groups.name,
        "set_aside": view.source.reading.get("set_aside", {}),
        "cofactor": view.source.transform.get("cofactor"),
        "labels": label_counts(view).to_dict("index"),
    }


def _as_text(title: str, bags: Bags) -> str:
    from ..bags import view_of
    from ..bags.summary import as_block, column_roles

    facts = _facts(bags)
    sizes = facts["bag_sizes"]
    rows = {
        "bags": f"{facts['n_bags']:,}",
        "instances": f"{facts['n_instances']:,}",
        "bag sizes": f"{sizes['min']:,} to {sizes['max']:,}, median {sizes['median']:,g}",
    }
    lines = [as_block(title, rows | column_roles(view_of(bags), on_command_line=True))]
    if facts["labels"]:
        shown = [printable(name) for name in facts["labels"]]
        width = max(map(len, [*shown, "label"]))
        lines += ["", f"  {'label':<{width}}{'yes':>11}{'no':>11}{'unknown':>11}"]
        for name, counts in zip(shown, facts["labels"].values(), strict=True):
            lines.append(f"  {name:<{width}}" + "".join(f"{count:>11,}" for count in counts.values()))
    return "\n".join(lines)
