"""The primitives that compute on lanes.

Every operation is exactly rounded and none is reordered, so a lane's result depends on neither its
neighbours nor the processor. Each emits LLVM IR in place, which compiles many times faster than an
`@overload` would.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from animatgym.lanes import plain, rules
from animatgym.lanes.lane_types import EitherSign, LaneType, common, kind_of, lanes_of, with_sign
from animatgym.lanes.operation import Instruction, Operation
from animatgym.lanes.primitive import Typed, Values, primitive
from animatgym.lanes.rules import BOOL, INT32, INT64, UINT32, WIDTH


def from_llvm(name: str, in_numpy: Callable[..., np.ndarray]) -> Operation:
    """One of LLVM's intrinsics for floats."""

    def call(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        vector = values[0].type
        signature = ir.FunctionType(vector, [vector] * len(values))
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, signature, symbol)
        return builder.call(function, values)

    return Operation(name, rules.floats, in_numpy, call)


def comparison(symbol: str, in_numpy: Callable[..., np.ndarray]) -> Operation:
    floats = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return Operation(
        symbol,
        rules.factors,
        in_numpy,
        lambda builder, a, b: floats(builder, symbol, a, b),
        lambda builder, a, b: builder.icmp_unsigned(symbol, a, b),
        lambda builder, a, b: builder.icmp_signed(symbol, a, b),
        gives_mask=True,
    )


def _choice(name: str, test: Operation) -> Operation:
    """a if it passes the test against b, and else b: one instruction on most processors."""

    def select(compare: Instruction | None) -> Instruction:
        assert compare
        return lambda builder, a, b: builder.select(compare(builder, a, b), a, b)

    def in_numpy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(test.in_numpy(a, b), a, b)

    on_floats = select(test.on_floats)
    on_integers = select(test.on_integers)
    return Operation(name, rules.widest, in_numpy, on_floats, on_integers, select(test.on_signed))


FMA = from_llvm("fma", plain.fma)
FLOOR = from_llvm("floor", np.floor)
RINT = from_llvm("rint", np.rint)
SQRT = from_llvm("sqrt", np.sqrt)
COPYSIGN = from_llvm("copysign", np.copysign)
MINIMUM = _choice("minimum", comparison("<", np.less))
MAXIMUM = _choice("maximum", comparison(">", np.greater))


@primitive(FMA.plain)
def fma(width: int, a: types.Type, b: types.Type, c: types.Type) -> Typed:
    """`a * b + c`, rounded once."""
    return FMA.typed(width, a, b, c)


@primitive(MINIMUM.plain)
def minimum(width: int, a: types.Type, b: types.Type) -> Typed:
    """The smaller of `a` and `b` in each lane; `b` if either is NaN."""
    return MINIMUM.typed(width, a, b)


@primitive(MAXIMUM.plain)
def maximum(width: int, a: types.Type, b: types.Type) -> Typed:
    """The larger of `a` and `b` in each lane; `b` if either is NaN."""
    return MAXIMUM.typed(width, a, b)


@primitive(FLOOR.plain)
def floor(width: int, x: types.Type) -> Typed:
    """`x` rounded down, as floats."""
    return FLOOR.typed(width, x)


@primitive(RINT.plain)
def rint(width: int, x: types.Type) -> Typed:
    """`x` rounded to the nearest whole number, ties to even, as floats."""
    return RINT.typed(width, x)


@primitive(SQRT.plain)
def sqrt(width: int, x: types.Type) -> Typed:
    """The square root of `x`."""
    return SQRT.typed(width, x)


@primitive(COPYSIGN.plain)
def copysign(width: int, a: types.Type, b: types.Type) -> Typed:
    """The size of `a` with the sign of `b`."""
    return COPYSIGN.typed(width, a, b)


def _typed(signature: Signature, instruction: Instruction) -> Typed:
    """numba converts the operands to the types of the signature first."""
    return signature, lambda context, builder, _, values: instruction(builder, *values)


def width_of(operands: Sequence[types.Type], otherwise: int = WIDTH) -> int:
    return next((x.width for x in operands if isinstance(x, LaneType)), otherwise)


