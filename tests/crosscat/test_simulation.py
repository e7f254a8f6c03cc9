"""Simulated rows are possible ones, and keep the links that the real rows have."""

import warnings

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.errors import InputError


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    price = rng.lognormal(7, 0.5, 600).round()
    table = pd.DataFrame(
        {
            "price": price,
            "amount": np.minimum(price, (price * rng.uniform(0.5, 1.2, 600)).round(-1)),
            "debt": rng.lognormal(6, 1, 600).round(-2) * (rng.random(600) < 0.3),
            "month": rng.integers(1, 13, 600),
            "share": rng.uniform(0, 100, 600).round(1),
            "job": rng.choice(["none", "fixed", "freelance"], 600),
        }
    )
    table["income"] = rng.normal(5000, 1000, 600).round()
    table["income"] = table["income"].mask(rng.random(600) < 0.4, table["income"].round(-2))
    table.loc[table["job"] == "none", "income"] = np.nan
    with warnings.catch_warnings(action="ignore", category=dc.DaskcausWarning):
        return dc.CrossCat(4, 20).fit(table), table


def test_rows_keep_ranges_steps_heaps_and_orderings(loans):
    model, table = loans
    drawn, numbers = model.simulate(5000), table.select_dtypes("number")
    assert drawn.notna().all(axis=None) and drawn["amount"].le(drawn["price"]).all()
    assert (
        drawn[numbers.columns]
        .clip(numbers.min(), numbers.max(), axis=1)
        .eq(drawn[numbers.columns])
        .all(axis=None)
    )
    assert set(drawn["month"]) == set(range(1, 13)) and drawn["debt"].mod(100).eq(0).all()
    # Among 600 rows, a share has a standard error of 0.02 at most.
    for has in (lambda t: t["debt"] == 0, lambda t: t["income"].dropna() % 100 == 0):
        assert has(drawn).mean() == pytest.approx(has(table).mean(), abs=0.06)
    near = model.nearness(drawn)
    assert near["copies"] == 0 and near["close_share"] < 0.15 and model.nearness(table[:50])["copies"] == 1


def test_blanks_come_where_the_real_rows_have_them(loans):
    drawn = loans[0].simulate(2000, blanks=True)
    assert drawn["income"].isna().equals(drawn["job"] == "none") and drawn["price"].notna().all()


def test_ranges_and_choices_are_met(loans):
    drawn = loans[0].simulate(300, {"price": (2000, None), "job": ["fixed", "none"], "month": 3})
    assert len(drawn) == 300 and drawn["price"].min() >= 2000 and drawn["amount"].median() > 1400
    assert set(drawn["job"]) == {"fixed", "none"} and set(drawn["month"]) == {3}
    with pytest.raises(InputError, match="Widen the ranges"):
        loans[0].simulate(300, {"price": (1e9, None)})


def test_a_link_between_views_is_kept_unless_answers_are_plain():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    table = pd.DataFrame({"x": x, "y": rng.normal(x), "z": np.where(rng.logistic(x) > 0, "up", "down")})
    model = dc.CrossCat(2, 10, apart=[["x", "y", "z"]]).fit(table)

    def correlations(rows):
        return rows.assign(z=rows["z"] == "up").corr()["x"][1:]

    # A correlation among 800 rows has a standard error of about 0.03.
    np.testing.assert_allclose(correlations(model.simulate(5000)), correlations(table), atol=0.09)
    np.testing.assert_allclose(correlations(model.set_params(refine=False).simulate(5000)), 0, atol=0.05)


@pytest.mark.parametrize("refine", [True, False])
def test_declared_bounds_hold_in_every_answer(refine):
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 5, (60, 2)).round(2), columns=["a", "b"])
    model = dc.CrossCat(2, 5, bounds={"a": (0, 5)}, refine=refine).fit(table)
    answers = [model.simulate(2000)["a"], model.predict_interval("a", coverage=0.999).stack()]
    assert all(each.between(0, 5).all() for each in answers)
    with pytest.raises(InputError, match="least, greatest"):
        dc.column_types(table, bounds={"a": (5, 0)})
