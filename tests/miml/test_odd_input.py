"""Input that is odd but allowed, and input that is refused."""

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_empty_bags_constant_features_and_constant_labels_are_handled_and_reported(birds):
    arrays = [np.pad(birds[i], [(0, 0), (0, 1)]) for i in range(150)]
    arrays[0], arrays[1] = arrays[0][:0], arrays[1][:1]
    labels = birds.labels[:150].reset_index(drop=True).astype(float).assign(never=0, always=1)
    labels.loc[5:20, "owl"] = np.nan
    with pytest.warns(dc.DaskcausWarning) as caught:
        model = dc.MIMLCausal(10).fit(arrays, labels)
    said = " ".join(str(each.message) for each in caught)
    assert all(part in said for part in ["are empty", "are constant", "never occur", "always occur"])
    decisions = model.predict(arrays)
    assert not decisions["never"].any() and decisions["always"].all()
    assert set(model.causes_["label"]) == {"wren", "owl"}
    assert np.isfinite(model.predict_proba(arrays)).all(axis=None)
    assert set(model.key_instances(arrays[:2], top=3)["bag"]) == {"1"}
    assert model.key_instances(arrays[:1]).empty


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_more_prototypes_than_distinct_instances(n_distinct):
    arrays = [np.eye(3)[[i % n_distinct] * 2] for i in range(60)]
    labels = (np.arange(60) % 3 == 0).astype(int)
    with pytest.warns(dc.DaskcausWarning) as caught:
        model = dc.MIMLCausal(20).fit(arrays, labels)
    assert any(f"{n_distinct} prototypes, not 20" in str(each.message) for each in caught)
    assert model.score(arrays, labels) == pytest.approx(1 if n_distinct == 3 else 2 / 3)


@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_smallest_collection_at_any_scale(method, scale):
    arrays = list(scale * np.random.default_rng(0).normal(size=(4, 1, 1)))
    chances = dc.MIMLCausal(method=method).fit(arrays, [0, 1, 0, 1]).predict_proba(arrays)
    np.testing.assert_allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_prototypes": 0}, "1 or more"),
        ({"n_prototypes": 600}, "over the limit of 512"),
        ({"predictors": "some"}, "one of 'causes', 'all'"),
        ({"alpha": 2}, "between 0 and 1"),
        ({"width": -1}, "width is -1"),
        ({"sample_bytes": "lots"}, "such as '256MB'"),
    ],
)
def test_bad_settings_are_named(birds, settings, message):
    with pytest.raises(InputError, match=message):
        dc.MIMLCausal(**settings).fit(birds)


@pytest.mark.parametrize(
    ("arrays", "y", "message"),
    [
        ([np.ones((2, 2))] * 6, [0, 1, 2] * 2, "0 or 1"),
        ([np.ones((2, 2))] * 6, None, "no labels"),
        ([np.ones((2, 2))] * 2, [0, 1], "at least 4 bags"),
        ([np.ones((2, 2))] * 6, pd.DataFrame({"y": [np.nan] * 6}), "blank"),
        ([np.ones((2, 2))] * 6, np.ones((6, 501)), "limit of 500"),
        ([np.ones((1, 16_385))] * 6, [0, 1] * 3, "limit of 16,384"),
        ([np.full((2, 2), np.inf)] * 6, [0, 1] * 3, "position 0 is inf"),
        ("bags.zarr", None, "read_bags or open_bags"),
    ],
)
def test_bad_data_is_named(arrays, y, message):
    with pytest.raises(InputError, match=message):
        dc.MIMLCausal().fit(arrays, y)


def test_an_unknown_confounder_is_named(birds):
    with pytest.raises(InputError, match="adjust_for names 'site'"):
        dc.MIMLCausal().fit(birds, adjust_for="site")
