"""From a fitted model and a change to its table to the updated model, and an account of what changed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...validation import listed
from ..run.carrying import Origins, carry_chains
from ..run.chains import samples_per_chain
from ..sampler.sweep import Problem
from ..schema.editing import Edit, check_ids, edited_schema
from ..schema.encoding import Schema
from .groups import Grouping
from .numbering import Earlier
from .samples import Posterior

_named = partial(listed, most=10)


def updated(
    grouping: Grouping, edit: Edit, declared: Mapping[Any, Any], informative_blanks: Any, bounds: Any
) -> Posterior:
    before = grouping.posterior
    schema, frame = edited_schema(before.schema, edit.frame, declared, informative_blanks, bounds)
    check_ids(schema.id_column, before.frame, frame)
    table, columns = schema.table(frame), before.schema.names.get_indexer(schema.names)
    origins = Origins(edit.origins, columns, (columns >= 0) & (before.table.kinds[columns] == table.kinds))

    def moved(lists: list[list[int]]) -> list[list[int]]:
        places = (np.flatnonzero(np.isin(columns, each)).tolist() for each in lists)
        return [each for each in places if len(each) > 1]

    plan = replace(
        before.plan,
        samples_per_chain=samples_per_chain(before.plan.samples_per_chain, len(frame), len(before.chains)),
        together=moved(before.plan.together),
        apart=moved(before.plan.apart),
        earlier_sweeps=before.plan.earlier_sweeps + max(chain.n_sweeps for chain in before.chains),
    )
    problem = Problem.of(table, plan.together, plan.apart)
    chains = carry_chains(problem, plan, before.chains, origins, edit.share)
    categories = grouping.row_clusters.to_numpy(np.int16).T
    categories = np.where(edit.origins >= 0, categories[:, edit.origins], np.int16(-1))
    notes = [["table", None, edit.summary], *_column_notes(before.schema, schema)]
    earlier = Earlier(grouping.numbers, grouping.names, categories, notes, next_row(before))
    return Posterior(schema, frame, table, plan, chains, earlier)


def next_row(posterior: Posterior) -> int:
    """The number for a new row: above that of every row that the table has or had."""
    index = posterior.frame.index
    after_present = int(index.max()) + 1 if index.dtype.kind in "iu" else 0
    return max(after_present, posterior.earlier.next_row if posterior.earlier else 0)


def _column_notes(before: Schema, after: Schema) -> Iterator[list[Any]]:
    """A level that is gone is not named, since that would be a trace of its rows."""
    earlier = {column.name: column for column in before.columns}
    for column in after.columns:
        if (old := earlier.get(column.name)) is None:
            yield ["column", column.name, f"new, as {column.type}"]
            continue
        if old.type != column.type:
            yield ["column", column.name, f"now {column.type}, and no longer {old.type}"]
        if column.has_levels and (fresh := [each for each in column.levels if each not in old.levels]):
            yield ["column", column.name, f"new levels: {_named(fresh)}"]


def changes(grouping: Grouping) -> pd.DataFrame:
    earlier = grouping.posterior.earlier
    notes = [] if earlier is None else [*earlier.notes, *_group_notes(grouping, earlier)]
    return pd.DataFrame(notes, columns=["what", "name", "change"], dtype=object)


def _group_notes(grouping: Grouping, earlier: Earlier) -> Iterator[list[Any]]:
    for number, names in zip(grouping.numbers, grouping.names, strict=True):
        if number not in earlier.numbers:
            yield ["group", number, f"new, with {_named(names)}"]
            continue
        place = earlier.numbers.index(number)
        old_names, old, new = earlier.groups[place], earlier.categories[place], grouping.row_clusters[number]
        differences = {
            "gained": [name for name in names if name not in old_names],
            "lost": [name for name in old_names if name not in names],
            "has the new categories": np.setdiff1d(new, old).tolist(),
            "no longer has the categories": np.setdiff1d(old[old >= 0], new).tolist(),
        }
        yield from (["group", number, f"{how} {_named(some)}"] for how, some in differences.items() if some)
        if n_moved := np.sum((old >= 0) & (old != new)):
            yield ["group", number, f"{n_moved:,} of {np.sum(old >= 0):,} rows changed category"]
    for number, names in zip(earlier.numbers, earlier.groups, strict=True):
        if number not in grouping.numbers:
            yield ["group", number, f"gone; it had {_named(names)}"]
