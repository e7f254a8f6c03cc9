"""Effects and their intervals, beside statsmodels and the planted truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import binom, norm

from daskcaus.miml import table
from daskcaus.miml.findings import detectable
from daskcaus.miml.outcomes.binary import BinaryOutcome

from .counted import analysed, causes_in, cells, held, within_chance


def test_the_effect_on_a_number_is_that_of_least_squares_with_the_propensity_as_a_modifier(rng):
    """The prior on a standardised slope is worth a sixth of a bag."""
    age = rng.normal(size=800)
    first = rng.random(800) < expit(age)
    second = rng.random(800) < 0.2 + 0.5 * first
    outcome = 2 * first - second + age + rng.normal(size=800) * (1 + first)
    effects = analysed([first, second], outcome, {"age": age})
    for kind, (holds, other) in enumerate([(first, second), (second, first)]):
        context = sm.add_constant(np.column_stack([other, age]))
        propensity = sm.OLS(1.0 * holds, context).fit().fittedvalues
        model = sm.OLS(
            outcome, np.column_stack([holds, holds * (propensity - propensity[holds].mean()), context])
        )
        error = max(model.fit().bse[0], model.fit(cov_type="HC2").bse[0])
        assert effects.effect[0, kind] == pytest.approx(model.fit().params[0], abs=0.005)
        assert effects.error[0, kind] == pytest.approx(error, rel=0.02)


def test_the_effect_on_a_label_is_the_mean_fall_in_a_logistic_regression(rng):
    site = rng.random(2000) < 0.5
    kind = rng.random(2000) < 0.2 + 0.5 * site
    label = rng.random(2000) < expit(1.2 * kind + 1.5 * site - 1.5)
    effects = analysed([kind], label, {"site": np.where(site, "north", "south")})
    basis = sm.add_constant(np.column_stack([kind, site, kind & site]).astype(float))
    fitted = sm.Logit(label, basis).fit(disp=False)

    def fall(coefficients):
        return np.mean(expit(basis[kind] @ coefficients) - expit(basis[kind] * [1, 0, 1, 0] @ coefficients))

    gradient = sm.tools.numdiff.approx_fprime(fitted.params, fall).ravel()
    assert effects.effect[0, 0] == pytest.approx(fall(fitted.params), abs=1e-3)
    assert effects.error[0, 0] == pytest.approx(np.sqrt(gradient @ fitted.cov_params() @ gradient), rel=0.02)


def test_an_effect_that_differs_among_bags_is_averaged_over_the_holders(rng):
    """Least squares would give 1.26, since the site where nearly all bags hold the kind tells it little."""
    site = rng.random(4000) < 0.5
    kind = rng.random(4000) < np.where(site, 0.9, 0.4)
    effects = np.where(site, 3, 0.6)
    found = analysed([kind], kind * effects + rng.normal(size=4000), {"site": site})
    assert within_chance(found, [effects[kind].mean()])


def test_bags_of_one_patient_have_the_clustered_error(rng):
    patients = np.arange(900) // 6
    kind = rng.random(900) < rng.beta(0.5, 0.5, 150)[patients]
    outcome = kind + rng.normal(size=150)[patients] + rng.normal(size=900)
    effects = analysed([kind], outcome, groups=patients)
    fitted = sm.OLS(outcome, sm.add_constant(1.0 * kind)).fit(
        cov_type="cluster", cov_kwds={"groups": patients}
    )
    assert effects.effect[0, 0] == pytest.approx(fitted.params[1], abs=0.005)
    assert effects.error[0, 0] == pytest.approx(fitted.bse[1], rel=0.03)


def test_copies_of_a_bag_add_no_precision_once_they_are_a_group(rng):
    kind, other = held(rng, 300), held(rng, 300)
    label, owners = rng.random(300) < 0.2 + 0.5 * (kind > 0), np.arange(300).repeat(4)
    error = analysed([kind, other], label).error[0, 0]
    copies = ([kind[owners], other[owners]], label[owners])
    assert analysed(*copies, groups=owners).error[0, 0] == pytest.approx(error, rel=0.1)
    assert analysed(*copies).error[0, 0] == pytest.approx(error / 2, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("n_bags", [12, 300])
def test_95_percent_intervals_cover_at_that_rate(rng, n_bags):
    """The 200 labels are independent, given the kinds."""
    kinds = [np.arange(n_bags) % 2, held(rng, n_bags), held(rng, n_bags)]
    effects = analysed(kinds, rng.random((n_bags, 200)) < 0.35 + 0.3 * kinds[0][:, None])
    covered = (effects.low <= [0.3, 0, 0]) & (effects.high >= [0.3, 0, 0])
    assert covered.sum(axis=0).min() >= binom.ppf(0.001, 200, 0.95)


def test_a_kind_that_every_bag_holds_is_halved(rng):
    amount = 1 + rng.poisson(8 * np.exp(0.6 * rng.normal(size=2000)))

    def risk(counts):
        return expit(2 * np.log(counts / 9))

    effects = analysed([amount, held(rng, 2000)], rng.random(2000) < risk(amount))
    assert effects.halved.tolist() == [True, False]
    truth = np.mean(risk(amount) - risk(amount / 2))
    assert effects.effect[0, 0] == pytest.approx(truth, abs=3 * effects.error[0, 0])


def test_of_two_kinds_that_make_up_the_whole_each_has_the_others_opposite_sign(rng):
    depths = rng.integers(100, 2000, 400)
    positive = rng.binomial(depths, rng.beta(2, 2, 400))
    effects = analysed([positive, depths - positive], rng.random(400) < 0.1 + 0.8 * positive / depths)
    assert causes_in(effects) == [0, 1] and effects.effect[0, 1] < 0
    assert effects.effect[0, 0] == pytest.approx(
        0.4 * np.mean(positive / depths), abs=3 * effects.error[0, 0]
    )


def test_a_traits_level_is_compared_with_its_alternatives(rng):
    levels = np.eye(3, dtype=int)[rng.integers(3, size=(3000, 2))].reshape(3000, 6)
    effects = analysed(levels.T, rng.random(3000) < 0.5 + levels[:, :3] @ [0.2, 0.1, -0.3])
    assert (effects.verdict[0, :3] == "cause").all()
    assert within_chance(effects, [0.3, 0.15, -0.45, 0, 0, 0])


def test_with_unknown_labels_the_effect_is_still_for_all_the_bags(rng):
    """The kind matters less at the site where nearly all labels are known."""
    site = rng.random(6000) < 0.5
    kind = rng.random(6000) < 0.5
    falls = expit(2 - 4 * site) - expit(-4 * site)
    labels = pd.Series(rng.random(6000) < expit(2 * kind - 4 * site), dtype="Int8")
    labels[~site & (rng.random(6000) < 0.85)] = None
    effects = analysed([kind], labels.astype(object), {"site": site})
    assert effects.effect[0, 0] == pytest.approx(falls.mean(), abs=3 * effects.error[0, 0])
    assert effects.low[0, 0] > falls[labels.notna()].mean()


def test_chunks_of_bags_add_up_to_the_whole(rng, monkeypatch):
    """The two differ only in their nuisance fits, which move an estimate by far less than its error."""
    kinds = [held(rng, 4000) for _ in range(3)]
    label = rng.random(4000) < 0.2 + 0.3 * (kinds[0] > 0)
    whole = analysed(kinds, label)
    monkeypatch.setattr(table, "CHUNK_BAGS", 1000)
    parts = analysed(kinds, label)
    assert (np.abs(parts.effect - whole.effect) > 0).all()
    assert (np.abs(parts.effect - whole.effect) < whole.error / 3).all()
    np.testing.assert_allclose(parts.error, whole.error, rtol=0.05)
    assert parts.verdict.tolist() == whole.verdict.tolist() == [["cause", "no evidence", "no evidence"]]


def test_a_kind_that_the_sample_lacks_is_still_tested(rng, monkeypatch):
    monkeypatch.setattr(table.SpreadTable, "sample", lambda spread, _: spread.fetch(np.arange(500)))
    rare = np.arange(2000) >= 1980
    effects = analysed([rare, held(rng, 2000)], rare | (rng.random(2000) < 0.2))
    assert 0 in causes_in(effects)
    assert effects.effect[0, 0] == pytest.approx(0.8, abs=3 * effects.error[0, 0])


def test_an_outcomes_units_and_the_order_of_the_kinds_change_nothing(rng):
    kinds = cells(rng, 150)
    outcome = np.log(kinds[0]) + rng.normal(size=150)
    plain = analysed(kinds, outcome)
    changed = analysed(kinds[::-1], 1e6 * outcome - 5)
    np.testing.assert_allclose(changed.effect[:, ::-1] / 1e6, plain.effect, atol=0.1 * plain.error.min())
    assert changed.verdict[:, ::-1].tolist() == plain.verdict.tolist()


def test_the_risk_ratio_and_the_detectable_effect_are_the_textbook_ones():
    effect, error, holders_mean = np.array([0.29, -0.29]), np.full(2, 0.01), np.array([0.39, 0.1])
    np.testing.assert_allclose(BinaryOutcome.risk_ratios(holders_mean, effect, error), 3.9)
    np.testing.assert_allclose(norm.sf(norm.isf(0.005) - detectable(error, 0.01) / error), 0.8)
