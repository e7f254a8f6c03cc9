"""What is learned from the bags beyond the sample."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit

import daskcaus as dc
from benchmarks.blobs import Blobs
from daskcaus.bags import blocks as stored_blocks
from daskcaus.miml.blocks import blocks_of
from daskcaus.miml.kinds import prototype_steps
from daskcaus.miml.kinds.scaling import fit_scaler
from daskcaus.miml.kinds.strangers import strangest_bags
from daskcaus.miml.model import fitted_of
from daskcaus.miml.predict import scoring
from daskcaus.miml.predict.instance_model import fit_embedding, odds_of
from daskcaus.miml.predict.tuning import ClassifierSettings, TunedModel, embed
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.sample.collection import NO_FOLD, Collection, folds_of_all, rounds_for
from daskcaus.miml.sample.plan import SamplePlan
from daskcaus.miml.wild_values import Bounds
from daskcaus.stats.ridge import scoring_step

from .. import naive


def in_small_blocks(arrays, monkeypatch):
    monkeypatch.setattr(stored_blocks, "MAX_BLOCK_ROWS", 40)
    bags = dc.Bags.from_arrays(arrays)
    blocks = blocks_of(bags, Bounds.of_bags(bags))
    assert len(blocks) > 2
    return blocks


def test_k_means_takes_lloyds_step_over_every_chunk(monkeypatch):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(size, 3)) for size in [0, 500, *rng.integers(9, size=60)]]
    scaler = fit_scaler(np.vstack(arrays), "standard")
    points = scaler(np.vstack(arrays))
    start = np.vstack([points[:4], np.full((1, 3), 99, np.float32)])
    cells = np.linalg.norm(points[:, None] - start, axis=2).argmin(axis=1)
    centres = prototype_steps.centres_in_collection(in_small_blocks(arrays, monkeypatch), 3, scaler, start)
    expected = [*(points[cells == cell].mean(axis=0) for cell in range(4)), start[-1]]
    np.testing.assert_allclose(centres, expected, atol=1e-5)


def test_a_training_sets_sums_leave_out_its_fold_and_all_of_a_sampled_group(monkeypatch):
    plan = SamplePlan(np.array([0, 10, 20]), 1, np.zeros((3, 0)))
    folds = folds_of_all(200, plan, np.arange(3), np.arange(200) // 10)
    assert folds.tolist() == [0] * 10 + [1] * 10 + [2] * 10 + [NO_FOLD] * 170
    collection = Collection(in_small_blocks(list(np.ones((200, 1, 1))), monkeypatch), folds, [1.0], 0)

    def read(share):
        return collection.sums(lambda _, bags, seen: np.nansum(seen, axis=0), share, np.eye(200), None)

    np.testing.assert_array_equal(read(1), [folds != 0, folds != 1, folds != 2, folds >= 0])
    assert 30 < read(0.25)[-1].sum() < 70


@pytest.mark.parametrize(
    ("n_sampled", "most_per_bag", "rounds"), [(1000, 5, []), (1000, 4, [1]), (100, 5, [1]), (10, 5, [0.1, 1])]
)
def test_only_what_the_sample_lacks_is_read_again(n_sampled, most_per_bag, rounds):
    plan = SamplePlan(np.arange(n_sampled), most_per_bag, np.zeros((n_sampled, 0)))
    assert rounds_for(np.full(1000, 5), plan) == pytest.approx(rounds)


@pytest.fixture
def small_model():
    rng = np.random.default_rng(0)
    bags = Ragged.whole(rng.normal(size=(40, 2)).astype(np.float32), [0, 3, 3, 30, 34, 40])
    embedding = fit_embedding(bags.instances, "none", 6, 4, 0)
    return bags, embedding, np.vstack([rng.normal(size=(4, 2)), [-3, -2]])


@pytest.mark.parametrize("exclusive", [False, True])
def test_the_gradient_of_a_pass_is_that_of_the_likelihood(small_model, exclusive, monkeypatch):
    monkeypatch.setattr("daskcaus.stats.kernels._PIECE", 3)  # The large bag outlasts what is kept.
    bags, embedding, parameters = small_model
    codes = np.array([[1, 0], [0, 0], [-1, 1], [0, 1], [1, -1]])
    features = np.column_stack([embedding.features(bags.instances), np.ones(40)])

    def slow(flat):
        logits = np.split(features @ flat.reshape(-1, 2), bags.offsets[1:-1])
        return naive.noisy_or_loss(logits, np.where(codes < 0, np.nan, codes), exclusive)

    fits = [parameters + place / 4 for place in range(4)]
    models = [[embedding.model(fit[:-1], fit[-1], exclusive)] for fit in fits]
    tuned = TunedModel.of(ClassifierSettings("none", 1, exclusive), embedding, models)
    sums = scoring.noisy_or_gradients(tuned.models, bags, np.repeat(codes[:, None], 4, axis=1))
    for fit, model, own in zip(fits, tuned.models, sums, strict=True):
        np.testing.assert_allclose(embedding.parameters(model), fit, atol=1e-5)
        np.testing.assert_allclose(
            embedding.gradient(own[:-1]).ravel(), approx_fprime(fit.ravel(), slow), atol=1e-3
        )
        assert own[-1].tolist() == [4, 4]


def test_the_information_is_that_of_each_bags_coin(small_model):
    bags, embedding, parameters = small_model
    bags = replace(bags, weights=np.tile(np.float32([1, 2]), 20))
    features = np.column_stack([embedding.features(bags.instances), np.ones(40)])

    def chances(own):
        return -np.expm1(bags.summing @ np.log(expit(-features @ own)))[[0, 2, 3]]

    slopes = approx_fprime(parameters[:, 1], chances)
    variances = chances(parameters[:, 1]) * (1 - chances(parameters[:, 1]))
    batches = embed(bags, np.arange(5) % 2, embedding)
    odds = [odds_of(batch.logits(parameters), False) for batch in batches]
    known = np.repeat([[True], [True], [True], [True], [False]], 2, axis=1)
    found = scoring.information_of(batches, known, odds, 1)
    np.testing.assert_allclose(found, slopes.T / variances @ slopes, rtol=1e-3, atol=1e-5)


def test_steps_with_a_samples_information_end_at_the_ridge_fit_of_all_rows():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(2000, 5))
    values = design.sum(axis=1) + rng.normal(size=2000)
    fits = np.zeros((1, 5))
    for _ in range(30):
        gradients = (fits @ design.T - values) @ design
        fits += scoring_step(
            fits, gradients, np.array([0.1]), design[:200].T @ design[:200], np.full(5, 30.0)
        )
    np.testing.assert_allclose(fits[0], np.linalg.solve(design.T @ design + 30 * np.eye(5), values @ design))


def faint_direction(n_bags, seed):
    """Bags of two instances, and each instance's place along one direction of 24."""
    instances = np.random.default_rng(seed).standard_normal((n_bags, 2, 24), np.float32)
    return dc.Bags.from_arrays(list(instances)), instances.sum(axis=2) / np.sqrt(24)


