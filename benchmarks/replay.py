"""A simulation: the tasks of one fit are timed here, and replayed on more workers than there are.

python -m benchmarks.replay million slides --scratch FOLDER

A stage waits for the one before it, unless the fit runs the two together. The scheduler hands out one task
at a time. A worker fetches each input that it lacks, and the results of `fan_out` go to the client, over
links of 1 GB/s. The client's own time is serial. Reading the store takes as long as it does here.
"""

import argparse
import pickle
import time
import warnings
from bisect import bisect, insort
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
import pandas as pd
from dask.callbacks import Callback

import daskcaus as dc
from daskcaus.cluster import fanout, jobs, kept, tasks

from .blobs import SLIDES, Blobs, collection

# What a task costs the client and the scheduler (`benchmarks.fan_out`), and a stage's trips to a worker.
TASK_SECONDS = 0.003
STAGE_SECONDS = 0.02
BYTES_PER_SECOND = 1e9
CLIENT = -1
SCHEDULER = -2

COLLECTIONS = {
    "million": (Blobs(), 1_000_000, 64),
    "five_million": (Blobs(), 5_000_000, 64),
    "slides": (SLIDES, 2_000, "auto"),
}


def size_of(value):
    """In bytes, as it would travel."""
    buffers = []
    return len(pickle.dumps(value, 5, buffer_callback=buffers.append)) + sum(b.raw().nbytes for b in buffers)


@dataclass
class Datum:
    """A value that tasks use, and since when each machine has held it."""

    size: int
    held: dict


@dataclass
class Diary:
    """When something that does one thing at a time is taken. An overlapping stage fills the gaps."""

    taken: list = field(default_factory=list)

    def first_free(self, start, seconds):
        for begin, end in islice(self.taken, bisect(self.taken, start, key=itemgetter(1)), None):
            if start + seconds <= begin:
                break
            start = end
        return start

    def take(self, start, seconds):
        """Returns when it is done."""
        start = self.first_free(start, seconds)
        insort(self.taken, (start, start + seconds))
        return start + seconds


@dataclass
class Cluster:
    """The clocks of a simulated cluster. `now` is that of the client's thread."""

    n_workers: int
    now: float = 0.0
    processors: dict = field(default_factory=lambda: defaultdict(Diary))
    links: dict = field(default_factory=lambda: defaultdict(Diary))
    data: dict = field(default_factory=dict)
    spent: dict = field(default_factory=dict)

    def advance(self, stage, until):
        self.spent[stage] = self.spent.get(stage, 0) + until - self.now
        self.now = until

    def work(self, stage, machine, seconds):
        self.advance(stage, self.processors[machine].take(self.now, seconds))

    def _ready(self, worker, inputs, start, commit):
        """Each input that the worker lacks comes from the machine that can send it first."""
        for datum in inputs:
            if worker in datum.held:
                start = max(start, datum.held[worker])
                continue
            seconds = datum.size / BYTES_PER_SECOND
            sent, owner = min(
                (self.links[owner].first_free(max(start, since), seconds), owner)
                for owner, since in datum.held.items()
            )
            start = sent + seconds
            if commit:
                datum.held[worker] = self.links[owner].take(sent, seconds)
        return start

    def run(self, seconds, inputs, sent):
        """Give a task to the worker on which it starts first. Returns that worker, and when it ends."""
        starts = [
            self.processors[worker].first_free(self._ready(worker, inputs, sent, False), seconds)
            for worker in range(self.n_workers)
        ]
        worker = int(np.argmin(starts))
        return worker, self.processors[worker].take(self._ready(worker, inputs, sent, True), seconds)

    def stage(self, name, timed, is_kept):
        """`timed` has each task's CPU seconds, the keys and sizes of its inputs, and those of its result."""
        sent = end = self.now
        for seconds, inputs, (key, size) in timed:
            sent = self.processors[SCHEDULER].take(sent, TASK_SECONDS)
            data = [self.data.setdefault(each, Datum(own, {CLIENT: 0})) for each, own in inputs]
            worker, done = self.run(seconds, data, sent)
            self.data[key] = Datum(size, {worker: done})
            end = max(end, done if is_kept else max(done, end) + size / BYTES_PER_SECOND)
        self.advance(name, end + STAGE_SECONDS)


