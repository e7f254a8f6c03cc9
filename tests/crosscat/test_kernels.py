"""The compiled arithmetic against slow references, at sizes that fill several blocks of clusters."""

import numba
import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from daskcaus.crosscat.sampler import lanes
from daskcaus.crosscat.sampler.moves import Sampler
from daskcaus.crosscat.sampler.row_moves import LOAD, UNSEAT
from daskcaus.crosscat.sampler.state import MAX_CLUSTERS, State
from daskcaus.crosscat.schema.table import BINARY, CATEGORICAL, CONTINUOUS, COUNT

from . import exact


def mixed_table(n_rows, n_each, floor=0.0):
    rng, shape = np.random.default_rng(0), (n_rows, n_each)
    blocks = [rng.normal(size=shape), rng.integers(2, size=shape), rng.integers(3, size=shape)]
    cells = np.hstack([*blocks, rng.poisson(4, shape)])
    cells[rng.random(cells.shape) < 0.1] = np.nan
    return exact.make_table(cells, np.repeat([CONTINUOUS, BINARY, CATEGORICAL, COUNT], n_each), floor)


def one_view(priors, clusters, alpha=0.5):
    views = np.zeros(len(priors.location), np.int64)
    return State(views, np.array([clusters], np.uint8), np.array([alpha]), 0.5, priors.location.copy())


@lanes.lanewise
def three_functions(place: lanes.Fields) -> None:
    place[0], place[1], place[2] = lanes.log(place[0]), lanes.exp(place[1]), lanes.log_gamma(place[2])


@lanes.helper
def apply_to_each(values):
    for slot in range(0, len(values) // lanes.WIDTH, 3):
        three_functions(lanes.at(values, slot))


def test_the_vector_functions_match_numpy():
    inputs = [np.geomspace(1e-300, 1e300, 800), np.linspace(-590, 690, 800), np.geomspace(1e-7, 1e9, 800)]
    values = np.stack([each.reshape(-1, lanes.WIDTH) for each in inputs], axis=1)
    numba.njit(lambda flat: apply_to_each(flat))(values.reshape(-1))
    for found, function, x in zip(values.transpose(1, 0, 2), (np.log, np.exp, gammaln), inputs, strict=True):
        np.testing.assert_allclose(found.ravel(), function(x), rtol=1e-12, atol=1e-11 * (function is gammaln))


def test_the_likelihood_matches_the_chain_rule():
    table = mixed_table(40, 1)
    priors, clusters = exact.fixed_priors(table), np.arange(40) % 19
    found = Sampler(table, priors).log_likelihood(
        one_view(priors, clusters), [0, 1, 2, 3], 0, np.random.default_rng(0)
    )
    expected = sum(
        exact.log_marginal(table, column, priors.location[column], rows)
        for column in range(4)
        for rows in exact.parts(clusters.tolist())
    )
    assert found - table.log_factorials == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("floor", [0.0, 0.05])
def test_the_row_moves_and_the_column_moves_score_one_model(floor):
    table, rng = mixed_table(60, 5, floor), np.random.default_rng(0)
    priors, clusters, columns = exact.fixed_priors(table), np.arange(60) % 19, np.arange(20)
    sampler, state = Sampler(table, priors), one_view(priors, clusters)
    steps = np.array([(LOAD, 0, 60), (UNSEAT, 60, 59)])
    found = sampler.run_steps(steps, columns, state.hypers, 0.5, state.clusters[0], np.arange(60), rng)
    without = Sampler(table.take(np.arange(59)), priors)
    before = without.log_likelihood(one_view(priors, clusters[:59]), columns, 0, rng)
    after = [
        sampler.log_likelihood(one_view(priors, [*clusters[:59], k]), columns, 0, rng) for k in range(20)
    ]
    weights = np.append(np.bincount(clusters[:59]), 0.5) / 59.5
    assert found == pytest.approx(logsumexp(after, b=weights) - before, abs=1e-8)


def test_a_columns_gain_is_what_the_rest_of_its_row_tells_about_it():
    table = mixed_table(30, 1)
    priors, clusters = exact.fixed_priors(table), np.arange(30) % 11
    expected = np.zeros(4)
    for row, cells in enumerate(table.by_row):
        members = [(clusters == k) & (np.arange(30) != row) for k in range(12)]
        log_prior = np.log([(each.sum() or 0.5) / 29.5 for each in members])
        known = np.flatnonzero(~np.isnan(cells))
        logs = {
            j: np.array(
                [
                    exact.predictive(table, j, priors.location[j], table.by_row[each, j])[0](cells[j])
                    for each in members
                ]
            )
            for j in known
        }
        whole = log_prior + sum(logs.values())
        for j in known:
            expected[j] += logsumexp(whole) - logsumexp(whole - logs[j]) - logsumexp(log_prior + logs[j])
    found = Sampler(table, priors).gains(one_view(priors, clusters), 30, np.random.default_rng(0))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_growing_a_partition_estimates_the_evidence_without_bias():
    table, rng = mixed_table(7, 1, floor=0.05), np.random.default_rng(0)
    priors, columns = exact.fixed_priors(table), np.arange(4)
    sampler, listed = Sampler(table, priors), exact.partitions(7)
    likelihoods = [sampler.log_likelihood(one_view(priors, each), columns, 0, rng) for each in listed]
    evidence = logsumexp(likelihoods, b=[exact.restaurant(each, 0.5) for each in listed])
    grown = [sampler.grow(columns, priors.location, 0.5, rng.permutation(7), rng)[1] for _ in range(5000)]
    ratios = np.exp(np.array(grown) - evidence)
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(5000) < 0.2


def test_a_view_never_outgrows_its_most_clusters():
    table, rng = mixed_table(600, 1), np.random.default_rng(0)
    priors = exact.fixed_priors(table)
    sampler, state = Sampler(table, priors), one_view(priors, np.arange(600) % MAX_CLUSTERS, alpha=1e9)
    for _ in range(3):
        sampler.move_rows(state, rng)
        assert np.bincount(state.clusters[0]).astype(bool).tolist() == [True] * MAX_CLUSTERS
    assert np.isfinite(sampler.move_hypers(state, rng))
