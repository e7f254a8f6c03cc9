"""Ingest against the bare read of the same file by pyarrow (or h5py), in time and peak memory.

python -m benchmarks.ingest
python -m benchmarks.ingest --workers 1 2  # 2,000 .h5 files, on clusters of these sizes
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import daskcaus as dc

ROW_GROUP_VALUES = 8_000_000


class Case(NamedTuple):
    title: str
    file: str
    n_features: int = 64
    bag_size: int = 50


CASES = {
    "csv": Case("CSV", "rows.csv"),
    "parquet": Case("Parquet", "columns.parquet"),
    "list": Case("Parquet, one list column", "lists.parquet", 512, 1000),
    "wide": Case("Parquet, 1,024 columns", "columns.parquet", 1024, 1000),
    "small-bags": Case("Parquet, small bags", "columns.parquet", 32, 10),
    "shuffled": Case("Parquet, rows shuffled", "shuffled.parquet"),
    "h5": Case("folder of .h5", "slides", 512, 5000),
}


MANY_FILES = Case("folder of .h5", "slides", 512, 500)


def tables(case, n_rows):
    rng = np.random.default_rng(0)
    bags = np.arange(n_rows) // case.bag_size
    bags = rng.permutation(bags) if case.file.startswith("shuffled") else bags
    for part in np.array_split(bags, -(-n_rows * case.n_features // ROW_GROUP_VALUES)):
        ids = pa.array(np.char.add("bag", part.astype(str)))
        features = rng.standard_normal((case.n_features, len(ids)), np.float32)
        if case.file.startswith("lists"):
            yield pa.table(
                {
                    "bag": ids,
                    "embedding": pa.FixedSizeListArray.from_arrays(features.ravel(), case.n_features),
                }
            )
        else:
            yield pa.table({"bag": ids} | {f"f{i}": column for i, column in enumerate(features)})


def write_input(path, case, n_values):
    """Write the instances, and beside them a table of four labels."""
    rng = np.random.default_rng(1)
    n_bags = n_values // (case.bag_size * case.n_features)
    if path.suffix:
        parts = tables(case, n_bags * case.bag_size)
        first = next(parts)
        with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(
            path, first.schema
        ) as writer:
            writer.write_table(first)
            for part in parts:
                writer.write_table(part)
    else:
        path.mkdir()
        for bag in range(n_bags):
            with h5py.File(path / f"bag{bag}.h5", "w") as file:
                file["features"] = rng.standard_normal((case.bag_size, case.n_features), np.float32)
                file["coords"] = rng.integers(0, 50_000, (case.bag_size, 2))
    labels = pd.DataFrame(rng.integers(0, 2, (n_bags, 4)), columns=list("abcd"))
    labels.rename(index="bag{}".format).to_csv(path.with_name("labels.csv"), index_label="bag")


def bare_read(path):
    if path.suffix:
        return (pyarrow.csv.read_csv if path.suffix == ".csv" else pq.read_table)(path)
    arrays = []
    for slide in sorted(path.iterdir()):
        with h5py.File(slide) as file:
            arrays += [file["features"][:], file["coords"][:]]
    return arrays


def ingest(path):
    dc.read_bags(path, path.with_name("labels.csv"), store=path.with_name("bags.zarr"))


def measure(work, path, repeats):
    """The best time in seconds, and the peak memory in MB of this process, which is a fresh one."""
    dc.read_bags  # noqa: B018  (imports are not timed)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(path)
        seconds.append(time.perf_counter() - start)
        shutil.rmtree(path.with_name("bags.zarr"), ignore_errors=True)
    # Unlike ru_maxrss, this starts afresh in a new program. Linux only.
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return min(seconds), int(peak.split()[1]) / 1000


def in_fresh_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def compare(case, millions, repeats):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, case.file)
        write_input(path, case, millions * 10**6)
        size = sum(file.stat().st_size for file in ([path] if path.suffix else path.iterdir()))
        peer, peer_peak = in_fresh_process(bare_read, path, repeats)
        ours, peak = in_fresh_process(ingest, path, repeats)
    return [
        case.title,
        f"{case.bag_size:,} x {case.n_features:,}",
        f"{size / 1e6:,.0f}",
        f"{peer:.2f}",
        f"{ours:.2f}",
        f"{ours / peer:.1f}",
        f"{peer_peak:,.0f}",
        f"{peak:,.0f}",
    ]


def on_workers(counts, repeats):
    """Each cluster is started anew for each repeat, and in turn, so that all meet the same machine."""
    seconds = {count: [] for count in counts}
    manifests = set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, MANY_FILES.file)
        write_input(path, MANY_FILES, 2000 * MANY_FILES.bag_size * MANY_FILES.n_features)
        os.sync()
        store = path.with_name("bags.zarr")
        for count in counts * repeats:
            with dc.connect(workers=count, memory_limit="2GB"):
                ingest(path)  # Workers import what they need, and the files come into the cache.
                shutil.rmtree(store)
                start, busy = time.perf_counter(), time.process_time()
                ingest(path)
                seconds[count].append((time.perf_counter() - start, time.process_time() - busy))
            manifests.add((store / "zarr.json").read_bytes())
            shutil.rmtree(store)
    print("| workers | best, s | the client's CPU, s | times the first | every run, s |")
    print("|---" * 5 + "|")
    for count, runs in seconds.items():
        best, busy = min(runs)
        every = ", ".join(f"{wall:.1f}" for wall, _ in runs)
        print(f"| {count} | {best:.2f} | {busy:.2f} | {min(seconds[counts[0]])[0] / best:.2f} | {every} |")
    print(f"Different stores: {len(manifests)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[64], help="of feature values in a file")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument(
        "--workers", type=int, nargs="+", help="time 2,000 .h5 files on clusters of these sizes"
    )
    options = parser.parse_args()
    if options.workers:
        on_workers(options.workers, options.repeats)
        return
    print("| input | a bag | file, MB | bare read, s | ingest, s | ratio | bare read, MB | ingest, MB |")
    print("|---" * 8 + "|")
    for name in options.cases:
        for millions in options.millions:
            print("|", " | ".join(compare(CASES[name], millions, options.repeats)), "|", flush=True)


if __name__ == "__main__":
    main()
