"""Arithmetic on eight clusters at once, for the compiled kernels.

A view has too few clusters for a compiler to vectorise a loop over them, and it can't vectorise ``log`` at
all. A function marked `lanewise` is run once, while Numba compiles its caller, on `Lanes` that write one
vector instruction per operator. LLVM maps those onto whatever vector unit the machine has.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

from ...compiling import compiled

WIDTH = 8
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_MANTISSA_BITS = 52
_BITS_OF_ONE = 0x3FF0000000000000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
# Adding this to a small float leaves the nearest integer in its lowest bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
_BITS_OF_ROUNDER = 0x4338000000000000

# Kernels allocate nothing, so they can do without reference counts, which halves the time to compile them.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


kernel = compiled(**_OPTIONS)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def _operator(instruction: str, reflected: bool = False) -> Callable[[Lanes, Lanes | float], Lanes]:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        operands = [self.value, self.like(other).value]
        emit = getattr(self.builder, instruction)
        # "contract" lets a multiplication and an addition fuse.
        return Lanes(self.builder, emit(*operands[:: -1 if reflected else 1], flags=["contract"]))

    return apply


class Lanes:
    """Eight floats."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def like(self, other: Lanes | float | Sequence[float]) -> Lanes:
        return other if isinstance(other, Lanes) else Lanes(self.builder, ir.Constant(_FLOATS, other))

    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", reflected=True)


class Fields:
    """Consecutive `Lanes` in an array, from the place given by `at`."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value) -> None:
        self._builder, self._pointer = builder, builder.bitcast(pointer, _FLOATS.as_pointer())

    def _address(self, field: int) -> ir.Value:
        return self._builder.gep(self._pointer, [_INDEX(field)], source_etype=_FLOATS)

    def __getitem__(self, field: int) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._address(field), align=8, typ=_FLOATS))

    def __setitem__(self, field: int, lanes: Lanes) -> None:
        self._builder.store(lanes.value, self._address(field), align=8)


class _LanesType(numba.types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = _LanesType()
_RESULTS = {Lanes: _LANES, float: numba.float64, None: numba.types.none}


def _at(_: Any, array: Any, slot: Any) -> Any:
    """The place of the `slot`-th group of eight in a contiguous array, for a `Fields` argument."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [builder.mul(arguments[1], ir.IntType(64)(WIDTH))])

    return numba.types.CPointer(numba.float64)(array, numba.int64), generate


at: Any = intrinsic(_at)


def _traced(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any) -> Lanes | Fields:
    if isinstance(kind, numba.types.CPointer):
        return Fields(builder, value)
    if kind != _LANES:
        number = context.cast(builder, value, kind, numba.float64)
        first = builder.insert_element(ir.Constant(_FLOATS, None), number, _INDEX(0))
        value = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))
    return Lanes(builder, value)


def lanewise(formula: Callable[..., Any]) -> Any:
    """Let kernels call a formula on `Lanes` and `Fields`. A number given to it fills all eight lanes.

    A formula annotated ``-> float`` gives its caller the first lane.
    """
    result = _RESULTS[inspect.get_annotations(formula, eval_str=True)["return"]]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes = formula(*map(functools.partial(_traced, context, builder), values, signature.args))
        if lanes is None:
            return context.get_dummy_value()
        return lanes.value if result == _LANES else builder.extract_element(lanes.value, _INDEX(0))

    def signature_for(_: Any, *kinds: Any) -> Any:
        return result(*kinds), generate

    names = ["typing_context", *inspect.signature(formula).parameters]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    signature_for.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    signature_for.__name__ = formula.__name__
    return intrinsic(signature_for)


def where(left: Lanes, comparison: str, right: Any, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
    holds = left.builder.fcmp_ordered(comparison, left.value, left.like(right).value)
    return Lanes(left.builder, left.builder.select(holds, left.like(then).value, left.like(otherwise).value))


def maximum(left: Lanes, right: Lanes | float) -> Lanes:
    return where(left, ">", right, left, right)


def only(lane: Lanes, value: Lanes | float) -> Lanes:
    """`value` in one lane and zero in the others; all zero if there is no such lane."""
    return where(lane, "==", [float(each) for each in range(WIDTH)], value, 0.0)


def across(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes] = Lanes.__add__) -> Any:
    """The sum, or another combination, of the eight lanes, in every lane."""
    for distance in (4, 2, 1):
        partners = ir.Constant(ir.VectorType(_INDEX, WIDTH), [lane ^ distance for lane in range(WIDTH)])
        swapped = lanes.builder.shuffle_vector(lanes.value, lanes.value, partners)
        lanes = combine(lanes, Lanes(lanes.builder, swapped))
    return lanes


def _polynomial(x: Lanes, coefficients: Sequence[Any]) -> Lanes:
    """Estrin's scheme, whose steps don't all wait for each other as Horner's do."""
    while len(coefficients) > 1:
        pairs = [low + x * high for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
        coefficients, x = [*pairs, *coefficients[2 * len(pairs) :]], x * x
    return coefficients[0]


def log(x: Lanes) -> Lanes:
    """For positive, normal floats; the relative error is below 1e-13."""
    builder, bits = x.builder, x.builder.bitcast(x.value, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, _INTEGERS(_BITS_OF_ROOT_HALF)), _INTEGERS(_MANTISSA_BITS))
    near_one = builder.sub(bits, builder.shl(exponent, _INTEGERS(_MANTISSA_BITS)))
    mantissa = Lanes(builder, builder.bitcast(near_one, _FLOATS))
    power = Lanes(builder, builder.bitcast(builder.add(exponent, _INTEGERS(_BITS_OF_ROUNDER)), _FLOATS))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return (power - _ROUNDER) * math.log(2) + s * _polynomial(s * s, [2 / k for k in range(1, 17, 2)])


def root(x: Lanes) -> Lanes:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    sqrt = x.builder.module.declare_intrinsic(f"llvm.sqrt.v{WIDTH}f64", fnty=signature)
    return Lanes(x.builder, x.builder.call(sqrt, [x.value]))


def exp(x: Lanes) -> Lanes:
    """For x up to 700; below -600 it gives exp(-600), so that no weight is zero or subnormal."""
    builder, x = x.builder, maximum(x, -600.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    exponent = builder.shl(builder.bitcast(rounded.value, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    power = Lanes(builder, builder.bitcast(builder.add(exponent, _INTEGERS(_BITS_OF_ONE)), _FLOATS))
    rest = x - (rounded - _ROUNDER) * math.log(2)
    return power * _polynomial(rest, [1 / math.factorial(k) for k in range(12)])


def log_gamma(x: Lanes) -> Lanes:
    """For positive x, by Stirling's series at x + 6; the error is below 1e-11."""
    y = x + 6.0
    inverse = 1.0 / y
    series = inverse * _polynomial(inverse * inverse, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
    skipped = x * (x + 1.0) * ((x + 2.0) * (x + 3.0)) * ((x + 4.0) * (x + 5.0))
    return (y - 0.5) * log(y) - y + 0.5 * math.log(2 * math.pi) + series - log(skipped)


@lanewise
def filled(value: Lanes) -> Lanes:
    return value


@lanewise
def one_lane(lane: Lanes, value: Lanes) -> Lanes:
    return only(lane, value)


@lanewise
def store(place: Fields, value: Lanes) -> None:
    place[0] = value


@lanewise
def add_to(place: Fields, value: Lanes) -> None:
    place[0] += value
