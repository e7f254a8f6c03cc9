"""What we didn't write, we never delete."""

import fsspec
import numpy as np
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem

import daskcaus as dc
from daskcaus.errors import StoreError
from daskcaus.storage import Checkpoint, lock
from daskcaus.storage.location import Location

from .interrupted import read, write
from .test_failures import files


@pytest.fixture
def store(tmp_path):
    """A store without groups, to which a user has added an array, a note and an empty folder."""
    write(path := tmp_path / "b", 2)
    zarr.create_array(path / "scores", data=np.arange(5.0))
    (path / "notes").mkdir()
    (path / "notes/c").write_text("mine")
    (path / "empty").mkdir()
    return path


def test_a_failed_overwrite_changes_nothing(store, tmp_path):
    zarr.open_array(store / "instances").attrs["note"] = "mine"
    (tmp_path / "bad.csv").write_text("bag,f0\na,1\nb,inf\n")
    before = files(store)
    for source in "missing.csv", "bad.csv":
        with pytest.raises(dc.DaskcausError, match=source):
            dc.read_bags(tmp_path / source, store=store, overwrite=True)
        assert files(store) == before and (store / "empty").is_dir()


def test_other_files_outlive_an_overwrite_and_an_array_outlives_a_dead_writer(store):
    write(store, 3)
    assert (store / "notes/c").exists() and (store / "empty").is_dir()
    (store / f"{lock.LOCK_PREFIX}void").touch()
    write(store, 4)
    assert read(store) == 4 and zarr.open_array(store / "scores")[:].tolist() == [0, 1, 2, 3, 4]


def test_an_array_is_not_written_over(store):
    (store / "scores").rename(store / "groups")
    before = files(store)
    with pytest.raises(StoreError, match="'groups' that daskcaus didn't write"):
        write(store, 1)
    assert files(store) == before


def test_a_stage_that_lost_its_manifest_is_redone(tmp_path):
    Checkpoint(tmp_path, "run").put("stage", {"a": np.zeros(2)})
    next(tmp_path.glob("*/stage/zarr.json")).unlink()
    with pytest.warns(dc.DaskcausWarning, match="redone"):
        Checkpoint(tmp_path, "run").stage("stage", lambda: {"a": np.ones(2)})
    assert Checkpoint(tmp_path, "run").get("stage")["a"].tolist() == [1, 1]


def test_an_address_keeps_its_host():
    hosts = []

    class Hosted(MemoryFileSystem):
        cachable = False

        def __init__(self, host=None, **_):
            super().__init__()
            hosts.append(host)

        @staticmethod
        def _get_kwargs_from_urls(url):
            return {"host": fsspec.utils.infer_storage_options(url)["host"]}

    fsspec.register_implementation("hosted", Hosted, clobber=True)
    assert not Location("hosted://name-node/bags.zarr").exists()
    assert hosts == ["name-node"]
