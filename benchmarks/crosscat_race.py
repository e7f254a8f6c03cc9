"""Seconds until eight chains' mean adjusted Rand index against the planted views is 0.95, beside Lace's.

Both clocks run from a DataFrame in memory, on two threads. Our kernels are compiled first.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score

import daskcaus as dc
from benchmarks.crosscat_lace import N_CHAINS, ask_lace
from daskcaus.datasets import planted_table

GOAL = 0.95
TABLES = {
    "512x512": {"n_rows": 512, "n_columns": 512, "n_views": 4, "n_clusters": 8, "types": "binary"},
    "4273x74": {"n_rows": 4273, "n_columns": 74, "n_views": 5, "n_clusters": 8, "missing": 0.1},
    "100000x20": {
        "n_rows": 100_000,
        "n_columns": 20,
        "n_views": 3,
        "n_clusters": 6,
        "types": ["binary", "continuous"],
    },
}


def chain_scores(model, planted):
    last = model.samples_[-model.n_chains :]
    return np.array(
        [adjusted_rand_score(planted.views[each.column_views.index], each.column_views) for each in last]
    )


def our_time(planted, seed):
    """The time of the shortest whole `fit`, of 1, 2, 4, ... sweeps, that reaches the goal."""
    for n_iter in 2 ** np.arange(9):
        began = time.perf_counter()
        model = dc.CrossCat(N_CHAINS, n_iter, random_state=seed).fit(planted.table)
        spent, score = time.perf_counter() - began, chain_scores(model, planted).mean()
        if score >= GOAL:
            break
    return spent, score


def lace_time(python, planted, seed, seconds):
    # Lace takes integer columns for categories, as it should the binary ones.
    settings = {"seed": seed, "seconds": seconds, "truth": planted.views.tolist(), "goal": GOAL}
    return ask_lace(python, "race", {"table": planted.table}, **settings)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lace", metavar="PYTHON", help="a Python that has pylace")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(60, 66))
    parser.add_argument("--limit", type=float, default=60, help="seconds that Lace is given")
    parser.add_argument(
        "--starts", type=int, metavar="SWEEPS", help="instead, count the right chains from each start"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    began = time.perf_counter()
    dc.CrossCat(1, 1).fit(planted_table(10, 3).table)
    print(f"Importing and compiling, or loading compiled kernels: {time.perf_counter() - began:.1f} s")
    for name in options.tables:
        for seed in options.seeds:
            planted = planted_table(**TABLES[name], random_state=seed)
            if options.starts:
                for init in ("together", "apart"):
                    model = dc.CrossCat(N_CHAINS, options.starts, random_state=seed, init=init).fit(
                        planted.table
                    )
                    print(
                        f"{name} seed {seed} from {init}: {chain_scores(model, planted).round(3)}", flush=True
                    )
                continue
            spent, score = our_time(planted, seed)
            line = f"{name} seed {seed}: {score:.2f} in {spent:.2f} s"
            if options.lace:
                theirs, their_score = lace_time(options.lace, planted, seed, options.limit)
                line += f"; Lace {their_score:.2f} in {theirs:.2f} s; ratio {spent / theirs:.3f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
