import itertools
import pickle
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import daskcaus as dc
from daskcaus.bags import blocks, view_of
from daskcaus.errors import InputError, StoreError
from daskcaus.storage import writer

from .samples import IDS, assert_same_bags, counting, full_sample


@pytest.fixture(autouse=True, scope="module")
def tiny_pieces():
    """Chunks of 2 rows, shards of 6 and blocks of 10, for three single-precision features."""
    with (
        patch.multiple(writer, CHUNK_BYTES=24, CHUNKS_PER_SHARD=3),
        patch.object(blocks, "MAX_BLOCK_ROWS", 10),
    ):
        yield


def test_round_trip_of_a_collection_and_of_a_subset(tmp_path):
    full_sample().to_zarr(tmp_path / "all")
    bags = dc.open_bags(tmp_path / "all")
    assert_same_bags(bags, full_sample())
    assert_same_bags(bags[[4, 1, 0]].to_zarr(tmp_path / "some"), full_sample()[[4, 1, 0]])
    assert bags[:0].to_zarr(tmp_path / "none").instances.shape == (0, 3)


def test_version_1_still_opens():
    assert_same_bags(dc.open_bags(Path(__file__).parents[1] / "fixtures" / "bags-v1.zarr"), full_sample())


def test_metadata_keeps_its_types(tmp_path):
    metadata = pd.DataFrame(
        {
            "text": ["007", None, ""],
            "count": pd.array([1, None, 2**60], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "day": pd.to_datetime(["2020-01-02", None, "1999-12-31"]),
            "moment": pd.to_datetime(["2020-01-02 03:04", None, "1999-12-31 00:00"], utc=True),
            "grade": pd.Categorical(["low", "high", None], ["low", "mid", "high"]),
            "../odd name": np.array([1, 2, 3], np.uint8),
        },
        index=pd.Index(list("abc"), name="bag"),
    )
    bags = dc.Bags.from_arrays(counting([1, 1, 1]), metadata=metadata).to_zarr(tmp_path / "b")
    pd.testing.assert_frame_equal(bags.metadata, metadata)


@pytest.mark.parametrize("times_written", [1, 2])
def test_plain_zarr_and_dask_can_read_it(tmp_path, times_written):
    for _ in range(times_written):
        bags = full_sample().to_zarr(tmp_path / "b", overwrite=True)
    expected = np.concatenate(list(bags))
    for consolidated in True, False:
        group = zarr.open_group(tmp_path / "b", mode="r", use_consolidated=consolidated)
        np.testing.assert_array_equal(group["instances"][:], expected, strict=True)
        assert group["instances"].dtype == np.float16
        assert group["offsets"][:].tolist() == [0, 3, 3, 4, 9, 11]
        assert group["labels"][:, 0].tolist() == [1, 0, 0, 1, -1]
        assert group["ids"][:].tolist() == IDS
        assert group.attrs["format_version"] == 1
    np.testing.assert_array_equal(da.from_zarr(str(tmp_path / "b"), component="instances"), expected)


@given(st.lists(st.integers(0, 14), min_size=1, max_size=9).filter(any), st.data())
def test_blocks_hold_every_bag_once_and_are_the_same_in_memory_and_on_disk(tmp_path_factory, sizes, data):
    arrays = counting(sizes)
    chosen = data.draw(st.lists(st.integers(0, len(sizes) - 1), max_size=12))
    start, stop = data.draw(st.tuples(st.integers(0, 9), st.integers(0, 30)))
    memory = dc.Bags.from_arrays(arrays)
    with patch.object(writer, "CHUNK_BYTES", 48):
        stored = memory.to_zarr(tmp_path_factory.mktemp("bags") / "b")
    cuts = []
    for subset in memory[chosen], stored[chosen]:
        sent = [pickle.loads(pickle.dumps(block)) for block in view_of(subset).blocks()]
        cuts.append([block.positions.tolist() for block in sent])
        assert sorted(itertools.chain(*cuts[-1])) == list(range(len(chosen)))
        for block in sent:
            rows = block.read()
            np.testing.assert_array_equal(block.read(start, stop), rows[start:stop])
            for position, bag in zip(block.positions, np.split(rows, block.offsets[1:-1]), strict=True):
                np.testing.assert_array_equal(bag, arrays[chosen[position]])
        assert subset.instances.compute().tolist() == [row for i in chosen for row in arrays[i].tolist()]
    assert cuts[0] == cuts[1]


def test_a_block_travels_with_its_own_rows_alone():
    bags = dc.Bags.from_arrays(counting([5] * 100, n_features=100))
    assert max(len(pickle.dumps(block)) for block in view_of(bags).blocks()) < 10 * 100 * 4 + 1500


def test_blocks_of_a_shuffled_subset_read_neighbouring_bags():
    order = np.random.default_rng(0).permutation(40)
    split_bags = [
        order[block.positions].tolist()
        for block in view_of(dc.Bags.from_arrays(counting([5] * 40))[order]).blocks()
    ]
    assert split_bags == np.arange(40).reshape(-1, 2).tolist()


def test_workers_read_the_store(client, tmp_path):
    arrays = counting([7, 0, 9, 4])
    bags = dc.Bags.from_arrays(arrays).to_zarr(tmp_path / "b")
    assert bags.instances.chunks == ((6, 6, 6, 2), (3,))
    np.testing.assert_array_equal(bags.instances.compute(), np.concatenate(arrays))
    parts = client.gather(client.map(blocks.Block.read, view_of(bags).blocks()))
    np.testing.assert_array_equal(np.concatenate(parts), np.concatenate(arrays))


def test_a_rewritten_store_is_never_served_from_stale_results(client, tmp_path):
    old = dc.Bags.from_arrays([[[1.0]]]).to_zarr(tmp_path / "b").instances.persist()
    assert old.compute() == 1
    assert dc.Bags.from_arrays([[[2.0]]]).to_zarr(tmp_path / "b", overwrite=True).instances.compute() == 2


def test_a_collection_opened_before_an_overwrite_never_reads_the_new_one(tmp_path):
    old = dc.Bags.from_arrays([[[1.0]]]).to_zarr(tmp_path / "b")
    for value in 2.0, 3.0:
        dc.Bags.from_arrays([[[value]]]).to_zarr(tmp_path / "b", overwrite=True)
        with pytest.raises(StoreError, match="open it again"):
            old.instances.compute()


def test_a_subset_can_replace_its_own_store(tmp_path):
    bags = full_sample().to_zarr(tmp_path / "b")
    with pytest.raises(StoreError, match="overwrite=True"):
        bags[:2].to_zarr(tmp_path / "b")
    assert_same_bags(bags[[3, 0]].to_zarr(tmp_path / "b", overwrite=True), full_sample()[[3, 0]])


def test_a_resample_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="more than one bag: '007'"):
        full_sample()[[0, 0]].to_zarr(tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_opening_and_subsetting_read_no_instances(tmp_path):
    full_sample().to_zarr(tmp_path / "b")
    (tmp_path / "b/instances/c/0/0").unlink()
    subset = dc.open_bags(tmp_path / "b")[:2]
    assert (subset.n_instances, subset.instances.shape, len(subset.labels)) == (3, (3, 3), 2)
    with pytest.raises(StoreError, match=r"'instances'.*is missing"):
        subset[0]


def test_true_zeros_load(tmp_path):
    bags = dc.Bags.from_arrays([np.zeros((9, 3))], [0]).to_zarr(tmp_path / "b")
    assert (bags[0].tolist(), bags.labels["label"].tolist()) == ([[0, 0, 0]] * 9, [0])
