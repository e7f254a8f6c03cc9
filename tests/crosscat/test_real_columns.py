"""What real tables hold: grades, codes, blanks that mean something, and values that were never seen."""

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.errors import InputError

N = 300


def fit(columns, **settings):
    return dc.CrossCat(2, 6, **settings).fit(pd.DataFrame(columns))


def test_grades_are_told_from_codes_and_counts():
    rng = np.random.default_rng(0)
    words = ["Strongly disagree", "disagree", "Agree", "strongly agree"]
    columns = {f"item{k}": rng.integers(1, 7, N) for k in range(3)} | {
        "stars": rng.binomial(4, 0.5, N) + 1,
        "worded": rng.choice(words, N),
        "sizes": pd.Categorical(rng.choice(list("SML"), N), list("SML"), ordered=True),
        "declared": rng.choice(["po", "ta", "ex"], N),
        "region": rng.integers(1, 9, N),
        "calls": rng.poisson(1.5, N),
    }
    model = fit(columns, column_types={"declared": {"ordinal": ["po", "ta", "ex"]}})
    assert model.columns_["type"].tolist() == [*["ordinal"] * 7, "categorical", "count"]
    assert model.predict_proba("worded").columns.tolist() == words
    assert model.predict_interval("sizes").iloc[0].tolist() == list("SML")
    with pytest.raises(InputError, match="order of its levels"):
        fit(columns, column_types={"declared": "ordinal"})


def test_a_blank_that_means_none_is_noticed_and_then_never_filled():
    rng = np.random.default_rng(0)
    area = np.where(rng.random(N) < 0.8, 0, rng.normal(500, 50, N))
    columns = {"area": area, "quality": np.where(area > 0, rng.choice(list("xyz"), N), None)}
    columns["depth"] = np.where(area > 0, rng.normal(2, 0.1, N), np.nan)
    with pytest.warns(dc.DaskcausWarning) as caught:
        fit(columns)
    assert any("blank_means_none=['quality']" in str(each.message) for each in caught)
    model = fit(columns, blank_means_none=["quality", "depth"])
    for filled in (model.impute(), model.impute(pd.DataFrame(columns))):
        assert filled["quality"][area == 0].eq("none").all() and filled["depth"][area == 0].eq(0).all()


def test_blanks_inform_only_when_asked_to(tmp_path):
    rng = np.random.default_rng(0)
    died = rng.random(2 * N) < 0.5
    is_blank = died != (rng.random(2 * N) < 0.1)
    table = pd.DataFrame({"died": died, "score": np.where(is_blank, np.nan, rng.normal(size=2 * N))})
    new = pd.DataFrame({"score": [np.nan, 0.0]})
    np.testing.assert_allclose(fit(table, refine=False).predict_proba("died", new)[True][0], 0.5, atol=0.1)
    fit(table, informative_blanks=True).save(tmp_path / "model")
    model = dc.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict_proba("died", new)[True], [0.9, 0.1], atol=0.06)
    assert model.impute().columns.equals(table.columns) and model.impute().notna().all(axis=None)
    assert model.simulate(500, {"died": True})["score"].isna().mean() == pytest.approx(0.9, abs=0.08)


def test_known_cells_come_back_untouched_and_codes_stay_codes():
    rng = np.random.default_rng(0)
    codes = [20, 30, 45, 50, 60, 70, 75, 80, 85, 90, 120, 160, 190]
    tickets = [str(n) if n % 5 else f"PC {n}" for n in rng.integers(10**4, 10**6, N)]
    table = pd.DataFrame({"ticket": tickets, "code": rng.choice(codes, N)}).mask(rng.random((N, 2)) < 0.1)
    with pytest.warns(dc.DaskcausWarning, match="ticket"):
        model = fit(table)
    filled, known = model.impute(), table["ticket"].notna()
    assert filled["ticket"][known].tolist() == table["ticket"][known].tolist()
    assert filled["ticket"][~known].str.isdigit().all()
    assert {*filled["code"], *model.simulate(500)["code"]} <= set(codes)


@pytest.mark.slow
def test_a_new_level_is_the_greatest_surprise(customers):
    new = dc.datasets.customer_table(50, random_state=1)
    new.loc[3, "housing"] = "igloo"
    with pytest.warns(dc.DaskcausWarning, match="igloo"):
        assert customers.surprises(new, top=1).iloc[0][["row", "value"]].tolist() == [3, "igloo"]
        assert customers.impute(new)["housing"][3] == "igloo"


@pytest.mark.slow
def test_simulated_values_are_possible_and_keep_to_ranges(customers):
    table, drawn = dc.datasets.customer_table(), customers.simulate(20_000)
    for name in ("age", "income", "visits"):
        assert drawn[name].between(table[name].min(), table[name].max()).all()
    young = customers.simulate(300, {"age": (20, 30), "visits": (2, None), "housing": ["rents", "owns"]})
    assert len(young) == 300 and young["age"].between(20, 30).all() and young["age"].nunique() > 5
    assert young["visits"].min() == 2 and young["income"].median() < drawn["income"].median()
    with pytest.raises(InputError, match="Too few"):
        customers.simulate(10, {"age": (500, 600)})
    with pytest.raises(InputError, match="a range"):
        customers.simulate(10, {"age": (30, 20)})


def test_categories_are_few_and_say_what_they_rest_on():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2 * N)
    table = pd.DataFrame(
        {
            "x": x,
            "y": rng.normal(-x, 0.05),
            "cabin": np.where(np.abs(x) < 0.3, rng.choice(list("abc"), 2 * N), None),
        }
    )
    model = dc.CrossCat(8, 6, together=[list(table)]).fit(table)
    described, categories = model.describe(0), model.row_clusters_[0]
    assert 1 < len(described) <= 6 < len(model.set_params(refine=False).describe(0))
    np.testing.assert_allclose(described["x"], table["x"].groupby(categories).mean())
    assert described["cabin known"].tolist() == table["cabin"].groupby(categories).count().tolist()
    assert {"high x", "low y"} <= set(described["summary"][described["x"].idxmax()].split(", "))


def test_a_category_is_not_described_by_a_column_that_it_mostly_leaves_blank():
    upper = np.arange(N) % 2 == 0
    cabin = np.where(upper, "deck", np.where(np.arange(N) < 40, "hold", None))
    fare = np.random.default_rng(0).normal(20 * upper)
    described = fit({"fare": fare, "cabin": cabin}, together=[["fare", "cabin"]]).describe(0)
    assert described["summary"][described["fare"].idxmin()] == "low fare"


def test_many_categories_are_kept_if_the_chains_reproduce_them():
    planted = dc.datasets.planted_table(500, 20, 1, 10)
    assert fit(planted.table).groups_["n_categories"].tolist() == [10]
