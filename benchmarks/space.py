"""Niches and contacts: false and true findings in planted tissue, beside a plain test; real tissue; and time.

python -m benchmarks.space nulls treatments causes --draws 100 --seed 1000
python -m benchmarks.space real replanted --data $DASKCAUS_DATA
python -m benchmarks.space slides --scratch DIR --slides 1000 --cells 50000
"""

import argparse
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit
from scipy.stats import ttest_ind

import daskcaus as dc
from tests.miml.tissues import labelled, named, read, tissue

ALPHA = 0.05
TRUE_CONTACT = "k0 near k1"


def plain_names(cells, labels):
    """A t-test of each pair's log ratio to chance among six nearest neighbours, with Bonferroni's rule."""
    kinds, names = pd.factorize(cells["cell_type"], sort=True)
    places = cells[["x", "y"]].to_numpy()
    pairs = np.triu_indices(len(names))
    ratios = []
    for rows in cells.groupby("bag").indices.values():
        own = kinds[rows]
        observed = np.zeros((len(names), len(names)))
        np.add.at(observed, (own[:, None], own[KDTree(places[rows]).query(places[rows], 7)[1][:, 1:]]), 1)
        counts = np.bincount(own, minlength=len(names))
        expected = 6 * counts[:, None] * (counts - np.eye(len(names))) / (len(own) - 1)
        ratios.append(np.log((observed + observed.T + 1) / (2 * expected + 1))[pairs])
    sides = [np.array(ratios)[labels["label"] == side] for side in (0, 1)]
    found = ttest_ind(*sides).pvalue <= ALPHA / len(pairs[0])
    return {f"{names[a]} near {names[b]}" for a, b in np.column_stack(pairs)[found]}


def draws(arguments, acts, **options):
    for seed in range(arguments.seed, arguments.seed + arguments.draws):
        cells, labels = labelled(np.random.default_rng(seed), acts, **options)
        model = dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(read(cells, labels))
        yield named(model), plain_names(cells, labels)


def nulls(arguments):
    """Kinds keep to patches of their own, and one is drawn to another, but none of that follows the label."""
    print("what follows the label: draws with a false contact (the plain test), and with any false cause")
    for acts in ("amount", "crowding", "holes", "size"):
        rows = [
            [
                any(" near " in name for name in ours),
                bool(plain),
                bool(ours - {"k0"} if acts == "amount" else ours),
            ]
            for ours, plain in draws(arguments, acts, domains=1.0)
        ]
        print("{}: {} ({}), {}, of {}".format(acts, *np.sum(rows, axis=0), len(rows)), flush=True)


def treatments(arguments):
    """The same tissue, where the upper half of the drive is taken to be a treatment."""
    print("what the treatment changes, bags: draws with a contact that responds, and with the planted one")
    for acts, n_bags in product(("amount", "crowding", "holes", "size", "contact"), (8, 20, 60)):
        rows = []
        for seed in range(arguments.seed, arguments.seed + arguments.draws):
            cells, drive = tissue(np.random.default_rng(seed), acts, n_bags, domains=1.0)
            model = dc.MIMLCausal(kinds="cell_type", spatial="contacts")
            found = named(
                model.fit(read(cells), drive > np.median(drive), label_is_treatment=True), "responds"
            )
            rows.append([any(" near " in name for name in found), TRUE_CONTACT in found])
        print("{}, {}: {}, {}, of {}".format(acts, n_bags, *np.sum(rows, axis=0), len(rows)), flush=True)


def causes(arguments):
    print("study: draws that find the cause (the plain test), and that name anything else (the plain test)")
    studies = {
        "a contact": ("contact", TRUE_CONTACT, {}),
        "a contact, in patchy tissue": ("contact", TRUE_CONTACT, {"domains": 1.0}),
        "a contact that an amount follows": ("tied", TRUE_CONTACT, {}),
        "a contact among 30 kinds": ("contact", TRUE_CONTACT, {"n_kinds": 30, "n_cells": 900}),
        "an amount among 30 kinds": ("amount", "k0", {"n_kinds": 30, "n_cells": 900}),
    }
    for title, (acts, truth, options) in studies.items():
        rows = [
            [truth in ours, truth in plain, bool(ours - {truth}), bool(plain - {truth})]
            for ours, plain in draws(arguments, acts, n_bags=200, **options)
        ]
        print("{}: {} ({}), {} ({}), of {}".format(title, *np.sum(rows, axis=0), len(rows)), flush=True)


def real_tissue(folder):
    """By name: the cells, how to read them, and the arguments of the fit."""
    colon = {"label_columns": "pattern", "positive": "CLR", "groups": "patient"}
    islets = {"label_columns": "stage", "groups": "donor"}
    stages = {"label_is_treatment": True, "reference": "Non-diabetic"}
    for name, reading, design in [("schuerch", colon, {}), ("islets", islets, stages)]:
        reading |= {"labels": pd.read_csv(folder / name / "bags.csv"), "id_column": "image"}
        yield name, pd.read_parquet(folder / name / "instances.parquet"), reading, design


