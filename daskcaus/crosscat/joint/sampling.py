"""Drawing the blanks of a block's rows, within its rules and its columns' ranges."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from .block import ColumnBlock
from .filtering import draw_unknown
from .model import choose
from .rules import limits_of, offending

_LOCAL_REDRAWS = 4
_REDRAWS = 12


def sample_block(block: ColumnBlock, numbers: NDArray, which: NDArray, rng: Generator) -> NDArray:
    """The rows ``numbers[which]``, completed.

    A cell beyond a rule's limit may be held at it. Other wrong cells are drawn again, at first given the rest
    of their row and then with it. A row may still be wrong after that.
    """
    space = block.space
    is_free = np.isnan(numbers[which])
    for free in dict.fromkeys(map(space.free_column, space.derived)):
        numbers, which = _with_free_column(block, free, numbers, which, rng)
    given = numbers[which]
    least, most = space.ranges
    components = _draw_components(block, numbers, which, rng)
    result = _draw(block, numbers, which, components, rng)
    rows = np.arange(len(which))
    for attempt in range(_REDRAWS):
        is_last_resort = attempt >= _LOCAL_REDRAWS
        drawn = result[rows] = _held_at_limits(block, result[rows], is_free[rows], is_last_resort, rng)
        is_wrong = offending(space.rules, drawn, is_free[rows]) | (drawn < least) | (drawn > most)
        for place in space.derived:
            is_wrong[:, space.free_column(place)] |= is_wrong[:, place]
        is_wrong = is_wrong[:, list(map(space.free_column, range(len(least))))] & np.isnan(given[rows])
        is_left = is_wrong.any(axis=1)
        rows = rows[is_left]
        if not len(rows):
            break
        if attempt <= _LOCAL_REDRAWS:
            kept = np.where(is_wrong, np.nan, drawn)[is_left]
            result[rows] = _draw(block, kept, np.arange(len(rows)), components[rows], rng)
        else:
            distinct, own = np.unique(which[rows], return_inverse=True)
            components[rows] = _draw_components(block, numbers[distinct], own, rng)
            result[rows] = _draw(block, numbers[distinct], own, components[rows], rng)
    return np.where(is_free, np.clip(result, least, most), result)


def _with_free_column(
    block: ColumnBlock, free: int, numbers: NDArray, which: NDArray, rng: Generator
) -> tuple[NDArray, NDArray]:
    """Draw a free column by itself wherever a column that it fixes is known, and list the distinct rows."""
    derived = [place for place in block.space.derived if block.space.free_column(place) == free]
    is_narrowed = np.isnan(numbers[:, free]) & ~np.isnan(numbers[:, derived]).all(axis=1)
    if not is_narrowed.any():
        return numbers, which
    wanted = np.tile(np.arange(numbers.shape[1]) == free, (is_narrowed.sum(), 1))
    masses = block.masses(numbers[is_narrowed], wanted)[free]
    outcomes = choose(masses, np.cumsum(is_narrowed)[which[is_narrowed[which]]] - 1, rng)
    result = numbers[which]
    result[is_narrowed[which], free] = block.space.codings[free].values_within(outcomes, rng)
    keys = np.column_stack([which, np.nan_to_num(result[:, free])])
    _, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return result[firsts], which


def _draw_components(block: ColumnBlock, numbers: NDArray, which: NDArray, rng: Generator) -> NDArray:
    return choose(softmax(block.components.log_joints(block.space.intervals(numbers)), axis=1), which, rng)


def _draw(
    block: ColumnBlock, numbers: NDArray, which: NDArray, components: NDArray, rng: Generator
) -> NDArray:
    space = block.space
    free_cells = numbers.copy()
    free_cells[:, list(space.derived)] = np.nan
    order = np.lexsort([components, which])
    points = np.empty((len(which), len(space.order)))
    points[order] = draw_unknown(
        *space.intervals(free_cells),
        np.repeat(np.isnan(numbers[:, list(space.codings)]), np.diff(space.variables.dims), axis=1),
        which[order],
        components[order],
        *block.components[1:],
        rng.standard_normal(points.shape),
    )
    result = numbers[which]
    for place, coding in space.codings.items():
        is_blank = np.isnan(result[:, place])
        drawn = coding.decode(points[is_blank, space.dims[place]], rng)
        column = space.columns[place]
        result[is_blank, place] = column.nearest(drawn) if column.usual_values else drawn
    for place, derived in space.derived.items():
        is_blank = np.isnan(result[:, place])
        result[is_blank, place] = derived.rule.implied(result[is_blank, space.free_column(place)])
    return result


def _held_at_limits(
    block: ColumnBlock, numbers: NDArray, is_free: NDArray, is_last_resort: bool, rng: Generator
) -> NDArray:
    for rule in (each for each in block.space.rules if each.sets_limits):
        room = len(numbers) if is_last_resort else rule.room_at_limit(numbers)
        is_held = rng.random(len(numbers)) * rule.is_broken(numbers).sum() < room
        for place in rule.places:
            rows = rule.is_broken(numbers) & is_free[:, place] & is_held
            held = np.clip(numbers[rows, place], *limits_of([rule], numbers[rows], place))
            numbers[rows, place] = np.clip(held, *block.space.ranges[:, place])
    return numbers
