"""The layout of a saved CrossCat: arrays and JSON, never a pickle.

The arrays are those that `pack_chains` names, and "table". The attributes are "settings" (the estimator's
arguments), "plan" and "schema".

Format 2 added the array "past_gains", the plan's "together", "apart" and "earlier_sweeps", the schema's
"blank_means_none", a column's "usual_values", "blank_of" and "bounds", and the type "ordinal". An updated
model also has the attribute "earlier" and the array "earlier_categories". Format 1 gets the defaults, and
opens with ``refine=False``, which is how it answered when it was saved.
"""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..storage import PathLike, load_arrays, save_arrays
from .posterior.numbering import Earlier
from .posterior.samples import Posterior
from .run.chains import ChainPlan
from .run.packing import pack_chains, unpack_chains
from .schema.column import Column
from .schema.encoding import Schema

_KIND, _FORMAT_VERSION = "crosscat", 2


def _stored_names(names: str, **fields: str) -> dict[str, str]:
    """Map each stored name to its field, which has the same name unless `fields` gives another."""
    return {name: fields.get(name, name) for name in names.split()}


# These names are the file format, and never change. To rename a field, add ``stored_name="new_field"``.
_PLAN = _stored_names("seed init burn_in samples_per_chain together apart earlier_sweeps")
_SCHEMA = _stored_names("columns missing_values not_applicable blank_means_none")
_EARLIER = _stored_names("numbers groups notes")
_COLUMN = _stored_names(
    "name type set_aside notes levels origin knee centre spread floor decimals lowest highest many_zeros "
    "time_zone usual_values blank_of bounds"
)


def _stored(record: Any, names: dict[str, str]) -> dict[str, Any]:
    return {name: getattr(record, field) for name, field in names.items()}


def _fields(stored: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {field: stored[name] for name, field in names.items() if name in stored}


def save(path: PathLike, settings: dict[str, Any], posterior: Posterior, overwrite: bool) -> None:
    columns = [_stored(column, _COLUMN) for column in posterior.schema.columns]
    attributes = {
        "settings": {name: _to_json(value) for name, value in settings.items()},
        "plan": _stored(posterior.plan, _PLAN),
        "schema": _stored(posterior.schema, _SCHEMA) | {"columns": columns},
    }
    arrays = pack_chains(posterior.chains) | {"table": _pack_frame(posterior.frame)}
    if posterior.earlier is not None:
        attributes["earlier"] = _stored(posterior.earlier, _EARLIER)
        arrays["earlier_categories"] = posterior.earlier.categories
    save_arrays(
        path,
        kind=_KIND,
        format_version=_FORMAT_VERSION,
        arrays=arrays,
        attributes=attributes,
        overwrite=overwrite,
    )


def load(path: PathLike) -> tuple[dict[str, Any], Posterior]:
    arrays, attributes, version = load_arrays(path, kind=_KIND, format_version=_FORMAT_VERSION)
    columns = [Column(**_fields(column, _COLUMN)) for column in attributes["schema"]["columns"]]
    schema = Schema(**_fields(attributes["schema"] | {"columns": columns}, _SCHEMA))
    frame = _unpack_frame(arrays["table"], [column.name for column in columns])
    plan = ChainPlan(**_fields(attributes["plan"], _PLAN))
    settings = {name: _from_json(value) for name, value in attributes["settings"].items()}
    if version == 1:
        settings["refine"] = False
    earlier = None
    if "earlier" in attributes:
        earlier = Earlier(categories=arrays["earlier_categories"], **_fields(attributes["earlier"], _EARLIER))
    return settings, Posterior(schema, frame, schema.table(frame), plan, unpack_chains(arrays), earlier)


def _pack_frame(frame: pd.DataFrame) -> NDArray:
    """The bytes of a Parquet file, which keeps every column's type and the index. The names go elsewhere."""
    frame = frame.set_axis([f"column {place}" for place in range(frame.shape[1])], axis=1)
    if frame.index.nlevels == 1 and frame.index.inferred_type.startswith("mixed"):
        frame = frame.set_axis(frame.index.map(str))
    file = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(frame), file)
    return np.frombuffer(file.getvalue(), np.uint8)


def _unpack_frame(data: NDArray, names: list[str | int]) -> pd.DataFrame:
    return pq.read_table(pa.BufferReader(data.tobytes())).to_pandas().set_axis(names, axis=1)


def _to_json(value: Any) -> Any:
    """Mappings become pairs, since a column's name need not be text."""
    if isinstance(value, Mapping):
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if pd.api.types.is_list_like(value):
        return [_to_json(item) for item in value]
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value).isoformat()
    value = value.item() if isinstance(value, np.generic) else value
    return (
        value if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)) else None
    )


def _from_json(value: Any) -> Any:
    return {key: _from_json(item) for key, item in value["pairs"]} if isinstance(value, dict) else value
