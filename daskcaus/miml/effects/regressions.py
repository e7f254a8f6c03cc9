"""One label's tests and effects on one chunk of bags, as sums that add up over the chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ...independence.binary import Groups, LabelModel, Variable, model_of
from ..question import Question
from ..sample.plan import shuffled_units
from .estimates import N_FOLDS, LinearOutcomeModel, OutcomeModel, effect_sums, slope_sums
from .measures import Measures, confounder_features, log_shares, residuals
from .table import KindTable

# Only the strongest kinds' products are fitted, since their number grows as the square.
_MOST_INTERACTING = 6
_PRODUCT_WEIGHT = 0.7
# Prior standard deviations of the outcome model's coefficients, in log odds.
_INTERCEPT_SCALE, _SLOPE_SCALE = 100.0, 4.0
CONDITIONAL, MARGINAL = 0, 1


@dataclass(frozen=True)
class Design:
    """What every chunk conditions on.

    Attributes
    ----------
    selected : list of lists
        For each label, the kinds that Algorithm 1 and pruning kept, strongest first.
    neighbours : list of lists
        For each kind, those that come with it.
    in_size : ndarray of shape (kinds,)
        The kinds whose instances count in the bag size that is adjusted for. None do if it is not.
    """

    measures: Measures
    selected: list[list[int]]
    neighbours: list[list[int]]
    in_size: NDArray
    seed: int
    question: Question


@dataclass(frozen=True)
class LabelSums:
    """The first axis of `scores`, `covariances` and `cubes` is `CONDITIONAL` or `MARGINAL`; then come kinds.

    `products` holds the sums of products of the selected kinds and the label (its rows) with all kinds and
    the label (its columns), and `squares` the diagonal, once the confounders are regressed out.
    """

    scores: NDArray
    covariances: NDArray
    cubes: NDArray
    effects: NDArray
    products: NDArray
    squares: NDArray
    n_units: float

    def __add__(self, other: "LabelSums") -> "LabelSums":
        return LabelSums(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def with_size(given: NDArray, counts: NDArray, in_size: NDArray) -> NDArray:
    return np.column_stack([given, np.log1p(counts @ in_size)])


class ChunkFeatures:
    """What the regressions on some bags have in common, whatever the label."""

    def __init__(self, bags: KindTable, design: Design) -> None:
        self.counts = bags.counts.toarray(order="F")
        self.groups = None if bags.groups is None else Groups(bags.groups)
        self.units = np.arange(len(bags)) if self.groups is None else self.groups.codes
        self.given = confounder_features(bags.given)
        size = confounder_features(with_size(bags.given[:, :0], self.counts, design.in_size))
        self.confounders = np.asfortranarray(np.hstack([self.given, size]))
        self.features, self._seed = design.measures.features(self.counts), design.seed
        self._pairs = self.groups if design.question.paired else None

    def compared(self, values: NDArray) -> NDArray:
        """In a paired study, what is left of some columns within the pairs."""
        return values if self._pairs is None else self._pairs.centred(values)

    @cached_property
    def residuals(self) -> NDArray:
        """What the confounders leave of each kind's first feature."""
        return residuals(self.compared(self.features[:, :, 0]), self.compared(self.confounders))

    @cached_property
    def size_ratios(self) -> NDArray:
        sizes = np.maximum(self.counts.sum(axis=1), 1)
        return sizes.mean() / sizes

    @cached_property
    def folds(self) -> NDArray:
        return shuffled_units(len(self.units), self.units, np.random.default_rng(self._seed)) % N_FOLDS


def regressions_of(chunk: KindTable, labels: list[int], design: Design) -> Iterator["LabelRegressions"]:
    """Each label's regressions, on the bags in which it is known."""
    last_known = None
    for label in labels:
        known = np.flatnonzero(chunk.codes[:, label] >= 0)
        if last_known is None or not np.array_equal(known, last_known):
            bags, last_known = ChunkFeatures(chunk.take(known), design), known
        yield LabelRegressions(bags, chunk.codes[known, label].astype(float), design, label)


