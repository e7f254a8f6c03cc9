"""Features that tell a bag's label by themselves in nearly every instance, as a sample's barcode does."""

import numpy as np
from numpy.typing import NDArray

from ..blocks import block_rows
from ..collection import Bags, view_of

_MOST_BAGS = 64
_FEWEST_BAGS = 3
# With this many on each side, a feature that ignores the label passes less than once in 10^12 times.
_FEWEST_INSTANCES = 30
# Each bag is seen in a few stretches, since its instances may be sorted, and a stretch costs one read.
_N_STRETCHES, _MOST_PER_STRETCH = 4, 8
# The share of each side's instances that may lie on the wrong side, as doublets and misread barcodes do.
_STRAYS = 0.05


def giveaway_features(bags: Bags) -> dict[str, list[int]]:
    """By label, the features in which one threshold parts its bags' instances from the other bags'."""
    view = view_of(bags)
    usable = np.flatnonzero((bags.sizes > 0) & (view.label_codes >= 0).any(axis=1))
    if len(usable) < 2 * _FEWEST_BAGS or not bags.n_features:
        return {}
    chosen = np.sort(np.random.default_rng(0).permutation(usable)[:_MOST_BAGS])
    per_stretch = np.clip(block_rows(bags.n_features) // (len(chosen) * _N_STRETCHES), 2, _MOST_PER_STRETCH)
    positions = [_spread_positions(size, int(per_stretch)) for size in bags.sizes[chosen].tolist()]
    counts = np.array([len(some) for some in positions])
    rows = view.take(np.repeat(chosen, counts), np.concatenate(positions)).astype(np.float32, copy=False)
    medians = np.array([np.median(own, axis=0) for own in np.split(rows, np.cumsum(counts)[:-1])])
    found = {}
    for label, codes in zip(view.label_names, view.label_codes[chosen].T, strict=True):
        sides = [codes == 0, codes == 1]
        if any(side.sum() < _FEWEST_BAGS or counts[side].sum() < _FEWEST_INSTANCES for side in sides):
            continue
        if len(features := np.flatnonzero(_apart(medians[sides[0]], medians[sides[1]], 0))):
            no, yes = (rows[np.ix_(np.repeat(side, counts), features)] for side in sides)
            if len(features := features[_apart(no, yes, _STRAYS)]):
                found[label] = features.tolist()
    return found


def _spread_positions(size: int, per_stretch: int) -> NDArray:
    if size <= _N_STRETCHES * per_stretch:
        return np.arange(size)
    return (
        np.linspace(0, size - per_stretch, _N_STRETCHES, dtype=int)[:, None] + np.arange(per_stretch)
    ).ravel()


def _apart(first: NDArray, second: NDArray, strays: float) -> NDArray[np.bool_]:
    """For each column, whether the two sets of rows overlap in no more than their tails."""
    (low, high), (other_low, other_high) = (
        np.quantile(rows, [strays, 1 - strays], axis=0) if strays else (rows.min(axis=0), rows.max(axis=0))
        for rows in (first, second)
    )
    return (high < other_low) | (other_high < low)
