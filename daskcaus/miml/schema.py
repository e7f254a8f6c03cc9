"""The layout of a saved MIMLCausal: which stored name holds which field.

The keywords of each `Record` are the file format and never change. The strings are the dataclasses' field
names, and follow the code. A nested record's arrays are stored as ``outer.inner``.

To add a version, add its record to `ARRAYS` and its attributes to `ATTRIBUTES`, and leave the earlier
ones as they are. A field that an earlier version lacks takes its default. Make its entry `optional`, so that
an old model can be saved again.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .classify.bag_model import BagModel
from .classify.instance_model import InstanceModel
from .classify.numeric import NumericPredictor
from .classify.pooled_model import PooledModel
from .classify.predictor import Predictor
from .classify.tuning import ClassifierSettings
from .effects.analysis import Effects
from .effects.findings import Findings
from .fit import Exemplars, KindResults, MIMLFit, SampleSizes
from .prototypes.bag_table import Prototypes
from .prototypes.clouds import Clouds
from .prototypes.kinds import Kinds
from .prototypes.scaling import Scaler


class Entry(NamedTuple):
    """A field that holds an array, a scalar of the given type, or a record. If `optional`, it may be None."""

    field: str
    holds: "type | Record" = np.ndarray
    optional: bool = False


class Record:
    """How a dataclass is stored: an `Entry` for each stored name. A plain string is a field of an array."""

    def __init__(self, build: type, /, **entries: Entry | str) -> None:
        self.build = build
        self.entries = {name: Entry(e) if isinstance(e, str) else e for name, e in entries.items()}

    def extended(self, **entries: Entry | str) -> "Record":
        """The record of a later version, with entries added or replaced."""
        return Record(self.build, **(self.entries | entries))

    def to_arrays(self, record: Any, prefix: str = "") -> dict[str, NDArray]:
        arrays: dict[str, NDArray] = {}
        for name, (field, holds, optional) in self.entries.items():
            if (value := getattr(record, field)) is None and optional:
                continue
            if isinstance(holds, Record):
                arrays |= holds.to_arrays(value, f"{prefix}{name}.")
            else:
                arrays[prefix + name] = np.atleast_1d(value)
        return arrays

    def from_arrays(self, arrays: Mapping[str, NDArray], prefix: str = "") -> Any:
        values: dict[str, Any] = {}
        for name, (field, holds, optional) in self.entries.items():
            path = prefix + name
            if optional and not any(f"{stored}.".startswith(f"{path}.") for stored in arrays):
                values[field] = None
            elif isinstance(holds, Record):
                values[field] = holds.from_arrays(arrays, f"{path}.")
            else:
                values[field] = arrays[path] if holds is np.ndarray else holds(arrays[path][0])
        return self.build(**values)


# `knots` and `levels` are (features, knots): the stored shape alone says how many knots there are.
_SCALER = Record(
    Scaler,
    kind=Entry("kind", str),
    centre="centre",
    factor="factor",
    knots="knots",
    levels="levels",
    rotation="rotation",
)
_PROTOTYPES = Record(
    Prototypes,
    scaler=Entry("scaler", _SCALER),
    centres="centres",
    radii="radii",
    similarity=Entry("similarity", str),
    width=Entry("width", float),
)
_INSTANCE_MODEL = Record(
    InstanceModel,
    scaler=Entry("scaler", _SCALER),
    landmarks="landmarks",
    reach=Entry("reach", float),
    weights="weights",
    bias="bias",
    exclusive=Entry("exclusive", bool),
)
_BAG_MODEL = Record(
    BagModel,
    used="used",
    balance=Entry("balance", float),
    landmarks="landmarks",
    reaches="reaches",
    weights="weights",
    means="means",
)
_PREDICTOR = Record(
    Predictor,
    prototypes=Entry("prototypes", _PROTOTYPES),
    instance_model=Entry("instance_model", _INSTANCE_MODEL, optional=True),
    bag_model=Entry("bag_model", _BAG_MODEL),
    usual_log_size=Entry("usual_log_size", float),
    coefficients="coefficients",
    thresholds="thresholds",
)
_CLASSIFIER = Record(
    ClassifierSettings,
    scaling=Entry("scaling", str),
    penalty=Entry("penalty", float),
    exclusive=Entry("exclusive", bool),
)
_FINDINGS = Record(
    Findings,
    label="label",
    prototype="prototype",
    group="group",
    effect="effect",
    effect_error="effect_error",
    insertion_effect="insertion_effect",
    p_value="p_value",
    verdict="verdict",
    companion="companion",
    members="members",
)
_EXEMPLARS = Record(Exemplars, prototype="prototype", bag="bag", position="position", distance="distance")
_SAMPLE = Record(
    SampleSizes,
    bags=Entry("bags", int),
    instances=Entry("instances", int),
    bags_choosing=Entry("bags_choosing", int),
    bags_tested=Entry("bags_tested", int),
)
_VERSION_1 = Record(
    MIMLFit,
    seed=Entry("seed", int),
    predictor=Entry("predictor", _PREDICTOR),
    classifier=Entry("classifier", _CLASSIFIER, optional=True),
    order="order",
    matrix="matrix",
    findings=Entry("findings", _FINDINGS),
    exemplars=Entry("exemplars", _EXEMPLARS),
    usual_counts="usual_counts",
    constant_features="constant_features",
    sample=Entry("sample", _SAMPLE),
)

_POOLED_MODEL = Record(
    PooledModel,
    scaler=Entry("scaler", _SCALER),
    centre="centre",
    factor="factor",
    landmarks="landmarks",
    reach=Entry("reach", float),
    weights="weights",
)
# With a pooled model, `coefficients` has one more column, its first.
_PREDICTOR_2 = _PREDICTOR.extended(pooled_model=Entry("pooled_model", _POOLED_MODEL, optional=True))
_CLOUDS = Record(Clouds, centres="centres", log_weights="log_weights", kind="numbers")
_KINDS = Record(
    Kinds,
    of_prototype="of_prototype",
    leading="leading",
    clouds=Entry("clouds", _CLOUDS, optional=True),
    of_label="of_label",
    claim_hazards="claim_hazards",
)
_EFFECTS = Record(
    Effects,
    halved="halved",
    effect="effect",
    effect_error="error",
    effect_low="low",
    effect_high="high",
    p_value="p_value",
    q_value="q_value",
    marginal_p_value="marginal_p_value",
    marginal_q_value="marginal_q_value",
    verdict="verdict",
    companion="companion",
    detectable_effect="detectable",
    e_value="e_value",
)
_RESULTS = Record(
    KindResults,
    kinds=Entry("kinds", _KINDS),
    instance_shares="instance_shares",
    bag_shares="bag_shares",
    in_size="in_size",
    effects=Entry("effects", _EFFECTS),
    names=Entry("names", optional=True),
)
_VERSION_2 = _VERSION_1.extended(
    predictor=Entry("predictor", _PREDICTOR_2), results=Entry("results", _RESULTS, optional=True)
)
_VERSION_3 = _VERSION_2.extended(stability=Entry("stability", optional=True))

_NUMERIC_PREDICTOR = Record(
    NumericPredictor, **_PREDICTOR_2.entries, contributions=Entry("contributions", _INSTANCE_MODEL)
)

# All by format version. The attributes are JSON, and map a stored name to a field of `Provenance`.
ARRAYS = {1: _VERSION_1, 2: _VERSION_2, 3: _VERSION_3}
# Those of a regressor, which is a model that has an `outcome_form`.
NUMERIC_ARRAYS = {3: _VERSION_3.extended(predictor=Entry("predictor", _NUMERIC_PREDICTOR))}
ATTRIBUTES = {
    1: {
        "parameters": "parameters",
        "adjust_for": "adjust_for",
        "label_names": "label_names",
        "feature_names": "feature_names",
        "classes": "classes",
        "n_bags": "n_bags",
        "n_instances": "n_instances",
        "positives": "positives",
        "grouped": "grouped",
        "fingerprint": "fingerprint",
        "version": "version",
        "notes": "notes",
    }
}
ATTRIBUTES[2] = ATTRIBUTES[1]
ATTRIBUTES[3] = ATTRIBUTES[2] | {
    "paired_by": "paired_by",
    "label_is_treatment": "label_is_treatment",
    "outcome_form": "outcome_form",
    "grades": "grades",
}
