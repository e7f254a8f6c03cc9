"""What the CrossCat commands start from: a saved model, or a table and the options of a fit."""

from __future__ import annotations

import csv
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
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
)
from .reading import table_options

if TYPE_CHECKING:
    import pandas as pd

    from ..crosscat.estimator import CrossCat


def _split(text: str, form: str, *, at_last: bool = False) -> tuple[str, str]:
    name, _, value = text.rpartition("=") if at_last else text.partition("=")
    if not name or not value:
        raise ValueError(f"{text!r} is not of the form {form}.")
    return name, value


def comma_separated(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def named_values(text: str) -> tuple[str, list[str]]:
    name, levels = _split(text, "NAME=A,B,C")
    return name, comma_separated(levels)


def named_range(text: str) -> tuple[str, tuple[str | None, str | None]]:
    name, ends = _split(text, "NAME=LOW..HIGH", at_last=True)
    low, dots, high = ends.partition("..")
    if not dots:
        raise ValueError(f"{text!r} is not of the form NAME=LOW..HIGH. One end may be left out.")
    return name, (low or None, high or None)


def _rule(text: str) -> tuple[str, str, list[str]]:
    names, values = _split(text, "NAME:OTHER=A,B")
    name, _, other = names.partition(":")
    if not name or not other:
        raise ValueError(f"{text!r} is not of the form NAME:OTHER=A,B.")
    return name, other, comma_separated(values)


def _flattened(context: click.Context, option: click.Parameter, lists: list[list[str]]) -> tuple[str, ...]:
    return tuple(name for names in lists for name in names)


def listing(usage: str, help: str) -> Option:
    """An option whose command receives one tuple of all the names, however often it is given."""
    return Option(usage, help, type=comma_separated, multiple=True, callback=_flattened)


_RUN = [
    Option("--sweeps N", "Per chain.  [default: until the answers stop changing]", type=auto_or(int)),
    Option("--max-time SECONDS", "For sampling.", type=SECONDS),
    Option("--checkpoint FOLDER", "Keep the chains' progress, so that the same command resumes."),
]
_TYPES = [
    repeatable(
        "--type NAME=TYPE",
        "continuous, binary, categorical, ordinal, count, date, id, text or ignore.",
        type=lambda text: _split(text, "NAME=TYPE", at_last=True),
    ),
    repeatable("--levels NAME=A,B,C", "All of a column's levels, seen or not.", type=named_values),
    repeatable("--grades NAME=A,B,C", "An ordinal column's levels, from least to most.", type=named_values),
]
_COLUMNS = [
    *_TYPES,
    repeatable("--missing CODE", "Such as --missing=-99, or 'not -999' to keep that number."),
    repeatable("--not-applicable NAME:OTHER=A,B", "NAME does not apply where OTHER is A or B.", type=_rule),
    listing("--blank-means-none A,B", "In these columns a blank is the level 'none', or zero."),
    listing("--informative-blanks A,B", "Model where these columns are blank, too; 'all' for every column."),
    repeatable("--bounds NAME=LOW..HIGH", "The range that a column can hold.", type=named_range),
]
_MODEL = [
    Option("--chains N", "Independent chains.  [default: 16]", type=COUNT),
    *_COLUMNS,
    repeatable("--together A,B", "Columns that must share a view.", type=comma_separated),
    repeatable("--apart A,B", "Columns that must not.", type=comma_separated),
]
_ANSWERS = Option(
    "--answers",
    "Plain answers are the posterior's own.  [default: refined, or as the model was saved]",
    type=click.Choice(["refined", "plain"]),
)


@dataclass(frozen=True)
class ModelSource:
    """The options with which to open a saved model, or to read a table and fit a model to it."""

    settings: dict[str, Any]
    answers: str | None
    run: dict[str, Any]
    seed: int
    table_settings: dict[str, Any]
    cluster: Cluster

    def open(self, path: str, *, draws: bool = False) -> tuple[CrossCat, pd.DataFrame | None]:
        """The model, and the table if it is yet to be fitted. Whatever `draws` has a use for a new seed."""
        from ..crosscat.schema.encoding import check_size
        from ..storage import stored_kind

        table = None if stored_kind(path) else read_rows(path, self.table_settings)

        from ..crosscat.estimator import CrossCat, load_model  # It takes seconds, so bad files go first.

        if table is None:
            model = load_model(path)
            is_reseeded = not draws and self.seed not in (0, model.random_state)
            if fixed := [*self.settings, *["seed"] * is_reseeded]:
                raise InputError(
                    f"{path} is a saved model, so --{fixed[0].replace('_', '-')} is settled. "
                    "To change it, fit the table again."
                )
        else:
            check_size(*table.shape)
            model = CrossCat(
                n_chains=self.settings.get("chains", CrossCat().n_chains),
                random_state=self.seed,
                together=list(self.settings.get("together", ())) or None,
                apart=list(self.settings.get("apart", ())) or None,
                **column_settings(self.settings, table),
            )
        return model.set_params(refine=self.answers == "refined") if self.answers else model, table

    def sample(self, model: CrossCat, table: pd.DataFrame | None, *, resume: bool = False) -> None:
        """Fit the table. A saved model makes more sweeps if `resume` is set or an option asks for them."""
        sweeps = self.run.get("sweeps", "auto")
        max_time, checkpoint = self.run.get("max_time"), self.run.get("checkpoint")
        if table is not None:
            model.set_params(n_iter=sweeps, max_time=max_time).fit(table, checkpoint=checkpoint)
        elif resume or self.run:
            model.resume(sweeps, max_time, checkpoint=checkpoint)

    @contextmanager
    def fitted(self, path: str, *, draws: bool = False) -> Iterator[CrossCat]:
        """The model, ready for queries, which run on the cluster until the context is left."""
        model, table = self.open(path, draws=draws)
        with self.cluster():
            self.sample(model, table)
            yield model


def column_settings(given: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """The settings that say how to model the columns, from the options that were given."""
    rules: dict[str, dict[str, list[str]]] = {}
    for name, other, values in given.get("not_applicable", ()):
        rules.setdefault(name, {}).setdefault(other, []).extend(values)
    grades = {name: {"ordinal": levels} for name, levels in given.get("grades", ())}
    informative = list(given.get("informative_blanks", ()))
    return {
        "column_types": dict(given.get("type", ()) + given.get("levels", ())) | grades or None,
        "missing_values": list(given.get("missing", ())) or None,
        "not_applicable": rules or None,
        "informative_blanks": (informative == ["all"] and "all" not in table) or informative or None,
        "blank_means_none": list(given.get("blank_means_none", ())) or None,
        "bounds": dict(given.get("bounds", ())) or None,
    }


column_options = option_group("given", _COLUMNS)
type_options = option_group("given", _TYPES)


def source_options(command: Command) -> Command:
    """Add the options of a table and its fit to a command, which receives them as ``source``."""

    @table_options
    @compute_options
    @option_group("settings", _MODEL)
    @_ANSWERS
    @option_group("run", _RUN)
    @functools.wraps(command)
    def with_source(**arguments: Any) -> None:
        source = ModelSource(*(arguments.pop(field.name) for field in fields(ModelSource)))
        command(source=source, **arguments)

    return with_source


def read_rows(path: str | None, table_settings: dict[str, Any]) -> pd.DataFrame | None:
    from ..crosscat.schema.encoding import read_for_model

    return None if path is None else read_for_model(path, **table_settings)


def row_labels(model: CrossCat, names: Sequence[Any]) -> pd.Index:
    """The fitted rows that a user named: values of the id column, or else the rows' numbers."""
    import pandas as pd

    from ..crosscat.estimator import grouping_of
    from ..tables.cells import number_text

    def as_typed(value: Any) -> str:
        return number_text(value) if isinstance(value, float) else str(value)

    fitted = grouping_of(model).posterior
    id_column = fitted.schema.id_column
    index = fitted.frame.index if id_column is None else pd.Index(fitted.frame[id_column])
    known = pd.Series(list(map(as_typed, index.tolist())))
    places = pd.Series(known.index, known.array)[~known.duplicated(keep=False).to_numpy()]
    for name in (name for name in map(as_typed, names) if name not in places):
        by = "their numbers" if id_column is None else f"the column {id_column!r}"
        raise InputError(
            f"{(known == name).sum()} fitted rows are called {name!r}. Rows go by {by}, such as {known[0]!r}."
        )
    return index[places[list(map(as_typed, names))]]
