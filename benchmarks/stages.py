"""Wall time and peak memory by stage, sampled from outside while the work runs."""

import os
import statistics
import threading
import time
from contextlib import contextmanager

import pandas as pd
import psutil

from daskcaus.cluster.progress import Progress, Watcher, watcher

_BETWEEN = "(client, between stages)"


class Stages:
    def __init__(self):
        self.samples = []

    @property
    def seconds(self):
        return sum(seconds for _, seconds, _, _ in self.samples)

    def table(self):
        frame = pd.DataFrame(self.samples, columns=["stage", "seconds", "client MB", "worker MB"])
        how = {"seconds": "sum", "client MB": "max", "worker MB": "max"}
        table = frame.groupby("stage", sort=False).agg(how)
        table.loc["total"] = table.agg(how)
        return table.round(1)


@contextmanager
def by_stage(client=None):
    """Yield a `Stages` that fills while the block runs. The worker's memory is that of the largest."""
    pids = client.run(os.getpid).values() if client else [os.getpid()]
    own, workers = psutil.Process(), [psutil.Process(pid) for pid in pids]
    watching, stages, finished = Watcher(Progress(_BETWEEN, 0, None, "")), Stages(), threading.Event()

    def sample(last):
        over = False
        while not over:
            over, now, latest = finished.wait(0.02), time.perf_counter(), watching.latest
            stage = _BETWEEN if latest.done == latest.total else latest.stage
            largest = max(worker.memory_info().rss for worker in workers)
            stages.samples.append((stage, now - last, own.memory_info().rss / 1e6, largest / 1e6))
            last = now

    token, sampler = watcher.set(watching), threading.Thread(target=sample, args=[time.perf_counter()])
    sampler.start()
    try:
        yield stages
    finally:
        finished.set()
        sampler.join()
        watcher.reset(token)


def seconds(call, *arguments, repeats=1):
    """The median wall time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
