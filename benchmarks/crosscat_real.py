"""CrossCat's default answers on real tables, beside plain baselines. Times are CPU seconds, on one thread."""

import argparse
import os
import time
import warnings
from itertools import combinations
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskcaus as dc
from benchmarks.crosscat_impute import TABLES


def read(options, name):
    return dc.read_table(options.data / TABLES[name])


def timed_fit(table, seed, **settings):
    began = time.process_time()
    model = dc.CrossCat(random_state=seed, **settings).fit(table)
    return model, f"{model.n_iter_[0]} sweeps, {time.process_time() - began:.0f} s"


def titanic(options):
    """Women's survival by class: given just those two cells, and as the mean over the women's own rows."""
    table = read(options, "titanic")
    women, asked = table[table["Sex"] == "female"], pd.DataFrame({"Sex": "female", "Pclass": [1, 2, 3]})
    print("counted", women.groupby("Pclass")["Survived"].mean().round(2).tolist())
    for seed in options.seeds:
        model, cost = timed_fit(table, seed)
        given = model.predict_proba("Survived", asked)[1].round(2).tolist()
        own = model.predict_proba("Survived")[1].groupby(women["Pclass"]).mean().round(2).tolist()
        print(f"{cost}: given {given}, own rows {own}", flush=True)


def credit(options):
    """The ROC area for Status in a held-out quarter of the rows."""
    table = read(options, "credit").iloc[:, 1:]
    inputs, is_bad = pd.get_dummies(table.drop(columns="Status"), dtype=float), table["Status"] == "bad"
    for seed in options.seeds:
        train, test = train_test_split(table.index, random_state=seed)
        (model, cost), x = timed_fit(table.loc[train], seed), inputs.fillna(inputs.loc[train].median())
        logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(x.loc[train], is_bad[train])
        scores = (
            model.predict_proba("Status", table.loc[test])["bad"],
            logistic.decision_function(x.loc[test]),
        )
        print("{}: {:.3f}, logistic {:.3f}".format(cost, *(roc_auc_score(is_bad[test], s) for s in scores)))


def blanks(options):
    """The ROC area for death in hospital, from nothing but which other cells are blank."""
    table = read(options, "support2")
    is_blank, died = table.isna().loc[:, table.isna().any()], table["hospdead"]
    stripped = pd.DataFrame(np.where(is_blank, np.nan, 1.0), columns=is_blank.columns).assign(died=died)
    for seed in options.seeds:
        train, test = train_test_split(table.index, random_state=seed)
        model, cost = timed_fit(stripped.loc[train], seed, informative_blanks=True)
        boosting = HistGradientBoostingClassifier(random_state=0).fit(is_blank.loc[train], died[train])
        scores = (
            model.predict_proba("died", stripped.loc[test])[1],
            boosting.decision_function(is_blank.loc[test]),
        )
        print("{}: {:.3f}, boosting {:.3f}".format(cost, *(roc_auc_score(died[test], s) for s in scores)))


def group_labels(model):
    groups = model.columns_.query("status != 'set aside'")["group"].astype(float)
    return groups.fillna(pd.Series(-1.0 - np.arange(len(groups)), groups.index))


def moved_columns(one, two):
    """Those whose two groups don't each hold most of the other."""
    shared, left, right = (one.groupby(keys).transform("size") for keys in ([one, two], one, two))
    return set(one.index[2 * shared <= np.maximum(left, right)])


def groups(options):
    """Each two seeds' groups, and whether the first one's warning names the columns that differ."""
    for name in options.tables:
        fits = [timed_fit(read(options, name), seed) for seed in options.seeds]
        labels = [group_labels(model) for model, _ in fits]
        print(name, [f"{cost}, {'settled' if model.settled_ else 'warns'}" for model, cost in fits])
        for first, second in combinations(range(len(fits)), 2):
            moved = moved_columns(labels[first], labels[second])
            named = set(fits[first][0].columns_.query("not steady").index)
            index = adjusted_rand_score(labels[first], labels[second])
            print(
                f"  index {index:.2f}: {len(moved)} differ, {len(named)} named, {len(moved & named)} both",
                flush=True,
            )
        if name == "bfi":
            items = [scale + str(number) for scale in "ACENO" for number in range(1, 6)]
            indices = [adjusted_rand_score([item[0] for item in items], each[items]) for each in labels]
            information = fits[0][0].mutual_information("E2", "N4")
            print(f"  against the scales {np.round(indices, 2)}; information of E2 and N4 {information:.3f}")


def errors(options):
    """How many of 19 planted errors are among the top 20 surprises. Each moves a number by 3 deviations."""
    clean = read(options, "auto").iloc[:, 1:]
    for seed in options.seeds:
        rng, table, planted = np.random.default_rng(seed), clean.copy(), set()
        for row in rng.choice(len(table), 19, replace=False):
            name = str(rng.choice(["mpg", "displacement", "horsepower", "weight"]))
            step = round(3 * clean[name].std())
            table.loc[row, name] += step if clean[name][row] - step < clean[name].min() else -step
            planted.add((row, name))
        found = timed_fit(table, seed)[0].surprises(top=20)
        print(len(planted & set(zip(found["row"], found["column"], strict=True))), flush=True)


def run(description, functions, seeds, tables):
    """Run the functions that the command line names, on one thread. `seeds` and `tables` are defaults."""
    parts = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=os.environ.get("DASKCAUS_DATA"))
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=tables)
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    dask.config.set(scheduler="synchronous")
    dc.CrossCat(1, 1).fit(np.eye(3))
    for name in options.parts:
        print(f"\n{name}", flush=True)
        parts[name](options)


if __name__ == "__main__":
    run(__doc__, (titanic, credit, blanks, groups, errors), [41, 42, 43], list(TABLES))
