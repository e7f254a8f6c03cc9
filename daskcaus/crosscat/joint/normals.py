"""A mixture of multivariate normals, fitted to rows whose coordinates are known only to lie in intervals.

Components lie in strata, and their means have a normal prior about their stratum's centre. Each one's
variances are shrunk towards the others'. Its correlations are shrunk towards its stratum's, those towards the
pooled ones, and those towards zero. The fit is by stochastic EM.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

from .filtering import derivatives, log_joints

_STEPS = 20
_STEPS_BETWEEN_MOVES = 4
# A level says little of its coordinate, so plain EM would need several times the steps for its correlations.
_MOMENTUM = 0.8
# In nats: how far a component may fall behind and still be followed, in a query and in a row's move.
_LAG = 16.0
_LAG_OF_A_MOVE = 6.0
_HELD_OUT = 1 / 8
_MOST_HELD_OUT = 400
_NEIGHBOURS = (1, 1), (1, 4), (1, 1 / 4), (4, 1), (1 / 4, 1)
_DEGREES_OF_FREEDOM = 2.0 ** np.arange(9)


class Intervals(NamedTuple):
    """The ends, of shape (rows, coordinates), and the order in which coordinates are conditioned on."""

    lower: NDArray
    upper: NDArray
    order: NDArray

    def take(self, rows: NDArray) -> "Intervals":
        return Intervals(self.lower[rows], self.upper[rows], self.order)


class Components(NamedTuple):
    log_weights: NDArray
    means: NDArray
    covariances: NDArray

    def log_joints(self, intervals: Intervals, lag: float = _LAG, firsts: NDArray | None = None) -> NDArray:
        firsts = np.zeros(len(intervals.lower), int) if firsts is None else firsts
        return log_joints(*intervals, *self, lag, firsts)

    @classmethod
    def averaged(cls, mixtures: list["NormalMixture"]) -> "Components":
        """The heaviest come first, so that `log_joints` soon has a good one to beat."""
        parts = [mixture.predictive for mixture in mixtures]
        log_weights, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(-log_weights, kind="stable")
        return cls(log_weights[order] - np.log(len(mixtures)), means[order], covariances[order])


class Shrinkage(NamedTuple):
    """Each prior's weight, in rows."""

    to_pooled: float
    to_zero: float

    @classmethod
    def usual(cls, n_coordinates: int) -> "Shrinkage":
        return cls(n_coordinates + 10, n_coordinates / 10)


@dataclass(frozen=True)
class NormalMixture:
    """`doubts` are the covariances of the means' estimates. Their prior has `centres` and `between`."""

    clusters: NDArray
    strata: NDArray
    sizes: NDArray
    means: NDArray
    covariances: NDArray
    doubts: NDArray
    centres: NDArray
    between: NDArray
    shrinkage: Shrinkage

    @property
    def predictive(self) -> Components:
        return Components(np.log(self.sizes / self.sizes.sum()), self.means, self.covariances + self.doubts)


def fit_mixture(intervals: Intervals, clusters: NDArray, strata: NDArray, rng: Generator) -> NormalMixture:
    """From a first partition of the rows, in which -1 stands for no cluster, and each cluster's stratum.

    Some rows are held out of all but the last steps, and choose the shrinkage.
    """
    n_rows, size = intervals.lower.shape
    n_components = clusters.max() + 1
    identities = np.tile(np.eye(size), (n_components, 1, 1))
    fit = NormalMixture(
        clusters,
        strata,
        np.ones(n_components),
        np.zeros((n_components, size)),
        identities / 2,
        identities,
        np.zeros((n_components, size)),
        np.eye(size),
        Shrinkage.usual(size),
    )
    is_held_out = rng.random(clusters.shape) < min(_HELD_OUT, _MOST_HELD_OUT / n_rows)
    earlier = fit
    for step in range(_STEPS):
        is_moving = step > 0 and step % _STEPS_BETWEEN_MOVES == 0
        is_held_out &= step < _STEPS - _STEPS_BETWEEN_MOVES
        if is_moving:
            ahead = earlier = _reassigned(fit, intervals, rng)
        else:
            ahead = _extrapolated(earlier, fit) if step > 1 else fit
            earlier = fit
        fit = _updated(ahead, intervals, 1.0 - is_held_out, is_held_out if is_moving else None)
    return fit


