"""The MIMLcaus paper's Tables 1, 3, 4, 5 and 7, and Musk1: ten shuffled folds, default settings.

python -m benchmarks.paper --data FOLDER --out FOLDER
python -m benchmarks.paper --data FOLDER --out FOLDER --only against_svm --sets musk/musk1 --repeats 10

The second command repeats the folds, each time with another seed, and sets the default beside the SVM.
Scores are kept in --out under a digest of the code, so a run resumes, but never from other code's results.
"""

import argparse
import hashlib
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import daskcaus as dc
from daskcaus.miml.evaluation import held_out, splits_of
from daskcaus.miml.model import fit_variants
from daskcaus.miml.outcomes.binary import BinaryOutcome

from . import paper_figures as printed
from . import public_sets
from .label_causes import against_truth, table_1

N_FOLDS = 10
# For each method, what the tables call each choice of `predictors`.
MODES = {"default": {"causes": "default", "all": "all"}, "paper": {"causes": "paper"}}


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
    return BinaryOutcome.scores(test.labels.to_numpy(float), margins, (margins > 0).astype(int))


def labels_gained(model, train, test):
    """Section 4.4: test bags whose nearest training bag has a label once its strongest cause is set to 1.

    Beside that is the count with no edit, and with the prototype that does best in hindsight. The last count
    sets the cause so high that it alone picks the neighbour.
    """
    seen, new = model.transform(train), model.transform(test)
    has, lacks = train.labels.to_numpy(), test.labels.to_numpy() == 0
    distances = cdist(new, seen, "sqeuclidean")
    counts = np.empty((seen.shape[1], has.shape[1]))
    for prototype, (theirs, own) in enumerate(zip(seen.T, new.T, strict=True)):
        edited = distances - (own[:, None] - theirs) ** 2 + (1 - theirs) ** 2
        counts[prototype] = np.sum(has[edited.argmin(axis=1)] * lacks, axis=0)
    causes = model.causes_.query("insertion_effect > 0").sort_values("insertion_effect")
    strongest = causes.groupby("label")["prototype"].last()
    labels = train.labels.columns.get_indexer(strongest.index)
    return {
        "gained": counts[strongest, labels].sum(),
        "gained unedited": np.sum(has[distances.argmin(axis=1)] * lacks),
        "gained at best": counts.max(axis=0).sum(),
        "gained unbounded": has[seen.argmax(axis=0)[strongest], labels] @ lacks.sum(axis=0)[labels],
    }


def run_fold(data, name, methods, seed, fold):
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    dask.config.set(num_workers=1)
    bags = public_sets.read(data, name)
    train, test = (bags[rows] for rows in splits_of(bags, N_FOLDS, seed)[fold])
    scores = {"pooled SVM": pooled_svm(train, test)}
    for method in methods:
        start = time.process_time()
        models = fit_variants(dc.MIMLCausal(method=method), train)
        cost = {"fit CPU s": time.process_time() - start}
        for predictors, mode in MODES[method].items():
            model = models[predictors]
            _, figures = held_out(model, test, test.labels.to_numpy(float))
            scores[mode] = figures | cost | labels_gained(model, train, test)
    return pd.DataFrame(scores).T.rename_axis("mode").assign(fold=fold)


