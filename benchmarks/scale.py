"""Time and memory of MIMLCausal on large collections. Give it the machine to itself.

python -m benchmarks.scale million --scratch FOLDER
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import daskcaus as dc
from daskcaus.bags import view_of
from daskcaus.miml.estimator import fitted_of
from daskcaus.miml.ragged import Ragged

from . import public_sets
from .blobs import SLIDES, Blobs
from .stages import by_stage


def _write(blobs, path, n_bags, seed):
    blobs.write(path, n_bags, seed)


def collection(scratch, blobs, n_bags, seed=0):
    """Written once, by another process, so that the client's memory is that of the fit."""
    path = scratch / f"{n_bags}x{blobs.bag_size}x{blobs.n_features}-{seed}.zarr"
    if not path.exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_write, blobs, path, n_bags, seed).result()
    return dc.open_bags(path)


@contextmanager
def warm_cluster(n_workers):
    """Workers of 2 GB that have imported everything and loaded the compiled kernels."""
    with dc.connect(workers=n_workers, memory_limit="2GB") as client:
        dc.MIMLCausal(8).fit(Blobs().write(None, 200, 0))
        yield client


def fit_by_stage(client, model, bags, title):
    with by_stage(client) as stages:
        model.fit(bags)
    print(f"\n{title}\n{stages.table().to_string()}", flush=True)
    return stages.seconds


def report_answer(blobs, model, new):
    found, false = blobs.named(model)
    right = (model.predict(new) == new.labels).to_numpy().mean()
    print(f"{found} of {blobs.n_labels} causes found, {false} false; {right:.2%} of new labels right")


def seconds(call, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def million(options):
    """A million bags against 100,000."""
    blobs, times = Blobs(), []
    large, small = (collection(options.scratch, blobs, n) for n in (1_000_000, 100_000))
    new = collection(options.scratch, blobs, 20_000, seed=1)
    with warm_cluster(2) as client:
        for bags in (large, small):
            model = dc.MIMLCausal(64)
            times.append(fit_by_stage(client, model, bags, f"{len(bags):,} bags"))
            report_answer(blobs, model, new)
            with by_stage(client) as stages:
                model.predict_proba(bags)
            print(f"predict_proba of them all: {stages.table().loc['total'].to_dict()}")
    print(f"\nten times the bags take {times[0] / times[1]:.2f} times as long")


def workers(options):
    """Two workers against one."""
    bags, fits, transforms = collection(options.scratch, Blobs(), 1_000_000), [], []
    for n_workers in (1, 2):
        with warm_cluster(n_workers):
            model = dc.MIMLCausal(64)
            fits.append(seconds(model.fit, bags))
            transforms.append(seconds(model.transform, bags, repeats=5))
    for name, (one, two) in {"fit": fits, "transform": transforms}.items():
        print(f"{name}: {one:.2f} s and {two:.2f} s, {one / two:.2f} times; serial {2 * two / one - 1:.0%}")


def slides(options):
    """300 bags of 10,000 instances of 1,024 half-precision features."""
    bags, new = collection(options.scratch, SLIDES, 300), collection(options.scratch, SLIDES, 40, seed=1)
    with warm_cluster(2) as client:
        model = dc.MIMLCausal()
        fit_by_stage(client, model, bags, "slides")
        report_answer(SLIDES, model, new)
        print(f"transform: {seconds(model.transform, bags):.1f} s; {model.settings_}")


def table_pass(options):
    """The bag table against the bare product of the same chunks with the centres, on one thread."""
    for blobs, n_bags in ((Blobs(), 100_000), (SLIDES, 40)):
        bags = collection(options.scratch, blobs, n_bags, seed=1)
        prototypes = fitted_of(dc.MIMLCausal(64, sample_instances=5_000).fit(bags[:20])).predictor.prototypes
        blocks, centres = view_of(bags).blocks()[:8], prototypes.in_users_units().T.astype(np.float32, "C")
        chunks = [block.read() for block in blocks]
        single = [chunk.astype(np.float32) for chunk in chunks]
        ours = bare = 0
        with threadpool_limits(1):
            for block, chunk, converted in zip(blocks, chunks, single, strict=True):
                ours += seconds(_table, prototypes, chunk, block.offsets, repeats=5)
                bare += seconds(np.matmul, converted, centres, repeats=5)
        print(
            f"{blobs.n_features} {blobs.dtype} features: {ours:.3f} s against {bare:.3f} s, {ours / bare:.2f}"
        )


def _table(prototypes, instances, offsets):
    return prototypes.maxima(Ragged.whole(instances, offsets))


def birdsong(options):
    """One fit, on a started cluster against threads."""
    bags = public_sets.read(options.data, "birdsong").to_zarr(options.scratch / "birds.zarr", overwrite=True)
    dc.MIMLCausal(8).fit(Blobs().write(None, 200, 0))
    on_threads = fit_by_stage(None, dc.MIMLCausal(), bags, "threads")
    with warm_cluster(2) as client:
        on_cluster = fit_by_stage(client, dc.MIMLCausal(), bags, "two workers")
    print(f"\nthe cluster takes {on_cluster / on_threads:.2f} times as long as threads")


def main():
    benchmarks = {each.__name__: each for each in (million, workers, slides, table_pass, birdsong)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--scratch", type=Path, required=True, help="keeps the collections, 9 GB in all")
    parser.add_argument("--data", type=Path, help="the folder of public sets, for birdsong")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    benchmarks[options.benchmark](options)


if __name__ == "__main__":
    main()