class Recorder:
    """Runs a fit on one thread, and plays each stage on the simulated clusters as it ends."""

    def __init__(self, clusters):
        self.clusters = clusters
        self.clock = time.process_time()
        self.is_keeping = False
        self.made = []

    def charge_client(self):
        seconds = time.process_time() - self.clock
        for cluster in self.clusters:
            cluster.work("(client)", CLIENT, seconds)

    def play(self, name, timed, is_kept):
        for cluster in self.clusters:
            cluster.stage(name, timed, is_kept)
        self.clock = time.process_time()

    def described(self, handle):
        if not hasattr(handle, "datum"):
            handle.datum = object(), size_of(handle._value)
        return handle.datum

    def fan_out(self, function, arguments, stage, total, window):
        if tasks.inside_task():
            return [
                function(*tasks._replace(job, tasks.Shared, lambda each: each._value)) for job in arguments
            ]
        arguments = list(arguments)
        self.charge_client()
        results = []
        timed = []
        for job in arguments:
            call = tasks._Call(function, job)
            handles = tasks._handles_in(job)
            start = time.process_time()
            results.append(tasks.unwrap(call(*(handle._value for handle in handles))))
            seconds = time.process_time() - start
            inputs = [(object(), size_of(call.arguments)), *map(self.described, handles)]
            timed.append((seconds, inputs, (object(), size_of(results[-1]))))
        self.made = [result for *_, result in timed]
        self.play(stage, timed, self.is_keeping)
        return results

    def keeping(self, function, arguments, *, stage):
        """In place of the `fan_out` that `keep` calls."""
        if tasks.inside_task():
            return self.fan_out(function, arguments, stage, None, None)
        self.is_keeping = True
        results = self.fan_out(function, arguments, stage, None, None)
        self.is_keeping = False
        return results

    def shared(self, value):
        """In place of the `share` that `keep` then calls on each result."""
        handle = tasks.Shared(value)
        if not tasks.inside_task():
            handle.datum = self.made.pop(0)
        return handle

    def together(self, first, second):
        self.charge_client()
        self.clock = time.process_time()
        starts = [cluster.now for cluster in self.clusters]
        one = first()
        self.charge_client()
        self.clock = time.process_time()
        ends = [cluster.now for cluster in self.clusters]
        for cluster, start in zip(self.clusters, starts, strict=True):
            cluster.advance("(overlap)", start)
        other = second()
        self.charge_client()
        self.clock = time.process_time()
        for cluster, end in zip(self.clusters, ends, strict=True):
            cluster.advance("(overlap)", max(end, cluster.now))
        return one, other

    def library(self, graph, keys, **_):
        """A scheduler for one step of dask-ml's k-means. Its chunks take equal shares of the time."""
        self.charge_client()
        seconds = {}

        def before(key, *_):
            seconds[key] = -time.process_time()

        def after(key, *_):
            seconds[key] += time.process_time()

        with Callback(pretask=before, posttask=after):
            result = dask.get(graph, keys)
        # A chunk's tasks follow each other on one worker, and the scheduler is charged for them all.
        n_chunks = max(1, sum("argmin" in str(key) for key in seconds))
        for cluster in self.clusters:
            cluster.work("k-means", SCHEDULER, (len(seconds) - n_chunks) * TASK_SECONDS)
        timed = [(sum(seconds.values()) / n_chunks, [], (object(), 0)) for _ in range(n_chunks)]
        self.play("k-means", timed, False)
        return result


def replayed(model, bags, n_workers):
    """The simulated seconds of each stage. The work is cut as for the largest cluster."""
    clusters = [Cluster(n) for n in n_workers]
    recorder = Recorder(clusters)
    replacements = [
        (fanout, "_run", recorder.fan_out),
        (kept, "fan_out", recorder.keeping),
        (kept, "share", recorder.shared),
        (jobs, "_in_turn", recorder.together),
    ]
    with ExitStack() as patched, dask.config.set(num_workers=max(n_workers), scheduler=recorder.library):
        for module, name, replacement in replacements:
            patched.enter_context(patch.object(module, name, replacement))
        model.fit(bags)
    recorder.charge_client()
    return pd.DataFrame({cluster.n_workers: cluster.spent for cluster in clusters})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collections", nargs="+", choices=COLLECTIONS)
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--bags", type=int, help="another number of bags")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 32])
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    options.scratch.mkdir(parents=True, exist_ok=True)
    dc.MIMLCausal(8).fit(Blobs().write(None, 200, 0))
    for name in options.collections:
        blobs, n_bags, n_prototypes = COLLECTIONS[name]
        bags = dc.open_bags(collection(options.scratch, blobs, options.bags or n_bags))
        table = replayed(dc.MIMLCausal(n_prototypes), bags, options.workers)
        table.loc["total"] = table.sum()
        table.loc["times faster"] = table.loc["total"].iloc[0] / table.loc["total"]
        print(
            f"\n{name}: simulated seconds, by the number of workers\n{table.round(2).to_string()}", flush=True
        )


if __name__ == "__main__":
    main()
