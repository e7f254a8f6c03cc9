"""The layout of a saved model of bags: arrays and JSON, never a pickle.

The names in each `Record` are the file format. To rename a field, add ``stored_name="new_field"``. To store
something else, add a step to `daskcaus.storage.migrations`.
"""

from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bags import view_of
from ..storage import FORMAT_VERSIONS, PathLike, Record, load_current, save_arrays
from .analyses.base import Analysis
from .cohorts import choose_design, choose_types
from .designs import StudyDesign
from .findings import Contacts, DoseResponses, Effects, Findings, Interactions
from .fit import Exemplars, KindResults, MIMLFit, SampleSizes
from .kinds.bag_table import Prototypes
from .kinds.batches import Batches
from .kinds.clouds import Clouds
from .kinds.kinds import Kinds
from .kinds.offsets import Reference
from .kinds.scaling import Scaler
from .kinds.tree import Branches
from .outcomes.base import Outcome
from .predict.bag_model import BagModel
from .predict.instance_model import InstanceModel
from .predict.numeric import NumericPredictor
from .predict.pooled_model import PooledModel
from .predict.predictor import Predictor
from .predict.survival import SurvivalPredictor
from .predict.tuning import ClassifierSettings
from .question import Cohort
from .space.arrangements import Marks, Niches, Types

