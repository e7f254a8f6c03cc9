"""Finding the rules that hold in every row, among those that independent columns would surely break."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

from ..schema.column import Column
from .codings import step_of
from .rules import Dependency, Exclusion, Ordering, Rule, States, Sum

# The chance of any rule of one sort, if the columns are independent.
_FALSE_ALARMS = 0.01
# Exclusions are kept, the surest first, while no more sound rows than this would break one.
_BREACH_RATE = 0.004
_MOST_VALUES = 64
_FEW_NUMBERS = 16
_MOST_PARTS = 8
_MOST_ROWS = 20_000
_FIRST_ROWS = 1000


def find_rules(columns: list[Column], numbers: NDArray, blocks: list[NDArray]) -> tuple[list[Rule], float]:
    """The rules within each block of columns, and the share of sound new rows that will break one."""
    some = numbers[np.random.default_rng(0).permutation(len(numbers))[:_MOST_ROWS]]
    evidence = np.log(max(sum(len(block) ** 2 for block in blocks), 1) / _FALSE_ALARMS)
    rules: list[Rule] = []
    for block in blocks:
        amounts = [place for place in block.tolist() if not columns[place].has_levels]
        orderings = list(_orderings(columns, some, amounts, evidence))
        rules += [*_dependencies(columns, numbers, some, block, evidence), *_sums(some, amounts), *orderings]
    rules = [rule for rule in rules if not rule.is_broken(numbers).any()]
    settled = {frozenset(rule.places) for rule in rules if isinstance(rule, Dependency)}
    exclusions, breach_rate = _exclusions(columns, some, blocks, settled)
    return rules + [rule for rule in exclusions if not rule.is_broken(numbers).any()], breach_rate


def _known(numbers: NDArray, *places: int) -> NDArray:
    cells = numbers[:, places]
    return cells[~np.isnan(cells).any(axis=1)].T


def _dependencies(
    columns: list[Column], numbers: NDArray, some: NDArray, block: NDArray, evidence: float
) -> Iterator[Dependency]:
    first_rows = some[:_FIRST_ROWS]
    n_values = np.array([len(np.unique(_known(some, place))) for place in block])
    for place, n_own in zip(block.tolist(), n_values, strict=True):
        # Nearly every pair fails among the first rows, once they are sorted.
        ordered = first_rows[np.argsort(first_rows[:, place])[: np.sum(~np.isnan(first_rows[:, place]))]]
        changes = np.abs(np.diff(ordered[:, block], axis=0)) > 0
        is_possible = ~changes[np.diff(ordered[:, place]) == 0].any(axis=0)
        is_possible &= (changes.sum(axis=0) < _MOST_VALUES) | columns[place].has_levels
        is_possible &= (n_values > 1) & (n_values <= min(n_own, _MOST_VALUES)) & (block != place)
        for other in block[is_possible].tolist():
            if rule := _dependency(columns[place], numbers, (place, other), evidence):
                yield rule


def _dependency(
    column: Column, numbers: NDArray, places: tuple[int, int], evidence: float
) -> Dependency | None:
    x, y = _known(numbers, *places)
    keys, firsts, sizes = np.unique(x, return_index=True, return_counts=True)
    distinct, counts = np.unique(y, return_counts=True)
    values = y[firsts]
    steps = np.flatnonzero(np.diff(values))
    is_coded = column.has_levels or bool(column.usual_values)
    # A value that was never seen beside the other column might mean anything, so it must be rare.
    n_unpaired = np.sum(~np.isin(_known(numbers, places[1]), distinct))
    n_unpaired += is_coded * np.sum(~np.isin(_known(numbers, places[0]), keys))
    if not len(steps) or n_unpaired > is_coded * _BREACH_RATE * len(numbers):
        return None
    if column.type != "categorical" and len(steps) < len(distinct):
        log_chance = gammaln(len(counts) + 1) + gammaln(counts + 1).sum() - gammaln(len(y) + 1)
    elif is_coded:
        log_chance = logsumexp(np.outer(sizes, np.log(counts / len(y))), axis=1).sum()
    else:
        return None
    if log_chance > -evidence:
        return None
    if is_coded:
        unseen = np.setdiff1d(_known(numbers, places[0]), keys)
        values = np.insert(values, np.searchsorted(keys, unseen), np.nan)
        keys = np.union1d(keys, unseen)
        steps = np.flatnonzero(np.diff(values))
    cuts = (keys[steps] + keys[steps + 1]) / 2
    if not column.has_levels:
        # A value that stands for a class by itself, as zero does, leaves the gap beside it to the next class.
        half_step = step_of(column, keys)[0] / 2
        is_alone = np.diff(np.concatenate([[-1], steps, [len(keys) - 1]])) == 1
        cuts = np.where(is_alone[:-1], keys[steps] + half_step, cuts)
        cuts = np.where(is_alone[1:] & ~is_alone[:-1], keys[steps + 1] - half_step, cuts)
        cuts = (np.floor(cuts / (2 * half_step)) + 0.5) * 2 * half_step if step_of(column, keys)[1] else cuts
    return Dependency(places, cuts, values[np.append(steps, -1)])


def _never_above(numbers: NDArray, places: list[int], limits: NDArray) -> list[int]:
    """Nearly every column fails within a few rows."""
    for rows in (slice(32), slice(32, _FIRST_ROWS), slice(_FIRST_ROWS, None)):
        is_above = (numbers[rows][:, places] > limits[rows, None]).any(axis=0)
        places = np.array(places, int)[~is_above].tolist()
    return places


def _orderings(columns: list[Column], numbers: NDArray, places: list[int], evidence: float) -> Iterator[Rule]:
    for greater in places:
        is_date = columns[greater].type == "date"
        alike = [place for place in places if place != greater and (columns[place].type == "date") == is_date]
        for lesser in _never_above(numbers, alike, numbers[:, greater]):
            low, high = _known(numbers, lesser, greater)
            # So many rows would break it if the two were independent.
            if len(low) and np.searchsorted(np.sort(high), low).mean() > evidence:
                least_gap = min((high - low).min(), step_of(columns[lesser], np.unique(low))[0])
                yield Ordering((lesser, greater), float(np.mean(low == high)), least_gap)


def _sums(numbers: NDArray, places: list[int]) -> Iterator[Sum]:
    """Totals of parts that are never negative. The largest part that always fits is taken off, in turn."""
    means = {place: _known(numbers, place).mean() for place in places if len(_known(numbers, place)[0])}
    amounts = [place for place in sorted(means, key=means.__getitem__) if _known(numbers, place).min() >= 0]
    for total in amounts:
        left = numbers[:, total]
        tolerance = 1e-9 * means[total]
        parts: list[int] = []
        candidates = [place for place in amounts if place != total]
        while len(parts) < _MOST_PARTS and (
            candidates := _never_above(numbers, candidates, left + tolerance)
        ):
            parts.append(candidates.pop())
            left = left - numbers[:, parts[-1]]
            is_known = ~np.isnan(left)
            if not (left[is_known] > tolerance).any():
                if len(np.unique(numbers[is_known, total])) > 4 * len(parts) and len(parts) > 1:
                    yield Sum((total, *parts))
                break


def _states(column: Column, x: NDArray) -> tuple[States, NDArray]:
    """A column's states and, for each of them but an unseen one, its rows."""
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    if column.has_levels or 0 < len(column.usual_values) <= _FEW_NUMBERS:
        states = States(np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]))
        return states, states.of(x)[:, None] == np.arange(len(states.values))
    states = States(values[:1])
    return states, np.column_stack([x == values[0], x > values[0]])


