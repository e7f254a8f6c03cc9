"""Columns of a table of instances that are no measurements."""

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.bags.readers.checks import repeated_labels

from .helpers import assert_bags, warned

RNG = np.random.default_rng(0)
AGES = {f"p{number}": 30 + 3 * number for number in range(12)}
CELLS = pd.DataFrame(
    {"bag": np.repeat(list(AGES), 5), "area": RNG.normal(size=60), "glow": RNG.normal(size=60)}
)
WITH_AGE = CELLS.assign(age=CELLS["bag"].map(AGES))


@pytest.mark.parametrize("order", [np.arange(60), np.arange(60).reshape(12, 5).T.ravel()])
def test_what_is_constant_within_bags_becomes_metadata(order, small_pieces, tmp_path):
    WITH_AGE.iloc[order].to_csv(tmp_path / "a.csv", index=False)
    with warned("'age' went to the bags' metadata", "The features are 'area', 'glow'"):
        bags = dc.read_bags(tmp_path / "a.csv", store=tmp_path / "a.zarr")
    assert bags.metadata["age"].to_dict() == AGES and bags.feature_names == ["area", "glow"]
    assert_bags(bags, np.split(CELLS[["area", "glow"]].to_numpy(), 12), rtol=1e-12)


def test_it_stays_a_feature_if_asked_or_if_one_late_row_differs(small_pieces):
    assert dc.read_bags(WITH_AGE, feature_columns=["area", "age"]).feature_names == ["area", "age"]
    assert dc.read_bags(WITH_AGE.assign(age=[*WITH_AGE["age"][:-1], 64])).n_features == 3


def test_sparse_features_and_bags_of_one_are_constant_by_chance():
    assert (
        dc.read_bags(
            CELLS.assign(zero=0.0, rare=[0.0] * 58 + [1, 1], bag=[*CELLS["bag"][:58], "q", "q"])
        ).n_features
        == 4
    )
    assert dc.read_bags(WITH_AGE[::5]).n_features == 3


@pytest.mark.parametrize(
    "columns",
    [
        {"Location_Center_X": RNG.random(60)},
        {"Centroid Y µm": RNG.random(60)},
        {"x": RNG.random(60), "y": RNG.random(60)},
        {"Time": RNG.random(60)},
        {"Parent_Nuclei": RNG.permutation(60)},
        {"any name": np.cumsum(RNG.random(60))},
        {"any name": np.tile(np.arange(5), 12)},
    ],
)
def test_positions_times_and_serial_numbers_are_named(columns):
    with warned(*map(repr, columns), "but became features, beside 'area', 'glow'"):
        assert dc.read_bags(CELLS.assign(**columns)).n_features == 2 + len(columns)
    dc.read_bags(CELLS.assign(**columns), feature_columns=list(columns))


def test_instances_may_be_sorted_by_a_measurement():
    assert dc.read_bags(CELLS.sort_values(["bag", "area"])).n_features == 2


def test_a_code_among_the_features_is_named():
    with warned("column 'area': -200 (10 cells) looks like a code"):
        dc.read_bags(CELLS.assign(area=CELLS["area"].mask(CELLS.index % 6 == 0, -200)))
    with warned("column 'area': 0.5 (1 cell)", "a feature can't be missing"):
        dc.read_bags(CELLS.assign(area=[0.5, *CELLS["area"][1:]]), missing_values=0.5)


@pytest.mark.parametrize("last, is_found", [(0, True), (1, False)])
def test_a_repeated_label_is_judged_by_whole_bags_though_they_are_read_in_windows(
    last, is_found, monkeypatch
):
    monkeypatch.setattr("daskcaus.bags.blocks.MAX_BLOCK_ROWS", 3)
    flags = [[1, 0, 0, 0, 0, 0, 0, 0], [0, 0], [], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0, last]]
    bags = dc.Bags.from_arrays([np.reshape(bag, (-1, 1)) for bag in flags], [1, 0, 1, 1, 0])
    assert repeated_labels(bags) == ({0: "label"} if is_found else {})
