"""Tables and files of bags on S3, for which moto's server on loopback stands in."""

import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.tables import write_table

from ..bags.readers.helpers import SAMPLES, assert_bags, refused
from ..storage.test_s3 import s3  # noqa: F401

pytestmark = pytest.mark.usefixtures("s3")
FRAME = pd.DataFrame({"bag": ["007", "=1"], "score": [0.5, 0.25]})


@pytest.fixture(scope="module")
def samples(s3):  # noqa: F811
    s3.put(str(SAMPLES), "bucket/samples", recursive=True)
    return "s3://bucket/samples"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_is_written_whole_or_not_at_all(suffix, s3):  # noqa: F811
    def failing():
        yield FRAME[:1]
        raise OSError(5, "Input/output error")

    path = f"s3://bucket/{suffix}/a.{suffix}"
    with refused(path, "does not exist"):
        dc.read_table(path)
    write_table(FRAME, path)
    with refused("already exists"):
        write_table(FRAME, path)
    with refused("Nothing was changed"):
        write_table(failing(), path, overwrite=True)
    pd.testing.assert_frame_equal(dc.read_table(path), FRAME)
    assert s3.find(f"bucket/{suffix}") == [path.removeprefix("s3://")]


def test_a_bucket_that_does_not_exist_is_not_created(s3):  # noqa: F811
    with refused("s3://misspelt/a.csv", "could not be written"):
        write_table(FRAME, "s3://misspelt/a.csv")
    assert not s3.exists("misspelt")


def test_missing_keys_are_named(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr("s3fs.S3FileSystem.cachable", False)
    for call in dc.read_table, dc.read_bags, lambda path: write_table(FRAME, path):
        with refused("s3://bucket/a.csv can't be reached", "credentials"):
            call("s3://bucket/a.csv")


@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
@pytest.mark.parametrize(
    "source, labels",
    [
        ("table/instances.csv", "table/labels.csv"),
        ("table/embeddings.parquet", "table/labels.xlsx"),
        ("arff/birds.arff", None),
        ("matlab/birds.mat", None),
        ("matlab/birds_v73.mat", None),
        ("c45/wren.data", None),
        ("clam", "clam/labels.csv"),
        ("torchmil", None),
    ],
)
def test_each_format_reads_as_it_does_from_disk(source, labels, samples):
    local = dc.read_bags(SAMPLES / source, labels and SAMPLES / labels)
    assert_bags(
        dc.read_bags(f"{samples}/{source}", labels and f"{samples}/{labels}"), list(local), local.labels
    )
