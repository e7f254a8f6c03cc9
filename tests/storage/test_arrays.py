import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import daskcaus as dc
from daskcaus.errors import DaskcausWarning, StoreError
from daskcaus.storage import Checkpoint, check_writable, digest, load_arrays, save_arrays, stored_kind

SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=4)


def save(path, values=(1,), kind="crosscat", format_version=1, **options):
    save_arrays(
        path, kind=kind, format_version=format_version, arrays={"a": values}, attributes={}, **options
    )


@given(
    arrays.arrays(st.sampled_from(["?", "i1", "u8", "f2", "f8", ">i4"]), SHAPES)
    | arrays.arrays(object, SHAPES, elements=st.text())
)
def test_any_array_comes_back(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("store") / "m"
    save(path, values)
    loaded = load_arrays(path, kind="crosscat")[0]["a"]
    np.testing.assert_array_equal(loaded, values.astype(values.dtype.newbyteorder("<")), strict=True)


def test_objects_are_never_pickled(tmp_path):
    with pytest.raises(TypeError, match="nothing but str"):
        save(tmp_path / "m", np.array([print], object))
    assert not (tmp_path / "m").exists()


def test_kinds(tmp_path):
    save(tmp_path / "m")
    assert (stored_kind(tmp_path / "m"), stored_kind(tmp_path), stored_kind(tmp_path / "x")) == (
        "crosscat",
        None,
        None,
    )
    for path, message in [
        ("m", "holds a CrossCat model"),
        (".", "not a daskcaus store"),
        ("x", "does not exist"),
    ]:
        with pytest.raises(StoreError, match=message):
            dc.open_bags(tmp_path / path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    save(tmp_path / "m", format_version=2)
    with pytest.raises(StoreError, match=r"version 2.*Upgrade"):
        load_arrays(tmp_path / "m", kind="crosscat")


def test_an_edited_manifest_is_noticed(tmp_path):
    save(tmp_path / "m", [1, 2, 3])
    manifest = tmp_path / "m/zarr.json"
    edited = json.loads(manifest.read_text())
    edited["attributes"]["daskcaus"]["layouts"]["a"]["shape"] = [2]
    for text in json.dumps(edited), manifest.read_text()[:50]:
        manifest.write_text(text)
        with pytest.raises(StoreError, match="garbled"):
            load_arrays(tmp_path / "m", kind="crosscat")


def test_only_a_store_of_the_same_kind_is_overwritten(tmp_path):
    save(tmp_path / "m")
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(StoreError, match="overwrite=True"):
        save(tmp_path / "m", [2])
    for path in tmp_path, tmp_path / "thesis.txt", tmp_path / "m":
        with pytest.raises(StoreError, match="never overwritten"):
            save(path, kind="bags", overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"
    assert load_arrays(tmp_path / "m", kind="crosscat")[0]["a"].tolist() == [1]


def test_an_overwrite_keeps_files_that_are_not_ours(tmp_path):
    save(tmp_path / "m")
    (tmp_path / "m/notes.txt").write_text("mine")
    save(tmp_path / "m", [2], overwrite=True)
    files = {path.relative_to(tmp_path / "m").as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"zarr.json", "a/zarr.json", "a/c.0", "notes.txt"}


def test_checking_a_path_changes_nothing(tmp_path):
    check_writable(tmp_path / "deep/er/m")
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Can't write"):
        check_writable(tmp_path / "file/m")


def test_a_checkpoint_is_reused_only_by_the_same_run(tmp_path):
    def stage(fingerprint, value):
        return Checkpoint(tmp_path, fingerprint).stage("table", lambda: {"a": np.array(value)})["a"]

    assert (stage({"seed": 0}, 1), stage({"seed": 0}, 2)) == (1, 1)
    with pytest.warns(DaskcausWarning, match="other settings"):
        assert stage({"seed": 1}, 3) == 3
    assert stage({"seed": 0}, 4) == 1


def test_a_damaged_stage_is_redone(tmp_path):
    checkpoint = Checkpoint(tmp_path, "run")
    checkpoint.put("table", {"a": np.ones(2)})
    next(tmp_path.glob("*/table/a/c/0")).write_bytes(b"noise")
    with pytest.warns(DaskcausWarning, match="redone"):
        checkpoint.stage("table", lambda: {"a": np.zeros(2)})
    assert checkpoint.get("table")["a"].tolist() == [0, 0]


def test_digests_tell_values_shapes_types_and_names_apart():
    ones = np.ones(4)
    values = [
        ones,
        ones + 1,
        ones.reshape(2, 2),
        ones.astype("f4"),
        pd.DataFrame({"a": ones}),
        pd.DataFrame({"b": ones}),
    ]
    assert len(set(map(digest, values))) == len(values)
    assert digest({"a": ones, "b": 1}) == digest({"b": np.int8(1), "a": np.ones(8)[::2]})
