"""Each label's fixed effects: Algorithm 1 chooses the strong kinds, and HSIC tests what their trends miss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ...discovery.algorithm1 import Selected, prune, select
from ...stats.estimates import column_sums, score_p_values
from ...stats.mixed import ALIASED, Residuals, inverse_of, side_by_side
from ...stats.nulls import Score, normal_tail, permutation_p_value
from .regression import Regression, Structure
from .specification import Predictors

# The parts of alpha that a kind's test spends on its trend, and on each of its curves and its pairs.
TREND_SHARE = 0.9
KERNEL_SHARE = 0.05
# What the search may spend of a regression's degrees of freedom, and of its time.
_UNITS_PER_KIND = 5
_MOST_STRONG = 20
_MOST_NEIGHBOURS = 3
_MOST_PAIRS = 5


def _products(regression: Regression) -> tuple[Residuals, NDArray]:
    """Of every trend, every first curve and the outcome, given the covariates; and their scores' skews."""
    n_kinds = len(regression.kinds)
    table = side_by_side(
        regression.table[:, :n_kinds],
        regression.comparison.rows(regression.predictors.bends),
        regression.table[:, [*regression.covariates, -1]],
    )
    model = Residuals.of(table).given(range(2 * n_kinds, table.shape[1] - 1))
    table -= table.mean(axis=0)
    skews = column_sums(table, table, table) / (column_sums(table, table) + ALIASED) ** 1.5
    return model, skews * skews[-1] * np.sqrt(len(table))


class _LinearTests:
    """Algorithm 1's tests, of each kind's trend and first curve."""

    def __init__(self, regression: Regression, model: Residuals, skews: NDArray) -> None:
        self._regression = regression
        self._n_kinds = len(regression.kinds)
        self._model = model
        self._skews = skews
        self._latest: tuple[list[int], NDArray] | None = None

    def _columns(self, kinds: Sequence[int]) -> list[int]:
        return [*kinds, *(self._n_kinds + kind for kind in kinds)]

    def _fitted(self, kinds: list[int], given: list[int]) -> Residuals:
        """What the null model leaves of the kinds' columns, which come first, and of the outcome."""
        model = self._model.take([*self._columns(kinds), *self._columns(given), -1])
        return model.given(range(2 * len(kinds), 2 * len(kinds) + 2 * len(given)))

    def _p_values(self, kinds: list[int], given: list[int]) -> NDArray:
        columns = self._columns(kinds)
        model = self._fitted(kinds, given)
        scores = model.correlations()[: len(columns)] * np.sqrt(max(model.freedom, 0))
        p_values = score_p_values(scores, self._skews[columns], model.freedom, model.freedom - 1)
        trend, bend = p_values.reshape(2, -1)
        return np.minimum(trend, bend / KERNEL_SHARE)

    def _one_p_value(self, variable: int, given: list[int]) -> float:
        margins = self._regression.specification.margins_of([variable, *given]) - {variable, *given}
        return float(self._p_values([variable], [*given, *sorted(margins)])[0])

    def p_value(self, variable: int, given: list[int], parents: Sequence[int] = ()) -> float:
        if parents or self._regression.specification.margins_of([variable, *given]):
            return self._one_p_value(variable, [*given, *parents])
        if self._latest is None or self._latest[0] != given:
            self._latest = list(given), self._p_values(list(range(self._n_kinds)), given)
        return float(self._latest[1][variable])

    def separates(self, variable: int) -> bool:
        return False


class _MixedTests(_LinearTests):
    """The same, with every other kind in a random effect, so that many weak causes don't pass for one.

    Contacts that share a kind are left out, for they take the place of what the contrast removes.
    """

    def _fitted(self, kinds: list[int], given: list[int]) -> Residuals:
        regression = self._regression
        given = regression.beside(kinds[0], given)
        margins = regression.specification.margins
        apart = np.flatnonzero(~(margins @ margins[kinds[0]])).tolist()
        random = [other for other in regression.beside(kinds[0], apart) if other not in given]
        model = self._model.given(self._columns(given))
        # With the kind in the model, the variance would be too small where it stands in for the others.
        return model.given_random(random, model.reml_penalty(random)).take([*self._columns(kinds), -1])

    def p_value(self, variable: int, given: list[int], parents: Sequence[int] = ()) -> float:
        return self._one_p_value(variable, [*given, *parents])


