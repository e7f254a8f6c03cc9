"""The compiled kernels that pool instances over their bags."""

import numpy as np
from numpy.typing import NDArray

from ...compiling import compiled


@compiled(fastmath=True)
def pool(
    scaled: NDArray,
    products: NDArray,
    centre_norms: NDArray,
    owners: NDArray,
    relative: bool,
    least: NDArray,  # OUT
    cells: NDArray,  # OUT
) -> None:
    """Lower each bag's least squared distance to each centre, and give each row its nearest centre.

    `products` is ``scaled @ centres.T``. A relative distance is the excess over the row's nearest centre.
    """
    n_centres = len(centre_norms)
    distances = np.empty(n_centres, np.float32)
    bits = distances.view(np.int32)
    for row in range(len(scaled)):
        norm = np.float32(0)
        for feature in range(scaled.shape[1]):
            norm += scaled[row, feature] * scaled[row, feature]
        for centre in range(n_centres):
            distances[centre] = abs(norm + centre_norms[centre] - np.float32(2) * products[row, centre])
        # Non-negative floats order as their bits do, and integer minima compile to vector instructions.
        lowest = np.int32(2**31 - 1)
        for centre in range(n_centres):
            lowest = min(lowest, bits[centre])
        nearest = np.int32(n_centres)
        for centre in range(n_centres):
            nearest = min(nearest, np.int32(centre) if bits[centre] == lowest else np.int32(n_centres))
        cells[row] = nearest
        floor = distances[nearest] if relative else np.float32(0)
        bag = least[owners[row]]
        for centre in range(n_centres):
            bag[centre] = min(bag[centre], distances[centre] - floor)


@compiled()
def pool_features(
    scaled: NDArray,
    owners: NDArray,
    shares: NDArray,
    pooled: NDArray,  # OUT
) -> None:
    """Add each row's share to its bag's mean, and widen the bag's least and greatest values to hold it."""
    for row in range(len(scaled)):
        bag, share = pooled[owners[row]], shares[row]
        mean, least, greatest = bag[0], bag[1], bag[2]
        for feature in range(scaled.shape[1]):
            value = scaled[row, feature]
            mean[feature] += share * value
            least[feature] = min(least[feature], value)
            greatest[feature] = max(greatest[feature], value)
