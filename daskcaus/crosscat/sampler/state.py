"""The model's priors and a chain's state, as flat arrays."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

from ..schema.table import BINARY, CATEGORICAL, CONTINUOUS, COUNT, EncodedTable

# A row's cluster is one byte, whose last value marks a row that has none yet.
MAX_CLUSTERS = UNSEATED = 255
N_HYPERS = 4
# No level is ever impossible, and counts can be added to a weight and taken away again without cancelling it.
LEAST_WEIGHT = 1e-6

# Each column hyperparameter is normal on the scale named here: (location, scale). Scale 0 fixes it.
_HYPERPRIORS = {
    # mean, log of the weight of that mean, log variance, log degrees of freedom
    CONTINUOUS: [(0.0, 1.0), (-0.5, 1.5), (-1.0, 2.0), (1.0, 1.25)],
    # log strength, logit of the mean rate
    BINARY: [(0.5, 1.5), (0.0, 1.5), (0.0, 0.0), (0.0, 0.0)],
    # log strength, logit of the share of the strength that follows the levels' frequencies
    CATEGORICAL: [(0.5, 2.0), (1.0, 1.5), (0.0, 0.0), (0.0, 0.0)],
    # log shape, log mean rate (about the column's own mean)
    COUNT: [(0.5, 1.5), (0.0, 1.0), (0.0, 0.0), (0.0, 0.0)],
}


@dataclass(frozen=True)
class Concentration:
    """The prior for the concentration of a Chinese restaurant process: Gamma(1, 1), on a geometric grid."""

    grid: NDArray = field(default_factory=lambda: np.geomspace(0.01, 100, 41))

    @cached_property
    def log_weights(self) -> NDArray:
        log_density = np.log(self.grid) - self.grid
        return log_density - logsumexp(log_density)

    @cached_property
    def _cumulative(self) -> NDArray:
        return np.cumsum(np.exp(self.log_weights))[:-1]

    def draw(self, size: int, rng: np.random.Generator) -> NDArray:
        return self.grid[np.searchsorted(self._cumulative, rng.random(size))]

    def draw_given(self, n_parts: NDArray, n_items: int, rng: np.random.Generator) -> NDArray:
        """One draw from the posterior for each of several partitions of `n_items` items."""
        log_posterior = self.log_weights + gammaln(self.grid) - gammaln(self.grid + n_items)
        log_posterior = log_posterior + np.multiply.outer(n_parts, np.log(self.grid))
        return self.grid[np.argmax(log_posterior + rng.gumbel(size=log_posterior.shape), axis=1)]

    def log_joint(self, alpha: float, sizes: NDArray) -> float:
        """The log probability of a concentration together with a partition into parts of these sizes."""
        prior = self.log_weights[min(int(np.searchsorted(self.grid, alpha)), len(self.grid) - 1)]
        partition = len(sizes) * np.log(alpha) + gammaln(sizes).sum()
        return float(prior + partition + gammaln(alpha) - gammaln(alpha + sizes.sum()))


@dataclass(frozen=True)
class Priors:
    """`location` and `scale`, of shape (columns, N_HYPERS), give each hyperparameter a normal prior."""

    location: NDArray
    scale: NDArray
    rows: Concentration = field(default_factory=Concentration)
    columns: Concentration = field(default_factory=Concentration)

    @classmethod
    def default(cls, table: EncodedTable) -> "Priors":
        location, scale = np.array([_HYPERPRIORS[kind] for kind in table.kinds]).transpose(2, 0, 1).copy()
        for column in np.flatnonzero(table.kinds == COUNT):
            location[column, 1] = np.log(np.nanmean(table.by_row[:, column], dtype=float) + 0.01)
        return cls(location, scale)

    def log_density(self, hypers: NDArray) -> float:
        free = self.scale > 0
        scale = self.scale[free]
        deviations = (hypers - self.location)[free] / scale
        return float(-np.sum(0.5 * deviations**2 + np.log(scale * np.sqrt(2 * np.pi))))


@dataclass
class State:
    """One point of a chain. Between moves, views and clusters are numbered from 0 without gaps.

    Attributes
    ----------
    views : int64 array of shape (columns,)
    clusters : uint8 array of shape (views, rows)
    row_alphas : float64 array of shape (views,)
    column_alpha : float
    hypers : float64 array of shape (columns, N_HYPERS)
    """

    views: NDArray
    clusters: NDArray
    row_alphas: NDArray
    column_alpha: float
    hypers: NDArray

    def columns_of(self, view: int) -> NDArray:
        return np.flatnonzero(self.views == view)

    def add_views(self, clusters: NDArray, alphas: NDArray) -> None:
        self.clusters = np.vstack([self.clusters, clusters])
        self.row_alphas = np.append(self.row_alphas, alphas)

    def drop_empty_views(self) -> None:
        used = np.bincount(self.views, minlength=len(self.clusters)) > 0
        self.views = (np.cumsum(used) - 1)[self.views]
        self.clusters, self.row_alphas = self.clusters[used], self.row_alphas[used]
