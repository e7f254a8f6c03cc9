"""What only the values of a whole file can show of its columns. Each watch sees every piece once."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.tables.base import TableReader
from daskcaus.tables.placeholders import as_numbers, likely_codes, may_be_codes, unless_kept

from .base import Piece, per_bag_table_of

# How often a value other than zero must repeat the row above, since sparse features are constant by chance.
_FEWEST_REPEATS = 4
# By chance, a measurement rises this often in a row less than once in a billion times.
_FEWEST_RISES = 30
# Enough where the name, or steps of exactly one, point the same way.
_FEW_RISES = 8
_FIRST_LOOK_ROWS = 64
# The years 2001 to 2039 in Unix time, which clocks give in seconds or in thousandths, millionths and so on.
_FIRST_SECOND = 1e9
_LAST_SECOND = 2.2e9
_SAMPLE_ROWS = 1024
_FOLDED_WIDTH = 2048


class SteadyWatch:
    """Keeps each bag's value of some columns, and forgets a column once it has varied within a bag."""

    def __init__(self, names: Iterable[str]) -> None:
        self._values: dict[str, list[NDArray]] = {name: [] for name in names}
        self._ids: list[pa.Array] = []
        self._n_rows = 0

    def add(self, piece: Piece) -> None:
        if not self._values or not piece.sizes.any():
            return
        sizes = piece.sizes[piece.sizes > 0]
        firsts = np.cumsum(sizes) - sizes
        self._ids.append(piece.ids.filter(piece.sizes > 0))
        self._n_rows += int(sizes.sum())
        for name in list(self._values):
            own = piece.columns.get(name)
            if own is not None and own.ndim == 1 and _same(np.repeat(own[firsts], sizes), own):
                self._values[name].append(own[firsts])
            else:
                del self._values[name]

    def absorb(self, later: "SteadyWatch") -> None:
        """Take in what a watch saw of the next rows."""
        both = [name for name in self._values if name in later._values]
        self._values = {name: self._values[name] + later._values[name] for name in both}
        self._ids += later._ids
        self._n_rows += later._n_rows

    def per_bag_table(self, source: str) -> TableReader | None:
        if not self._values:
            return None
        bags, ids = pd.factorize(pa.chunked_array(self._ids).to_pandas())  # A bag may span several pieces.
        firsts = np.unique(bags, return_index=True)[1]
        joined = {name: np.concatenate(parts) for name, parts in self._values.items()}
        steady = {name: own[firsts] for name, own in joined.items() if _same(own[firsts][bags], own)}
        # Bags of one instance each show nothing.
        return per_bag_table_of(source, ids.tolist(), steady) if steady and len(ids) < self._n_rows else None


def _same(first: NDArray, second: NDArray) -> bool:
    return bool(((first == second) | (pd.isna(first) & pd.isna(second))).all())


