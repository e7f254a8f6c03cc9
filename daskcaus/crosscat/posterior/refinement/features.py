"""Rows as the terms of an additive regression: a few for each column, centred, and zero where it is blank."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...schema.table import EncodedTable

# A regression takes the cube of its terms in time, and each column's keeps their square in memory.
_MOST_TERMS, _MOST_SQUARED_TERMS = 600, 25_000_000
_MOST_LEVELS, _LEAST_ROWS_OF_LEVEL = 30, 3
_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Scaling a term down shrinks its coefficient more, so a relation is straight unless the rows say otherwise.
_BEND_SCALE = 0.5
# A new value may lie this many standard deviations outside the range that was seen, and pull no further.
_REACH = 1.0
_MOST_FACTORS, _MOST_FACTORS_OF_COLUMN, _MOST_PRODUCT = 16, 3, 3.0


@dataclass(frozen=True)
class ColumnTerms:
    """A straight line over `span`, if the column has an order; bends at `knots`; and a step for `levels`."""

    span: tuple[float, float] | None
    spread: float
    knots: NDArray
    levels: NDArray

    @classmethod
    def of(cls, seen: NDArray, has_levels: bool, has_order: bool, most: int) -> "ColumnTerms":
        none = np.zeros(0)
        if not len(seen) or seen.min() == seen.max():
            return cls(None, 1.0, none, none)
        values, counts = np.unique(seen, return_counts=True)
        spread = float(seen.std())
        has_line = has_order or len(values) == 2
        span = (values[0] - _REACH * spread, values[-1] + _REACH * spread) if has_line else None
        if len(values) == 2:
            return cls(span, spread, none, none)
        commonest = np.argsort(-counts, kind="stable")
        if has_levels:
            usual = commonest[counts[commonest] >= _LEAST_ROWS_OF_LEVEL]
            return cls(span, spread, none, values[usual[: min(_MOST_LEVELS, most - has_line)]])
        knots = np.unique(np.quantile(seen, _KNOT_QUANTILES))
        knots = knots[(knots > values[0]) & (knots < values[-1])]
        return cls(span, spread, knots if len(knots) < most else none, none)

    @property
    def n_factors(self) -> int:
        """How many of its first terms may enter products: its line, and a few steps."""
        return max(1, min(len(self.levels) - 1, _MOST_FACTORS_OF_COLUMN))

    def values(self, x: NDArray) -> NDArray:
        """Of shape (rows, terms)."""
        steps = x[:, None] == self.levels
        if self.span is None:
            return steps.astype(float)
        x = np.clip(x, *self.span)[:, None]
        bends = np.abs(x - self.knots) / self.spread
        return np.hstack([x / self.spread, _BEND_SCALE * bends, _BEND_SCALE * steps])


class Terms:
    """The terms of all columns, side by side. `owners` gives each term's column."""

    def __init__(self, table: EncodedTable, cells: NDArray) -> None:
        self.most_used = min(_MOST_TERMS, int(np.sqrt(_MOST_SQUARED_TERMS / table.n_columns)))
        # A wide table keeps only the plainest terms of each column.
        most = max(1, 5 * self.most_used // table.n_columns)
        seen = [x[~np.isnan(x)].astype(float) for x in cells.T]
        while True:
            self._columns = [
                ColumnTerms.of(x, table.has_levels(j), table.has_order(j), most) for j, x in enumerate(seen)
            ]
            values = [terms.values(x) for terms, x in zip(self._columns, seen, strict=True)]
            widths = [each.shape[1] for each in values]
            if most == 1 or sum(widths) <= self.most_used:
                break
            most = max(1, 2 * min(most, max(widths)) // 3)
        self.owners = np.repeat(np.arange(table.n_columns), widths)
        starts = np.cumsum(widths) - widths
        n_factors = [min(each.n_factors, width) for each, width in zip(self._columns, widths, strict=True)]
        self.factors = np.concatenate(
            [start + np.arange(n) for start, n in zip(starts, n_factors, strict=True)]
        )
        self._centres = np.concatenate([each.sum(axis=0) / max(len(each), 1) for each in values])

    def values(self, cells: NDArray) -> NDArray:
        parts = [terms.values(x) for terms, x in zip(self._columns, cells.T.astype(float), strict=True)]
        return np.where(np.isnan(cells)[:, self.owners], 0, np.hstack(parts) - self._centres)


@dataclass(frozen=True)
class RegressionDesign:
    """The inputs of one target's regression: some terms, and the products of pairs of the weightiest."""

    terms: NDArray
    pairs: NDArray  # (2, products): places among all terms
    scales: NDArray

    @classmethod
    def additive(cls, terms: Terms, target: int, closeness: NDArray) -> "RegressionDesign":
        """The other columns' terms or, of too many, those of the columns that are closest to the target."""
        owners = terms.owners
        allowed = np.flatnonzero(owners != target)
        allowed = np.sort(allowed[np.argsort(-closeness[owners[allowed]], kind="stable")[: terms.most_used]])
        return cls(allowed, np.zeros((2, 0), int), np.zeros(0))

    def with_products(self, values: NDArray, terms: Terms, importance: NDArray) -> "RegressionDesign":
        """So that the effect of one important column may depend on another."""
        spreads, owners = values.std(axis=0) + 1e-9, terms.owners
        # About one product for every twenty rows, so that choosing them does not flatter the left-out errors.
        n_factors = min(_MOST_FACTORS, int(np.sqrt(len(values) / 10)))
        factors = terms.factors[importance[owners[terms.factors]] > 0]
        factors = factors[np.argsort(-importance[owners[factors]], kind="stable")[:n_factors]]
        pairs = factors[np.array(np.triu_indices(len(factors), 1))]
        pairs = pairs[:, owners[pairs[0]] != owners[pairs[1]]]
        scales = _BEND_SCALE / np.maximum(spreads[pairs], _BEND_SCALE / 2).prod(axis=0)
        return RegressionDesign(self.terms, pairs, scales)

    def inputs(self, values: NDArray) -> NDArray:
        products = values[:, self.pairs[0]] * values[:, self.pairs[1]] * self.scales
        # Two extreme cells would otherwise multiply into a wild prediction.
        return np.hstack([values[:, self.terms], np.clip(products, -_MOST_PRODUCT, _MOST_PRODUCT)])

    def known(self, is_known: NDArray) -> NDArray:
        """Which inputs each row holds, given which terms it holds."""
        return np.hstack([is_known[:, self.terms], is_known[:, self.pairs[0]] & is_known[:, self.pairs[1]]])