@primitive(plain.where)
def where(width: int, mask: types.Type, a: types.Type, b: types.Type) -> Typed:
    """The `if` of lanes: `a` where the mask is true, and `b` elsewhere.

    Args:
        mask: such as a comparison gives. A number counts as true unless it is 0.
        a: lanes or a plain number. Two plain numbers give float32 lanes.
        b: the same. Both are computed in every lane.
    """
    if not common([mask, a, b], width=width):
        return None
    width = width_of([mask, a, b], width)
    lanes = common([a, b], width=width)
    assert lanes
    signature = lanes(lanes_of(BOOL, width), lanes, lanes)
    if not isinstance(lanes, EitherSign):
        return _typed(signature, ir.IRBuilder.select)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, x: Values) -> ir.Value:
        bits = builder.select(x[0], *[builder.extract_value(value, 0) for value in x[1:]])
        return with_sign(context, builder, bits, [(value, lanes) for value in x[1:]])

    return signature, emit


@primitive(plain.cast)
def cast(width: int, x: types.Type, dtype: types.Type) -> Typed:
    """`x` as lanes of another dtype.

    Args:
        x: lanes or a plain number. Floats are truncated to integers, and must be within 2**31
            of 0. A uint32 from 2**31 up becomes a negative float.
        dtype: `np.float32`, `np.int32`, `np.uint32`, `np.bool_` or the like.
    """
    if kind_of(x) is None or not isinstance(dtype, types.NumberClass):
        return None
    lanes = LaneType(dtype.instance_type, width_of([x], width))
    return _typed(lanes(lanes, dtype), lambda builder, value, _: value)


@primitive(plain.unsigned)
def unsigned(width: int, x: types.Type) -> Typed:
    """The bits of int32 lanes as uint32, for a hash. Anything else stays as it is."""
    signed = isinstance(x, LaneType) and x.kind in (INT32, UINT32)
    result = lanes_of(UINT32, x.width) if signed else types.unliteral(x)
    return _typed(result(result), lambda builder, value: value)


@primitive(plain.bitcast)
def bitcast(width: int, x: types.Type, dtype: types.Type) -> Typed:
    """The bits of the lanes `x`, read as another `dtype` of the same size."""
    if not (isinstance(x, LaneType) and isinstance(dtype, types.NumberClass)):
        return None
    lanes = LaneType(dtype.instance_type, x.width)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        return builder.bitcast(values[0], context.get_value_type(lanes))

    return lanes(lanes_of(x.kind, x.width), dtype), emit


def _as_integer(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@primitive(plain.bits)
def bits(width: int, mask: types.Type) -> Typed:
    """A `mask` as a plain integer, with lane j in bit j: 0 if no lane is true."""
    return _typed(types.int64(lanes_of(BOOL, width_of([mask], width))), _as_integer)


@primitive(plain.count_true)
def count_true(width: int, mask: types.Type) -> Typed:
    """The number of lanes in which `mask` is true."""
    signature = types.int64(lanes_of(BOOL, width_of([mask], width)))
    return _typed(signature, lambda builder, value: builder.ctpop(_as_integer(builder, value)))


@primitive(plain.mask)
def mask(width: int, number: types.Type) -> Typed:
    """The mask whose lane j is bit j of a plain `number`: the inverse of `bits`."""

    def instruction(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        low = builder.trunc(value, ir.IntType(width))
        return builder.bitcast(low, ir.VectorType(ir.IntType(1), width))

    return _typed(lanes_of(BOOL, width)(types.int64), instruction)


@primitive(plain.lane)
def lane(width: int, x: types.Type, j: types.Type) -> Typed:
    """Lane number `j` of `x`, as a plain number."""
    if not isinstance(x, LaneType):
        return None
    if isinstance(x, EitherSign):
        x = lanes_of(INT64, x.width)
    return _typed(x.dtype(x, types.int64), ir.IRBuilder.extract_element)


@primitive(plain.lane_numbers)
def lane_numbers(width: int) -> Typed:
    """0, 1, 2, ... as uint32 lanes."""
    numbers = ir.VectorType(ir.IntType(32), width)(list(range(width)))
    return _typed(lanes_of(UINT32, width)(), lambda builder: numbers)
