"""One label's regression on one table of bags."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...stats.families import Family
from ...stats.mixed import Residuals, side_by_side
from ..covariates import Adjustment
from .specification import Predictors


@dataclass(frozen=True)
class Structure:
    """The fixed effects that the search chose for one label.

    Attributes
    ----------
    adjustment : Adjustment
    strong : list of int
        The kinds that are fixed effects, with their curves. The most significant is first.
    pairs : list of (int, int)
        Strong kinds whose product is a fixed effect too.
    neighbours : dict
        For a kind, the others that are also fixed effects while it is tested.
    """

    adjustment: Adjustment
    strong: list[int] = field(default_factory=list)
    pairs: list[tuple[int, int]] = field(default_factory=list)
    neighbours: dict[int, list[int]] = field(default_factory=dict)

    @property
    def curved(self) -> list[int]:
        """The kinds that have curves: the strong ones, and their neighbours."""
        return sorted(
            {*self.strong, *(other for kind in self.strong for other in self.neighbours.get(kind, []))}
        )


class Regression:
    """Its columns are every kind's trend, the covariates, the curves, the pairs' products and the outcome.

    Attributes
    ----------
    subjects : ndarray of shape (subjects, columns - 1)
        Whether or not their outcome is known.
    table : ndarray of shape (rows, columns)
    """

    def __init__(self, predictors: Predictors, label: int, structure: Structure) -> None:
        self.predictors = predictors
        self.structure = structure
        self.specification = specification = predictors.specification
        self.comparison = predictors.comparison(label)
        self.family = self.comparison.family
        self.outcome = self.comparison.outcome
        self.own_kinds = specification.own_kinds(label)
        self.kinds = list(range(len(specification.terms)))

        blocks = [predictors.trends]

        def added(block: NDArray) -> list[int]:
            start = sum(each.shape[1] for each in blocks)
            blocks.append(block)
            return list(range(start, start + block.shape[1]))

        self.covariates = added(structure.adjustment.columns(predictors.given))
        self.curves = {kind: added(predictors.curves(kind)) for kind in structure.curved}
        trends = predictors.trends
        self.products = {
            pair: added(trends[:, pair].prod(axis=1, keepdims=True))[0] for pair in structure.pairs
        }
        claims = {kind: column for kind, column in predictors.claimants.items() if kind not in self.own_kinds}
        self.claimants = {kind: added(column[:, None])[0] for kind, column in claims.items()}
        self.bags = side_by_side(*blocks)
        self.subjects = self.comparison.subjects(self.bags)
        self.table = side_by_side(self.comparison.rows(self.bags), self.outcome[:, None])
        self._fits: dict[tuple[int, ...], tuple[NDArray, NDArray]] = {}

    def explaining(self, outcome: NDArray, family: Family) -> "Regression":
        """The same columns with another outcome, in a design whose rows are subjects."""
        values = self.comparison.values.copy()
        values[np.isfinite(values)] = outcome
        other = copy(self)
        vars(other).pop("adjusted", None)
        other.comparison = replace(self.comparison, values=values, distribution=family)
        other.family = family
        other.outcome = outcome
        other.table = side_by_side(self.table[:, :-1], outcome[:, None])
        other._fits = {}
        return other

    @cached_property
    def adjusted(self) -> Residuals:
        """Given the covariates."""
        return Residuals.of(self.table).given(self.covariates)

    def columns_of(self, kinds: Collection[int]) -> list[int]:
        curves = [column for kind in kinds for column in self.curves.get(kind, [])]
        products = [column for pair, column in self.products.items() if set(pair) <= set(kinds)]
        return sorted([*kinds, *curves, *products])

    def beside(self, kind: int, kinds: Iterable[int]) -> list[int]:
        """Those of the kinds that may be held fixed while this one changes."""
        return [
            other for other in kinds if other != kind and not self.specification.alternatives[kind, other]
        ]

    def leaders(self, kind: int) -> list[int]:
        """The fixed effects that rank above it. The label's own kinds come first."""
        ranked = [*self.own_kinds, *self.structure.strong, kind]
        return [] if kind in self.own_kinds else ranked[: ranked.index(kind)]

    def errors(self, kind: int, held: list[int]) -> NDArray:
        """The covariances of every column's error with those of the `held` ones, while this kind is tested.

        An effect leaks from the stronger kind to the weaker, so the leaders get the wider errors. The label's
        own kinds are a classifier's guess at its cause, so any part of them may be error. The errors of
        contacts go together in ways that are not known, so only a strong one's is allowed for.
        """
        errors = np.zeros((self.table.shape[1], len(held)))
        trends = [column for column in held if column < len(self.kinds)]
        errors[: len(self.kinds), : len(trends)] = self.specification.errors[:, trends]
        leaders = self.leaders(kind)
        for place, column in enumerate(trends):
            if column in leaders:
                errors[[kind, *leaders], place] = self.specification.wider_errors[[kind, *leaders], column]
            if column not in self.structure.strong and self.specification.margins[column].any():
                errors[:, place] = 0
            if column in self.own_kinds and kind not in self.own_kinds:
                errors[column, place] = 1
        return errors

    def _fit(self, columns: list[int]) -> tuple[NDArray, NDArray]:
        if tuple(columns) not in self._fits:
            used = [*self.covariates, *columns]
            basis = self.table[:, used]
            own = self.family.fit(basis, self.outcome)
            fitted = np.zeros((self.subjects.shape[1], *own.shape[1:]))
            fitted[used] = own
            self._fits[tuple(columns)] = fitted, self.family.mean(basis @ own)
        return self._fits[tuple(columns)]

    def coefficients(self, columns: list[int]) -> NDArray:
        """Of the generalised linear model on the covariates and these columns. The others' are zero."""
        return self._fit(columns)[0]

    def mean(self, columns: list[int]) -> NDArray:
        """That model's mean in each row."""
        return self._fit(columns)[1]

    def propensity(self, kind: int) -> NDArray:
        """Each bag's trend, as the covariates and the other fixed effects predict it."""
        others = self.beside(kind, {*self.structure.strong, *self.structure.neighbours[kind]})
        left = self.adjusted.given(self.columns_of(others)).weights[:-1, kind]
        return self.bags[:, kind] - self.bags @ left

    def changes(self, amounts: Mapping[int, NDArray]) -> tuple[list[int], NDArray]:
        """The columns that change if strong kinds have these amounts, and their falls in each subject."""
        after: dict[int, NDArray] = {}
        for kind, own in amounts.items():
            columns = self.specification.terms[kind].columns(own)
            after.update(zip([kind, *self.curves[kind]], columns.T, strict=True))
        for (first, second), column in self.products.items():
            if first in amounts or second in amounts:
                after[column] = after.get(first, self.bags[:, first]) * after.get(
                    second, self.bags[:, second]
                )
        falls = self.bags[:, list(after)]
        for fall, values in zip(falls.T, after.values(), strict=True):
            fall -= values
        return list(after), self.comparison.subjects(falls)
