"""The commands describe, name-kinds and assign."""

import click

from ..errors import InputError
from .options import COUNT, Cluster, Option, compute_options, repeatable, values_in
from .outputs import TableOutput, aligned, echo_json, output_options, plain
from .reading import DataOpener, reading_options


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@repeatable("--kind KIND", "A number or a name.", name="kinds")
@Option("--top", "Features and words.", type=COUNT, default=8)
@Option("--json", "Print the kinds, features, words and examples as JSON.", name="as_json")
@reading_options
@compute_options
def describe(
    model_path: str,
    data: str,
    kinds: tuple[str, ...],
    top: int,
    as_json: bool,
    open_data: DataOpener,
    seed: int,
    cluster: Cluster,
) -> None:
    """Say what sets each kind of MODEL apart in DATA: its features, its words and its typical sentences.

    SD is the difference between the kind's mean and that of all other instances, in standard deviations.
    A percentage is the share of the kind's instances that have the word.
    """
    from ..miml.estimators import load_model
    from ..miml.kinds.names import kind_numbers

    model = load_model(model_path)
    chosen = kind_numbers(kinds or None, model.kinds_["name"])
    bags = open_data(data, labels_needed=False)
    with cluster(values_in(bags)):
        found = model.describe(bags, chosen, top=top)
    if not as_json:
        click.echo(found)
        return
    tables = {"kinds": found.kinds.reset_index(), "features": found.features, "words": found.words}
    tables["examples"] = found.examples
    echo_json({name: plain(table, "records") for name, table in tables.items()})


@click.command("name-kinds")
@click.argument("model_path", metavar="MODEL")
@click.argument("names", nargs=-1, metavar="[KIND=NAME]...")
def name_kinds(model_path: str, names: tuple[str, ...]) -> None:
    """Name kinds in the saved MODEL, as in 3="activated B cells", and list them all.

    KIND is a number or the present name. With nothing after the equals sign, a kind gets its default name
    again. Nothing else in the model changes.
    """
    from ..miml.estimators import load_model
    from ..miml.persistence import KIND
    from ..storage import reserved

    if bad := [text for text in names if "=" not in text]:
        raise InputError(f'{bad[0]!r} is not KIND=NAME. Write it as 3="activated B cells", with the quotes.')
    model = load_model(model_path)
    if names:
        with reserved(model_path, overwrite=True, kind=KIND):
            model = load_model(model_path)  # as the last writer left it
            model.name_kinds(dict(text.split("=", 1) for text in names)).save(model_path, overwrite=True)
    click.echo(aligned(model.kinds_.drop(columns="prototypes").reset_index()))


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@output_options(None)
@reading_options
@compute_options
def assign(
    model_path: str, data: str, destination: TableOutput, open_data: DataOpener, seed: int, cluster: Cluster
) -> None:
    """Write a row for each instance of DATA: its bag, position, kind, scores and own columns.

    The cells of an .h5ad file have their names in obs_name, by which the table joins its obs.
    """
    from ..bags import view_of
    from ..miml.estimators import load_model
    from ..miml.frames import annotations
    from ..miml.model import align, fitted_of, kind_results

    destination.check(model_path, data, *open_data.table_paths)
    model = load_model(model_path)
    kinds, names = kind_results(model, "assign").kinds, model.kinds_["name"]
    bags = open_data(data, labels_needed=False)
    frames = annotations(align(model, bags), fitted_of(model).predictor, kinds, names, model.label_names_)
    with cluster(values_in(bags)):
        destination.write(frames, f"the kinds of {view_of(bags).n_instances:,} instances")
