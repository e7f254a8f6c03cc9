"""One seed gives one model, wherever it is fitted and whatever befalls the workers."""

import os
import signal
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import Client, get_task_stream

import daskcaus as dc

from ..waiting import wait_until


def assert_same_answer(one, other, bags):
    exact = ["label", "prototype", "group", "verdict"]
    pd.testing.assert_frame_equal(one.candidates_[exact], other.candidates_[exact])
    np.testing.assert_allclose(one.candidates_["p_value"], other.candidates_["p_value"], rtol=1e-4)
    np.testing.assert_allclose(one.predict_proba(bags), other.predict_proba(bags), atol=1e-4)


@pytest.mark.slow
def test_two_workers_share_every_stage_and_agree_with_threads(model, birds, client, tmp_path):
    stored, workers = birds.to_zarr(tmp_path / "birds.zarr"), defaultdict(set)
    with get_task_stream(client) as record:
        fitted = dc.MIMLCausal(12).fit(stored)
    for task in record.data:
        workers[key_split(task["key"])].add(task["worker"])
    for stage in ("centers", "label-loop", "permutations", "classifier"):
        assert len(set().union(*(each for name, each in workers.items() if stage in name))) == 2, dict(
            workers
        )
    assert_same_answer(fitted, model, birds)


@pytest.mark.slow
def test_the_papers_walk_for_a_single_label_fills_the_cluster_too(birds, client):
    with get_task_stream(client) as record:
        dc.MIMLCausal(12, method="paper").fit(birds, birds.labels[["wren"]])
    assert len({task["worker"] for task in record.data if "label-loop" in str(task["key"])}) == 2


@pytest.mark.slow
def test_one_worker_agrees_with_threads(model, birds):
    with dc.connect(workers=1):
        assert_same_answer(dc.MIMLCausal(12).fit(birds), model, birds)


@pytest.mark.slow
def test_killed_workers_change_nothing(model, birds, tmp_path):
    with dc.connect(workers=2) as client:
        client.get_task_stream()  # This starts the record.
        job = dc.submit(dc.MIMLCausal(12).fit, birds.to_zarr(tmp_path / "birds.zarr"))
        for stage, pid in zip(["centers", "kind-table"], client.run(os.getpid).values(), strict=True):
            wait_until(
                lambda stage=stage: any(stage in str(task["key"]) for task in client.get_task_stream())
            )
            assert not job.done()
            os.kill(pid, signal.SIGKILL)
        assert_same_answer(job.result(), model, birds)


def test_the_papers_method_permutes_on_both_workers(client):
    system = dc.datasets.paper_system(300)
    with get_task_stream(client) as record:
        dc.label_causes(system.variables, system.labels, method="paper")
    assert len({task["worker"] for task in record.data if "permutations" in str(task["key"])}) == 2


@pytest.mark.slow
def test_stability_on_workers_is_that_on_threads(model, birds, two_workers):
    with Client(two_workers):
        on_workers = model.stability(birds, n_refits=2)
    pd.testing.assert_frame_equal(on_workers, model.stability(birds, n_refits=2))
