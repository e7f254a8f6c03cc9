"""Checks on what a user hands to the estimator, made before any task runs."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from dask.utils import format_bytes, parse_bytes
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..discovery.inputs import check_alpha
from ..errors import InputError
from ..tables.names import warn
from ..validation import as_seed, listed, whole_number
from .kinds.bag_table import MAX_PROTOTYPES, SCALINGS, WIDTHS, PrototypeOptions
from .question import Cohort
from .recipe import Recipe
from .space.tissue import check_positions

MAX_LABELS = 500
MAX_FEATURES = 24_576
_FEWEST_BAGS = 4
_FEWEST_INSTANCES = 100
_MOST_BAGS = 20_000


def as_bags(data: Any) -> Bags:
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError(f"{str(data)!r} is a path, not bags. Open it with read_bags or open_bags first.")
    bags = data if isinstance(data, Bags) else Bags.from_arrays(data)
    if len(bags) == 0:
        raise InputError("There are no bags. Give at least one.")
    return bags


def choice(name: str, value: Any, allowed: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} is {value!r}, but must be one of {listed(list(allowed))}.")
    return value


def _options(parameters: dict[str, Any], defaults: Mapping[str, Any]) -> PrototypeOptions:
    fixed = {
        name: value for name, value in parameters.items() if not (isinstance(value, str) and value == "auto")
    }
    fixed = {**defaults, **fixed}
    if "width" in fixed and not (isinstance(fixed["width"], Real) and 0.01 <= float(fixed["width"]) <= 100):
        raise InputError(f"width is {fixed['width']!r}, but must be 'auto' or a number from 0.01 to 100.")
    return PrototypeOptions(
        whole_number("n_prototypes", fixed["n_prototypes"]) if "n_prototypes" in fixed else None,
        choice("scaling", fixed["scaling"], ["auto", *SCALINGS]) if "scaling" in fixed else None,
        choice("similarity", fixed["similarity"], ["auto", *WIDTHS]) if "similarity" in fixed else None,
        float(fixed["width"]) if "width" in fixed else None,
    )


def recipe_for(parameters: dict[str, Any], cohort: Cohort) -> Recipe:
    """Check the estimator's parameters, and the collection against the limits."""
    bags = cohort.bags
    choice("predictors", parameters["predictors"], ["causes", "all"])
    check_alpha(parameters["alpha"])
    options = _options(parameters, cohort.analysis.defaults)
    n_labels = len(view_of(bags).label_names)
    _check_limits(bags, min(options.n_prototypes or 1, bags.n_instances))
    try:
        n_bytes = parse_bytes(parameters["sample_bytes"])
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InputError(
            f"sample_bytes is {parameters['sample_bytes']!r}. Give a size such as '256MB'."
        ) from None
    # Beside its features, an instance costs a few numbers per label while the classifier trains.
    each = 4 * (bags.n_features + 4 * n_labels)
    if n_bytes < _FEWEST_INSTANCES * each:
        needed = format_bytes(_FEWEST_INSTANCES * each)
        raise InputError(
            f"sample_bytes is {parameters['sample_bytes']!r}, but these bags need at least {needed}."
        )
    asked = whole_number("sample_instances", parameters["sample_instances"], _FEWEST_INSTANCES)
    seed = as_seed(parameters["random_state"]) % 2**32
    caps = max(_MOST_BAGS, asked // 10), min(asked, n_bytes // each)
    return Recipe(
        options,
        parameters["method"],
        parameters["alpha"],
        *_effect_settings(parameters, cohort),
        *caps,
        seed,
        parameters["kinds"],
        _spatial(parameters["spatial"], bags),
    )


def _spatial(spatial: Any, bags: Bags) -> str | None:
    if spatial is not None:
        choice("spatial", spatial, ["niches", "contacts"])
        check_positions(bags)
    return spatial


def _effect_settings(parameters: dict[str, Any], cohort: Cohort) -> tuple[float, bool | str]:
    least, for_size = parameters["min_effect"], parameters["adjust_for_size"]
    most = cohort.analysis.largest_effect(cohort.outcome)
    if isinstance(least, bool) or not isinstance(least, Real) or not 0 <= float(least) < most:
        wanted = "a change in probability, from 0 to under 1" if most == 1 else "a number from 0 up"
        raise InputError(f"min_effect is {least!r}, but must be {wanted}.")
    if isinstance(for_size, bool | np.bool_):
        return float(least), bool(for_size)
    if not isinstance(for_size, str) or for_size != "auto":
        raise InputError(f"adjust_for_size is {for_size!r}, but must be 'auto', True or False.")
    return float(least), for_size


def _check_limits(bags: Bags, n_prototypes: int) -> None:
    n_labels = len(view_of(bags).label_names)
    if len(bags) < _FEWEST_BAGS or bags.n_instances < 2:
        raise InputError(
            f"There are {len(bags)} bags with {bags.n_instances} instances in all. "
            f"A fit needs at least {_FEWEST_BAGS} bags and 2 instances."
        )
    if n_prototypes > MAX_PROTOTYPES:
        raise InputError(
            f"n_prototypes is {n_prototypes:,}, over the limit of {MAX_PROTOTYPES}: their causal order alone "
            f"would take some {(n_prototypes / 200) ** 2 / 4:,.0f} minutes or more. Use fewer, or 'auto'."
        )
    if n_labels > MAX_LABELS:
        raise InputError(
            f"There are {n_labels:,} labels, over the limit of {MAX_LABELS}: the classifier would need about "
            f"{format_bytes(200_000 * 16 * n_labels)} a task. Fit them in several sets."
        )
    if bags.n_features > MAX_FEATURES:
        raise InputError(
            f"There are {bags.n_features:,} features, over the limit of {MAX_FEATURES:,}: a sample of 20,000 "
            f"instances would take {format_bytes(80_000 * bags.n_features)}. Reduce them first, with PCA say."
        )
    if (view_of(bags).label_codes < 0).all():
        raise InputError("Every label of every bag is blank. Fill in 0 or 1 where the label is known.")


def prototype_numbers(name: str, value: Any, n_prototypes: int) -> NDArray:
    values = [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]
    if bad := [v for v in values if not isinstance(v, Integral) or not 0 <= int(v) < n_prototypes]:
        raise InputError(
            f"{name} has {listed(bad)}, but the prototypes are numbered 0 to {n_prototypes - 1}."
        )
    return np.unique(np.array(values, np.intp))


def warn_of(notes: list[str]) -> None:
    for note in notes:
        warn(note)
