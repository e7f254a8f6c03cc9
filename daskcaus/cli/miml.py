"""The commands fit, effects, interactions, dose-response and second-opinion."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import click

from .options import (
    COUNT,
    SECONDS,
    Cluster,
    Command,
    Option,
    auto_or,
    compute_options,
    option_group,
    repeatable,
    values_in,
)
from .outputs import TableOutput, aligned, check_apart, check_checkpoint_apart, output_options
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


_MODEL = [
    Option("--n-prototypes N", "k-means centres.  [default: auto]", type=auto_or(int)),
    Option("--predictors", "What to predict from.  [default: causes]", type=click.Choice(["causes", "all"])),
    Option("--kinds NAME", "A per-instance column, such as a cell type, that has your own kinds."),
    Option(
        "--spatial",
        "Use positions: take recurring neighbourhoods as the kinds, or test which kinds touch.",
        type=click.Choice(["niches", "contacts"]),
    ),
    Option("--method", "'paper' is the method as published.", type=click.Choice(["default", "paper"])),
    Option("--scaling", "Of the features.", type=click.Choice(["auto", "none", "standard", "rank"])),
    Option("--similarity", "To a prototype.", type=click.Choice(["auto", "relative", "paper"])),
    Option("--width RADII", "Of the similarity.  [default: auto]", type=auto_or(float)),
    Option("--alpha", "The chance of any false cause for a label.  [default: 0.05]", type=float),
    Option(
        "--min-effect",
        "The size of effect that a cause's 95% interval must lie beyond.  [default: 0]",
        type=float,
    ),
    Option(
        "--adjust-for-size",
        "'yes' if bags are samples, whose shares matter and whose size is held fixed; 'no' if they "
        "are wholes, whose counts matter.  [default: auto]",
        type=click.Choice(["auto", "yes", "no"]),
        callback=lambda context, option, word: {"yes": True, "no": False}.get(word, word),
    ),
    Option("--sample-instances N", "Cap on the sample.  [default: 200000]", type=int),
    Option("--sample-bytes SIZE", "Cap on the sample.  [default: 256MB]"),
]
# The arguments of `fit` that say how the study was made.
_DESIGN = [
    repeatable("--outcome NAME", "A metadata column of numbers to explain, in place of labels."),
    repeatable("--adjust-for NAME", "A metadata column, such as a site, that tests and effects hold fixed."),
    Option("--paired-by NAME", "A metadata column, such as a donor, within which bags are compared."),
    Option("--label-is-treatment", "The label acts on the instances: say which kinds respond.", default=None),
    Option("--reference LEVEL", "The class, such as placebo, that each other is set against."),
    Option("--time NAME", "A metadata column of follow-up times, for a survival model."),
    Option("--event NAME", "The column that says whether each time ended in the event."),
    repeatable("--event-values VALUE", "A value of --event that is an event, if that isn't plain."),
    Option("--horizon TIME", "Effects are on the risk by then.  [default: auto]", type=float),
]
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
        model = _estimator({"random_state": seed, **given}, design)
        command(model=model, design=design, **arguments)

    return option_group("design", _DESIGN)(option_group("given", _MODEL)(with_model))


@click.command()
@click.argument("data")
@Option("-o --output MODEL", "Save the model to this new folder or s3:// address.")
@Option("--effects FILE", "Write the effects of all kinds to a .csv, .tsv or .parquet.")
@Option("--overwrite", "Replace a model or table that is already there.")
@Option("--checkpoint FOLDER", "Keep finished stages, so that the same command resumes.")
@Option("--stability N", "Also refit on N random halves.", type=COUNT)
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
    from ..tables.writing import write_table

    TableOutput(effects, overwrite).check(data, *open_data.table_paths)
    check_apart(output, effects, "--effects")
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
@output_options("print it")
def effects(model_path: str, destination: TableOutput) -> None:
    """Print or write the effect, tests and verdict of every kind for every label of MODEL.

    The printed table is rounded, with each label's causes first. The file has all the columns of the model's
    table of effects, in full precision.
    """
    from ..miml import summary
    from ..miml.estimators import load_model
    from ..miml.model import fitted_of, provenance_of

    destination.check(model_path)
    model = load_model(model_path)
    results = fitted_of(model), provenance_of(model)
    destination.put(model.effects_, "effects", lambda: _with_legend(summary.every_effect(*results), model))


@click.command()
@click.argument("model_path", metavar="MODEL")
@output_options("print it")
def interactions(model_path: str, destination: TableOutput) -> None:
    """Print or write the pairs of kinds that act together in MODEL.

    A pair's effect is how much of the one kind's effect is lost under the other's contrast.
    """
    from ..miml import summary
    from ..miml.estimators import load_model
    from ..miml.model import fitted_of, provenance_of

    destination.check(model_path)
    model = load_model(model_path)

    def shown() -> str:
        pairs = summary.interaction_table(fitted_of(model), provenance_of(model))
        return aligned(pairs) if len(pairs) else "No two kinds were shown to act together."

    destination.put(model.interactions_, "interactions", shown)


@click.command("dose-response")
@click.argument("model_path", metavar="MODEL")
@click.argument("kind")
@Option("--label NAME", "Which label, if the model has several.")
@output_options("print it")
def dose_response(model_path: str, kind: str, label: str | None, destination: TableOutput) -> None:
    """Print or write the mean outcome had every bag each of some amounts of KIND, with its 95% interval."""
    from ..miml.estimators import load_model

    destination.check(model_path)
    curve = load_model(model_path).dose_response(label, kind)
    destination.put(curve, "doses", lambda: aligned(curve))


@click.command("second-opinion")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@Option("--chains N", type=COUNT, default=16)
@Option("--max-time SECONDS", "For sampling.", type=SECONDS)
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
