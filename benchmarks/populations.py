"""A planted outcome that follows one population's share, among the cells of real patients.

python -m benchmarks.populations --data FOLDER --seeds 940 941 942 943
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import pearsonr, zscore
from sklearn.cluster import KMeans

import daskcaus as dc

from .effects import parser_of
from .strays import LEAST_CAUSAL

NOISE = 0.6


def log_shares(owners, kinds):
    """Logits, of shape (bags, kinds)."""
    counts = pd.crosstab(owners, kinds).to_numpy()
    return np.log((counts + 0.5) / (counts.sum(axis=1, keepdims=True) - counts + 0.5))


def score(kinds, named, is_causal):
    """`kinds` and `is_causal` are by cell."""
    purities = pd.Series(is_causal).groupby(kinds).mean()[named]
    return {
        "found": purities.gt(0.5).any(),
        "with a false cause": purities.lt(LEAST_CAUSAL).any(),
        "its cells in named kinds": np.isin(kinds, named)[is_causal].mean(),
    }


def by_correlation(owners, kinds, y):
    p_values = pearsonr(log_shares(owners, kinds), y[:, None]).pvalue
    return kinds, np.flatnonzero(p_values <= 0.05 / len(p_values))


def by_daskcaus(bags, y, kinds):
    model = dc.MIMLCausalRegressor(kinds=kinds).fit(bags, y)
    named = model.effects_.query("verdict == 'cause'")["kind"].to_numpy()
    return model.assign(bags)["kind"].to_numpy(), named


def main():
    options = parser_of(__doc__).parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    whole = dc.read_bags(options.data / "melanoma" / "instances.parquet", id_column="sample")
    cells, owners = np.asarray(whole.instances), np.repeat(np.arange(len(whole)), whole.sizes)
    rows = {}
    for n_populations, seed in product((5, 12), options.seeds):
        rng = np.random.default_rng([seed, n_populations])
        populations = KMeans(n_populations, random_state=seed).fit_predict(cells)
        clusters = KMeans(32, random_state=seed).fit_predict(cells)
        types = np.split(populations, whole.sizes.cumsum()[:-1])
        typed = dc.Bags.from_arrays(list(whole), instance_columns={"type": types})
        for cause, amount in enumerate(zscore(log_shares(owners, populations)).T):
            y = rng.normal(amount, NOISE)
            found = {
                "given kinds": by_daskcaus(typed, y, "type"),
                "learned kinds": by_daskcaus(whole, y, None),
                "the baseline": by_correlation(owners, clusters, y),
            }
            for method, (kinds, named) in found.items():
                rows[method, n_populations, seed, cause] = score(kinds, named, populations == cause)
    scores = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    for levels in ([0, 1], [0]):
        print(scores.groupby(level=levels).mean().round(3).to_string())


if __name__ == "__main__":
    main()
