"""What a user should hear about a collection before fitting it, such as features that give a label away."""

from collections.abc import Iterator
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray

from daskcaus.tables.names import option
from daskcaus.validation import listed, quoted

from ..blocks import InstanceRows, Runs, block_rows, offsets_of
from ..collection import Bags, view_of
from .column_names import is_patient

# With fewer bags of either kind, a 0/1 feature often matches a label by chance.
_FEWEST_MATCHING_BAGS = 2
# A feature is set aside only if the bags could have been labelled in this many ways.
_FEWEST_LABELLINGS = 100
_FIRST_LOOK_ROWS = 512

_MOST_BAGS = 64
_FEWEST_BAGS = 3
# With this many on each side, a feature that ignores the label passes less than once in 10^12 times.
_FEWEST_INSTANCES = 30
# Each bag is seen in a few stretches, since its instances may be sorted, and a stretch costs one read.
_N_STRETCHES, _MOST_PER_STRETCH = 4, 8
# The share of each side's instances that may lie on the wrong side, as doublets and misread barcodes do.
_STRAYS = 0.05


def reading_warnings(bags: Bags) -> Iterator[str]:
    """The findings that call for reading the files again with other settings."""
    if not bags.sizes.all():
        empty = bags.ids[bags.sizes == 0]
        yield f"Empty bags, which have no instances: {len(empty):,} ({quoted(empty, 10)})."
    if bags.groups is None and not view_of(bags).source.reading:  # Any reading has settled the groups.
        for name, column in bags.metadata.items():
            if is_patient(name) and not column.dropna().is_unique:
                yield (
                    f"The column {name!r} looks like a patient's id. Name it with {option('groups')} so "
                    "that a patient's bags are not taken as independent or split across folds."
                )
                break
    names = bags.feature_names
    repeated = repeated_labels(bags)
    for feature, label in list(repeated.items())[:5]:
        is_last = feature == bags.n_features - 1
        setting = names[feature] if names else -1 if is_last else feature
        called = (
            f"The feature {setting!r}" if names else "The last column" if is_last else f"Feature {feature}"
        )
        yield (
            f"{called} merely repeats the label {label!r}: it has two values, and its largest in a bag gives "
            f"that label without fail. Unless it is a real measurement, leave it out with "
            f"drop_columns=[{setting!r}] (--drop-columns={setting})."
        )
    for label, features in list(giveaway_features(bags).items())[:5]:
        if called_features := [
            names[feature] if names else feature for feature in features if feature not in repeated
        ]:
            yield (
                f"These features each tell the label {label!r} by themselves, in nearly every instance: "
                f"{listed(called_features, 12)}. That is usually the mark of a sample's barcode or a batch, "
                f"and it hides any real finding. If so, leave them out with {option('drop_columns')}."
            )


def label_warnings(bags: Bags) -> Iterator[str]:
    """Labels that nothing can be learned about."""
    codes, names = view_of(bags).label_codes, np.array(view_of(bags).label_names, object)
    n_yes, n_no = (codes == 1).sum(axis=0), (codes == 0).sum(axis=0)
    for found, what in [
        (n_yes == 0, "never occur"),
        ((n_no == 0) & (n_yes > 0), "occur in every bag"),
        ((n_yes > 0) & (n_yes < 5) & (n_no > 0), "occur in fewer than five bags"),
    ]:
        if found.any():
            yield f"Labels that {what}: {quoted(names[found], 10)}."


def instance_label_features(bags: Bags) -> dict[int, str]:
    """The `repeated_labels` that are neither chance, nor one flag among many, as in a fingerprint."""
    repeated = repeated_labels(bags)
    if not repeated or len(repeated) == bags.n_features:
        return {}
    rows = np.sort(view_of(bags).glimpse(_FIRST_LOOK_ROWS)[0], axis=0)
    is_flag = (rows[0] < rows[-1]) & ((rows == rows[0]) | (rows == rows[-1])).all(axis=0)
    is_flag &= (rows == np.round(rows)).all(axis=0)
    if np.delete(is_flag, list(repeated)).mean() > 0.5:
        return {}
    n_yes = (bags.labels == 1).sum()
    n_no = (bags.labels == 0).sum()
    log_ways = (n_yes + n_no + 1).map(lgamma) - (n_yes + 1).map(lgamma) - (n_no + 1).map(lgamma)
    return {at: label for at, label in repeated.items() if log_ways[label] >= log(_FEWEST_LABELLINGS)}


