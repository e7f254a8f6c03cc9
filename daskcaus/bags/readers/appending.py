"""Adding bags to a store, whose own instances stay in the files where they are."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.storage import PathLike
from daskcaus.tables.names import option, warn
from daskcaus.tables.numbers import whole_if_possible
from daskcaus.validation import quoted

from ..arrays import BagArrays
from ..blocks import block_rows
from ..cofactor import with_cofactor
from ..collection import Bags, open_bags, view_of
from ..matrices import held_values, with_values
from ..per_instance import COLUMN_PARTS, INSTANCE_LABEL, as_strings
from ..writer import BagWriter
from .base import Columns, take_columns
from .labels.joining import chosen_groups
from .settings import NO_FEATURES, NO_GROUPS, ReadSettings


def read_like_store(read: Callable[[ReadSettings], Bags], settings: ReadSettings, store: PathLike) -> Bags:
    """With the store's parts for columns. A few bags may not show, as its own did, which are no features."""
    old = open_bags(store)
    reading = view_of(old).source.reading
    parts: dict[str, Any] = {part: getattr(settings, part) or reading.get(part, ()) for part in COLUMN_PARTS}
    settings = replace(settings, **parts)
    new = read(settings)
    added = set(new.feature_names or ()) - set(old.feature_names or ())
    lacking = set(old.feature_names or ()) - set(new.feature_names or ())
    if not (added or lacking) or not (added <= _other_columns(old) and lacking <= _other_columns(new)):
        return new
    if old.feature_names:
        return read(replace(settings, feature_columns=old.feature_names))
    return read(replace(settings, features=NO_FEATURES))


def _other_columns(bags: Bags) -> set[str]:
    return {*view_of(bags).source.attributes["instance_columns"], *bags.metadata}


def appended(store: PathLike, new: Bags) -> Bags:
    """The store's bags and then the new ones, written all or nothing."""
    open_bags(store)  # so that a wrong path is called so, and nothing is made there
    added = view_of(new)
    with BagWriter(store, overwrite=True) as writer:
        stored = writer.reopen()
        old = Bags(stored)
        _require_alike(old, new, str(store))
        order = _feature_order(old, new, str(store))
        own = set(stored.attributes["instance_columns"])
        # What never varies within a few new bags may still be a column of the store's instances.
        described = _with_lone_values(new, old.metadata.columns)
        steady = described[[name for name in described if name in own and name not in old.metadata]]
        metadata = _joined(old.metadata, described.drop(columns=steady.columns))
        groups = _groups(old, new, metadata, str(store))
        of_bags = set(old.metadata.columns.intersection(described.columns)) - own
        names = [name for name in added.source.attributes["instance_columns"] if name not in of_bags]
        if odd := sorted({*names, *steady} ^ own):
            warn(f"{store} and the new bags differ in the columns {quoted(odd)}, which get blanks.")
        present = added.source.transform.get("cofactor", stored.transform.get("cofactor"))
        cofactors = (present, stored.transform.get("cofactor", present))
        dtype = stored.instances.read(0, 0).dtype
        ends = np.cumsum(added.sizes)
        start = 0
        for runs in added.row_runs(block_rows(new.n_features)):
            rows, given = added.source.take(runs)
            rows = take_columns(rows, order)
            owners = np.searchsorted(ends, start + np.arange(len(runs)), "right")
            start += len(runs)
            columns = {str(name): values.to_numpy()[owners] for name, values in steady.items()}
            columns |= {name: given[name] for name in names}
            values = held_values(rows).astype(np.promote_types(rows.dtype, dtype), copy=False)
            rows = with_values(rows, with_cofactor(values, *cofactors))
            writer.append(rows, _as_in_store(columns, new, old))
        n_dropped = sum(each.reading.get("n_dropped", 0) for each in (stored, added.source))
        written = writer.finish(
            np.concatenate([view_of(old).sizes, added.sizes]),
            ids=metadata.index,
            labels=pd.concat([old.labels, new.labels]),
            groups=groups,
            metadata=metadata,
            feature_names=old.feature_names,
            reading=added.source.column_parts
            | stored.reading
            | ({"n_dropped": n_dropped} if n_dropped else {}),
            weights=stored.weights_column,
            kinds=stored.kinds_column,
        )
    return Bags(written)


def _with_lone_values(new: Bags, wanted: pd.Index) -> pd.DataFrame:
    """Their metadata. Bags of one instance each can't show that a column describes the bag."""
    if (view_of(new).sizes != 1).any():
        return new.metadata
    columns = view_of(new).instance_columns(np.arange(len(new)), np.zeros(len(new))).set_axis(new.ids)
    return new.metadata.join(columns[wanted.intersection(columns.columns).difference(new.metadata.columns)])


