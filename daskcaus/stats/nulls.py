"""Null distributions of a squared cross-covariance: asymptotic, and by permutation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc, chdtrc

# Numbers held at once while drawing: 16 MB.
_BUFFER = 2_000_000
N_BLOCKS = 8
# A permutation that only swaps equal rows must count as a tie in spite of rounding.
_TIE = 1 - 1e-6
# Permuting stops once a p-value on the other side of the threshold would give its count this seldom.
_RISK = 1e-3
_BATCH = 50
_MOST_PERMUTATIONS = 500
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES = 24
_MOST_DRAWS = 800_000


def _mixture_tails(statistics: NDArray | float, weights: NDArray) -> NDArray:
    """P(sum of weights times chi-square(1) variables >= statistic), with the weights along the last axis.

    A shifted chi-square with the same mean, variance and kurtosis stands in for the mixture.
    """
    largest = weights.max(axis=-1, initial=0)
    with np.errstate(all="ignore"):
        statistics, weights = statistics / largest, weights / largest[..., None]
        second = (weights**2).sum(axis=-1)
        freedom = second**2 / (weights**4).sum(axis=-1)
        shifted = freedom + (statistics - weights.sum(axis=-1)) * np.sqrt(freedom / second)
    return np.where(largest > 1e-18, chdtrc(freedom, np.maximum(0.0, shifted)), 1.0)


def mixture_tail(statistic: float, weights: NDArray) -> float:
    return float(_mixture_tails(statistic, weights.ravel()))


def normal_tails(totals: NDArray, covariances: NDArray) -> NDArray:
    """The chance that a centred normal vector with each covariance (..., d, d) is as long as its total."""
    return _mixture_tails((totals**2).sum(axis=-1), np.linalg.eigvalsh(covariances))


def normal_tail(total: NDArray, covariance: NDArray) -> float:
    return float(normal_tails(total, covariance))


def hsic_tail(left: NDArray, right: NDArray) -> float:
    """The asymptotic p-value of HSIC between two sets of centred features."""
    weights = np.outer(np.linalg.eigvalsh(left.T @ left), np.linalg.eigvalsh(right.T @ right))
    return mixture_tail(float(np.sum((left.T @ right) ** 2)), weights / len(left))


def hsic_bound(left: NDArray, right: NDArray) -> float:
    """A sure upper bound on the permutation p-value of HSIC between two sets of centred features.

    It is Cantelli's, from the exact moments over all permutations (Kazi-Aoual and others, 1995).
    """
    n = len(left)
    if n < 4:
        return 1.0
    mean = 1 / (n - 1)
    spherical = 2 / ((n - 1) ** 2 * (n + 1) * (n - 2))
    uneven = 1 / ((n + 1) * n * (n - 1) * (n - 2) * (n - 3))
    for features in (left, right):
        diagonal = np.einsum("ij,ij->i", features, features)
        trace = diagonal.sum()
        squares = np.sum((features.T @ features) ** 2)
        mean *= trace
        spherical *= (n - 1) * squares - trace**2
        uneven *= n * (n + 1) * (diagonal @ diagonal) - (n - 1) * (trace**2 + 2 * squares)
    excess = _TIE * np.sum((left.T @ right) ** 2) - mean
    variance = max(spherical + uneven, 0)
    return float(variance / (variance + excess**2)) if excess > 0 else 1.0


@dataclass(frozen=True)
class Score:
    """A cross-covariance, as a sum of independent parts that can be shuffled under the null.

    Attributes
    ----------
    strata : list of (features, residuals), of shapes (rows, a) and (rows, b)
        Each adds ``features.T @ residuals``. Its rows are exchangeable, and its residuals are centred.
    signed : ndarray of shape (units, a * b)
        Terms that are as likely to have the opposite sign.
    """

    strata: list[tuple[NDArray, NDArray]]
    signed: NDArray

    @property
    def total(self) -> NDArray:
        """The cross-covariance as observed, flattened."""
        return self.signed.sum(axis=0) + sum((left.T @ right).ravel() for left, right in self.strata)

    @property
    def statistic(self) -> float:
        return float(np.sum(self.total**2))

    def draw(self, n_permutations: int, rng: np.random.Generator) -> NDArray:
        """The statistic under independent permutations."""
        return np.sum(self.block_sums(n_permutations, rng, 1)[0] ** 2, axis=1)

    def block_sums(self, count: int, rng: np.random.Generator, n_blocks: int = N_BLOCKS) -> NDArray:
        """Of shape (blocks, permutations, a * b): each independent block's part of the cross-covariance."""
        n_blocks = min(n_blocks, max(len(self.strata), len(self.signed), 1))
        sums = np.zeros((n_blocks, count, self.signed.shape[1]))
        for place, (left, right) in enumerate(self.strata):
            sums[place % n_blocks] += _permuted_products(left, right, count, rng)
        for block in range(min(n_blocks, len(self.signed))):
            sums[block] += _flipped_sums(self.signed[block::n_blocks], count, rng)
        return sums


