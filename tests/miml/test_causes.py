"""What a whole fit names, on collections whose truth is known."""

import copy

import numpy as np
import pytest

import daskcaus as dc
from daskcaus.datasets.digits import DIGIT_TRUTH, digits_of_prototypes
from daskcaus.miml.kinds import claims

from .planted import blobs_of, by_amount, by_rule, kinds_of, two_sites, with_bystander


def test_causes_are_named_and_the_bystander_is_not(model):
    assert (kinds_of(model, "wren"), kinds_of(model, "owl")) == ({0}, {1})
    assert model.causes_["effect"].gt(0.5).all()
    assert not model.predictors_.loc["wren", blobs_of(model) == 2].any()
    assert not model.notes_
    assert model.causes_["p_value"].lt(0.05 / 12).all()


def test_a_kind_that_suppresses_a_label_has_a_negative_effect():
    model = dc.MIMLCausal(12).fit(by_rule(400, 0, lambda a, b, c: a & ~b))
    signs = np.sign(model.causes_["effect"]).groupby(blobs_of(model)[model.causes_["prototype"]]).mean()
    assert signs.to_dict() == {0: 1, 1: -1}


@pytest.mark.slow
@pytest.mark.parametrize("rule", [lambda a, b, c: a & b, lambda a, b, c: a | b], ids=["and", "or"])
def test_two_causes_of_one_label(rule):
    assert kinds_of(dc.MIMLCausal(12).fit(by_rule(400, 0, rule))) == {0, 1}


def many_rare_causes(n_bags, rng):
    """One common kind and twelve rare ones each set the label. The common one alone gets 73% right."""
    present = rng.random((n_bags, 13)) < [0.3, *[0.04] * 12]
    kinds = [[*np.flatnonzero(row), *rng.integers(13, 16, 6 - row.sum())] for row in present]
    return dc.Bags.from_arrays([rng.normal(7 * np.eye(16)[bag]) for bag in kinds], present.any(axis=1))


def test_a_label_claims_causes_that_are_too_rare_to_find_one_by_one():
    rng = np.random.default_rng(0)
    model, new = dc.MIMLCausal(20).fit(many_rare_causes(100, rng)), many_rare_causes(500, rng)
    (cause,) = model.effects_.query("verdict == 'cause'").itertuples()
    causal = np.asarray(new.instances).argmax(axis=1) < 13
    assert cause.name == "label-like"
    assert np.mean((model.assign(new)["kind"] == cause.kind) == causal) > 0.95


def test_a_label_whose_causes_were_not_all_found_is_still_predicted(monkeypatch):
    monkeypatch.setattr(claims, "clouds_are_too_coarse", lambda *_: False)
    rng = np.random.default_rng(0)
    with pytest.warns(dc.DaskcausWarning, match="more causes than were found"):
        model = dc.MIMLCausal(20).fit(many_rare_causes(60, rng))
    new = many_rare_causes(500, rng)
    assert (model.predict(new) == new.labels).to_numpy().mean() > 0.85


@pytest.mark.slow
def test_a_label_that_depends_on_how_many():
    assert kinds_of(dc.MIMLCausal(12).fit(by_amount(300, 0))) == {0}


def test_companions_that_never_part_are_undecided(birds):
    arrays = [birds[i] for i in range(len(birds))]
    twins = [np.vstack([bag, np.roll(bag[bag.argmax(axis=1) == 0], 3, axis=1)[::-1]]) for bag in arrays]
    model = dc.MIMLCausal(12).fit(twins, birds.labels[["wren"]].reset_index(drop=True))
    assert model.causes_.empty
    assert "undecided" in set(model.candidates_["verdict"])


@pytest.mark.slow
def test_a_site_is_named_unless_it_is_adjusted_for():
    """At this alpha, a false cause has a chance of 0.001."""
    bags, model = two_sites(600, 0), dc.MIMLCausal(12, alpha=0.001)
    assert kinds_of(model.fit(bags)) > {0}
    assert kinds_of(model.fit(bags, adjust_for=["site"])) == {0}


@pytest.mark.slow
def test_shuffled_labels_get_no_cause_but_are_still_predicted(birds):
    """With 10 labels at 0.05, four or more false alarms have a chance of 0.001."""
    labels = np.random.default_rng(0).random((len(birds), 10)) < 0.3
    model = dc.MIMLCausal(12).fit(birds, labels)
    assert model.causes_["label"].nunique() <= 3
    assert model.predict_proba(birds).mean().between(0.2, 0.4).all()
    assert "no cause" in model._repr_html_()


@pytest.mark.slow
def test_a_rare_label_is_predicted_and_survives_sampling():
    bags = with_bystander(3000, 2)
    rare = np.flatnonzero(bags.labels["owl"] == 1)[:40]
    bags = bags[np.union1d(rare, np.flatnonzero(bags.labels["owl"] == 0))]
    model = dc.MIMLCausal(12, sample_instances=2000).fit(bags)
    assert model.settings_["sample"]["instances"] <= 2000
    assert kinds_of(model, "owl") == {1}
    assert model.predict(bags)["owl"][bags.labels["owl"] == 1].mean() > 0.8


def test_stability_is_high_for_a_plain_cause(model, birds):
    model = copy.copy(model)
    shares = model.stability(birds, n_refits=2, per_instance=True)
    assert model.stability_["stability"].eq(1).all()
    # Blobs lie ten deviations apart, so hardly an instance is ever of another kind.
    blobs = np.asarray(birds.instances).argmax(axis=1)
    assert shares.index.equals(model.assign(birds).index) and list(shares) == ["wren", "owl"]
    assert shares["wren"][blobs == 0].mean() > 0.99 and shares["owl"][blobs == 1].mean() > 0.99
    assert shares["wren"][blobs != 0].mean() < 0.1


@pytest.mark.slow
def test_stability_learns_the_kinds_anew(model, birds):
    """In these bags the wren's blob lies where the model has no kind."""
    elsewhere = [bag - np.outer(bag.argmax(axis=1) == 0, 7 * (np.eye(8)[0] - np.eye(8)[3])) for bag in birds]
    is_wren = np.asarray(birds.instances).argmax(axis=1) == 0
    shares = copy.copy(model).stability(
        elsewhere, birds.labels.reset_index(drop=True), n_refits=2, per_instance=True
    )
    assert shares["wren"][is_wren].mean() > 0.99


def test_the_papers_method_finds_the_causes_among_others(birds, new_birds):
    model = dc.MIMLCausal(12, method="paper").fit(birds)
    assert 0 in kinds_of(model, "wren") and set(model.candidates_["verdict"]) == {"cause"}
    assert (model.predict(new_birds) == new_birds.labels).to_numpy().mean() > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:These features are constant")
def test_digit_bags_with_default_settings():
    model = dc.MIMLCausal().fit(dc.datasets.digit_bags())
    named = set(
        zip(model.causes_["label"], digits_of_prototypes(model)[model.causes_["prototype"]], strict=True)
    )
    assert named == {(label, cause) for label, (cause, _) in DIGIT_TRUTH.items()}