def _require_alike(old: Bags, new: Bags, store: str) -> None:
    if len(repeated := new.ids.intersection(old.ids)):
        raise InputError(f"{store} has bags with the ids {quoted(repeated)} already. Add only new ones.")
    if set(new.labels) != set(old.labels):
        raise InputError(
            f"The labels of {store} are {quoted(old.labels, 10) or 'none'}, but those of the new bags are "
            f"{quoted(new.labels, 10) or 'none'}. Give the same, with blanks where they are unknown. If the "
            f"new bags lack a class, give all bags' labels, and set {option('unmatched')} to 'drop'."
        )
    own = _how_read(view_of(old).source)
    for setting, value in _how_read(view_of(new).source).items():
        if own.get(setting, value) != value:
            raise InputError(
                f"{store} was read with {option(setting)} as {own[setting]!r}. Read the new bags so too."
            )


def _how_read(source: BagArrays) -> dict[str, Any]:
    """The settings that can't be made up for afterwards, as a cofactor can."""
    settings = {
        **source.transform,
        "counts": source.kinds_column is not None,
        "weights": source.weights_column,
    }
    return {name: value for name, value in settings.items() if name != "cofactor"}


def _feature_order(old: Bags, new: Bags, store: str) -> NDArray[np.intp]:
    names = pd.Index(old.feature_names or [])
    given = pd.Index(new.feature_names or [])
    is_by_name = len(names) and len(given) and not names.equals(given)
    odd = names.symmetric_difference(given) if is_by_name else []
    if len(odd) or old.n_features != new.n_features or (is_by_name and given.has_duplicates):
        raise InputError(
            f"{store} has {old.n_features:,} features and the new bags have {new.n_features:,}"
            f"{f', which differ in {quoted(odd)}' * bool(len(odd))}. "
            f"Choose the same with {option('feature_columns')}."
        )
    return given.get_indexer(names) if is_by_name else np.arange(new.n_features)


def _joined(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Grades keep their order. What is text in one is so in both, so that patient 7 is not also '7'."""
    joined = pd.concat([old, new])
    for name in old.columns.intersection(new.columns):
        dtype = old[name].dtype
        if isinstance(dtype, pd.CategoricalDtype) and new[name].dropna().isin(dtype.categories).all():
            joined[name] = joined[name].astype(dtype)
        elif joined[name].dtype == object and joined[name].dropna().map(type).nunique() > 1:
            joined[name] = pd.Series(as_strings(joined[name].to_numpy()), joined.index).replace("", None)
    return joined


def _groups(old: Bags, new: Bags, metadata: pd.DataFrame, store: str) -> Any:
    source = view_of(old).source
    own = [view_of(each).source.groups for each in (old, new)]
    if own[0] is None:
        # A patient's second bag may come only now.
        asked = NO_GROUPS if source.reading.get("is_independent", True) else None
        return chosen_groups(metadata, asked, None if own[1] is None else str(own[1].name))
    name = own[0].name
    if name in old.metadata and name in new.metadata:
        return chosen_groups(metadata, None, str(name))
    if new.groups is None:
        raise InputError(f"The bags of {store} are grouped by {name!r}. Give the new bags that column too.")
    return _joined(*(pd.DataFrame({name: each.groups}, each.ids) for each in (old, new)))[name]


def _as_in_store(columns: Columns, new: Bags, old: Bags) -> Columns:
    stored = view_of(old).source
    for name in columns.keys() & stored.attributes["instance_columns"].keys():
        values = columns[name]
        kind = stored.instance_column(name, np.zeros(0, int)).dtype.kind
        if name == INSTANCE_LABEL and values.ndim == 2 and new.labels.size:
            columns[name] = values[:, new.labels.columns.get_indexer(old.labels.columns)]
        elif values.ndim == 1 and kind != "O" and values.dtype.kind != kind:
            with suppress(ValueError):  # The store's column then becomes text.
                numbers = pd.to_numeric(values)
                columns[name] = numbers if kind == "f" else whole_if_possible(numbers)
    # Relative paths start from the store's first table, so those of a table elsewhere are made absolute.
    reading = view_of(new).source.reading
    if (folders := reading.get("image_folders")) != stored.reading.get("image_folders", folders) and folders:
        (name,) = reading["image_column"]
        paths = pd.Series(as_strings(columns[name]))
        is_relative = ~paths.str.match(r"$|/|[A-Za-z][\w+.-]*:")
        columns[name] = paths.mask(is_relative, f"{folders[0]}/" + paths).to_numpy(object)
    return columns
