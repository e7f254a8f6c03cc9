"""The distribution of one block of related columns. Here a column's place is that within the block."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from .filtering import conditionals
from .latent import LatentSpace
from .normals import Components

# What a row's density is multiplied by for each rule that it breaks, so that its log stays finite.
_LOG_BREACH = np.log(1e-9)
_LEAST_MASS = 1e-9


@dataclass(frozen=True)
class ColumnBlock:
    space: LatentSpace
    components: Components

    def _log_boxes(self, numbers: NDArray) -> NDArray:
        return logsumexp(self.components.log_joints(self.space.intervals(numbers)), axis=1)

    def log_density(self, numbers: NDArray) -> NDArray:
        n_breaches = sum(rule.is_broken(numbers) for rule in self.space.rules)
        factors = self.space.log_factors(numbers)[0].sum(axis=1)
        return self._log_boxes(numbers) + factors + _LOG_BREACH * n_breaches

    def cell_log_densities(self, numbers: NDArray) -> NDArray:
        space = self.space
        free = list(space.codings)
        ruled_levels = {at for rule in space.rules for at in rule.places if space.columns[at].has_levels}
        is_known = ~np.isnan(numbers)
        intervals = space.intervals(numbers)
        joints = self.components.log_joints(intervals, lag=np.inf)
        whole = logsumexp(joints, axis=1)
        rests = np.repeat(whole[:, None], numbers.shape[1], axis=1)
        rests[:, free] = self._conditionals(intervals, joints, is_known[:, free], np.zeros(len(free), int))[0]
        # Columns that share coordinates can't be taken out one at a time, so the row is scored without each.
        for place in {*space.derived, *map(space.free_column, space.derived)} - ruled_levels:
            without = numbers.copy()
            without[:, place] = np.nan
            is_decisive = is_known[:, place] & np.isnan(without[:, space.free_column(place)])
            rests[is_decisive, place] = self._log_boxes(without[is_decisive])
        result = whole[:, None] - rests + space.log_factors(numbers)[0]
        for rule in space.rules:
            result[np.ix_(rule.is_broken(numbers), np.array(rule.places))] += _LOG_BREACH
        # A level's probability is shared out among the levels that the rules leave.
        for place in ruled_levels:
            rows = np.flatnonzero(is_known[:, place])
            wanted = np.tile(np.arange(numbers.shape[1]) == place, (len(rows), 1))
            if len(rows):
                masses = self.masses(np.where(wanted, np.nan, numbers[rows]), wanted)[place]
                own = masses[np.arange(len(rows)), numbers[rows, place].astype(int)]
                result[rows, place] = np.log(np.maximum(own, _LEAST_MASS / 2))
        return np.where(is_known, result, np.nan)

    def _conditionals(
        self, intervals: tuple, joints: NDArray, wanted: NDArray, n_boxes: NDArray
    ) -> tuple[NDArray, list[NDArray]]:
        starts = np.append(0, np.cumsum(n_boxes))
        model = *self.components[1:], self.space.variables
        log_rests, masses = conditionals(*intervals, joints, *model, np.ascontiguousarray(wanted), starts)
        return log_rests, np.split(masses, starts[1:-1], axis=1)

    def masses(self, numbers: NDArray, wanted: NDArray) -> dict[int, NDArray]:
        """By column, its outcomes' probabilities for each of the `wanted` cells, which are blank."""
        space = self.space
        asked = np.flatnonzero(wanted.any(axis=0)).tolist()
        needed = np.zeros_like(wanted)
        for place in asked:
            needed[:, space.free_column(place)] |= wanted[:, place]
        needed = needed[:, list(space.codings)]
        intervals = space.intervals(numbers)
        n_boxes = np.diff(space.variables.boxes) * needed.any(axis=0)
        found = self._conditionals(intervals, self.components.log_joints(intervals), needed, n_boxes)[1]
        of_boxes = dict(zip(space.codings, found, strict=True))
        result = {}
        for place in asked:
            free = space.free_column(place)
            coding = space.codings[free]
            rows = numbers[wanted[:, place]]
            masses = of_boxes[free][wanted[:, place]][:, coding.boxes] * coding.shares
            result[place] = self._allowed(rows, free, masses)
            if place != free:
                implied = space.derived[place].rule.implied(coding.values)
                masses = result[place] @ (implied[:, None] == space.values(place))
                result[place] = self._allowed(rows, place, masses)
        return result

    def _allowed(self, numbers: NDArray, place: int, masses: NDArray) -> NDArray:
        """Normalised, and without the outcomes that would break a rule, unless all would."""
        masses = masses / (masses.sum(axis=1, keepdims=True) + 1e-300) + _LEAST_MASS
        for rule in self.space.rules:
            if place in rule.places and not rule.sets_limits:
                is_allowed = rule.allows(numbers, place, self.space.values(place))
                masses *= is_allowed | ~(is_allowed & (masses > 0)).any(axis=1, keepdims=True)
        return masses / masses.sum(axis=1, keepdims=True)
