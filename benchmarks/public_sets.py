"""The public collections of bags, which are not shipped. docs/benchmarks/README.md credits them."""

import warnings
from pathlib import Path

import pandas as pd

import daskcaus as dc

MULTI_LABEL = ("letter_frost", "letter_carroll", "birdsong", "msrcv2", "scene")


def newsgroups(folder):
    return [f"newsgroups/{path.stem}" for path in sorted(Path(folder, "newsgroups").glob("*.mat"))]


def read(folder, name):
    """One of MULTI_LABEL, one of the newsgroups, or "musk/musk1"."""
    path = Path(folder, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dc.DaskcausWarning)
        if name in MULTI_LABEL:
            return dc.read_bags(path / "instances.csv", labels=path / "labels.csv")
        # The last column of these files is the instance's label.
        return dc.read_bags(f"{path}.mat", drop_columns=-1)


def annotated(folder, name):
    """The bags, and their makers' labels as instances by labels, with NaN for an unlabelled instance."""
    path = Path(folder, name)
    if name == "hallmarks":
        bags = dc.read_bags(path / "instances.parquet", labels=path / "labels.csv")
        return bags, pd.read_parquet(path / "sentence_labels.parquet").astype(float)
    bags, classes = read(folder, name), pd.read_csv(path / "instances.csv", dtype=str)["instance_label"]
    marks = pd.get_dummies(classes, dtype=float).reindex(columns=bags.labels.columns, fill_value=0)
    return bags, marks.mask(classes.isna(), axis=0)
