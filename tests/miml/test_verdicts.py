"""Verdicts, computed from tables of counts whose truth is known."""

import numpy as np
import pytest

from daskcaus.miml.effects.borrowing import NO_COMPANION

from .counted import analysed, following, held
from .planted import blobs_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_follower_is_the_bystander_of_its_own_leader(rng):
    first, second = held(rng, 2000), held(rng, 2000)
    label = rng.random(2000) < 0.05 + 0.5 * (first > 0) + 0.4 * (second > 0)
    effects = analysed([first, second, following(rng, second), following(rng, first), held(rng, 2000)], label)
    assert effects.verdict[0].tolist() == ["cause", "cause", "bystander", "bystander", "no evidence"]
    assert effects.companion[0].tolist() == [NO_COMPANION, NO_COMPANION, 1, 0, NO_COMPANION]


def test_a_weak_cause_that_follows_a_strong_one_is_still_a_cause(rng):
    strong = held(rng, 6000)
    weak = following(rng, strong, 0.5)
    effects = analysed([strong, weak], rng.random(6000) < 0.05 + 0.75 * (strong > 0) + 0.1 * (weak > 0))
    assert effects.verdict[0].tolist() == ["cause", "cause"]


def test_a_cause_that_is_sometimes_missed_does_not_make_its_follower_one(rng):
    """The follower tells of the bags in which the cause was missed, so it passes the conditional test."""
    cause = held(rng, 10_000) > 0
    seen, again = (cause ^ (rng.random(10_000) < 0.03) for _ in range(2))
    follower, label = following(rng, cause), rng.random(10_000) < 0.1 + 0.7 * cause
    effects = analysed([seen, follower], label, redrawn=[again, follower])
    assert effects.p_value[0, 1] < 1e-6
    assert effects.verdict[0].tolist() == ["cause", "bystander"]


def test_twins_are_undecided(rng):
    kind = held(rng, 1000)
    effects = analysed([kind, kind], rng.random(1000) < 0.1 + 0.7 * (kind > 0))
    assert effects.verdict[0].tolist() == ["undecided", "undecided"]


def test_a_kind_that_goes_with_another_label_more_is_undecided(rng):
    kind = held(rng, 2000)
    own = rng.random(2000) < 0.05 + 0.9 * (kind > 0)
    effects = analysed([kind, held(rng, 2000)], np.column_stack([own, rng.random(2000) < 0.1 + 0.4 * own]))
    assert effects.verdict[:, 0].tolist() == ["cause", "undecided"]


def test_a_cause_must_be_clear_of_the_least_effect_of_interest(rng):
    kinds = [held(rng, 4000), held(rng, 4000)]
    label = rng.random(4000) < 0.1 + 0.5 * (kinds[0] > 0) + 0.12 * (kinds[1] > 0)
    assert analysed(kinds, label).verdict[0].tolist() == ["cause", "cause"]
    assert analysed(kinds, label, min_effect=0.2).verdict[0].tolist() == ["cause", "undecided"]


@pytest.mark.parametrize(("adjust_for_size", "found"), [("auto", True), (False, True), (True, False)])
def test_a_cause_that_sets_the_bags_size_is_not_erased_by_it(rng, adjust_for_size, found):
    cause = 2 * (rng.random(500) < 0.4)
    kinds, label = [cause, *rng.multinomial(8, [0.25] * 4, 500).T], rng.random(500) < 0.15 + 0.25 * cause
    assert (analysed(kinds, label, adjust_for_size=adjust_for_size).verdict[0, 0] == "cause") == found


@pytest.mark.parametrize(("adjust_for_size", "named"), [("auto", False), (False, True)])
def test_a_label_of_large_bags_has_no_cause_while_the_size_is_fixed(rng, adjust_for_size, named):
    sizes = rng.integers(2, 30, 1500)
    kinds, label = list(rng.multinomial(sizes, [1 / 8] * 8).T), rng.random(1500) < sizes / 32
    assert ("cause" in analysed(kinds, label, adjust_for_size=adjust_for_size).verdict) == named


@pytest.mark.slow
def test_few_labels_without_a_cause_are_given_one(rng):
    """With 100 labels at 0.05, thirteen or more false alarms have a chance of 0.0015."""
    labels = rng.random((300, 100)) < rng.uniform(0.03, 0.5, 100)
    effects = analysed([held(rng, 300, rate) for rate in np.linspace(0.03, 0.5, 6)], labels, alpha=0.05)
    assert (effects.verdict == "cause").any(axis=1).sum() <= 12


def test_a_whole_fit_reports_every_label_and_kind(model):
    effects, blobs = model.effects_, model.kinds_["prototypes"].map(lambda own: blobs_of(model)[own[0]])
    assert len(effects) == 2 * len(blobs)
    wren = effects[effects["label"] == "wren"].set_index("kind")
    bystander, cause = (wren.loc[blobs.eq(blob).idxmax()] for blob in (2, 0))
    assert (bystander["verdict"], blobs[bystander["companion"]]) == ("bystander", 0)
    assert bystander["marginal_q_value"] < 1e-3 < bystander["q_value"]
    # The label is flipped in 2% of the bags, so removing its cause lowers its probability by 0.96.
    assert cause["effect"] == pytest.approx(0.96, abs=3 * cause["effect_error"])
    p_values = wren["p_value"].sort_values()
    stepped = (p_values * len(wren) / np.arange(1, len(wren) + 1))[::-1].cummin()
    np.testing.assert_allclose(wren["q_value"], stepped.sort_index())
