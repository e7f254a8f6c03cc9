"""Neighbourhoods and contacts, beside slow and obvious ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

import daskcaus as dc
from daskcaus.miml.kinds.given import as_kinds
from daskcaus.miml.space.contacts import gamma_priors, log_ratios, touching
from daskcaus.miml.space.neighbours import SURROUNDING, TOUCHING, neighbourhoods
from daskcaus.miml.space.tissue import Tissue


def naive_shares(places, size):
    distances = cdist(places, places)
    weights = np.ones_like(distances)
    if len(places) > size + 1:
        weights = (1 - (distances / np.sort(distances, axis=1)[:, [size + 1]]) ** 2).clip(0)
    np.fill_diagonal(weights, 0)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)


def shares_of(places, size):
    shares = np.zeros((len(places), len(places)))
    for near in neighbourhoods(places, size):
        shares[near.rows[:, None], near.others] = near.shares
    return shares


def contacts_of(cells, pairs):
    (block,) = Tissue(as_kinds(dc.read_bags(cells, id_column="bag"), "cell_type")).blocks
    return touching(block).of(np.array(pairs))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(1, 60), st.sampled_from([2, 3]), st.sampled_from([TOUCHING, SURROUNDING]), st.integers(0, 99)
)
def test_shares_are_the_naive_ones(n_cells, n_axes, size, seed):
    places = np.random.default_rng(seed).random((n_cells, n_axes))
    np.testing.assert_allclose(shares_of(places, size), naive_shares(places, size), atol=1e-9)


@pytest.mark.parametrize("n_axes", [2, 3])
def test_a_grid_has_the_neighbours_that_touch_however_it_is_turned_or_scaled(n_axes):
    grid = np.array(list(itertools.product(range(5), repeat=n_axes)), float)
    shares = shares_of(grid, TOUCHING)
    middle = len(grid) // 2
    np.testing.assert_allclose(shares[middle], (cdist(grid, grid)[middle] == 1) / (2 * n_axes), atol=1e-12)
    moved = -0.37 * grid @ special_ortho_group.rvs(n_axes, random_state=0) + 1e4
    np.testing.assert_allclose(shares_of(moved, TOUCHING), shares, atol=1e-7)


def test_instances_that_all_share_one_place_have_no_nearest_neighbours_to_prefer():
    shares = shares_of(np.zeros((30, 2)), TOUCHING)
    assert np.isfinite(shares).all()
    assert not shares.any()


def test_expected_contacts_are_the_mean_over_every_dealing_of_the_kinds():
    x, y = np.random.default_rng(0).random((2, 9)) ** 3
    dealings = sorted(set(itertools.permutations("aaaaaabbc")))
    cells = pd.concat(
        pd.DataFrame({"bag": f"s{n:03}", "x": x, "y": y, "cell_type": list(each)})
        for n, each in enumerate(dealings)
    )
    observed, expected = contacts_of(cells, [(0, 0), (0, 1), (2, 1)])
    assert observed.std(axis=0).all()
    np.testing.assert_allclose(observed.mean(axis=0), expected[0], rtol=1e-6)


def test_the_images_of_one_bag_are_never_neighbours():
    x, y = np.random.default_rng(0).random((2, 80))
    cells = pd.DataFrame({"bag": "p", "image": np.repeat(["i1", "i2"], 40), "x": x, "y": y})
    observed, expected = contacts_of(cells.assign(cell_type=np.repeat(["a", "b"], 40)), [(0, 1), (0, 0)])
    np.testing.assert_allclose([observed[0], expected[0]], [[0, 40], [0, 40]], atol=1e-6)


def test_the_prior_is_recovered_and_log_ratios_average_zero_whatever_is_expected():
    rng = np.random.default_rng(0)
    expected = rng.choice([0.3, 20.0], (40_000, 1))
    observed = 0.5 * rng.poisson(1.5 * expected * rng.gamma(4, 1 / 4, expected.shape) / 0.5)
    moments = np.sum(
        [observed, expected, observed**2, observed * expected, expected**2, expected > 0], axis=1
    )
    usual, shapes, _ = gamma_priors(moments, 0.5)
    # Four standard errors or more, for 20,000 bags of each sort.
    np.testing.assert_allclose([usual[0], shapes[0]], [1.5, 4], rtol=0.06)
    logs = log_ratios(observed / 0.5, usual * expected / 0.5, shapes)
    assert all(abs(logs[expected == each].mean()) < 0.02 for each in (0.3, 20.0))
