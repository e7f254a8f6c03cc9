"""Workers write the store that one process would, and bags can be added to it."""

import shutil

import dask
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import daskcaus as dc
from daskcaus.bags import BagWriter, view_of
from daskcaus.bags.readers import assemble
from daskcaus.cli import main
from daskcaus.errors import InputError
from daskcaus.storage import checksum
from daskcaus.storage.location import Location
from daskcaus.storage.shards import joined_checksum
from tests.bags.samples import assert_same_bags

SIZES = np.random.default_rng(0).integers(1, 60, 20)
OWNERS = np.repeat(np.arange(len(SIZES)), SIZES)
VALUES = np.random.default_rng(1).normal(size=(len(OWNERS), 3)).astype(np.float32)


@pytest.fixture
def small_files(small_pieces, monkeypatch):
    monkeypatch.setattr("daskcaus.storage.writer.CHUNK_BYTES", 400)
    monkeypatch.setattr("daskcaus.storage.writer.CHUNKS_PER_SHARD", 2)


@pytest.fixture
def only_on_workers(monkeypatch):
    return lambda: monkeypatch.delattr(assemble, "fill_here")


def files(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def cells():
    return pd.DataFrame(VALUES, columns=["CD3", "CD4", "CD8"]).assign(
        bag=np.char.add("b", OWNERS.astype(str)),
        age=40 + OWNERS,
        tick=np.arange(len(OWNERS)) * 2.0,
        patient=np.char.add("p", (OWNERS % 7).astype(str)),
        site=np.char.add("s", (OWNERS % 2).astype(str)),
        cell_type=np.where(VALUES[:, 0] > 0, "T", "B"),
        label=OWNERS % 2,
    )


def h5_folder(folder):
    (path := folder / "slides").mkdir()
    for bag, rows in enumerate(np.split(VALUES, np.cumsum(SIZES)[:-1])):
        with h5py.File(path / f"b{bag}.h5", "w") as file:
            file["features"] = rows
            file["coords"] = (100 * rows[:, :2]).astype(int)
    return path


def parquet(folder, table=None):
    (cells() if table is None else table).to_parquet(folder / "cells.parquet", row_group_size=90)
    return folder / "cells.parquet"


def annotated(folder, matrix=VALUES, name="cells.h5ad"):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"bag": OWNERS, "area": VALUES[:, 0]}, pd.Index(map(str, range(len(OWNERS))), object))
    data = anndata.AnnData(matrix, obs, pd.DataFrame(index=pd.Index(list("abc"), object)))
    data.write_h5ad(folder / name) if name.endswith("h5ad") else data.write_zarr(folder / name)
    return folder / name


def sparse_annotated(folder):
    return annotated(folder, sparse.csr_matrix(np.maximum(VALUES, 0)))


def annotated_zarr(folder):
    return annotated(folder, name="cells.zarr")


def test_checksums_of_chunks_join():
    chunks = np.random.default_rng(0).integers(0, 256, (5, 37), np.uint8)
    assert joined_checksum(map(checksum, chunks), 37) == checksum(chunks)


@pytest.mark.parametrize(
    "make",
    [
        h5_folder,
        parquet,
        sparse_annotated,
        pytest.param(annotated, marks=pytest.mark.slow),
        pytest.param(annotated_zarr, marks=pytest.mark.slow),
    ],
)
def test_tasks_write_the_very_store_that_one_process_does(make, tmp_path, small_files, only_on_workers):
    source = make(tmp_path)
    in_memory = dc.read_bags(source, cofactor=5)
    in_memory.to_zarr(tmp_path / "alone")
    only_on_workers()
    spread = dc.read_bags(source, cofactor=5, store=tmp_path / "spread")
    assert view_of(spread).fingerprint == view_of(in_memory).fingerprint
    assert files(tmp_path / "spread") == files(tmp_path / "alone")


