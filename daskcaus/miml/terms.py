"""How a kind enters the model, and the contrast that its effect stands for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, expit, ndtri

from ..stats.kernels import standardise
from ..stats.splines import Orthogonal, knots_of, natural_spline

# Removal compares bags with and without the kind, so it needs this share, and this number, without.
_LEAST_SHARE_LACKING = 0.1
_FEWEST_LACKING = 5
# Rarer kinds seldom meet, whatever the bags' depth.
_COMMONEST = 20
# So many simulated bags fix a variance to 3%.
_RECOUNTS = 2_500
_STANDARD_ERRORS = 3
# A curve of dose and response is drawn at these quantiles of the amount.
_DOSE_QUANTILES = np.linspace(0.05, 0.95, 13)
N_DOSES = len(_DOSE_QUANTILES)


class Term(ABC):
    """A kind's trend and the curves around it, scaled on a sample. `counts` and `sizes` are by bag."""

    # The share of the kind's instances that its contrast leaves in a bag.
    left: float
    # What a user is told of the amount in: a bag's "count" of the kind, or its "share".
    unit: ClassVar[str] = "count"
    # Whether its column counts instances, and so adds to the bag's size.
    is_of_instances: ClassVar[bool] = True

    def __init__(self, counts: NDArray, sizes: NDArray, n_units: int) -> None:
        amounts = self.amount(counts, sizes)
        self._knots = self._knots_of(amounts, n_units)
        self._orthogonal = Orthogonal.of(self._basis(amounts))
        self.doses = self._doses_of(amounts)

    @staticmethod
    @abstractmethod
    def amount(counts: NDArray, sizes: NDArray) -> NDArray:
        """The scale on which the trend is a straight line."""

    @staticmethod
    @abstractmethod
    def in_units(amounts: NDArray) -> NDArray:
        """The inverse of `amount`."""

    def exposure(self, amounts: NDArray) -> NDArray:
        """The scale on which a step of 1 is what a ratio is quoted for, such as a doubling."""
        return amounts / np.log(2)

    def columns(self, amounts: NDArray) -> NDArray:
        """The trend, and then the curves."""
        return self._orthogonal(self._basis(amounts))

    def trend(self, counts: NDArray, sizes: NDArray) -> NDArray:
        return self._orthogonal.trend(self.amount(counts, sizes))

    def curves(self, counts: NDArray, sizes: NDArray) -> NDArray:
        return self.columns(self.amount(counts, sizes))[:, 1:]

    def _doses_of(self, amounts: NDArray) -> NDArray:
        return np.quantile(amounts, _DOSE_QUANTILES, method="nearest")

    def _knots_of(self, amounts: NDArray, n_units: int) -> NDArray:
        return knots_of(amounts, n_units)

    def _basis(self, amounts: NDArray) -> NDArray:
        return np.column_stack([amounts, natural_spline(amounts, self._knots)])


class Presence(Term):
    """For a kind that many bags lack. The fourth root lies between its presence and its count."""

    left = 0.0

    @staticmethod
    def amount(counts: NDArray, sizes: NDArray) -> NDArray:
        return np.sqrt(np.sqrt(counts))

    @staticmethod
    def in_units(amounts: NDArray) -> NDArray:
        return np.round(amounts**4)

    def exposure(self, amounts: NDArray) -> NDArray:
        return (amounts > 0).astype(float)

    def _doses_of(self, amounts: NDArray) -> NDArray:
        held = amounts[amounts > 0] if amounts.any() else amounts
        return np.r_[0, super()._doses_of(held)[1:]]

    def _knots_of(self, amounts: NDArray, n_units: int) -> NDArray:
        return knots_of(amounts[amounts > 0], min(n_units, int(np.count_nonzero(amounts))))

    def _basis(self, amounts: NDArray) -> NDArray:
        return np.column_stack([super()._basis(amounts), amounts > 0])


