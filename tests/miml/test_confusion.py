"""The doubt about learned kinds: its parts against slow references, and whole fits on real images."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import daskcaus as dc
from benchmarks.strays import planted_among, score_model
from daskcaus.miml.kinds import claims, confusion
from daskcaus.miml.kinds.given import prototypes_of_kinds
from daskcaus.miml.kinds.kinds import Kinds
from daskcaus.miml.ragged import Ragged


def test_a_neighbour_is_the_nearest_in_another_fold_that_is_no_copy(rng):
    points, folds = np.tile(rng.normal(size=(150, 6)), (2, 1)).astype(np.float32), rng.integers(3, size=300)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    distances[(folds[:, None] == folds) | (distances == 0)] = np.inf
    found = confusion._nearest(points, folds)
    np.testing.assert_allclose(distances[np.arange(300), found], distances.min(axis=1), rtol=1e-4)
    assert confusion._nearest(points, np.zeros(300, int)).tolist() == list(range(300))


def test_redrawn_counts_keep_each_bag_and_follow_the_chances(rng):
    """A share of 40,000 draws has a standard error under 0.0025."""
    counts = np.tile([20.0, 0.5, 7.0], (2000, 1))
    drawn = confusion.redrawn(counts, np.array([[0.7, 0.3], [0, 1]]), rng)
    assert (drawn.sum(axis=1) == 27.5).all() and (drawn[:, 2] == 7).all()
    assert drawn[:, 0].mean() / 20 == pytest.approx(0.7, abs=0.01)


def test_categories_are_never_confused(rng):
    bags = Ragged.whole(np.eye(4, dtype=np.float32)[rng.integers(4, size=300)], np.arange(0, 301, 3))
    models = Kinds.of_cells(np.arange(4), 1), prototypes_of_kinds(4), None
    found = confusion.confusion_of(bags, np.arange(100) % 3, models, 0)
    assert (found.by_neighbours == np.eye(4)).all()


def test_copies_of_a_patient_count_once_as_evidence_against_the_clouds(rng):
    gains = np.repeat(rng.normal(size=40), 5)
    assert claims._design_effect(gains, np.repeat(np.arange(40), 5)) == pytest.approx(5)
    assert claims._design_effect(gains, np.arange(200)) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
def test_real_images_seldom_give_a_false_cause():
    """With 12 fits at 0.05, four or more with a false cause have a chance of 0.002."""
    images, digits = load_digits(return_X_y=True)
    pool, scores = [images[digits == digit] for digit in range(10)], []
    for seed in range(12):
        bags, roles = planted_among(pool, 300, np.random.default_rng(seed))
        scores.append(score_model(dc.MIMLCausal().fit(bags), bags, roles))
    assert sum(each["fits with a false cause"] for each in scores) <= 3
    assert np.median([each["strong cause inside"] for each in scores]) > 0.5