def code_digest():
    """Changes with any source file of the package, and with the files that read and score the sets."""
    files = [*sorted(Path(dc.__file__).parent.rglob("*.py")), Path(__file__), Path(public_sets.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def mean_scores(options, names, methods, seed):
    """Indexed by set and mode."""
    means = {}
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for name in names:
            path = options.out / f"{Path(name).name}-{'-'.join(methods)}-{seed}.csv"
            if not path.exists():
                run = partial(run_fold, options.data, name, methods, seed)
                pd.concat(pool.map(run, range(N_FOLDS))).to_csv(path)
            means[name] = pd.read_csv(path).groupby("mode", sort=False).mean()
    return pd.concat(means)


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def beside(ours, figures):
    theirs = pd.DataFrame(figures).T.add_suffix(" (printed)")
    return ours.unstack(sort=False).dropna(axis=1, how="all").join(theirs, how="inner")


def multi_label(options):
    scores = mean_scores(options, public_sets.MULTI_LABEL, options.methods, options.first_seed)
    for name, rivals in printed.TABLE_3.items():
        theirs = pd.DataFrame(rivals, printed.METRICS).add_suffix(" (printed)").T
        show(f"Table 3, {name}", pd.concat([scores.loc[name, printed.METRICS], theirs]))
    show("CPU seconds of a fold's fit", scores["fit CPU s"].dropna().unstack(sort=False))
    show("Table 5, key instances", beside(scores["key_instance_accuracy"], printed.TABLE_5))
    show("Table 7, labels gained in a fold", beside(scores["gained"], printed.TABLE_7))
    show("Table 7, with other edits", scores.filter(like="gained").dropna())


def one_label(options):
    names = public_sets.newsgroups(options.data)
    accuracy = mean_scores(options, [*names, "musk/musk1"], options.methods, options.first_seed)["accuracy"]
    table = beside(accuracy, (pd.DataFrame(printed.TABLE_4, names).T / 100).to_dict())
    table.loc["mean"] = table.mean()
    show("Table 4, accuracy", table)
    show("Musk1, accuracy", accuracy["musk/musk1"])


def plain_accuracy(bags, y, splits, clusters_test_bags):
    """The paper's equation 3.1 and an SVM, with nothing from daskcaus and no selection."""
    instances = np.vstack(bags)
    starts = np.cumsum([0, *map(len, bags[:-1])])
    accuracies = []
    for train, test in splits:
        seen = instances if clusters_test_bags else np.vstack([bags[row] for row in train])
        clusters = KMeans(32, random_state=0).fit(seen)
        lengths = pd.Series(clusters.transform(seen).min(axis=1))
        # A cluster of one has no width.
        widths = lengths.groupby(clusters.labels_).mean().clip(lower=1e-2).to_numpy()
        table = np.maximum.reduceat(np.exp(-((clusters.transform(instances) / widths) ** 2)), starts)
        accuracies.append(SVC(C=3).fit(table[train], y[train]).score(table[test], y[test]))
    return np.mean(accuracies)


def leaks(options):
    """What the paper's prototypes give on the newsgroups, without a leak and with either of two."""
    rows = {}
    for name in public_sets.newsgroups(options.data):
        cells = loadmat(options.data / f"{name}.mat")["data"]
        labelled = [bag.astype(np.float32) for bag in cells[:, 0]]
        bags = [bag[:, :-1] for bag in labelled]
        y = np.array([label.item() for label in cells[:, 1]])
        splits = splits_of(public_sets.read(options.data, name), N_FOLDS, options.first_seed)
        rows[name] = {
            "no leak": plain_accuracy(bags, y, splits, False),
            "test bags clustered too": plain_accuracy(bags, y, splits, True),
            "instances' labels as a feature": plain_accuracy(labelled, y, splits, False),
        }
    show("The newsgroups, by a plain version of the paper's table", pd.DataFrame(rows).mean(axis=1))


def against_svm(options):
    """Accuracy for one label and average precision for many. The newsgroups count as one set."""
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    for name in options.sets:
        start = time.perf_counter()
        names = public_sets.newsgroups(options.data) if name == "newsgroups" else [name]
        metric = "average_precision" if name in public_sets.MULTI_LABEL else "accuracy"
        repeats = [mean_scores(options, names, ("default",), seed)[metric].unstack().mean() for seed in seeds]
        table = pd.DataFrame(repeats).assign(**{"all - SVM": lambda t: t["all"] - t["pooled SVM"]})
        title = f"{name}, {metric}, {len(seeds)} x {N_FOLDS} folds, {time.perf_counter() - start:.0f} s"
        show(title, table.agg(["mean", "std"]))


def system(options):
    for method in ("default", "unpruned", "paper"):
        tables = table_1(30, method)
        title = f"Table 1, {method}: the share of 30 draws; {against_truth(tables).sum().to_dict()}"
        show(title, tables.groupby("label").mean())


def main():
    tables = (system, multi_label, one_label)
    parts = {part.__name__: part for part in (*tables, against_svm, leaks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=[part.__name__ for part in tables])
    parser.add_argument("--methods", nargs="+", choices=MODES, default=list(MODES), help="for Tables 3 to 7")
    parser.add_argument("--processes", type=int, default=2)
    sets = ["musk/musk1", "newsgroups", *public_sets.MULTI_LABEL]
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets, help="for against_svm")
    parser.add_argument("--repeats", type=int, default=3, help="for against_svm")
    parser.add_argument("--first-seed", type=int, default=200, help="of the folds")
    options = parser.parse_args()
    options.out /= code_digest()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
