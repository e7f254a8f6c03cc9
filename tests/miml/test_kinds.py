"""Kinds against the planted truth, and their parts against slow references."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_t
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import daskcaus as dc
from benchmarks.designs import SHAPES, Design, curved, normal
from daskcaus.cluster import single_threaded
from daskcaus.miml.kinds import gaps, mixture
from daskcaus.miml.kinds.cells import cells_of, divided
from daskcaus.miml.kinds.clouds import find_clouds, survey
from daskcaus.miml.kinds.numba_kernels import student_e_step
from daskcaus.miml.model import fitted_of
from daskcaus.miml.ragged import Ragged
from daskcaus.stats.kernels import squared_distances


def planted_pilot(shape, seed=0, **settings):
    rng = np.random.default_rng(seed)
    counts = 1 + rng.poisson(0.5, (400, 6))
    bags, truth = Design(counts, lambda c: np.full(len(c), 0.5), (), **settings).draw(shape, rng)
    return Ragged.whole(np.asarray(bags.instances), np.cumsum([0, *bags.sizes])), truth


def clouds_in(pilot):
    with single_threaded():
        scaler, clouds = find_clouds(pilot, survey(pilot, "standard"))
    return clouds.of(scaler(pilot.instances))


@pytest.mark.parametrize("shape", SHAPES)
def test_clouds_are_the_planted_kinds_and_only_arcs_are_ever_cut(shape):
    """On 40 other seeds 1.0 of the six were, with a deviation of 0.95. A mean of two over eight draws is
    three standard errors above that. Heavy tails put about 2% of the instances among another kind's."""
    n_cuts = []
    for seed in range(100, 108):
        pilot, truth = planted_pilot(shape, seed)
        overlaps = pd.crosstab(clouds_in(pilot), truth)
        assert overlaps.max(axis=1).sum() / len(truth) > 0.97
        n_cuts.append(len(overlaps) - 6)
    assert np.mean(n_cuts) <= (2 if shape is curved else 0)


def test_the_metric_finds_content_where_k_means_finds_style():
    pilot, truth = planted_pilot(normal, spacing=1.5, n_style_features=30)
    assert adjusted_rand_score(truth, KMeans(6, random_state=0).fit_predict(pilot.instances)) < 0.5
    assert adjusted_rand_score(truth, clouds_in(pilot)) > 0.96


def test_a_rare_cloud_in_many_dimensions_gets_a_cell():
    """One point in 200 is rare, and less than twice as far from the others as they are from each other.

    On 20 other seeds, 19 had a cell that was mostly the rare points, and held most of them.
    """
    reached = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        kinds = np.r_[np.zeros(20, int), rng.integers(1, 20, 3980)]
        points = (0.9 * rng.normal(size=(20, 128))[kinds] + rng.normal(size=(4000, 128))).astype(np.float32)
        _, cells = cells_of(points, 32, 5)
        own = cells == np.bincount(cells[:20]).argmax()
        reached += own[:20].sum() > max(20, own.sum()) / 2
    assert reached >= 8


def test_cells_divide_their_parts_and_never_part_copies():
    rng = np.random.default_rng(0)
    originals = rng.integers(7, size=200)
    points = rng.normal(size=(7, 3)).astype(np.float32)[originals]
    assert adjusted_rand_score(divided(points, np.zeros(200), 20), originals) == 1
    cells = divided(points, originals % 2, 4)
    assert len(set(cells)) == 4 and pd.Series(originals % 2).groupby(cells).nunique().eq(1).all()


def test_clouds_owe_nothing_to_the_order_of_the_bags():
    pilot, _ = planted_pilot(curved)
    order = np.random.default_rng(0).permutation(len(pilot))
    rows = np.concatenate([np.arange(pilot.offsets[bag], pilot.offsets[bag + 1]) for bag in order])
    assert adjusted_rand_score(clouds_in(pilot)[rows], clouds_in(pilot.take(order))) == 1


