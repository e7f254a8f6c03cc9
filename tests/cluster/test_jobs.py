import threading
import time
from concurrent.futures import CancelledError

import pytest

import daskcaus as dc
from daskcaus.cluster import fan_out, together
from daskcaus.errors import ClusterError, InputError

from ..waiting import wait_until


def test_a_job_runs_in_the_background_and_reports_its_stage():
    go_on = threading.Event()

    def work(scale):
        total = sum(fan_out(abs, [(-1,), (-2,)], stage="adding"))
        go_on.wait()
        return total * scale

    job = dc.submit(work, scale=10)
    wait_until(lambda: job.progress().done == 2)
    assert str(job.progress()) == "adding (threads): 2 of 2"
    assert "running at adding" in repr(job)
    with pytest.raises(TimeoutError, match="still running"):
        job.result(timeout=0.01)
    go_on.set()
    assert job.result() == 30
    assert not job.cancel()
    assert job.status == "finished"


def test_a_failed_job_raises_its_error():
    job = dc.submit(divmod, 1, 0)
    with pytest.raises(ZeroDivisionError):
        job.result()
    assert "failed with ZeroDivisionError" in repr(job)


def test_cancelling_on_threads_starts_no_more_tasks():
    job = dc.submit(fan_out, time.sleep, [(0.05,)] * 2000, stage="resting")
    wait_until(lambda: job.progress().done)
    assert job.cancel()
    with pytest.raises(CancelledError):
        job.result()
    assert job.status == "cancelled"
    assert job.progress().done < 2000


def test_cancelling_empties_the_cluster(client):
    job = dc.submit(fan_out, time.sleep, [(0.2,)] * 300, stage="resting")
    wait_until(lambda: job.progress().done)
    assert job.progress().on == "cluster"
    job.cancel()
    with pytest.raises(CancelledError):
        job.result()
    wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 15)
    assert job.progress().done < 300


def test_a_job_whose_connection_is_closed_says_so(client):
    job = dc.submit(fan_out, time.sleep, [(0.2,)] * 300, stage="resting")
    wait_until(lambda: job.progress().done)
    client.close()
    with pytest.raises(ClusterError, match=r"connection .* was lost.* 'resting'"):
        job.result(timeout=60)


def test_a_call_that_was_already_made_is_refused():
    with pytest.raises(InputError, match=r"submit\(model.fit, bags\)"):
        dc.submit(sum([1]))


def test_calls_that_are_made_together_overlap_on_a_cluster(client, tmp_path):
    def meet(own, other):
        (tmp_path / own).touch()
        wait_until((tmp_path / other).exists)
        return own

    met = together(lambda: meet("first", "second"), lambda: meet("second", "first"))
    assert met == ("first", "second")


def test_a_job_reports_the_stages_of_its_second_call_too(client):
    job = dc.submit(together, lambda: 1, lambda: fan_out(abs, [(-2,)], stage="second"))
    assert job.result() == (1, [2])
    assert str(job.progress()) == "second (cluster): 1 of 1"


def test_a_failure_of_the_first_call_ends_the_second(client):
    def endless():
        while True:
            fan_out(abs, [(1,)], stage="endless")

    with pytest.raises(ZeroDivisionError):
        together(lambda: 1 / 0, endless)
    wait_until(lambda: not any(thread.name == "together" for thread in threading.enumerate()))
    with pytest.raises(ZeroDivisionError):
        together(lambda: 1, lambda: 1 / 0)