def test_files_that_are_left_out_leave_no_gap(tmp_path, small_files, only_on_workers):
    source = h5_folder(tmp_path)
    labels = {f"b{bag}": bag % 2 for bag in range(1, 20, 3)}
    only_on_workers()
    with pytest.warns(dc.DaskcausWarning, match="left out"):
        bags = dc.read_bags(source, labels, unmatched="drop", store=tmp_path / "bags")
    assert bags.ids.tolist() == list(labels)
    np.testing.assert_array_equal(np.vstack(list(bags)), VALUES[OWNERS % 3 == 1])


def test_a_cluster_writes_it_too_and_sends_back_no_whole_shard(
    client, tmp_path, monkeypatch, only_on_workers
):
    rng = np.random.default_rng(0)
    (tmp_path / "slides").mkdir()
    for bag in range(3):
        np.save(tmp_path / f"slides/{bag}.npy", rng.integers(0, 255, (3000, 1024), np.uint8))
    adopt = BagWriter.adopt
    returned = []

    def counted(writer, rows):
        returned.append(len(rows.arrays["instances"].head) + len(rows.arrays["instances"].tail))
        adopt(writer, rows)

    monkeypatch.setattr(BagWriter, "adopt", counted)
    only_on_workers()
    bags = dc.read_bags(tmp_path / "slides", store=tmp_path / "bags")
    assert returned == [0, 9000 - 8192]
    np.testing.assert_array_equal(bags[2], np.load(tmp_path / "slides/2.npy"))


@pytest.mark.slow
@pytest.mark.parametrize("make", [parquet, sparse_annotated])
def test_tables_and_anndata_travel_to_real_workers(make, client, tmp_path, small_pieces, only_on_workers):
    source = make(tmp_path)
    expected = dc.read_bags(source)
    only_on_workers()
    assert_same_bags(dc.read_bags(source, store=tmp_path / "bags"), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(x=np.where(OWNERS == 15, 0.5, table["tick"]), y=table["CD3"]),
        lambda table: table.assign(CD4=table["CD4"].mask(table.index % 100 == 99, -999)),
    ],
    ids=["scattered rows", "a column that widens", "rows that are left out"],
)
def test_parts_that_dont_fit_together_are_read_again(change, tmp_path, small_files):
    source = parquet(tmp_path, change(cells()).drop(columns="tick").reset_index(drop=True))
    dc.read_bags(source, missing_codes="drop").to_zarr(tmp_path / "alone")
    dc.read_bags(source, missing_codes="drop", store=tmp_path / "spread")
    assert files(tmp_path / "spread") == files(tmp_path / "alone")


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "row 401, column 'CD4' is missing"), pytest.param(-999, "-999", marks=pytest.mark.slow)],
)
def test_a_fault_in_a_late_part_is_placed_and_changes_nothing(value, message, tmp_path, small_files):
    dc.Bags.from_arrays([[[1.0]]]).to_zarr(tmp_path / "old")
    before = files(tmp_path / "old")
    table = cells()
    table.loc[[400, 500, 501], "CD4"] = value
    for store in ("old", "new"):
        with pytest.raises(InputError, match=message):
            dc.read_bags(parquet(tmp_path, table), store=tmp_path / store, overwrite=True)
    assert files(tmp_path / "old") == before
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_added_bags_give_the_collection_of_them_all_and_leave_full_files_alone(tmp_path, small_files):
    table = cells().assign(x=np.where(OWNERS == 19, 0.5, 7 * OWNERS % 5 + (VALUES[:, 1] > 0)), y=VALUES[:, 2])
    store = tmp_path / "bags"
    dc.read_bags(table[OWNERS < 7], store=store, cofactor=5)
    first = (store / "instances/c/0/0").stat()
    for bags in (range(7, 8), range(8, 19), range(19, 20)):
        added = dc.read_bags(table[np.isin(OWNERS, bags)].iloc[:, ::-1], store=store, append=True)
    whole = dc.read_bags(table, cofactor=5)
    assert added.feature_names == whole.feature_names
    assert list(added.groups) == list(whole.groups)
    assert added.labels.equals(whole.labels)
    assert added.metadata.equals(whole.metadata)
    np.testing.assert_array_equal(dask.array.from_zarr(store, "instances"), whole.instances)
    places = (OWNERS, np.concatenate([np.arange(size) for size in SIZES]))
    pd.testing.assert_frame_equal(*(view_of(each).instance_columns(*places) for each in (added, whole)))
    now = (store / "instances/c/0/0").stat()
    assert (now.st_ino, now.st_mtime_ns) == (first.st_ino, first.st_mtime_ns)


