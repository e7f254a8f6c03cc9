"""Time and memory of writing, opening and reading stored bags, against plain Zarr on the same rows.

python -m benchmarks.store --shape million
"""

import argparse
import pickle
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

import daskcaus as dc
from daskcaus.bags import view_of

# bags, instances per bag, features, type
SHAPES = {"million": (1_000_000, 10, 32, np.float32), "slides": (300, 10_000, 1024, np.float16)}


@contextmanager
def timed(step):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{step:48} {wall:7.3f} s  {cpu:7.3f} s of CPU  peak so far {peak:5.0f} MB", flush=True)


def compare_reads(bags, path, n_blocks=10):
    """The first blocks by our reader, by Zarr's from the same store, and by Zarr's with its defaults."""
    blocks = view_of(bags).blocks()[:n_blocks]
    stops = np.cumsum([block.offsets[-1] for block in blocks]).tolist()
    spans = [slice(*span) for span in zip([0, *stops], stops, strict=False)]
    same = zarr.open_group(path, mode="r")["instances"]
    default = zarr.create_array(
        path.with_name("default.zarr"),
        shape=(stops[-1], bags.n_features),
        chunks=(stops[0], bags.n_features),
        dtype=same.dtype,
    )
    for block, span in zip(blocks, spans, strict=True):
        default[span] = block.read()
    print(f"Zarr's default compression keeps {default.nbytes_stored() / default.nbytes:.0%} of the bytes")
    with timed(f"read {len(blocks)} blocks"):
        for block in blocks:
            block.read()
    for name, array in [("the same store", same), ("a default, compressed array", default)]:
        with timed(f"  zarr, from {name}"):
            for span in spans:
                array[span]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="million")
    n_bags, size, n_features, dtype = SHAPES[parser.parse_args().shape]
    rng = np.random.default_rng(0)
    # A pool that is used again and again, so that drawing numbers is not timed.
    pool = rng.standard_normal((max(1, 2**23 // (size * n_features)), size, n_features), np.float32).astype(
        dtype
    )
    labels = pd.DataFrame(rng.integers(2, size=(n_bags, 8), dtype=np.int8))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bags.zarr"
        with timed("from_iterable, a bag at a time"):
            dc.Bags.from_iterable((pool[i % len(pool)] for i in range(n_bags)), path, labels=labels)
        with timed("open_bags"):
            bags = dc.open_bags(path)
        with timed("ids and labels"):
            assert bags.labels.shape == labels.shape
        shuffled = bags[rng.permutation(n_bags)[: n_bags * 9 // 10]]
        for name, collection in [("all bags", bags), ("a shuffled 90%", shuffled)]:
            with timed(f"cut {name} into blocks"):
                sent = [pickle.dumps(block) for block in view_of(collection).blocks()]
            with timed(f"read them ({len(sent)} blocks, {sum(map(len, sent)) / 1e6:.1f} MB of tasks)"):
                for block in sent:
                    pickle.loads(block).read()
        compare_reads(bags, path)


if __name__ == "__main__":
    main()
