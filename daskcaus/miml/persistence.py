"""Saving and opening a fitted model: arrays and JSON, never a pickle. `schema` holds the layout."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bags import Bags, view_of
from ..errors import StoreError
from ..storage import PathLike, load_arrays, save_arrays
from .fit import MIMLFit
from .schema import ARRAYS, ATTRIBUTES

KIND = "mimlcausal"
FORMAT_VERSION = max(ARRAYS)


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on, and how. `classes` is set only after a 1-D ``y``."""

    parameters: dict[str, Any]
    adjust_for: list[str]
    label_names: list[str]
    feature_names: list[str] | None
    classes: list[Any] | None
    n_bags: int
    n_instances: int
    positives: list[int]
    grouped: bool
    fingerprint: str
    version: str
    notes: list[str]

    @classmethod
    def of(
        cls,
        bags: Bags,
        parameters: dict[str, Any],
        adjust_for: list[str],
        classes: NDArray | None,
        notes: list[str],
    ) -> "Provenance":
        return cls(
            {
                name: value.item() if isinstance(value, np.generic) else value
                for name, value in parameters.items()
            },
            adjust_for,
            view_of(bags).label_names,
            bags.feature_names,
            None if classes is None else classes.tolist(),
            len(bags),
            bags.n_instances,
            (view_of(bags).label_codes == 1).sum(axis=0).tolist(),
            bags.groups is not None,
            view_of(bags).fingerprint,
            version("daskcaus"),
            notes,
        )


def save(path: PathLike, fitted: MIMLFit, provenance: Provenance, overwrite: bool) -> None:
    save_arrays(
        path,
        kind=KIND,
        format_version=FORMAT_VERSION,
        arrays=ARRAYS[FORMAT_VERSION].to_arrays(fitted),
        attributes={name: getattr(provenance, field) for name, field in ATTRIBUTES[FORMAT_VERSION].items()},
        overwrite=overwrite,
    )


def load(path: PathLike) -> tuple[MIMLFit, Provenance]:
    arrays, attributes, stored_version = load_arrays(path, kind=KIND, format_version=FORMAT_VERSION)
    try:
        fields = {field: attributes[name] for name, field in ATTRIBUTES[stored_version].items()}
        return ARRAYS[stored_version].from_arrays(arrays), Provenance(**fields)
    except (KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is not a whole model ({error}). Restore it from a copy, or fit it again."
        ) from None
