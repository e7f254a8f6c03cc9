"""Stores on S3, for which moto's server on loopback stands in."""

import os
import pickle
import uuid
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import daskcaus as dc
from daskcaus.bags import BagWriter, view_of
from daskcaus.errors import StoreError
from daskcaus.storage import Checkpoint, stored_kind
from tests.bags.samples import assert_same_bags, full_sample

from .crowd import assert_no_change_is_lost
from .interrupted import read, write

SECRET = "dummy-secret"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with patch.dict(os.environ, others | settings, clear=True):
        s3fs.S3FileSystem.clear_instance_cache()
        files = s3fs.S3FileSystem(use_listings_cache=False)
        files.makedirs("bucket", exist_ok=True)  # moto's buckets outlast a server.
        yield files
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def url(s3):
    return f"s3://bucket/{uuid.uuid4().hex}/b.zarr"


def test_round_trip_without_keys_in_the_tasks(url):
    assert stored_kind(url) is None
    full_sample().to_zarr(url)
    bags = dc.open_bags(url + "/")
    assert_same_bags(bags, full_sample())
    assert SECRET.encode() not in pickle.dumps([bags, view_of(bags).blocks(), dict(bags.instances.dask)])


@pytest.mark.slow
def test_overwriting_and_a_second_writer(s3, url):
    write(url, 1)
    with pytest.raises(StoreError, match="already exists"):
        full_sample().to_zarr(url)
    with BagWriter(url, overwrite=True), pytest.raises(StoreError, match="Another process is writing"):
        write(url, 2)
    assert read(url) == 1
    write(url, 2)
    assert read(url) == 2
    assert not s3.exists(f"{url}/instances/c/0/0")


@pytest.mark.slow
def test_writers_take_turns_though_some_are_killed(url):
    assert_no_change_is_lost(url)


def test_missing_and_damaged_chunks(s3, url):
    bags, shard = write(url, 2), f"{url}/instances/c/1/0"
    data = s3.cat_file(shard)
    for damaged in b"x" + data[1:], data[:20]:
        s3.pipe_file(shard, damaged)
        with pytest.raises(StoreError, match=r"'instances'.*fails its checksum"):
            bags[0]
    s3.rm_file(shard)
    with pytest.raises(StoreError, match=r"'instances'.*is missing"):
        bags[0]


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(StoreError, match="s3://absent/b"):
        full_sample().to_zarr("s3://absent/b")
    with pytest.raises(StoreError, match="does not exist"):
        dc.open_bags("s3://absent/b")


def test_checkpoints(url):
    Checkpoint(url, "run").put("stage", {"a": np.arange(3)})
    assert Checkpoint(url, "run").get("stage")["a"].tolist() == [0, 1, 2]


@pytest.mark.slow
def test_workers_read_several_shards_with_keys_from_their_environment(url):
    values = np.random.default_rng(0).random((40, 1000, 256), np.float32)
    bags = dc.Bags.from_iterable(values, url)
    with dc.connect(workers=2):  # Started now, so that they inherit the keys.
        np.testing.assert_array_equal(bags.instances.max(axis=1).compute(), values.max(axis=2).ravel())
        np.testing.assert_array_equal(bags[::-7].instances.compute(), np.concatenate(values[::-7]))


@pytest.mark.parametrize("name", [pytest.param("mimlcausal", marks=pytest.mark.slow), "crosscat"])
def test_models(url, name):
    model = dc.load(Path(__file__).parents[1] / f"fixtures/{name}-v1.model")
    model.save(url)
    attribute = "candidates_" if name == "mimlcausal" else "coassignment_"
    assert getattr(dc.load(url), attribute).equals(getattr(model, attribute))


@pytest.mark.slow
def test_tasks_read_and_write_there_and_bags_are_added(s3, url, monkeypatch):
    monkeypatch.setattr("daskcaus.tables.columnar.BATCH_BYTES", 1)
    monkeypatch.setattr("daskcaus.storage.writer.CHUNK_BYTES", 64)
    monkeypatch.setattr("daskcaus.storage.writer.CHUNKS_PER_SHARD", 4)
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["f0", "f1"])
    table["bag"] = np.arange(200) // 25
    s3.pipe(f"{url}.parquet", table[:150].to_parquet(row_group_size=50))
    with patch("daskcaus.bags.readers.assemble.fill_here", None):
        dc.read_bags(f"{url}.parquet", store=url)
    assert_same_bags(dc.read_bags(table[150:], store=url, append=True), dc.read_bags(table))
    assert not s3.glob(f"{url}/**/*.grown")