def _exclusions(
    columns: list[Column], numbers: NDArray, blocks: list[NDArray], settled: set[frozenset[int]]
) -> tuple[list[Exclusion], float]:
    """A pair of states that just one row has shows how often a new row will have a new pair (Good, 1953)."""
    tables = {}
    for block in blocks:
        places = [place for place in block.tolist() if not np.isnan(numbers[:, place]).all()]
        states = {place: _states(columns[place], numbers[:, place]) for place in places}
        by_place = [own for _, own in states.values()]
        marks = np.hstack([np.zeros((len(numbers), 0)), *by_place], dtype=np.float32)
        together = marks.T @ marks
        bounds = np.cumsum([0, *(own.shape[1] for own in by_place)])
        spans = dict(zip(places, map(slice, bounds[:-1], bounds[1:]), strict=True))
        for pair in combinations(places, 2):
            counts = together[spans[pair[0]], spans[pair[1]]]
            if counts.min() <= 1 and frozenset(pair) not in settled:
                expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
                tables[pair] = (states[pair[0]][0], states[pair[1]][0]), counts, expected
    least = np.log(max(sum(counts.size for _, counts, _ in tables.values()), 1) / _FALSE_ALARMS)
    lone = np.concatenate([[least], *(expected[counts == 1] for _, counts, expected in tables.values())])
    lone = np.sort(lone[lone >= least])[::-1]
    n_breaches = min(int(_BREACH_RATE * len(numbers)), len(lone) - 1)
    found = []
    for pair, (both, counts, expected) in tables.items():
        is_excluded = np.zeros([len(each.values) + 1 for each in both], bool)
        is_excluded[: len(counts), : counts.shape[1]] = (counts == 0) & (expected > lone[n_breaches])
        if is_excluded.any():
            found.append(Exclusion(pair, both, is_excluded))
    return found, n_breaches / len(numbers) * bool(found)
