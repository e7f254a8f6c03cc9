"""Outcomes that are numbers or grades."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import daskcaus as dc
from daskcaus.errors import InputError
from daskcaus.miml.predict.numeric import _fit_joining

from .counted import analysed, following, held
from .planted import blobs_of, rated, typed


@pytest.fixture(scope="module")
def reviews():
    return rated(400, 0)


@pytest.fixture(scope="module")
def regressor(reviews):
    return dc.MIMLCausalRegressor(12).fit(reviews, y="stars")


def test_effects_are_in_the_outcomes_units_and_the_follower_is_no_cause(regressor):
    causes = regressor.causes_.assign(blob=blobs_of(regressor)[regressor.causes_["prototype"]])
    found = causes.drop_duplicates("blob").set_index("blob").sort_index()
    assert found.index.tolist() == [0, 1]
    assert (np.abs(found["effect"] - [20, -10]) < 3 * found["effect_error"]).all()


def test_predictions_come_near_the_noise_and_edits_move_them_by_the_effect(regressor):
    """The noise leaves an R² of 0.83 at best."""
    new = rated(300, 1)
    assert regressor.score(new) > 0.75
    predicted = regressor.predict(new)
    assert predicted.name == "stars" and predicted.index.equals(new.ids)
    holds = np.array([(bag.argmax(axis=1) == 0).any() for bag in new])
    without = regressor.what_if(new, remove=np.flatnonzero(blobs_of(regressor) == 0))
    assert (predicted - without)[holds].mean() == pytest.approx(20, abs=4)


def test_the_key_instance_is_the_one_that_moves_the_outcome_most_either_way(regressor, reviews):
    keys = regressor.key_instances(reviews).set_index("bag")
    held_blobs = pd.Series([set(bag.argmax(axis=1)) & {0, 1} for bag in reviews], reviews.ids)
    for blobs, blob, sign in [({0}, 0, 1), ({1}, 1, -1), ({0, 1}, 0, 1)]:
        own = keys[held_blobs.map(blobs.__eq__)]
        assert ((own["blob"] == blob) & (np.sign(own["score"]) == sign)).mean() > 0.9
    np.testing.assert_allclose(keys["prediction"], regressor.predict(reviews), atol=1e-3)


@pytest.mark.slow
def test_it_is_saved_and_reported_as_a_regressor(regressor, reviews, tmp_path):
    regressor.save(tmp_path / "model")
    loaded = dc.load(tmp_path / "model")
    pd.testing.assert_series_equal(loaded.predict(reviews), regressor.predict(reviews))
    pd.testing.assert_frame_equal(loaded.effects_, regressor.effects_)
    dc.report(loaded, tmp_path / "report.html", rated(40, 2))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "MIMLCausalRegressor(" in page and "rmse" in page
    assert "probability" not in page and "percentage point" not in page


@pytest.mark.slow
def test_evaluation_and_stability(regressor, reviews):
    result = dc.evaluate(dc.MIMLCausalRegressor(12), reviews, cv=2, y="stars")
    assert list(result.summary.index) == ["r2", "rmse", "mae", "spearman"]
    assert result.per_label.loc["stars", "r2"] > 0.7
    assert regressor.stability(reviews, n_refits=3)["stability"].eq(1).all()


def test_grades_count_in_their_order_and_blanks_are_skipped():
    rng = np.random.default_rng(0)
    counts = np.column_stack([held(rng, 200), held(rng, 200) + 1])
    grades = pd.Categorical.from_codes(
        (counts[:, 0] > 0) + rng.integers(2, size=200), ["poor", "fair", "good"], True
    )
    grades[:20] = np.nan
    bags = typed(counts)
    with pytest.warns(dc.DaskcausWarning, match="effects are for all the bags"):
        model = dc.MIMLCausalRegressor(kinds="type").fit(bags, grades)
    effect = model.effects_.iloc[0]
    assert effect["effect"] == pytest.approx(1, abs=3 * effect["effect_error"])
    assert model.settings_["grades"] == {"outcome": ["poor", "fair", "good"]}
    assert model.settings_["known"] == {"outcome": 180} and model.predict(bags).shape == (200,)
    assert model.score(bags, pd.Series(grades).astype(object).to_numpy()) == model.score(bags, grades)


@pytest.mark.slow
def test_tests_keep_their_level_when_the_spread_goes_with_a_cause():
    """600 null tests at 0.05. Those of one outcome are nearly independent, so the binomial band holds."""
    rng = np.random.default_rng(0)
    cause = held(rng, 400)
    kinds = [cause, following(rng, cause), *(held(rng, 400) for _ in range(9))]
    outcomes = (cause > 0)[:, None] + rng.normal(size=(400, 60)) * (0.3 + 0.4 * (cause > 0))[:, None]
    effects = analysed(kinds, outcomes)
    assert (effects.q_value[:, 0] < 0.001).all()
    assert (
        binom.ppf(0.001, 600, 0.05) <= np.sum(effects.p_value[:, 1:] <= 0.05) <= binom.ppf(0.999, 600, 0.05)
    )
    assert np.sum((effects.low[:, 0] < 1) & (effects.high[:, 0] > 1)) >= binom.ppf(0.001, 60, 0.95)


@pytest.mark.parametrize(
    "y, message",
    [
        (None, "Say which outcome.*stars"),
        ("star", "no outcome 'star'.*stars"),
        ("blob", "varies within a bag"),
        ("f0", "varies within a bag"),
        (np.arange(3), "400 bags, but the outcomes have 3 rows"),
        (np.array(["good", "bad"] * 200), "pandas.Categorical"),
        (np.full(400, np.inf), "finite number"),
        (np.full(400, np.nan), "blank"),
    ],
)
def test_a_bad_outcome_is_named(reviews, y, message):
    with pytest.raises(InputError, match=message):
        dc.MIMLCausalRegressor().fit(reviews, y)


def test_an_encoders_rounding_does_not_split_a_repeated_sentence():
    rng = np.random.default_rng(0)
    vectors, said = rng.normal(size=(6, 64)), [rng.permutation(6)[: 1 + n % 3] for n in range(200)]
    vectors[:, 0] = 0
    # An encoder pads each batch to its longest sentence, which changes the last digits.
    arrays = [(vectors[own] + 1e-6 * vectors[own.max()][::-1]).astype(np.float32) for own in said]
    model = dc.MIMLCausalRegressor().fit(arrays, [rng.normal(0 in own, 0.3) for own in said])
    assert len(model.kinds_) == 6 and model.causes_["kind"].nunique() == 1


@pytest.mark.parametrize("size", [1e-15, 1e-7, 1e-3])
def test_a_score_that_hardly_varies_among_held_out_bags_is_not_magnified(size):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 1))
    scores = np.zeros((20, 1, 6))
    scores[:, :, 2] = size * (values + rng.normal(size=(20, 1)))
    assert 0 <= _fit_joining(scores, values)[0, 2] < 10
