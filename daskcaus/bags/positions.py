"""Where each instance lies, and in which of its bag's images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from daskcaus.cluster import require_visible
from daskcaus.errors import InputError
from daskcaus.tables.names import option
from daskcaus.tables.numbers import MANY_LEVELS, are_whole
from daskcaus.validation import quoted

from . import position_names
from .arrays import BagArrays
from .blocks import InstanceRows, Runs
from .collection import Bags, view_of
from .position_names import Axes

_PROBED_BAGS = 6
_PROBED_ROWS = 20_000
_COMPARED_ROWS = 200


class _ColumnRows:
    """Some rows of some features and per-instance columns, which a task can carry."""

    def __init__(self, source: BagArrays, names: Iterable[str], runs: Runs) -> None:
        every = _columns_of(source)
        self._columns = {name: every[name] for name in names}
        self._arrays = {
            array: InstanceRows(source.instances if array == "instances" else source.arrays.rows(array), runs)
            for array, _ in self._columns.values()
        }

    def read(self) -> pd.DataFrame:
        read = {array: rows.read() for array, rows in self._arrays.items()}
        frame = {}
        for name, (array, index) in self._columns.items():
            values = read[array] if index is None else read[array][:, index]
            frame[name] = pd.Series(values, dtype=float if values.dtype.kind == "f" else values.dtype)
        return pd.DataFrame(frame)


@dataclass(frozen=True)
class PositionRows:
    """The positions of some instances, for a task to carry and read."""

    rows: _ColumnRows
    axes: Axes
    image_columns: Sequence[str]

    def read(self) -> tuple[NDArray, NDArray]:
        """Rows by 2 or 3 coordinates, with NaN for a missing one, and a number for each row's image."""
        frame = self.rows.read()
        return _places(frame, self.axes), _numbered(frame, self.image_columns)


@dataclass(frozen=True)
class Positions:
    """Which columns of a collection place its instances. All of its subsets have the same."""

    source: BagArrays
    axes: Axes
    image_columns: list[str]

    @property
    def columns(self) -> list[str]:
        return self.axes.columns

    def rows(self, runs: Runs) -> PositionRows:
        """Those of some rows of the source."""
        rows = _ColumnRows(self.source, [*self.columns, *self.image_columns], runs)
        return PositionRows(rows, self.axes, self.image_columns)


def has_positions(bags: Bags) -> bool:
    try:
        positions_of(bags)
    except InputError:
        return False
    return True


def positions_of(bags: Bags) -> Positions:
    """The columns that `read_bags` was told, or else those that their names and a few bags' values show."""
    source = view_of(bags).source
    columns = _columns_of(source)
    own = [name for name, (array, _) in columns.items() if array != "instances"]
    if told := source.reading.get("position_columns"):
        candidates = [position_names.named_axes(told, list(columns))]
    else:
        # Where a table has nothing but points, they were read as its features.
        candidates = position_names.likely_axes(own) or position_names.likely_axes(list(columns))
    within = source.reading.get("positions_within")
    others = [name for name in own if name not in source.reading.get("image_column", ())]
    maybe_images = position_names.likely_images(others) if within is None else []
    probe = _probe(source, [*(name for axes in candidates for name in axes.columns), *maybe_images])
    candidates = [axes for axes in candidates if told or _spreads(probe, axes)]
    if not candidates:
        raise InputError(
            f"These bags have no positions: their per-instance columns are {quoted(own, 20) or 'none'}. "
            f"Read them with {option('position_columns')}, which names x, y and any z; or give "
            "Bags.from_arrays the instance_columns 'x' and 'y'."
        )
    axes = _only_one(candidates, probe)
    images = list(within or [])
    if not told and axes.z and not _is_depth(probe, axes):
        if within is None and _varies(probe, axes.z[0]):
            images.append(axes.z[0])
        axes = replace(axes, z=())
    for name in maybe_images:
        if _parts_images(probe, name, axes, images):
            images.append(name)
    if source.location is not None:
        require_visible(source.location.url)
    return Positions(source, axes, images)


def _columns_of(source: BagArrays) -> dict[str, tuple[str, int | None]]:
    """Where each single value of an instance lies: its array and, if that has several, its column."""
    features = source.attributes["feature_names"] or ()
    columns: dict[str, Any] = {name: ("instances", index) for index, name in enumerate(features)}
    for name, array in source.attributes["instance_columns"].items():
        empty = source.arrays.rows(array).read(0, 0)
        if empty.ndim == 1:
            columns[name] = (array, None)
        else:
            columns |= {f"{name}[{index}]": (array, index) for index in range(empty.shape[1])}
    return columns


