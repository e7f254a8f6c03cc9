"""hyppo's and lingam's side of `benchmarks.independence`. It runs under a Python that has them."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def ask(python, job, tables, **settings):
    """For each table, the peer's answer and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "tables.npy"), np.array(tables))
        subprocess.run([python, "-Wignore", __file__, job, folder, json.dumps(settings)], check=True)
        return json.loads(Path(folder, "answer.json").read_text())


def hsic(table, n_permutations):
    from hyppo.independence import Hsic

    return float(Hsic().test(table[:, :1], table[:, 1:], reps=n_permutations, auto=False, random_state=0)[1])


def resit(table, regressor):
    import lingam
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
    from sklearn.svm import SVR

    regressors = {
        "forest": RandomForestRegressor(max_depth=4, random_state=0),
        "boosting": GradientBoostingRegressor(random_state=0),
        "svr": SVR(),
    }
    return (lingam.RESIT(regressors[regressor]).fit(table).adjacency_matrix_.T != 0).tolist()


if __name__ == "__main__":
    job, folder, answers = {"hsic": hsic, "resit": resit}[sys.argv[1]], Path(sys.argv[2]), []
    tables, settings = np.load(folder / "tables.npy"), json.loads(sys.argv[3])
    job(tables[0][:40, :2], **settings)  # Imports and compilation are not timed.
    for table in tables:
        began = time.perf_counter()
        answers.append((job(table, **settings), time.perf_counter() - began))
    (folder / "answer.json").write_text(json.dumps(answers))
