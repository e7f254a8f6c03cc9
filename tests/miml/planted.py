"""Small collections whose instances come from eight distant blobs. Blob 0 causes the first label."""

import numpy as np
import pandas as pd

import daskcaus as dc

CENTRES = 7 * np.eye(8)


def instances_of(kinds, rng):
    return [rng.normal(CENTRES[np.asarray(bag, int)]).astype(np.float32) for bag in kinds]


def blobs_of(model):
    return model.prototypes_.argmax(axis=1)


def kinds_of(model, label=None):
    """The blobs that are named as causes."""
    causes = model.causes_ if label is None else model.causes_[model.causes_["label"] == label]
    return set(blobs_of(model)[causes["prototype"]].tolist())


def _bags(present, rng):
    """Bags that hold the first blobs where `present` says so, among fillers from the last three."""
    return [
        rng.permutation([*np.flatnonzero(row), *rng.integers(5, 8, rng.integers(2, 6))]) for row in present
    ]


def with_bystander(n_bags, seed):
    """Blob 0 causes "wren" and blob 1 "owl". Blob 2 only tends to come with blob 0."""
    rng = np.random.default_rng(seed)
    caused = rng.random((n_bags, 2)) < 0.4
    follows = rng.random(n_bags) < np.where(caused[:, 0], 0.8, 0.15)
    kinds = _bags(np.column_stack([caused, follows]), rng)
    labels = pd.DataFrame(caused ^ (rng.random(caused.shape) < 0.02), columns=["wren", "owl"]).astype(int)
    return dc.Bags.from_arrays(
        instances_of(kinds, rng),
        labels,
        ids=[f"{place:04}" for place in range(n_bags)],
        instance_labels=[(bag[:, None] == [0, 1]).astype(int) for bag in kinds],
        instance_columns={"blob": kinds},
        feature_names=[f"f{place}" for place in range(8)],
    )


def by_rule(n_bags, seed, rule):
    """The label is a function of which of the first three blobs are present."""
    rng = np.random.default_rng(seed)
    present = rng.random((n_bags, 3)) < 0.5
    labels = rule(*present.T) ^ (rng.random(n_bags) < 0.02)
    return dc.Bags.from_arrays(
        instances_of(_bags(present, rng), rng), pd.DataFrame({"y": labels.astype(int)})
    )


def two_sites(n_bags, seed):
    """One site shifts its filler instances, adds an artefact (blob 1), and has the label more often."""
    rng = np.random.default_rng(seed)
    north, caused = rng.random(n_bags) < 0.5, rng.random(n_bags) < 0.3
    kinds = _bags(np.column_stack([caused, north & (rng.random(n_bags) < 0.9)]), rng)
    arrays = instances_of(kinds, rng)
    for bag in np.flatnonzero(north):
        arrays[bag][kinds[bag] >= 5, 4] += 2
    labels = caused | (rng.random(n_bags) < np.where(north, 0.55, 0.03))
    metadata = pd.DataFrame({"site": np.where(north, "north", "south")})
    return dc.Bags.from_arrays(arrays, pd.DataFrame({"y": labels.astype(int)}), metadata=metadata)


def by_amount(n_bags, seed):
    """Every bag holds blob 0, and the label says whether it has more than ten of it."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(3, 19, n_bags)
    kinds = [[0] * count + [*rng.integers(1, 8, rng.integers(30, 50))] for count in counts]
    return dc.Bags.from_arrays(instances_of(kinds, rng), pd.DataFrame({"y": (counts > 10).astype(int)}))


def rated(n_bags, seed):
    """Blob 0 adds 20 to "stars" and blob 1 takes 10 off, beside noise of 5. Blob 2 only comes with blob 0."""
    rng = np.random.default_rng(seed)
    caused = rng.random((n_bags, 2)) < 0.4
    kinds = _bags(np.column_stack([caused, rng.random(n_bags) < np.where(caused[:, 0], 0.8, 0.15)]), rng)
    return dc.Bags.from_arrays(
        instances_of(kinds, rng),
        metadata=pd.DataFrame({"stars": caused @ [20, -10] + rng.normal(-3, 5, n_bags)}),
        instance_columns={"blob": kinds},
        feature_names=[f"f{place}" for place in range(8)],
    )


def typed(counts, labels=None, names="BTNMDEFGHIJKLOPQRS", **per_bag):
    """Bags with no features, and these counts (bags, kinds) of the names in their column "type"."""
    types = [np.repeat(list(names)[: len(row)], row) for row in counts]
    arrays = [np.zeros((len(own), 0)) for own in types]
    return dc.Bags.from_arrays(arrays, labels, instance_columns={"type": types}, **per_bag)


def donors(n_pairs, seed, fold=4, n_kinds=16):
    """Counts, labels and pairs. Donors differ far more than the first kind, a rare one, does with the
    label."""
    rng, label, pairs = np.random.default_rng(seed), np.arange(2 * n_pairs) % 2, np.arange(2 * n_pairs) // 2
    rates = 60 * np.exp(rng.normal(size=(n_pairs, n_kinds)))[pairs]
    rates[:, 0] *= np.where(label, fold, 1) / 4
    return rng.poisson(rates * np.exp(0.15 * rng.normal(size=rates.shape))), label, pairs


def as_bags(counts, label, pairs):
    return typed(counts, pd.DataFrame({"drug": label}), metadata=pd.DataFrame({"donor": pairs}))