class LabelRegressions:
    """The regressions of one label on a chunk's bags."""

    def __init__(self, bags: ChunkFeatures, outcome: NDArray, design: Design, label: int) -> None:
        self._bags, self._outcome = bags, outcome
        self._design, self._selected = design, design.selected[label]
        self._counts, self._features, self._confounders = bags.counts, bags.features, bags.confounders

    def sums(self) -> LabelSums:
        n_kinds = self._counts.shape[1]
        tests = ((self.test(way, kind) for kind in range(n_kinds)) for way in (CONDITIONAL, MARGINAL))
        moments = [[model.moments(features) for model, features in way] for way in tests]
        scores, covariances, cubes = (np.array([[m[i] for m in way] for way in moments]) for i in range(3))
        estimate = self._response_sums if self._design.question.treatment else self._effect_sums
        effects = np.array([estimate(kind) for kind in range(n_kinds)])
        kinds, outcome = (
            self._bags.residuals,
            residuals(*map(self._bags.compared, (self._outcome, self._confounders))),
        )
        rows = np.column_stack([kinds[:, self._selected], outcome]).T
        products = np.column_stack([rows @ kinds, rows @ outcome])
        squares = np.append(np.einsum("ij,ij->j", kinds, kinds), outcome @ outcome)
        return LabelSums(scores, covariances, cubes, effects, products, squares, self._bags.units.max() + 1.0)

    def test(self, way: int, kind: int) -> tuple[LabelModel, NDArray]:
        """The model of the label under the null hypothesis, and the kind's features to test against it."""
        if way == MARGINAL:
            if not self._design.measures.halved[kind]:
                return self._marginal_model, self._features[:, kind]
            # An amount is compared as a share of its bag.
            counts = self._counts[:, kind] * self._bags.size_ratios
            return self._marginal_model, self._design.measures.features_of(kind, counts)
        others = [other for other in self._selected if other != kind]
        model = self._model(self._basis(others)) if kind in self._selected else self._selected_model
        near = [other for other in self._design.neighbours[kind] if other not in others]
        return model, model.without(self._features[:, kind], [self._features[:, other] for other in near])

    def _model(self, basis: NDArray) -> LabelModel:
        question, given = self._design.question, [Variable(basis, basis)]
        return model_of(
            self._outcome, given, self._bags.groups, numeric=question.numeric, paired=question.paired
        )

    @cached_property
    def _marginal_model(self) -> LabelModel:
        return self._model(self._bags.given)

    @cached_property
    def _selected_model(self) -> LabelModel:
        return self._model(self._basis(self._selected))

    def _basis(self, kinds: list[int], edit: tuple[int, NDArray] | None = None) -> NDArray:
        """The confounders, the kinds' features, and their products. `edit` replaces one kind's features."""
        own = [edit[1] if edit and edit[0] == kind else self._features[:, kind] for kind in kinds]
        pairs = combinations([features[:, 0] for features in own[:_MOST_INTERACTING]], 2)
        return np.column_stack([self._confounders, *own, *(_PRODUCT_WEIGHT * a * b for a, b in pairs)])

    def _outcome_basis(self, edit: tuple[int, NDArray] | None = None) -> NDArray:
        intercept = np.full(len(self._outcome), _INTERCEPT_SCALE)
        return np.column_stack([intercept, _SLOPE_SCALE * self._basis(self._selected, edit)])

    @cached_property
    def _outcome_model(self) -> tuple[OutcomeModel | LinearOutcomeModel, NDArray]:
        """The model, and its predictions for the bags as they are."""
        fit = LinearOutcomeModel if self._design.question.numeric else OutcomeModel
        model = fit(basis := self._outcome_basis(), self._outcome, self._bags.folds)
        return model, model.predict(basis)

    def _effect_sums(self, kind: int) -> NDArray:
        measures = self._design.measures
        counts, before = self._counts[:, kind], self._features[:, kind]
        after = measures.edited_features(kind, counts)
        near, holds = self._design.neighbours[kind], counts > 0
        others = [self._features[:, other, 0] for other in sorted({*self._selected, *near} - {kind})]
        pairs = [self._features[:, a, 0] * self._features[:, b, 0] for a, b in combinations(near, 2)]
        # Built by rows and transposed, so that each column is contiguous.
        context = [np.ones(len(counts)), *self._confounders.T, *others, *pairs]
        if self._design.question.paired:
            return self._within_pairs(np.array([*context, *before.T]).T, after - before, holds)
        model, predicted = self._outcome_model
        edited = model.predict(self._outcome_basis((kind, after))) if kind in self._selected else predicted
        if measures.halved[kind]:
            bases = (np.array([*context, *before.T]).T, np.array([*context, *after.T]).T)
        else:  # Only the bags without the kind can stand for those that it is removed from.
            columns = np.array(context)
            bases = ((columns * (1.0 - holds)).T, columns.T)
        return effect_sums(self._outcome, 1.0 * holds, (predicted, edited), bases, self._bags.units)

    def _within_pairs(self, columns: NDArray, change: NDArray, holds: NDArray) -> NDArray:
        """The effect by a linear regression within pairs. The edit makes this change to the last columns."""
        observed, outcome = self._bags.compared(columns), self._bags.compared(self._outcome)
        edited, nothing = observed.copy(), np.zeros(len(outcome))
        edited[:, -change.shape[1] :] += change
        # The pairs' intercepts take their share of each bag's leverage.
        shares = 1 / np.bincount(self._bags.units)[self._bags.units]
        return effect_sums(
            outcome, 1.0 * holds, (nothing, nothing), (observed, edited), self._bags.units, shares
        )

    @cached_property
    def _responses(self) -> NDArray:
        """What the confounders leave of the kinds' log shares and, last, of the label."""
        columns = np.column_stack([log_shares(self._counts), self._outcome])
        return residuals(self._bags.compared(columns), self._bags.compared(self._bags.given))

    def _response_sums(self, kind: int) -> NDArray:
        return slope_sums(self._responses[:, kind], self._responses[:, -1], self._bags.units)
