from itertools import permutations

import numpy as np
import pytest
from scipy.stats import binom, chi2

from daskcaus.stats.nulls import Score, hsic_bound, normal_tails, permutation_p_value


def score_of(left, right):
    return Score([(left - left.mean(axis=0), right - right.mean(axis=0))], np.zeros((0, 4)))


def test_the_sequential_test_keeps_its_level():
    rng = np.random.default_rng(0)
    n_rejected = sum(
        permutation_p_value(score_of(*rng.normal(size=(2, 30, 2))), 0.1, rng) <= 0.1 for _ in range(400)
    )
    assert binom.ppf(0.001, 400, 0.1) <= n_rejected <= binom.ppf(0.999, 400, 0.1)


def test_permuting_stops_once_a_test_is_decided():
    rng = np.random.default_rng(0)
    left = rng.normal(size=(100, 2))
    # 150 is the first multiple of 50 at which 0.95 to its power is under 0.001.
    assert permutation_p_value(score_of(left, left), 0.05, rng) == 1 / 151
    assert permutation_p_value(score_of(np.vstack([left, left]), np.vstack([left, -left])), 0.05, rng) == 1


def test_tails_of_round_normals_are_chi_square_and_a_constant_is_never_significant():
    totals, scales = np.array([[3.0, 4.0], [1.0, 0.0], [0.0, 0.0]]), np.array([4.0, 1.0, 0.0])
    found = normal_tails(totals, scales[:, None, None] * np.eye(2))
    np.testing.assert_allclose(found, [chi2.sf(25 / 4, 2), chi2.sf(1, 2), 1])


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_on_hsic_is_cantellis_over_every_permutation(seed):
    rng = np.random.default_rng(seed)
    left = rng.standard_t(2, size=(7, 3))
    right = left[:, :2] + 0.3 * rng.normal(size=(7, 2))
    left -= left.mean(axis=0)
    right -= right.mean(axis=0)
    draws = np.sum((left.T @ right[list(permutations(range(7)))]) ** 2, axis=(1, 2))
    bound = hsic_bound(left, right)
    assert bound == pytest.approx(draws.var() / (draws.var() + (draws[0] - draws.mean()) ** 2), rel=1e-4)
    assert np.mean(draws >= draws[0]) <= bound
