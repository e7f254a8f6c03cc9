"""How often `label_causes` is right, how often it names a cause where there is none, and what it costs.

python -m benchmarks.label_causes table-1
python -m benchmarks.label_causes shuffles --data FOLDER
python -m benchmarks.label_causes speed --data FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import daskcaus as dc
from daskcaus.miml.discovery import twin_families
from daskcaus.miml.graph.resit import learn_graph
from daskcaus.miml.selection.label_causes import screen_causes, select_causes

from .public_sets import read

FIRST_SEED = 50_000
ALPHA = 0.05


def table_1(draws: int, method: str = "default", first_seed: int = FIRST_SEED) -> pd.DataFrame:
    """The paper's Table 1 for fresh draws of its system, with the order learned.

    A row for each (draw, label); columns z1 to z7 hold 1 for a named cause. The method "unpruned" is
    Algorithm 1 with the default test.
    """
    tables = []
    for seed in range(first_seed, first_seed + draws):
        system = dc.datasets.paper_system(random_state=seed)
        table = pd.DataFrame(0, system.labels.columns, system.variables.columns)
        if method == "unpruned":
            values = system.variables.to_numpy()
            order, matrix = learn_graph(values, alpha=ALPHA, seed=0)
            found = screen_causes(values, system.labels.to_numpy(), order=order, matrix=matrix, alpha=ALPHA)
            for label, selection in enumerate(found):
                table.iloc[label, list(selection)] = 1
        else:
            for cause in dc.label_causes(system.variables, system.labels, method=method).itertuples():
                table.loc[cause.label, cause.variable] = 1
        tables.append(table)
    return pd.concat(tables, keys=range(draws), names=["draw", "label"])


def against_truth(tables: pd.DataFrame) -> pd.DataFrame:
    """For each draw of `table_1`: the false causes, the missed ones, and whether the table is exact."""
    causes = dc.datasets.paper_system(1).causes
    truth = [tables.columns.isin(causes[label]) for label in tables.index.get_level_values("label")]
    errors = tables - np.array(truth)
    counts = pd.DataFrame({"false": (errors > 0).sum(axis=1), "missed": (errors < 0).sum(axis=1)})
    counts = counts.groupby("draw").sum()
    return counts.assign(exact=counts.sum(axis=1) == 0)


class Birdsong:
    """410 recordings as 64 prototypes with two poolings each, selected as `MIMLCausal` selects."""

    def __init__(self, data):
        bags = read(data, "birdsong")
        instances = scale(bags.instances.compute().astype(float))
        sizes = np.asarray(bags.sizes)
        distances = cdist(instances, KMeans(64, random_state=0).fit(instances).cluster_centers_)
        least = distances.min(axis=1, keepdims=True)
        starts = np.cumsum(sizes) - sizes
        maxima = np.maximum.reduceat(np.exp(-((distances / (2 * least.mean())) ** 2)), starts)
        fractions = np.add.reduceat((distances == least).astype(float), starts) / sizes[:, None]
        rows = np.random.default_rng(0).permutation(len(bags))[:410]
        self.variables = np.stack([maxima, np.sqrt(fractions)], axis=2)[rows]
        self.labels = bags.labels.to_numpy(dtype=float)[rows]
        self.log_sizes = np.log1p(sizes[rows, None])
        self.families = twin_families(self.variables.sum(axis=2))
        self.order, self.matrix = self.learn_graph()

    def learn_graph(self):
        return learn_graph(self.variables.sum(axis=2), alpha=ALPHA, seed=0)

    def select(self, labels, rows=slice(None), noise=0.0, groups=None):
        found = select_causes(
            self.variables[rows] + noise,
            labels,
            order=self.order,
            matrix=self.matrix,
            families=self.families,
            given=self.log_sizes[rows],
            groups=groups,
            alpha=ALPHA,
            seed=0,
        )
        return found[found["kept"]]


def shuffles(data, n_labels):
    """Labels that have nothing to do with the recordings. Each one that is given a cause is an error."""
    birds, rng = Birdsong(data), np.random.default_rng(FIRST_SEED)

    def shuffled(labels):
        return rng.permuted(labels[:, np.arange(n_labels) % labels.shape[1]], axis=0)

    def rare(n_positives):
        return shuffled(np.arange(410)[:, None] < n_positives)

    patients = np.repeat(np.arange(82), 5)
    by_patient = shuffled(birds.labels)[patients]
    copies = {"rows": patients, "noise": rng.normal(0, 0.01, birds.variables.shape)}
    chances = rng.beta(0.5, 1, (82, n_labels))[patients]
    cases = {
        "the 13 species, shuffled": lambda: birds.select(shuffled(birds.labels)),
        "10 positives": lambda: birds.select(rare(10)),
        "3 positives": lambda: birds.select(rare(3)),
        "patients, one label each": lambda: birds.select(by_patient, groups=patients, **copies),
        "patients, one rate each": lambda: birds.select(
            rng.random(chances.shape) < chances, groups=patients, **copies
        ),
        "patients, groups not passed": lambda: birds.select(by_patient[:, :26], **copies),
    }
    for name, select in cases.items():
        tried = min(26, n_labels) if name.endswith("not passed") else n_labels
        print(f"{name:30} {select()['label'].nunique():3} of {tried} labels given a cause", flush=True)


def speed(data):
    birds = Birdsong(data)
    steps = {
        "order and matrix": birds.learn_graph,
        "selection, 13 labels": lambda: birds.select(birds.labels),
    }
    for name, step in steps.items():
        wall, cpu = time.perf_counter(), time.process_time()
        step()
        print(f"{name:22} {time.perf_counter() - wall:5.2f} s  {time.process_time() - cpu:5.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["table-1", "shuffles", "speed"])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--labels", type=int, default=130, help="shuffled labels in each case")
    options = parser.parse_args()
    if options.part == "table-1":
        for method in ("default", "unpruned", "paper"):
            counts = against_truth(table_1(options.draws, method)).sum()
            print(f"{method:9} of {options.draws} draws: {counts.to_dict()}", flush=True)
    elif options.data is None:
        parser.error(f"{options.part} needs --data")
    elif options.part == "shuffles":
        shuffles(options.data, options.labels)
    else:
        speed(options.data)


if __name__ == "__main__":
    main()
