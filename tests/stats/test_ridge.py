import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn import linear_model

from daskcaus.stats.cross_fitting import held_out, training_sets
from daskcaus.stats.ridge import Ridge, cross_fitted_ridge
from daskcaus.stats.smoothing import Smoother

PENALTIES = np.geomspace(0.1, 1000, 9)


@pytest.fixture(params=[(40, 5), (12, 30)], ids=["tall", "wide"])
def problem(request):
    rng = np.random.default_rng(0)
    design = rng.normal(3, size=request.param)
    return design, design[:, :1] * [3, 0.5, 0] + rng.normal(size=(len(design), 3))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_each_response_gets_scikit_learns_fit_under_its_own_penalty(problem, dtype, tolerance):
    design, responses = problem
    ridge = Ridge(design.astype(dtype))
    theirs = linear_model.Ridge(PENALTIES[:3]).fit(design, responses)
    predicted = ridge.predict(design / 2, responses, PENALTIES[:3])
    np.testing.assert_allclose(predicted, theirs.predict(design / 2), atol=tolerance)
    residuals = ridge.residuals(responses, PENALTIES[:3])
    np.testing.assert_allclose(residuals, responses - theirs.predict(design), atol=tolerance)


def test_left_out_residuals_are_those_of_refits(problem):
    design, responses = problem
    found = Ridge(design).left_out_residuals(responses, 2.0)
    for row in range(len(design)):
        refit = linear_model.Ridge(2.0).fit(np.delete(design, row, 0), np.delete(responses, row, 0))
        np.testing.assert_allclose(found[row], responses[row] - refit.predict(design[[row]])[0], atol=1e-9)


def test_the_likeliest_penalty_maximises_the_normal_density_of_the_contrasts(problem):
    design, responses = problem
    contrasts = np.linalg.svd(np.ones((1, len(design))))[2][1:]

    def log_density(response, penalty):
        shape = contrasts @ (np.eye(len(design)) + design @ design.T / penalty) @ contrasts.T
        noise = response @ np.linalg.solve(shape, response) / len(response)
        return multivariate_normal(cov=noise * shape).logpdf(response)

    densities = [[log_density(each, penalty) for each in (contrasts @ responses).T] for penalty in PENALTIES]
    expected = PENALTIES[np.argmax(densities, axis=0)]
    np.testing.assert_array_equal(Ridge(design).likeliest_penalties(responses, PENALTIES), expected)


def test_no_row_is_predicted_by_a_model_that_saw_its_fold():
    folds = np.array([2, 0, 2, 2, 0])
    seen = training_sets(range(3))
    assert seen == [[1, 2], [0, 2], [0, 1], [0, 1, 2]]
    found = held_out(lambda rows, own: rows + 10 * sum(own), np.arange(5), seen, folds)
    assert found.tolist() == [10, 31, 12, 13, 34]


def test_each_response_is_learned_from_its_known_rows_in_the_other_folds():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 5))
    folds = np.arange(40) % 3
    labels = np.where(rng.random((40, 4)) < [0, 0, 0.2, 0.5], np.nan, rng.integers(2, size=(40, 4)))
    slopes, predicted = cross_fitted_ridge(design, labels, np.eye(5), folds)

    def slow(label, rows):
        rows = rows & np.isfinite(label)
        seen = design[rows]
        return np.linalg.solve(seen.T @ seen + np.eye(5), seen.T @ (label[rows] - np.nanmean(label)))

    for label, own, scores in zip(labels.T, slopes[-1].T, predicted.T, strict=True):
        np.testing.assert_allclose(own, slow(label, folds >= 0), atol=1e-9)
        np.testing.assert_allclose(
            scores[folds == 1], design[folds == 1] @ slow(label, folds != 1), atol=1e-5
        )


@pytest.mark.parametrize("n_columns", [0, 1, 2, None])
def test_the_smoother_is_ridge_regression_under_the_likeliest_penalty(problem, n_columns):
    design, responses = problem[0][:, :n_columns], problem[1]
    ridge = Ridge(design)
    penalties = ridge.likeliest_penalties(responses, len(design) * np.logspace(-7, 2, 19))
    residuals = ridge.residuals(responses, penalties)
    np.testing.assert_allclose(Smoother(design).residuals(responses), residuals, atol=1e-8)
    _, terms = Smoother(design).residual_products(responses[:, :1], responses[:, 1:2])
    freedom = np.maximum(1 - ridge.leverages(penalties[:2].max()), 0.05)
    np.testing.assert_allclose(terms[:, 0], residuals[:, :2].prod(axis=1) / np.sqrt(freedom), atol=1e-8)


def test_the_smoother_passes_over_penalties_that_rounding_outweighs():
    rng = np.random.default_rng(0)
    design = (30 * rng.normal(size=(500, 3)) @ rng.normal(size=(3, 20))).astype(np.float32)
    noise = rng.normal(size=(500, 1))
    residuals = Smoother(design).residuals(design[:, :1] / 30 + noise)
    assert np.std(residuals - noise) < 0.2
