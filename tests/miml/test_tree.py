"""The tree of fine cells: its test against a plain regression, its level, and what it finds."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm
from scipy.special import softmax
from scipy.stats import binom, linregress, ttest_rel

import daskcaus as dc
from daskcaus.miml.designs import Grouped, Independent, Paired
from daskcaus.miml.kinds import scan, tree
from daskcaus.miml.kinds.cells import cells_of
from daskcaus.miml.kinds.sources import kind_source
from daskcaus.miml.model import check_fit
from daskcaus.miml.ragged import Ragged
from daskcaus.stats.estimates import score_p_values
from daskcaus.stats.families import Differences
from daskcaus.stats.mixed import Residuals
from daskcaus.storage import Checkpoint

CENTRES = 7 * np.eye(5, 6)


def p_values(scores, design, y, groups=None):
    comparison = design.comparison(y, groups, Differences())
    return scan.p_values(scores, comparison, np.ones((len(y), 1)), np.zeros((len(y), 0)))


def test_the_test_is_the_t_test_of_bags_of_pairs_or_of_patients():
    y, pairs = np.arange(24) % 2, np.arange(24) // 2
    scores = np.random.default_rng(0).normal(size=(24, 5)) + np.outer(y, np.arange(5) / 2)
    plain = [linregress(y, own).pvalue for own in scores.T]
    np.testing.assert_allclose(p_values(scores, Independent(), y), np.minimum(plain, 1), rtol=0.02)
    paired = ttest_rel(scores[::2], scores[1::2]).pvalue
    np.testing.assert_allclose(p_values(scores, Paired("donor"), y, pairs), paired, rtol=0.02)
    copied = p_values(scores.repeat(3, axis=0), Grouped(), y.repeat(3), np.arange(24).repeat(3))
    np.testing.assert_allclose(copied, plain, rtol=0.02)


def test_the_test_is_that_of_whitened_rows_wherever_it_could_pass_the_level():
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(200, 4))
    y = amounts.sum(axis=1) + rng.normal(size=200)
    scores = rng.normal(size=(200, 30)) * y[:, None] + amounts[:, :1] + np.outer(y, np.linspace(0, 0.5, 30))
    table = np.column_stack([np.ones(200), amounts, y])
    penalty = Residuals.of(table).given([0]).reml_penalty([1, 2, 3, 4])
    centred = amounts - amounts.mean(axis=0)
    whitener = np.linalg.inv(sqrtm(np.eye(200) + centred @ centred.T / penalty)) @ (np.eye(200) - 1 / 200)
    rows = whitener @ scores
    residuals = whitener @ y
    variances = np.maximum(np.sum(rows**2, axis=0) * (residuals @ residuals) / 199, residuals**2 @ rows**2)
    slow = score_p_values(residuals @ rows / np.sqrt(variances), np.zeros(1), 199, 198)
    comparison = Independent().comparison(y - y.min(), None, Differences())
    np.testing.assert_allclose(scan.p_values(scores, comparison, table[:, :1], amounts), slow, rtol=1e-6)
    screened = scan.p_values(scores, comparison, table[:, :1], amounts, 0.05)
    assert 0 < np.sum(slow <= 0.05) < 30
    np.testing.assert_allclose(np.minimum(screened, 0.05), np.minimum(slow, 0.05), rtol=1e-6)


def test_nodes_are_nested_or_apart():
    nodes = tree.nodes_of(np.random.default_rng(0).normal(size=(30, 3))).astype(int)
    shared, sizes = nodes.T @ nodes, nodes.sum(axis=0)
    assert nodes.shape == (30, 59) and np.sum(sizes == 1) == 30
    assert ((shared == 0) | (shared == np.minimum.outer(sizes, sizes))).all()


def test_the_excess_is_nothing_where_the_kinds_explain_a_node():
    """Each kind puts exactly a quarter of its instances in each of four cells, whatever its amount."""
    amounts = np.random.default_rng(0).integers(1, 9, (10, 2))
    kinds = np.tile([0, 1], 10).repeat(4 * amounts.ravel())
    cells = 3 * kinds + np.arange(len(kinds)) % 4
    bags = Ragged.whole(np.zeros((len(kinds), 1)), np.r_[0, 4 * amounts.sum(axis=1).cumsum()])
    nodes = np.column_stack([np.eye(7, dtype=bool), np.arange(7) < 3])
    excess = tree.Excess.of(bags, kinds, cells, nodes)
    assert excess.nodes.tolist() == list(range(7))
    np.testing.assert_allclose(excess.scores, 0, atol=1e-4)


def cohort(rng, n_bags, size, rare=0.0):
    """Four common kinds whose amounts vary, and a fifth that is `rare` in every other bag."""
    shares = np.column_stack(
        [softmax(0.4 * rng.normal(size=(n_bags, 4)), axis=1), np.arange(n_bags) % 2 * rare]
    )
    kinds = np.array([rng.choice(5, size, p=own / own.sum()) for own in shares])
    return rng.normal(CENTRES[kinds]).astype(np.float32), kinds


@pytest.mark.slow
@pytest.mark.parametrize("drive", ["nothing", "a kind"])
def test_no_branch_is_cut_where_the_kinds_suffice(drive):
    """Each bag is shifted too, so cells are overdispersed. The scan may spend a fifth of alpha."""
    rng = np.random.default_rng(0)
    instances, kinds = cohort(rng, 40, 300)
    points = np.vstack(instances + 0.4 * rng.normal(size=(40, 1, 6)).astype(np.float32))
    bags, clouds = Ragged.whole(points, 300 * np.arange(41)), kinds.ravel()
    centres, cells = cells_of(points, 100, 5)
    hosts = pd.crosstab(cells, clouds).to_numpy().argmax(axis=1)
    nodes = np.unique(
        np.hstack([tree.nodes_of(centres), tree.nodes_by_profile(bags, clouds, cells, hosts)]), axis=1
    )
    lean = (drive == "a kind") * 5 * np.log(4 * (kinds == 0).mean(axis=1))
    n_cut = 0
    for _ in range(200):
        y = (rng.logistic(size=40) < lean).astype(int)
        scanned = scan.Scan(Independent(), Differences(), y[:, None], None, np.ones((40, 1)), 0.25, 1, "auto")
        n_cut += scanned.branches(bags, clouds, cells, nodes).max() >= 0
    assert n_cut <= binom.ppf(0.999, 200, 0.05)


@pytest.fixture(scope="module")
def shifted():
    """In every other one of 24 bags, the first kind has moved by two deviations."""
    instances, kinds = cohort(np.random.default_rng(0), 24, 150)
    y = np.arange(24) % 2
    instances[:, :, 5] += 2 * (kinds == 0) * y[:, None]
    return list(instances), kinds.ravel(), dc.MIMLCausal().fit(list(instances), y)


pytestmark = pytest.mark.filterwarnings("ignore:These labels seem to have more causes")


def test_a_shifted_state_is_named_and_the_other_kinds_are_not(shifted):
    bags, truth, model = shifted
    kinds = model.assign(bags)["kind"].to_numpy()
    assert len(model.kinds_) == 5 and len(model.causes_)
    assert (truth[np.isin(kinds, model.causes_["kind"])] == 0).mean() > 0.98
    np.testing.assert_allclose(model.kinds_["instance_share"], np.bincount(kinds) / len(kinds))
    assert sorted(model.kinds_["prototypes"].sum()) == list(range(len(model.prototypes_)))


def test_branches_are_saved(shifted, tmp_path):
    bags, _, model = shifted
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "model").assign(bags), model.assign(bags))


@pytest.mark.slow
@pytest.mark.parametrize("n_prototypes", [3, 4, 5])
def test_branches_keep_to_the_prototypes_that_were_asked_for(shifted, n_prototypes):
    model = dc.MIMLCausal(n_prototypes).fit(shifted[0], np.arange(24) % 2)
    assert len(model.prototypes_) == len(model.kinds_) == n_prototypes


@pytest.mark.slow
def test_a_population_of_three_in_a_thousand_is_a_cause():
    instances, kinds = cohort(np.random.default_rng(0), 30, 2000, rare=0.003)
    model = dc.MIMLCausal().fit(list(instances), np.arange(30) % 2)
    marked = model.assign(list(instances))["kind"].isin(model.causes_["kind"]).to_numpy()
    is_rare = kinds.ravel() == 4
    assert np.sum(marked & is_rare) > 0.8 * np.sum(marked | is_rare)


@pytest.mark.slow
def test_a_state_that_shortens_survival_gets_a_branch_despite_blank_covariates():
    rng = np.random.default_rng(0)
    instances, kinds = cohort(rng, 120, 100)
    moved = np.arange(120) % 2
    instances[:, :, 5] += 2 * (kinds == 0) * moved[:, None]
    times = rng.exponential(np.where(moved, 1, 10))
    known = {
        "months": times.clip(max=8),
        "died": times < 8,
        "age": rng.random(120),
        "site": rng.choice(["a", "b"], 120),
    }
    metadata = pd.DataFrame(known)
    metadata.loc[:9, ["age", "site"]] = np.nan
    bags = dc.Bags.from_arrays(list(instances), metadata=metadata)
    asked = check_fit(dc.MIMLCausalSurvival(), bags, time="months", event="died", adjust_for=["age", "site"])
    # Claims may later take the branch's place, so this looks at the stage itself.
    branches = kind_source(*asked).prototypes(Checkpoint(None, None)).branches
    marked = branches.of(np.vstack(instances)) != tree.NO_BRANCH
    assert (kinds.ravel()[marked] == 0).mean() > 0.9