def bootstrapped(fit: NormalMixture, intervals: Intervals, rng: Generator) -> Components:
    """A refit to randomly weighted rows, which stands for a posterior draw (Newton and Raftery, 1994)."""
    weights = rng.standard_exponential(fit.clusters.shape)
    for step in range(2 * _STEPS_BETWEEN_MOVES):
        fit = fit if step % _STEPS_BETWEEN_MOVES else _reassigned(fit, intervals, rng)
        fit = _updated(fit, intervals, weights)
    return fit.predictive._replace(covariances=fit.covariances)


def _reassigned(fit: NormalMixture, intervals: Intervals, rng: Generator) -> NormalMixture:
    """With each row's component drawn anew, and those that are left empty dropped."""
    joints = fit.predictive.log_joints(intervals, _LAG_OF_A_MOVE, fit.clusters)
    kept, clusters = np.unique((joints + rng.gumbel(size=joints.shape)).argmax(axis=1), return_inverse=True)
    own = "strata", "sizes", "means", "covariances", "doubts", "centres"
    return replace(fit, clusters=clusters, **{name: getattr(fit, name)[kept] for name in own})


def _extrapolated(earlier: NormalMixture, fit: NormalMixture) -> NormalMixture:
    """Nesterov's step for the covariances. It is taken on their roots, so that they stay positive."""
    roots = np.linalg.cholesky(fit.covariances)
    roots += _MOMENTUM * (roots - np.linalg.cholesky(earlier.covariances))
    return replace(fit, covariances=roots @ roots.transpose(0, 2, 1))


def _updated(
    fit: NormalMixture, intervals: Intervals, weights: NDArray, judges: NDArray | None = None
) -> NormalMixture:
    """A Newton step for each mean, and then an EM step for the covariances. `judges` choose the shrinkage."""
    prior = np.linalg.inv(fit.between)
    means = fit.means.copy()
    doubts = np.empty_like(fit.covariances)
    scatters = np.empty_like(fit.covariances)
    sizes = np.empty(len(means))
    for k, covariance in enumerate(fit.covariances):
        rows = np.flatnonzero((fit.clusters == k) & (weights > 0))
        scores, information = _sites(intervals.take(rows), weights[rows], means[k], covariance, fit.doubts[k])
        sizes[k] = weights[rows].sum() + 0.01
        doubts[k] = np.linalg.inv(information + prior)
        step = doubts[k] @ (weights[rows] @ scores - prior @ (means[k] - fit.centres[k]))
        means[k] += step
        scores -= information @ step / sizes[k]
        # The last term allows for the mean's having been estimated, as REML does.
        excess = (scores.T * weights[rows]) @ scores - information
        excess += information @ doubts[k] @ information / sizes[k]
        scatters[k] = sizes[k] * covariance + covariance @ excess @ covariance
    shifts = _shifts_of_centres(fit, means, doubts, prior)
    centres = fit.centres + shifts
    means += np.einsum("kij,kj->ki", doubts, shifts @ prior)
    # Expectation propagation would swing between too much doubt and too little, so precisions are damped.
    doubts = 2 * np.linalg.inv(np.linalg.inv(doubts) + np.linalg.inv(fit.doubts))
    identity = np.eye(len(prior))
    between = ((means - centres).T @ (means - centres) + doubts.sum(axis=0)) / len(means)
    # Links among the means are shrunk as those among the rows are, and by one component more.
    weight = fit.shrinkage.to_zero / sizes.sum() + 1 / len(means)
    between = (between + weight * identity * np.diag(between).mean()) / (1 + weight)
    spreads = _shrunk_spreads(np.einsum("kii->ki", scatters), sizes)
    scales = spreads[:, :, None] * spreads[:, None]
    pooled = (scatters / scales).sum(axis=0)
    pooled /= np.sqrt(np.outer(np.diag(pooled), np.diag(pooled)))
    shares_stratum = 1.0 * (fit.strata[:, None] == fit.strata)
    stratum_scatters = np.tensordot(shares_stratum, scatters / scales, 1)
    stratum_sizes = (shares_stratum @ sizes)[:, None, None]

    def shrunk(shrinkage: Shrinkage) -> NormalMixture:
        to_pooled, to_zero = shrinkage
        correlations = (sizes.sum() * pooled + to_zero * identity) / (sizes.sum() + to_zero)
        correlations = (stratum_scatters + to_pooled * correlations) / (stratum_sizes + to_pooled)
        covariances = (scatters + to_pooled * scales * correlations) / (sizes + to_pooled)[:, None, None]
        covariances = (covariances + covariances.transpose(0, 2, 1)) / 2 + 1e-7 * identity
        return NormalMixture(
            fit.clusters, fit.strata, sizes, means, covariances, doubts, centres, between, shrinkage
        )

    if judges is None or not judges.any():
        return shrunk(fit.shrinkage)
    return shrunk(_climbed(fit.shrinkage, len(prior), lambda each: _merit(shrunk(each), intervals, judges)))


