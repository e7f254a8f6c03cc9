"""Outcomes that are numbers or ordered grades."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bags import Bags, view_of, with_labels
from ..bags.per_bag import ids_in_index, per_bag_frame
from ..errors import InputError
from ..validation import listed
from .effects.estimates import OUTCOME_SPREAD

# A third of the bags count as high and a third as low, when instances are searched for what sets that off.
_TAIL = 1 / 3


@dataclass(frozen=True)
class Outcomes:
    """`values` is (bags, outcomes), with NaN for unknown. `grades` has the levels of those that are graded.

    `form` is how they were given, and so how predictions come: "table", "name" or "column".
    """

    names: list[str]
    values: NDArray
    grades: dict[str, list[str]]
    form: str

    def units(self) -> NDArray:
        spreads = pd.DataFrame(self.values).std(ddof=0).to_numpy()
        return np.where(spreads > 0, spreads / OUTCOME_SPREAD, 1)

    def codes(self) -> NDArray:
        """Scaled to spread as a 0/1 label does, and to start at 0, so that -1 can stand for unknown."""
        return np.nan_to_num((self.values - np.fmin.reduce(self.values)) / self.units(), nan=-1)

    def as_labels_of(self, bags: Bags) -> Bags:
        """The bags with two labels for each outcome: whether it is high, and whether it is low."""
        columns = {}
        for name, values in zip(self.names, self.values.T, strict=True):
            for side, sign in {"high": 1, "low": -1}.items():
                signed = pd.Series(sign * values)
                # With few distinct values, the cut may be the least of them, which would take every bag.
                beyond = (signed >= signed.quantile(1 - _TAIL)) & (signed > signed.min())
                columns[f"{side} {name}"] = beyond.astype(float).mask(signed.isna())
        return with_labels(bags, pd.DataFrame(columns))


def outcomes_of(
    bags: Bags, y: Any, grades: dict[str, list[str]] | None = None, wanted: list[str] | None = None
) -> Outcomes:
    """From the names of columns of the bags, or from a value or a row for each bag.

    `grades` and the `wanted` names are those of a fitted model, which new bags must follow.
    """
    names = [y] if isinstance(y, str) else y
    if y is None:
        raise InputError(
            "Say which outcome to explain: y='stars' names a column of the bags' metadata, which has "
            f"{listed(bags.metadata.columns, 20) or 'none'}. An array with a number for each bag will do too."
        )
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        frame = pd.DataFrame({name: _column_named(bags, name) for name in names})
        form = "name" if isinstance(y, str) else "table"
    else:
        y = pd.Series(y) if isinstance(y, pd.Categorical) else y
        form = "column" if np.ndim(y) == 1 else "table"
        frame = per_bag_frame(y, bags.ids, "outcomes", join=ids_in_index(y) is not None)
    if not frame.shape[1]:
        raise InputError("y has no column. Give a number for each bag, or the name of a metadata column.")
    if wanted is not None:
        if frame.shape[1] != len(wanted) and not set(wanted) <= set(frame):
            raise InputError(
                f"y has {listed(frame.columns)}, but the model's outcomes are {listed(wanted)}. "
                "Give the same."
            )
        frame = frame[wanted] if set(wanted) <= set(frame) else frame.set_axis(wanted, axis=1)
    if grades is None:
        grades = {
            name: list(map(str, column.cat.categories))
            for name, column in frame.items()
            if _is_graded(column)
        }
    values = [_numbers(frame[name], grades.get(name)) for name in frame]
    return Outcomes(list(frame.columns), np.column_stack(values), grades, form)


def _column_named(bags: Bags, name: str) -> pd.Series:
    view = view_of(bags)
    if name in (metadata := bags.metadata):
        return metadata[name]
    if name in view.label_names:
        return bags.labels[name]
    if name in view.source.attributes["instance_columns"] or name in (bags.feature_names or ()):
        raise InputError(
            f"The outcome {name!r} has a value for each instance, and it varies within a bag. "
            "An outcome needs "
            "one value for each bag: correct it, or give each bag's mean as y."
        )
    raise InputError(
        f"There is no outcome {name!r}: the bags' metadata has "
        f"{listed(metadata.columns, 20) or 'no column'}. "
        "Name one of its columns, or give a number for each bag. A column in label_columns becomes classes."
    )


def _is_graded(column: pd.Series) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype) or not column.cat.ordered:
        return False
    return not pd.api.types.is_numeric_dtype(column.cat.categories)


def _numbers(column: pd.Series, grades: list[str] | None) -> NDArray:
    """Grades count from 0, in their order."""
    if grades is not None:
        numbers = column.astype(object).map(str, "ignore").map({grade: n for n, grade in enumerate(grades)})
    else:
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    if (bad := column.notna().to_numpy() & ~np.isfinite(values)).any():
        fix = "For grades, give y as pandas.Categorical(values, [lowest, ..., highest], ordered=True)."
        raise InputError(
            f"The outcome {column.name!r} must be "
            f"{'a finite number' if grades is None else listed(grades, 10)}, "
            f"but it has {listed(column[bad].unique().tolist())}, "
            f"first in the bag {column.index[bad.argmax()]!r}. "
            + (fix if grades is None else "Recode those bags, or leave them out.")
        )
    return values
