"""A mixture of Student's t distributions with one shared covariance, fitted by EM (Peel and McLachlan, 2000).

The shared covariance gives the metric: whitened by it, a direction counts for as much as it tells the
components apart, however little variance it has. A cloud that is curved or skewed takes several components.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...stats.kernels import finite_product, pieces, raised_distances, squared_distances
from .cells import cells_of, means_by_cell

# Degrees of freedom. Few enough that outliers don't drag a centre, and enough to leave normal clouds round.
_FREEDOM = 8
# The halves of a normal cloud lie 2.65 of their own deviations apart, so components nearer than this are one.
_LEAST_SEPARATION = 2.5
_FEWEST_MEMBERS = 3
_LLOYD_STEPS = 5
# EM ends once a step joins no components, and moves the log likelihood of a point by less than this.
_SETTLED = 1e-4
# No direction is stretched by more than the root of this, relative to the mean variance.
_VARIANCE_FLOOR = 1e-3


@dataclass(frozen=True)
class StudentMixture:
    """``points @ whitening`` has round components around `centres`, with `sizes` members each."""

    whitening: NDArray
    centres: NDArray
    sizes: NDArray
    log_likelihood: float

    @property
    def log_weights(self) -> NDArray:
        return np.log(self.sizes / self.sizes.sum()).astype(np.float32)


def log_densities(distances: NDArray, log_weights: NDArray, n_dimensions: int) -> NDArray:
    """Each component's weighted log density, less a constant, from squared distances (points, components)."""
    densities = distances + _FREEDOM
    np.log(densities, out=densities)
    densities *= -(_FREEDOM + n_dimensions) / 2
    densities += log_weights
    return densities


def likeliest(points: NDArray, centres: NDArray, log_weights: NDArray) -> NDArray:
    """Each point's component. The greatest density is the least of its powers that needs no logarithm."""
    scales = np.exp(-2 * log_weights / (_FREEDOM + points.shape[1]))
    return raised_distances(points, centres, _FREEDOM, finite_product, scales).argmin(axis=1)


def responsibilities(densities: NDArray) -> tuple[NDArray, NDArray]:
    """The chance that each point comes from each component, and the log of the point's total density.

    The chances overwrite the log `densities`.
    """
    highest = densities.max(axis=1, keepdims=True)
    shares = np.subtract(densities, highest, out=densities)
    # The floor keeps denormal numbers, which are very slow, out of later products.
    np.exp(np.maximum(shares, -40, out=shares), out=shares)
    totals = shares.sum(axis=1, keepdims=True)
    shares *= 1 / totals
    return shares, np.log(totals) + highest


def _whitening(covariance: NDArray, n_points: int) -> NDArray:
    variances, directions = np.linalg.eigh(covariance.astype(np.float64))
    variances = variances.clip(0)
    # A sample understates the smallest variances, the more so the fewer points it has for each dimension.
    variances += np.median(variances) * len(variances) / n_points + _VARIANCE_FLOOR * variances.mean() + 1e-6
    return (directions / np.sqrt(variances)).astype(np.float32)


def whitening_of(deviations: NDArray) -> NDArray:
    """The matrix that makes deviations (points, dimensions) round. Long ones count for less."""
    squares = np.einsum("ij,ij->i", deviations, deviations)
    weights = np.minimum(1, 2 * np.median(squares) / np.maximum(squares, 1e-12))
    return _whitening((deviations.T * weights) @ deviations / len(deviations), len(deviations))


def _merge_close(means: NDArray, sizes: NDArray, whitening: NDArray) -> tuple[NDArray, NDArray]:
    """Join the components that are each other's nearest and too close, and drop those with no members."""
    centres, each = means @ whitening, np.arange(len(means))
    # The noise in two estimated centres adds this much to their squared distance.
    gaps = squared_distances(centres, centres) - centres.shape[1] * np.add.outer(1 / sizes, 1 / sizes)
    np.fill_diagonal(gaps, np.inf)
    nearest = gaps.argmin(axis=1)
    stay = each[(nearest[nearest] == each) & (each < nearest) & (gaps[each, nearest] < _LEAST_SEPARATION**2)]
    totals, sizes = means * sizes[:, None], sizes.copy()
    totals[stay] += totals[nearest[stay]]
    sizes[stay] += sizes[nearest[stay]]
    sizes[nearest[stay]] = 0
    alive = sizes >= min(_FEWEST_MEMBERS, sizes.max())
    return totals[alive] / sizes[alive, None], sizes[alive]


def _expected_sums(
    points: NDArray, whitening: NDArray, centres: NDArray, weights: NDArray
) -> tuple[Any, ...]:
    """The E step on a few points: their log likelihood, each component's members, those members' weights and
    weighted sum, and the weighted scatter of all. Far points weigh less."""
    from .numba_kernels import student_e_step

    whitened = points @ whitening
    pulls = finite_product(whitened, centres.T)
    log_likelihood, sizes, by_centre, by_point = student_e_step(whitened, centres, weights, _FREEDOM, pulls)
    return log_likelihood, sizes, by_centre, pulls.T @ points, (points.T * by_point) @ points


def fit_mixture(points: NDArray, whitening: NDArray, n_components: int, n_steps: int) -> StudentMixture:
    """Start from k-means in the metric of `whitening`, and end with `n_components` or fewer."""
    n_points, whitened = len(points), points @ whitening
    _, cells = cells_of(whitened, n_components, _LLOYD_STEPS)
    means = means_by_cell(points, cells)
    whitening, sizes = whitening_of(points - means[cells]), np.bincount(cells).astype(np.float32)
    log_likelihood = -np.inf
    for _ in range(n_steps):
        before, n_before = log_likelihood, len(sizes)
        means, sizes = _merge_close(means, sizes, whitening)
        centres = means @ whitening
        parts = (
            _expected_sums(points[rows], whitening, centres, sizes / n_points) for rows in pieces(n_points)
        )
        log_likelihood, sizes, pulls, totals, scatter = reduce(lambda a, b: tuple(map(add, a, b)), parts)
        log_likelihood += n_points * np.linalg.slogdet(whitening)[1]
        means = totals / pulls[:, None]
        whitening = _whitening((scatter - totals.T @ means) / pulls.sum(), n_points)
        if len(sizes) == n_before and abs(log_likelihood - before) < _SETTLED * n_points:
            break
    return StudentMixture(whitening, means @ whitening, sizes, float(log_likelihood))
