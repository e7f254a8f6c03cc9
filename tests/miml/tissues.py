"""Planted tissue, in which one thing follows the label."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, softmax

import daskcaus as dc

_HOLES = 6


def _places(rng, n_cells, holes):
    """On the unit square, less some discs whose radius is `holes`."""
    places = rng.random((4 * n_cells, 2))
    return places[KDTree(rng.random((_HOLES, 2))).query(places)[0] >= holes][:n_cells]


def image(rng, logs, n_cells=300, pull=0.0, spacing=10.0, holes=0.0, domains=0.0):
    """Places and kinds. A share `pull` of kind 0 is moved beside a cell of kind 1.

    With `domains`, each kind prefers its own patches, some 80 units across, whatever the spacing.
    """
    places = _places(rng, n_cells, holes) * spacing * np.sqrt(n_cells)
    waves = rng.normal(0, 1 / 25, (2, 4 * len(logs)))
    fields = np.cos(places @ waves + rng.uniform(0, 2 * np.pi, waves.shape[1]))
    preferences = logs + domains * fields.reshape(len(places), len(logs), 4).sum(axis=2) / np.sqrt(2)
    kinds = np.argmax(preferences + rng.gumbel(size=preferences.shape), axis=1)
    moved = np.flatnonzero((kinds == 0) & (rng.random(len(kinds)) < pull) & (kinds == 1).any())
    hosts = rng.choice(np.flatnonzero(kinds == 1), len(moved))
    places[moved] = places[hosts] + rng.normal(0, spacing / 3, (len(moved), 2))
    return places, kinds


def tissue(rng, acts, n_bags=120, n_kinds=4, n_cells=300, domains=0.0, strength=2.0):
    """A table of cells, and each bag's drive. Kinds are named k0, k1, ..., and `acts` says what the drive is.

    It is "contact" (of k0 with k1), "amount" (of k0), "crowding", "holes" or "size". With "tied" it is the
    contact, which the amount of k0 follows.
    """
    scores = dict(
        zip(["contact", "amount", "crowding", "holes", "size"], rng.normal(size=(5, n_bags)), strict=True)
    )
    if acts == "tied":
        scores["amount"] = 0.7 * (scores["amount"] + scores["contact"])
    frames = []
    for bag in range(n_bags):
        own = {name: values[bag] for name, values in scores.items()}
        logs = np.log(softmax(0.5 * np.r_[own["amount"], rng.normal(size=n_kinds - 1)]))
        places, kinds = image(
            rng,
            logs,
            int(n_cells * np.exp(0.4 * own["size"])),
            pull=expit(own["contact"] - 0.5) * (acts in ("contact", "tied") or domains > 0),
            spacing=10 * np.exp(-0.25 * own["crowding"]),
            holes=0.2 * expit(1.5 * own["holes"]),
            domains=domains,
        )
        columns = {
            "bag": f"b{bag:04}",
            "x": places[:, 0],
            "y": places[:, 1],
            "cell_type": np.char.add("k", kinds.astype(str)),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True), strength * scores["contact" if acts == "tied" else acts]


def labelled(rng, acts, **options):
    cells, drive = tissue(rng, acts, **options)
    labels = pd.DataFrame(
        {"bag": cells["bag"].unique(), "label": 1 * (rng.random(len(drive)) < expit(drive))}
    )
    return cells, labels


def read(cells, labels=None, **options):
    return dc.read_bags(cells, labels=labels, id_column="bag", **options)


def named(model, verdict="cause"):
    """The names with that verdict, with each contact's kinds in order."""
    names = model.effects_.loc[model.effects_["verdict"] == verdict, "name"]
    return {" near ".join(sorted(name.split(" near "))) for name in names}
