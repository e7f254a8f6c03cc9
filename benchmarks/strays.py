"""False causes where a cause is planted among real instances, whose kinds no method learns exactly.

python -m benchmarks.strays --data FOLDER --seeds 930 931 932 933
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import daskcaus as dc

from . import public_sets
from .effects import baseline_cells, parser_of

N_CLASSES = 8
STRONG, FOLLOWER, WEAK = range(3)
# A named kind with less than this share of causal instances would mislead whoever looked at it.
LEAST_CAUSAL = 0.15


def pools_of(folder):
    """For each set, the instances of each of its commonest classes."""
    images, digits = load_digits(return_X_y=True)
    pools = {"digits": [images[digits == digit] for digit in range(10)]}
    for name in ("letter_carroll", "msrcv2", "birdsong"):
        bags, marks = public_sets.annotated(folder, name)
        instances = np.asarray(bags.instances)
        pools[name] = [instances[marks[label] == 1] for label in marks.sum().nlargest(N_CLASSES).index]
    return pools


def planted_among(pool, n_bags, rng):
    """A strong cause, a class that follows it nine times in ten, a weak cause, and 3 to 8 idle instances."""
    pool = [pool[place] for place in rng.permutation(len(pool))]
    holds = rng.random((n_bags, 3)) < 0.35
    holds[:, FOLLOWER] = rng.random(n_bags) < np.where(holds[:, STRONG], 0.9, 0.15)
    spared = 0.97 * (1 - 0.95 * holds[:, STRONG]) * (1 - 0.25 * holds[:, WEAK])
    roles = [[*np.flatnonzero(row), *rng.integers(3, len(pool), rng.integers(3, 9))] for row in holds]
    arrays = [np.array([rng.choice(pool[role]) for role in bag]) for bag in roles]
    labels = pd.DataFrame({"y": rng.random(n_bags) > spared}, dtype=int)
    return dc.Bags.from_arrays(arrays, labels), np.concatenate(roles)


def score(kinds, named, roles):
    """`kinds` and `roles` are by instance."""
    causal = pd.Series(np.isin(roles, [STRONG, WEAK])).groupby(kinds).mean()
    inside = np.isin(kinds, named)
    return {
        "fits with a false cause": causal[named].lt(LEAST_CAUSAL).any(),
        "strong cause inside": inside[roles == STRONG].mean(),
        "weak cause inside": inside[roles == WEAK].mean(),
        "follower inside": inside[roles == FOLLOWER].mean(),
    }


def other_outcomes(bags, roles, rng):
    """The estimator and outcome for a number and for a time, which the same causes move less surely."""
    owners = np.repeat(np.arange(len(bags)), bags.sizes)
    push = np.bincount(owners, 2.0 * (roles == STRONG) + 0.5 * (roles == WEAK))
    times, ends = rng.exponential(np.exp(-push)), rng.exponential(2, len(bags))
    return {
        "a number": (dc.MIMLCausalRegressor(), rng.normal(push)),
        "a time": (
            dc.MIMLCausalSurvival(),
            pd.DataFrame({"event": times < ends, "time": times.clip(0, ends)}),
        ),
    }


def score_model(model, bags, roles):
    named = model.effects_.query("verdict == 'cause'")["kind"].to_numpy()
    return score(model.assign(bags)["kind"].to_numpy(), named, roles)


def main():
    options = parser_of(__doc__).parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    pools, rows = pools_of(options.data), {}
    for name, n_bags, seed in product(pools, (200, 800, 2500), options.seeds):
        rng = np.random.default_rng([seed, n_bags, list(pools).index(name)])
        bags, roles = planted_among(pools[name], n_bags, rng)
        rows["the baseline", name, n_bags, seed] = score(*baseline_cells(bags, seed), roles)
        fits = {"a label": (dc.MIMLCausal(), None)} | other_outcomes(bags, roles, rng)
        for outcome, (estimator, y) in fits.items():
            rows[outcome, name, n_bags, seed] = score_model(estimator.fit(bags, y), bags, roles)
    scores = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    for levels in ([0, 1], [0, 2], [0]):
        print(scores.groupby(level=levels).mean().round(3).to_string())


if __name__ == "__main__":
    main()
