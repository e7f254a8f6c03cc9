"""Data whose names would break a careless page or plot."""

import copy

import numpy as np
import pandas as pd

import daskcaus as dc

SCRIPT, MATHS, QUOTED = "<script>alert(1)</script>", "$x^$", '"><img src=x> {{ 7 * 7 }} & 鳥'
SETTINGS = {"n_prototypes": 8, "scaling": "none", "similarity": "relative", "width": 1.0}


def awkward_bags(n_bags=240, seed=0):
    """Kind 0 causes SCRIPT; kind 1 causes MATHS, unless kind 2 is there; nothing causes QUOTED."""
    rng = np.random.default_rng(seed)
    present = rng.random((n_bags, 3)) < [0.4, 0.6, 0.35]
    kinds = [rng.permutation([*np.flatnonzero(row), *rng.integers(3, 8, 4)]) for row in present]
    labels = {SCRIPT: present[:, 0], MATHS: present[:, 1] & ~present[:, 2], QUOTED: rng.random(n_bags) < 0.3}
    return dc.Bags.from_arrays(
        [8 * np.eye(8)[bag] + rng.normal(size=(len(bag), 8)) / 2 for bag in kinds],
        pd.DataFrame(labels).astype(int),
        ids=[f"<b>${number}^$" for number in range(n_bags)],
        instance_labels=[np.array([SCRIPT, MATHS, *["other"] * 6])[bag] for bag in kinds],
        feature_names=[f"<i>{number}" for number in range(8)],
        instance_columns={
            "coords": [256 * np.stack(np.divmod(np.arange(len(bag)), 3), axis=1) for bag in kinds],
            "<u>note": [[SCRIPT] * len(bag) for bag in kinds],
        },
    )


def awkward_table():
    """Two groups of three columns, a column of noise and a constant."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=(2, 150))
    noise = rng.normal(size=(6, 150))
    table = {
        SCRIPT: 9 * first + noise[0],
        "plain": 9 * second + noise[1],
        MATHS: np.where(np.arange(150) % 10, -9 * first + noise[2], np.nan),
        "rows": 9 * second + noise[3],
        "level": np.array([SCRIPT, MATHS, QUOTED])[first],
        7: -9 * second + noise[4],
        QUOTED: noise[5],
        "<b>constant": 1,
    }
    return pd.DataFrame(table)


def with_findings(model, n_prototypes, n_labels, verdicts=("cause", "cause", "undecided", "bystander")):
    """A stand-in for the most crowded result: every prototype is a candidate for some label."""
    rng, numbers = np.random.default_rng(0), np.arange(n_prototypes)
    crowded = copy.copy(model)
    crowded.label_names_ = [f"a label with quite a long name, number {number}" for number in range(n_labels)]
    found = {
        "label": np.array(crowded.label_names_)[numbers * n_labels // n_prototypes],
        "prototype": numbers,
        "group": numbers,
        "effect": rng.uniform(-0.3, 0.9, n_prototypes),
        "effect_error": 0.02,
        "verdict": np.resize(verdicts, n_prototypes),
        "members": [(number,) for number in numbers],
    }
    crowded.candidates_ = pd.DataFrame(found)
    crowded.causes_ = crowded.candidates_.query("verdict == 'cause'")
    crowded.causal_matrix_ = np.triu(rng.random((n_prototypes, n_prototypes)) < 0.02, 1).astype(int)
    return crowded
