"""The commands fit, effects, interactions, dose-response and second-opinion."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import Cluster, Command, auto_or, compute_options, option_group, values_in
from .outputs import aligned, check_checkpoint_apart, check_spares_inputs, check_table_destination
from .reading import DataOpener, reading_options

if TYPE_CHECKING:
    import pandas as pd

    from ..miml.model import MIMLModel

_DETECTABLE = "the least effect that would show four times in five; for a label, the median of its kinds"


def _with_legend(table: pd.DataFrame, model: MIMLModel) -> str:
    """The table, and below it the meaning of each heading and verdict that it has."""
    from ..miml.model import provenance_of

    provenance = provenance_of(model)
    legend = provenance.analysis.legend(provenance.outcome) | {"detectable": _DETECTABLE}
    used = {*table.columns, *table["verdict"], *table.get("contrast", ())}
    lines = [f"{term}: {meaning}." for term, meaning in legend.items() if term in used]
    return "\n".join([aligned(table), "", *lines]).rstrip()


_MODEL: dict[str, dict[str, Any]] = {
    "n_prototypes": {"type": auto_or(int), "metavar": "N", "help": "k-means centres.  [default: auto]"},
    "predictors": {
        "type": click.Choice(["causes", "all"]),
        "help": "What to predict from.  [default: causes]",
    },
    "kinds": {
        "metavar": "NAME",
        "help": "A per-instance column, such as a cell type, that has your own kinds.",
    },
    "spatial": {
        "type": click.Choice(["niches", "contacts"]),
        "help": "Use positions: take recurring neighbourhoods as the kinds, or test which kinds touch.",
    },
    "method": {"type": click.Choice(["default", "paper"]), "help": "'paper' is the method as published."},
    "scaling": {"type": click.Choice(["auto", "none", "standard", "rank"]), "help": "Of the features."},
    "similarity": {"type": click.Choice(["auto", "relative", "paper"]), "help": "To a prototype."},
    "width": {"type": auto_or(float), "metavar": "RADII", "help": "Of the similarity.  [default: auto]"},
    "alpha": {"type": float, "help": "The chance of any false cause for a label.  [default: 0.05]"},
    "min_effect": {
        "type": float,
        "help": "The size of effect that a cause's 95% interval must lie beyond.  [default: 0]",
    },
    "adjust_for_size": {
        "type": click.Choice(["auto", "yes", "no"]),
        "callback": lambda context, option, word: {"yes": True, "no": False}.get(word, word),
        "help": "'yes' if bags are samples, whose shares matter and whose size is held fixed; 'no' if they "
        "are wholes, whose counts matter.  [default: auto]",
    },
    "sample_instances": {"type": int, "metavar": "N", "help": "Cap on the sample.  [default: 200000]"},
    "sample_bytes": {"metavar": "SIZE", "help": "Cap on the sample.  [default: 256MB]"},
}


# The arguments of `fit` that say how the study was made.
_DESIGN: dict[str, dict[str, Any]] = {
    "outcome": {
        "multiple": True,
        "metavar": "NAME",
        "help": "A metadata column of numbers to explain, in place of labels. May be repeated.",
    },
    "adjust_for": {
        "multiple": True,
        "metavar": "NAME",
        "help": "A metadata column, such as a site, that tests and effects hold fixed. May be repeated.",
    },
    "paired_by": {
        "metavar": "NAME",
        "help": "A metadata column, such as a donor, within which bags are compared.",
    },
    "label_is_treatment": {
        "is_flag": True,
        "help": "The label acts on the instances: say which kinds respond.",
    },
    "reference": {"metavar": "LEVEL", "help": "The class, such as placebo, that each other is set against."},
    "time": {"metavar": "NAME", "help": "A metadata column of follow-up times, for a survival model."},
    "event": {"metavar": "NAME", "help": "The column that says whether each time ended in the event."},
    "event_values": {
        "multiple": True,
        "metavar": "VALUE",
        "help": "A value of --event that is an event, if that isn't plain. May be repeated.",
    },
    "horizon": {
        "type": float,
        "metavar": "TIME",
        "help": "Effects are on the risk by then.  [default: auto]",
    },
}
_SURVIVAL = ("time", "event", "event_values", "horizon")


def needs_labels(design: dict[str, Any]) -> bool:
    return design.get("y") is None and design.get("time") is None


def _estimator(settings: dict[str, Any], design: dict[str, Any]) -> MIMLModel:
    """The one that the options call for. `design` is left with the arguments of its fit."""
    from ..miml.estimators import MIMLCausal, MIMLCausalRegressor, MIMLCausalSurvival

    outcomes = list(design.pop("outcome", ()))
    if design.keys() & set(_SURVIVAL):
        if outcomes or not {"time", "event"} <= design.keys():
            raise click.UsageError("A survival model needs both --time and --event, and no --outcome.")
        return MIMLCausalSurvival(horizon=design.pop("horizon", None), **settings)
    if len(outcomes) == 1 and "reference" in design:
        design["y"] = outcomes[0]
        return MIMLCausal(**settings)
    design["y"] = outcomes or None
    return (MIMLCausalRegressor if outcomes else MIMLCausal)(**settings)


def model_options(command: Command) -> Command:
    """Add the options of an estimator and its fit to a command, which receives ``model`` and ``design``."""

    @functools.wraps(command)
    def with_model(seed: int, given: dict[str, Any], design: dict[str, Any], **arguments: Any) -> None:
        design = {name: value for name, value in design.items() if value is not False}
        model = _estimator({"random_state": seed, **given}, design)
        command(model=model, design=design, **arguments)

    return option_group(_DESIGN, "design")(option_group(_MODEL, "given")(with_model))


@click.command()
@click.argument("data")
@click.option("-o", "--output", metavar="MODEL", help="Save the model to this new folder or s3:// address.")
@click.option("--effects", metavar="FILE", help="Write the effects of all kinds to a .csv, .tsv or .parquet.")
@click.option("--overwrite", is_flag=True, help="Replace a model or table that is already there.")
@click.option(
    "--checkpoint", metavar="FOLDER", help="Keep finished stages, so that the same command resumes."
)
@click.option("--stability", type=click.IntRange(min=1), metavar="N", help="Also refit on N random halves.")
@reading_options
@compute_options
@model_options
def fit(
    data: str,
    output: str | None,
    effects: str | None,
    overwrite: bool,
    checkpoint: str | None,
    stability: int | None,
    design: dict[str, Any],
    model: MIMLModel,
    open_data: DataOpener,
    cluster: Cluster,
) -> None:
    """Find which kinds of instance cause each label of DATA, a store or any readable file, and print them.

    Each label's causes come with its few strongest bystanders and undecided kinds. --effects, or 'daskcaus
    effects' on the saved model, gives every kind.
    """
    from ..miml import summary
    from ..miml.model import check_fit, fitted_of, provenance_of, types_for
    from ..miml.persistence import KIND
    from ..storage import check_writable
    from ..storage.location import Location
    from ..tables.writing import write_table

    if effects is not None:
        check_table_destination(effects, overwrite, data, *open_data.table_paths)
        if output is not None and Location(output).url == Location(effects).url:
            raise InputError(f"--output and --effects both name {output}. Give each a name of its own.")
    check_checkpoint_apart(checkpoint, output)
    if output is not None:
        check_writable(output, overwrite, kind=KIND)
    if stability:
        _, analysis = types_for(model, design)
        analysis.require_causes("--stability", "Leave one of the two options out.")
    bags = open_data(data, labels_needed=needs_labels(design))
    check_fit(model, bags, **design)
    with cluster(values_in(bags) * (1 + (stability or 0))):
        model.fit(bags, **design, checkpoint=checkpoint)
        try:
            if stability:
                model.stability(bags, n_refits=stability)
        finally:  # The fit is kept even if the refits are interrupted.
            if output is not None:
                model.save(output, overwrite)
        if effects is not None:
            write_table(model.effects_, effects, overwrite=overwrite)
    fitted = fitted_of(model)
    provenance = provenance_of(model)
    click.echo(summary.headline(fitted, provenance) + "\n")
    click.echo(_with_legend(summary.overview(fitted, provenance), model))
    if len(pairs := summary.interaction_table(fitted, provenance)):
        click.echo(f"\nThese act together:\n{aligned(pairs)}")
    for written in filter(None, [output, effects]):
        click.echo(f"Wrote {written}")


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: print it]")
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
def effects(model_path: str, output: str | None, overwrite: bool) -> None:
    """Print or write the effect, tests and verdict of every kind for every label of MODEL.

    The printed table is rounded, with each label's causes first. The file has all the columns of the model's
    table of effects, in full precision.
    """
    from ..miml import summary
    from ..miml.estimators import load_model
    from ..miml.model import fitted_of, provenance_of
    from ..tables.writing import write_table

    check_spares_inputs(output, model_path)
    model = load_model(model_path)
    table = model.effects_  # A model that lacks them refuses here, whether to print or to write.
    if output is None:
        rows = summary.every_effect(fitted_of(model), provenance_of(model))
        click.echo(_with_legend(rows, model))
    else:
        write_table(table, output, overwrite=overwrite)
        click.echo(f"Wrote {len(table):,} effects to {output}")


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: print it]")
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
def interactions(model_path: str, output: str | None, overwrite: bool) -> None:
    """Print or write the pairs of kinds that act together in MODEL.

    A pair's effect is how much of the one kind's effect is lost under the other's contrast.
    """
    from ..miml import summary
    from ..miml.estimators import load_model
    from ..miml.model import fitted_of, provenance_of
    from ..tables.writing import write_table

    check_spares_inputs(output, model_path)
    model = load_model(model_path)
    table = model.interactions_
    if output is not None:
        write_table(table, output, overwrite=overwrite)
        click.echo(f"Wrote {len(table):,} interactions to {output}")
    elif len(table):
        click.echo(aligned(summary.interaction_table(fitted_of(model), provenance_of(model))))
    else:
        click.echo("No two kinds were shown to act together.")


@click.command("dose-response")
@click.argument("model_path", metavar="MODEL")
@click.argument("kind")
@click.option("--label", metavar="NAME", help="Which label, if the model has several.")
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet.  [default: print it]")
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
def dose_response(model_path: str, kind: str, label: str | None, output: str | None, overwrite: bool) -> None:
    """Print or write the mean outcome had every bag each of some amounts of KIND, with its 95% interval."""
    from ..miml.estimators import load_model
    from ..tables.writing import write_table

    check_spares_inputs(output, model_path)
    curve = load_model(model_path).dose_response(label, kind)
    if output is None:
        click.echo(aligned(curve))
    else:
        write_table(curve, output, overwrite=overwrite)
        click.echo(f"Wrote {len(curve):,} doses to {output}")


@click.command("second-opinion")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--chains", type=click.IntRange(min=1), default=16, show_default=True, metavar="N")
@click.option(
    "--max-time", type=click.FloatRange(min=0, min_open=True), metavar="SECONDS", help="For sampling."
)
@reading_options
@compute_options
def second_opinion(
    model_path: str,
    data: str,
    chains: int,
    max_time: float | None,
    open_data: DataOpener,
    seed: int,
    cluster: Cluster,
) -> None:
    """Set each cause of MODEL beside CrossCat's probability that it shares a view with its label in DATA.

    A low same_view casts doubt on a cause. 'others' is the mean for the label's other kinds.
    Among many entangled labels, true causes often score low too.
    """
    from .. import bridge
    from ..miml.estimators import load_model

    model, bags = load_model(model_path), open_data(data)
    if model.causes_.empty:
        click.echo("The model names no cause, so there is nothing to give an opinion on.")
        return
    with cluster():
        opinion = bridge.second_opinion(model, bags, n_chains=chains, max_time=max_time, random_state=seed)
    columns = ["label", "kind", "name", "effect", "p_value", "same_view", "others"]
    opinion = opinion.drop_duplicates(["label", "kind"])[columns]  # A kind's prototypes share their figures.
    click.echo(aligned(opinion.assign(p_value=opinion["p_value"].map("{:.0e}".format))))
