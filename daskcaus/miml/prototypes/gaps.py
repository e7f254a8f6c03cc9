"""Which components of a mixture form one cloud: those that no dip in density divides."""

import numpy as np
from numpy.typing import NDArray

from ...kernels import pieces, squared_distances
from .mixture import Mixture, log_densities

# The line between two centres is cut into sixths, and density is counted in windows of two sixths.
_N_BINS = 8
# Two equal normal clouds dip this far when they are three deviations apart, and a tenth of them is confused.
_DIP = 0.8
# A dip to half of that is a gap even where the points are too few to prove it.
_DEEP_DIP = _DIP / 2
# A bridge that is thinner than this share of both clouds' peaks is a trail of outliers.
_THINNEST_BRIDGE = 0.3


def _profiles(points: NDArray, mixture: Mixture, separations: NDArray) -> NDArray:
    """For each pair of components, their members in seven windows from the first centre to the second."""
    n_components, n_dimensions = mixture.centres.shape
    counts = np.zeros((n_components, n_components, _N_BINS + 2))
    for rows in pieces(len(points)):
        distances = squared_distances(points[rows], mixture.centres)
        cells = log_densities(distances, mixture.log_weights, n_dimensions).argmax(axis=1)
        own, others = (
            np.take_along_axis(distances, cells[:, None], 1),
            np.maximum(mixture.sizes[cells] - 1, 1),
        )
        # A point pulls its own centre nearer, which would feign a gap, so that centre is taken without it.
        along, pull = (own - distances + separations[cells]) / 2, 1 / others[:, None]
        places = (1 + pull) * (along + own * pull) / (separations[cells] + pull * (2 * along + own * pull))
        bins = np.clip(np.floor(6 * np.nan_to_num(places)) + 2, 0, _N_BINS + 1).astype(np.intp)
        np.add.at(counts, (cells[:, None], np.arange(n_components), bins), 1.0)
    both = (counts + counts.transpose(1, 0, 2)[:, :, ::-1])[:, :, 1:-1]
    return both[:, :, 1:] + both[:, :, :-1]


def clouds_of(points: NDArray, mixture: Mixture) -> NDArray:
    """The cloud of each component, numbered from 0. The points are already whitened.

    The densest bridges are joined first, as in clustering by persistence (Chazal and others, 2013), so a
    sparse component between two clouds joins one of them and does not link them.
    """
    separations = squared_distances(mixture.centres, mixture.centres) + np.float32(1e-6)
    first, second = np.triu_indices(len(separations), 1)
    windows = _profiles(points, mixture, separations)[first, second]
    ends, valleys = np.minimum(windows[:, :2].max(1), windows[:, -2:].max(1)), windows[:, 2:-2].min(axis=1)
    unproven = ends - valleys < 2 * np.sqrt(ends + valleys)
    joined = np.flatnonzero(valleys > np.where(unproven, _DEEP_DIP, _DIP) * ends)
    # As the size of a component whose peak is as dense as the bridge.
    bridges = valleys * 3 * np.sqrt(2 * np.pi / separations[first, second])
    clouds, peaks = np.arange(len(separations)), mixture.sizes.copy()
    for pair in joined[np.argsort(-bridges[joined], kind="stable")]:
        one, other = clouds[first[pair]], clouds[second[pair]]
        if bridges[pair] >= _THINNEST_BRIDGE * min(peaks[one], peaks[other]):
            clouds[clouds == other], peaks[one] = one, max(peaks[one], peaks[other])
    return np.unique(clouds, return_inverse=True)[1]
