"""Whole fits: what they find, and how chains are seeded, limited, resumed and judged."""

import os
import pickle
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from sklearn.metrics import adjusted_rand_score

import daskcaus as dc
from daskcaus.crosscat.estimator import grouping_of
from daskcaus.crosscat.posterior.steadiness import compare_groups
from daskcaus.crosscat.run import chains, schedule
from daskcaus.crosscat.run.diagnostics import Diagnosis, effective_sample_size, split_r_hat

from ..waiting import wait_until

planted_table = dc.datasets.planted_table
SMALL = planted_table(80, 6, 2, 3).table


def as_sets(groups):
    return set(map(frozenset, groups))


def assert_same_samples(one, other):
    pd.testing.assert_frame_equal(one.log_scores_, other.log_scores_)
    pd.testing.assert_series_equal(one.diagnostics_, other.diagnostics_)
    for a, b in zip(one.samples_, other.samples_, strict=True):
        np.testing.assert_array_equal(a.row_clusters, b.row_clusters)
        np.testing.assert_array_equal(a.column_views, b.column_views)


def test_a_messy_table_as_it_is(customers):
    life, habit = (
        ["age", "income", "children", "housing", "joined"],
        ["visits", "basket", "channel", "coupons"],
    )
    assert as_sets(customers.consensus_groups()) == as_sets([life, habit])
    columns = customers.columns_
    assert columns["status"][["customer", "country", "lucky_number"]].tolist() == [
        *["set aside"] * 2,
        "unstructured",
    ]
    assert columns["type"][["joined", "visits", "coupons"]].tolist() == ["date", "count", "binary"]
    assert sorted(customers.describe("age")["age"][:3]) == pytest.approx([24, 41, 69], abs=3)


@pytest.mark.slow
def test_three_views_among_noise_and_constant_columns():
    planted = planted_table(missing=0.2, n_noise=50, n_constant=50)
    model = dc.CrossCat(4, 30).fit(planted.table)
    assert as_sets(model.consensus_groups()) == as_sets(planted.groups)
    for number, group in enumerate(model.consensus_groups()):
        truth = planted.clusters[planted.views[group[0]]]
        assert adjusted_rand_score(truth, model.row_clusters_[number]) > 0.9


@pytest.mark.parametrize("init", ["scattered", "together", "apart"])
def test_every_chain_finds_two_binary_views_from_any_start(init):
    planted = planted_table(400, 40, 2, 6, types="binary")
    for last in dc.CrossCat(4, 40, init=init).fit(planted.table).samples_[-4:]:
        # A column whose rate hardly varies may sit anywhere.
        assert adjusted_rand_score(planted.views[last.column_views.index], last.column_views) > 0.85


@pytest.mark.slow
def test_auto_stops_once_chains_agree_and_stuck_chains_are_not_converged():
    model = dc.CrossCat(8).fit(planted_table(150, 12, 2, 2).table)
    fitted = grouping_of(model).posterior
    assert model.converged_ and max(model.n_iter_) < schedule.auto_cap(fitted.table)
    one = fitted.chains[0]
    fused = replace(one.state, views=0 * one.state.views)
    stuck = replace(one, state=fused, views=dict.fromkeys(one.views, fused.views))
    assert not Diagnosis([stuck, *fitted.chains[1:]], fitted.plan, fitted.table).converged
    with pytest.warns(dc.DaskcausWarning, match="too early"):
        assert not dc.CrossCat(2, 1).fit(SMALL).converged_


def test_stuck_chains_stop_early_and_only_the_column_that_they_dispute_is_named():
    model = dc.CrossCat(8, 20).fit(planted_table(150, 12, 2, 2).table)
    fitted = grouping_of(model).posterior
    assert (
        model.settled_ and model.columns_["steady"].all() and model.diagnostics_["coassignment_error"] < 0.05
    )

    def with_first_column_moved(chain):
        views = np.append(chain.state.views[1], chain.state.views[1:])
        return replace(
            chain, state=replace(chain.state, views=views), views=dict.fromkeys(chain.views, views)
        )

    split = replace(fitted, chains=[*map(with_first_column_moved, fitted.chains[:2]), *fitted.chains[2:]])
    assert split.diagnosis.is_at_rest and not split.steadiness.settled
    assert [name for name in fitted.schema.names if name in split.verdict] == ["view0_0"]
    assert split.steadiness.figures["coassignment_error"] == pytest.approx(
        np.std([0, 0, *[1] * 6], ddof=1) / 8**0.5, abs=0.02
    )

    climbing = replace(fitted, chains=[replace(chain, past_gains={14: 0.0}) for chain in fitted.chains])
    assert (
        not climbing.diagnosis.is_at_rest and not climbing.steadiness.settled and "resume" in climbing.verdict
    )


def test_groups_are_compared_by_the_adjusted_rand_index():
    for one, two in np.random.default_rng(0).integers(0, 4, (5, 2, 12)):
        assert compare_groups(one, two)[0] == pytest.approx(adjusted_rand_score(one, two))


