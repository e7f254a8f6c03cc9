"""The MIMLcaus paper's Tables 1, 3, 4, 5 and 7, and Musk1: ten shuffled folds, default settings.

python -m benchmarks.paper --data FOLDER --out FOLDER

Each set's scores are kept in --out, and a set that is already there is not run again.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import daskcaus as dc
from daskcaus.miml.estimator import fit_variants
from daskcaus.miml.evaluation import held_out, splits_of
from daskcaus.miml.metrics import all_scores

from . import paper_figures as printed
from . import public_sets
from .label_causes import against_truth, table_1

N_FOLDS = 10


def pooled_svm(train, test):
    """One RBF machine a label, on each feature's mean, least and greatest value in the bag."""
    seen, new = (
        np.array(
            [np.hstack([f(bags[i], axis=0) for f in (np.mean, np.min, np.max)]) for i in range(len(bags))]
        )
        for bags in (train, test)
    )
    scaler = StandardScaler().fit(seen)
    margins = [
        SVC(C=10).fit(scaler.transform(seen), label).decision_function(scaler.transform(new))
        if label.nunique() > 1
        else np.full(len(new), 20.0 * label.iloc[0] - 10)
        for _, label in train.labels.items()
    ]
    margins = np.column_stack(margins)
    return all_scores(test.labels.to_numpy(float), margins, (margins > 0).astype(int))


def labels_gained(model, train, test):
    """Section 4.4: test bags whose nearest training bag has a label once its strongest cause is set to 1."""
    neighbours, table = NearestNeighbors(n_neighbors=1).fit(model.transform(train)), model.transform(test)
    strongest = model.causes_.query("insertion_effect > 0").sort_values("insertion_effect")
    gained = 0
    for label, prototype in strongest.groupby("label")["prototype"].last().items():
        edited = table[test.labels[label].to_numpy() == 0]
        edited[:, prototype] = 1
        if len(edited):
            gained += train.labels[label].to_numpy()[neighbours.kneighbors(edited)[1]].sum()
    return gained


def run_fold(data, name, fold):
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    dask.config.set(num_workers=1)
    bags = public_sets.read(data, name)
    train, test = (bags[rows] for rows in splits_of(bags, N_FOLDS, 0)[fold])
    scores = {"pooled SVM": pooled_svm(train, test)}
    for method, modes in {
        "default": {"causes": "default", "all": "all"},
        "paper": {"causes": "paper"},
    }.items():
        models = fit_variants(dc.MIMLCausal(method=method), train)
        for predictors, mode in modes.items():
            model = models[predictors]
            scores[mode] = held_out(model, test)[2] | {"gained": labels_gained(model, train, test)}
    return pd.DataFrame(scores).T.rename_axis("mode").assign(fold=fold)


def mean_scores(options, names):
    """Indexed by set and mode."""
    means = {}
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for name in names:
            path = options.out / f"{Path(name).name}.csv"
            if not path.exists():
                pd.concat(pool.map(partial(run_fold, options.data, name), range(N_FOLDS))).to_csv(path)
            means[name] = pd.read_csv(path).groupby("mode", sort=False).mean()
    return pd.concat(means)


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def beside(ours, figures):
    theirs = pd.DataFrame(figures).T.add_suffix(" (printed)")
    return ours.unstack(sort=False).dropna(axis=1, how="all").join(theirs, how="inner")


def multi_label(options):
    scores = mean_scores(options, public_sets.MULTI_LABEL)
    for name, rivals in printed.TABLE_3.items():
        theirs = pd.DataFrame(rivals, printed.METRICS).add_suffix(" (printed)").T
        show(f"Table 3, {name}", pd.concat([scores.loc[name, printed.METRICS], theirs]))
    show("Table 5, key instances", beside(scores["key_instance_accuracy"], printed.TABLE_5))
    show("Table 7, labels gained in a fold", beside(scores["gained"], printed.TABLE_7))


def one_label(options):
    names = public_sets.newsgroups(options.data)
    accuracy = mean_scores(options, [*names, "musk/musk1"])["accuracy"]
    table = beside(accuracy, (pd.DataFrame(printed.TABLE_4, names).T / 100).to_dict())
    table.loc["mean"] = table.mean()
    show("Table 4, accuracy", table)
    show("Musk1, accuracy", accuracy["musk/musk1"])


def system(options):
    for method in ("default", "unpruned", "paper"):
        tables = table_1(30, method)
        title = f"Table 1, {method}: the share of 30 draws; {against_truth(tables).sum().to_dict()}"
        show(title, tables.groupby("label").mean())


def main():
    parts = {part.__name__: part for part in (system, multi_label, one_label)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in [options.only] if options.only else parts:
        parts[name](options)


if __name__ == "__main__":
    main()
