"""A simulation: the tasks of one fit are timed here, and replayed on more workers than there are.

python -m benchmarks.replay --scratch FOLDER

Each stage waits for the one before it. The client's own time is serial, and dask-ml's k-means counts as
part of it. Moving data between workers is taken to be free, so a real cluster will do less well.
"""

import argparse
import heapq
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import dask
import pandas as pd

import daskcaus as dc
from daskcaus.cluster import fanout
from daskcaus.cluster.tasks import inside_task

from .blobs import Blobs, collection

# What a task costs the client and the scheduler (`benchmarks.fan_out`), and a stage's trips to a worker.
TASK_SECONDS, STAGE_SECONDS = 0.003, 0.02


def record(model, bags, n_workers):
    """Fit on one thread, with the work cut as for so many workers. Gives each stage's tasks' CPU seconds."""
    stages = []

    def run(tasks, _):
        results, seconds = [], []
        for task in tasks:
            start = time.process_time()
            results.append(task.compute(scheduler="sync", optimize_graph=False))
            seconds.append(time.process_time() - start)
        if not inside_task():
            stages.append((tasks[0].key.rsplit("-", 1)[0], seconds))
        return results

    start = time.process_time()
    with patch.object(fanout, "_run_on_threads", run), dask.config.set(num_workers=n_workers):
        model.fit(bags)
    return stages, time.process_time() - start - sum(sum(seconds) for _, seconds in stages)


def makespan(seconds, n_workers):
    """The tasks are sent one after another, and each goes to the first worker that is free."""
    free = [0.0] * n_workers
    for place, own in enumerate(seconds, 1):
        heapq.heapreplace(free, max(free[0], place * TASK_SECONDS) + own)
    return max(free) + STAGE_SECONDS


def replayed(model, bags, n_workers):
    """The simulated seconds of each stage."""
    stages, client = record(model, bags, n_workers)
    times = pd.Series([makespan(seconds, n_workers) for _, seconds in stages], [name for name, _ in stages])
    return pd.concat([times.groupby(level=0, sort=False).sum(), pd.Series({"(client)": client})])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--bags", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 32])
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    bags = dc.open_bags(collection(options.scratch, Blobs(), options.bags))
    dc.MIMLCausal(8).fit(Blobs().write(None, 200, 0))
    table = pd.DataFrame({n: replayed(dc.MIMLCausal(64), bags, n) for n in options.workers})
    table.loc["total"] = table.sum()
    table.loc["times faster"] = table.loc["total"].iloc[0] / table.loc["total"]
    print(f"simulated seconds, by the number of workers\n{table.round(2).to_string()}")


if __name__ == "__main__":
    main()
