import pickle

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.bags import view_of
from daskcaus.bags.blocks import Runs
from daskcaus.bags.positions import has_positions, positions_of
from daskcaus.errors import InputError

N = 600
RNG = np.random.default_rng(0)
X, Y, Z = 1e6 + 1000 * RNG.random((3, N))
HALF = np.arange(N) % 200 // 100
NOISE = RNG.normal(size=N)


def cells(**columns):
    bags = np.repeat(["a", "b", "c"], N // 3)
    return pd.DataFrame({"bag": bags, "CD3": NOISE, "kind": np.resize(["T", "B"], N), **columns})


def read(bags):
    view = view_of(bags)
    rows = positions_of(bags).rows(Runs.merged(view.starts, view.sizes))
    return pickle.loads(pickle.dumps(rows)).read()


EXPORTS = {
    "plain": {"x": X, "y": Y},
    "qupath": {"Centroid X µm": X, "Centroid Y µm": Y, "Centroid X px": 2 * X, "Centroid Y px": 2 * Y},
    "cellprofiler": {
        "Cells_Location_MaxIntensity_X_DNA": Z,
        "Cells_Location_MaxIntensity_Y_DNA": Y,
        "Cells_AreaShape_Center_X": X,
        "Cells_AreaShape_Center_Y": Y,
        "Cells_AreaShape_Center_Z": 0,
        "Nuclei_Location_Center_X": X + NOISE,
        "Nuclei_Location_Center_Y": Y - NOISE,
    },
    "xenium": {"x_centroid": X, "y_centroid": Y},
    "merscope": {"min_x": X - 3, "max_x": X + 5, "min_y": Y, "max_y": Y + 1, "center_x": X, "center_y": Y},
    "cosmx": {
        "fov": HALF,
        "CenterX_local_px": Z,
        "CenterY_local_px": Y,
        "CenterX_global_px": X,
        "CenterY_global_px": Y,
    },
    "visium": {"array_row": Z // 9, "array_col": X // 9, "pxl_row_in_fullres": Y, "pxl_col_in_fullres": X},
    "halo": {"XMin": X - 4, "XMax": X + 4, "YMin": Y - 2, "YMax": Y + 2},
    "mcmicro": {"X_centroid": X, "Y_centroid": Y},
    "regionprops": {"centroid-0": Y, "centroid-1": X, "centroid_local-0": Z, "centroid_local-1": Z},
    "inform": {"Cell X Position": X, "Cell Y Position": Y},
    "codex": {"X:X": X, "Y:Y": Y},
    "beside a well": {"row": 3, "col": 4, "x_um": X, "y_um": Y},
}


@pytest.mark.parametrize("columns", EXPORTS.values(), ids=EXPORTS)
def test_each_programs_positions_are_found_whole_and_are_no_features(columns, tmp_path):
    cells(**columns).to_csv(tmp_path / "cells.csv", index=False)
    bags = dc.read_bags(tmp_path / "cells.csv")
    places, images = read(bags)
    assert bags.feature_names == ["CD3"]
    np.testing.assert_allclose(places, np.column_stack([X, Y]), rtol=1e-14)
    assert not images.any()


@pytest.mark.parametrize(
    ("column", "values", "parts"),
    [
        ("ImageNumber", HALF, True),
        ("library_id", np.array(["left", "right"])[HALF], True),
        ("roi", HALF, True),
        ("fov", RNG.permutation(HALF), True),
        ("fov", (np.median(X) < X).astype(int), False),
        ("region", np.array(["cortex", "pons"])[HALF], True),
        ("region", np.where(np.median(X) < X, "tumour", "stroma"), False),
        ("region", RNG.choice(["tumour", "stroma"], N), False),
        ("image", [f"{n}.png" for n in range(N)], False),
        ("z", HALF, True),
    ],
)
def test_images_are_parted_but_tiles_and_annotations_are_not(column, values, parts):
    bags = dc.read_bags(cells(x=X, y=Y, **{column: values}), id_column="bag")
    assert bags.feature_names == ["CD3"]
    assert positions_of(bags).image_columns == [column] * parts
    places, images = read(bags)
    assert places.shape == (N, 2)
    np.testing.assert_array_equal(images, pd.factorize(np.asarray(values))[0] * parts)


def test_points_alone_stay_features_and_are_positions_too():
    points = cells(x=X / 1e7, y=Y / 1e7, z=Z / 1e7).drop(columns="CD3")
    bags = dc.read_bags(points)
    assert bags.feature_names == ["x", "y", "z"]
    np.testing.assert_array_equal(read(bags)[0], points[["x", "y", "z"]])
    assert dc.read_bags(points.rename(columns={"kind": "cell_type"})).n_features == 0


def test_degrees_of_longitude_shrink_towards_the_poles():
    bags = dc.read_bags(cells(lat=np.resize([60, 60.001, 60], N), lon=np.resize([9, 9, 9.002], N)))
    origin, north, east = read(bags)[0][:3]
    assert np.linalg.norm(north - origin) == pytest.approx(np.linalg.norm(east - origin), rel=1e-3)


@pytest.mark.parametrize("key", ["spatial", "X_spatial", "registered"])
def test_anndata_keeps_three_dimensions(key):
    anndata = pytest.importorskip("anndata")
    places = np.column_stack([X, Y, Z])
    data = anndata.AnnData(np.ones((N, 2), np.float32), cells().rename(index=str), obsm={key: places})
    bags = dc.read_bags(data, position_columns=key if key == "registered" else None)
    np.testing.assert_array_equal(read(bags)[0], places)


def test_named_columns_are_remembered_and_may_have_blanks(tmp_path):
    across = np.where(np.arange(N) == 250, np.nan, X)
    table = cells(across=across, down=Y, piece=HALF, x=Z, y=Z)
    table.to_csv(tmp_path / "cells.csv", index=False)
    told = {"position_columns": "across,down", "positions_within": "piece"}
    dc.read_bags(tmp_path / "cells.csv", store=tmp_path / "cells.zarr", **told)
    bags = dc.read_bags(tmp_path / "cells.zarr", groups="none")
    assert bags.feature_names == ["CD3"]
    places, images = read(bags[[1]])
    np.testing.assert_array_equal(places, table[["across", "down"]][200:400])
    np.testing.assert_array_equal(images, HALF[200:400])
    assert not read(dc.read_bags(cells(x=X, y=Y, core=HALF), positions_within="none"))[1].any()
    with pytest.raises(InputError, match="no column 'up'"):
        dc.read_bags(table, position_columns=["across", "up"])


def test_a_task_carries_no_instances_of_a_store_and_only_its_own_of_memory(tmp_path):
    coords = np.random.default_rng(1).random((4, 50_000, 2))
    bags = dc.Bags.from_arrays(np.zeros((4, 50_000, 1)), instance_columns={"coords": list(coords)})
    runs = Runs(np.array([50_000]), np.array([50_000]))
    for each, most in [(bags, 1.01 * coords[1].nbytes), (bags.to_zarr(tmp_path / "bags.zarr"), 2000)]:
        sent = pickle.dumps(positions_of(each).rows(runs))
        assert len(sent) < most
        np.testing.assert_array_equal(pickle.loads(sent).read()[0], coords[1])


def test_no_positions_and_two_sets_of_them_are_errors():
    bags = dc.read_bags(cells())
    assert not has_positions(bags)
    with pytest.raises(InputError, match=r"no positions.*'kind'.*position_columns"):
        positions_of(bags)
    with pytest.raises(InputError, match=r"could be 'a_center_x'.*or 'b_center_x'"):
        positions_of(dc.read_bags(cells(a_center_x=X, a_center_y=Y, b_center_x=Z, b_center_y=NOISE)))