@pytest.mark.parametrize("spread", [0, 0.7])
def test_a_continuum_is_cut_only_if_its_stretches_vary_among_bags(spread):
    rng = np.random.default_rng(0)
    stretches = [rng.choice(6, 60, p=softmax(spread * rng.normal(size=6))) for _ in range(100)]
    points = rng.normal(size=(6000, 4))
    points[:, 0] += 4 * (np.concatenate(stretches) + rng.random(6000))
    n_clouds = len(set(clouds_in(Ragged.whole(points.astype(np.float32), np.arange(0, 6001, 60)))))
    assert n_clouds > 1 if spread else n_clouds == 1


def test_one_cloud_is_not_cut_up():
    points = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
    assert not clouds_in(Ragged.whole(points, np.arange(0, 3001, 10))).any()


def test_responsibilities_are_those_of_students_densities():
    rng = np.random.default_rng(0)
    points, centres, weights = rng.normal(size=(50, 3)), rng.normal(size=(4, 3)), rng.dirichlet([1] * 4)
    slow = weights * np.column_stack([multivariate_t(c, df=mixture._FREEDOM).pdf(points) for c in centres])
    densities = mixture.log_densities(squared_distances(points, centres), np.log(weights), 3)
    shares, _ = mixture.responsibilities(densities)
    np.testing.assert_allclose(shares, slow / slow.sum(axis=1, keepdims=True), atol=1e-5)
    np.testing.assert_array_equal(mixture.likeliest(points, centres, np.log(weights)), slow.argmax(axis=1))


@pytest.mark.parametrize("n_dimensions", [3, 38])
def test_the_e_step_is_that_of_students_densities(n_dimensions):
    rng = np.random.default_rng(0)
    points = rng.standard_t(3, size=(50, n_dimensions)).astype(np.float32)
    centres = rng.normal(size=(11, n_dimensions)).astype(np.float32)
    weights = rng.dirichlet([1] * 11).astype(np.float32)
    components = [multivariate_t(centre, df=8) for centre in centres]
    joint = weights * np.column_stack([each.pdf(points) for each in components])
    shares = joint / joint.sum(axis=1, keepdims=True)
    slow = shares * (8 + n_dimensions) / (8 + np.sum((points[:, None] - centres) ** 2, axis=2))
    constant = components[0].logpdf(centres[0]) + (8 + n_dimensions) / 2 * np.log(8)
    pulls = points @ centres.T
    log_likelihood, sizes, by_centre, by_point = student_e_step(points, centres, weights, 8, pulls)
    assert log_likelihood == pytest.approx(np.sum(np.log(joint.sum(axis=1)) - constant), rel=1e-5)
    np.testing.assert_allclose(pulls, slow, rtol=1e-3, atol=1e-9)
    np.testing.assert_allclose(sizes, shares.sum(axis=0), rtol=1e-3)
    np.testing.assert_allclose(by_centre, slow.sum(axis=0), rtol=1e-3)
    np.testing.assert_allclose(by_point, slow.sum(axis=1), rtol=1e-3)


@pytest.mark.parametrize("relation", ["halves", "follower", "stranger"])
def test_bags_tell_two_halves_of_a_kind_from_two_kinds(relation):
    rng = np.random.default_rng(0)
    held, other = rng.random((2, 3000)) < 0.3
    first = rng.binomial(4 * held, 0.5)
    columns = {
        "halves": [first, 4 * held - first],
        "follower": [3 * held, 3 * np.where(rng.random(3000) < 0.7, held, other)],
        "stranger": [3 * held, 3 * other],
    }
    counts = np.column_stack([*columns[relation], np.full(3000, 5)])
    owners, cells = (index.repeat(counts[counts > 0]) for index in np.nonzero(counts))
    one, another, _ = np.eye(3, dtype=bool)
    dispersion, together = gaps._sharing(gaps._pairs_in_bags(owners, cells, 3), one, another)
    assert (abs(dispersion) < gaps.SIGMAS < together) == (relation == "halves")


