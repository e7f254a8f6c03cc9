"""Bags and models that a release wrote open, and show what they showed then. `record.py` made the records."""

import json
import shutil
from pathlib import Path

import pytest

import daskcaus as dc
from daskcaus.errors import RefitError

from . import RELEASES
from .observations import differences, observe
from .record_crosscat_2 import observe_format_2

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORES = ["bags", "mimlcausal", "mimlcausal-paper", "mimlcausal-ranked", "crosscat"]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def stores(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    shutil.unpack_archive(release / "stores.zip", folder)
    return folder


def departures(release, name, folder):
    recorded = json.loads((release / f"{name}.json").read_text("utf-8"))
    return list(differences(recorded, observe(name, folder), name))


@pytest.mark.parametrize("name", STORES)
def test_a_store_shows_what_it_showed(release, stores, name):
    assert not departures(release, name, stores)


@pytest.mark.parametrize("name", ["mimlcausal", "crosscat"])
def test_saving_a_store_again_loses_nothing(release, stores, name, tmp_path):
    dc.open_bags(stores / "bags").to_zarr(tmp_path / "bags")
    dc.load(stores / name).save(tmp_path / name)
    assert not departures(release, name, tmp_path)


def test_a_model_in_format_2_shows_what_it_showed(tmp_path):
    shutil.unpack_archive(FIXTURES / "mimlcausal-v2.zip", tmp_path)
    recorded = json.loads((FIXTURES / "mimlcausal-v2.json").read_text("utf-8"))
    assert not list(differences(recorded, observe("mimlcausal", tmp_path)))
    # The sample is worth keeping only if it uses all that the format added.
    assert set(recorded["effects_"]["contrast"]) == {"removal", "halving"}
    assert {"cause", "bystander"} <= set(recorded["effects_"]["verdict"])
    assert "lark-like" in recorded["kinds_"]["name"]


def test_a_crosscat_in_format_2_shows_what_it_showed(tmp_path):
    shutil.unpack_archive(FIXTURES / "crosscat-v2.zip", tmp_path)
    recorded = json.loads((FIXTURES / "crosscat-v2.json").read_text("utf-8"))
    assert not list(differences(recorded, observe_format_2(dc.load(tmp_path))))


def test_a_model_in_format_1_asks_for_a_refit_even_when_saved_again(tmp_path):
    first = dc.load(FIXTURES / "mimlcausal-v1.model")
    first.save(tmp_path / "again")
    again = dc.load(tmp_path / "again")
    assert again.causes_.equals(first.causes_)
    for model in first, again:
        for name in "kinds_", "effects_", "assign":
            with pytest.raises(RefitError, match=f"no `{name}`: refit to get this"):
                getattr(model, name)([model.prototypes_])
        assert not hasattr(model, "kinds_")
        assert "prototype 4" in model._repr_html_()


@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
def test_stored_chains_go_on(stores):
    assert dc.load(stores / "crosscat").resume(1).n_iter_ == [25, 25]


def test_only_new_columns_pass():
    recorded = {"causes_": {"label": ["wren"], "effect": [0.5]}}
    assert not any(differences(recorded, {"causes_": recorded["causes_"] | {"kind": [0]}}))
    for label, effect in [(["owl"], [0.5]), (["wren"], [0.501]), (["wren"] * 2, [0.5] * 2)]:
        assert any(differences(recorded, {"causes_": {"label": label, "effect": effect}}))
    assert any(differences(recorded, {"causes_": {"label": ["wren"]}}))
