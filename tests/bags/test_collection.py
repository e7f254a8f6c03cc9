import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskcaus as dc
from daskcaus.bags import view_of, with_labels

from .samples import IDS, SIZES, assert_same_bags, counting, every_instance, full_sample


@pytest.fixture(scope="module", params=["memory", "store"])
def bags(request, tmp_path_factory):
    sample = full_sample()
    return sample if request.param == "memory" else sample.to_zarr(tmp_path_factory.mktemp("bags") / "b.zarr")


def test_sizes_names_and_tables(bags):
    assert (len(bags), bags.shape, bags.n_instances, bags.n_features) == (5, (5,), 11, 3)
    assert list(bags.ids) == list(bags.labels.index) == list(bags.metadata.index) == IDS
    assert bags.sizes.tolist() == SIZES
    assert bags.groups.tolist() == list("aabbc")
    assert bags.feature_names == ["pitch", "length", "volume"]
    np.testing.assert_array_equal(bags.labels["wren"], [1, 0, 0, 1, np.nan])


def test_one_bag_by_position_or_id(bags):
    arrays = counting(SIZES, dtype=np.float16)
    for position, name in enumerate(IDS):
        for bag in bags[position], bags[position - 5], bags[np.int32(position)], bags.loc[name]:
            np.testing.assert_array_equal(bag, arrays[position], strict=True)


@pytest.mark.parametrize(
    "key, positions",
    [
        (slice(None, None, -2), [4, 2, 0]),
        ([3, 3, -5], [3, 3, 0]),
        (pd.Series([True, False, False, True, False], index=IDS), [0, 3]),
        ((np.array([2, 1]), ...), [2, 1]),
        ([], []),
    ],
)
def test_subsets(bags, key, positions):
    subset = bags[key]
    assert list(subset.ids) == [IDS[i] for i in positions]
    assert [bag.tolist() for bag in subset] == [bags[i].tolist() for i in positions]
    assert subset.instances.compute().tolist() == [row for i in positions for row in bags[i].tolist()]
    assert subset.groups.tolist() == bags.groups[positions].tolist()
    pd.testing.assert_frame_equal(subset.labels, bags.labels.iloc[positions], check_dtype=False)
    pd.testing.assert_frame_equal(subset.metadata, bags.metadata.iloc[positions])


def test_subset_of_a_subset_and_by_ids(bags):
    assert_same_bags(bags[[4, 3, 0]][1:], bags.loc[["case.01.A", "007"]])
    assert_same_bags(bags.loc["7":"case.01.A"], bags[1:4])


@pytest.mark.parametrize(
    "key, error, message",
    [
        (5, IndexError, "no bag at position 5"),
        ([0, -6], IndexError, "position -6"),
        ([True, False], IndexError, "mask has 2"),
        ("007", TypeError, "bags.loc"),
        (1.0, TypeError, "position"),
        ((0, 1), TypeError, "position"),
    ],
)
def test_bad_keys(bags, key, error, message):
    with pytest.raises(error, match=message):
        bags[key]


def test_unknown_id(bags):
    with pytest.raises(KeyError, match="'07'"):
        bags.loc["07"]


def test_nothing_that_it_returns_can_change_it(bags):
    bags[0][:] = 0
    next(iter(bags))[:] = 0
    bags.instances.compute()[:] = 0
    bags.groups[:] = "z"
    labels, metadata = bags.labels, bags.metadata
    labels.iloc[:] = 0
    metadata["height"] = 0
    assert_same_bags(bags, full_sample())


def test_it_is_never_loaded_as_one_array_by_accident(bags):
    with pytest.raises(TypeError, match=r"bags\.instances"):
        np.asarray(bags)


def test_pickles(bags):
    assert_same_bags(pickle.loads(pickle.dumps(bags[[3, 0]])), bags[[3, 0]])