def _probe(source: BagArrays, names: list[str]) -> pd.DataFrame:
    """Evenly spaced rows of a few bags, indexed by bag."""
    if not names:
        return pd.DataFrame()
    sizes = np.diff(source.offsets)
    bags = _evenly(np.flatnonzero(sizes >= min(2, sizes.max(initial=0))), _PROBED_BAGS)
    parts = [source.offsets[bag] + _evenly(np.arange(int(sizes[bag])), _PROBED_ROWS) for bag in bags]
    rows = np.concatenate([np.zeros(0, np.int64), *parts])
    frame = _ColumnRows(source, names, Runs.merged(rows, np.ones_like(rows))).read()
    return frame.set_axis(np.repeat(bags, [len(part) for part in parts]))


def _evenly(values: NDArray, most: int) -> NDArray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)]


def _places(frame: pd.DataFrame, axes: Axes) -> NDArray:
    numbers = frame[axes.columns].apply(pd.to_numeric, errors="coerce").astype(float)
    places = np.column_stack([numbers[list(axis)].to_numpy().mean(axis=1) for axis in axes.each])
    places[~np.isfinite(places)] = np.nan
    if axes.is_geographic:
        # Mercator's projection keeps who is nearest to whom. North has the least y, as an image's top has.
        latitudes = np.radians(np.where(np.abs(places[:, 1]) < 90, places[:, 1], np.nan))
        places[:, 1] = -np.degrees(np.arctanh(np.sin(latitudes)))
    return places


def _numbered(frame: pd.DataFrame, names: Sequence[str]) -> NDArray:
    if not names:
        return np.zeros(len(frame), np.int64)
    return frame.groupby(list(names), sort=False, dropna=False).ngroup().to_numpy()


def _varies(probe: pd.DataFrame, name: str) -> bool:
    return bool((probe[name].groupby(level=0).nunique() > 1).any())


def _spreads(probe: pd.DataFrame, axes: Axes) -> bool:
    """A well's row and column, or a microscope stage's place, are the same throughout a bag."""
    is_steady = not any(_varies(probe, name) for name in axes.columns)
    is_known = np.isfinite(_places(probe, axes)[:, :2]).any()
    return not is_known or not is_steady or probe.index.is_unique


def _only_one(candidates: list[Axes], probe: pd.DataFrame) -> Axes:
    """The likeliest. Its equals must agree with it, as a nucleus's centre does with its cell's."""
    best, *others = sorted(candidates, key=lambda axes: axes.rank)
    rows = probe.iloc[_evenly(np.flatnonzero(probe.index == probe.index.min()), _COMPARED_ROWS)]
    for other in (axes for axes in others if axes.rank == best.rank):
        distances = pd.DataFrame(
            {at: pdist(_places(rows, axes)[:, :2]) for at, axes in enumerate([best, other])}
        )
        if distances.corr().to_numpy()[0, 1] < 0.9:
            raise InputError(
                f"The positions could be {quoted(best.columns)} or {quoted(other.columns)}, which disagree. "
                f"Read the bags with {option('position_columns')}, which says which."
            )
    return best


def _is_depth(probe: pd.DataFrame, axes: Axes) -> bool:
    """A few whole numbers beside a finer x count planes, and nothing says how far apart those lie."""
    x, _, z = _places(probe, axes).T
    levels = np.unique(z[np.isfinite(z)])
    counts_planes = are_whole(levels) and len(levels) <= MANY_LEVELS < len(np.unique(x))
    return _varies(probe, axes.z[0]) and not counts_planes


def _parts_images(probe: pd.DataFrame, name: str, axes: Axes, images: list[str]) -> bool:
    """Whether a column's values are images, and not tiles or annotations of one, or each instance's own."""
    if 2 * len(set(zip(probe.index, probe[name], strict=True))) > len(probe):
        return False
    if position_names.surely_names_images(name):
        return True
    if position_names.is_spanned_by(name, axes):
        return False
    places = _places(probe, axes)
    values = _numbered(probe, [name])
    frames = pd.DataFrame({"bag": probe.index, "image": _numbered(probe, images)})
    n_mixed = n_by_chance = 0.0
    is_in_runs = True
    for rows in frames[np.isfinite(places).all(axis=1)].groupby(["bag", "image"]).groups.values():
        own = values[rows]
        counts = np.unique(own, return_counts=True)[1]
        if len(counts) > 1:
            pairs = own[KDTree(places[rows]).query(places[rows], 2)[1]]
            n_mixed += np.count_nonzero(pairs[:, 0] != pairs[:, 1])
            n_by_chance += len(own) - np.square(counts).sum() / len(own)
            is_in_runs &= int(np.count_nonzero(np.diff(own))) < len(counts)
    are_ids = position_names.are_ids(probe[name].unique())
    if not n_by_chance:
        return are_ids
    # Images whose coordinates each start anew lie on top of each other, so neighbours differ as if by chance.
    return n_mixed > n_by_chance / 2 and (are_ids or is_in_runs)
