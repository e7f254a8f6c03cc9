"""Small collections that use every part of the format."""

import numpy as np
import pandas as pd

import daskcaus as dc
from daskcaus.bags import view_of

IDS = ["007", "7", "1e3", "case.01.A", "é <b>"]
SIZES = [3, 0, 1, 5, 2]


def counting(sizes, n_features=3, dtype=np.float32):
    """Bags in which no two values are equal, so that any misplaced row shows."""
    values = np.arange(sum(sizes) * n_features, dtype=dtype).reshape(-1, n_features)
    return np.split(values, np.cumsum(sizes)[:-1])


def full_sample():
    arrays = counting(SIZES, dtype=np.float16)
    return dc.Bags.from_arrays(
        arrays,
        labels=pd.DataFrame({"wren": [1, 0, 0, 1, None], "owl": [0, 0, 1, 1, 0]}),
        ids=IDS,
        instance_labels=[["wren", "", "wren"], [], ["owl"], ["owl", "wren", None, "", "frog"], None],
        groups="site",
        metadata=pd.DataFrame({"site": list("aabbc"), "height": [1.5, 2, np.nan, 4, 5]}),
        feature_names=["pitch", "length", "volume"],
        instance_columns={"coords": [bag[:, :2].astype(int) for bag in arrays]},
    )


def every_instance(bags):
    """The bag position and the instance position of each instance."""
    sizes = bags.sizes
    return np.repeat(np.arange(len(bags)), sizes), np.concatenate([np.arange(n) for n in [0, *sizes]])


def assert_same_bags(found, expected):
    assert list(found.ids) == list(expected.ids)
    assert found.feature_names == expected.feature_names
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(found.groups, expected.groups)
    pd.testing.assert_frame_equal(found.labels, expected.labels)
    pd.testing.assert_frame_equal(found.metadata, expected.metadata)
    places = every_instance(expected)
    pd.testing.assert_frame_equal(
        view_of(found).instance_columns(*places), view_of(expected).instance_columns(*places)
    )