def test_together_and_apart_hold_in_every_sample_even_after_saving(tmp_path):
    dc.CrossCat(2, 4, together=[["view0_0", "view1_0"]], apart=[["view0_0", "view0_1"]]).fit(SMALL).save(
        tmp_path / "m"
    )
    shared = dc.load(tmp_path / "m").resume(6).coassignment_["view0_0"]
    assert shared[["view1_0", "view0_1"]].tolist() == [1, 0]
    chained = [["view0_0", "view1_0"], ["view1_0", "view0_1"]]
    with pytest.raises(dc.DaskcausError, match="'view0_0' and 'view0_1', but apart"):
        dc.CrossCat(together=chained, apart=[["view0_0", "view0_1"]]).fit(SMALL)
    with pytest.raises(dc.DaskcausError, match="list of lists"):
        dc.CrossCat(together=chained[0]).fit(SMALL)


def test_r_hat_and_effective_sample_size_of_known_traces():
    rng = np.random.default_rng(0)
    traces = rng.normal(size=(8, 2000))
    assert split_r_hat(traces) == pytest.approx(1, abs=0.01)
    assert split_r_hat(traces * np.tile([[1], [10]], (4, 1))) > 1.2
    assert split_r_hat(traces + np.arange(8)[:, None]) > 1.5
    for step in range(1, 2000):
        traces[:, step] += 0.5 * traces[:, step - 1]
    assert effective_sample_size(traces) == pytest.approx(traces.size / 3, rel=0.15)  # (1 - r) / (1 + r)


@pytest.mark.parametrize("n_chains", [1, 3])
def test_a_seed_repeats_and_two_seeds_share_no_chain(n_chains):
    first, again, other = (dc.CrossCat(n_chains, 6, random_state=seed).fit(SMALL) for seed in (0, 0, 1))
    assert_same_samples(first, again)
    pd.testing.assert_frame_equal(first.simulate(5), again.simulate(5))
    assert len({*first.log_scores_.iloc[-1], *other.log_scores_.iloc[-1]}) == 2 * n_chains


def test_workers_give_the_samples_that_threads_give(request):
    on_threads = dc.CrossCat(6, 30).fit(SMALL)
    with get_task_stream(request.getfixturevalue("client")) as record:
        assert_same_samples(dc.CrossCat(6, 30).fit(SMALL), on_threads)
    assert len({task["worker"] for task in record.data if "weeps" in str(task["key"])}) == 2


def test_a_saved_model_resumes_as_if_it_had_never_stopped(tmp_path):
    dc.CrossCat(2, 15).fit(SMALL).save(tmp_path / "model")
    assert_same_samples(dc.load(tmp_path / "model").resume(9), dc.CrossCat(2, 24).fit(SMALL))


def test_version_1_still_opens():
    model = dc.load(Path(__file__).parents[1] / "fixtures/crosscat-v1.model")
    assert model.n_iter_ == [30, 30] and model.columns_["type"]["joined"] == "date"
    assert model.log_scores_.iloc[-1].tolist() == pytest.approx([-478.13118, -540.51901])
    assert model.impute().notna().all(axis=None) and model.resume(1).n_iter_ == [31, 31]


def test_an_interrupted_run_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    whole, begun = dc.CrossCat(2, 12).fit(SMALL), []
    monkeypatch.setattr(schedule, "_CELLS_PER_TASK", 45_000)
    monkeypatch.setattr(schedule, "_SECONDS_BETWEEN_CHECKPOINTS", 0)

    def advance(problem, plan, chain, *rest):
        begun.append(chain.n_sweeps)
        if len(begun) == 3:
            raise InterruptedError
        return chains.advance(problem, plan, chain, *rest)

    monkeypatch.setattr(schedule, "advance", advance)
    with pytest.raises(InterruptedError):
        dc.CrossCat(2, 12).fit(SMALL, checkpoint=tmp_path)
    assert_same_samples(dc.CrossCat(2, 12).fit(SMALL, checkpoint=tmp_path), whole)
    assert begun.count(0) == 2


def test_under_a_time_limit_no_chain_waits_for_a_slow_one(monkeypatch):
    real = chains.ChainPlan.rng

    def slowed(plan, chain, sweep):
        time.sleep(0.2 * (chain == 0))
        return real(plan, chain, sweep)

    with monkeypatch.context() as patch:
        patch.setattr(chains.ChainPlan, "rng", slowed)
        cut = dc.CrossCat(2, 10**6, max_time=1).fit(SMALL)
    assert 0 < cut.n_iter_[0] < cut.n_iter_[1] < 10**6
    assert_same_samples(dc.CrossCat(2, cut.n_iter_).fit(SMALL), cut)


@pytest.mark.slow
def test_a_killed_worker_changes_nothing():
    table = planted_table(2000).table
    undisturbed = dc.CrossCat(6, 60).fit(table)
    with dc.connect(workers=2) as client:
        pids, job = client.run(os.getpid), dc.submit(dc.CrossCat(6, 60).fit, table)
        wait_until(lambda: "Sweeps" in job.progress().stage and job.progress().done)
        os.kill(min(pids.values()), signal.SIGKILL)
        assert_same_samples(job.result(), undisturbed)


def test_the_time_that_is_left_travels_as_a_duration(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 50.0)
    sent = pickle.dumps(chains.Countdown(7))
    monkeypatch.setattr("time.monotonic", lambda: 9000.0)  # Another machine's clock.
    assert pickle.loads(sent).seconds == 7