@pytest.mark.slow
def test_labels_beyond_the_sample_improve_the_probabilities_and_any_workers_agree():
    bags, along = faint_direction(12_000, 0)
    new, new_along = faint_direction(3_000, 1)
    chances, truth = (1 - expit(1.5 - each).prod(axis=1) for each in (along, new_along))
    labels = pd.DataFrame({"y": np.random.default_rng(2).random(len(bags)) < chances})
    few, many = (dc.MIMLCausal(8, sample_instances=800).fit(bags[:n], labels[:n]) for n in (400, 12_000))
    errors = [np.mean((model.predict_proba(new)["y"] - truth) ** 2) for model in (few, many)]
    # The calibration still learns from the sample, and each coefficient costs the noise's variance over that.
    floor = 5 * 0.24 / 400
    assert errors[1] - floor < (errors[0] - floor) / 2
    with dc.connect(workers=2):
        on_workers = dc.MIMLCausal(8, sample_instances=800).fit(bags, labels)
    models = [fitted_of(each).predictor for each in (on_workers, many)]
    np.testing.assert_array_equal(*(each.prototypes.centres for each in models))
    np.testing.assert_array_equal(*(each.instance_model.weights for each in models))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:These are unknown")
def test_numbers_beyond_the_sample_improve_the_predictions():
    bags, along = faint_direction(12_000, 0)
    new, new_along = faint_direction(3_000, 1)
    values = along.sum(axis=1) + np.random.default_rng(2).normal(0, 3, len(bags))
    values[::7] = np.nan
    fits = [dc.MIMLCausalRegressor(8, sample_instances=800).fit(bags[:n], values[:n]) for n in (400, 12_000)]
    errors = [np.mean((np.ravel(model.predict(new)) - new_along.sum(axis=1)) ** 2) for model in fits]
    floor = 7 * 9 / 400
    assert errors[1] - floor < (errors[0] - floor) / 2


def test_the_strangest_bags_hold_the_instances_farthest_from_every_centre(monkeypatch):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(size, 3)) for size in [0, 500, *rng.integers(9, size=60)]]
    scaler = fit_scaler(np.vstack(arrays), "standard")
    centres = rng.standard_normal((4, 3), np.float32)
    farthest = [cdist(scaler(bag), centres).min(axis=1).max(initial=0) for bag in arrays]
    found = strangest_bags(in_small_blocks(arrays, monkeypatch), scaler, centres, 7)
    assert set(found) == set(np.argsort(farthest)[-7:])


@pytest.mark.slow
def test_a_cause_of_which_a_random_sample_holds_four_instances_is_found():
    blobs = Blobs(n_labels=1, causal_share=8e-4, n_blobs=12)
    model = dc.MIMLCausal(32, sample_instances=10_000).fit(blobs.write(None, 25_000, 3))
    assert blobs.named(model) == (1, 0)