KIND = "mimlcausal"


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on, and how.

    `positives` has the outcome's `counts`. `lacks` names the attributes and methods that need a refit.
    `transform` has the settings that changed the features as they were read, as far as those are known.
    `columns` has the names of those that had the bags' "id" and "groups", and the number of groups.
    """

    parameters: dict[str, Any]
    adjust_for: list[str]
    paired_by: str | None
    label_is_treatment: bool
    outcome_type: str
    outcome_coding: dict[str, Any]
    label_names: list[str]
    feature_names: list[str] | None
    transform: dict[str, Any]
    n_bags: int
    n_instances: int
    positives: list[int]
    grouped: bool
    fingerprint: str
    version: str
    notes: list[str]
    lacks: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, cohort: Cohort, design: dict[str, Any], parameters: dict[str, Any], notes: list[str]
    ) -> "Provenance":
        return cls(
            parameters={
                name: value.item() if isinstance(value, np.generic) else value
                for name, value in parameters.items()
            },
            adjust_for=cohort.adjust_for,
            paired_by=design["paired_by"],
            label_is_treatment=bool(design["label_is_treatment"]),
            outcome_type=cohort.outcome.name,
            outcome_coding=cohort.outcome.coding,
            label_names=cohort.outcome.names,
            feature_names=cohort.bags.feature_names,
            transform=view_of(cohort.bags).source.transform,
            n_bags=len(cohort.bags),
            n_instances=cohort.bags.n_instances,
            positives=cohort.outcome.counts,
            grouped=cohort.groups is not None,
            fingerprint=view_of(cohort.bags).fingerprint,
            version=version("daskcaus"),
            notes=notes,
            columns=_columns_of(cohort),
        )

    @property
    def design(self) -> dict[str, Any]:
        """The arguments of `fit` that said how the study was made."""
        return {name: getattr(self, name) for name in ("adjust_for", "paired_by", "label_is_treatment")}

    @property
    def outcome(self) -> Outcome:
        return self._types()[0](self.label_names, self.outcome_coding)

    @property
    def analysis(self) -> Analysis:
        return self._types()[1]

    @property
    def study_design(self) -> StudyDesign:
        return choose_design(self.paired_by, self.grouped)

    @property
    def has_current_analysis(self) -> bool:
        """Whether the findings are those of docs/model.md, so that its terms may be used of them."""
        return not self.version.startswith("0.1.")

    def _types(self) -> tuple[type[Outcome], Analysis]:
        return choose_types(self.outcome_type, self.parameters["method"], self.label_is_treatment)

    @property
    def kinds_column(self) -> str | None:
        """The per-instance column that gave the kinds, if any. The `feature_names` are then its values."""
        return self.parameters.get("kinds")

    @property
    def spatial(self) -> str | None:
        return self.parameters.get("spatial")

    @property
    def reads_kinds(self) -> bool:
        """Whether the predictor reads each instance as its kind alone, and not as its features."""
        return self.kinds_column is not None or self.spatial is not None


def _columns_of(cohort: Cohort) -> dict[str, Any]:
    source = view_of(cohort.bags).source
    groups = cohort.paired_by or (None if source.groups is None else str(source.groups.name))
    n_groups = None if cohort.groups is None else int(cohort.groups.max()) + 1
    return {"id": source.reading.get("id_column"), "groups": groups, "n_groups": n_groups}


_PROVENANCE = Record(
    Provenance,
    "parameters adjust_for paired_by label_is_treatment outcome_type outcome_coding label_names "
    "feature_names transform n_bags n_instances positives grouped fingerprint version notes lacks columns",
)

# `knots` and `levels` are (features, knots): the stored shape alone says how many knots there are.
_SCALER = Record(Scaler, "kind centre factor knots levels rotation")
_PROTOTYPES = Record(Prototypes, "scaler centres radii similarity width", _SCALER)
_PREDICTOR_PARTS = (
    _PROTOTYPES,
    Record(InstanceModel, "scaler landmarks reach weights bias exclusive", _SCALER),
    Record(BagModel, "used balance landmarks reaches weights means"),
    Record(PooledModel, "scaler centre factor landmarks reach weights", _SCALER),
)
# With a pooled model, `coefficients` has one more column, its first.
_PREDICTOR = "prototypes instance_model bag_model pooled_model usual_log_size coefficients thresholds"
_PREDICTORS: dict[type[Predictor], Record[Any]] = {
    Predictor: Record(Predictor, _PREDICTOR, *_PREDICTOR_PARTS),
    NumericPredictor: Record(NumericPredictor, f"{_PREDICTOR} contributions", *_PREDICTOR_PARTS),
    SurvivalPredictor: Record(
        SurvivalPredictor, f"{_PREDICTOR} contributions slopes times hazards", *_PREDICTOR_PARTS
    ),
}

_CLOUDS = Record(Clouds, "centres log_weights kind", kind="numbers")
_BRANCHES = Record(Branches, "scaler centres kind", _SCALER, kind="numbers")
_KINDS = Record(Kinds, "of_prototype leading clouds of_label claim_hazards branches", _CLOUDS, _BRANCHES)
_EFFECTS = Record(
    Effects,
    "halved effect effect_error effect_low effect_high p_value q_value marginal_p_value marginal_q_value "
    "verdict companion detectable_effect e_value further",
    effect_error="error",
    effect_low="low",
    effect_high="high",
    detectable_effect="detectable",
)
_FINDINGS = Record(
    Findings, "label prototype group effect effect_error insertion_effect p_value verdict companion members"
)
_TYPES = Record(Types, "names prototypes kinds", _PROTOTYPES, _KINDS)
_ARRANGEMENTS: dict[str | None, list[Record[Any]]] = {
    None: [],
    "niches": [Record(Niches, "types make_up", _TYPES)],
    "contacts": [Record(Marks, "types pairs", _TYPES)],
}


def _layout(provenance: Provenance) -> Record[MIMLFit]:
    return Record(
        MIMLFit,
        "seed predictor classifier order matrix findings exemplars usual_counts constant_features sample "
        "results stability batches arrangement",
        _PREDICTORS[provenance.outcome.predictor],
        *_ARRANGEMENTS[provenance.spatial],
        Record(ClassifierSettings, "scaling penalty exclusive"),
        _FINDINGS,
        Record(Exemplars, "prototype bag position distance"),
        Record(SampleSizes, "bags instances bags_choosing bags_tested"),
        Record(
            KindResults,
            "kinds instance_shares bag_shares in_size effects names interactions doses contacts",
            _KINDS,
            _EFFECTS,
            Record(Interactions, "label kinds interval error p_value q_value further"),
            Record(DoseResponses, "units amounts curves"),
            Record(Contacts, "pairs ratios spreads noise bag_shares marked"),
        ),
        Record(
            Batches,
            "columns names offsets reference",
            Record(Reference, "metric means shares variance", _SCALER),
        ),
    )


def save(path: PathLike, fitted: MIMLFit, provenance: Provenance, overwrite: bool) -> None:
    save_arrays(
        path,
        kind=KIND,
        format_version=FORMAT_VERSIONS[KIND],
        arrays=_layout(provenance).to_arrays(fitted),
        attributes=_PROVENANCE.to_json(provenance),
        overwrite=overwrite,
    )


def load(path: PathLike) -> tuple[MIMLFit, Provenance]:
    return load_current(path, KIND, _rebuild)


def _rebuild(arrays: dict[str, NDArray], attributes: dict[str, Any]) -> tuple[MIMLFit, Provenance]:
    provenance = _PROVENANCE.from_json(attributes)
    return _layout(provenance).from_arrays(arrays), provenance
