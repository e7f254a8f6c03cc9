import json

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc

from ..miml.planted import with_bystander


@pytest.fixture(scope="module")
def fitted():
    bags = with_bystander(100, 0)
    return dc.MIMLCausal(8, scaling="none").fit(bags), bags


@pytest.mark.slow
def test_name_describe_and_assign(run, fitted):
    model, bags = fitted
    model.save("birds.model")
    bags.to_zarr("birds.zarr")
    assert "=song" in run("name-kinds birds.model 2==song").stdout
    assert dc.load("birds.model").kinds_.at[2, "name"] == "=song"
    assert "=song" in run("effects birds.model").stdout

    described = run("describe birds.model birds.zarr --kind =song --workers 0").stdout
    assert described.strip() == str(dc.load("birds.model").describe(bags, 2))
    tables = json.loads(run("describe birds.model birds.zarr --top 1 --json --workers 0").stdout)
    assert [row["feature"] for row in tables["features"]] == model.describe(bags, top=1).features[
        "feature"
    ].tolist()

    run("assign birds.model birds.zarr -o kinds.csv --workers 0")
    written = pd.read_csv("kinds.csv", dtype={"bag": str}, index_col=["bag", "position"])
    pd.testing.assert_frame_equal(written[["prototype", "kind"]], model.assign(bags))
    np.testing.assert_allclose(written["owl_score"], model.instance_scores(bags)["owl"], rtol=1e-6)
    assert set(written.loc[written["kind"] == 2, "kind_name"]) == {"'=song"} and "blob" in written

    for line, message in [("song", "not KIND=NAME"), ("99=song", "no kind '99'")]:
        refusal = run(f"name-kinds birds.model {line}")
        assert refusal.exit_code == 2 and message in refusal.stderr


def test_the_reading_options_for_studies(run):
    plain = json.loads(run("info data/table/instances.csv --features none --json").stdout)
    assert plain["n_features"] == 0 and "pitch" in plain["instance_columns"]
    run("ingest data/table/instances.csv --cofactor 5 --metadata data/table/labels.csv -o birds.zarr")
    stored, read = dc.open_bags("birds.zarr"), dc.read_bags("data/table/instances.csv")
    np.testing.assert_allclose(stored[0], np.arcsinh(read[0] / 5))
    assert stored.metadata.columns.tolist() == pd.read_csv("data/table/labels.csv").columns[1:].tolist()
