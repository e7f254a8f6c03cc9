"""Ingest of a sparse .h5ad file of single-cell counts, in time, peak memory and the size of the store.

python -m benchmarks.sparse_cells
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import daskcaus as dc

N_SAMPLES = 40
LAYOUTS = {"sorted": "by cell, samples in turn", "shuffled": "by cell, shuffled", "csc": "by gene"}


def counts(n_cells, n_genes, density):
    """Each cell has one count in each run of 1 / density genes."""
    rng, run = np.random.default_rng(0), round(1 / density)
    shape = (n_cells, n_genes // run)
    genes = rng.integers(run, size=shape, dtype=np.int32) + run * np.arange(shape[1], dtype=np.int32)
    values = rng.integers(1, 10, shape, dtype=np.int8).astype(np.float32)
    return sparse.csr_matrix(
        (values.ravel(), genes.ravel(), shape[1] * np.arange(n_cells + 1)), (n_cells, n_genes)
    )


def write_input(path, matrix, layout):
    samples = np.arange(matrix.shape[0]) * N_SAMPLES // matrix.shape[0]
    samples = np.random.default_rng(1).permutation(samples) if layout == "shuffled" else samples
    cells, genes = (pd.Index(list(map(str, range(n))), dtype=object) for n in matrix.shape)
    obs, var = pd.DataFrame({"sample": samples, "label": samples % 2}, cells), pd.DataFrame(index=genes)
    anndata.AnnData(matrix.tocsc() if layout == "csc" else matrix, obs, var).write_h5ad(path)


def ingest(path, store):
    """The time in seconds, and the peak memory in MB of this process, which is a fresh one. Linux only."""
    dc.read_bags  # noqa: B018  (imports are not timed)
    start = time.perf_counter()
    dc.read_bags(path, store=store)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--density", type=float, default=0.05)
    parser.add_argument("--layouts", nargs="+", default=list(LAYOUTS), choices=list(LAYOUTS))
    options = parser.parse_args()
    matrix = counts(options.cells, options.genes, options.density)
    print("| the matrix lies | file, MB | store, MB | ingest, s | ingest, MB |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path, store = Path(folder, "cells.h5ad"), Path(folder, "cells.zarr")
        for layout in options.layouts:
            write_input(path, matrix, layout)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak = pool.submit(ingest, path, store).result()
            stored = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
            sizes = f"{path.stat().st_size / 1e6:,.0f} | {stored / 1e6:,.0f}"
            print(f"| {LAYOUTS[layout]} | {sizes} | {seconds:.1f} | {peak:,.0f} |", flush=True)
            shutil.rmtree(store)


if __name__ == "__main__":
    main()