def _correlations(products: NDArray) -> NDArray:
    spreads = np.sqrt(np.maximum(products.diagonal(), ALIASED))
    return (products / np.outer(spreads, spreads)).round(9)


def _beyond_margins(correlations: NDArray, margins: NDArray) -> NDArray:
    """A contact's row is for what its two kinds leave of it. A kind's row ignores the contacts."""
    is_contact = margins.any(axis=1)
    beyond = np.where(is_contact, 0, correlations)
    for contact in np.flatnonzero(is_contact):
        own = correlations[margins[contact]]
        left = correlations[contact] - own[:, contact] @ inverse_of(own[:, margins[contact]])[0] @ own
        beyond[contact] = (left / np.sqrt(max(left[contact], ALIASED))).round(9)
    return beyond


def _neighbours(
    regression: Regression, matrix: NDArray, strong: list[int], alpha: float
) -> dict[int, list[int]]:
    """Each kind's parents in the graph, the kinds that most clearly go with it, and the label's own.

    An amount that falls as another rises is left out, for in a bag of a given size it is merely displaced.
    """
    kinds = regression.kinds
    model = regression.adjusted.take(kinds)
    correlations = _beyond_margins(_correlations(model.products), regression.specification.margins)
    freedom = max(min(model.freedom, regression.comparison.n_units) - 1, 1)
    student = stdtrit(freedom, alpha / len(kinds) / 2)
    least = np.sqrt(student**2 / (freedom + student**2))
    removed = np.array([term.left == 0 for term in regression.specification.terms])
    may_displace = ~np.outer(removed, removed)
    strengths = np.where(may_displace, correlations, np.abs(correlations))
    neighbours = {}
    for kind in kinds:
        ranked = np.argsort(-strengths[kind], kind="stable")
        closest = regression.beside(kind, ranked[strengths[kind, ranked] > least].tolist())
        parents = np.flatnonzero(matrix[:, kind])
        partial = -_correlations(inverse_of(model.take([kind, *parents]).products)[0])[0, 1:]
        parents = parents[~(may_displace[kind, parents] & (partial < -least))]
        found = {*closest[:_MOST_NEIGHBOURS], *({*closest} & {*strong}), *parents.tolist()}
        found |= regression.specification.margins_of([kind, *strong])
        neighbours[kind] = regression.beside(kind, sorted({*found, *regression.own_kinds}))
    return neighbours


class _KernelTest:
    """HSIC between a kind's features (bags, features) and the outcome, given the `null` columns.

    The null columns are taken out of both sides, so the test holds if either fit is right.
    """

    def __init__(self, regression: Regression, features: NDArray, null: list[int]) -> None:
        mean = regression.mean(null)
        residuals = regression.outcome - mean
        basis = regression.table[:, [*regression.covariates, *null]]
        table = side_by_side(regression.comparison.rows(features), basis)
        model = Residuals.of(table * np.sqrt(regression.family.slope(mean))[:, None])
        left = table @ model.given(range(features.shape[1], table.shape[1])).weights[:, : features.shape[1]]
        self.score = Score([], regression.comparison.units @ (left * residuals[:, None]))
        # Flipping signs is blind to the chance that a rare outcome had of occurring. Its variance is not.
        variances = regression.family.cumulants(mean, residuals)[0]
        covariances = (left.T * variances) @ left, self.score.signed.T @ self.score.signed
        self.asymptotic_p_value = max(normal_tail(self.score.total, each) for each in covariances)

    @classmethod
    def of_product(cls, regression: Regression, kind: int, partner: int, null: list[int]) -> "_KernelTest":
        """Only the kind's own variation is used, so what its partner does with a third has no part."""
        table = regression.bags[:, [kind, *regression.covariates, *(each for each in null if each != kind)]]
        own = table @ Residuals.of(table).given(range(1, table.shape[1])).weights[:, 0]
        return cls(regression, (own * regression.bags[:, partner])[:, None], null)


