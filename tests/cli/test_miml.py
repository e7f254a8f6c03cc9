import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc

from ..miml.planted import with_bystander
from ..waiting import free_port
from .conftest import PLAIN


def test_fit_predict_second_opinion_and_report(run):
    bags = with_bystander(200, 0).to_zarr("birds.zarr")
    fitted = run("fit birds.zarr -o birds.model --n-prototypes 8 --stability 2 --workers 0")
    assert re.search(r"wren +\d+ +cause +\d+ +\+0\.\d\d +\de-\d+ +100%", fitted.stdout), fitted.output

    run("predict birds.model birds.zarr -o out.csv --workers 0")
    written, model = pd.read_csv("out.csv", dtype={"bag": str}).set_index("bag"), dc.load("birds.model")
    assert written.index.tolist() == bags.ids.tolist()
    np.testing.assert_allclose(written["owl_probability"], model.predict_proba(bags)["owl"], atol=1e-6)
    assert written["owl_decision"].tolist() == model.predict(bags)["owl"].tolist()
    keys = model.key_instances(bags).query("label == 'owl'")
    assert written["owl_key_instance"].tolist() == keys["position"].tolist()

    assert (
        "same_view" in run("second-opinion birds.model birds.zarr --chains 2 --max-time 1 --workers 0").stdout
    )
    assert run("report birds.model --data birds.zarr -o report.html --workers 0").exit_code == 0
    assert "wren" in Path("report.html").read_text("utf-8")


def test_files_are_taken_in_place_of_a_store_and_formulas_stay_text(run):
    for name in ("instances", "labels"):
        table = pd.read_csv(f"data/table/{name}.csv", dtype=str).rename(columns={"wren": "@wren"})
        table.assign(bag="=" + table["bag"]).to_csv(f"data/table/{name}.csv", index=False)
    assert run(f"fit {PLAIN} -o model --n-prototypes 6 --workers 0").exit_code == 0
    written = pd.read_csv(io.StringIO(run("predict model data/table/instances.csv --workers 0").stdout))
    assert len(written) == 60 and written["bag"].str.startswith("'=").all() and "'@wren_decision" in written


def test_evaluate_prints_json(run):
    scores = json.loads(run(f"evaluate {PLAIN} --folds 2 --n-prototypes 6 --json --workers 0").stdout)
    assert scores["roc_auc"]["mean"] > 0.8 and set(scores["average_precision"]) == {"mean", "std"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data/table/instances.csv", "labels"),
        (f"fit {PLAIN} -o data", "already exists|not empty"),
        (f"fit {PLAIN} --adjust-for clinic", "'clinic'"),
        (f"fit {PLAIN} --scheduler tcp://127.0.0.1:{{port}} --timeout 1", "127.0.0.1"),
        (f"evaluate {PLAIN} --folds 100", "fewer folds"),
        ("predict nowhere.model data/table/instances.csv", "nowhere.model"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    result = run(line.format(port=free_port()))
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(message, result.stderr.splitlines()[-1]) and "Traceback" not in result.stderr


@pytest.mark.slow
def test_the_demo_names_the_causes_and_no_bystander(run):
    said = run("demo -o demo --workers 2").stdout
    assert re.findall(r"(?m)^(?:alpha|beta|gamma) +(\d) +\+", said) == ["0", "7", "6"]
    assert said.count("not named") == 3 and Path("demo/report.html").exists()