class LogCount(Term):
    """Half an instance keeps the logarithm of none finite."""

    left = 0.5

    @staticmethod
    def amount(counts: NDArray, sizes: NDArray) -> NDArray:
        return np.log(counts + 0.5)

    @staticmethod
    def in_units(amounts: NDArray) -> NDArray:
        return np.round(np.exp(amounts) - 0.5)


class LogShare(Term):
    """The kind against the rest of its bag, which takes the place of what the contrast removes."""

    left = 0.5
    unit = "share"

    @staticmethod
    def amount(counts: NDArray, sizes: NDArray) -> NDArray:
        return np.log((counts + 0.5) / (sizes - counts + 0.5))

    @staticmethod
    def in_units(amounts: NDArray) -> NDArray:
        return expit(amounts)


def sizes_of(terms: list[Term], counts: NDArray) -> NDArray:
    return counts @ np.array([term.is_of_instances for term in terms], float)


def trends_of(terms: list[Term], counts: NDArray) -> NDArray:
    """Of shape (bags, kinds)."""
    sizes = sizes_of(terms, counts)
    return np.array([term.trend(own, sizes) for term, own in zip(terms, counts.T, strict=True)]).T


def recounted(n_bags: int) -> NDArray:
    """The bags in which an error is simulated. Where they are few, each comes several times."""
    return np.resize(np.arange(n_bags), max(n_bags, _RECOUNTS))


def _nearly_always_held(counts: NDArray) -> NDArray:
    n_lacking = (counts == 0).sum(axis=0)
    return n_lacking < min(max(_LEAST_SHARE_LACKING * len(counts), _FEWEST_LACKING), len(counts) / 2)


