"""How a column's cells stand for boxes in the space of latent normal coordinates.

A column's *outcomes* are its levels, or the bins of its numbers. The boxes divide the whole space, so any
distribution of the coordinates gives the outcomes probabilities that add up to one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.distance import cdist, pdist
from scipy.special import ndtr, ndtri, pdtrc

from ..schema.column import Column
from .filtering import OPEN

# Sums of larger numbers would overflow.
LARGEST = 1e290
# A value that fewer rows hold is somebody's own, and is only drawn by chance.
_LEAST_SHARED = 3
_COMMON = 50
_NEIGHBOURS = 5
_BY_CHANCE = 0.002
_MOST_ATOMS = 160
_HURDLE_SHARE = 0.05
_SMOOTH_KNOTS = 64
_TAIL_REACHES = np.geomspace(0.02, 1000, 8)
_NEAR = 3.0
_LEAST_ROWS_OF_LEAF = 5
_FEWEST_LEAVES = 8
_MOST_LEAVES = 48
_BETWEEN_CLASSES = 1e6


@dataclass(frozen=True)
class Coding:
    """Outcome i is the value ``values[i]``, and has the share ``shares[i]`` of the box ``boxes[i]``."""

    values: NDArray
    boxes: NDArray
    shares: NDArray
    lower: NDArray  # (boxes, coordinates)
    upper: NDArray

    def intervals(self, x: NDArray) -> tuple[NDArray, NDArray]:
        boxes = self.boxes[x.astype(int)]
        return self.lower[boxes], self.upper[boxes]

    def log_factors(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """What turns a box's log probability into a log density on the latent scale, and that into units."""
        return np.log(self.shares[x.astype(int)]), np.zeros(len(x))

    def decode(self, points: NDArray, rng: Generator) -> NDArray:
        result = np.zeros(len(points))
        for box, (lower, upper) in enumerate(zip(self.lower, self.upper, strict=True)):
            dims = np.flatnonzero((lower > -OPEN) | (upper < OPEN))
            is_inside = ((points[:, dims] > lower[dims]) & (points[:, dims] <= upper[dims])).all(axis=1)
            own = self.boxes == box
            result[is_inside] = rng.choice(self.values[own], is_inside.sum(), p=self.shares[own])
        return result

    def values_within(self, outcomes: NDArray, rng: Generator) -> NDArray:
        return self.values[outcomes]

    def hull(self, is_included: NDArray) -> tuple[NDArray, NDArray] | None:
        """The box that holds just these outcomes, if there is one."""
        boxes = self.boxes[is_included]
        if not len(boxes):
            return None
        lower = self.lower[boxes].min(axis=0)
        upper = self.upper[boxes].max(axis=0)
        overlaps = ((self.lower < upper) & (self.upper > lower)).all(axis=1)
        return (lower, upper) if np.array_equal(overlaps[self.boxes], is_included) else None


@dataclass(frozen=True)
class NumberCoding(Coding):
    """The last coordinate rises with the number, linearly between the `edges` of the bins and their `scores`.

    A cell stands for all that rounds to it. A value that many rows share is an *atom*, with a bin as wide as
    its share. If that is the least value, as zero often is, a first coordinate says whether a cell has it:
    a hurdle model (Cragg, 1971).
    """

    edges: NDArray
    scores: NDArray
    step: float
    is_rounded: bool
    is_atom: NDArray
    n_cells: int

    def _inside(self, x: NDArray) -> NDArray:
        return np.clip(x, self.edges[0] + self.step / 2, self.edges[-1] - self.step / 2)

    def intervals(self, x: NDArray) -> tuple[NDArray, NDArray]:
        inside = self._inside(x)
        bins = self._bins(inside)
        lower, upper = self.lower[bins], self.upper[bins]
        is_smooth = ~self.is_atom[bins]
        low = np.interp(inside[is_smooth] - self.step / 2, self.edges, self.scores)
        high = np.interp(inside[is_smooth] + self.step / 2, self.edges, self.scores)
        lower[is_smooth, -1] = low
        upper[is_smooth, -1] = np.maximum(high, low + 1e-13)
        return lower, upper

    def log_factors(self, x: NDArray) -> tuple[NDArray, NDArray]:
        lower, upper = self.intervals(x)
        log_widths = np.log(np.minimum(upper - lower, 1))[:, -1]
        log_distance = np.log(np.abs(np.clip(x, -LARGEST, LARGEST) - self._inside(x)) + self.step / 100)
        # Beyond an atom at the end lies a Pareto tail, which one row in all the table would reach.
        beyond = np.round(np.exp(np.minimum(log_distance - np.log(self.step), 200)))
        log_tail = np.where(beyond > 0, -np.log(self.n_cells) - 2 * np.log1p(beyond), 0)
        return log_tail - log_widths, log_widths - np.log(self.step)

    def decode(self, points: NDArray, rng: Generator) -> NDArray:
        x = np.interp(points[:, -1], self.scores, self.edges)
        if points.shape[1] > 1:
            beyond = np.maximum(x, self.edges[1] + self.step / 2)
            x = np.where(points[:, 0] > self.upper[0, 0], beyond, self.values[0])
        return self.rounded(self._inside(x))

    def values_within(self, outcomes: NDArray, rng: Generator) -> NDArray:
        return self.rounded(rng.uniform(self.edges[outcomes], self.edges[outcomes + 1]))

    def _bins(self, x: NDArray) -> NDArray:
        return np.clip(np.searchsorted(self.edges, x) - 1, 0, len(self.values) - 1)

    def rounded(self, x: NDArray) -> NDArray:
        bins = self._bins(x)
        if self.is_rounded:
            x = np.round(np.round(x / self.step) * self.step, 6) + 0.0
        return np.where(self.is_atom[bins], self.values[bins], x)


