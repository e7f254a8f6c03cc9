"""The parts of the model that owe nothing to the label in hand. They are fixed on a sample of the bags."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...stats.families import Family
from ...stats.imputation import N_IMPUTATIONS, imputations
from ...stats.kernels import is_constant, standardise
from ..covariates import Adjustment
from ..designs import Comparison, StudyDesign
from ..kinds.confusion import redrawn
from ..table import Evidence, KindTable
from ..terms import Term, Wholes, recounted, sizes_of, trends_of


@dataclass(frozen=True)
class Specification:
    """Attributes that are arrays go by kind.

    Attributes
    ----------
    alternatives : ndarray of shape (kinds, kinds)
        A mask of the kinds that are never held fixed against each other.
    margins : ndarray of shape (kinds, kinds)
        A mask of the kinds that are held fixed wherever a contact is.
    errors, wider_errors : ndarray of shape (kinds, kinds)
        The covariances of the trends' errors, of counting and of assignment. The latter's are by the mixture,
        and by the instances' neighbours.
    misassignment, truth_slope : ndarray
        The variance of the error of assignment, and the slope of the true trend on the measured one.
    claimed : ndarray of shape (labels, sides)
        The kinds that each label has claimed, or -1.
    categories : list of bool
        Which covariates are categories.
    seed : int
        Of the filling in of blank covariates.
    """

    family: Family
    design: StudyDesign
    bags: Wholes
    terms: list[Term]
    adjustment: Adjustment
    alternatives: NDArray
    margins: NDArray
    errors: NDArray
    wider_errors: NDArray
    misassignment: NDArray
    truth_slope: NDArray
    claimed: NDArray
    categories: list[bool]
    seed: int

    def margins_of(self, terms: Iterable[int]) -> set[int]:
        return set(np.flatnonzero(self.margins[list(terms)].any(axis=0)).tolist())

    def own_kinds(self, label: int) -> list[int]:
        return [kind for kind in self.claimed[label].tolist() if kind >= 0]


def dense(counts: sparse.csr_array) -> NDArray:
    return counts.astype(float).toarray(order="F")


def filled(codes: NDArray) -> NDArray:
    """With the mean of the known codes where one is unknown."""
    known = codes >= 0
    return np.where(known, codes, codes[known].sum() / max(known.sum(), 1))


class Predictors:
    """The columns of one table of bags, which its labels share."""

    def __init__(self, table: KindTable, specification: Specification) -> None:
        self.table = table
        self.specification = specification
        self.counts = dense(table.counts)
        self.sizes = sizes_of(specification.terms, self.counts)
        self.given = specification.bags.with_size(table.given, self.sizes)
        self.trends = trends_of(specification.terms, self.counts)

    def completed(self, label: int, n_tables: int = N_IMPUTATIONS) -> list["Predictors"]:
        """A copy for each imputation of the blank covariates, or else only this."""
        if not np.isnan(self.given).any():
            return [self]
        specification = self.specification
        codes = self.table.codes[:, label]
        known = codes >= 0
        # For a time to an event, it joins the two columns that White and Royston (2009) ask for.
        response = specification.family.of_rows(codes[known].astype(float))[1]
        outcome = np.full(len(codes), response.mean())
        outcome[known] = response
        others = np.column_stack([self.trends, outcome])
        tables = imputations(
            self.given, specification.categories, others, self.table.groups, specification.seed, n_tables
        )
        copies = [copy(self) for _ in tables]
        for each, given in zip(copies, tables, strict=True):
            each.given = given
        return copies

    def amounts(self, kind: int, left: float = 1.0) -> NDArray:
        """With this share `left` of the kind's instances."""
        return self.specification.terms[kind].amount(left * self.counts[:, kind], self.sizes)

    @cached_property
    def falls(self) -> NDArray:
        """How far each kind's trend falls under its own contrast."""
        pairs = zip(self.specification.terms, self.counts.T, strict=True)
        return self.trends - np.array([term.trend(term.left * own, self.sizes) for term, own in pairs]).T

    @cached_property
    def bends(self) -> NDArray:
        """Each kind's first curve, or zeros if it has none."""
        return np.array([self.curves(kind)[:, :1].sum(axis=1) for kind in range(self.counts.shape[1])]).T

    @cached_property
    def claimants(self) -> dict[int, NDArray]:
        """For each claimed kind, the label that claimed it."""
        claimed = self.specification.claimed
        places = np.argwhere(claimed >= 0)
        return {int(claimed[label, side]): filled(self.table.codes[:, label]) for label, side in places}

    def comparison(self, label: int) -> Comparison:
        design = self.specification.design
        return design.comparison(self.table.codes[:, label], self.table.groups, self.specification.family)

    def curves(self, kind: int) -> NDArray:
        """Of shape (bags, curves)."""
        return self.specification.terms[kind].curves(self.counts[:, kind], self.sizes)


def _misassigned(
    terms: list[Term], counts: NDArray, chances: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """If the true kinds follow the `chances`: the covariances (kinds, kinds) of the trends' errors, and the
    slope of each true trend on the measured one. A stray is an error in the kind it left, and in its host.
    """
    if (chances.diagonal() == 1).all():
        return np.zeros((len(terms), len(terms))), np.ones(len(terms))
    counts = counts[recounted(len(counts))]
    measured, true = (trends_of(terms, each) for each in (counts, redrawn(counts, chances, rng)))
    varies = ~(is_constant(measured) | is_constant(true))
    slopes = true.std(axis=0) / (measured.std(axis=0) + 1e-300)
    measured, true = (standardise(each) * varies for each in (measured, true))
    agreement = np.mean(measured * true, axis=0).clip(0)
    errors = (measured - agreement * true).round(9)
    return errors.T @ errors / len(errors), np.where(varies, agreement * slopes, 1)


def specify(
    sample: KindTable, evidence: Evidence, family: Family, sort: Callable[[NDArray], Wholes], seed: int
) -> tuple[Specification, NDArray]:
    """Also gives the kinds' amounts in one bag of each group, for the causal graph.

    `sort` says from the counts what sort of bags they are.
    """
    counts = dense(sample.counts)
    units = (
        np.arange(len(sample)) if sample.groups is None else np.unique(sample.groups, return_index=True)[1]
    )
    bags = sort(counts)
    terms = bags.terms(counts, len(units))
    trends = trends_of(terms, counts)
    given = bags.with_size(sample.given, sizes_of(terms, counts))
    (given,) = imputations(given, evidence.categories, trends, sample.groups, seed, 1)
    rows = sparse.eye_array(len(sample), format="csr")[units]
    adjustment = Adjustment.of(given, evidence.categories, len(units))
    adjustment = adjustment.widened(given, trends[units], rows, len(units))

    rng = np.random.default_rng(seed)
    counting = bags.counting_errors(terms, counts, rng)
    likely, truth_slope = _misassigned(terms, counts, evidence.confusion.by_mixture, rng)
    possible, _ = _misassigned(terms, counts, evidence.confusion.by_neighbours, rng)
    known = (
        bags.alternatives(counts),
        bags.margins(counts),
        counting + likely,
        counting + possible,
        likely.diagonal(),
        truth_slope,
        evidence.claimed,
    )
    amounts = bags.free_amounts(counts)[units].round(9)
    return Specification(
        family, evidence.design, bags, terms, adjustment, *known, evidence.categories, seed
    ), amounts
