"""A collection as an AnnData."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .blocks import Runs, offsets_of
from .per_instance import COFACTOR, COORDS, OBS_NAME, columns_frame
from .view import BagView

if TYPE_CHECKING:
    import anndata


def annotated_instances(
    bags: BagView, per_bag_columns: Sequence[pd.DataFrame], findings: pd.DataFrame
) -> "anndata.AnnData":
    """`findings` has a row per instance. Its names stand, and another column that has one gains a suffix."""
    import anndata

    source = bags.source
    rows, own = source.take(Runs.merged(bags.starts, bags.sizes))
    owners = np.repeat(np.arange(len(bags)), bags.sizes)
    positions = np.arange(len(owners)) - offsets_of(bags.sizes)[owners]
    names, coords = own.pop(OBS_NAME, None), own.pop(COORDS, None)
    if names is None:
        names = bags.ids[owners] + ":" + pd.Index(positions).astype(str)

    columns = {"bag": _categories(bags.ids)[owners], "position": positions}
    columns |= {name: _writable(values) for name, values in findings.items()}
    others = [
        (name, "_of_instance", _writable(values))
        for name, values in columns_frame(own, source.attributes["label_names"], len(owners)).items()
    ]
    for frame in per_bag_columns:
        others += [(name, "_of_bag", _writable(values)[owners]) for name, values in frame.items()]
    for name, suffix, values in others:
        while name in columns:
            name += suffix
        columns[name] = values
    if cofactor := source.transform.get("cofactor"):
        columns[COFACTOR] = np.full(len(owners), cofactor)

    features = source.attributes["feature_names"] or map(str, range(rows.shape[1]))
    return anndata.AnnData(
        np.array(rows, np.promote_types(rows.dtype, np.float32)) if isinstance(rows, np.ndarray) else rows,
        obs=pd.DataFrame(columns, index=pd.Index(list(names), dtype=object)),
        var=pd.DataFrame(index=pd.Index(list(features), dtype=object)),
        obsm={} if coords is None else {"spatial": coords},
    )


def _writable(column: pd.Series) -> np.ndarray | pd.Categorical:
    """Numbers, or else categories of plain strings, which every release of anndata can write."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return _categories(column)


def _categories(values: pd.Series | pd.Index) -> pd.Categorical:
    found = pd.Categorical(values)
    levels = pd.Index(list(map(str, found.categories)), dtype=object)
    return pd.Categorical.from_codes(found.codes, levels, found.ordered)