def grade_coding(counts: NDArray) -> Coding:
    """Levels in order, as in an ordered probit model."""
    below = np.cumsum(counts + 0.5)
    scores = np.concatenate([[-OPEN], ndtri(below[:-1] / below[-1]), [OPEN]])[:, None]
    levels = np.arange(len(counts))
    return Coding(levels.astype(float), levels, np.ones(len(counts)), scores[:-1], scores[1:])


def tree_coding(counts: NDArray, profiles: NDArray, classes: NDArray) -> Coding:
    """Levels with no order, as the leaves of a binary tree with a probit at each fork (Tutz, 1991).

    Levels whose rows have like `profiles` in the other columns are near each other, and those of one of the
    `classes` form a branch. A rare level shares the leaf of the common one that is most like it.
    """
    commonest = np.argsort(-counts, kind="stable")
    leaders = commonest[np.unique(classes[commonest], axis=0, return_index=True)[1]]
    common = commonest[:_MOST_LEAVES]
    common = common[counts[common] >= _LEAST_ROWS_OF_LEAF]
    leaves = np.unique([*leaders, *commonest[:_FEWEST_LEAVES], *common])
    apart = cdist(profiles, profiles[leaves]) + _BETWEEN_CLASSES * cdist(classes, classes[leaves], "hamming")
    boxes = apart.argmin(axis=1)
    boxes[leaves] = np.arange(len(leaves))
    weights = counts + 0.5
    sizes = np.bincount(boxes, weights)
    lower = np.full((len(leaves), len(leaves) - 1), -OPEN)
    upper = -lower
    for fork, (left, right) in enumerate(_ward_merges(profiles[leaves], sizes, classes[leaves])):
        cut = ndtri(sizes[left].sum() / sizes[left + right].sum())
        # The root is the last merge, and becomes the first coordinate.
        upper[left, -1 - fork] = lower[right, -1 - fork] = cut
    return Coding(np.arange(len(counts), dtype=float), boxes, weights / sizes[boxes], lower, upper)


def _ward_merges(places: NDArray, sizes: NDArray, classes: NDArray) -> Iterator[tuple[list[int], list[int]]]:
    """Ward's clustering of weighted points, which SciPy lacks. Light ones merge first, so paths are short.

    Each of the `classes` is made whole before it joins another.
    """
    branches = [[leaf] for leaf in range(len(places))]
    while len(branches) > 1:
        centres = [np.average(places[each], axis=0, weights=sizes[each]) for each in branches]
        inverses = np.array([1 / sizes[each].sum() for each in branches])
        firsts, seconds = np.triu_indices(len(branches), 1)
        costs = pdist(centres, "sqeuclidean") / (inverses[firsts] + inverses[seconds])
        n_classmates = [(classes[:, None] == classes[each]).any(axis=1).sum(axis=0) for each in branches]
        is_whole = np.array(n_classmates) == [[len(each)] for each in branches]
        waiting_for = np.where(is_whole, np.inf, classes[[each[0] for each in branches]])
        best = np.lexsort([costs, (waiting_for[firsts] != waiting_for[seconds]).sum(axis=1)])[0]
        right = branches.pop(seconds[best])
        yield branches[firsts[best]], right
        branches[firsts[best]] = branches[firsts[best]] + right