def _recombined(block_sums: NDArray, n_draws: int, rng: np.random.Generator) -> NDArray:
    """Many draws of the statistic for the price of few permutations.

    Blocks are independent, so any block's permutation may be joined with any other's. This reaches far into
    the tail at a cost that does not grow with the rows.
    """
    totals = np.zeros((n_draws, block_sums.shape[2]))
    for block in block_sums:
        totals += block.take(rng.integers(len(block), size=n_draws), axis=0)
    return np.einsum("ij,ij->i", totals, totals)


def _batch_sizes(count: int, numbers_each: int) -> list[int]:
    step = max(1, _BUFFER // max(1, numbers_each))
    return [min(step, count - start) for start in range(0, count, step)]


def _permuted_products(left: NDArray, right: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """``left.T @ right``, flattened, for `count` shuffles of the rows of `right`."""
    products = []
    for size in _batch_sizes(count, right.size):
        shuffles = rng.permuted(np.broadcast_to(np.arange(len(right)), (size, len(right))), axis=1)
        shuffled = right.take(shuffles.T, axis=0).reshape(len(right), -1)
        product = (left.T @ shuffled).reshape(left.shape[1], size, right.shape[1])
        products.append(product.transpose(1, 0, 2).reshape(size, -1))
    return np.concatenate(products)


def _flipped_sums(terms: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    flips = (rng.integers(2, size=(size, len(terms)), dtype=bool) for size in _batch_sizes(count, len(terms)))
    return np.concatenate([(2.0 * flipped - 1) @ terms for flipped in flips])


def counted_p_value(statistic: float, draws: NDArray) -> float:
    """The share of draws that reach the statistic, which itself counts as one."""
    return float((np.count_nonzero(draws >= statistic * _TIE - 1e-18) + 1) / (len(draws) + 1))


def _extrapolated_p_value(statistic: float, draws: NDArray) -> float:
    """Like `counted_p_value`, but continued beyond the largest draw by an exponential tail.

    The tail is fitted to the norm rather than its square, which errs towards large p-values.
    """
    counted = counted_p_value(statistic, draws)
    if counted > 1 / (len(draws) + 1):
        return counted
    norms = np.sqrt(np.sort(draws)[::-1])
    scale = max(norms[: top + 1].mean() - norms[top] for top in (len(norms) // 100, len(norms) // 4))
    return counted * float(np.exp((norms[0] - np.sqrt(statistic)) / scale)) if scale > 0 else counted


def permutation_p_value(score: Score, threshold: float, rng: np.random.Generator) -> float:
    """A p-value that is precise near the threshold. Permuting stops once it is plain on which side it lies.

    If a few hundred permutations don't settle that, their blocks are recombined into many more.
    """
    statistic = score.statistic
    batches = []
    n_reached = 0
    for n_draws in range(_BATCH, _MOST_PERMUTATIONS + 1, _BATCH):
        batches.append(score.block_sums(_BATCH, rng))
        n_reached += int(
            np.count_nonzero(np.sum(batches[-1].sum(axis=0) ** 2, axis=1) >= statistic * _TIE - 1e-18)
        )
        if min(bdtr(n_reached, n_draws, threshold), bdtrc(n_reached - 1, n_draws, threshold)) < _RISK:
            return (n_reached + 1) / (n_draws + 1)
    n_draws = min(max(int(_EXCEEDANCES / threshold), 10 * _MOST_PERMUTATIONS), _MOST_DRAWS)
    return _extrapolated_p_value(statistic, _recombined(np.concatenate(batches, axis=1), n_draws, rng))
