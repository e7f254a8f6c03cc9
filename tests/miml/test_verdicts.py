"""Verdicts, computed from tables of counts whose truth is known, under the default settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import binom

from daskcaus.miml.findings import NO_COMPANION

from .counted import SHARES, analysed, causes_in, cells, following, held
from .planted import blobs_of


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
    seen = cause ^ (rng.random(10_000) < 0.03)
    follower, label = following(rng, cause), rng.random(10_000) < 0.1 + 0.7 * cause
    confusion = np.array([[0.95, 0, 0.05], [0, 1, 0], [0.005, 0, 0.995]])
    columns = [seen, follower, rng.poisson(4, 10_000)]
    assert analysed(columns, label).verdict[0, 1] == "cause"
    assert analysed(columns, label, confusion=confusion).verdict[0, :2].tolist() == ["cause", "bystander"]


def test_a_kind_that_holds_strays_of_a_cause_is_not_one_and_a_cause_as_weak_still_is(rng):
    cause, host, weak = (rng.random((3, 20_000)) < 0.3).astype(int)
    strays = cause * (rng.random(20_000) < 0.1)
    label = rng.random(20_000) < 0.05 + 0.8 * cause + 0.08 * weak
    columns = [cause - strays, host + strays, weak]
    confusion = np.array([[0.95, 0.05, 0], [0.09, 0.91, 0], [0, 0, 1]])
    assert causes_in(analysed(columns, label)) == [0, 1, 2]
    assert causes_in(analysed(columns, label, confusion=confusion)) == [0, 2]


def test_a_label_without_noise_has_its_one_cause(rng):
    cause = held(rng, 300)
    effects = analysed([cause, following(rng, cause), held(rng, 300)], cause > 0)
    assert effects.verdict[0].tolist() == ["cause", "bystander", "no evidence"]
    np.testing.assert_allclose(effects.effect[0], [1, 0, 0], atol=0.02)


def test_counts_that_are_all_chance_are_not_taken_for_errors(rng):
    """The label follows a long document's length and one word, and no document has shares of its own."""
    lengths = rng.lognormal(0, 0.7, 1500)
    kinds = rng.poisson(np.outer([*[0.4] * 9, 30], lengths))
    labels = rng.random((1500, 10)) < expit(np.log(lengths) + 1.2 * (kinds[0] > 0) - 1)[:, None]
    assert (analysed(kinds, labels).verdict[:, 0] == "cause").all()


def test_twins_are_undecided(rng):
    kind = held(rng, 1000)
    effects = analysed([kind, kind], rng.random(1000) < 0.1 + 0.7 * (kind > 0))
    assert effects.verdict[0].tolist() == ["undecided", "undecided"]


def test_one_kind_causes_many_labels_and_each_is_judged_as_if_alone(rng):
    kinds = [held(rng, 1000) for _ in range(4)]
    labels = rng.random((1000, 5)) < 0.1 + np.outer(kinds[0] > 0, np.linspace(0.8, 0.2, 5))
    together = analysed(kinds, labels)
    assert (together.verdict[:, 0] == "cause").all()
    np.testing.assert_array_equal(analysed(kinds, labels[:, -1]).p_value[0], together.p_value[-1])


def test_a_weak_partner_that_cannot_be_shown_is_undecided_and_no_bystander(rng):
    strong = held(rng, 150)
    weak = following(rng, strong, 0.8)
    effects = analysed([strong, weak], rng.random(150) < 0.1 + 0.6 * (strong > 0) + 0.1 * (weak > 0))
    assert effects.verdict[0].tolist() == ["cause", "undecided"]


def test_a_labels_claim_is_a_poor_measure_of_its_cause_and_makes_no_companion_one(rng):
    cause = rng.random(3000) < 0.4
    kinds = [cause & (rng.random(3000) < 0.6), following(rng, cause)]
    assert causes_in(analysed(kinds, cause)) == [0, 1]
    assert causes_in(analysed(kinds, cause, claimed=[0])) == [0]