def repeated_labels(bags: Bags) -> dict[int, str]:
    """Features with two values whose largest in each bag tells a label exactly, and that label.

    Reading stops once no feature can still be one, which for measurements is after the first few rows.
    """
    codes, sizes = view_of(bags).label_codes, view_of(bags).sizes
    counts = [((codes == value) & (sizes > 0)[:, None]).sum(axis=0) for value in (0, 1)]
    # alive[s, q, f]: the feature can still be high just where the label is 1 (s = 1), or just where it is 0.
    alive = np.zeros((2, codes.shape[1], bags.n_features), bool)
    alive[:, np.minimum(*counts) >= _FEWEST_MATCHING_BAGS] = True
    if not alive.any():
        return {}
    all_rows = InstanceRows(view_of(bags).source.instances, Runs.merged(view_of(bags).starts, sizes))
    low, high = np.full(bags.n_features, np.inf), np.full(bags.n_features, -np.inf)
    alive &= _has_two_values(all_rows.read(0, min(_FIRST_LOOK_ROWS, block_rows(bags.n_features))), low, high)
    # The least and the greatest of the bags' maxima, by the label's value.
    least, greatest = np.full(alive.shape, np.inf), np.full(alive.shape, -np.inf)
    offsets, n_rows = offsets_of(sizes), block_rows(bags.n_features)
    # The maxima so far of a bag that goes on in the next window.
    unfinished = np.full(bags.n_features, -np.inf)
    for start in range(0, view_of(bags).n_instances, n_rows):
        if not alive.any():
            return {}
        rows = all_rows.read(start, start + n_rows)
        alive &= _has_two_values(rows, low, high)
        features = np.flatnonzero(alive.any(axis=(0, 1)))
        owners = np.searchsorted(offsets, start + np.arange(len(rows)), "right") - 1
        owners, firsts = np.unique(owners, return_index=True)
        maxima = np.maximum.reduceat(rows[:, features], firsts)
        maxima[0] = np.maximum(maxima[0], unfinished[features])
        finished = offsets[owners + 1] <= start + len(rows)
        unfinished[features] = -np.inf if finished[-1] else maxima[-1]
        for value, label in np.ndindex(*alive.shape[:2]):
            if len(chosen := maxima[finished & (codes[owners, label] == value)]):
                at = (value, label, features)
                least[at] = np.minimum(least[at], chosen.min(axis=0))
                greatest[at] = np.maximum(greatest[at], chosen.max(axis=0))
        alive &= least > greatest[::-1]
    return {int(feature): view_of(bags).label_names[label] for _, label, feature in np.argwhere(alive)}


def _has_two_values(rows: NDArray, low: NDArray, high: NDArray) -> NDArray[np.bool_]:
    """Whether each column has held two values at most. `low` and `high` carry them from call to call."""
    new_low, new_high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
    kept = (low >= high) | ((new_low == low) & (new_high == high))
    kept &= (low != high) | (low == new_low) | (low == new_high)
    low[:], high[:] = new_low, new_high
    return kept & ((rows == low) | (rows == high)).all(axis=0)


def giveaway_features(bags: Bags) -> dict[str, list[int]]:
    """By label, the features in which one threshold parts its bags' instances from the other bags'."""
    view = view_of(bags)
    usable = np.flatnonzero((bags.sizes > 0) & (view.label_codes >= 0).any(axis=1))
    if len(usable) < 2 * _FEWEST_BAGS or not bags.n_features:
        return {}
    chosen = np.sort(np.random.default_rng(0).permutation(usable)[:_MOST_BAGS])
    per_stretch = np.clip(block_rows(bags.n_features) // (len(chosen) * _N_STRETCHES), 2, _MOST_PER_STRETCH)
    positions = [_spread_positions(size, int(per_stretch)) for size in view.sizes[chosen].tolist()]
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
