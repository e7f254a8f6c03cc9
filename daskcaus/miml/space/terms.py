"""How contacts enter the model, beside the kinds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ..findings import Contacts
from ..terms import Samples, Term, Wholes


class Contact(Term):
    """Its column is a bag's ratio over the usual one. A bag that lacks either kind has the usual one.

    The contrast lowers the logarithm by its `spread` among the bags, and so stays within what was seen.
    """

    unit = "ratio"
    is_of_instances = False

    def __init__(self, ratios: NDArray, n_units: int, spread: float) -> None:
        super().__init__(ratios, ratios, n_units)
        self._spread = max(spread, 1e-6)
        self.left = np.exp(-self._spread)

    @staticmethod
    def amount(counts: NDArray, sizes: NDArray) -> NDArray:
        return np.log(np.where(counts > 0, counts, 1))

    @staticmethod
    def in_units(amounts: NDArray) -> NDArray:
        return np.exp(amounts)

    def exposure(self, amounts: NDArray) -> NDArray:
        return amounts / self._spread


@dataclass(frozen=True)
class Tissues(Wholes):
    """Bags whose columns are `kinds` of either sort, and then the `contacts`. Size is always held fixed."""

    kinds: Wholes
    contacts: Contacts

    with_size = Samples.with_size

    def _parts(self, counts: NDArray) -> list[NDArray]:
        return np.hsplit(counts, [-len(self.contacts.pairs)])

    def terms(self, counts: NDArray, n_units: int) -> list[Term]:
        counts, ratios = self._parts(counts)
        pairs = zip(ratios.T, self.contacts.spreads, strict=True)
        return [*self.kinds.terms(counts, n_units), *(Contact(own, n_units, spread) for own, spread in pairs)]

    def counting_errors(self, terms: list[Term], counts: NDArray, rng: np.random.Generator) -> NDArray:
        counts, _ = self._parts(counts)
        of_kinds = self.kinds.counting_errors(terms[: counts.shape[1]], counts, rng)
        return block_diag(of_kinds, np.diag(self.contacts.noise))

    def margins(self, counts: NDArray) -> NDArray:
        """A contact's are its two kinds."""
        pairs = self.contacts.pairs
        margins = super().margins(counts)
        margins[np.arange(-len(pairs), 0), pairs.T] = True
        return margins

    def alternatives(self, counts: NDArray) -> NDArray:
        counts, ratios = self._parts(counts)
        return np.pad(self.kinds.alternatives(counts), (0, ratios.shape[1]))
