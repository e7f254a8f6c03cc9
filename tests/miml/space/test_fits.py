"""Spatial fits with default settings, on planted tissue."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import daskcaus as dc
from daskcaus.errors import InputError
from tests.miml.tissues import labelled, named, read, tissue

CONTACT = "T cell near Tumour"
pytestmark = pytest.mark.filterwarnings("ignore:These labels seem to have more causes")


@pytest.fixture(scope="module")
def tables():
    return dc.datasets.tissue_images(300, random_state=7)


def bags_from(cells, clinical):
    return dc.read_bags(cells, labels=clinical, id_column="image", groups="patient")


@pytest.fixture(scope="module")
def halves(tables):
    bags = bags_from(*tables)
    is_early = np.asarray(bags.groups) <= "P200"
    return bags[is_early], bags[~is_early]


@pytest.fixture(scope="module")
def models(halves):
    sorts = (None, "niches", "contacts")
    return {spatial: dc.MIMLCausal(kinds="cell_type", spatial=spatial).fit(halves[0]) for spatial in sorts}


def test_the_contact_and_the_amount_are_named_and_nothing_else(models):
    model = models["contacts"]
    assert named(model) == {CONTACT, "Macrophage"}
    row = model.effects_.set_index("name").loc[CONTACT]
    assert row["contrast"] == "separation"
    assert 0 < row["effect_low"] < row["effect"] < row["effect_high"] < 1
    assert model.contacts_.loc[row["kind"], "name"] == CONTACT
    assert set(model.causes_["name"]) == {CONTACT, "Macrophage"}
    assert model.dose_response(None, CONTACT)["probability"].is_monotonic_increasing


def test_contacts_leave_the_kinds_as_they_were_given(models, halves, tables):
    model = models["contacts"]
    names = model.kinds_["name"]
    pd.testing.assert_series_equal(model.kinds_["instance_share"], models[None].kinds_["instance_share"])
    given = tables[0].query("patient > 'P200'")["cell_type"]
    assert names[model.assign(halves[1])["kind"]].tolist() == given.tolist()


@pytest.mark.parametrize("spatial", ["niches", "contacts"])
def test_the_arrangement_helps_to_predict_new_patients(models, halves, spatial):
    truth = halves[1].labels["responded"]
    plain, ours = (roc_auc_score(truth, models[each].predict_proba(halves[1])) for each in (None, spatial))
    # The contact carries two thirds of the drive's variance.
    assert ours > plain + 0.05


def test_key_instances_are_the_t_cells_that_touch_the_tumour(models, halves):
    keys = models["contacts"].key_instances(halves[1]).query("probability > 0.5")
    assert keys["kind_name"].mode().tolist() == [CONTACT]
    assert set(keys.query("kind_name == @CONTACT")["cell_type"]) == {"T cell"}


def test_niches_are_named_and_described_by_their_make_up(models, halves):
    model = models["niches"]
    np.testing.assert_allclose(model.niches_.sum(axis=1), 1, atol=1e-3)
    follicle = model.niches_["B cell"].idxmax()
    assert model.kinds_["name"][follicle].split(",")[0].endswith("% B cell")
    words = model.describe(halves[1], follicle).words
    assert words["word"].iloc[0] == "B cell"
    counts = model.assign(halves[0])["kind"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(counts, model.kinds_["instance_share"])


@pytest.mark.parametrize("spatial", ["niches", "contacts"])
def test_a_saved_model_gives_the_same_answers_on_turned_images(models, tables, tmp_path, spatial):
    models[spatial].save(tmp_path / "model")
    loaded = dc.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.effects_, models[spatial].effects_)
    cells = tables[0].query("patient > 'P290'")
    moved = cells.assign(
        x=(0.6 * cells["x"] + 0.8 * cells["y"]) / 3, y=(0.8 * cells["x"] - 0.6 * cells["y"]) / 3
    )
    before, after = (dc.read_bags(each, id_column="image") for each in (cells, moved))
    pd.testing.assert_frame_equal(loaded.predict_proba(after), models[spatial].predict_proba(before))


def test_a_kind_s_new_name_reaches_its_contacts(models, tmp_path):
    models["contacts"].save(tmp_path / "model")
    renamed = dc.load(tmp_path / "model").name_kinds({"T cell": "CD8"})
    assert "CD8 near Tumour" in set(renamed.causes_["name"])


@pytest.mark.slow
def test_stability_finds_the_contact_again(halves):
    model = dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(halves[0])
    assert model.stability(halves[0], n_refits=4).set_index("name").loc[CONTACT, "stability"] >= 0.5


@pytest.mark.slow
def test_stability_finds_a_niche_that_decides_the_label_every_time(models, halves):
    follicle = models["niches"].niches_["B cell"].idxmax()
    is_in_follicle = models["niches"].assign(halves[0])["kind"] == follicle
    has_one = is_in_follicle.groupby("bag", sort=False).sum().to_numpy() > 5
    model = dc.MIMLCausal(kinds="cell_type", spatial="niches").fit(halves[0], has_one)
    assert model.stability(halves[0], has_one, n_refits=4).set_index("kind").loc[follicle, "stability"] == 1


@pytest.fixture(scope="module")
def planted():
    cells, drive = tissue(np.random.default_rng(11), "contact", n_bags=150, n_cells=500)
    return cells, drive, pd.DataFrame({"bag": cells["bag"].unique()})


def test_a_contact_is_found_for_a_number_with_a_covariate(planted):
    cells, drive, table = planted
    rng = np.random.default_rng(0)
    age = rng.normal(size=len(drive))
    bags = read(cells, metadata=table.assign(score=drive + age + rng.normal(size=len(drive)), age=age))
    model = dc.MIMLCausalRegressor(kinds="cell_type", spatial="contacts").fit(bags, "score", adjust_for="age")
    assert named(model) == {"k0 near k1"}


def test_a_contact_is_found_for_a_time_to_an_event(planted):
    cells, drive, table = planted
    times = np.random.default_rng(0).exponential(size=len(drive)) / np.exp(drive)
    bags = read(cells, metadata=table.assign(time=times.clip(max=5), event=1 * (times < 5)))
    model = dc.MIMLCausalSurvival(kinds="cell_type", spatial="contacts").fit(bags, time="time", event="event")
    assert named(model) == {"k0 near k1"}
    assert (model.causes_["hazard_ratio_low"] > 1).all()


def test_a_contact_responds_to_a_treatment(planted):
    cells, drive, table = planted
    bags = read(cells, table.assign(treated=1 * (drive > 0)))
    model = dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(bags, label_is_treatment=True)
    rising = model.effects_.query("verdict == 'responds'").nlargest(1, "effect")["name"].item()
    assert set(rising.split(" near ")) == {"k0", "k1"}
    assert all(" near " in name for name in named(model, "responds"))


@pytest.mark.slow
@pytest.mark.parametrize("spatial", ["niches", "contacts"])
def test_kinds_can_be_learned_from_features(tables, tmp_path, spatial):
    cells, clinical = tables
    cells = cells.query("patient <= 'P150'")
    types = pd.get_dummies(cells["cell_type"], dtype=float)
    markers = 6 * types + np.random.default_rng(0).normal(size=types.shape)
    bags = bags_from(cells.drop(columns="cell_type").join(markers), clinical[:150])
    model = dc.MIMLCausal(spatial=spatial, sample_instances=20_000).fit(bags)
    kinds = model.assign(bags)["kind"].to_numpy()
    if spatial == "contacts":
        pairs = model.contacts_.filter(model.causes_["kind"], axis=0)[["first", "second"]].to_numpy()
        assert [[types[kinds == kind].mean().idxmax() for kind in pair] for pair in pairs] == [
            ["T cell", "Tumour"]
        ]
    else:
        assert types["B cell"].groupby(kinds).mean().max() > 0.6
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        dc.load(tmp_path / "model").predict_proba(bags[:9]), model.predict_proba(bags[:9])
    )


@pytest.mark.slow
@pytest.mark.parametrize("acts", ["amount", "crowding", "holes", "size"])
def test_what_is_no_contact_is_seldom_taken_for_one(acts):
    draws = (
        labelled(np.random.default_rng(seed), acts, n_bags=80, n_cells=200, domains=1.0) for seed in range(12)
    )
    models = (dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(read(*each)) for each in draws)
    # At a rate of alpha / 2, three of twelve would come once in 350.
    assert sum(any(" near " in name for name in named(model)) for model in models) <= 2


@pytest.fixture(scope="module")
def small():
    return labelled(np.random.default_rng(0), "contact", n_bags=12, n_cells=40)


@pytest.mark.parametrize("spatial", ["niches", "contacts"])
def test_a_missing_position_is_refused_with_the_name_of_its_bag(small, spatial):
    cells, labels = small
    cells = cells.assign(x=cells["x"].mask(cells.index == cells.query("bag == 'b0007'").index[3]))
    with pytest.raises(InputError, match=r"'b0007' has no position for 1 of .* number 3"):
        dc.MIMLCausal(kinds="cell_type", spatial=spatial).fit(read(cells, labels))


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda cells: cells.drop(columns=["x", "y"]), {}, "have no positions"),
        (
            lambda cells: cells.assign(cell_type=cells["cell_type"].mask(cells.index > 0, "k0")),
            {},
            "no contacts to measure",
        ),
        (lambda cells: cells, {"spatial": "near"}, "'niches', 'contacts'"),
        (lambda cells: cells, {"kinds": None, "method": "paper"}, "nothing for spatial"),
    ],
)
def test_what_can_t_be_analysed_is_refused(small, edit, options, message):
    cells, labels = small
    with pytest.raises(InputError, match=message):
        dc.MIMLCausal(**{"kinds": "cell_type", "spatial": "contacts"} | options).fit(
            read(edit(cells), labels)
        )


def test_a_checkpoint_is_not_taken_for_the_same_cells_in_other_places(small, tmp_path):
    cells, labels = small
    moved = read(cells.assign(x=cells["x"].to_numpy()[::-1]), labels)
    model = dc.MIMLCausal(kinds="cell_type", spatial="contacts")
    before = model.fit(read(cells, labels), checkpoint=tmp_path).effects_
    with pytest.warns(dc.DaskcausWarning, match="is from other data"):
        after = model.fit(moved, checkpoint=tmp_path).effects_
    assert not after.equals(before)
    pd.testing.assert_frame_equal(after, model.fit(moved).effects_)


def test_counts_have_no_positions():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(9, (8, 2)), columns=["a", "b"])
    with pytest.raises(InputError, match="a row for each instance"):
        dc.MIMLCausal(spatial="niches").fit(dc.Bags.from_counts(counts), np.arange(8) % 2)


@pytest.mark.slow
@pytest.mark.parametrize("spatial", ["niches", "contacts"])
def test_workers_that_read_a_store_agree_with_threads(models, halves, client, tmp_path, spatial):
    fitted = dc.MIMLCausal(kinds="cell_type", spatial=spatial).fit(halves[0].to_zarr(tmp_path / "bags"))
    pd.testing.assert_frame_equal(fitted.effects_, models[spatial].effects_)
