"""Which components of a mixture form one cloud: those that no dip in density divides."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...stats.kernels import pieces, squared_distances
from .mixture import StudentMixture, log_densities

# The line between two centres is cut into sixths, and density is counted in windows of two sixths.
_N_BINS = 8
# Two equal normal clouds dip this far when they are three deviations apart, and a tenth of them is confused.
_DIP = 0.8
# A dip to half of that is a gap even where the points are too few to prove it.
_DEEP_DIP = _DIP / 2
# A bridge that is thinner than this share of both clouds' peaks is a trail of outliers.
_THINNEST_BRIDGE = 0.3
SIGMAS = 3


def _profiles(points: NDArray, mixture: StudentMixture, separations: NDArray) -> tuple[NDArray, NDArray]:
    """Each pair of components' members in seven windows between the centres, and each point's component."""
    n_components, n_dimensions = mixture.centres.shape
    counts, components = np.zeros((n_components, n_components, _N_BINS + 2)), np.empty(len(points), np.intp)
    for rows in pieces(len(points)):
        distances = squared_distances(points[rows], mixture.centres)
        cells = components[rows] = log_densities(distances, mixture.log_weights, n_dimensions).argmax(axis=1)
        own, others = (
            np.take_along_axis(distances, cells[:, None], 1),
            np.maximum(mixture.sizes[cells] - 1, 1),
        )
        # A point pulls its own centre nearer, which would feign a gap, so that centre is taken without it.
        along, pull = (own - distances + separations[cells]) / 2, 1 / others[:, None]
        places = (1 + pull) * (along + own * pull) / (separations[cells] + pull * (2 * along + own * pull))
        bins = np.clip(np.floor(6 * np.nan_to_num(places)) + 2, 0, _N_BINS + 1).astype(np.intp)
        pairs = cells[:, None] * n_components + np.arange(n_components)
        # With one flat index, NumPy takes a path that is ten times faster.
        np.add.at(counts.reshape(-1), (pairs * counts.shape[2] + bins).ravel(), 1.0)
    both = (counts + counts.transpose(1, 0, 2)[:, :, ::-1])[:, :, 1:-1]
    return both[:, :, 1:] + both[:, :, :-1], components


def _pairs_in_bags(owners: NDArray, cells: NDArray, n_components: int) -> NDArray:
    """The pairs of instances that share a bag, by their components: as counted, and as chance would give."""
    counts = sparse.csr_array((np.ones(len(cells)), (owners, cells)), shape=(owners.max() + 1, n_components))
    totals = counts.sum(axis=0)
    counted = (counts.T @ counts).toarray() - np.diag(totals)
    return np.stack([counted, counted.sum() * np.outer(totals, totals) / len(cells) ** 2])


def _sharing(pairs: NDArray, one: NDArray, other: NDArray) -> tuple[float, float]:
    """How far bags differ in their split between two sets of components, and how far the sets come together.

    Both are in standard errors of a binomial split. The first is a test of overdispersion (Tarone, 1979).
    """
    sets = np.stack([one, other]).astype(float)
    counted, by_chance = sets @ pairs @ sets.T
    shares = by_chance.sum(axis=1) / max(by_chance.sum(), 1e-9)
    contrast = np.array([1, -1]) / np.maximum(shares, 1e-9)
    error = max(np.sqrt(counted.sum() / 2), 1e-9)
    dispersion = shares.prod() * (contrast @ counted @ contrast) / 2
    return dispersion / error, (counted[0, 1] - by_chance[0, 1]) / error


def clouds_of(
    points: NDArray, mixture: StudentMixture, owners: NDArray, most_dispersion: float = np.inf
) -> NDArray:
    """The cloud of each component, numbered from 0. The points are whitened, and `owners` are their bags.

    The densest bridges are joined first, as in clustering by persistence (Chazal and others, 2013), so a
    sparse component between two clouds joins one of them and does not link them. A shallow dip may be a bend
    in one cloud, if the two sides come together in bags and share them as a coin would. Even with no dip,
    sides stay apart if most bags hold each, in proportions that vary by `most_dispersion` standard errors.
    A side that few bags hold may be only the look of those bags.
    """
    separations = squared_distances(mixture.centres, mixture.centres) + np.float32(1e-6)
    first, second = np.triu_indices(len(separations), 1)
    profiles, cells = _profiles(points, mixture, separations)
    windows, pairs = profiles[first, second], _pairs_in_bags(owners, cells, len(separations))
    ends, valleys = np.minimum(windows[:, :2].max(1), windows[:, -2:].max(1)), windows[:, 2:-2].min(axis=1)
    dips = (valleys <= _DIP * ends) & (ends - valleys >= 2 * np.sqrt(ends + valleys))
    # As the size of a component whose peak is as dense as the bridge.
    bridges = valleys * 3 * np.sqrt(2 * np.pi / separations[first, second])
    touching = np.flatnonzero(valleys > _DEEP_DIP * ends)
    clouds, peaks = np.arange(len(separations)), mixture.sizes.copy()
    n_bags = len(np.unique(owners))

    def held_by_most(cloud: int) -> bool:
        return 2 * len(np.unique(owners[(clouds == cloud)[cells]])) > n_bags

    for pair in touching[np.lexsort((-bridges[touching], dips[touching]))]:
        one, other = clouds[first[pair]], clouds[second[pair]]
        if one == other or bridges[pair] < _THINNEST_BRIDGE * min(peaks[one], peaks[other]):
            continue
        dispersion, together = _sharing(pairs, clouds == one, clouds == other)
        if dips[pair]:
            are_one = abs(dispersion) < SIGMAS < together
        else:
            are_one = dispersion < most_dispersion or not all(held_by_most(side) for side in (one, other))
        if are_one:
            clouds[clouds == other], peaks[one] = one, max(peaks[one], peaks[other])
    return np.unique(clouds, return_inverse=True)[1]
