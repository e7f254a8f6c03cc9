"""Compiled kernels that scale instances, pool them over their bags, and share them among components."""

import numpy as np
from numpy.typing import NDArray

from ...compiling import compiled

# Far enough to be unlike everything, near enough that its square fits in single precision.
_FARTHEST = np.float32(1e12)
# What a half's exponent and mantissa, moved to their places in a single, are too small by.
_EXPONENT_GAP = 112 << 23


def rescale(instances: NDArray, centre: NDArray, factor: NDArray) -> NDArray:
    """``(instances - centre) * factor``, for finite instances, rounded once whatever their precision."""
    scaled = np.empty(instances.shape, np.float32)
    if instances.dtype == np.float16:
        _rescale_halves(np.ascontiguousarray(instances).view(np.uint16), centre, factor, scaled)
    else:
        precision = np.result_type(instances.dtype, np.float32)
        _rescale(np.ascontiguousarray(instances, precision), centre, factor, scaled)
    return scaled


def interpolate(values: NDArray, inputs: NDArray, outputs: NDArray, out: NDArray | None = None) -> NDArray:
    """``np.interp`` of each column of `values`, through that feature's row of `inputs` and `outputs`.

    `out` may be `values` itself.
    """
    widths = np.diff(inputs)
    slopes = np.divide(np.diff(outputs), widths, out=np.zeros(widths.shape), where=widths > 0)
    mapped = np.empty(values.shape, np.float32) if out is None else out
    values, inputs, outputs, slopes = map(np.ascontiguousarray, (values, inputs, outputs, slopes))
    _interpolate(values, inputs, outputs, slopes, mapped)
    return mapped


@compiled()
def _interpolate(
    values: NDArray, inputs: NDArray, outputs: NDArray, slopes: NDArray, mapped: NDArray
) -> None:
    """A row's binary searches go in step, so that none waits on a comparison or guesses a branch."""
    places, last = np.empty(values.shape[1], np.uint32), inputs.shape[1] - 1
    for row in range(len(values)):
        places[:] = 0
        n_intervals = last
        while n_intervals > 1:
            step = np.uint32(n_intervals // 2)
            n_intervals -= n_intervals // 2
            for feature in range(values.shape[1]):
                at = places[feature]
                places[feature] = at + step * np.uint32(values[row, feature] >= inputs[feature, at + step])
        for feature in range(values.shape[1]):
            at = places[feature]
            value = min(max(values[row, feature], inputs[feature, 0]), inputs[feature, last])
            mapped[row, feature] = slopes[feature, at] * (value - inputs[feature, at]) + outputs[feature, at]


@compiled()
def _rescale(rows: NDArray, centre: NDArray, factor: NDArray, scaled: NDArray) -> None:
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            value = np.float32((rows[row, feature] - centre[feature]) * factor[feature])
            scaled[row, feature] = min(max(value, -_FARTHEST), _FARTHEST)


@compiled()
def _rescale_halves(rows: NDArray, centre: NDArray, factor: NDArray, scaled: NDArray) -> None:
    """Numba has no half precision, and NumPy converts it one number at a time, so this works on the bits."""
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            bits = np.int32(rows[row, feature])
            size = np.int32(bits & 0x7FFF)
            normal = np.int32((size << 13) + _EXPONENT_GAP).view(np.float32)
            value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
            value = np.float32(((-value if bits != size else value) - centre[feature]) * factor[feature])
            scaled[row, feature] = min(max(value, -_FARTHEST), _FARTHEST)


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


@compiled(fastmath=True)
def below_greatest(values: NDArray, offsets: NDArray) -> None:
    """Take the `offsets` off each row, and then its greatest value, in place. The floor spares denormals."""
    for row in range(len(values)):
        own = values[row]
        bits = own.view(np.int32)
        for place in range(len(own)):
            own[place] -= offsets[place]
        # As in `pool`, but the bits of a negative float order backwards.
        greatest = np.int32(-(2**31))
        for place in range(len(own)):
            greatest = max(greatest, np.int32(bits[place] ^ ((bits[place] >> 31) & 0x7FFFFFFF)))
        top = np.int32(greatest ^ ((greatest >> 31) & 0x7FFFFFFF)).view(np.float32)
        for place in range(len(own)):
            own[place] = max(own[place] - top, np.float32(-30))


@compiled()
def add_by_owner(values: NDArray, weights: NDArray, owners: NDArray, totals: NDArray) -> None:
    """Add each weighted row of `values` to its owner's row of the `totals`."""
    for row in range(len(values)):
        total = totals[owners[row]]
        weight = np.float64(weights[row])
        for column in range(len(total)):
            total[column] += weight * values[row, column]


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


@compiled(fastmath=True, error_model="numpy")
def student_e_step(
    points: NDArray,
    centres: NDArray,
    weights: NDArray,
    freedom: int,
    pulls: NDArray,  # IN: points @ centres.T, OUT
) -> tuple[float, NDArray, NDArray, NDArray]:
    """For a mixture of round Student's t: the log likelihood, the components' sizes, and the pulls' margins.

    A pull is a point's responsibility times its expected precision. The density is a whole power of a
    square root, so repeated squaring takes the place of a logarithm and an exponential.
    """
    n_centres, n_dimensions = centres.shape
    power = freedom + n_dimensions
    # The floor keeps denormal numbers, which are very slow, out of the products.
    floor = np.float32(np.exp(-50 / power))
    offsets = np.zeros(n_centres, np.float32)
    for centre in range(n_centres):
        for dimension in range(n_dimensions):
            offsets[centre] += centres[centre, dimension] ** 2
    roots = np.empty(n_centres, np.float32)
    shares = np.empty(n_centres, np.float32)
    sizes = np.zeros(n_centres, np.float32)
    by_centre = np.zeros(n_centres, np.float32)
    by_point = np.empty(len(points), np.float32)
    log_likelihood = 0.0
    for row in range(len(points)):
        own = pulls[row]
        bits = own.view(np.int32)
        norm = np.float32(0)
        for dimension in range(n_dimensions):
            norm += points[row, dimension] ** 2
        for centre in range(n_centres):
            distance = abs(norm + offsets[centre] - np.float32(2) * own[centre])
            own[centre] = np.float32(1) / (distance + np.float32(freedom))
        highest = np.int32(0)  # As in `pool`.
        for centre in range(n_centres):
            highest = max(highest, bits[centre])
        nearest = np.float32(1) / np.int32(highest).view(np.float32)
        for centre in range(n_centres):
            roots[centre] = max(np.sqrt(own[centre] * nearest), floor)
            shares[centre] = weights[centre]
        left = power
        while left:
            if left % 2:
                for centre in range(n_centres):
                    shares[centre] *= roots[centre]
            left //= 2
            for centre in range(n_centres if left else 0):
                roots[centre] *= roots[centre]
        total = np.float32(0)
        for centre in range(n_centres):
            total += shares[centre]
        log_likelihood += np.log(total) - power / 2 * np.log(nearest)
        pulled = np.float32(0)
        for centre in range(n_centres):
            share = shares[centre] / total
            sizes[centre] += share
            own[centre] *= np.float32(power) * share
        for centre in range(n_centres):
            by_centre[centre] += own[centre]
            pulled += own[centre]
        by_point[row] = pulled
    return log_likelihood, sizes, by_centre, by_point
