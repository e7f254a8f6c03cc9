import json

import pandas as pd
import pytest

import daskcaus as dc


@pytest.fixture
def table(run):
    table = dc.datasets.customer_table(200)
    table.loc[7, "age"] = 240
    table.to_csv("customers.csv", index=False)
    return table


def test_fit_continue_impute_and_find_surprises(run, table):
    fitted = run("crosscat customers.csv -o model --chains 4 --sweeps 15 --workers 0")
    assert "lucky_number" in fitted.stdout and "too early" in fitted.stderr
    found = json.loads(run("crosscat model -o model --overwrite --sweeps 15 --json --workers 0").stdout)
    assert found["diagnostics"]["n_sweeps"] == 30 and len(found["groups"]) == 2

    run("impute model -o filled.csv --confidence sure.csv --workers 0")
    filled = pd.read_csv("filled.csv")
    assert filled.shape == pd.read_csv("sure.csv").shape == table.shape and filled.notna().all(axis=None)
    assert pd.read_csv("sure.csv")["customer"].equals(filled["customer"])
    run("surprises model --top 1 -o odd.csv --workers 0")
    assert pd.read_csv("odd.csv").iloc[0][["id", "column", "value"]].tolist() == ["C00007", "age", 240]


def test_a_file_saved_another_way_gives_the_same_answer(run, table):
    with open("other.csv", "w", encoding="utf-8-sig") as file:  # noqa: PTH123
        file.write("Our customers\n\n")
        table.to_csv(file, sep=";", decimal=",", index=False, date_format="%d.%m.%Y")
    clean, other = (
        run(f"crosscat {name}.csv --chains 2 --sweeps 5 --json --workers 0")
        for name in ("customers", "other")
    )
    assert clean.exit_code == 0 and clean.stdout == other.stdout


def test_declarations_reach_the_model_and_it_checks_itself(run, table):
    table[["age", "income", "housing", "channel"]].to_csv("few.csv", index=False)
    grades = ",".join(sorted(table["housing"].dropna().unique(), reverse=True))
    options = (
        f"--together age,channel --apart age,income --grades 'housing={grades}' --blank-means-none channel"
    )
    options += " --informative-blanks age --answers plain"
    run(f"crosscat few.csv -o m --chains 2 --sweeps 3 {options} --workers 0")
    model = dc.load("m")
    assert model.coassignment_["age"][["channel", "income"]].tolist() == [1, 0] and not model.refine
    assert model.columns_["type"][["housing", "age is blank"]].tolist() == ["ordinal", "binary"]
    assert "none" in model.predict_proba("channel")
    found = json.loads(run("crosscat m --check --describe --json --workers 0").stdout)
    assert found["diagnostics"]["n_sweeps"] == 3 and found["check"]["age"]["n_cells"] > 40
    assert "summary" in found["groups"][0]["categories"]["columns"]


def test_an_unknown_column_is_named(run, table):
    result = run("crosscat customers.csv --type agee=count --workers 0")
    assert result.exit_code == 2 and "'agee'" in result.stderr


@pytest.fixture
def saved(run, table):
    run("crosscat customers.csv -o model --chains 2 --sweeps 10 --bounds age=0..250 --workers 0")


def test_types_and_info_describe_a_table(run, table):
    found = json.loads(run("types customers.csv --type children=ordinal --json").stdout)
    assert found["n_rows"] == 200 and found["columns"]["children"]["type"] == "ordinal"
    described = run("info customers.csv")
    assert described.exit_code == 0 and described.stdout == run("types customers.csv").stdout


@pytest.mark.slow
def test_update_matches_rows_by_id_and_is_all_or_nothing(run, table, saved):
    table[:5].assign(customer=list("abcde"), housing="tent").to_csv("more.csv", index=False, sep=";")
    pd.DataFrame({"customer": table["customer"], "score": table["visits"] + 0.5})[:9:-1].to_csv(
        "score.csv", index=False
    )
    pd.DataFrame({"customer": ["C00007", "a"], "age": [24, 25]}).to_csv("mended.csv", index=False)
    changes = "--append-rows more.csv --append-columns score.csv --edit-cells mended.csv --workers 0"
    refused = run(f"update model --overwrite --remove-rows C00007 {changes}")
    assert refused.exit_code == 2 and "'C00007'" in refused.stderr and len(dc.load("model").logpdf()) == 200
    assert "new levels: 'tent'" in run(f"update model -o next --remove-rows C00001,C00002 {changes}").stdout
    now = dc.load("next").impute(columns=["country"]).set_index("customer")
    assert len(now) == 203 and now["age"][["C00007", "a"]].tolist() == [24, 25]
    assert (now["score"] - now["visits"]).dropna().eq(0.5).all() and now["score"].count() > 150


@pytest.mark.slow
def test_simulate_draw_predict_explain_and_evaluate(run, table, saved):
    said = run("simulate model -n 50 --given age=60.. --given housing=owns,rents -o drawn.csv --workers 0")
    drawn = pd.read_csv("drawn.csv")
    assert len(drawn) == 50 and drawn["age"].min() >= 60 and "privacy" in said.stderr
    run("impute model --draws 3 -o draws.csv --workers 0")
    assert pd.read_csv("draws.csv").dropna()["draw"].value_counts().to_dict() == {1: 200, 2: 200, 3: 200}
    run("predict model drawn.csv --target housing -o housing.csv --workers 0")
    assert pd.read_csv("housing.csv")["prediction"].mode().tolist() == ["owns"]
    assert run("predict model --target age --workers 0").stdout.startswith("customer,lower,prediction,upper")
    assert "housing is owns" in run("explain model --target housing --given age=70 --workers 0").stdout
    assert "median of income" in run("explain model --target income --row C00003 --workers 0").stdout
    scores = json.loads(run("evaluate model drawn.csv --target basket --json --workers 0").stdout)
    assert list(scores) == ["basket"] and scores["basket"]["n_cells"] == 50
    assert "C00007" in run("surprises model --flagged --rate 0.001 --workers 0").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict model", "--target"),
        ("evaluate model --folds 3", "'--folds' is for bags"),
        ("evaluate customers.csv --target age", "a saved CrossCat model"),
        ("update model --remove-rows C00001", "--overwrite"),
    ],
)
def test_options_that_do_not_fit_are_named(run, table, line, words):
    run("crosscat customers.csv -o model --chains 1 --sweeps 1 --workers 0")
    result = run(line)
    assert result.exit_code == 2 and words in result.stderr