def test_sparse_bags_are_added_from_the_command_line(tmp_path, small_files):
    whole = dc.Bags.from_arrays([sparse.csr_array(np.maximum(VALUES[n == OWNERS], 0)) for n in range(20)])
    whole[:12].to_zarr(tmp_path / "bags")
    whole[12:].to_zarr(tmp_path / "more")
    arguments = ["ingest", str(tmp_path / "more"), "-o", str(tmp_path / "bags"), "--append", "--workers", "0"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert_same_bags(dc.open_bags(tmp_path / "bags"), whole)
    assert view_of(dc.open_bags(tmp_path / "bags")).fingerprint == view_of(whole).fingerprint


def test_bags_that_dont_belong_are_refused(tmp_path):
    table = cells().drop(columns=["age", "tick"])
    dc.read_bags(table[OWNERS < 10], store=tmp_path / "bags")
    before = files(tmp_path / "bags")
    new = table[OWNERS >= 10]
    for source, message in [
        (table[OWNERS >= 9], "ids 'b9' already"),
        (new.rename(columns={"CD8": "CD20"}), "differ in 'CD20', 'CD8'"),
        (new.drop(columns="label"), "those of the new bags are none"),
        (new.drop(columns="patient"), "grouped by 'patient'"),
    ]:
        with pytest.raises(InputError, match=message):
            dc.read_bags(source, store=tmp_path / "bags", append=True)
    assert files(tmp_path / "bags") == before


@pytest.mark.slow
def test_an_append_killed_at_any_step_leaves_the_old_bags_or_all(tmp_path, small_files, monkeypatch):
    whole = dc.read_bags(cells()[OWNERS < 8].drop(columns=["age", "tick", "patient", "site"]))
    store = tmp_path / "bags"
    whole[:4].to_zarr(store)
    copies = []
    write, move = Location._write_local, Location.move

    def copy():
        copies.append(shutil.copytree(store, tmp_path / str(len(copies))))

    def write_in_halves(location, path, parts, durable):
        data = b"".join(parts)
        for part in (data[: len(data) // 2], data):
            write(location, path, [part], durable)
            copy()

    with monkeypatch.context() as patched:
        patched.setattr(Location, "_write_local", write_in_halves)
        patched.setattr(Location, "move", lambda *arguments: (copy(), move(*arguments)))
        dc.read_bags(whole[4:6], store=store, append=True)
    finished = dc.read_bags(whole[6:], store=store, append=True)
    lengths = [len(dc.open_bags(each)) for each in copies]
    assert lengths == sorted(lengths)
    assert set(lengths) == {4, 6}
    for each, length in zip(copies, lengths, strict=True):
        assert_same_bags(dc.open_bags(each), whole[:length])
        for lock in each.glob(".daskcaus-writer-*"):  # as if its process had died
            lock.rename(each / ".daskcaus-writer-void")
        assert_same_bags(dc.read_bags(whole[length:], store=each, append=True), finished)
        assert len(files(each)) == len(files(store))


@pytest.mark.slow
def test_text_files_from_elsewhere_keep_the_stores_types_and_their_own_pictures(tmp_path):
    table = cells().drop(columns=["age", "patient"]).assign(path="p.png")
    for name, rows in [("first", OWNERS < 19), ("second", OWNERS == 19)]:
        (tmp_path / name).mkdir()
        table[rows].to_csv(tmp_path / name / "cells.csv", index=False)
    dc.read_bags(tmp_path / "first/cells.csv", store=tmp_path / "bags", image_column="path")
    bags = dc.read_bags(tmp_path / "second/cells.csv", store=tmp_path / "bags", append=True)
    columns = view_of(bags).instance_columns([0, 19], [0, 0])
    assert columns["path"].tolist() == ["p.png", str(tmp_path / "second/p.png")]
    assert columns["tick"].tolist() == [0, 2 * SIZES[:19].sum()]
