"""Record a release: its interface, stores that it wrote, and what it shows of them.

Run it once, with the release first on the path. Then add it to `RELEASES`. The records never change::

    cd tests && PYTHONPATH=/path/to/the/release python -m release.record 0.1.0
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import daskcaus as dc

from .interface import commands, python_names
from .observations import observe

FEATURES = ["pitch", "length", "volume", "slope", "noise"]


def draw_bags(n_bags, seed):
    """Blob 0 causes "wren" and blob 1 "owl". Blob 2 only tends to come with blob 0."""
    rng = np.random.default_rng(seed)
    caused = rng.random((n_bags, 2)) < 0.4
    present = np.column_stack([caused, rng.random(n_bags) < np.where(caused[:, 0], 0.8, 0.15)])
    blobs = [rng.permutation([*np.flatnonzero(row), *rng.integers(3, 5, 2)]) for row in present]
    arrays = [rng.normal(7 * np.eye(5)[bag]).astype(np.float32) for bag in blobs]
    labels = pd.DataFrame(caused ^ (rng.random(caused.shape) < 0.02), columns=["wren", "owl"]).astype(int)
    return arrays, labels, blobs


def write_bags(path):
    """Six bags that use every part of the format."""
    arrays, labels, blobs = draw_bags(6, seed=1)
    arrays[1], blobs[1] = arrays[1][:0], blobs[1][:0]
    dc.Bags.from_arrays(
        arrays,
        labels.mask(np.eye(6, 2, -4, bool)),
        ids=["007", "7", "1e3", "case.01.A", "é <b>", "last"],
        instance_labels=[np.array(["wren", "owl", "", "", ""])[bag] for bag in blobs],
        groups="site",
        metadata=pd.DataFrame({"site": list("aabbcc"), "height": [1.5, 2, np.nan, 4, 5, 6]}),
        feature_names=FEATURES,
        instance_columns={"coords": [bag[:, :2].astype(int) for bag in arrays], "blob": blobs},
    ).to_zarr(path)


def write_stores(folder):
    write_bags(folder / "bags")
    arrays, labels, _ = draw_bags(200, seed=0)
    sites = pd.DataFrame({"site": ["north", "south"] * 100})
    bags = dc.Bags.from_arrays(arrays, labels, metadata=sites, feature_names=FEATURES)
    dc.MIMLCausal(7).fit(bags, adjust_for="site").save(folder / "mimlcausal")
    dc.MIMLCausal(5, method="paper").fit(bags).save(folder / "mimlcausal-paper")
    # Rank scaling and a 1-D y store arrays and attributes that the other two leave empty.
    ranked = dc.MIMLCausal(5, "all", scaling="rank")
    ranked.fit(bags, np.where(labels["wren"], "yes", "no")).save(folder / "mimlcausal-ranked")
    crosscat = dc.CrossCat(
        2,
        24,
        column_types={"children": "count"},
        missing_values=[-999],
        not_applicable={"coupons": {"channel": ["shop"]}},
        n_samples=4,
    )
    crosscat.fit(dc.datasets.customer_table(40)).save(folder / "crosscat")


def write_json(path, mapping):
    """A line for each key, so that the file can be searched."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def record(target):
    target.mkdir()
    write_json(target / "python.json", python_names())
    write_json(target / "commands.json", commands())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_stores(folder)
        for store in folder.iterdir():
            write_json(target / f"{store.name}.json", observe(store.name, folder))
        with zipfile.ZipFile(target / "stores.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    print("Recording", Path(dc.__file__).parent)
    record(Path(__file__).parent / sys.argv[1])
