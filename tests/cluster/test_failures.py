"""Workers that die, join and leave, and scripts that are interrupted, with real processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import psutil
import pytest

import daskcaus as dc
from daskcaus.cluster import as_dask_array, fan_out, keep, require_visible, share, watched
from daskcaus.cluster.checks import worker_timeouts
from daskcaus.errors import ClusterError

from ..waiting import wait_until

pytestmark = pytest.mark.slow


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def add_once_open(gate, a, b):
    wait_until(gate.exists)
    return int(a.sum() + b.sum())


def test_shared_and_kept_values_outlive_every_worker(tmp_path):
    gate = tmp_path / "gate"
    with dc.connect(workers=2) as client:
        ones = share(np.ones(5))
        kept = keep(np.multiply, [(ones, factor) for factor in range(6)], stage="make")
        job = dc.submit(fan_out, add_once_open, [(gate, ones, block) for block in kept], stage="add")
        wait_until(lambda: any(client.processing().values()))
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)
        gate.touch()
        assert job.result() == [5 + 5 * factor for factor in range(6)]


def test_workers_may_join_and_leave(tmp_path):
    def work(number):
        wait_until((tmp_path / "gate").exists)
        return number, os.getpid()

    with dc.connect(workers=1) as client:
        ((first, first_pid),) = client.run(os.getpid).items()
        job = dc.submit(fan_out, work, [(number,) for number in range(20)], stage="work")
        wait_until(lambda: any(client.processing().values()))
        client.cluster.scale(2)
        client.wait_for_workers(2)
        client.retire_workers([first], close_workers=True)
        (tmp_path / "gate").touch()
        numbers, pids = zip(*job.result(), strict=True)
    assert numbers == tuple(range(20))
    assert first_pid not in pids


def test_a_task_that_keeps_killing_its_worker_points_at_memory():
    with dc.connect(workers=1, scheduler_kwargs={"allowed_failures": 0}):  # noqa: SIM117
        with pytest.raises(ClusterError, match=r"died repeatedly while running 'greedy'.* memory"):
            fan_out(die, [()], stage="greedy")


def test_a_script_without_the_main_guard_is_told_so(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import daskcaus as dc\ndc.connect(workers=2)\n")
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert ran.returncode == 1
    assert 'if __name__ == "__main__":' in ran.stderr.splitlines()[-1]


COMMAND = """
import pathlib, signal, sys, time
import click
from daskcaus import cli
from daskcaus.cli.options import compute_options
from daskcaus.cluster import fan_out

def rest(marker):
    pathlib.Path(marker).touch()
    time.sleep(2)

@click.command()
@click.argument("marker")
@compute_options
def rest_command(marker, seed, cluster):
    with cluster():
        fan_out(rest, [(marker,)] * 1000, stage="rest")

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
    type(cli.main).get_command = lambda *_: rest_command
    cli.main()
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("workers", "moment", "how"),
    [(2, "working", "ctrl-c"), (2, "starting", "ctrl-c"), (0, "working", "ctrl-c"), (2, "working", "kill")],
)
def test_an_interrupted_command_leaves_no_process(tmp_path, workers, moment, how):
    (tmp_path / "command.py").write_text(COMMAND)
    marker = tmp_path / "marker"
    arguments = [sys.executable, tmp_path / "command.py", "fit", marker, f"--workers={workers}"]
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0) as command:
        try:
            wait_until(marker.exists if moment == "working" else lambda: len(command.children()) > workers)
            children = command.children(recursive=True)
            if how == "ctrl-c":
                os.killpg(command.pid, signal.SIGINT)  # A terminal signals the whole group.
            else:
                command.kill()
            _, complaints = command.communicate(timeout=60)
            wait_until(lambda: all(map(is_gone, children)), seconds=30)
        except BaseException:
            os.killpg(command.pid, signal.SIGKILL)
            raise
    if how == "ctrl-c":
        assert (command.returncode, complaints.strip()) == (130, "Interrupted.")


def test_workers_outlive_a_notebook_interrupt():
    with dc.connect(workers=1):
        (pid,) = fan_out(os.getpid, [()], stage="ask")
        os.kill(pid, signal.SIGINT)
        fan_out(time.sleep, [(0.5,)], stage="rest")
        assert fan_out(os.getpid, [()], stage="ask") == [pid]


def test_workers_that_stay_paused_point_at_memory():
    with dc.connect(workers=1, memory_limit="4GB", timeout=20) as client:
        worker_timeouts[client] = 1
        client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", 1e-6))
        wait_until(lambda: client.run(lambda dask_worker: dask_worker.status.name).popitem()[1] == "paused")
        with pytest.raises(ClusterError, match=r"paused for 1 s for lack of memory.*--memory-limit"):
            fan_out(int, [()], stage="waiting")


@pytest.mark.parametrize("mishap", ["cancelled", "no worker"])
def test_a_librarys_own_tasks_are_watched_too(mishap, tmp_path):
    def blocked(block):
        (tmp_path / "started").touch()
        wait_until((tmp_path / "gate").exists)
        return block

    with dc.connect(workers=1) as client:
        worker_timeouts[client] = 1
        kept = keep(np.ones, [((2, 2),)], stage="make")
        array = as_dask_array(np.asarray, [kept], [(2, 2)], float, stage="chunk")
        total = array.map_blocks(blocked, meta=np.ones((0, 0))).sum()
        job = dc.submit(watched, total.compute, kept, stage="library")
        wait_until((tmp_path / "started").exists)
        if mishap == "cancelled":
            job.cancel()
        else:
            client.cluster.scale(0)
        with pytest.raises(CancelledError if mishap == "cancelled" else ClusterError):
            job.result(60)
        wait_until(lambda: not any(thread.name == "library" for thread in threading.enumerate()))
        (tmp_path / "gate").touch()


def test_every_call_after_the_scheduler_is_lost_says_so(tmp_path):
    with dc.connect(workers=1) as client:
        client.cluster.close()
        for call in (lambda: require_visible(tmp_path), lambda: fan_out(int, [()], stage="later")):
            with pytest.raises(ClusterError, match="connection to the scheduler was lost"):
                call()


def test_workers_may_be_threads_and_hold_accelerate_to_one():
    with dc.connect(workers=1, processes=False):
        assert fan_out(os.getpid, [()], stage="ask") == [os.getpid()]
    with dc.connect(workers=1) as client:
        assert list(client.run(os.getenv, "VECLIB_MAXIMUM_THREADS").values()) == ["1"]
