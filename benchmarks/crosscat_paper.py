"""The CrossCat paper's figures, and large tables.

python -m benchmarks.crosscat_paper scores sweeps curves animals dha satellites noise --data FOLDER
python -m benchmarks.crosscat_paper large mixed
"""

import argparse
import itertools
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import daskcaus as dc
from daskcaus.crosscat.estimator import grouping_of
from daskcaus.crosscat.run.chains import Chain, Countdown, advance
from daskcaus.crosscat.sampler.moves import Sampler
from daskcaus.crosscat.sampler.state import State
from daskcaus.crosscat.sampler.sweep import Problem

from .stages import by_stage, seconds

planted_table = dc.datasets.planted_table


def _true_score(model, planted):
    """The mean log score of the planted partitions, with hyperparameters drawn given them."""
    problem, rng = Problem.of(grouping_of(model).posterior.table), np.random.default_rng(0)
    clusters = np.array([pd.factorize(each)[0] for _, each in planted.clusters.items()], np.uint8)
    views = planted.views[model.coassignment_.index].to_numpy(np.int64, copy=True)
    state = State(views, clusters, np.ones(len(clusters)), 1.0, problem.priors.location.copy())
    sampler = Sampler(problem.table, problem.priors)
    return np.mean([sampler.move_hypers(state, rng) for _ in range(40)][20:])


def scores(options):
    """Figure 1, left: one chain of 200 sweeps against the truth."""
    rows = []
    for size, n_views in itertools.product((32, 128, 512), (1, 2, 4, 8)):
        planted = planted_table(size, size, n_views, 8, types="binary")
        model = dc.CrossCat(1, 200)
        spent = seconds(model.fit, planted.table)
        inferred, true = model.log_scores_.iloc[-50:, 0].mean(), _true_score(model, planted)
        rows.append((size, n_views, true, inferred, inferred / true, spent))
    print(pd.DataFrame(rows, columns=["size", "views", "true", "inferred", "ratio", "seconds"]).round(3))


def sweeps(options):
    for shape in [(512, 512), (1024, 512), (2048, 512), (512, 1024), (512, 2048)]:
        model = dc.CrossCat(1, 20).fit(planted_table(*shape, 4, 8, types="binary").table)
        problem, fitted = Problem.of(grouping_of(model).posterior.table), grouping_of(model).posterior
        spent = seconds(advance, problem, fitted.plan, fitted.chains[0], 120, np.inf, Countdown())
        print(f"{shape}: {10 * spent:.1f} ms a sweep")


def curves(options):
    """Figure 1, right: accuracy on five classes, each a 10-dimensional Bernoulli distribution."""
    rows = []
    for seed, n_rows in itertools.product(range(10), (10, 20, 50, 100, 200, 500)):
        rng = np.random.default_rng(seed)
        rates, classes = rng.beta(0.5, 0.5, (5, 10)), np.arange(n_rows + 1000) % 5
        cells = (rng.random((len(classes), 10)) < rates[classes]).astype(int)
        table = pd.DataFrame(cells).add_prefix("x").assign(kind=np.array(list("abcde"))[classes])
        seen, new = table[:n_rows], table[n_rows:]
        types = {name: [0, 1] for name in table} | {"kind": list("abcde")}
        chances = dc.CrossCat(8, 100, column_types=types).fit(seen).predict_proba("kind", new)
        row = {"rows": n_rows, "CrossCat": np.mean(chances.idxmax(axis=1) == new["kind"])}
        for kernel in ("linear", "rbf"):
            svm = OneVsRestClassifier(SVC(kernel=kernel)).fit(cells[:n_rows], seen["kind"])
            row[f"{kernel} SVM"] = svm.score(cells[n_rows:], new["kind"])
        best = (cells @ np.log(rates.T) + (1 - cells) @ np.log1p(-rates.T)).argmax(axis=1)
        rows.append(row | {"true model": np.mean((best == classes)[n_rows:])})
    print(pd.DataFrame(rows).groupby("rows").mean().round(3))


def _show_groups(model, path):
    spent = seconds(model.fit, path)
    print(f"{spent:.1f} s, converged: {model.converged_}, {model.diagnostics_.round(2).to_dict()}")
    print(model.columns_["status"].value_counts().to_dict())
    for number, group in enumerate(model.consensus_groups()):
        print(f"{len(group)} columns, {model.row_clusters_[number].nunique()} categories: {', '.join(group)}")


def animals(options):
    """Figure 2: the last state of each of 50 chains."""
    _show_groups(dc.CrossCat(50, n_samples=50), options.data / "animals/animals_22x106.csv")


def dha(options):
    _show_groups(dc.CrossCat(), options.data / "dha/dha.csv")


def satellites(options):
    _show_groups(dc.CrossCat(), options.data / "satellites/satellites.csv")


def _best_matches(planted, clusterings):
    return [
        round(max(adjusted_rand_score(truth, each) for each in clusterings), 2)
        for _, truth in planted.clusters.items()
    ]


def noise(options):
    """Three views among 50 noise and 50 constant columns, beside the same sampler held to one view."""
    for seed in range(4):
        planted = planted_table(missing=0.2, n_noise=50, n_constant=50, random_state=seed)
        model, views = dc.CrossCat().fit(planted.table), planted.views
        group = model.columns_["group"].astype(float)
        real = np.triu_indices((views >= 0).sum(), 1)
        found, true = (np.equal.outer(*[each[views >= 0].to_numpy()] * 2)[real] for each in (group, views))
        fitted = grouping_of(model).posterior
        one_view = Problem.of(fitted.table, together=[range(fitted.table.n_columns)])
        plan = replace(fitted.plan, init="together")
        mixture = advance(one_view, plan, Chain(0), 200, np.inf, Countdown()).state.clusters
        print(
            f"pairs right {np.mean(found == true):.3f}, added columns grouped {group[views < 0].count()}; "
            f"row clusters' adjusted Rand index {_best_matches(planted, model.row_clusters_.T.to_numpy())}; "
            f"one view {_best_matches(planted, mixture)} with {mixture.max() + 1} clusters"
        )


def _from_a_file(planted, options):
    """From a CSV file to the groups, on two workers."""
    with tempfile.TemporaryDirectory() as folder, dc.connect(workers=2) as client:
        planted.table.to_csv(path := Path(folder, "table.csv"), index=False)
        with by_stage(client) as stages:
            model = dc.CrossCat(n_iter=options.sweeps or "auto").fit(path)
            right = sorted(map(sorted, model.consensus_groups())) == sorted(map(sorted, planted.groups))
    print(f"{stages.table().loc['total'].to_dict()}, {model.diagnostics_.round(2).to_dict()}")
    print(f"converged: {model.converged_}, groups right: {right}", flush=True)


def large(options):
    _from_a_file(planted_table(20_000, 150, 5, 8), options)


def mixed(options):
    types = ["continuous", "binary", "categorical", "count"]
    _from_a_file(planted_table(50_000, 80, 5, 8, types=types, missing=0.1), options)


def main():
    benchmarks = (scores, sweeps, curves, animals, dha, satellites, noise, large, mixed)
    parts = {each.__name__: each for each in benchmarks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of public sets")
    parser.add_argument("--sweeps", type=int, help="for large and mixed, in place of the stopping rule")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    began = time.perf_counter()
    dc.CrossCat(1, 1).fit(planted_table(10, 3).table)
    print(f"Importing and compiling, or loading compiled kernels: {time.perf_counter() - began:.1f} s")
    for name in options.parts:
        print(f"\n{name}", flush=True)
        parts[name](options)


if __name__ == "__main__":
    main()
