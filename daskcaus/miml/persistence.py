"""Saving and opening a fitted model: arrays and JSON, never a pickle. `schema` holds the layout."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bags import view_of
from ..errors import StoreError
from ..storage import PathLike, load_arrays, save_arrays
from .fit import MIMLFit
from .question import Cohort, Question
from .schema import ARRAYS, ATTRIBUTES, NUMERIC_ARRAYS, Record

KIND = "mimlcausal"
FORMAT_VERSION = max(ARRAYS)


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on, and how. `classes` is set only after a 1-D ``y``.

    `outcome_form` and `grades` are as in `Outcomes`. With those, `positives` counts the bags that have a
    value.
    """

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
    paired_by: str | None = None
    label_is_treatment: bool = False
    outcome_form: str | None = None
    grades: dict[str, list[str]] | None = None

    @classmethod
    def of(
        cls, cohort: Cohort, parameters: dict[str, Any], classes: NDArray | None, notes: list[str]
    ) -> "Provenance":
        bags, outcomes = cohort.bags, cohort.outcomes
        return cls(
            {
                name: value.item() if isinstance(value, np.generic) else value
                for name, value in parameters.items()
            },
            cohort.adjust_for,
            cohort.names,
            bags.feature_names,
            None if classes is None else classes.tolist(),
            len(bags),
            bags.n_instances,
            (cohort.codes == 1 if outcomes is None else cohort.codes >= 0).sum(axis=0).tolist(),
            cohort.groups is not None,
            view_of(bags).fingerprint,
            version("daskcaus"),
            notes,
            cohort.paired_by,
            cohort.treatment,
            outcomes.form if outcomes else None,
            outcomes.grades if outcomes else None,
        )

    @property
    def question(self) -> Question:
        return Question(self.outcome_form is not None, self.paired_by is not None, self.label_is_treatment)

    @property
    def kinds_column(self) -> str | None:
        """The per-instance column that gave the kinds, if one did. The `feature_names` are then its
        values."""
        return self.parameters.get("kinds")


def _layouts(provenance: Provenance) -> dict[int, Record]:
    return NUMERIC_ARRAYS if provenance.question.numeric else ARRAYS


def save(path: PathLike, fitted: MIMLFit, provenance: Provenance, overwrite: bool) -> None:
    save_arrays(
        path,
        kind=KIND,
        format_version=FORMAT_VERSION,
        arrays=_layouts(provenance)[FORMAT_VERSION].to_arrays(fitted),
        attributes={name: getattr(provenance, field) for name, field in ATTRIBUTES[FORMAT_VERSION].items()},
        overwrite=overwrite,
    )


def load(path: PathLike) -> tuple[MIMLFit, Provenance]:
    arrays, attributes, stored_version = load_arrays(path, kind=KIND, format_version=FORMAT_VERSION)
    try:
        fields = {field: attributes[name] for name, field in ATTRIBUTES[stored_version].items()}
        provenance = Provenance(**fields)
        return _layouts(provenance)[stored_version].from_arrays(arrays), provenance
    except (KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is not a whole model ({error}). Restore it from a copy, or fit it again."
        ) from None
