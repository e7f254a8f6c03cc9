"""CrossCat's posterior for a tiny table, by listing every state. It shares no arithmetic with the sampler."""

import functools
import itertools
import math
from collections import Counter

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

from daskcaus.crosscat.sampler.state import Concentration, Priors, State
from daskcaus.crosscat.schema.table import BINARY, CATEGORICAL, CONTINUOUS, COUNT, EncodedTable

# Two values, so that the moves on concentrations have something to do.
ALPHAS = np.array([0.5, 2.0])
ALPHA_PRIOR = ALPHAS * np.exp(-ALPHAS) / (ALPHAS * np.exp(-ALPHAS)).sum()
HYPERS = {
    CONTINUOUS: [0.2, -1.0, -1.5, 1.0],
    BINARY: [-0.7, 0.4, 0.0, 0.0],
    CATEGORICAL: [-0.5, 0.3, 0.0, 0.0],
    COUNT: [0.3, 1.0, 0.0, 0.0],
}


def make_table(cells, kinds, floor=0.0):
    kinds = np.array(kinds)
    n_levels = np.select([kinds == BINARY, kinds == CATEGORICAL], [2, 3])
    return EncodedTable.build(np.array(cells, float), kinds, n_levels, floor * (kinds == CONTINUOUS))


def fixed_priors(table):
    location = np.array([HYPERS[kind] for kind in table.kinds])
    return Priors(location, np.zeros_like(location), Concentration(ALPHAS), Concentration(ALPHAS))


def level_weights(table, column, hypers):
    _, kind, first, width = table.layout[column]
    tilt, frequencies = expit(hypers[1]), table.constants[first + 1 : first + width]
    shares = np.array([1 - tilt, tilt]) if kind == BINARY else tilt * frequencies + (1 - tilt) / (width - 1)
    return np.exp(hypers[0]) * shares + 1e-6


def predictive(table, column, hypers, seen):
    """The textbook distribution of a cluster's next cell, as a function for its log density and its CDF."""
    seen = np.array([x for x in seen if x == x], float)
    n, kind = len(seen), table.kinds[column]
    if kind == CONTINUOUS:
        mean, kappa, nu = hypers[0], math.exp(hypers[1]), math.exp(hypers[3])
        average, floor = seen.sum() / max(n, 1), table.constants[table.layout[column, 2]]
        scatter = nu * math.exp(hypers[2]) + ((seen - average) ** 2).sum() + n * floor
        scatter += kappa * n / (kappa + n) * (average - mean) ** 2
        scale = math.sqrt(scatter * (kappa + n + 1) / (kappa + n) / (nu + n))
        shape = (nu + n, (kappa * mean + seen.sum()) / (kappa + n), scale)
        return (lambda x: stats.t.logpdf(x, *shape)), (lambda x: stats.t.cdf(x, *shape))
    if kind == COUNT:
        rate = math.exp(hypers[0] - hypers[1]) + n
        shape = (math.exp(hypers[0]) + seen.sum(), rate / (rate + 1))
        return (lambda x: stats.nbinom.logpmf(x, *shape)), (lambda x: stats.nbinom.cdf(x, *shape))
    weights = level_weights(table, column, hypers)
    weights = weights + np.bincount(seen.astype(int), minlength=len(weights))
    return (lambda x: np.log(weights[np.int64(x)] / weights.sum())), None


def log_marginal(table, column, hypers, rows):
    """By the chain rule."""
    cells = table.by_row[list(rows), column].astype(float)
    return sum(predictive(table, column, hypers, cells[:i])[0](x) for i, x in enumerate(cells) if x == x)


@functools.cache
def partitions(n):
    """Every partition of n items, with parts numbered in order of first appearance."""
    return [()] if n == 0 else [(*p, k) for p in partitions(n - 1) for k in range(max(p, default=-1) + 2)]


def canonical(labels):
    names = {}
    return tuple(names.setdefault(label, len(names)) for label in labels)


def parts(partition):
    return [tuple(i for i, label in enumerate(partition) if label == k) for k in range(max(partition) + 1)]


def restaurant(partition, alpha):
    """The probability of a partition, one customer at a time."""
    return math.prod((partition[:i].count(k) or alpha) / (i + alpha) for i, k in enumerate(partition))


@functools.cache
def alpha_weights(partition):
    return ALPHA_PRIOR * [restaurant(partition, alpha) for alpha in ALPHAS]


def key_of(state):
    views = state.views.tolist()
    return canonical(views), tuple(canonical(state.clusters[view].tolist()) for view in dict.fromkeys(views))


class Posterior:
    """The probability of each key: the views, and each view's clusters. Concentrations are summed over."""

    def __init__(self, table):
        self.table, self.priors = table, fixed_priors(table)
        marginal = functools.cache(lambda j, rows: log_marginal(table, j, self.priors.location[j], rows))

        @functools.cache
        def log_view(columns, clusters):
            likelihood = sum(marginal(j, rows) for j in columns for rows in parts(clusters))
            return likelihood + math.log(alpha_weights(clusters).sum())

        self.keys = [
            (views, clusters)
            for views in partitions(table.n_columns)
            for clusters in itertools.product(partitions(table.n_rows), repeat=max(views) + 1)
        ]
        log_joint = np.array(
            [
                math.log(alpha_weights(views).sum()) + sum(map(log_view, parts(views), clusters))
                for views, clusters in self.keys
            ]
        )
        self.log_evidence = logsumexp(log_joint)
        self.probabilities = np.exp(log_joint - self.log_evidence)

    def state(self, key, rng):
        """With concentrations drawn given the partitions."""
        weights = [alpha_weights(partition) for partition in (key[0], *key[1])]
        alphas = [ALPHAS[int(rng.random() * each.sum() > each[0])] for each in weights]
        clusters, hypers = np.array(key[1], np.uint8), self.priors.location.copy()
        return State(np.array(key[0]), clusters, np.array(alphas[1:]), float(alphas[0]), hypers)

    def draw(self, n, rng):
        return [self.state(self.keys[i], rng) for i in rng.choice(len(self.keys), n, p=self.probabilities)]

    def p_value(self, keys):
        """The least p-value of three chi-square tests: of whole keys, the views, and one view's clusters."""
        aspects = (lambda key: key, lambda key: key[0], lambda key: key[1][0])
        return min(self._chi_square(Counter(map(aspect, keys)), aspect) for aspect in aspects)

    def _chi_square(self, seen, aspect):
        expected = Counter()
        for key, probability in zip(self.keys, self.probabilities * seen.total(), strict=True):
            expected[aspect(key)] += probability
        counts = np.array([(seen[each], expected[each]) for each in expected])
        is_rare = counts[:, 1] < 10
        pooled = np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)]) if is_rare.any() else counts
        return stats.chisquare(*pooled.T).pvalue
