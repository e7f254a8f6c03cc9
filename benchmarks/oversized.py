"""How soon, and in how much memory, a command settles a small file that stands for a huge one.

python -m benchmarks.oversized
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse

from data.make_samples import cell

# A small process of its own starts the command, or the peak would count this one's memory.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
ran = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"{seconds:.1f} s, {peak / 1000:.0f} MB, status {ran.returncode}: {ran.stderr[:150].strip()}")
"""


def many_cells(path):
    zeros = pa.array(np.zeros(3_000_000, np.int8))
    pq.write_table(pa.table({f"c{place}": zeros for place in range(100)}), path)


def many_lines(path):
    header = ",".join(f"c{place}" for place in range(100)) + "\n"
    rows = gzip.compress((",".join("0" * 100) + "\n").encode() * 100_000)
    path.write_bytes(gzip.compress(header.encode()) + rows * 60)


def stray_cell(path):
    book = openpyxl.Workbook()
    for row in [("a", "b"), *((number, number % 3) for number in range(30))]:
        book.active.append(row)
    book.active["AZ1048576"] = "x"
    book.save(path)


def sparse_neighbour(path):
    bags = cell([np.random.default_rng(size).normal(size=(size, 3)) for size in (2, 4, 5)])
    scipy.io.savemat(path, {"bags": bags, "graph": scipy.sparse.csc_array((10**7, 10**4))})


def declaring(*shape):
    def write(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("features", shape, "f4", chunks=True)

    return write


CASES = [
    ("crosscat", "300 million cells.parquet", many_cells),
    ("crosscat", "600 million cells.csv.gz", many_lines),
    ("crosscat", "a stray cell.xlsx", stray_cell),
    ("info", "bags beside a huge sparse matrix.mat", sparse_neighbour),
    ("info", "10 by 100 million.h5", declaring(10, 10**8)),
    ("info", "20 TB.h5", declaring(5 * 10**9, 1000)),
]


def main():
    with tempfile.TemporaryDirectory() as folder:
        for command, name, write in CASES:
            write(path := Path(folder, name))
            print(f"{name} ({path.stat().st_size:,} bytes): ", end="", flush=True)
            subprocess.run([sys.executable, "-c", MEASURE, sys.executable, "-m", "daskcaus", command, path])


if __name__ == "__main__":
    main()
