"""Archives, Parquet's indexes and partitions, merged cells, and files that declare more than they hold."""

import os
import shutil
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

import daskcaus as dc

from .helpers import SAMPLES, assert_bags, columns_of, plain_form, refused

ROWS = pd.DataFrame({"bag": [1, 2, 3, 4], "f0": [0.1, 0.7, 0.2, 0.4]})


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_of_several_files_names_them(kind, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", kind, SAMPLES, "table")
    with refused("holds", "'table/instances.csv'", "'table/labels.csv'", "Name one"):
        dc.read_bags(archive)
    assert_bags(dc.read_bags(f"{archive}/table/instances.csv", f"{archive}/table/labels.xlsx"), *plain_form())
    with refused("absent.csv does not exist"):
        dc.read_table(f"{archive}/absent.csv")


def test_an_archive_of_one_file_is_that_file(tmp_path, write):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("__MACOSX/._rows.parquet", "")
        archive.writestr("rows.parquet", ROWS.to_parquet())
    pd.testing.assert_frame_equal(dc.read_table(tmp_path / "a.zip"), ROWS)
    with refused("b.zip is damaged"):
        dc.read_table(write("b.zip", (tmp_path / "a.zip").read_bytes()[:100]))


def test_ids_that_pandas_kept_as_a_range_are_rebuilt(tmp_path):
    labels = pd.DataFrame({"rank": [4, 3, 2, 1], "label": [1, 1, 0, 0]}, pd.RangeIndex(1, 5, name="bag"))
    labels.to_parquet(tmp_path / "labels.parquet")
    bags = dc.read_bags(ROWS, tmp_path / "labels.parquet", label_columns="label")
    assert bags.labels["label"].tolist() == [1, 1, 0, 0]


def test_null_and_linked_partitions(tmp_path):
    ROWS.assign(label=["yes", None, "no", "no"]).to_parquet(tmp_path / "rows", partition_cols=["label"])
    (tmp_path / "rows/label=no").rename(tmp_path / "elsewhere")
    (tmp_path / "rows/label=no").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "rows")
    labels = dc.read_bags(tmp_path / "rows").labels["label"].sort_index()
    np.testing.assert_array_equal(labels, [1, np.nan, 0, 0])


def test_a_delta_lake_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log/0.json").touch()
    ROWS.to_parquet(tmp_path / "part-0.parquet")
    for read in dc.read_bags, dc.read_table:
        with refused("Delta Lake", "old rows"):
            read(tmp_path)


def workbook(path, change):
    book = openpyxl.Workbook()
    for row in [("bag", "label"), (1, "yes"), (2, None), (3, "no"), (4, None)]:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def test_merged_cells_hold_for_each_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", lambda book: book.active.merge_cells("B2:B3"))
    np.testing.assert_array_equal(dc.read_bags(ROWS, path).labels["label"], [1, 1, 0, np.nan])


def test_a_stray_cell_far_away_is_named_but_a_formatted_one_is_harmless(tmp_path):
    stray = workbook(tmp_path / "a.xlsx", lambda book: book.create_sheet("Far").cell(1_048_576, 52, "x"))
    with refused("sheet 'Far'", "AZ1048576", "stray cell"):
        dc.read_table(stray)
    assert len(dc.read_table(stray, sheet="Sheet")) == 4

    def format_far_cell(book):
        book.active.cell(1_048_576, 52).number_format = "0.00"

    assert len(dc.read_table(workbook(tmp_path / "b.xlsx", format_far_cell))) == 4


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz"])
def test_a_table_past_the_limit_is_refused_before_it_is_parsed(name, tmp_path, monkeypatch):
    (ROWS.to_parquet if name == "a.parquet" else ROWS.to_csv)(tmp_path / name, index=False)
    monkeypatch.setattr("daskcaus.tables.base.MAX_CELLS", 8)
    assert len(dc.read_table(tmp_path / name)) == 4
    monkeypatch.setattr("daskcaus.tables.base.MAX_CELLS", 5)
    monkeypatch.setattr("daskcaus.tables.delimited.DelimitedTable.batches", None)
    monkeypatch.setattr("daskcaus.tables.parquet.ParquetTable.batches", None)
    with refused("over 2 rows of 2 columns"):
        dc.read_table(tmp_path / name)


@pytest.mark.parametrize(
    "shape, said", [((10, 10**8), "the limit is"), ((5 * 10**9, 1024), "hardly any values")]
)
def test_an_h5_that_declares_what_it_does_not_hold(shape, said, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", shape, "f4", chunks=True)
    with refused("a.h5", said):
        dc.read_bags(tmp_path)


@pytest.mark.parametrize("suffix", [".h5", ".npy"])
def test_a_leading_axis_of_one_is_dropped(suffix, tmp_path, small_pieces):
    arrays = [np.random.default_rng(size).normal(size=(size, 8)) for size in (1, 30, 6)]
    for number, rows in enumerate(arrays):
        if suffix == ".npy":
            np.save(tmp_path / f"s{number}.npy", rows[None])
            continue
        with h5py.File(tmp_path / f"s{number}.h5", "w") as file:
            file["features"], file["coords"] = rows[None], np.arange(2 * len(rows)).reshape(1, -1, 2)
    assert_bags(bags := dc.read_bags(tmp_path), arrays)
    assert suffix == ".npy" or [values[-1] for values in columns_of(bags, 1).values()] == [58, 59]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_h5_that_this_process_has_open(mode, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["features"] = np.eye(3)
    with h5py.File(tmp_path / "a.h5", mode):
        assert_bags(dc.read_bags(tmp_path), [np.eye(3)])


def test_torchmils_splits_may_lie_a_folder_higher(tmp_path):
    shutil.copytree(SAMPLES / "torchmil", tmp_path / "patches_512")
    ids = dc.read_bags(tmp_path).ids
    pd.DataFrame({"bag_name": ids, "split": ["train", "test"] * 3}).to_csv(
        tmp_path / "splits.csv", index=False
    )
    assert dc.read_bags(tmp_path).metadata["split"].tolist() == ["train", "test"] * 3


def test_a_file_name_that_is_not_utf_8(tmp_path):
    np.save(tmp_path / os.fsdecode(b"caf\xe9.npy"), np.eye(2))
    with refused("not UTF-8", "Rename"):
        dc.read_bags(tmp_path)


@pytest.mark.parametrize("name", ["a.loom", "a.xyz"])
def test_an_unknown_format_is_called_that(name, write):
    with refused(name, "that daskcaus reads"):
        dc.read_bags(write(name, b"\x89HDF\r\n\x1a\n\xff"))
