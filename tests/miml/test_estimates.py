"""Effects and their intervals, against textbook estimators and the planted truth."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from daskcaus.miml.effects import spread
from daskcaus.miml.effects.estimates import Estimates, OutcomeModel, effect_sums

from .counted import analysed, held


def removal(outcome, holds, context, predicted=None, units=None):
    predicted = np.zeros(len(outcome)) if predicted is None else predicted
    bases, units = (
        (context * (1 - holds)[:, None], context),
        np.arange(len(holds)) if units is None else units,
    )
    return Estimates.of(effect_sums(outcome, holds, (predicted, predicted), bases, units), np.ones(()))


def test_with_nothing_to_adjust_for_a_removal_is_the_difference_of_two_means():
    rng = np.random.default_rng(0)
    holds = 1.0 * (rng.random(2000) < 0.3)
    outcome = 1.0 * (rng.random(2000) < 0.2 + 0.4 * holds)
    found, (without, with_it) = (
        removal(outcome, holds, np.ones((2000, 1))),
        (outcome[holds == h] for h in (0, 1)),
    )
    assert found.effect == pytest.approx(with_it.mean() - without.mean(), abs=1e-4)
    assert found.error == pytest.approx(np.sqrt(sum(o.var() / len(o) for o in (with_it, without))), rel=0.01)


@pytest.mark.parametrize("right", ["weights", "outcome model"])
def test_either_part_is_enough_to_remove_confounding(right):
    rng = np.random.default_rng(0)
    stratum = rng.integers(3, size=5000)
    holds = 1.0 * (rng.random(5000) < 0.2 + 0.3 * stratum)
    outcome = 1.0 * (rng.random(5000) < 0.1 + 0.25 * stratum + 0.2 * holds)
    untreated = np.array([outcome[(stratum == s) & (holds == 0)].mean() for s in range(3)])[stratum]
    if right == "weights":
        found = removal(outcome, holds, np.eye(3)[stratum], predicted=rng.random(3)[stratum])
    else:
        found = removal(outcome, holds, np.ones((5000, 1)), predicted=untreated)
    assert found.effect == pytest.approx((outcome - untreated)[holds == 1].mean(), abs=1e-3)


def test_no_bag_has_a_part_in_its_own_prediction():
    rng = np.random.default_rng(0)
    basis, folds = np.column_stack([np.full(100, 100), rng.normal(size=(100, 8))]), np.arange(100) % 5
    outcome = 1.0 * rng.integers(2, size=100)
    before, after = (
        OutcomeModel(basis, each, folds).predict(basis)
        for each in (outcome, np.where(folds, outcome, 1 - outcome))
    )
    np.testing.assert_allclose(before[folds == 0], after[folds == 0], atol=1e-6)
    assert np.abs(before - after)[folds != 0].max() > 0.05


def test_95_percent_intervals_cover_at_about_that_rate():
    """Of 400 intervals, 380 should cover, and 13 is three standard deviations."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        age = rng.random(300)
        holds = 1.0 * (rng.random(300) < 0.2 + 0.5 * age)
        outcome = 1.0 * (rng.random(300) < 0.1 + 0.5 * age + 0.3 * holds)
        found = removal(outcome, holds, np.column_stack([np.ones(300), age]))
        covered += found.low <= 0.3 <= found.high
    assert abs(covered - 380) <= 13


def test_copies_of_a_bag_add_no_precision_once_they_are_a_group():
    rng = np.random.default_rng(0)
    kind, other = held(rng, 300), held(rng, 300)
    label, owners = rng.random(300) < 0.2 + 0.5 * (kind > 0), np.arange(300).repeat(4)
    error = analysed([kind, other], label).error[0, 0]
    copies = ([kind[owners], other[owners]], label[owners])
    assert analysed(*copies, groups=owners).error[0, 0] == pytest.approx(error, rel=0.1)
    assert analysed(*copies).error[0, 0] == pytest.approx(error / 2, rel=0.1)


def test_adjusting_for_a_confounder_corrects_the_effect():
    rng = np.random.default_rng(0)
    site = rng.random(3000) < 0.5
    kinds = [held(rng, 3000, 0.2 + 0.5 * site), held(rng, 3000)]
    label = rng.random(3000) < 0.1 + 0.5 * site + 0.2 * (kinds[0] > 0)
    plain, adjusted = analysed(kinds, label), analysed(kinds, label, given=site)
    assert plain.low[0, 0] > 0.35
    assert adjusted.effect[0, 0] == pytest.approx(0.2, abs=3 * adjusted.error[0, 0])


def test_a_kind_that_every_bag_holds_is_halved():
    rng = np.random.default_rng(0)
    amount = 1 + rng.poisson(8 * np.exp(0.6 * rng.normal(size=2000)))

    def risk(counts):
        return expit(2 * np.log(counts / 9))

    effects = analysed([amount, held(rng, 2000)], rng.random(2000) < risk(amount))
    assert effects.halved.tolist() == [True, False]
    truth = np.mean(risk(amount) - risk(amount / 2))
    assert effects.effect[0, 0] == pytest.approx(truth, abs=3 * effects.error[0, 0])


def test_chunks_of_bags_add_up_to_the_whole(monkeypatch):
    """The two differ only in their nuisance fits, which move an estimate by far less than its error."""
    rng = np.random.default_rng(0)
    kinds = [held(rng, 4000) for _ in range(3)]
    label = rng.random(4000) < 0.2 + 0.3 * (kinds[0] > 0)
    whole = analysed(kinds, label)
    monkeypatch.setattr(spread, "CHUNK_BAGS", 1000)
    parts = analysed(kinds, label)
    assert (np.abs(parts.effect - whole.effect) > 0).all()
    assert (np.abs(parts.effect - whole.effect) < whole.error / 3).all()
    np.testing.assert_allclose(parts.error, whole.error, rtol=0.05)
    assert parts.verdict.tolist() == whole.verdict.tolist() == [["cause", "no evidence", "no evidence"]]


def test_the_e_value_and_the_detectable_effect_are_the_textbook_ones():
    """VanderWeele and Ding's own example: a risk ratio of 3.9 has an E-value of 7.26."""
    effect, error, holders_mean = np.array([0.29, -0.29]), np.full(2, 0.01), np.array([0.39, 0.1])
    found = Estimates(effect, error, effect, effect, holders_mean)
    np.testing.assert_allclose(found.e_values(), 7.26, atol=0.005)
    np.testing.assert_allclose(norm.sf(norm.isf(0.005) - found.detectable(0.01) / error), 0.8)
