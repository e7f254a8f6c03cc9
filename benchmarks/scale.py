"""Time and memory of MIMLCausal on large collections, beside a release. Give it the machine to itself.

python -m benchmarks.scale million --scratch FOLDER --release 6489f7f
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDClassifier

import daskcaus as dc

from . import public_sets
from .blobs import SLIDES, Blobs, FaintDirection, collection

_CHECKOUT = Path(__file__).parents[1]


def unpacked(commit, scratch):
    """A folder that holds the package as it was at a commit."""
    archive = scratch / f"{commit}.tar"
    subprocess.run(
        ["git", "archive", "--output", archive.resolve(), commit, "daskcaus"], cwd=_CHECKOUT, check=True
    )
    shutil.unpack_archive(archive, scratch / commit, filter="data")
    return scratch / commit


def timed(path, *flags, package=_CHECKOUT):
    """The figures of one fit in a new process, with the package in that folder."""
    command = [sys.executable, "-P", Path(__file__).with_name("timed_fit.py"), path, *map(str, flags)]
    environment = os.environ | {"PYTHONPATH": str(package.resolve())}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def timed_blobs(options, blobs, n_bags, *flags):
    """The same for planted bags, with what the model found and how well it predicts."""
    saved = options.scratch / "model"
    figures = timed(collection(options.scratch, blobs, n_bags), "--save", saved, *flags)
    new = dc.open_bags(
        collection(options.scratch, replace(blobs, n_merged=1), min(n_bags // 10, 20_000), seed=1)
    )
    model = dc.load(saved)
    found, false = blobs.named(model)
    shape = {
        "bags": n_bags,
        "bag size": blobs.bag_size,
        "features": blobs.n_features,
        "labels": blobs.n_labels,
    }
    with (options.scratch / "fits.jsonl").open("a") as file:  # For benchmarks.sizing.
        print(json.dumps(shape | {"prototypes": len(model.prototypes_)} | figures), file=file)
    return figures | {
        "bags tested": model.settings_["sample"]["bags_tested"],
        "kinds": len(model.kinds_),
        "causes found": found,
        "false": false,
        "% right": round(100 * (model.predict(new) == new.labels).to_numpy().mean(), 1),
    }


def show(rows, ratio=None):
    """`ratio` names two rows, to divide the first by the second."""
    table = pd.DataFrame(rows)
    if ratio:
        table["ratio"] = table[ratio[0]] / table[ratio[1]]
    print(table.round(2).to_string(), flush=True)


def beside_release(options, figures, path, *flags):
    if options.release is None:
        return show({"now": figures})
    release = timed(path, *flags, package=unpacked(options.release, options.scratch))
    return show({"now": figures, "release": release}, ("now", "release"))


def million(options):
    flags = ("--prototypes", 64, "--then", "transform", "predict_proba")
    figures = timed_blobs(options, Blobs(), 1_000_000, *flags)
    beside_release(options, figures, collection(options.scratch, Blobs(), 1_000_000), *flags)


def five_million(options):
    rows = {n: timed_blobs(options, Blobs(), n, "--prototypes", 64) for n in (1_000_000, 5_000_000)}
    show(rows, (5_000_000, 1_000_000))


def faint(options):
    """400,000 bags. One of 20 kinds is in a twentieth of them, and raises the label from 20% to 23%."""
    rng = np.random.default_rng(14)
    holds, centres = rng.random((400_000, 20)) < [0.05, *[0.2] * 18, 1], 1.5 * rng.normal(size=(20, 16))
    instances = rng.normal(centres[holds.nonzero()[1]]).astype(np.float32)
    labels = pd.DataFrame({"y": rng.random(len(holds)) < 0.2 + 0.03 * holds[:, 0]})
    path, saved = options.scratch / "faint.zarr", options.scratch / "model"
    dc.Bags.from_arrays(np.split(instances, holds.sum(axis=1).cumsum()[:-1]), labels).to_zarr(
        path, overwrite=True
    )
    show({"faint": timed(path, "--save", saved)})
    model = dc.load(saved)
    print("The planted cause is kind", model.assign([centres[:1]])["kind"].item())
    print(
        model.effects_.query("verdict != 'no evidence'")[
            ["kind", "verdict", "effect", "effect_low", "effect_high"]
        ]
    )


def hard(options):
    """Too faint for the sample. Accuracy is the expected one on new bags, whose chances are known."""
    problem = FaintDirection()
    new = dc.open_bags(collection(options.scratch, problem, 50_000, seed=options.seed + 1))
    new_means = problem.means(new)
    chances = problem.chances(new_means)
    saved = options.scratch / "model"
    rows = {}
    for n_bags in options.bags or (20_000, 200_000, 2_000_000):
        path = collection(options.scratch, problem, n_bags, options.seed)
        figures = timed(path, "--save", saved, "--workers", options.workers)
        bags = dc.open_bags(path)
        sgd = SGDClassifier("log_loss", learning_rate="constant", eta0=1e-3, average=True, random_state=0)
        sgd.set_params(max_iter=5, tol=None).fit(problem.means(bags), bags.labels["y"])
        decisions = {
            "ours": dc.load(saved).predict(new)["y"],
            "SGD": sgd.predict(new_means),
            "best": chances > 0.5,
        }
        right = {f"% right, {name}": np.where(own, chances, 1 - chances) for name, own in decisions.items()}
        rows[n_bags] = figures | {name: 100 * own.mean() for name, own in right.items()}
    show(rows)


def rare(options):
    """A cause that is 1 instance in 50,000. Noise gives the label to a hundred times as many other bags."""
    (n_bags,) = options.bags or (2_000_000,)
    flags = ("--prototypes", 64, "--workers", options.workers)
    shapes = {f"noise {noise:g}": Blobs(n_labels=1, causal_share=4e-5, noise=noise) for noise in (0, 0.02)}
    show({name: timed_blobs(options, blobs, n_bags, *flags) for name, blobs in shapes.items()})


def start(options):
    """`daskcaus fit` on 60 bags, from start to end. Each package's first run fills Numba's cache."""
    files = ["data/table/instances.csv", "--labels", "data/table/labels.csv"]
    packages = {"now": _CHECKOUT}
    if options.release:
        packages["release"] = unpacked(options.release, options.scratch)

    def seconds(package):
        environment = os.environ | {"PYTHONPATH": str(package.resolve())}
        command = [sys.executable, "-P", "-m", "daskcaus", "fit", *files]
        before = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run(command, env=environment, cwd=_CHECKOUT, check=True, capture_output=True)
        return {"s": time.perf_counter() - before[0], "CPU s": sum(os.times()[2:4]) - before[1]}

    runs = [{name: seconds(package) for name, package in packages.items()} for _ in range(4)][1:]
    medians = {name: pd.DataFrame(run[name] for run in runs).median() for name in packages}
    show(medians, options.release and ("now", "release"))


def workers(options):
    """Two workers against one, by the median of three pairs of runs."""
    path, flags = collection(options.scratch, Blobs(), 1_000_000), ("--prototypes", 64, "--then", "transform")
    pairs = [[pd.Series(timed(path, "--workers", n, *flags)) for n in (1, 2)] for _ in range(3)]
    ratios = pd.DataFrame([one / two for one, two in pairs])[["fit s", "transform s"]]
    show(
        {"one": pd.DataFrame(p[0] for p in pairs).median(), "two": pd.DataFrame(p[1] for p in pairs).median()}
    )
    print(f"one over two:\n{ratios.round(2).to_string()}\nmedian:\n{ratios.median().round(2).to_string()}")


def slides(options):
    flags = ("--then", "transform")
    figures = timed_blobs(options, SLIDES, 2_000, *flags)
    beside_release(options, figures, collection(options.scratch, SLIDES, 2_000), *flags)


def labels(options):
    show({n: timed_blobs(options, Blobs(n_labels=n), 2_000) for n in (25, 100, 500)}, (500, 25))


def digits(options):
    rows = {}
    for n_bags in (600, 6_000, 60_000):
        path = options.scratch / "digits.zarr"
        dc.datasets.digit_bags(n_bags).to_zarr(path, overwrite=True)
        rows[n_bags] = timed(path)
    show(rows)


def birdsong(options):
    path = options.scratch / "birds.zarr"
    public_sets.read(options.data, "birdsong").to_zarr(path, overwrite=True)
    beside_release(options, timed(path), path)


def limits(options):
    """Shapes at the stated limits, each of which must fit workers of 2 GB."""
    singles = collection(options.scratch, Blobs(1, 8, 500), 270_000)
    giant = Blobs(1_000, 128, 1, 0.01, 48, n_merged=2_000)
    shapes = {
        "512 prototypes": (Blobs(1_000, n_labels=1, causal_share=0.01), 200, "--prototypes", 512),
        "24,576 features": (Blobs(100, 24_576, 1, 0.05, 48, "float16"), 200),
        "a bag of 2 million x 128": (giant, 2_200, "--then", "what_if", "key_instances"),
        "500 labels": (Blobs(3, 8, 500), 300, "--on", singles, "--then", "predict_proba", "instance_scores"),
    }
    for name, shape in shapes.items():
        show({name: timed_blobs(options, *shape)})


def main():
    everything = (
        million,
        five_million,
        faint,
        hard,
        rare,
        start,
        workers,
        slides,
        labels,
        digits,
        birdsong,
        limits,
    )
    benchmarks = {each.__name__: each for each in everything}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=benchmarks)
    parser.add_argument("--scratch", type=Path, required=True, help="keeps the collections, 15 GB in all")
    parser.add_argument(
        "--release", help="a commit to run beside this checkout, for million, start and birdsong"
    )
    parser.add_argument("--data", type=Path, help="the folder of public sets, for birdsong")
    parser.add_argument("--bags", type=int, nargs="+", help="other numbers of bags, for hard and rare")
    parser.add_argument("--workers", type=int, default=2, help="for hard and rare")
    parser.add_argument("--seed", type=int, default=0, help="of the bags, for hard")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    for name in options.benchmarks:
        print(f"\n{name}", flush=True)
        benchmarks[name](options)


if __name__ == "__main__":
    main()