def _shifts_of_centres(fit: NormalMixture, means: NDArray, doubts: NDArray, prior: NDArray) -> NDArray:
    """A Newton step for each stratum's centre, with its means integrated out and a standard normal prior."""
    shifts = np.empty_like(means)
    for stratum in np.unique(fit.strata):
        own = fit.strata == stratum
        centre = fit.centres[own][0]
        information = own.sum() * prior - prior @ doubts[own].sum(axis=0) @ prior + np.eye(len(prior))
        shifts[own] = np.linalg.solve(information, prior @ (means[own] - centre).sum(axis=0) - centre)
    return shifts


def _climbed(shrinkage: Shrinkage, n_coordinates: int, merit: Callable[[Shrinkage], float]) -> Shrinkage:
    """The nearest peak of `merit`, in steps that change one weight fourfold.

    The prior about the pooled correlations stays a proper inverse Wishart, with more rows than coordinates.
    """
    merit = cache(merit)
    while True:
        near = (Shrinkage(*np.multiply(shrinkage, pair)) for pair in _NEIGHBOURS)
        best = max((each for each in near if each.to_pooled > n_coordinates), key=merit)
        if best == shrinkage:
            return best
        shrinkage = best


def _sites(
    intervals: Intervals, weights: NDArray, mean: NDArray, covariance: NDArray, doubt: NDArray
) -> tuple[NDArray, NDArray]:
    """The rows' scores and information, by averaged expectation propagation (Dehaene and Barthelmé, 2018).

    Derivatives at the mean's mode alone would understate how surely a component keeps to one level.
    """
    scores, information = derivatives(*intervals, weights, mean, covariance + doubt)
    without_doubt = np.linalg.inv(np.eye(len(mean)) - information @ doubt / (weights.sum() + 0.01))
    return scores @ without_doubt.T, without_doubt @ information


def _shrunk_spreads(squares: NDArray, sizes: NDArray) -> NDArray:
    """Standard deviations, under each coordinate's likeliest inverse chi-square prior (Smyth, 2004)."""
    squares = np.maximum(squares, 1e-9)
    freedom = _DEGREES_OF_FREEDOM[:, None, None]
    total = freedom + sizes[:, None]
    usual = squares.sum(axis=0) / sizes.sum()
    for _ in range(12):
        usual = 1 / (total / (freedom * usual + squares)).mean(axis=1, keepdims=True)
    evidence = gammaln(total / 2) - gammaln(freedom / 2) + freedom / 2 * np.log(freedom * usual)
    evidence = evidence - total / 2 * np.log(freedom * usual + squares)
    best = evidence.sum(axis=1, keepdims=True).argmax(axis=0)
    return np.sqrt(np.take_along_axis((freedom * usual + squares) / total, best[None], axis=0)[0])


def _merit(fit: NormalMixture, intervals: Intervals, is_held_out: NDArray) -> float:
    """The held-out log likelihood, with a log-normal prior that keeps a few rows from choosing wildly."""
    joints = fit.predictive.log_joints(intervals.take(is_held_out), _LAG_OF_A_MOVE, fit.clusters[is_held_out])
    departures = np.log(np.divide(fit.shrinkage, Shrinkage.usual(len(intervals.order))))
    return float(logsumexp(joints, axis=1).sum() - departures @ departures / 4)
