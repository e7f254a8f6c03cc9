"""Ways to put features on one scale before distances are taken."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...stats.kernels import column_pieces, row_by_row, variances_of

_MOST_ROWS = 10_000
_N_KNOTS = 33
# Whitening in full would blow noise up; these leave the leading directions somewhat ahead.
_WHITENING_POWER = 0.35
_WHITENING_FLOOR = 0.05


@dataclass(frozen=True)
class Scaler:
    """A fitted scaling. Every kind centres the features and leaves them with a variance near one.

    ``"none"`` divides all features by one number, ``"standard"`` each by its own spread, ``"rank"`` maps
    each through its quantiles (`knots`), and ``"whiten"`` tames tails and then decorrelates (`rotation`).
    The prototypes' scaler keeps its learned metric in `rotation`, which may have fewer columns than rows.
    """

    kind: str
    centre: NDArray
    factor: NDArray
    knots: NDArray
    levels: NDArray
    rotation: NDArray

    def __call__(self, instances: NDArray) -> NDArray:
        """Scaled single-precision instances."""
        from .numba_kernels import interpolate, rescale

        scaled = rescale(instances, self.centre, self.factor)
        if self.kind == "rank":
            scaled = interpolate(scaled, self.knots, self.levels, out=scaled)
        elif self.kind == "whiten":
            scaled = np.arcsinh(scaled)
        return row_by_row(scaled, self.rotation) if self.rotation.size else scaled

    def undo(self, scaled: NDArray) -> NDArray:
        """Back to the user's units. Prototypes never use ``"whiten"``, so its tails are not undone."""
        from .numba_kernels import interpolate

        if self.rotation.size:
            scaled = scaled @ np.linalg.pinv(self.rotation)
        if self.kind == "rank":
            scaled = interpolate(scaled, self.levels, self.knots)
        return self.centre + np.divide(scaled, self.factor, out=np.zeros(scaled.shape), where=self.factor > 0)


def _standardised(instances: NDArray, centre: NDArray, factor: NDArray, columns: slice) -> NDArray:
    """Some columns of evenly spaced rows, in double precision."""
    return (instances[:: -(-len(instances) // _MOST_ROWS), columns] - centre[columns]) * factor[columns]


def constant_features(instances: NDArray) -> NDArray:
    return np.flatnonzero(variances_of(instances) == 0)


def likely_scaling(instances: NDArray) -> str:
    """A choice that needs no labels: features of like spread, such as pixels, already share a unit."""
    spreads = np.sqrt(variances_of(instances))
    varying = spreads[spreads > 0]
    return "none" if len(varying) == 0 or varying.max() < 3 * np.median(varying) else "standard"


def fit_scaler(instances: NDArray, kind: str) -> Scaler:
    """Fit a scaling of the given kind. Constant features are given no weight."""
    # Over all rows, since a rare kind may be all that varies in a feature.
    spreads = np.sqrt(variances_of(instances))
    if kind == "none" and spreads.any():
        spreads = np.where(spreads > 0, np.sqrt(np.mean(spreads[spreads > 0] ** 2)), 0)
    factor = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    centre = instances.mean(axis=0, dtype=np.float64)
    knots = levels = rotation = np.zeros((0, 0), np.float32)
    if kind == "rank":
        parts = (_standardised(instances, centre, factor, columns) for columns in column_pieces(instances))
        knots, levels = map(
            np.vstack, zip(*(_quantile_map(p.astype(np.float32)) for p in parts), strict=True)
        )
    if kind == "whiten":
        rotation = _partial_whitening(np.arcsinh(_standardised(instances, centre, factor, slice(None))))
    return Scaler(kind, centre, factor, knots, levels, rotation)


def _quantile_map(standard: NDArray) -> tuple[NDArray, NDArray]:
    """For each feature, its quantiles and what they map to. Tied quantiles share their mean level."""
    knots = np.quantile(standard, np.linspace(0, 1, _N_KNOTS), axis=0).T
    tied = knots[:, :, None] == knots[:, None, :]
    return knots, (tied @ np.linspace(-np.sqrt(3), np.sqrt(3), _N_KNOTS)) / tied.sum(axis=2)


def _partial_whitening(values: NDArray) -> NDArray:
    centred = values - values.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    floor = _WHITENING_FLOOR * variances.mean() + 1e-12
    return (directions / (variances.clip(0) + floor) ** _WHITENING_POWER).astype(np.float32)
