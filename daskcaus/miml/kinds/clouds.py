"""The separate clouds of instances in a sample, and the metric that shows them. No label is used."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy
from sklearn.utils.extmath import randomized_svd

from ...stats.kernels import evenly_spaced, finite_product, pieces, row_keys, squared_distances
from ..ragged import Ragged
from .gaps import SIGMAS, clouds_of
from .mixture import StudentMixture, fit_mixture, likeliest, log_densities, responsibilities, whitening_of
from .scaling import Scaler, fit_scaler

# A shared covariance costs the square of this for each instance and step.
_MOST_DIMENSIONS = 128
FIRST_COMPONENTS, _MOST_COMPONENTS = 32, 512
_FEWEST_PER_COMPONENT, _PLENTY_PER_COMPONENT = 10, 300
_SURVEY_STEPS, _STEPS = 10, 20
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Clouds:
    """A mixture's components in the learned metric, and the number of the cloud that each belongs to."""

    centres: NDArray
    log_weights: NDArray
    numbers: NDArray

    def of(self, scaled: NDArray) -> NDArray:
        """The cloud of each instance's likeliest component."""
        return self.numbers[likeliest(scaled, self.centres, self.log_weights)]

    def drawn(self, scaled: NDArray, rng: np.random.Generator) -> NDArray:
        """That of a component which is drawn by its chances."""
        densities = log_densities(squared_distances(scaled, self.centres), self.log_weights, scaled.shape[1])
        below = responsibilities(densities)[0][:, :-1].cumsum(axis=1)
        return self.numbers[(below < rng.random((len(below), 1))).sum(axis=1)]

    def of_instances(self, instances: NDArray, scaler: Scaler) -> NDArray:
        return np.concatenate([self.of(scaler(instances[rows])) for rows in pieces(len(instances))])


@dataclass(frozen=True)
class Survey:
    """A first mixture under one scaling. `n_clouds` is their effective number, by their entropy."""

    scaler: Scaler
    whitening: NDArray
    n_clouds: float


def _is_near_copy(instances: NDArray, rows: NDArray) -> NDArray:
    """Whether each row repeats another but for rounding, as an encoder's output does from batch to batch.

    Such rows are neighbours along any direction, and the first of each run is not counted.
    """
    direction = np.random.default_rng(0).standard_normal((instances.shape[1],), np.float32)
    along = np.concatenate([finite_product(instances[rows[piece]], direction) for piece in pieces(len(rows))])
    order, result = np.argsort(along, kind="stable"), np.zeros(len(rows), bool)
    close = np.flatnonzero(np.diff(along[order]) < _ROUNDING * along.std())
    # Each feature is judged by its own spread, but one that is nothing but rounding must not part rows.
    spreads = instances[rows[:: len(rows) // 256 + 1]].std(axis=0, dtype=float)
    spreads = np.maximum(spreads, np.median(spreads) / 10)
    for at in (close[piece] for piece in pieces(len(close))):
        one, other = (instances[rows[order[each]]].astype(np.float32) for each in (at, at + 1))
        result[order[at + 1]] = (np.abs(one - other) <= _ROUNDING * spreads).all(axis=1)
    return result


def _distinct(instances: NDArray, rows: NDArray, scaler: Scaler) -> NDArray:
    """The rows without their copies, each of which would pass for a cloud."""
    kept = rows[np.unique(row_keys(scaler(instances[rows])), return_index=True)[1]]
    return kept[~_is_near_copy(instances, kept)]


def _principal_axes(points: NDArray) -> NDArray:
    """The axes (features, dimensions) along which the points vary most. There is at least one."""
    _, lengths, axes = randomized_svd(points, min(_MOST_DIMENSIONS, *points.shape), n_iter=2, random_state=0)
    return np.ascontiguousarray(axes[: max(1, np.count_nonzero(lengths > 1e-4 * lengths[0]))].T)


def plain_space(pilot: Ragged, scaling: str) -> tuple[Scaler, NDArray]:
    """A scaling onto the principal axes, and enough distinct rows for a first mixture."""
    scaler = fit_scaler(pilot.instances, scaling)
    # In the order of their values, since rows that are evenly spaced in bags of one size may all be alike.
    rows = evenly_spaced(np.argsort(row_keys(pilot.instances)), FIRST_COMPONENTS * _PLENTY_PER_COMPONENT)
    rows = _distinct(pilot.instances, rows, scaler)
    return replace(scaler, rotation=_principal_axes(scaler(pilot.instances[rows]))), rows


def first_mixture(points: NDArray) -> StudentMixture:
    """Learn a metric from two starts: a whitened one finds content that style outweighs, and a plain one
    finds clouds that make up most of the variance. The likelier mixture wins."""
    n_components = int(np.clip(len(points) // _FEWEST_PER_COMPONENT, 1, FIRST_COMPONENTS))
    starts = (np.eye(points.shape[1], dtype=np.float32), whitening_of(points))
    mixtures = [fit_mixture(points, start, n_components, _SURVEY_STEPS) for start in starts]
    return max(mixtures, key=lambda mixture: mixture.log_likelihood)


def survey(pilot: Ragged, scaling: str) -> Survey:
    scaler, rows = plain_space(pilot, scaling)
    points = scaler(pilot.instances[rows])
    mixture = first_mixture(points)
    sizes = np.bincount(clouds_of(points @ mixture.whitening, mixture, pilot.owners[rows]), mixture.sizes)
    return Survey(scaler, mixture.whitening, float(np.exp(entropy(sizes))))


def _information_criterion(mixture: StudentMixture, n_points: int) -> float:
    """Schwarz's criterion, for each point, so that samples of different sizes compare."""
    n_parameters = mixture.centres.size + len(mixture.centres)
    return mixture.log_likelihood / mixture.sizes.sum() - n_parameters * np.log(n_points) / (2 * n_points)


def find_clouds(pilot: Ragged, first: Survey) -> tuple[Scaler, Clouds]:
    """The metric and the clouds. The components double while they fit better and clouds have few each."""
    rows = _distinct(pilot.instances, np.arange(len(pilot.instances)), first.scaler)
    points, owners = first.scaler(pilot.instances)[rows], pilot.owners[rows]
    if len(points) <= FIRST_COMPONENTS:  # So few distinct instances are categories, and each is a cloud.
        return first.scaler, Clouds(points, np.zeros(len(points), np.float32), np.arange(len(points)))
    n_components = min(len(points) // _FEWEST_PER_COMPONENT, FIRST_COMPONENTS)
    whitening, merit = first.whitening, -np.inf
    while n_components <= min(_MOST_COMPONENTS, len(points) // _FEWEST_PER_COMPONENT):
        trial = fit_mixture(points, whitening, n_components, _STEPS)
        if (reached := _information_criterion(trial, len(points))) <= merit:
            break
        mixture, whitening, merit = trial, trial.whitening, reached
        numbers = clouds_of(points @ whitening, mixture, owners)
        # A curved or skewed cloud needs about three components to follow its shape.
        if 3 * (numbers.max() + 1) <= n_components or 2 * len(numbers) < n_components:
            break
        n_components *= 2
    scaler = replace(first.scaler, rotation=first.scaler.rotation @ whitening)
    # A stretch of a continuum whose amount varies by itself among bags could act by itself.
    numbers = clouds_of(points @ whitening, mixture, owners, SIGMAS)
    return scaler, Clouds(mixture.centres, mixture.log_weights, numbers)