class StepWatch:
    """Follows the features that never fall from one instance of a bag to the next."""

    def __init__(self, width: int) -> None:
        self._followed = np.arange(width)
        self._last_row: NDArray | None = None
        self._is_unix_time = np.zeros(width, bool)
        self._falls_between_bags = np.zeros(width, bool)
        self._n_bags = 0
        self._n_rises = np.zeros(width, int)
        self._n_repeats = np.zeros(width, int)
        self._least_step = np.full(width, np.inf)
        self._greatest_step = np.zeros(width)
        self._low = np.full(width, np.inf)
        self._high = np.full(width, -np.inf)

    def add(self, piece: Piece) -> None:
        rows = piece.rows
        if not len(rows):
            return
        if self._last_row is None:
            self._first_row = self._last_row = rows[0].copy()
            self._is_unix_time = _is_unix_time(rows[:_FIRST_LOOK_ROWS].astype(float))
        if len(self._followed):
            follows = np.ones(len(rows), bool)  # whether the row above is of the same bag
            follows[(np.cumsum(piece.sizes) - piece.sizes)[piece.sizes > 0]] = False
            follows[0] = piece.continues
            self._n_bags += int((~follows).sum())
            for part in (slice(0, _FIRST_LOOK_ROWS), slice(_FIRST_LOOK_ROWS, None)):
                self._look(rows[part], follows[part])

    def absorb(self, later: "StepWatch", continues: bool) -> None:
        """Take in what a watch saw of the next rows, whose first bag may go on from the last one here."""
        if later._last_row is None:
            return
        if self._last_row is None:
            vars(self).update(vars(later))
            return
        self._look(later._first_row[None], np.array([continues]))
        self._n_bags += later._n_bags - continues
        self._falls_between_bags |= later._falls_between_bags
        self._n_rises += later._n_rises
        self._n_repeats += later._n_repeats
        self._least_step = np.minimum(self._least_step, later._least_step)
        self._greatest_step = np.maximum(self._greatest_step, later._greatest_step)
        self._low = np.minimum(self._low, later._low)
        self._high = np.maximum(self._high, later._high)
        self._followed = np.flatnonzero(self._least_step >= 0)
        self._last_row = later._last_row

    def _look(self, rows: NDArray, follows: NDArray) -> None:
        if not len(rows) or self._last_row is None:
            return
        at = self._followed
        values = np.vstack([self._last_row[at], rows[:, at]]).astype(float)
        steps = np.diff(values, axis=0)
        self._falls_between_bags[at] |= (steps[~follows] < 0).any(axis=0)
        steps = steps[follows]
        values = values[1:][follows]
        self._n_rises[at] += np.count_nonzero(steps, axis=0)
        self._n_repeats[at] += np.count_nonzero(values, axis=0)
        self._least_step[at] = np.minimum(self._least_step[at], steps.min(axis=0, initial=np.inf))
        self._greatest_step[at] = np.maximum(self._greatest_step[at], steps.max(axis=0, initial=0))
        self._low[at] = np.minimum(self._low[at], values.min(axis=0, initial=np.inf))
        self._high[at] = np.maximum(self._high[at], values.max(axis=0, initial=-np.inf))
        self._followed = at[self._least_step[at] >= 0]
        self._last_row = rows[-1].copy()

    def constants(self, *, may_be_all: bool) -> list[int]:
        """The positions of those that differ between bags, and never within one."""
        steady = (self._least_step >= 0) & (self._n_rises == 0)
        if steady.all() and not may_be_all:
            return []
        return np.flatnonzero(
            steady & (self._n_repeats >= _FEWEST_REPEATS) & (self._low < self._high)
        ).tolist()

    def rising(self) -> list[int]:
        """Those that rise within bags. Alone that shows nothing: instances may be sorted by a measurement."""
        return np.flatnonzero((self._least_step >= 0) & (self._n_rises >= _FEW_RISES)).tolist()

    def unix_times(self) -> list[int]:
        """Those that start as Unix times would, but so may a large measurement."""
        return np.flatnonzero(self._is_unix_time).tolist()

    def counters(self) -> list[int]:
        """Those that go up in even steps, or up through the whole file, or are surely Unix times."""
        is_even = np.isclose(self._least_step, self._greatest_step, rtol=1e-3, atol=0)
        runs_through = (self._least_step >= 0) & ~self._falls_between_bags & (self._n_bags > 1)
        found = (is_even | runs_through) & (self._n_rises >= _FEWEST_RISES)
        found |= is_even & (self._greatest_step == 1) & (self._n_rises >= _FEW_RISES)
        rises = (self._least_step >= 0) & (self._n_rises >= _FEW_RISES)
        # Measurements reach billions, but hardly the trillions of a clock that counts milliseconds.
        found |= self._is_unix_time & (rises | (self._high >= 1000 * _FIRST_SECOND))
        return np.flatnonzero(found).tolist()


def _is_unix_time(rows: NDArray) -> NDArray[np.bool_]:
    seconds = rows / 1000.0 ** np.arange(4)[:, None, None]
    is_recent = (seconds >= _FIRST_SECOND) & (seconds < _LAST_SECOND)
    return is_recent.all(axis=1).any(axis=0) & (len(rows) >= _FEW_RISES)


class Code(NamedTuple):
    """A number that stands for "missing" in one feature."""

    feature: int
    value: float
    n_cells: int
    first_bag: str


