"""A sparse .h5ad file of single-cell counts: the time, memory and store of its ingest, and then a fit.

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

from .scale import timed

N_SAMPLES, N_TYPES = 40, 10
LAYOUTS = {"sorted": "by cell, samples in turn", "shuffled": "by cell, shuffled", "csc": "by gene"}


def cell_types(n_cells):
    """The first of ten types makes up about 2% of a sample's cells, or 10% if the sample has the label."""
    rng, labelled = np.random.default_rng(2), np.arange(n_cells) * N_SAMPLES // n_cells % 2
    return np.where(rng.random(n_cells) < 0.02 + 0.08 * labelled, 0, rng.integers(1, N_TYPES, n_cells))


def counts(n_cells, n_genes, density):
    """Each cell has one count in each run of 1 / density genes. Its type picks the gene in a tenth of
    them."""
    rng, run = np.random.default_rng(0), round(1 / density)
    shape = (n_cells, n_genes // run)
    genes = rng.integers(run, size=shape, dtype=np.int32)
    genes[np.arange(shape[1]) % N_TYPES == cell_types(n_cells)[:, None]] = 0
    genes += run * np.arange(shape[1], dtype=np.int32)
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


def fit(store, saved):
    figures, model = timed(store, "--save", saved), dc.load(saved)
    bags = dc.open_bags(store)
    is_first, kinds = (
        cell_types(bags.n_instances)[: bags[:4].n_instances] == 0,
        model.assign(bags[:4])["kind"],
    )
    named = kinds.isin(model.causes_["kind"]).to_numpy()
    print(f"fit: {figures}; {len(model.kinds_)} kinds")
    print(
        f"the causes hold {named[is_first].mean():.0%} of the causal type, "
        f"and {named[~is_first].mean():.0%} of the rest"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--density", type=float, default=0.05)
    parser.add_argument("--layouts", nargs="+", default=list(LAYOUTS), choices=list(LAYOUTS))
    parser.add_argument(
        "--fit", action="store_true", help="also fit the sorted layout, on two workers of 2 GB"
    )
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
            if layout == "sorted" and options.fit:
                fit(store, Path(folder, "model"))
            shutil.rmtree(store)


if __name__ == "__main__":
    main()
