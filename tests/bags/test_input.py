import tracemalloc

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.bags import BagWriter, stream, view_of
from daskcaus.errors import InputError
from daskcaus.storage import writer

from .samples import assert_same_bags, counting, every_instance

TWO = counting([2, 1])


@pytest.mark.parametrize(
    "labels, expected",
    [
        ([0, 1], {"label": [0, 1]}),
        (np.array([[True, False], [True, True]]), {"label_0": [1, 1], "label_1": [0, 1]}),
        (pd.Series([1, 0], name="sick", index=[9, 4]), {"sick": [1, 0]}),
        (pd.Series([1, 0], index=[1, 0]), {"label": [1, 0]}),
        ({"a": ["1", "0"], 5: [0.0, 1.0]}, {"a": [1, 0], "5": [0, 1]}),
        (pd.DataFrame({"a": pd.Categorical([1, 0])}), {"a": [1, 0]}),
        (None, {}),
    ],
)
def test_forms_of_labels(labels, expected):
    bags = dc.Bags.from_arrays(TWO, labels)
    assert list(bags.ids) == ["0", "1"]
    assert bags.labels.to_dict("list") == expected


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, ""])
def test_a_blank_label_is_unknown(blank):
    labels = dc.Bags.from_arrays(TWO, pd.DataFrame({"a": [blank, 1], "b": [0, 1]})).labels
    np.testing.assert_array_equal(labels, [[np.nan, 0], [1, 1]])


@pytest.mark.parametrize("ids", [["b", "a"], [20, 10]])
def test_tables_indexed_by_id_are_joined_by_id(ids):
    table = pd.DataFrame({"v": [0, 1]}, index=ids[::-1])
    bags = dc.Bags.from_arrays(TWO, table, ids=ids, metadata=table, groups=table["v"])
    assert bags.labels["v"].tolist() == bags.metadata["v"].tolist() == bags.groups.tolist() == [1, 0]


def test_ids_come_from_a_dict_or_from_a_text_index():
    bags = dc.Bags.from_arrays({"x": TWO[0], "y": TWO[1]}, {"y": 1, "x": 0})
    assert bags.labels["label"].to_dict() == {"x": 0, "y": 1}
    assert_same_bags(dc.Bags.from_arrays(TWO, bags.labels), bags)


def test_frames_name_the_features_and_may_differ_in_column_order():
    bags = dc.Bags.from_arrays([pd.DataFrame({"a": [1], "b": [True]}), pd.DataFrame({"b": [0], "a": [4]})])
    assert bags.feature_names == ["a", "b"]
    assert bags.instances.compute().tolist() == [[1, 1], [4, 0]]


def test_an_empty_bag_never_sets_the_width_or_type():
    bags = dc.Bags.from_arrays([np.empty((0, 9)), [], np.ones((1, 2), np.float16)], [0, 0, 1])
    assert [(bag.shape, bag.dtype) for bag in bags] == [((n, 2), np.float16) for n in (0, 0, 1)]


