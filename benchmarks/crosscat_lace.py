"""Lace's side of the CrossCat benchmarks. It runs under a Python that has pylace, and needs no daskcaus.

`ask_lace` starts this file there, with a folder that holds the question and receives the answer.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

N_CHAINS = 8


def ask_lace(python, job, tables, **settings):
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_parquet(Path(folder, f"{name}.parquet"))
        subprocess.run([python, __file__, job, folder, json.dumps(settings)], check=True)
        return json.loads(Path(folder, "answer.json").read_text())


def _engine(table, seed):
    import lace

    table = table.set_axis(pd.Index([str(row) for row in range(len(table))], name="ID"))
    return lace.Engine.from_df(table, n_states=N_CHAINS, rng_seed=seed)


def race(folder, seed, seconds, truth, goal):
    """The seconds spent and each chain's views, after every few sweeps, until the goal or the limit."""
    table, history = pd.read_parquet(folder / "table.parquet"), []
    began = time.perf_counter()
    engine = _engine(table, seed)
    spent = time.perf_counter() - began
    while spent < seconds and (not history or history[-1][1] < goal):
        began = time.perf_counter()
        engine.update(2, transitions="sams", quiet=True)
        spent += time.perf_counter() - began
        scores = [adjusted_rand(truth, engine.column_assignment(chain)) for chain in range(N_CHAINS)]
        history.append((spent, float(np.mean(scores))))
    return history


def adjusted_rand(one, two):
    """As scikit-learn's, which Lace's environment lacks."""
    pairs = np.triu_indices(len(one), 1)
    a, b = (np.equal.outer(each, each)[pairs] for each in (one, two))
    chance = a.mean() * b.mean()
    return ((a & b).mean() - chance) / ((a.mean() + b.mean()) / 2 - chance)


def impute(folder, seed, seconds):
    """Lace's guesses for each column's hidden cells."""
    table, hidden = (pd.read_parquet(folder / f"{name}.parquet") for name in ("table", "hidden"))
    began = time.perf_counter()
    engine = _engine(table, seed)
    while time.perf_counter() - began < seconds:
        engine.update(5, transitions="sams", quiet=True)
    return {
        name: engine.impute(name, rows=np.flatnonzero(rows).tolist(), with_uncertainty=False)[name].to_list()
        for name, rows in hidden.items()
    }


if __name__ == "__main__":
    job, folder = {"race": race, "impute": impute}[sys.argv[1]], Path(sys.argv[2])
    (folder / "answer.json").write_text(json.dumps(job(folder, **json.loads(sys.argv[3]))))
