"""Hide a tenth of the cells of public tables, and compare imputation with Lace's and nearest neighbours'.

Lace samples for as long as our default fit took. Errors in numbers are in standard deviations of the column.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

import daskcaus as dc
from benchmarks.crosscat_lace import ask_lace

TABLES = {
    "satellites": "satellites/satellites.csv",
    "dha": "dha/dha.csv",
    "animals": "animals/animals_50x85.csv",
}
LACE_LEVELS = 256


def prepare(path, seed):
    """The table without its names, and the same with cells hidden. Columns of 0 and 1 become words.

    A level's last cell is never hidden, and columns with more levels than Lace allows are left out.
    """
    truth = dc.read_table(path).iloc[:, 1:]
    truth = truth.apply(lambda cells: "v" + cells.astype(str) if cells.nunique() == 2 else cells)
    truth = truth[
        [name for name, cells in truth.items() if is_number(cells) or cells.nunique() < LACE_LEVELS]
    ]
    truth = truth.apply(lambda cells: cells.astype(float) if is_number(cells) else cells)
    table = truth.mask(np.random.default_rng(seed).random(truth.shape) < 0.1)
    for name in (name for name in truth if not is_number(truth[name])):
        table[name] = table[name].where(truth[name].isin(table[name].dropna()), truth[name])
    return table, truth


def is_number(cells):
    return cells.dtype.kind in "if"


def errors(guesses, table, truth):
    hidden = table.isna() & truth.notna()
    gaps, wrong = [], []
    for name, cells in truth.items():
        guessed, true = np.asarray(guesses[name]), cells[hidden[name]].to_numpy()
        if is_number(cells):
            gaps += list((guessed.astype(float) - true) / cells.std())
        else:
            wrong += list(guessed != true)
    result = (
        {"mean absolute": np.abs(gaps).mean(), "root mean square": np.sqrt(np.square(gaps).mean())}
        if gaps
        else {}
    )
    return result | ({"wrong levels": np.mean(wrong)} if wrong else {})


def ours(table, truth, seed, n_iter):
    began = time.perf_counter()
    model = dc.CrossCat(n_iter=n_iter, random_state=seed).fit(table)
    spent, hidden = time.perf_counter() - began, table.isna() & truth.notna()
    filled, densities, covered = model.impute(), [], []
    for name in table:
        rows = hidden[name]
        # One hidden cell is put back at a time, and its row is asked about as a new one.
        densities += list(
            model.logpdf(table[rows].assign(**{name: truth[name][rows]})) - model.logpdf(table[rows])
        )
        if is_number(truth[name]):
            ends = model.predict_interval(name)[rows]
            covered += list(truth[name][rows].between(ends.lower, ends.upper))
    figures = errors({name: filled[name][hidden[name]] for name in table}, table, truth)
    return figures | {
        "log density": np.mean(densities),
        "coverage": np.mean(covered or np.nan),
        "seconds": spent,
    }


def lace(python, table, truth, seed, seconds):
    answer = ask_lace(python, "impute", {"table": table, "truth": truth}, seed=seed, seconds=seconds)
    densities = [
        np.concatenate([each[way] for each in answer.values()]).mean() for way in ("as_new_row", "in_own_row")
    ]
    figures = errors({name: each["guess"] for name, each in answer.items()}, table, truth)
    return figures | {"log density": max(densities), "seconds": seconds}


def neighbours(table, truth):
    """KNNImputer's defaults, on standardised numbers and one 0/1 column per level."""
    parts = {
        name: ((cells - cells.mean()) / cells.std()).to_frame()
        if is_number(cells)
        else pd.get_dummies(cells, dtype=float).mask(cells.isna(), axis=0)
        for name, cells in table.items()
    }
    filled = KNNImputer().fit_transform(np.hstack(list(parts.values())))
    blocks, guesses = np.split(filled, np.cumsum([part.shape[1] for part in parts.values()])[:-1], axis=1), {}
    for (name, cells), block in zip(table.items(), blocks, strict=True):
        block = block[cells.isna() & truth[name].notna()]
        guesses[name] = (
            block[:, 0] * cells.std() + cells.mean()
            if is_number(cells)
            else parts[name].columns[block.argmax(axis=1)]
        )
    return errors(guesses, table, truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("DASKCAUS_DATA"))
    parser.add_argument("--lace", metavar="PYTHON", help="a Python that has pylace")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--sweeps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    dc.CrossCat(1, 1).fit(np.eye(3))
    for name in options.tables:
        table, truth = prepare(options.data / TABLES[name], options.seed)
        results = {"daskcaus": ours(table, truth, options.seed, options.sweeps or "auto")}
        if options.lace:
            results["Lace"] = lace(options.lace, table, truth, options.seed, results["daskcaus"]["seconds"])
        results["KNNImputer"] = neighbours(table, truth)
        print(f"{name}\n{pd.DataFrame(results).T.round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
