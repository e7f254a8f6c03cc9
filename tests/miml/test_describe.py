"""Describing kinds and naming them."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import daskcaus as dc
from daskcaus.miml.describe.words import telling_words

from .planted import blobs_of

SUBJECTS = ["wren", "owl", "rain", "wind", "car", "dog", "bell", "stream"]


def with_sentences(birds):
    """Each blob has a word of its own, among words that all share."""
    rng, blobs = np.random.default_rng(0), birds.to_anndata().obs["blob"].to_numpy()
    fillers = rng.choice(["loud", "faint", "distant", "brief", "steady", "sudden"], (len(blobs), 2))
    sentences = [f"A {a} and {b} {SUBJECTS[blob]}." for (a, b), blob in zip(fillers, blobs, strict=True)]
    columns = {"sentence": sentences, "source": np.where(blobs < 2, "a kind of bird", "noise")}
    return dc.Bags.from_arrays(
        list(birds), birds.labels, instance_columns=columns, feature_names=birds.feature_names
    )


def kind_of_blob(model, blob):
    return next(kind for kind, own in model.kinds_["prototypes"].items() if blobs_of(model)[own[0]] == blob)


def test_effect_sizes_and_examples_are_those_of_the_assigned_instances(model, birds, monkeypatch):
    monkeypatch.setattr("daskcaus.bags.blocks.MAX_BLOCK_ROWS", 400)
    found, kinds, rows = (
        model.describe(birds, top=3),
        model.assign(birds)["kind"],
        np.concatenate(list(birds)),
    )
    for kind in model.kinds_.index:
        own, rest = rows[kinds == kind].astype(float), rows[kinds != kind].astype(float)
        expected = (own.mean(axis=0) - rest.mean(axis=0)) / np.sqrt((own.var(axis=0) + rest.var(axis=0)) / 2)
        np.testing.assert_allclose(found.effect_sizes.loc[kind], expected, atol=1e-6)
        first = found.features[found.features["kind"] == kind].iloc[0]
        assert first["feature"] == f"f{np.abs(expected).argmax()}"
        assert first["mean"] == pytest.approx(own.mean(axis=0)[np.abs(expected).argmax()])
        assert found.kinds.at[kind, "n_instances"] == len(own)
    places = pd.MultiIndex.from_frame(found.examples[["bag", "position"]])
    assert (
        kinds[places].tolist() == found.examples["kind"].tolist() == np.repeat(model.kinds_.index, 3).tolist()
    )
    cause = model.causes_.iloc[0]
    nearest = model.exemplars(birds, cause["group"], 3)[["bag", "position", "blob"]]
    examples = model.describe(birds, cause["name"], top=3).examples
    pd.testing.assert_frame_equal(examples[["bag", "position", "blob"]], nearest)


def test_text_gives_words_and_sentences(model, birds):
    found = model.describe(with_sentences(birds), kind_of_blob(model, 1))
    assert found.words[["column", "word"]].to_numpy().tolist() == [
        ["sentence", "owl"],
        ["source", "a kind of bird"],
    ]
    assert found.words["share"].tolist() == [1, 1] and found.words["share_elsewhere"][0] == 0
    assert found.examples["sentence"].is_unique and found.examples["sentence"].str.endswith("owl.").all()
    for said in "high: f1 (+", "words: owl (100%)", "by source: a kind of bird (100%)", "owl.”":
        assert said in str(found) and said in found._repr_html_()


def test_a_share_elsewhere_counts_each_kind_by_its_size_and_not_by_its_sample():
    texts = pd.Series(["x"] * 50 + ["x"] * 10 + ["y"] * 40 + ["y"] * 50, name="mark")
    found = telling_words(texts, np.repeat([0, 1, 2], 50), np.array([50, 1000, 9000]), 1).iloc[0]
    assert (found["kind"], found["word"], found["share"]) == (0, "x", 1)
    assert found["share_elsewhere"] == pytest.approx(0.2 * 1000 / 10_000)


@pytest.mark.slow
def test_workers_and_sparse_instances_give_the_same_description(model, birds, client, tmp_path):
    stored = dc.Bags.from_iterable(map(sparse.csr_array, birds), tmp_path / "bags.zarr")
    pd.testing.assert_frame_equal(model.describe(stored).features, model.describe(birds).features)


def test_a_kind_that_the_bags_lack(model, birds):
    one = dc.Bags.from_arrays([np.tile(7 * np.eye(8)[0], (3, 1))])
    found = model.describe(one)
    assert found.kinds["n_instances"].sum() == 3 and found.features.empty and "0 instances" in str(found)


def test_names_are_saved_and_shown_in_every_table(model, birds, tmp_path):
    kind = kind_of_blob(model, 0)
    copy.copy(model).name_kinds({kind: "song"}).name_kinds({"song": " wren\nsong "}).save(tmp_path / "m")
    named = dc.load(tmp_path / "m")
    for table in named.kinds_.reset_index(), named.effects_, named.causes_, named.candidates_:
        assert set(table.loc[table["kind"] == kind, "name"]) == {"wren song"}
    assert "wren song" in named._repr_html_() and "wren song" in str(named.describe(birds, "wren song"))
    keys = named.key_instances(birds).query("label == 'wren' and blob == 0")
    assert set(keys["kind_name"]) == {"wren song"}
    assert named.predict_proba(birds).equals(model.predict_proba(birds))
    pd.testing.assert_frame_equal(named.name_kinds({kind: None}).effects_, model.effects_)

    cells = birds.to_anndata(named.name_kinds({kind: "song"})).obs
    assert (cells["kind"] == "song").tolist() == (model.assign(birds)["kind"] == kind).tolist()
    np.testing.assert_array_equal(cells["owl_score"], model.instance_scores(birds)["owl"])


@pytest.mark.parametrize(
    "names, message",
    [
        ({99: "a"}, "no kind 99"),
        ({"whale": "a"}, "no kind 'whale'"),
        ({0: "a", 1: "a"}, "Several kinds would be named 'a'"),
        ({0: 5}, "must be text"),
        (["a"], "must be a dict"),
    ],
)
def test_bad_names_change_nothing(model, names, message):
    edited = copy.copy(model)
    with pytest.raises(dc.DaskcausError, match=message):
        edited.name_kinds(names)
    assert edited.kinds_.equals(model.kinds_)


def test_a_model_with_no_kinds_asks_for_a_refit(birds):
    old = dc.load(Path(__file__).parents[1] / "fixtures/mimlcausal-v1.model")
    for call in lambda: old.describe(birds), lambda: old.name_kinds({0: "a"}):
        with pytest.raises(dc.DaskcausError, match="refit to get this"):
            call()
