"""Which clouds are joined: the tree, the selection against plain regressions, its level, and a whole fit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import binom, linregress

import daskcaus as dc
from daskcaus.miml.designs import Independent
from daskcaus.miml.kinds import joins
from daskcaus.miml.kinds.scan import ResponseScan, Scan
from daskcaus.miml.ragged import Ragged
from daskcaus.stats.families import Differences

# The first three overlap in a row, and the others lie far from everything.
CENTRES = np.vstack([np.outer([0, 3, 6], np.eye(7)[0]), 14 * np.eye(7)[1:]])
N_CLOUDS = len(CENTRES)


def cohort(rng, n_bags, size=200):
    """The first three clouds rise together, and so do the next two. Gives instances, and clouds, by bag."""
    shared = 0.7 * rng.normal(size=(n_bags, 6))[:, [0, 0, 0, 1, 1, 2, 3, 4, 5]]
    shares = softmax(shared + 0.25 * rng.normal(size=shared.shape), axis=1)
    clouds = np.array([rng.choice(N_CLOUDS, size, p=own) for own in shares])
    return rng.normal(CENTRES[clouds]).astype(np.float32), clouds


def following(rng, clouds, members):
    shares = np.isin(clouds, members).mean(axis=1)
    return rng.normal(np.log((shares + 0.005) / (1 - shares)), 0.3)


def joined(instances, clouds, *outcomes, scan=Scan, alpha=0.05):
    codes = np.column_stack(outcomes).astype(float)
    bags = Ragged.whole(np.vstack(instances), clouds.shape[1] * np.arange(len(clouds) + 1))
    test = scan(
        Independent(), Differences(), codes - codes.min(), None, np.ones((len(codes), 1)), alpha, 0, True
    )
    return test.joined(bags, np.asarray, clouds.ravel(), N_CLOUDS).tolist()


@pytest.fixture(scope="module")
def study():
    return cohort(np.random.default_rng(0), 120)


def test_clouds_that_touch_are_joined_where_the_outcome_follows_their_sum(study):
    y = following(np.random.default_rng(1), study[1], [0, 1, 2])
    assert joined(*study, y) == [0, 0, 0, 1, 2, 3, 4, 5, 6]
    assert joined(*study, y, scan=ResponseScan) == list(range(N_CLOUDS))


@pytest.mark.parametrize("members", [[0], [3, 4]], ids=["one part acts", "they lie apart"])
def test_others_are_not(study, members):
    assert joined(*study, following(np.random.default_rng(1), study[1], members)) == list(range(N_CLOUDS))


def test_a_second_outcome_keeps_its_own_cause_apart(study):
    rng = np.random.default_rng(1)
    outcomes = following(rng, study[1], [0, 1, 2]), following(rng, study[1], [0])
    assert joined(*study, *outcomes) == [0, 1, 1, 2, 3, 4, 5, 6, 7]


@pytest.mark.slow
def test_an_outcome_that_follows_nothing_seldom_joins_any():
    """The selection may spend a fifth of alpha."""
    rng = np.random.default_rng(0)
    instances, clouds = cohort(rng, 24, 40)
    n_joined = sum(max(joined(instances, clouds, rng.random(24) < 0.4, alpha=0.25)) < 8 for _ in range(200))
    assert n_joined <= binom.ppf(0.999, 200, 0.05)


def test_the_tree_joins_only_common_clouds_that_rise_together_and_stops_at_half():
    rng = np.random.default_rng(0)
    lean = rng.uniform(0.5, 1.5, (200, 1))
    rates = np.hstack([lean * [20, 20, 20, 0.2], (2 - lean) * [30, 30]])
    nodes = joins.unions_of(
        np.ones((6, 6)) + np.diag([9, 0, 0, 0, 0], 1), rng.poisson(rates * [1, 1, 2, 1, 1, 1])
    )
    assert [np.flatnonzero(node).tolist() for node in nodes.T[6:]] == [[0, 1], [4, 5]]


def test_the_selection_starts_as_a_plain_regression_would():
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(30, 5))
    y = amounts[:, 3] + rng.normal(size=30)
    least = min(linregress(own, y).pvalue for own in amounts.T)
    question = np.eye(5, dtype=bool), amounts, Independent().comparison(y - y.min(), None, Differences())
    assert joins.followed(*question, np.ones((30, 1)), 1.01 * least, 0.05) == [3]
    assert joins.followed(*question, np.ones((30, 1)), 0.99 * least, 0.05) == []


@pytest.mark.slow
def test_a_population_that_is_cut_into_clouds_is_one_cause():
    rng = np.random.default_rng(0)
    instances, clouds = cohort(rng, 30, 600)
    model = dc.MIMLCausalRegressor().fit(list(instances), following(rng, clouds, [0, 1, 2]))
    (cause,) = model.effects_.query("verdict == 'cause'")["kind"]
    inside = (
        pd.Series(model.assign(list(instances))["kind"].to_numpy() == cause).groupby(clouds.ravel()).mean()
    )
    assert inside.round(1).tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]