def test_instances_by_place(bags):
    subset = bags[[3, 0]]
    columns = view_of(subset).instance_columns([1, 0, 0], [0, 4, 2])
    assert columns["instance_label"].fillna("unknown").tolist() == ["wren", "frog", "unknown"]
    np.testing.assert_array_equal(columns[["x", "y"]], [[0, 1], [24, 25], [18, 19]])
    np.testing.assert_array_equal(view_of(subset).take([1, 0], [0, 4]), [[0, 1, 2], [24, 25, 26]])
    truth = view_of(subset).instance_truth([1, 0, 0], [0, 4, 2])
    np.testing.assert_array_equal(truth, [[1, 0], [0, 0], [np.nan, np.nan]])


def test_other_labels_follow_subsets_and_keep_instance_labels_by_name(bags):
    owls = with_labels(bags, bags.labels[["owl"]].iloc[::-1])[[3, 0]]
    assert owls.labels.to_dict("list") == {"owl": [1, 0]}
    np.testing.assert_array_equal(view_of(owls).instance_truth([0, 0], [0, 1]), [[1], [0]])


@pytest.mark.parametrize(
    "names, given, expected",
    [
        (["tumour"], [1, 0, -1], [[1], [0], [np.nan]]),
        (["tumour"], [True, False, True], [[1], [0], [1]]),
        ([0], [1, 0, 0], [[1], [0], [0]]),
        (["7"], [7, 1, 0], [[1], [0], [0]]),
        (["7", "1"], [7.0, 1.0, np.nan], [[1, 0], [0, 1], [np.nan] * 2]),
        (["a", "b"], [1, 0, 2], [[0, 1], [1, 0], [0, 0]]),
        (["a", "b"], [[1, 1], [0, -1], [-1, 1]], [[1, 1], [0, np.nan], [0, 1]]),
    ],
)
def test_codings_of_instance_labels(names, given, expected):
    bags = dc.Bags.from_arrays(counting([3]), pd.DataFrame(1, [0], names), instance_labels=[given])
    np.testing.assert_array_equal(view_of(bags).instance_truth(*every_instance(bags)), expected)


def test_fingerprint_follows_the_contents_and_not_the_place(bags):
    assert view_of(bags).fingerprint == view_of(full_sample()).fingerprint
    arrays = counting([2, 2])
    different = [
        dc.Bags.from_arrays(arrays, [0, 1]),
        dc.Bags.from_arrays(arrays, [0, 1])[::-1],
        with_labels(dc.Bags.from_arrays(arrays, [0, 1]), [1, 1]),
        dc.Bags.from_arrays(arrays, [1, 0]),
        dc.Bags.from_arrays(arrays, [0, 1], groups=[1, 1]),
        dc.Bags.from_arrays(arrays, [0, 1], metadata={"age": [1, 1]}),
        dc.Bags.from_arrays(counting([1, 3]), [0, 1]),
        dc.Bags.from_arrays([arrays[0], arrays[1] + 1], [0, 1]),
    ]
    assert len({view_of(collection).fingerprint for collection in different}) == len(different)


def test_summaries_keep_names_as_text(bags):
    assert "5 bags, 11 instances, 3 features, 2 labels" in repr(bags)
    name = "<script>alert(1)</script>"
    named = dc.Bags.from_arrays([[], [[1]]], {name: [0, 1]}, ids=[name, "b"], metadata={name: [1, 2]})
    page = named._repr_html_()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;alert(1)") == 3


def _largest(bags):
    return np.array([bag.max(axis=0) for bag in bags])


def test_scikit_learn_splits_and_searches(tmp_path):
    y = np.arange(40) % 2
    arrays = [np.random.default_rng(i).normal(size=(2 + i % 3, 2)) + 9 * y[i] for i in range(40)]
    bags = dc.Bags.from_arrays(arrays, y, groups=np.arange(40) // 4).to_zarr(tmp_path / "b.zarr")
    train, test, _, y_test = train_test_split(bags, y, random_state=0)
    assert (len(train), test.labels["label"].tolist()) == (30, y_test.tolist())
    pipeline = make_pipeline(FunctionTransformer(_largest), LogisticRegression())
    assert (
        cross_validate(clone(pipeline), bags, y, groups=bags.groups, cv=GroupKFold(2))["test_score"].min()
        == 1
    )
    assert GridSearchCV(pipeline, {"logisticregression__C": [1, 10]}, cv=2).fit(bags, y).best_score_ == 1
