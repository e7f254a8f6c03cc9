"""The parts of the classifiers, each against a slow reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from daskcaus.miml.classify import batches
from daskcaus.miml.classify.bag_model import BagModelFitter
from daskcaus.miml.classify.calibration import _logistic
from daskcaus.miml.classify.instance_model import fit_noisy_or
from daskcaus.miml.classify.masks import masks_of
from daskcaus.miml.classify.ridge import cross_fitted_ridge
from daskcaus.miml.prototypes.bag_table import BagTable
from daskcaus.miml.ragged import Ragged


def ragged(sizes, rng):
    return Ragged.whole(rng.normal(size=(sum(sizes), 3)).astype(np.float32), np.cumsum([0, *sizes]))


@pytest.mark.parametrize("batch_rows", [1, 4, 100])
def test_batches_cover_the_bags_and_totals_ignore_the_cuts(batch_rows, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_ROWS", batch_rows)
    monkeypatch.setattr("daskcaus.kernels._PIECE", batch_rows)
    bags = ragged([0, 3, 11, 0, 0, 1, 2, 0], np.random.default_rng(0))
    bags = replace(bags, weights=np.arange(1, 18, dtype=np.float32))
    assert np.concatenate(batches.batches_of(bags, np.arange(1, 8))).tolist() == list(range(1, 8))
    np.testing.assert_allclose(batches.bag_totals(bags, np.square, 3), bags.summing @ bags.instances**2, 1e-5)


def test_the_instance_model_is_the_same_from_one_batch_as_from_many():
    rng = np.random.default_rng(0)
    bags, labels = ragged(rng.integers(5, size=60), rng), rng.integers(2, size=(60, 2)).astype(float)
    fits = [
        fit_noisy_or([(bags.take(at), labels[at]) for at in cuts], penalty=1, exclusive=True, n_steps=8)
        for cuts in (np.split(np.arange(60), n) for n in (1, 4))
    ]
    np.testing.assert_allclose(np.vstack(fits[0]), np.vstack(fits[1]), atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_newtons_steps_reach_the_bounded_optimum(seed):
    rng = np.random.default_rng(seed)
    design = np.column_stack([rng.normal(size=(200, 3)) + 3 * rng.normal(size=(200, 1)), np.ones(200)])
    outcome, prior = 1.0 * (design @ rng.normal(size=4) > rng.logistic(size=200)), rng.normal(size=4)

    def loss(coefficients):
        logits = design @ coefficients
        return np.sum(np.logaddexp(0, logits) - outcome * logits) + np.sum((coefficients - prior) ** 2) / 2

    best = minimize(loss, np.ones(4), bounds=[(1e-3, None)] * 2 + [(None, None)] * 2)
    coefficients, mean_loss = _logistic(design, outcome, prior, 1.0, n_rising=2)
    np.testing.assert_allclose(coefficients, best.x, atol=5e-3)
    assert 200 * mean_loss == pytest.approx(best.fun, abs=1e-2)


def test_ridge_learns_each_label_from_its_known_rows_in_the_other_folds():
    rng = np.random.default_rng(0)
    design, folds = rng.normal(size=(40, 5)), np.arange(40) % 3
    labels = np.where(rng.random((40, 4)) < [0, 0, 0.2, 0.5], np.nan, rng.integers(2, size=(40, 4)))
    weights, held_out = cross_fitted_ridge(design, labels, np.eye(5), folds)

    def slow(label, rows):
        seen = design[rows := rows & np.isfinite(label)]
        return np.linalg.solve(seen.T @ seen + np.eye(5), seen.T @ (label[rows] - np.nanmean(label)))

    for label, own, scores in zip(labels.T, weights.T, held_out.T, strict=True):
        np.testing.assert_allclose(own, slow(label, folds >= 0), atol=1e-9)
        np.testing.assert_allclose(
            scores[folds == 1], design[folds == 1] @ slow(label, folds != 1), atol=1e-5
        )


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
