"""The parts of the classifiers, each against a slow reference."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from daskcaus.miml.kinds.bag_table import BagTable, Prototypes
from daskcaus.miml.kinds.scaling import fit_scaler
from daskcaus.miml.predict.bag_model import BagModelFitter
from daskcaus.miml.predict.calibration import log_losses
from daskcaus.miml.predict.instance_model import FoldBatch, fit_noisy_or
from daskcaus.miml.predict.masks import falls_short, masks_of
from daskcaus.miml.predict.tuning import embed
from daskcaus.miml.ragged import Ragged, bag_totals, batches_of


def ragged(sizes, rng):
    return Ragged.whole(rng.normal(size=(sum(sizes), 3)).astype(np.float32), np.cumsum([0, *sizes]))


@pytest.mark.parametrize("batch_rows", [1, 4, 100])
def test_batches_cover_the_bags_and_totals_ignore_the_cuts(batch_rows, monkeypatch):
    monkeypatch.setattr("daskcaus.miml.ragged._BATCH_ROWS", batch_rows)
    monkeypatch.setattr("daskcaus.stats.kernels._PIECE", batch_rows)
    bags = ragged([0, 3, 11, 0, 0, 1, 2, 0], np.random.default_rng(0))
    bags = replace(bags, weights=np.arange(1, 18, dtype=np.float32))
    assert np.concatenate(batches_of(bags, np.arange(1, 8))).tolist() == list(range(1, 8))
    np.testing.assert_allclose(bag_totals(bags, np.square, 3), bags.summing @ bags.instances**2, 1e-5)


def test_the_instance_model_is_the_same_from_one_batch_as_from_many_whose_copies_share_a_row():
    rng = np.random.default_rng(0)
    bags = ragged(rng.integers(5, size=60), rng)
    bags = replace(bags, instances=rng.choice(bags.instances[:7], len(bags.instances)))
    labels = rng.integers(2, size=(60, 2)).astype(float)
    one = [FoldBatch(np.arange(60), bags.instances, bags.summing)]
    many = embed(bags, np.arange(60) % 4, SimpleNamespace(features=np.asarray))
    assert len(many) == 4 and all(len(batch.features) <= 7 for batch in many)
    fits = [fit_noisy_or(batches, labels, 3, penalty=1, exclusive=True, n_steps=8) for batches in (one, many)]
    np.testing.assert_allclose(np.vstack(fits[0]), np.vstack(fits[1]), atol=1e-3)


def test_a_bag_model_owes_nothing_to_the_masks_that_were_fitted_before_it():
    rng = np.random.default_rng(0)
    table = BagTable(rng.random((80, 4)), rng.random((80, 4)), np.ones(80))
    labels, used = rng.integers(2, size=(80, 3)).astype(float), np.tri(3, 4, dtype=bool) | [[0], [0], [1]]
    fresh, second = (
        BagModelFitter(table, labels, np.arange(80) % 3, with_fractions=True, seed=0) for _ in "ab"
    )
    second.fit(np.ones((3, 4), bool))
    (model, held_out), (other, other_held_out) = fresh.fit(used > 0), second.fit(used > 0)
    np.testing.assert_allclose(model.scores(table), other.scores(table), atol=1e-6)
    np.testing.assert_allclose(held_out, other_held_out, atol=1e-5)


def test_a_cause_brings_the_cells_that_it_spills_into_but_never_a_bystanders():
    verdicts = np.array([["cause", "bystander", "no evidence"], ["no evidence"] * 3])
    overlaps = np.array([[900, 50, 50, 1], [0, 500, 0, 0], [0, 0, 500, 500]])
    everything, causes, allowed = masks_of(verdicts, np.array([0, 1, 2, 2]), overlaps)
    assert causes.tolist() == [[True, False, True, False], [True] * 4]
    assert everything.all() and allowed.tolist() == [[True, False, True, True], [True] * 4]


def short_of_causes(labels, *surenesses):
    """For guesses from the causes and from everything, which give the truth these chances."""
    guesses = [np.where(labels == 1, sureness, 1 - sureness) for sureness in (*surenesses, 0.5)]
    return falls_short(*(log_losses(each, labels) for each in guesses)).tolist()


def test_causes_fall_short_only_when_they_earn_clearly_less():
    labels = np.tile([[0.0], [1.0]], (100, 3))
    assert short_of_causes(labels, np.array([0.6, 0.9, 0.99]), 0.95) == [True, False, False]


def test_a_gap_that_rests_on_one_bag_is_no_evidence():
    labels = np.tile([[0.0], [1.0]], (10, 1))
    assert short_of_causes(labels, np.array([[0.001], *[[0.9]] * 19]), 0.9) == [False]


def test_unknown_labels_are_no_evidence_either():
    labels = np.array([[0.0, np.nan], [1.0, np.nan], [np.nan, np.nan]] * 50)
    assert short_of_causes(labels, 0.6, 0.95) == [True, False]


@pytest.mark.parametrize("shift", [0, 10])
def test_memberships_are_a_softmax_of_the_squared_distances(shift):
    rng = np.random.default_rng(0)
    instances = rng.normal(size=(50, 3))
    scaler = fit_scaler(instances, "none")
    centres = rng.normal(shift, size=(11, 3)).astype(np.float32)
    sets = rng.random((4, 11)) < 0.5
    slow = softmax(-cdist(scaler(instances), centres, "sqeuclidean") / (0.4 * 2**2), axis=1) @ sets.T
    prototypes = Prototypes(scaler, centres, np.full(11, 2.0), "relative", 1.0)
    np.testing.assert_allclose(prototypes.memberships(instances, sets), slow, atol=1e-4)