def test_one_long_column_of_instance_labels():
    bags = dc.Bags.from_arrays(TWO, instance_labels=["a", "b", "c"])
    assert view_of(bags).instance_columns([1], [0])["instance_label"].tolist() == ["c"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (
            {"arrays": [[[1, 2]], [[1, 2], [3, np.nan]]], "ids": ["a", "b"]},
            "1 of row 1 of the bag 'b' is nan",
        ),
        ({"arrays": [np.array([[0, -np.inf]], np.float16)]}, "position 0 is -inf"),
        ({"arrays": [np.ma.masked_equal([[1, -9]], -9)]}, "is nan"),
        ({"arrays": [np.ones((2, 512)), np.ones((3, 1024))]}, r"position 1 has 1024 .* position 0 has 512"),
        ({"arrays": [np.ones(4)]}, r"shape \(4,\)"),
        ({"arrays": [[[1, 2], [3]]]}, "not a table of numbers"),
        ({"arrays": [[["tall"]]]}, "not a table of numbers"),
        ({"arrays": [[[1j]]]}, "real numbers"),
        ({"arrays": "instances.csv"}, "read_bags"),
        ({"arrays": [pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})]}, "differ in the columns 'b', 'a'"),
        ({"labels": [-1, 1]}, "has -1, first in the bag '0'"),
        ({"labels": ["cat", "dog"]}, "'cat', 'dog'.*get_dummies"),
        ({"labels": [0.5, 1]}, "0.5"),
        ({"labels": [0, 1, 1]}, "2 bags, but the labels have 3 rows"),
        ({"labels": "labels.csv"}, "must be a table"),
        ({"labels": pd.DataFrame([[0, 1]] * 2, columns=[1, "1"])}, "more than one column named '1'"),
        ({"labels": pd.Series([0, 1], ["a", "c"]), "ids": ["a", "b"]}, r"no row \('b'\).*no bag \('c'\)"),
        ({"labels": pd.Series([0, 1], ["a", "a"]), "ids": ["a", "b"]}, "more than one row for 'a'"),
        ({"ids": [7, "7"]}, "more than one bag: '7'"),
        ({"ids": ["a", None]}, "position 1 has a blank id"),
        ({"ids": ["a"]}, "2 bags but 1 ids"),
        ({"groups": "patient"}, "not a column of the metadata"),
        ({"groups": ["a", None]}, "no group: '1'"),
        ({"feature_names": ["a"]}, "3 features but 1 feature names"),
        ({"instance_labels": [[1], [1]]}, "2 instances, but its 'instance_label' has shape"),
        ({"instance_labels": [1] * 5}, "5 entries"),
        ({"labels": [0, 1], "instance_labels": [np.ones((2, 2)), np.ones((1, 2))]}, "2 columns"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        dc.Bags.from_arrays(**{"arrays": TWO} | arguments)


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(stream, "_BATCH_BAGS", 1)
    monkeypatch.setattr(writer, "CHUNK_BYTES", 16)


@pytest.mark.parametrize(
    "item",
    [
        lambda name, bag, y: (name, bag, y),
        lambda name, bag, y: (name, bag, [y]),
        lambda name, bag, y: (name, bag, pd.Series({"label": y})),
        lambda name, bag, y: {"id": name, "instances": bag, "labels": {"label": y}},
    ],
)
def test_a_stream_gives_what_lists_give(item, tmp_path, tiny_batches):
    arrays, ids, y = counting([0, 2, 3]), ["007", "7", "x"], [0, 1, 0]
    streamed = dc.Bags.from_iterable(map(item, ids, arrays, y), tmp_path / "b")
    assert_same_bags(streamed, dc.Bags.from_arrays(arrays, y, ids))


def test_a_generator_may_reuse_its_buffers():
    def bags():
        rows, labels = np.empty((1, 1)), {}
        for i in range(2):
            rows[:] = labels["odd"] = i
            yield i, rows, labels

    collection = dc.Bags.from_iterable(bags())
    assert collection.instances.compute().ravel().tolist() == collection.labels["odd"].tolist() == [0, 1]


@pytest.mark.parametrize("on_disk", [False, True])
def test_columns_may_start_late_lapse_and_change_type(on_disk, tmp_path, tiny_batches):
    columns = [{"n": [1, 2, 3]}, {"late": [7, 8, 9]}, {"n": [0.5, 4, 5]}, {"n": ["a", "b", None]}]
    items = [{"instances": np.ones((3, 1)), "instance_columns": given} for given in columns]
    bags = dc.Bags.from_iterable(items, tmp_path / "b" if on_disk else None)
    found = view_of(bags).instance_columns(*every_instance(bags))
    assert " ".join(found["n"].fillna("-")) == "1 2 3 - - - 0.5 4 5 a b -"
    assert found["late"].fillna(0).tolist() == [0, 0, 0, 7, 8, 9, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "items, message",
    [
        ([("a", TWO[0]), TWO[1]], "differ in having an id"),
        ([("a", TWO[0], 1), ("b", TWO[1])], "differ in having labels"),
        ([("a", TWO[0]), ("a", TWO[1])], "more than one bag: 'a'"),
        ([{"features": TWO[0]}], "needs 'instances'"),
        ([np.ones((1, 1), np.float16), np.full((1, 1), 0.1)], "holds float16"),
        ([np.ones((1, 1), np.float32), np.full((1, 1), 1e300)], "holds float32"),
    ],
)
def test_a_bad_stream_leaves_nothing(items, message, tmp_path, tiny_batches):
    with pytest.raises(InputError, match=message):
        dc.Bags.from_iterable(items, tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_stream_is_never_held_whole(tmp_path):
    bag = np.ones((1024, 256), np.float32)  # 1 MiB
    dc.Bags.from_iterable([bag], tmp_path / "imports")
    tracemalloc.start()
    try:
        bags = dc.Bags.from_iterable((bag for _ in range(200)), tmp_path / "b")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert bags.n_instances == 200 * 1024
    assert peak < 80 * 2**20  # a shard of 32 MiB, and a few copies of a batch of 8


def test_rows_may_be_appended_in_any_cut(tmp_path):
    arrays = counting([4, 0, 5])
    with BagWriter(tmp_path / "b") as rows:
        for part in np.split(np.concatenate(arrays), [1, 1, 6]):
            rows.append(np.asfortranarray(part))
        assert_same_bags(dc.Bags(rows.finish([4, 0, 5])), dc.Bags.from_arrays(arrays))


def test_metadata_may_hold_lists_and_sparse_numbers():
    metadata = pd.DataFrame({"tags": [["a", "b"], None], "dose": pd.arrays.SparseArray([0, 2])})
    bags = dc.Bags.from_arrays([np.ones((1, 2))] * 2, metadata=metadata)
    assert bags.metadata["tags"].dropna().tolist() == ["['a', 'b']"]
    assert bags.metadata["dose"].tolist() == [0, 2]
