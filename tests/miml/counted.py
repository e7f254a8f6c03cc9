"""The analysis of a table of counts, with no instances to sort into kinds and no predictors to train."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from scipy.stats import norm

import daskcaus as dc
from daskcaus.cluster import share
from daskcaus.miml.kinds.confusion import Confusion
from daskcaus.miml.model import check_fit
from daskcaus.miml.table import BlockCounts, Evidence, SpreadTable

SHARES = np.array([0.1, 0.35, 0.2, 0.12, 0.08, 0.06, 0.05, 0.04])


def held(rng, n_bags, rate=0.4):
    """One to three instances, in a share of the bags."""
    return (rng.random(n_bags) < rate) * rng.integers(1, 4, n_bags)


def following(rng, leader, loyalty=0.7):
    holds = np.where(rng.random(len(leader)) < loyalty, leader > 0, held(rng, len(leader)) > 0)
    return holds * rng.integers(1, 4, len(leader))


def cells(rng, n_bags, shifts=0, size=500, spread=0.4):
    """Counts (kinds, bags) in samples of tissue. `shifts` (bags, kinds) add to the log amounts."""
    logs = np.log(SHARES) + spread * rng.normal(size=(n_bags, len(SHARES))) + shifts
    return rng.multinomial(size, softmax(logs, axis=1)).T


def analysed(*arguments, **options):
    return discovered(*arguments, **options).effects


def discovered(columns, y, metadata=None, groups=None, confusion=None, claimed=None, fit=None, **settings):
    """The `Discovery` of kinds with these counts, under the default settings.

    Floats in `y` are numbers, and a frame is of events and times.

    `confusion` has the chances that each kind is each, `claimed` is each label's own kind, and `fit` holds
    arguments of `fit`. Unless it is given, every column of `metadata` is adjusted for.
    """
    counts = sparse.csr_array(np.column_stack(columns).astype(np.float32))
    if isinstance(y, pd.DataFrame):
        estimator, n_labels = dc.MIMLCausalSurvival, 1
    else:
        y = pd.DataFrame(np.column_stack([y]))
        estimator, n_labels = dc.MIMLCausalRegressor if y[0].dtype == float else dc.MIMLCausal, y.shape[1]
    metadata = None if metadata is None else pd.DataFrame(metadata)
    bags = dc.Bags.from_arrays(np.ones((len(y), 1, 1)), groups=groups, metadata=metadata)
    fit = fit or {"adjust_for": None if metadata is None else list(metadata)}
    cohort, recipe = check_fit(estimator(**settings), bags, y, **fit)
    positions = np.arange(len(y))
    blocks = [share(BlockCounts(positions, counts))]
    evidence = Evidence(
        SpreadTable(blocks, positions, cohort.outcome.codes, cohort.given, cohort.groups),
        cohort.design,
        list(cohort.covariates.values()),
        np.column_stack([claimed or [-1] * n_labels]),
        Confusion() if confusion is None else Confusion(confusion, confusion),
        np.zeros(0),
        np.zeros(0),
    )
    return cohort.analysis.run(evidence, cohort.outcome, recipe)


def causes_in(effects, label=0):
    return np.flatnonzero(effects.verdict[label] == "cause").tolist()


def within_chance(effects, truth):
    """Whether the first label's effects are all so near the truth that 999 studies in 1,000 would be."""
    return (np.abs(effects.effect[0] - truth) < norm.isf(0.0005 / len(truth)) * effects.error[0]).all()