class CodeWatch:
    """Keeps a sample of the rows and each feature's extremes, to tell whether those are codes."""

    def __init__(self, missing_values: Collection[str]) -> None:
        self._missing_values = missing_values
        self._declared = as_numbers(missing_values)
        self._n_rows = 0
        self._sample: list[NDArray] = []
        self._extremes: list[NDArray] = []
        self._suspects: dict[int, dict[float, Code]] = {}

    def add(self, piece: Piece) -> None:
        rows = piece.rows
        # Halves are a network's output, and sparse matrices are counts.
        if not isinstance(rows, np.ndarray) or rows.dtype == np.float16 or not rows.size:
            return
        self._n_rows += len(rows)
        n_sampled = 1 + _SAMPLE_ROWS * len(rows) // self._n_rows
        self._sample.append(rows[:: 1 + len(rows) // n_sampled].copy())
        lows = _by_column(np.min, rows)
        highs = _by_column(np.max, rows)
        self._extremes += [lows, highs]
        for ends, is_new, extreme in [(lows, lows <= highs, np.min), (highs, highs > lows, np.max)]:
            next_ends = ends.copy()
            for feature in np.flatnonzero(self._may_be_codes(ends) & is_new).tolist():
                column = np.ascontiguousarray(rows[:, feature])
                is_end = column == ends[feature]
                self._count(piece, feature, float(ends[feature]), is_end)
                if not is_end.all():
                    next_ends[feature] = extreme(column[~is_end])
            self._extremes.append(next_ends)

    def absorb(self, later: "CodeWatch") -> None:
        """Take in what a watch saw of the next rows."""
        if not later._n_rows:
            return
        self._n_rows += later._n_rows
        sample = np.vstack(later._sample)
        self._sample.append(
            sample[:: 1 + len(sample) // (1 + _SAMPLE_ROWS * later._n_rows // self._n_rows)].copy()
        )
        self._extremes += later._extremes
        for suspects in later._suspects.values():
            for code in suspects.values():
                self._suspect(code)

    def _may_be_codes(self, values: NDArray) -> NDArray[np.bool_]:
        return may_be_codes(values) | (np.isin(values, self._declared.astype(values.dtype)) & (values != 0))

    def _count(self, piece: Piece, feature: int, value: float, is_there: NDArray[np.bool_]) -> None:
        bag = piece.ids[int(np.searchsorted(np.cumsum(piece.sizes), is_there.argmax(), "right"))].as_py()
        self._suspect(Code(feature, value, int(is_there.sum()), bag))

    def _suspect(self, code: Code) -> None:
        suspects = self._suspects.setdefault(code.feature, {})
        earlier = suspects.get(code.value, code._replace(n_cells=0))
        suspects[code.value] = earlier._replace(n_cells=earlier.n_cells + code.n_cells)

    def codes(self) -> Iterator[Code]:
        """By feature. Where several lie together, as 98 and 99 do, only the outermost is counted."""
        if not self._suspects:
            return
        sample = np.vstack(self._sample)
        extremes = np.vstack(self._extremes)
        for feature, suspects in sorted(self._suspects.items()):
            distinct = np.unique(extremes[:, feature])
            for code in filter(None, map(suspects.get, {float(distinct[0]), float(distinct[-1])})):
                others = np.concatenate([sample[:, feature], distinct[:3], distinct[-3:]])
                others = others[others != code.value]
                n_cells = max(min(code.n_cells, 3), code.n_cells * len(sample) // self._n_rows)
                found = likely_codes(np.append(others, np.full(n_cells, code.value, others.dtype)))
                found = unless_kept(found, self._missing_values)
                is_declared = code.value in self._declared.astype(sample.dtype) and len(set(others)) > 2
                if code.value in found or is_declared:
                    yield code
                    yield from (code._replace(value=value) for value in found if value != code.value)


def _by_column(extreme: Callable[..., NDArray], rows: NDArray) -> NDArray:
    """NumPy is slow down the columns of narrow rows, so many rows are laid side by side first."""
    width = rows.shape[1]
    n_abreast = _FOLDED_WIDTH // width
    if rows.flags.c_contiguous and 1 < n_abreast <= len(rows):
        n_folded = len(rows) - len(rows) % n_abreast
        folded = extreme(rows[:n_folded].reshape(-1, n_abreast * width), axis=0)
        rows = np.vstack([folded.reshape(-1, width), rows[n_folded:]])
    return extreme(rows, axis=0)
