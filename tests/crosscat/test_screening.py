"""Flags, explanations and careful imputation."""

import warnings

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.crosscat.posterior.surprises import chance_in_a_clean_row

TABLE = dc.datasets.customer_table()


def test_clean_rows_are_flagged_at_the_stated_rate(customers):
    flagged = customers.surprises(dc.datasets.customer_table(1500, random_state=5), None, rate=0.05)
    # The threshold comes from a few hundred fitted rows, which gives a standard error of 0.012.
    assert flagged["row"].nunique() / 1500 == pytest.approx(0.05, abs=0.03) and flagged["flagged"].all()


def test_errors_among_the_fitted_rows_do_not_hide_each_other():
    surprise = np.random.default_rng(0).exponential(size=(1000, 5))
    surprise[:50, 0] = 15
    is_flagged = chance_in_a_clean_row(surprise, surprise.max(axis=1), n_doubted=100) <= 0.01
    assert is_flagged[:50].all() and is_flagged[50:].mean() < 0.02


def test_each_surprise_has_its_reason(customers):
    new = dc.datasets.customer_table(30, random_state=1)
    new.loc[3, "age"], new.loc[4, "housing"] = 240, "tent"
    new.loc[5, ["visits", "basket", "channel", "coupons"]] = 20, 150.0, "shop", "no"
    with pytest.warns(dc.DaskcausWarning, match="'tent'"):
        found = customers.surprises(new, None).set_index(["row", "column"])["reason"]
    assert found[3, "age"] == "above every fitted value" and "not seen" in found[4, "housing"]
    assert found[5, "basket"].startswith("high for visits = 20")


def test_a_new_level_is_no_error_in_any_query(customers):
    warnings.filterwarnings("ignore", ".*a level that the model has not seen")
    row, without = TABLE[:1].assign(housing="tent"), TABLE[:1].assign(housing=None)
    assert (
        customers.impute(row)["housing"].tolist() == ["tent"] == customers.draw(1, row)[0]["housing"].tolist()
    )
    assert customers.predict_interval("age", row).equals(customers.predict_interval("age", without))
    assert -np.inf < customers.logpdf(row).item() < customers.logpdf(without).item() - 5
    assert len(customers.simulate(3, {"housing": "tent"})) == len(customers.row_similarity(row, top=3)) == 3
    assert "housing" not in customers.explain("age", row).index


def test_effects_add_up_to_the_prediction_and_point_to_its_group(customers):
    row = {"age": 70, "children": 0, "basket": 14.0, "lucky_number": 61.0}
    found = customers.explain("housing", row)
    assert found.attrs["level"] == "owns" and found.index[0] == "age"
    assert found["prediction"].iloc[-1] == pytest.approx(
        customers.predict_proba("housing", row)["owns"].item(), 1e-4
    )
    assert found["effect"][["basket", "lucky_number"]].abs().max() < found["effect"]["age"] / 5


def test_impute_fills_only_what_is_chosen_and_sure(customers):
    everything, confidence = customers.impute(return_confidence=True)
    least = confidence["housing"][TABLE["housing"].isna()].median()
    some = customers.impute(columns=["housing"], min_confidence=least)
    pd.testing.assert_frame_equal(some.drop(columns="housing"), TABLE.drop(columns="housing"))
    assert some["housing"].equals(everything["housing"].where(confidence["housing"] >= least))
    assert 0 < some["housing"].isna().sum() < TABLE["housing"].isna().sum()


def test_draws_keep_known_cells_and_fill_a_rows_blanks_together(customers):
    new = pd.DataFrame({"visits": [4] * 400, "age": np.nan, "joined": pd.NaT})
    first, second = customers.draw(2, new)
    assert first["visits"].eq(4).all() and not first["age"].equals(second["age"])
    assert first["age"].corr(first["joined"].astype("int64")) < -0.7
    assert customers.draw(2, new)[1].equals(second)


def test_check_scores_new_rows_beside_baselines(customers):
    found = customers.check(dc.datasets.customer_table(300, random_state=2), columns=["age", "lucky_number"])
    assert found["n_cells"].min() > 250 and found["coverage_90"].between(0.82, 0.97).all()
    assert (found["error"] / found["constant_error"]).round().tolist() == [0, 1]


def test_the_preview_of_types_is_what_a_fit_does(customers):
    assert dc.column_types(TABLE)["type"].equals(customers.columns_["type"])
    assert dc.column_types(TABLE, {"children": "ordinal"}).loc["children", "levels"][:2] == [0, 1]
