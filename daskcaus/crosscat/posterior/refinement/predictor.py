"""One column's refined distribution: the stacked samples, pooled with smooth estimates, and calibrated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...schema.table import COUNT
from ..predictive import probabilities_at
from .bell import Bell
from .calibration import RankCalibration
from .evidence import TargetEvidence, Training
from .pooling import pooled, pooling_weights, stacking_weights
from .smoother import ColumnSmoother

# No expert may rule an outcome out, or one mistake would cost it all its weight.
_LEAST_MASS = 1e-6
# The pool has few weights, so it learns from no more rows than make this many values for each expert.
_MOST_POOLED_VALUES = 300_000
# The slope of the logit at a half, which puts probabilities on the scale of log odds.
_LOGIT_SLOPE = 4


class Opinions(NamedTuple):
    """About the target in some rows. Outcomes are its levels, or the bins between its grid's points."""

    masses: NDArray  # (rows, outcomes), from the stacked samples
    estimates: NDArray  # as `ColumnSmoother.estimates` gives them
    unexplained: NDArray
    sparseness: NDArray


class ColumnPredictor:
    """Learns from rows that hold the target: `whole`, and `thinned` copies of them with more cells hidden.

    It keeps no reference to the `Training`, so that it travels lightly between workers.
    """

    def __init__(
        self, training: Training, target: int, whole: TargetEvidence, thinned: TargetEvidence
    ) -> None:
        assert whole.positions is not None and thinned.positions is not None
        mixture, model, x = training.mixture, training.mixture.column(target), whole.cells[:, target]
        self._target, self._span = target, (x.min(), x.max())
        self._has_levels, self._is_count = (
            mixture.table.has_levels(target),
            mixture.table.kinds[target] == COUNT,
        )
        self._grid, curves = mixture.curves(target)
        self._sample_weights = stacking_weights(whole.log_densities)
        sizes = mixture.weights[model.clusters] * np.repeat(self._sample_weights, model.sizes)
        self._marginal = self._as_masses(sizes @ curves / sizes.sum())
        self._smoother = ColumnSmoother(training, target, whole, self._sample_weights)

        first = slice(_MOST_POOLED_VALUES // len(self._marginal))
        order = np.argsort(whole.positions)
        originals = whole.take(
            order[np.searchsorted(whole.positions, thinned.positions[first], sorter=order)]
        )
        whole, thinned = whole.take(first), thinned.take(first)
        found = self._opinions(training, whole), self._opinions(training, thinned, originals)
        opinions = Opinions(*map(np.concatenate, zip(*found, strict=True)))
        x, n_whole = np.append(whole.cells[:, target], thinned.cells[:, target]), len(whole.cells)
        has_bell = mixture.table.has_order(target)
        self._bell = Bell.fit(*self._bell_inputs(opinions), x) if has_bell else None
        x = self._unrounded(x, mixture.table.constants[mixture.table.layout[target, 2]])
        scores = self._scores(opinions)
        self._pool = pooling_weights(scores, np.searchsorted(self._grid, x))
        if not self._has_levels:
            below = np.cumsum(np.exp(pooled(scores, self._pool)), axis=1)
            # A count of zero spreads over the step below it.
            edges, below = np.append(self._grid[0] - 1, self._grid), np.pad(below[:, :-1], [(0, 0), (1, 0)])
            self._calibration = RankCalibration.fit(
                probabilities_at(below, edges, x), opinions.sparseness, n_whole
            )

    def curves(self, training: Training, evidence: TargetEvidence) -> NDArray:
        """As `RowPosterior.curves`: each level's probability, or the cumulative ones on the grid."""
        opinions = self._opinions(training, evidence)
        masses = np.exp(pooled(self._scores(opinions), self._pool))
        if self._has_levels:
            return masses
        return self._calibration.apply(np.cumsum(masses, axis=1)[:, :-1], opinions.sparseness)

    def _as_masses(self, curves: NDArray) -> NDArray:
        return curves if self._has_levels else np.maximum(np.diff(curves, prepend=0, append=1), 0)

    def _unrounded(self, x: NDArray, floor: float) -> NDArray:
        """Each cell somewhere in the range that rounds to it, so that ties don't all fall on one edge."""
        if self._has_levels:
            return x
        uniform = np.random.default_rng(0).random(len(x))
        return x - uniform if self._is_count else x + (uniform - 0.5) * np.sqrt(12 * floor)

    def _opinions(
        self, training: Training, evidence: TargetEvidence, originals: TargetEvidence | None = None
    ) -> Opinions:
        mixture, target = training.mixture, self._target
        weights = evidence.weighted_memberships(mixture.column(target), self._sample_weights)
        curves = mixture.mixed_curves(target, weights, evidence.cells[:, target], evidence.positions)
        estimates = self._smoother.estimates(training, evidence, originals)
        return Opinions(self._as_masses(curves), *estimates, self._smoother.sparseness(evidence.cells))

    def _bell_inputs(self, opinions: Opinions) -> tuple[NDArray, NDArray]:
        """Estimates of the target's value, and signs of how far off they may be."""
        grid, (masses, estimates, unexplained, sparseness) = self._grid, opinions
        if self._has_levels:
            values, estimates = grid, np.einsum("k,rks->rs", grid, estimates)
        else:
            values, estimates = np.append(grid, grid[-1]), estimates[:, 0]
            values = values if self._is_count else (values + np.append(grid[0], grid)) / 2
        values = np.clip(values, *self._span)
        mean, least = masses @ values, np.ptp(values) / len(grid) / 10 + 1e-9
        spread = (masses * np.abs(values - mean[:, None])).sum(axis=1) + least
        discord = np.abs(mean - np.clip(estimates[:, 0], *self._span))
        # In a sparse row, weight may pass from the full regression to the others.
        shifts = sparseness[:, None] * (np.column_stack([mean, estimates[:, 1]]) - estimates[:, :1])
        doubts = np.column_stack(
            [np.log(spread), np.log(spread + discord), np.log(unexplained) / 2, sparseness]
        )
        return np.column_stack([mean, estimates, shifts]), doubts

    def _scores(self, opinions: Opinions) -> NDArray:
        """Each expert's score for each outcome, twice: to be weighed for a full row, and for an empty one."""
        masses = [opinions.masses, np.broadcast_to(self._marginal, opinions.masses.shape)]
        corrections = []
        if self._bell is not None:
            edges = self._grid[:-1] + 0.5 if self._has_levels else self._grid + 0.5 * self._is_count
            below = self._bell.probabilities_below(edges, *self._bell_inputs(opinions))
            masses.append(np.maximum(np.diff(below, prepend=0, append=1), 0))
        if self._has_levels:
            estimates = np.moveaxis(opinions.estimates, 2, 0)
            # A linear estimate of a probability may be negative, so it is eased to zero.
            masses += [(each + np.hypot(each, self._marginal / 4)) / 2 for each in estimates[:2]]
            corrections = list(_LOGIT_SLOPE * estimates[[0, 2, 3]])
        scores = np.stack([np.log(each + _LEAST_MASS) for each in masses] + corrections, axis=2)
        sparseness = opinions.sparseness[:, None, None]
        return np.concatenate([scores * (1 - sparseness), scores * sparseness], axis=2)