def test_a_look_alike_that_strays_into_a_labels_claim_is_no_suppressor(rng):
    cause, look_alike = rng.random((2, 3000)) < 0.4
    kinds = [cause | (look_alike & (rng.random(3000) < 0.2)), look_alike]
    assert causes_in(analysed(kinds, cause)) == [0, 1]
    assert causes_in(analysed(kinds, cause, claimed=[0])) == [0]


def test_a_claimed_kind_causes_another_label_only_if_its_claimant_goes_with_that_label(rng):
    """The kind holds a few instances of the second label by mistake. It does cause the third."""
    first, second = rng.random((2, 4000)) < 0.3
    kind = first | (second & (rng.random(4000) < 0.3))
    labels = np.column_stack([first, second, rng.random(4000) < 0.2 + 0.4 * first])
    kinds = [kind, held(rng, 4000)]
    assert (analysed(kinds, labels).verdict[:, 0] == "cause").all()
    assert analysed(kinds, labels, claimed=[0, -1, -1]).verdict[:, 0].tolist() == [
        "cause",
        "undecided",
        "cause",
    ]


@pytest.mark.slow
def test_counting_noise_in_a_rare_cause_does_not_make_its_common_companion_one(rng):
    """A sample of 100 cells shows about four of the cause."""
    state = rng.normal(size=2000)
    logs = (
        np.log(SHARES) + 0.3 * rng.normal(size=(2000, 8)) + 0.5 * np.outer(state, np.eye(8)[1] + np.eye(8)[7])
    )
    shares = softmax(logs, axis=1)
    labels = rng.random((2000, 60)) < expit(3 * np.log(shares[:, [7]] / SHARES[7]))
    effects = analysed(rng.multinomial(100, shares).T, labels)
    assert np.sum(effects.verdict[:, 1] == "cause") <= binom.ppf(0.999, 60, 0.05)


@pytest.mark.slow
def test_many_weak_causes_do_not_make_one_of_the_kind_that_they_displace(rng):
    kinds = cells(rng, 300, spread=0.5)
    drive = 0.6 * np.log(np.delete(kinds, 1, axis=0) + 0.5).sum(axis=0)
    effects = analysed(kinds, rng.random((300, 60)) < expit(drive - drive.mean())[:, None])
    assert np.sum(effects.verdict[:, 1] == "cause") <= binom.ppf(0.999, 60, 0.05)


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
    effects = analysed([held(rng, 300, rate) for rate in np.linspace(0.03, 0.5, 6)], labels)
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


@given(st.integers(0, 10**6))
def test_any_small_table_gets_coherent_figures(seed):
    rng = np.random.default_rng(seed)
    n_bags = 2 * rng.choice([2, 3, 5, 20])
    rates = rng.choice([0, 0.05, 1, 1000], rng.choice([1, 2, 3, 9]))
    kinds = rng.poisson(rates, (n_bags, len(rates))).T
    kinds[0] += rng.integers(2, size=n_bags) | (np.arange(n_bags) == 0)
    kinds[-1] = kinds[rng.integers(len(kinds))]
    ys = [kinds[0] > np.median(kinds[0]), np.arange(n_bags) % 2, 1.0 * kinds[0], rng.normal(size=n_bags)]
    y = ys[rng.integers(len(ys))]
    metadata = {"pair": np.arange(n_bags) // 2, "age": rng.integers(3, size=n_bags), "copy": y}
    fit = {
        "adjust_for": [name for name in metadata if rng.random() < 0.3],
        "paired_by": rng.choice([None, None, "pair"]),
        "label_is_treatment": rng.random() < 0.3,
    }
    groups = np.arange(n_bags) // rng.choice([1, 2]) if rng.random() < 0.3 else None
    with np.errstate(all="raise", under="ignore"):
        effects = analysed(kinds, y, metadata, groups, fit=fit)
    known = np.isfinite(effects.effect)
    assert ((effects.low <= effects.effect) & (effects.effect <= effects.high))[known].all()
    assert ((effects.marginal_p_value >= 0) & (effects.marginal_q_value <= 1)).all()
    found = np.isin(effects.verdict, ["cause", "responds"])
    assert known[found].all() and not (found.any() and "copy" in fit["adjust_for"])
