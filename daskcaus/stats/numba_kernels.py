"""A product of matrices that sums every entry in one order, sums of products, and those of Cox's model."""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..compiling import compiled

# A tile's sums fill twelve of AVX2's sixteen registers: 6 rows of 16 columns, or 12 rows of 8.
_TILE = 96
_WIDE = 16
_NARROW = 8
# These rows stay in the cache while every panel passes.
_BLOCK_ROWS = 48


def multiply(left: NDArray, right: NDArray) -> NDArray:
    """``left @ right``, in single precision."""
    depth, width = right.shape
    if left.shape[1] != depth:
        raise ValueError(f"Can't multiply matrices of shapes {left.shape} and {right.shape}.")
    n_columns = _WIDE if width > _NARROW else _NARROW
    n_panels = -(-width // n_columns)
    padded = np.zeros((depth, n_panels * n_columns), np.float32)
    padded[:, :width] = right
    panels = padded.reshape(depth, n_panels, n_columns).swapaxes(0, 1).copy()
    result = np.empty((len(left), padded.shape[1]), np.float32)
    _multiply(np.ascontiguousarray(left, np.float32), panels, result)
    return np.ascontiguousarray(result[:, :width])


@compiled()
def _multiply(left: NDArray, panels: NDArray, result: NDArray) -> None:
    n_columns = panels.shape[2]
    for block in range(0, len(left), _BLOCK_ROWS):
        for panel in range(len(panels)):
            for row in range(block, min(block + _BLOCK_ROWS, len(left)), _TILE // n_columns):
                if n_columns == _WIDE:
                    _wide_tile(left, panels, result, row, panel)
                else:
                    _narrow_tile(left, panels, result, row, panel)


def _emit_tile(n_columns: int, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    """Numba's own loops would keep the sums in memory, and take twice as long."""
    floats = ir.VectorType(ir.FloatType(), n_columns)
    first, panel = arguments[3:]
    left = context.make_array(signature.args[0])(context, builder, arguments[0])
    n_rows, depth = cgutils.unpack_tuple(builder, left.shape)

    def address(argument: int, *index: ir.Value) -> ir.Value:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    def vector(argument: int, *index: ir.Value) -> ir.Value:
        return builder.bitcast(address(argument, *index), floats.as_pointer())

    # A tile that runs over the end repeats the last row.
    last = builder.sub(n_rows, first.type(1))
    rows = [builder.add(first, first.type(offset)) for offset in range(_TILE // n_columns)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in rows]
    lane = ir.IntType(32)
    # The processor doesn't foresee a dozen interleaved rows, so the next tile's are fetched meanwhile.
    height = first.type(len(rows))
    ahead = builder.gep(left.data, [builder.mul(builder.add(first, height), depth)])
    hint = ir.FunctionType(ir.VoidType(), [ahead.type, lane, lane, lane])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [ahead.type], hint)
    with cgutils.for_range(builder, depth) as loop:
        wanted = builder.gep(ahead, [builder.mul(loop.index, height)])
        builder.call(prefetch, [wanted, lane(0), lane(3), lane(1)])
        values = builder.load(vector(1, panel, loop.index, first.type(0)), align=4)
        for row, total in zip(rows, sums, strict=True):
            one = builder.insert_element(floats(None), builder.load(address(0, row, loop.index)), lane(0))
            factor = builder.shuffle_vector(one, one, ir.VectorType(lane, n_columns)(None))
            term = builder.fmul(factor, values, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    column = builder.mul(panel, first.type(n_columns))
    for row, total in zip(rows, sums, strict=True):
        builder.store(builder.load(total), vector(2, row, column), align=4)


def _tile_of(n_columns: int) -> Any:
    def typed(_: Any, left: Any, panels: Any, result: Any, row: Any, panel: Any) -> Any:
        return numba.void(left, panels, result, numba.intp, numba.intp), partial(_emit_tile, n_columns)

    return intrinsic(typed)


_wide_tile = _tile_of(_WIDE)
_narrow_tile = _tile_of(_NARROW)


@compiled(error_model="numpy")
def invert_above(values: NDArray, floor: float) -> None:
    """``floor / max(values, floor)`` of a flat array, in place and in one sweep."""
    for place in range(len(values)):
        values[place] = floor / (values[place] if values[place] > floor else floor)


@compiled(fastmath=True)
def sum_products(first: NDArray, second: NDArray, third: NDArray, fourth: NDArray) -> NDArray:
    """Along each row of the product of four arrays. One that has a single row gives it to all."""
    totals = np.empty(max(len(first), len(second), len(third), len(fourth)))
    for row in range(len(totals)):
        a, b = first[row % len(first)], second[row % len(second)]
        c, d = third[row % len(third)], fourth[row % len(fourth)]
        total = 0.0
        for place in range(len(a)):
            total += a[place] * b[place] * c[place] * d[place]
        totals[row] = total
    return totals


@compiled()
def risk_set_means(
    rows: NDArray, risks: NDArray, first: NDArray, last: NDArray, gone: NDArray
) -> tuple[NDArray, NDArray]:
    """For each event, the mean of the rows at risk, weighted by their risks, and 1 over the sum of those.

    All rows from its `last` on are at risk. Those from its `first` up to that have lost the share `gone`.
    """
    width = rows.shape[1]
    means = np.empty((len(first), width))
    steps = np.empty(len(first))
    # The last place holds the sum of the risks themselves.
    from_first = np.zeros(width + 1)
    from_last = np.zeros(width + 1)
    row = len(rows)
    for event in range(len(first) - 1, -1, -1):
        while row > first[event]:
            if row == last[event]:
                for column in range(width + 1):
                    from_last[column] = from_first[column]
            row -= 1
            risk = risks[row]
            for column in range(width):
                from_first[column] += risk * rows[row, column]
            from_first[width] += risk
        share = gone[event]
        step = 1 / ((1 - share) * from_first[width] + share * from_last[width])
        steps[event] = step
        for column in range(width):
            means[event, column] = step * ((1 - share) * from_first[column] + share * from_last[column])
    return means, steps
