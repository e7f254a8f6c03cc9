"""The predictive distribution of one column in each of many clusters, in NumPy.

All arrays of parameters have one entry per cluster. ``without`` gives, for fitted cells, the distribution in
each cell's own cluster had the cell not been seen. A *curve* is a distribution on the column's grid: the
probability of each level, or else the cumulative probability at each grid point.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betainc, expit, gammaln, ndtr, stdtr

from ..sampler.state import LEAST_WEIGHT
from ..schema.table import BINARY, CONTINUOUS, COUNT, EncodedTable
from .model import choose

_GRID_QUANTILES, _GRID_STEPS = 96, 96
_MOST_COUNTS_ON_GRID = 512
# From here on, Wallace's normalising transform gives Student's probabilities to 1e-4, ten times faster.
_NEARLY_NORMAL = 30


class Student(NamedTuple):
    kappa: NDArray
    mean: NDArray
    scatter: NDArray
    nu: NDArray
    floor: float

    def without(self, own: NDArray, x: NDArray) -> "Student":
        kappa, gap = self.kappa[own], x - self.mean[own]
        scatter = np.maximum(self.scatter[own] - gap * gap * kappa / (kappa - 1) - self.floor, 1e-12)
        return Student(kappa - 1, self.mean[own] - gap / (kappa - 1), scatter, self.nu[own] - 1, self.floor)

    def with_last_axis(self) -> "Student":
        """With a last axis added, to broadcast against cells or a grid."""
        kappa, mean, scatter, nu = (each[:, None] for each in self[:4])
        return Student(kappa, mean, scatter, nu, self.floor)

    @property
    def width(self) -> NDArray:
        """The squared scale times the degrees of freedom."""
        return self.scatter * (self.kappa + 1) / self.kappa

    def log_density(self, x: NDArray) -> NDArray:
        result = x - self.mean
        result *= result
        result /= self.width
        np.log1p(result, out=result)
        result *= -(self.nu + 1) / 2
        result += gammaln((self.nu + 1) / 2) - gammaln(self.nu / 2) - 0.5 * np.log(np.pi * self.width)
        return result

    def curves(self, grid: NDArray) -> NDArray:
        tall = self.with_last_axis()
        scaled = (grid - tall.mean) / np.sqrt(tall.width)
        result = ndtr(np.sign(scaled) * np.sqrt(np.maximum(tall.nu - 0.5, 0) * np.log1p(scaled**2)))
        heavy = self.nu < _NEARLY_NORMAL
        result[heavy] = stdtr(tall.nu[heavy], scaled[heavy] * np.sqrt(tall.nu[heavy]))
        return result

    def draw(self, clusters: NDArray, rng: Generator) -> NDArray:
        scales = np.sqrt(self.width / self.nu)
        return self.mean[clusters] + scales[clusters] * rng.standard_t(self.nu[clusters])


class NegativeBinomial(NamedTuple):
    shape: NDArray
    rate: NDArray

    def without(self, own: NDArray, x: NDArray) -> "NegativeBinomial":
        return NegativeBinomial(np.maximum(self.shape[own] - x, 1e-12), np.maximum(self.rate[own] - 1, 1e-12))

    def with_last_axis(self) -> "NegativeBinomial":
        return NegativeBinomial(self.shape[:, None], self.rate[:, None])

    def log_density(self, x: NDArray) -> NDArray:
        if x.ndim == 1 and self.shape.shape[-1] == 1 and len(distinct := np.unique(x)) < len(x):
            return self.log_density(distinct)[:, np.searchsorted(distinct, x)]
        ways = gammaln(self.shape + x) - gammaln(self.shape) - gammaln(x + 1)
        return ways - self.shape * np.log1p(1 / self.rate) - x * np.log1p(self.rate)

    def curves(self, grid: NDArray) -> NDArray:
        return betainc(self.shape[:, None], grid + 1, (self.rate / (self.rate + 1))[:, None])

    def draw(self, clusters: NDArray, rng: Generator) -> NDArray:
        return rng.poisson(np.minimum(rng.gamma(self.shape[clusters], 1 / self.rate[clusters]), 1e15))


class Levels(NamedTuple):
    """`weights` is clusters by levels. Entry i is cluster ``rows[i]`` less one of level ``taken[i]``."""

    weights: NDArray
    totals: NDArray
    rows: NDArray
    taken: NDArray

    def without(self, own: NDArray, x: NDArray) -> "Levels":
        return Levels(self.weights, self.totals[own] - 1, own, x.astype(int))

    def with_last_axis(self) -> "Levels":
        return Levels(self.weights, self.totals[:, None], self.rows[:, None], self.taken[:, None])

    def log_density(self, x: NDArray) -> NDArray:
        if self.rows.shape[-1] == 1 and len(x) > self.weights.shape[1]:
            return self.log_density(np.arange(self.weights.shape[1]))[:, x.astype(int)]
        return np.log((self.weights[self.rows, x.astype(int)] - (self.taken == x)) / self.totals)

    def curves(self, grid: NDArray) -> NDArray:
        return (self.weights[self.rows] - (self.taken[:, None] == grid)) / self.totals[:, None]

    def draw(self, clusters: NDArray, rng: Generator) -> NDArray:
        return choose(self.weights / self.totals[:, None], clusters, rng)


Predictive = Student | NegativeBinomial | Levels


def predictive(
    table: EncodedTable, column: int, clusterings: list[NDArray], sizes: NDArray, hypers: NDArray
) -> Predictive:
    """For each sample in turn, the predictive of its ``sizes[s]`` clusters, of which the last is new."""
    _, kind, first, width = table.layout[column]
    present = ~np.isnan(table.by_column[column])
    x = table.by_column[column][present].astype(float)
    labels = [clusters[present].astype(np.intp) for clusters in clusterings]
    one, two, three, four = np.repeat(hypers, sizes, axis=0).T

    def sums(values: NDArray | None) -> NDArray:
        return np.concatenate([np.bincount(each, values, sizes[s]) for s, each in enumerate(labels)])

    if kind == CONTINUOUS:
        n, kappa, nu, floor = sums(None), np.exp(two), np.exp(four), table.constants[first]
        mean = (sums(x) + kappa * one) / (kappa + n)
        scatter = np.maximum(sums(x * x) + kappa * one**2 - (kappa + n) * mean**2, 0)
        return Student(kappa + n, mean, nu * np.exp(three) + scatter + n * floor, nu + n, floor)
    if kind == COUNT:
        return NegativeBinomial(np.exp(one) + sums(x), np.exp(one - two) + sums(None))
    n_levels, codes, tilt = width - 1, x.astype(int), expit(two)[:, None]
    counts = [np.bincount(own * n_levels + codes, None, sizes[s] * n_levels) for s, own in enumerate(labels)]
    frequencies = table.constants[first + 1 : first + width]
    base = np.hstack([1 - tilt, tilt]) if kind == BINARY else tilt * frequencies + (1 - tilt) / n_levels
    weights = np.concatenate(counts).reshape(-1, n_levels) + np.exp(one)[:, None] * base + LEAST_WEIGHT
    return Levels(weights, weights.sum(axis=1), np.arange(len(weights)), np.full(len(weights), -1))


def grid_for(table: EncodedTable, column: int) -> NDArray:
    """Every level; or points that are dense where the cells are, and reach well beyond them."""
    _, kind, first, width = table.layout[column]
    if table.has_levels(column):
        return np.arange(width - 1)
    x = table.by_column[column].astype(float)
    x = x[~np.isnan(x)]
    quantiles = np.quantile(x, np.linspace(0, 1, _GRID_QUANTILES), method="nearest")
    if kind == COUNT:
        top = 2 * x.max() + 30
        if top < _MOST_COUNTS_ON_GRID:
            return np.arange(top)
        return np.unique(np.concatenate([[0], quantiles, np.geomspace(1, top, _MOST_COUNTS_ON_GRID).round()]))
    # A value that many cells share is a spike, which needs points on both sides.
    values, repeats = np.unique(quantiles, return_counts=True)
    flanks = values[repeats > 1, None] + np.sqrt(table.constants[first]) * np.array([-3, -1, 1, 3])
    tails = np.geomspace(0.1, 50, 16)
    even = np.linspace(x.min(), x.max(), _GRID_STEPS)
    return np.unique(np.concatenate([values, flanks.ravel(), even, x.min() - tails, x.max() + tails]))


def probabilities_at(curves: NDArray, grid: NDArray, points: NDArray) -> NDArray:
    """Each cumulative curve at its own point, by linear interpolation."""
    places, rows = np.interp(points, grid, np.arange(len(grid))), np.arange(len(curves))
    below = np.minimum(places.astype(int), len(grid) - 2)
    return curves[rows, below] + (places - below) * (curves[rows, below + 1] - curves[rows, below])
