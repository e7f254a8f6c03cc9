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