def number_coding(column: Column, cells: NDArray, cuts: NDArray) -> NumberCoding:
    """From the column's known cells. The `cuts` become edges too."""
    distinct, counts = np.unique(cells, return_counts=True)
    step, is_rounded = step_of(column, distinct)
    is_heap = _is_heap(distinct, counts, step) | bool(column.usual_values)
    shared = np.sort(np.argsort(-counts * is_heap, kind="stable")[: min(is_heap.sum(), _MOST_ATOMS)])
    atoms = distinct[shared]
    rest = cells[~np.isin(cells, atoms)]
    varied = rest if len(np.unique(rest)) > 4 else distinct
    knots, knot_scores = _smooth_scores(column, varied, distinct, step)
    first = atoms[0] - step / 2 if distinct[0] in atoms else knots[0]
    last = atoms[-1] + step / 2 if distinct[-1] in atoms else knots[-1]
    edges = np.concatenate([knots, cuts])
    if is_rounded:
        edges = (np.round(edges / step - 0.5) + 0.5) * step
    edges = np.unique(np.concatenate([edges, atoms - step / 2, atoms + step / 2]))
    edges = edges[(edges > first - step / 4) & (edges < last + step / 4)]
    edges = edges[np.diff(edges, prepend=-np.inf) > step / 4]
    smooth = ndtr(np.interp(edges, knots, knot_scores))
    # A column of codes holds nothing else.
    n_smooth = 0 if column.usual_values else len(rest) + 0.5
    weights = np.diff(np.concatenate([[0], smooth[1:-1], [1]])) * n_smooth + 1e-9
    bins = np.clip(np.searchsorted(edges, atoms) - 1, 0, len(weights) - 1)
    np.add.at(weights, bins, counts[shared])
    values = (edges[:-1] + edges[1:]) / 2
    values[bins] = atoms
    outcomes = np.arange(len(values))
    is_atom = np.isin(outcomes, bins)
    has_hurdle = is_atom[0] and len(distinct) > 2 and counts[0] >= _HURDLE_SHARE * len(cells)
    boxes = _boxes_of_bins(weights, has_hurdle)
    parts = values, outcomes, np.ones(len(values)), *boxes[:2], edges, boxes[2]
    return NumberCoding(*parts, step, is_rounded, is_atom, len(cells))


def _boxes_of_bins(weights: NDArray, has_hurdle: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Their lower and upper ends, and each edge's score. The outermost boxes are open, but no score is."""
    if has_hurdle:
        lower, upper, scores = _boxes_of_bins(weights[1:], False)
        cut = ndtri(weights[0] / weights.sum())
        lower = np.vstack([[-OPEN, -OPEN], np.insert(lower, 0, cut, axis=1)])
        upper = np.vstack([[cut, OPEN], np.insert(upper, 0, OPEN, axis=1)])
        return lower, upper, np.append(scores[0] - 1e-9, scores)
    inner = ndtri(np.cumsum(weights)[:-1] / weights.sum())
    scores = np.concatenate([inner[:1] - 1, inner, inner[-1:] + 1])
    return np.append(-OPEN, inner)[:, None], np.append(inner, OPEN)[:, None], scores


def _is_heap(distinct: NDArray, counts: NDArray, step: float) -> NDArray:
    """Whether a value is common, or more so than a Poisson count at the rate of its neighbours would be."""
    first = np.maximum(np.arange(len(counts)) - _NEIGHBOURS, 0)
    last = np.minimum(np.arange(len(counts)) + _NEIGHBOURS, len(counts) - 1)
    below = np.append(0, np.cumsum(counts))
    rates = (below[last + 1] - below[first] - counts) * step / (distinct[last] - distinct[first])
    return (counts >= _COMMON) | ((counts >= _LEAST_SHARED) & (pdtrc(counts - 1, rates) < _BY_CHANCE))


def step_of(column: Column, distinct: NDArray) -> tuple[float, bool]:
    """The largest number of which every cell is a multiple, and whether there is one. Or else a tiny one."""
    largest = np.abs(distinct).max()
    if column.decimals is None or (column.type == "date" and column.decimals) or largest > 1e9:
        return max(np.median(np.diff(distinct)) * 1e-4, largest * 1e-14, 1e-300), False
    if column.type == "count":
        return 1.0, True
    scale = 10.0**column.decimals
    return max(np.gcd.reduce(np.round(distinct * scale).astype(np.int64)), 1) / scale, True


def _smooth_scores(column: Column, cells: NDArray, distinct: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """Knots, and their standard scores among the cells on the modelled scale. Far ones are drawn in."""
    tail = (distinct[-1] - distinct[0] + step) * _TAIL_REACHES
    quantiles = np.quantile(cells, np.linspace(0, 1, _SMOOTH_KNOTS))
    even = np.linspace(distinct[0] - step, distinct[-1] + step, _SMOOTH_KNOTS // 2)
    knots = np.unique(np.concatenate([even[0] - tail, quantiles, even, even[-1] + tail]))
    modelled = column.modelled(cells)
    scores = (column.modelled(knots) - modelled.mean()) / (modelled.std() + 1e-12)
    near = np.clip(scores, -_NEAR, _NEAR)
    return knots, near + np.arcsinh(2 * (scores - near)) / 2
