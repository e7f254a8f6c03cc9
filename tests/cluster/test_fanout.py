import os
import time

import dask
import numpy as np
import pytest
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from daskcaus.cluster import as_dask_array, fan_out, fan_out_iter, keep, n_slots, share, single_threaded
from daskcaus.errors import ClusterError, InputError

from ..waiting import wait_until


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def arguments_of(*arguments):
    return arguments


def refuse(number):
    if number == 2:
        raise InputError("Not 2.")


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def task_keys(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


values = st.recursive(
    st.integers() | st.sampled_from("xy") | st.just(abs),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.just("x"), inner)
    ),
    max_leaves=6,
)


@given(st.lists(st.tuples(values, values), max_size=3))
def test_arguments_arrive_as_they_are_even_if_they_look_like_tasks(jobs):
    assert fan_out(arguments_of, jobs, stage="echo") == jobs
    assert fan_out(arguments_of, [(share(a), [share(b)]) for a, b in jobs], stage="echo") == [
        (a, [b]) for a, b in jobs
    ]


def test_results_keep_the_order_of_the_jobs(anywhere):
    def slower_first(number):
        time.sleep(0.1 * (number == 0))
        return number

    jobs = [(number,) for number in range(12)]
    assert fan_out(slower_first, jobs, stage="order") == list(range(12))
    assert list(fan_out_iter(slower_first, iter(jobs), stage="order")) == list(range(12))


def test_the_lazy_form_draws_only_a_few_jobs_ahead(anywhere):
    jobs = ((number,) for number in range(1000))
    results = fan_out_iter(abs, jobs, stage="lazy")
    assert next(results) == 0
    results.close()
    assert next(jobs)[0] <= 3 * n_slots()


@pytest.mark.parametrize("run", [fan_out, keep])
def test_errors_reach_the_caller_unchanged(anywhere, run):
    with pytest.raises(InputError, match="Not 2"):
        run(refuse, [(number,) for number in range(4)], stage="refuse")
    with pytest.raises(ZeroDivisionError):
        run(divmod, [(1, 0)], stage="bug")


def test_a_task_that_fans_out_runs_its_jobs_itself(anywhere):
    def outer():
        return n_slots(), set(fan_out(os.getpid, [()] * 4, stage="inner")) == {os.getpid()}

    assert fan_out(outer, [()] * 3, stage="outer") == [(1, True)] * 3


def test_blas_has_one_thread_inside_and_its_own_number_afterwards():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        assert fan_out(blas_threads, [()] * 3, stage="blas") == [{1}] * 3
        with single_threaded():
            with single_threaded():
                pass
            assert blas_threads() == {1}
        assert blas_threads() == before


def test_kept_results_feed_later_jobs_and_dask_arrays(anywhere):
    shapes = [(0, 2), (3, 2), (5, 2)]
    blocks = keep(np.full, [(shape, shape[0]) for shape in shapes], stage="make")
    (joined,) = keep(np.concatenate, [(blocks,)], stage="join")
    expected = np.repeat([[3, 3], [5, 5]], [3, 5], axis=0)
    np.testing.assert_array_equal(fan_out(np.asarray, [(joined,)], stage="fetch")[0], expected)
    array = as_dask_array(np.asarray, [(block,) for block in blocks], shapes, int, stage="chunk")
    del blocks, joined
    assert array.chunks == ((3, 5), (2,))
    np.testing.assert_array_equal(array.compute(), expected)


def test_the_cluster_holds_one_copy_of_a_value_until_its_handle_is_dropped(client):
    wait_until(lambda: not task_keys(client))
    handle = share(np.ones(10))
    assert fan_out(np.sum, [(handle,)] * 6, stage="sum") == [10] * 6
    wait_until(lambda: [key[0].split("-")[0] for key in task_keys(client)] == ["shared"])
    del handle
    wait_until(lambda: not task_keys(client))


def test_a_kept_result_is_refused_away_from_its_cluster(client, two_workers):
    (handle,) = keep(int, [()], stage="make")
    with Client(two_workers), pytest.raises(ClusterError, match="cluster changed"):
        fan_out(abs, [(handle,)], stage="use")


def test_jobs_that_share_a_large_value_still_spread_over_the_workers(client, tmp_path):
    def meet(_):
        (tmp_path / str(os.getpid())).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2, seconds=60)
        return os.getpid()

    assert len(set(fan_out(meet, [(share(np.ones(10**6)),)] * 8, stage="spread"))) == 2


def test_progress_names_the_stage_and_where_it_runs(capsys):
    fan_out(time.sleep, [(0.35,)], stage="quiet")
    with dask.config.set({"daskcaus.progress": True}):
        fan_out(time.sleep, [(0.35,)], stage="resting")
    printed = capsys.readouterr()
    assert "resting (threads)" in printed.err
    assert "quiet" not in printed.err
    assert printed.out == ""
