"""Maps of tissue, and what the report and the commands say of a spatial model."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.collections import LineCollection

import daskcaus as dc
from daskcaus.cli import main
from daskcaus.errors import InputError

CONTACT = "T cell near <i>Tumour"
pytestmark = pytest.mark.filterwarnings("ignore:These labels seem to have more causes")


@pytest.fixture(scope="module")
def tables():
    cells, clinical = dc.datasets.tissue_images(160)
    return cells.replace({"cell_type": {"Tumour": "<i>Tumour"}}), clinical


@pytest.fixture(scope="module")
def bags(tables):
    return dc.read_bags(tables[0], labels=tables[1], id_column="image", groups="patient")


@pytest.fixture(scope="module")
def touching(bags):
    return dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(bags)


def test_a_kind_map_draws_every_cell_and_rings_those_of_causes(touching, bags, tables):
    ax = dc.plot.kind_map(touching, bags, "P003a")
    cells = tables[0].query("image == 'P003a'")
    *filled, rings = (np.asarray(each.get_offsets()) for each in ax.collections)
    assert sorted(map(tuple, np.vstack(filled))) == sorted(zip(cells["x"], cells["y"], strict=True))
    ringed = cells.merge(pd.DataFrame(rings, columns=["x", "y"]))["cell_type"].value_counts()
    assert set(ringed.index) == {"Macrophage", "T cell"}
    assert ringed["Macrophage"] == (cells["cell_type"] == "Macrophage").sum()
    assert ringed["T cell"] < (cells["cell_type"] == "T cell").sum()
    assert f"{CONTACT}: cause" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_contact_map_joins_only_the_two_kinds(touching, bags, tables):
    ax = dc.plot.contact_map(touching, bags, "P003a")
    types = tables[0].query("image == 'P003a'").set_index(["x", "y"])["cell_type"].to_dict()
    (lines,) = (each for each in ax.collections if isinstance(each, LineCollection))
    ends = {frozenset(types[tuple(end)] for end in line) for line in lines.get_segments()}
    assert ends == {frozenset(["T cell", "<i>Tumour"])}
    assert f"{touching.contact_ratios(bags.loc[['P003a']])[CONTACT].item():.2f}" in ax.get_title("left")


def test_plots_of_the_other_sort_of_model_are_refused(touching, bags):
    with pytest.raises(InputError, match="spatial='niches'"):
        dc.plot.niches(touching)
    with pytest.raises(InputError, match="a kind, not a contact"):
        dc.plot.contact_map(touching, bags, 0, "T cell")


def test_the_page_says_what_the_contrast_is_and_keeps_names_as_text(touching, bags, tmp_path):
    dc.report(touching, tmp_path / "page.html", bags[:12])
    page = (tmp_path / "page.html").read_text()
    separation = touching.contacts_.set_index("name").loc[CONTACT, "separation"]
    assert f"but {separation:.0%} less of" in page
    assert page.count('alt="A map of one contact in one') == 2
    assert "<i>Tumour" not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spatial", "said"), [("niches", "10 niches of 5 kinds"), ("contacts", "15 contacts")]
)
def test_the_commands_fit_predict_and_report(tables, tmp_path, monkeypatch, spatial, said):
    monkeypatch.chdir(tmp_path)
    cells, clinical = (table.query("patient <= 'P030'") for table in tables)
    cells.to_csv("cells.csv", index=False)
    clinical.to_csv("clinical.csv", index=False)
    reading = "--id-column image --groups patient --labels clinical.csv"
    commands = [
        f"fit cells.csv {reading} --kinds cell_type --spatial {spatial} -o model",
        "effects model",
        "predict model cells.csv --id-column image -o predictions.csv",
        "assign model cells.csv --id-column image -o kinds.csv",
        "describe model cells.csv --id-column image",
        f"report model --data cells.csv {reading} --folds 2",
    ]
    results = [CliRunner().invoke(main, command.split(), catch_exceptions=False) for command in commands]
    assert [result.exit_code for result in results] == [0] * len(commands), [each.output for each in results]
    assert said in results[0].output
    assert len(pd.read_csv("predictions.csv")) == cells["image"].nunique()
    assert 'id="tissue"' in (tmp_path / "report.html").read_text()
