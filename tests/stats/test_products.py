"""The compiled products, beside NumPy's."""

import math

import numpy as np
import pytest

from daskcaus.stats.estimates import column_sums
from daskcaus.stats.kernels import row_by_row


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 3, 17), (101, 384, 32), (61, 9, 8), (0, 4, 5), (5, 0, 3), (5, 4, 0)]
)
def test_it_is_the_product(shape):
    n_rows, depth, width = shape
    rng = np.random.default_rng(0)
    # Small whole numbers, so that every order of summing is exact.
    left = rng.integers(-9, 10, (depth, n_rows)).T
    right = rng.integers(-9, 10, (width, depth)).T
    np.testing.assert_array_equal(row_by_row(left, right), np.float32(left @ right), strict=True)


def test_a_row_gives_the_same_digits_in_any_place_and_alone():
    rng = np.random.default_rng(0)
    left = rng.standard_normal((101, 66), np.float32)
    right = rng.standard_normal((66, 40), np.float32)
    alone = np.vstack([row_by_row(row[None], right) for row in left])
    np.testing.assert_array_equal(row_by_row(left, right), alone)
    np.testing.assert_array_equal(row_by_row(left, right[:, :5]), alone[:, :5])


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(4, 5\)"):
        row_by_row(np.ones((2, 3)), np.ones((4, 5)))


@pytest.mark.parametrize(
    "shapes",
    [[(37, 3)], [(37, 1), (37, 3)], [(1, 3), (37, 3), (37, 1), (37, 3)], [(0, 3)], [(37, 1), (37, 0)]],
)
def test_column_sums_are_those_of_the_broadcast_product(shapes):
    rng = np.random.default_rng(0)
    factors = [rng.integers(-9, 10, shape) for shape in shapes]
    np.testing.assert_array_equal(column_sums(*factors), math.prod(factors).sum(axis=0) * 1.0, strict=True)
