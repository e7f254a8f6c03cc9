"""The user's own kinds. The model reads each instance as a row of zeros with a 1 in its kind's column."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bags import Bags, view_of
from ...bags.arrays import BagArrays
from ...bags.blocks import MAX_BLOCK_ROWS, IndicatorRows, Runs
from ...errors import InputError
from ...storage import digest
from ...validation import listed
from .bag_table import MAX_PROTOTYPES, Prototypes
from .scaling import Scaler

BLANK = "(blank)"


class _KindArrays(BagArrays):
    """A collection whose features say which of the `names` each instance has. -1 in `numbers` is none."""

    def __init__(self, plain: BagArrays, column: str, names: list[str], numbers: NDArray) -> None:
        fingerprint = digest(plain.attributes["fingerprint"], column, names, numbers)
        changes = {
            "n_features": len(names),
            "feature_names": names,
            "sparse": False,
            "fingerprint": fingerprint,
            "reading": {"id_column": plain.reading.get("id_column")},
        }
        super().__init__(plain.arrays, {**plain.attributes, **changes})
        # The workers get the rows from here, and need not see the store.
        self.location = None
        self.numbers = numbers
        self.plain = plain

    @cached_property
    def instances(self) -> IndicatorRows:
        return IndicatorRows(self.numbers, self.attributes["n_features"])


def _texts(values: NDArray) -> list[str]:
    """Whole numbers read alike, whether or not a blank has made them floats."""
    words = (
        f"{value:.15g}" if isinstance(value, float) else " ".join(str(value).split())
        for value in values.tolist()
    )
    return [BLANK if word in ("", "nan") else word for word in words]


def _numbered(source: BagArrays, column: str) -> tuple[list[str], NDArray]:
    """The column's values in the whole collection, and each instance's number among them."""
    if column not in (columns := source.attributes["instance_columns"]):
        is_feature = column in (source.attributes["feature_names"] or ())
        fix = (
            "It was read as a feature: give the values as text, or leave it out of feature_columns."
            if is_feature
            else "Name one of them."
        )
        raise InputError(
            f"kinds is {column!r}, but the per-instance columns are {listed(list(columns), 20) or 'none'}. "
            f"{fix}"
        )
    seen: dict[str, int] = {}
    numbers = np.empty(source.attributes["n_instances"], np.int16)
    for start in range(0, len(numbers), MAX_BLOCK_ROWS):
        values = source.instance_column(column, np.arange(start, min(start + MAX_BLOCK_ROWS, len(numbers))))
        if values.ndim > 1:
            raise InputError(
                f"kinds is {column!r}, which has several values for each instance. It needs one."
            )
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        own = np.array([seen.setdefault(text, len(seen)) for text in _texts(levels)])
        if len(seen) > MAX_PROTOTYPES:
            raise InputError(
                f"kinds is {column!r}, which has over {MAX_PROTOTYPES} different values, such as "
                f"{listed(list(seen), 3)}. Name a column of types, or merge the rare ones."
            )
        numbers[start : start + len(values)] = own[codes]
    return list(seen), numbers


def as_kinds(bags: Bags, column: str, names: list[str] | None = None) -> Bags:
    """The same bags, whose features are now the kinds in a per-instance column, or a model's `names`.

    Without `names`, a subset has the kinds of its whole collection, so that one fold can predict another.
    """
    view = view_of(bags)
    if column not in view.source.attributes["instance_columns"]:
        column = view.source.kinds_column or column  # A model of cells can read a table of their counts.
    seen, numbers = _numbered(view.source, column)
    if names is None:
        names = sorted(
            seen, key=lambda name: (not name.isdecimal(), int(name) if name.isdecimal() else 0, name)
        )
    source = _KindArrays(
        view.source, column, names, pd.Index(names).get_indexer(seen).astype(np.int16)[numbers]
    )
    if not set(seen) <= set(names):
        used = (np.unique(numbers[runs.indices()]).tolist() for runs in view.row_runs(MAX_BLOCK_ROWS))
        if unknown := sorted({seen[number] for part in used for number in part} - set(names)):
            raise InputError(
                f"These bags have {listed(unknown)} in {column!r}, "
                f"but the model's kinds are {listed(names, 10)}. "
                "Rename them, leave those instances out, or fit again."
            )
    return Bags(source, view.positions, view.own_labels)


def with_kinds(bags: Bags, names: list[str], parts: Iterable[tuple[NDArray, NDArray]]) -> Bags:
    """As `as_kinds`, from the positions of some bags at a time, and the numbers of their instances' kinds."""
    view = view_of(plain_bags(bags))
    starts = view.starts
    sizes = view.sizes
    numbers = np.full(view.source.attributes["n_instances"], -1, np.int16)
    for at, own in parts:
        numbers[Runs(starts[at], sizes[at]).indices()] = own
    return Bags(_KindArrays(view.source, "", names, numbers), view.positions, view.own_labels)


def plain_bags(bags: Bags) -> Bags:
    """With their own features, if they were read as kinds."""
    view = view_of(bags)
    source = view.source.plain if isinstance(view.source, _KindArrays) else view.source
    return Bags(source, view.positions, view.own_labels)


def kind_numbers_of(bags: Bags) -> NDArray:
    """For bags from `as_kinds`, the kind of every instance of their whole collection."""
    source = view_of(bags).source
    assert isinstance(source, _KindArrays)
    return source.numbers


def prototypes_of_kinds(n_kinds: int) -> Prototypes:
    """One prototype for each kind, which is that kind's row."""
    nothing = np.zeros((0, 0), np.float32)
    scaler = Scaler("none", np.zeros(n_kinds), np.ones(n_kinds), nothing, nothing, nothing)
    # Kinds lie root 2 apart, so with this radius each is like itself alone.
    return Prototypes(scaler, np.eye(n_kinds, dtype=np.float32), np.full(n_kinds, 0.25), "relative", 1.0)