def real(arguments):
    """The second fit has each image turned, mirrored and in other units."""
    for name, cells, reading, design in real_tissue(arguments.data):
        x, y = cells[["x", "y"]].to_numpy(float).T * 0.377
        moved = cells.assign(x=np.cos(1) * x + np.sin(1) * y + 500, y=np.sin(1) * x - np.cos(1) * y)
        for spatial in ("niches", "contacts"):
            start = time.process_time()
            first, second = (
                dc.MIMLCausal(kinds="cell_type", spatial=spatial).fit(dc.read_bags(each, **reading), **design)
                for each in (cells, moved)
            )
            seconds = (time.process_time() - start) / 2
            same = first.effects_[["name", "verdict"]].equals(second.effects_[["name", "verdict"]])
            gap = (first.effects_["effect"] - second.effects_["effect"]).abs().max()
            print(f"{name}, {spatial}: {seconds:.1f} CPU s; same verdicts: {same}, effects within {gap:.0e}")
            found = first.effects_.query("verdict != 'no evidence'")
            print(found[["label", "name", "effect", "marginal_q_value", "verdict"]].to_string(), flush=True)


def replanted(arguments):
    """Real images, each with made-up labels that follow one of its own measures. A label is a draw."""
    print("tissue, what the labels follow: labels with that cause, and with any other contact as a cause")
    rng = np.random.default_rng(arguments.seed)
    for name, cells, *_ in real_tissue(arguments.data):
        bags = dc.read_bags(cells, id_column="image", groups="none")
        model = dc.MIMLCausal(kinds="cell_type", spatial="contacts")
        counts = pd.crosstab(cells["image"], cells["cell_type"]).loc[bags.ids]
        common = counts.mean().nlargest(8).index
        ratios = model.fit(bags, np.arange(len(bags)) % 2).contact_ratios(bags)
        boxes = cells.groupby("image")[["x", "y"]].agg(np.ptp).astype(float).prod(axis=1).loc[bags.ids]
        sizes = counts.sum(axis=1)
        measures = {
            "an amount": np.log(counts[common].add(0.5).div(sizes, axis=0)),
            "size or crowding": np.log(pd.DataFrame({"size": sizes, "crowding": sizes / boxes})),
            "a contact": np.log(
                ratios[[each for each in ratios if set(each.split(" near ")) <= set(common)]] + 0.1
            ),
        }
        for title, table in measures.items():
            drives = table[rng.choice(table.columns, arguments.draws)]
            chances = expit(2 * ((drives - drives.mean()) / drives.std()).fillna(0).to_numpy())
            labels = pd.DataFrame(1 * (rng.random(chances.shape) < chances), bags.ids).add_prefix("label ")
            causes = model.fit(bags, labels).causes_.drop_duplicates(["label", "name"])
            is_true = causes["name"] == causes["label"].map(dict(zip(labels, drives, strict=True)))
            others = causes.loc[~is_true & (causes["contrast"] == "separation"), "label"].nunique()
            print(f"{name}, {title}: {is_true.sum()}, {others}, of {arguments.draws}", flush=True)


def slides(arguments):
    """Of 12 kinds, on two workers of 2 GB. Five small slides go with a single large one."""
    sizes = [arguments.cells] * arguments.slides + [1000] * 5 * (arguments.slides == 1)
    folder = arguments.scratch / f"slides-{arguments.slides}-{arguments.cells}"
    store = Path(f"{folder}.bags")
    if not store.exists():
        # In a process of its own, so that the peak here is that of the fits.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_slides, folder, store, sizes, arguments.seed).result()
    fit_slides(dc.open_bags(store))


def write_slides(folder, store, sizes, seed):
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    names = pd.Index([f"k{kind}" for kind in range(12)])
    for number, size in enumerate(sizes):
        x, y = rng.random((2, size), np.float32) * np.sqrt(size, dtype=np.float32)
        kinds = pd.Categorical.from_codes(rng.choice(12, size, p=rng.dirichlet(np.full(12, 5))), names)
        pd.DataFrame({"x": x, "y": y, "cell_type": kinds}).to_parquet(folder / f"s{number}.parquet")
    labels = pd.DataFrame(
        {"bag": [f"s{number}" for number in range(len(sizes))], "label": np.arange(len(sizes)) % 2}
    )
    dc.read_bags(folder, labels=labels, store=store)


def fit_slides(bags):
    with dc.connect(workers=2, memory_limit="2GB") as client:
        for spatial in ("niches", "contacts"):
            start = time.perf_counter()
            dc.MIMLCausal(kinds="cell_type", spatial=spatial).fit(bags)
            seconds = time.perf_counter() - start
            peaks = [max(client.run(peak_megabytes).values()), peak_megabytes()]
            print(
                f"{spatial}: {seconds:.1f} s; peaks of {peaks[0]} MB on a worker and {peaks[1]} MB here",
                flush=True,
            )


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main():
    by_name = {part.__name__: part for part in [nulls, treatments, causes, real, replanted, slides]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=by_name)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--slides", type=int, default=1000)
    parser.add_argument("--cells", type=int, default=50_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    with dask.config.set(scheduler="synchronous" if "slides" not in arguments.parts else None):
        for name in arguments.parts:
            by_name[name](arguments)


if __name__ == "__main__":
    main()
