"""The settings of `read_bags`, as the readers receive them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

from daskcaus.errors import InputError
from daskcaus.tables.base import TableOptions
from daskcaus.tables.names import fold_name, match_column, option, require_column
from daskcaus.validation import as_names, quoted

from ..per_instance import COLUMN_PARTS

NO_FEATURES = NO_GROUPS = NO_IMAGES = "none"
_LISTS = ("label_columns", "positive", "feature_columns", "drop_columns", "image_column", "missing_values")
_CHOICES = {
    "unmatched": ("error", "drop", "keep"),
    "missing_codes": ("error", "drop", "keep"),
    "instances_in": (None, "rows", "columns"),
    "labels_in": (None, "rows", "columns"),
}


@dataclass(frozen=True)
class ReadSettings:
    labels: Any = None
    metadata: Any = None
    features: str | None = None
    cofactor: float | None = None
    compensate: bool = True
    counts: bool = False
    weights: str | None = None
    id_column: str | None = None
    label_id_column: str | None = None
    label_columns: Sequence[str] = ()
    positive: Sequence[str] = ()
    groups: str | None = None
    feature_columns: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    position_columns: Sequence[str] = ()
    positions_within: Sequence[str] = ()
    image_column: Sequence[str] = ()  # one at most
    instance_labels: str | None = None
    unmatched: str = "error"
    instances_in: str | None = None
    labels_in: str | None = None
    variable: str | None = None
    missing_values: Sequence[str] = ()
    missing_codes: str = "error"
    table: TableOptions = field(default_factory=TableOptions)
    label_table: TableOptions = field(default_factory=lambda: TableOptions(prefix="label_"))

    @classmethod
    def of(cls, **given: Any) -> "ReadSettings":
        """From the arguments of `read_bags`, in any of the forms that it takes."""
        given |= {name: as_names(given[name]) for name in _LISTS}
        for name in "position_columns", "positions_within":
            given[name] = tuple(part.strip() for names in as_names(given[name]) for part in names.split(","))
        for name in "id_column", "label_id_column":
            # Several columns are one name, with commas, as on the command line.
            if isinstance(given[name], list | tuple) and all(isinstance(part, str) for part in given[name]):
                given[name] = ",".join(given[name])
        if given["instance_labels"] is not None:
            given["instance_labels"] = os.fspath(given["instance_labels"])
        shared = {name: given[name] for name in ("decimal", "encoding")}
        for prefix in "", "label_":
            own = {name: given[prefix + name] for name in ("separator", "header_row", "sheet")}
            given[f"{prefix}table"] = TableOptions(**shared, **own, prefix=prefix)
        return cls(**{each.name: given[each.name] for each in fields(cls)})

    @property
    def kept_columns(self) -> list[str]:
        """Those that are given a part beside each instance, and so are no features."""
        return [name for part in COLUMN_PARTS for name in getattr(self, part) if name != NO_IMAGES]

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                allowed = quoted(filter(None, choices))
                raise InputError(f"{option(name)} must be one of {allowed}, not {value!r}.")
        for name in ("id_column", "label_id_column", "groups", "weights"):
            if not isinstance(value := getattr(self, name), str | None):
                off = f", or {NO_GROUPS!r} for independent bags" * (name == "groups")
                raise InputError(
                    f"{option(name)} must be a column's name{off}, not a {type(value).__name__}."
                )
        if len(self.image_column) > 1:
            raise InputError(f"{option('image_column')} names one column, not {quoted(self.image_column)}.")
        if self.counts and (self.weights or self.cofactor or self.features):
            raise InputError(
                f"{option('counts')} reads a column of counts for each kind, so leave out "
                f"{option('weights')}, {option('cofactor')} and {option('features')}."
            )
        if not isinstance(self.features, str | None):
            raise InputError(
                f"{option('features')} names one matrix of an AnnData, such as 'X_pca', and can't be a "
                f"{type(self.features).__name__}. To choose columns, use {option('feature_columns')}."
            )
        if self.features == NO_FEATURES and self.feature_columns:
            raise InputError(f"{option('features')} is 'none', so leave out {option('feature_columns')}.")
        is_number = isinstance(self.cofactor, Real) and not isinstance(self.cofactor, bool)
        if self.cofactor is not None and not (is_number and 0 < self.cofactor < float("inf")):
            raise InputError(
                f"{option('cofactor')} must be a number above zero, not {self.cofactor!r}. The usual ones "
                "are 5 for mass cytometry and 150 for flow."
            )


def matching(pattern: str, columns: Sequence[str]) -> list[str]:
    """The columns that a name, a pattern such as ``f*`` or a list such as ``a,b`` stands for."""
    if (column := match_column(pattern, columns)) is not None:
        return [column]
    if "," in pattern:
        parts = [matching(part.strip(), columns) for part in pattern.split(",")]
        return [column for part in parts for column in part] if all(parts) else []
    return [column for column in columns if fnmatchcase(fold_name(column), fold_name(pattern))]


def select(patterns: Sequence[str], columns: Sequence[str], source: str, setting: str) -> list[str]:
    """The columns that a setting asks for, in its order."""
    chosen: list[str] = []
    for pattern in patterns:
        chosen += matching(pattern, columns) or [require_column(pattern, columns, source, setting)]
    return list(dict.fromkeys(chosen))


def positions_matching(pattern: str, columns: Sequence[str]) -> list[int]:
    """The positions of the `matching` columns, or else the position that the pattern spells, such as -1."""
    if found := set(matching(pattern, columns)):
        return [position for position, name in enumerate(columns) if name in found]
    is_position = pattern.removeprefix("-").isdecimal() and -len(columns) <= int(pattern) < len(columns)
    return [int(pattern) % len(columns)] if is_position else []
