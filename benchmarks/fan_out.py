"""What a task of `fan_out` costs, and how evenly small stages spread over two workers.

python -m benchmarks.fan_out

The jobs only sleep, so the wall time of a stage shows where its tasks ran and not how busy the machine is.
"""

import time
from contextlib import nullcontext
from unittest import mock

import numpy as np

import daskcaus as dc
from daskcaus.cluster import fan_out, share

SECONDS_PER_JOB = 0.2


def rest(_, seconds):
    time.sleep(seconds)


def client_milliseconds(n_tasks=1000):
    start = time.process_time()
    fan_out(rest, [(share(np.ones(10**6)), 0)] * n_tasks, stage="empty")
    return 1000 * (time.process_time() - start) / n_tasks


def over_ideal(n_tasks, n_stages=8):
    start = time.perf_counter()
    for _ in range(n_stages):
        fan_out(rest, [(share(np.ones(10**6)), SECONDS_PER_JOB)] * n_tasks, stage="rest")
    return (time.perf_counter() - start) / (n_stages * n_tasks * SECONDS_PER_JOB / 2)


if __name__ == "__main__":
    print(f"threads: {min(client_milliseconds() for _ in range(3)):.2f} ms of CPU a task")
    with dc.connect(workers=2):
        print(
            f"workers: {min(client_milliseconds() for _ in range(3)):.2f} ms a task, in client and scheduler"
        )
        for n_tasks in (2, 4, 8):
            dealt = over_ideal(n_tasks)
            with mock.patch("dask.annotate", lambda **_: nullcontext()):
                left = over_ideal(n_tasks)
            print(f"{n_tasks} tasks take {dealt:.2f} times the ideal, or {left:.2f} if left to the scheduler")