def _best_pair(regression: Regression, alpha: float) -> tuple[int, int] | None:
    """The two kinds whose product goes most with the residuals, if that is significant among all pairs."""
    structure = regression.structure
    null = regression.columns_of(structure.strong)
    residuals = regression.comparison.matrix.T @ (regression.outcome - regression.mean(null))
    trends = regression.predictors.trends
    squares = trends**2
    scores = ((trends.T * residuals) @ trends) ** 2 / ((squares.T * residuals**2) @ squares + 1e-12)
    scores = np.triu(scores * ~regression.specification.alternatives, 1).round(6)
    for pair in structure.pairs:
        scores[pair] = 0
    first, second = map(int, np.unravel_index(scores.argmax(), scores.shape))
    if not scores[first, second]:
        return None
    kind, partner = (second, first) if first in structure.strong else (first, second)
    test = _KernelTest.of_product(regression, kind, partner, sorted({*null, first, second}))
    n_pairs = len(scores) * (len(scores) - 1) / 2
    return (first, second) if test.asymptotic_p_value <= alpha / n_pairs else None


def search(
    predictors: Predictors, label: int, order: NDArray, matrix: NDArray, alpha: float
) -> tuple[Structure, Selected]:
    """`order` and `matrix` are the causal graph among the kinds."""
    comparison = predictors.comparison(label)
    adjustment = predictors.specification.adjustment.widened(
        predictors.given, comparison.outcome[:, None], comparison.matrix, comparison.n_units
    )
    regression = Regression(predictors, label, Structure(adjustment))
    products = _products(regression)
    selected = select(_LinearTests(regression, *products), order, matrix, alpha)
    selected = prune(_MixedTests(regression, *products), selected, alpha / len(order))
    room = int(np.clip(comparison.n_units // _UNITS_PER_KIND, 1, _MOST_STRONG))
    structure = Structure(adjustment, sorted(selected.kept, key=selected.p_values.__getitem__)[:room])
    for _ in range(_MOST_PAIRS):
        pair = _best_pair(Regression(predictors, label, structure), alpha)
        if pair is None:
            break
        strong = list(dict.fromkeys([*structure.strong, *pair]))
        structure = replace(structure, strong=strong, pairs=[*structure.pairs, pair])
    return replace(structure, neighbours=_neighbours(regression, matrix, structure.strong, alpha)), selected


def pair_p_value(regression: Regression, pair: tuple[int, int]) -> float:
    """Of the product of two strong kinds, given all the other fixed effects, on the scale of the link."""
    structure = regression.structure
    null = [
        column for column in regression.columns_of(structure.strong) if column != regression.products[pair]
    ]
    leader, follower = sorted(pair, key=structure.strong.index)
    return _KernelTest.of_product(regression, follower, leader, null).asymptotic_p_value


def kernel_p_value(regression: Regression, kind: int, threshold: float, rng: np.random.Generator) -> float:
    """Of a strong kind's curves and pairs, by permutation, over their shares of alpha.

    These can't be calibrated, so they don't count where a stronger neighbour's error could have leaked them.
    """
    structure = regression.structure
    leaders = sorted({*regression.leaders(kind)} & {*structure.neighbours[kind]})
    if regression.errors(kind, leaders).any() or regression.claimants.keys() & {kind, *leaders}:
        return 1.0
    others = regression.beside(kind, {*structure.strong, *structure.neighbours[kind]})
    null = sorted([kind, *regression.columns_of(others)])
    pair_share = KERNEL_SHARE / max(len(regression.kinds) - 1, 1)
    partners = [sum(pair) - kind for pair in structure.pairs if kind in pair]
    tests = [(_KernelTest.of_product(regression, kind, partner, null), pair_share) for partner in partners]
    curves = regression.bags[:, regression.curves[kind]]
    if curves.size:
        tests.append((_KernelTest(regression, curves, null), KERNEL_SHARE))
    if not tests:
        return 1.0
    test, share = min(tests, key=lambda each: each[0].asymptotic_p_value / each[1])
    return max(test.asymptotic_p_value, permutation_p_value(test.score, share * threshold, rng)) / share
