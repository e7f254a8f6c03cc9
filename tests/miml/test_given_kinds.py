"""The user's own kinds, from a per-instance column."""

import pickle

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.errors import InputError
from daskcaus.miml.kinds.sources import kind_source
from daskcaus.miml.model import check_fit

from .counted import following, held
from .planted import typed


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    cause = held(rng, 300)
    return np.column_stack([held(rng, 300) + 1, cause, following(rng, cause)])


@pytest.fixture(scope="module")
def cells(counts):
    """T causes the label, and N follows T."""
    flipped = np.random.default_rng(1).random(300) < 0.05
    return typed(counts, pd.DataFrame({"ill": ((counts[:, 1] > 0) ^ flipped).astype(int)}))


@pytest.fixture(scope="module")
def given(cells):
    return dc.MIMLCausal(kinds="type").fit(cells)


def test_bags_with_no_features_have_causes_by_name(given, cells, counts):
    verdicts = given.effects_.set_index("name")["verdict"]
    assert verdicts.index[verdicts == "cause"].tolist() == ["T"] and verdicts["N"] == "bystander"
    np.testing.assert_allclose(given.kinds_["instance_share"], counts.sum(axis=0)[[0, 2, 1]] / counts.sum())
    assert given.score(cells) > 0.9
    keys = given.key_instances(cells[counts[:, 1] > 0])
    assert set(keys["type"]) == set(keys["kind_name"]) == {"T"}
    assert given.what_if(cells, remove=2).max().item() < 0.3
    np.testing.assert_array_equal(
        given.assign(cells)["kind"], np.repeat(np.tile([0, 2, 1], 300), counts.ravel())
    )


def test_new_bags_are_matched_by_name_and_a_new_kind_is_refused(given, tmp_path):
    given.save(tmp_path / "model")
    loaded = dc.load(tmp_path / "model").name_kinds({"T": "T cells"})
    new = typed(np.array([[2, 0, 0], [0, 2, 0], [0, 1, 1]]), names="TBX").to_zarr(tmp_path / "bags")
    assert loaded.predict(new[:2])["ill"].tolist() == [1, 0]
    assert loaded.name_kinds({"T cells": None}).kinds_["name"].tolist() == ["B", "N", "T"]
    with pytest.raises(InputError, match="'X' in 'type'"):
        loaded.predict(new)


@pytest.mark.slow
def test_features_describe_the_kinds_and_numbers_name_them(birds, tmp_path):
    model = dc.MIMLCausal(kinds="blob").fit(birds[:150])
    assert model.kinds_["name"].tolist() == ["0", "1", "2", "5", "6", "7"]
    some = birds[np.arange(399, 200, -3)]
    strongest = model.describe(some).features.groupby("name")["feature"].first()
    assert strongest.to_dict() == {name: f"f{name}" for name in model.kinds_["name"]}
    dc.report(model, tmp_path / "report.html", some)
    assert "given by the column blob" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_workers_folds_refits_and_the_report_take_given_kinds(given, cells, client, tmp_path):
    stored = cells.to_zarr(tmp_path / "bags")
    pd.testing.assert_frame_equal(dc.MIMLCausal(kinds="type").fit(stored).effects_, given.effects_)
    evaluation = dc.evaluate(given, stored, cv=2)
    assert evaluation.summary.loc["roc_auc", "mean"] > 0.9
    assert given.stability(stored, n_refits=2)["stability"].tolist() == [1]
    dc.report(given, tmp_path / "report.html", stored, evaluation=evaluation)
    assert given.describe(stored).kinds["n_instances"].sum() == cells.n_instances


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"kinds": "cell"}, "per-instance columns are 'type'"),
        ({"kinds": 3}, "name of a per-instance column"),
        ({}, "no features.*kinds="),
        ({"kinds": "type", "method": "paper"}, "nothing for kinds"),
    ],
)
def test_bad_kinds_are_named(cells, parameters, message):
    with pytest.raises(InputError, match=message):
        dc.MIMLCausal(**parameters).fit(cells)


def test_a_column_of_ids_is_refused():
    bags = typed(np.eye(600, dtype=int), np.arange(600) % 2, names=[f"cell {n}" for n in range(600)])
    with pytest.raises(InputError, match="over 512 different values"):
        dc.MIMLCausal(kinds="type").fit(bags)


def test_a_task_carries_little_more_than_the_numbers_of_given_kinds():
    kinds = np.random.default_rng(0).choice(list("abc"), (4, 20_000))
    bags = dc.Bags.from_arrays(np.zeros((4, 20_000, 0)), instance_columns={"type": list(kinds)})
    (block,) = kind_source(*check_fit(dc.MIMLCausal(kinds="type"), bags, np.arange(4) % 2)).blocks
    assert len(pickle.dumps(block)) < 2.1 * kinds.size