def test_kinds_partition_the_prototypes_and_the_instances(model, birds):
    kinds, assigned = model.kinds_, model.assign(birds)
    assert sorted(kinds["prototypes"].sum()) == list(range(12))
    assert all(
        row.prototype in kinds["prototypes"][row.kind] for row in assigned.drop_duplicates().itertuples()
    )
    assert adjusted_rand_score(np.asarray(birds.instances).argmax(axis=1), assigned["kind"]) > 0.99
    counts = pd.crosstab(assigned.index.get_level_values("bag"), assigned["kind"].to_numpy())
    np.testing.assert_allclose(kinds["instance_share"], counts.sum() / len(assigned))
    np.testing.assert_allclose(kinds["bag_share"], counts.gt(0).mean())


@pytest.mark.slow
def test_the_seed_has_no_say_where_the_pilot_holds_every_instance():
    bags = list(one_cloud(np.random.default_rng(0), 30).cumsum(axis=1))
    first, second = (dc.MIMLCausal(random_state=seed).fit(bags, np.arange(30) % 2) for seed in (1, 2))
    np.testing.assert_array_equal(first.prototypes_, second.prototypes_)
    pd.testing.assert_frame_equal(first.assign(bags), second.assign(bags))


@pytest.mark.slow
def test_labels_have_no_say_where_the_clouds_are_the_kinds(model, birds):
    other = dc.MIMLCausal(12).fit(birds, np.random.default_rng(1).integers(2, size=(len(birds), 2)))
    pd.testing.assert_frame_equal(other.assign(birds), model.assign(birds))


def one_cloud(rng, n_bags):
    return rng.normal(size=(n_bags, 6, 4)).astype(np.float32)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:These labels seem to have more causes")
def test_a_label_claims_the_end_of_a_cloud_that_sets_it_off():
    instances = one_cloud(np.random.default_rng(0), 600)
    causal = instances[:, :, 0] > 1.4
    model = dc.MIMLCausal(8).fit(list(instances), pd.DataFrame({"y": causal.any(axis=1).astype(int)}))
    (cause,) = model.effects_.query("verdict == 'cause'").itertuples()
    claimed = (model.assign(list(instances))["kind"] == cause.kind).to_numpy()
    assert cause.name == "y-like"
    assert claimed[causal.ravel()].mean() > 0.9 and causal.ravel()[claimed].mean() > 0.5


@pytest.mark.slow
def test_claims_on_random_labels_are_no_causes(monkeypatch):
    """A classifier that had seen the tested bags would make a cause of every label's own kind.

    With 10 labels at 0.05, four or more false alarms have a chance of 0.001.
    """
    monkeypatch.setattr("daskcaus.miml.kinds.claims.clouds_are_too_coarse", lambda *_: True)
    rng = np.random.default_rng(0)
    model = dc.MIMLCausal(16).fit(list(one_cloud(rng, 200)), rng.random((200, 10)) < 0.3)
    assert fitted_of(model).results.kinds.guided
    assert model.causes_["label"].nunique() <= 3


@pytest.mark.slow
def test_every_prototype_lies_in_its_own_kind_in_many_dimensions():
    """A centre that is left on one instance has an empty cell, and must not join another cloud's kind."""
    rng = np.random.default_rng(0)
    blobs = rng.integers(4, size=(300, 8))
    arrays = list(rng.normal(12 * np.eye(4, 64)[blobs]))
    model = dc.MIMLCausal(16).fit(arrays, (blobs[:, :2] == 0).any(axis=1))
    of_prototype = model.prototypes_.argmax(axis=1)
    assert [len(set(of_prototype[list(own)])) for own in model.kinds_["prototypes"]] == [1] * len(
        model.kinds_
    )
    assert model.assign(arrays)["prototype"].value_counts().min() > 5