class Wholes:
    """Bags that are whole objects, such as reviews: counts matter, and a bag's size is their sum."""

    size_is_fixed = False
    _abundant: type[Term] = LogCount

    def _typed(self, counts: NDArray) -> Iterator[tuple[type[Term], NDArray]]:
        types = [self._abundant if always else Presence for always in _nearly_always_held(counts)]
        return zip(types, counts.T, strict=True)

    def terms(self, counts: NDArray, n_units: int) -> list[Term]:
        sizes = counts.sum(axis=1)
        return [term(own, sizes, n_units) for term, own in self._typed(counts)]

    def amounts(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Of sets of instances that may overlap, each on the scale that it would have as a kind."""
        return np.array([term.amount(own, sizes) for term, own in self._typed(counts)]).T

    def with_size(self, given: NDArray, sizes: NDArray) -> NDArray:
        """The covariates (bags, columns)."""
        return given

    def free_amounts(self, counts: NDArray) -> NDArray:
        """Amounts (bags, kinds) that are independent unless the kinds are related."""
        return np.log(counts + 0.5)

    def counting_errors(self, terms: list[Term], counts: NDArray, rng: np.random.Generator) -> NDArray:
        """The covariances (kinds, kinds) of the trends, among bags from one source."""
        return np.zeros((len(terms), len(terms)))

    def margins(self, counts: NDArray) -> NDArray:
        """A mask (terms, terms) of the amounts that are held fixed wherever a term is. A kind has none."""
        return np.zeros((counts.shape[1], counts.shape[1]), bool)

    def alternatives(self, counts: NDArray) -> NDArray:
        """A mask (kinds, kinds) of those that can only take each other's place, as a trait's levels do.

        Their presences add up to a constant, so they share a null vector of the covariance, with one sign.
        """
        holds = standardise((counts > 0).astype(float))
        values, vectors = np.linalg.eigh(holds.T @ holds / len(holds))
        null = vectors[:, values < 1e-9]
        # With few bags for each kind, there are such vectors by chance.
        tied = (null @ null.T > 1e-6) & (len(counts) > 2 * holds.any(axis=0).sum())
        np.fill_diagonal(tied, False)
        return tied


class Samples(Wholes):
    """Bags that are samples, such as a biopsy's cells: shares matter, and a bag's size is an accident."""

    size_is_fixed = True
    _abundant = LogShare

    def with_size(self, given: NDArray, sizes: NDArray) -> NDArray:
        return np.column_stack([given, np.log(sizes + 0.5)])

    def free_amounts(self, counts: NDArray) -> NDArray:
        """Shares are tied by their sum, so each is measured against its bag's typical kind."""
        amounts = super().free_amounts(counts)
        abundant = _nearly_always_held(counts)
        if abundant.any():
            amounts[:, abundant] -= np.median((amounts - amounts.mean(axis=0))[:, abundant], axis=1)[:, None]
        return amounts

    def counting_errors(self, terms: list[Term], counts: NDArray, rng: np.random.Generator) -> NDArray:
        """A source's shares are drawn from their posterior, under a gamma prior that is fitted by moments.

        A kind that is not overdispersed (Dean, 1992) has no share of its own to be mistaken about.
        """
        sizes = counts.sum(axis=1, keepdims=True)
        expected = sizes * counts.sum(axis=0) / sizes.sum()
        excess = np.sum((counts - expected) ** 2 - counts, axis=0)
        squares = np.sum(expected**2, axis=0)
        varies = excess > _STANDARD_ERRORS * np.sqrt(2 * squares)
        shape = np.where(varies, squares, 1) / np.where(varies, excess, 1e-6)
        bags = recounted(len(counts))
        rates = rng.gamma(shape + counts[bags]) * (expected / (shape + expected))[bags] + 1e-12
        drawn = rng.multinomial(
            sizes[bags, 0].astype(int), rates / rates.sum(axis=1)[:, None], (2, len(bags))
        )
        first, second = (trends_of(terms, each) for each in drawn)
        errors = (first - second) * varies
        return errors.T @ errors / (2 * len(bags))

    def alternatives(self, counts: NDArray) -> NDArray:
        """Of only two kinds, each is all that the other is not."""
        tied = super().alternatives(counts)
        occurring = np.flatnonzero(counts.sum(axis=0))
        if len(occurring) == 2:
            tied[occurring, occurring[::-1]] = True
        return tied


def _have_a_depth(counts: NDArray, alpha: float) -> bool:
    """Whether most pairs of the commonest kinds rise together, by a sign test. A few companions don't."""
    commonest = standardise(counts[:, np.argsort(-(counts > 0).sum(axis=0), kind="stable")[:_COMMONEST]])
    products = (commonest.T @ commonest)[np.triu_indices(commonest.shape[1], 1)].round(6)
    return len(products) > 0 and bool(
        bdtrc(np.sum(products > 0) - 1, len(products), 0.5) * len(products) <= alpha
    )


def _sum_to_their_size(counts: NDArray, alpha: float) -> bool:
    """Whether a bag is large because one kind is: shares move with size, and no kind rises with the rest."""
    sizes = counts.sum(axis=1, keepdims=True)

    def scores(first: NDArray, second: NDArray) -> NDArray:
        return np.mean(standardise(first) * standardise(second), axis=0) * np.sqrt(len(counts))

    shares_move = np.abs(scores(counts / np.maximum(sizes, 1), sizes)) > -ndtri(alpha / 2 / counts.shape[1])
    return bool(shares_move.any() and np.median(scores(counts, sizes - counts)) < -ndtri(alpha))


def sort_of_bags(counts: NDArray, adjust_for_size: bool | str, alpha: float) -> Wholes:
    """With "auto", bags that hold most kinds are samples and others are wholes, unless the counts object."""
    if adjust_for_size == "auto":
        counts = counts[:, counts.any(axis=0)]
        hold_most = 2 * _nearly_always_held(counts).sum() > counts.shape[1] > 1
        adjust_for_size = _have_a_depth(counts, alpha) or (
            hold_most and not _sum_to_their_size(counts, alpha)
        )
    return Samples() if adjust_for_size else Wholes()
