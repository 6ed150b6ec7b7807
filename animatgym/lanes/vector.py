"""The lane type: 16 numbers that numba treats as one. A lane is usually a trial.

Arithmetic, comparisons and bit operators work lane by lane. A plain number beside lanes takes
their dtype; two kinds of lanes never mix without `cast`. Every operation is exactly rounded and
none is reordered, so a lane's result depends on neither its neighbours nor the processor.

Each operation emits LLVM IR in place. That compiles many times faster than an `@overload` would.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from animatgym.lanes.kinds import Lanes, Operand

WIDTH = 16


class LaneType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        """A variable or a field that holds lanes can be given a plain number."""
        return Conversion.safe if common(self, other) else None

    def unify(self, typing: Any, other: Any) -> LaneType | None:
        return common(self, other)


@register_model(LaneType)
class LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LaneType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


MASK = LaneType(types.boolean)


def common(*kinds: Any) -> LaneType | None:
    """The lane type that these operands share, if they share one."""
    lanes = {kind for kind in kinds if isinstance(kind, LaneType)}
    if len(lanes) != 1:
        return None
    (shared,) = lanes
    plain = types.Number if isinstance(shared.dtype, types.Float) else types.Integer
    return shared if all(isinstance(k, (LaneType, plain, types.Boolean)) for k in kinds) else None


def spread(context: Any, builder: Any, value: Any, kind: Any, lanes: LaneType) -> Any:
    """`value` as lanes: a plain number goes into all of them."""
    if isinstance(kind, LaneType):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    value = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


@lower_cast(types.Number, LaneType)
@lower_cast(types.Literal, LaneType)
@lower_cast(types.Boolean, LaneType)
def _from_plain(context: Any, builder: Any, kind: Any, lanes: LaneType, value: Any) -> Any:
    return spread(context, builder, value, kind, lanes)


def llvm(builder: Any, name: str, *values: Any) -> Any:
    """Call one of LLVM's float intrinsics."""
    vector = values[0].type
    signature = ir.FunctionType(vector, [vector] * len(values))
    name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _define(function: Any, on_floats: Any, on_others: Any, result: LaneType | None = None) -> None:
    """Make `function` work lane by lane. An emitter is (builder, *operands) -> value, or None."""

    def emitter(lanes: LaneType) -> Any:
        return on_floats if isinstance(lanes.dtype, types.Float) else on_others

    def typer(a: Any, b: Any = None, c: Any = None) -> LaneType | None:
        lanes = common(*(kind for kind in (a, b, c) if kind is not None))
        return (result or lanes) if lanes and emitter(lanes) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = common(*signature.args)
        assert lanes
        pairs = zip(values, signature.args, strict=True)
        return emitter(lanes)(builder, *(spread(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: typer)
    plain = (types.Number, types.Boolean)
    for count in (1, 2, 3):
        for kinds in itertools.product((LaneType, *plain), repeat=count):
            if LaneType in kinds and (count < 3 or function is fma):
                lower_builtin(function, *kinds)(lower)


def _opaque(name: str, doc: str) -> Callable[..., Lanes]:
    def function(*operands: Operand) -> Lanes:
        raise TypeError(f"{name} works on lanes, so only inside a kernel")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _intrinsic(name: str) -> Any:
    return lambda builder, *values: llvm(builder, name, *values)


def _compare(symbol: str) -> tuple[Any, Any]:
    floats = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return (lambda b, x, y: floats(b, symbol, x, y), lambda b, x, y: b.icmp_unsigned(symbol, x, y))


def _choose(symbol: str) -> list[Any]:
    return [lambda b, x, y, test=test: b.select(test(b, x, y), x, y) for test in _compare(symbol)]


fma = _opaque("fma", "a * b + c, rounded once.")
minimum = _opaque("minimum", "The smaller of a and b.")
maximum = _opaque("maximum", "The larger of a and b.")
floor = _opaque("floor", "Round down.")
rint = _opaque("rint", "Round to the nearest whole number, ties to even.")
sqrt = _opaque("sqrt", "The square root.")
copysign = _opaque("copysign", "The size of a with the sign of b.")

_B = ir.IRBuilder
for _name, _emitters in {
    "add": (_B.fadd, _B.add),
    "sub": (_B.fsub, _B.sub),
    "mul": (_B.fmul, _B.mul),
    "truediv": (_B.fdiv, None),
    "floordiv": (None, _B.udiv),
    "mod": (None, _B.urem),
    "and_": (None, _B.and_),
    "or_": (None, _B.or_),
    "xor": (None, _B.xor),
    "lshift": (None, _B.shl),
    "rshift": (None, _B.lshr),
}.items():
    _define(getattr(operator, _name), *_emitters)
    _define(getattr(operator, "i" + _name.rstrip("_")), *_emitters)
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define(getattr(operator, _name), *_compare(_symbol), MASK)
for _function in (fma, floor, rint, sqrt, copysign):
    _define(_function, _intrinsic(_function.__name__), None)
_define(abs, _intrinsic("fabs"), None)
_define(operator.neg, _B.fneg, None)
_define(operator.invert, None, lambda b, x: b.xor(x, x.type([-1] * WIDTH)))
_define(minimum, *_choose("<"))
_define(maximum, *_choose(">"))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """a where the mask is true, else b. Two plain numbers give float32 lanes."""
    lanes = common(a, b) or common(a, b, LaneType(types.float32))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert lanes
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(spread(context, builder, *p, lanes) for p in pairs))

    return (lanes(mask, a, b), emit) if mask == MASK and lanes else None


@intrinsic
def cast(typing: Any, x: Any, dtype: Any) -> Any:
    """Lanes or a plain number as lanes of a NumPy `dtype`.

    Between floats and integers, which truncates, values must lie in 0..2**31 - 1.
    """
    lanes = LaneType(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, target = spread(context, builder, values[0], x, lanes), context.get_value_type(lanes)
        if value.type == target:
            return value
        if lanes == MASK:
            return _compare("!=")[isinstance(x.dtype, types.Integer)](
                builder, value, value.type(None)
            )
        if x == MASK:
            return builder.select(value, target([1] * WIDTH), target(None))
        # The signed conversions, because AVX2 has no others.
        from_float, to_float = (isinstance(k.dtype, types.Float) for k in (x, lanes))
        wider = lanes.dtype.bitwidth > x.dtype.bitwidth
        if from_float and to_float:
            return (builder.fpext if wider else builder.fptrunc)(value, target)
        int32 = ir.VectorType(ir.IntType(32), WIDTH)
        if from_float:
            value, wider = builder.fptosi(value, int32), lanes.dtype.bitwidth > 32
        if to_float:
            return builder.sitofp(builder.zext(value, int32), target)
        return (builder.zext if wider else builder.trunc)(value, target)

    return lanes(x, dtype), emit


@intrinsic
def bitcast(typing: Any, x: Any, dtype: Any) -> Any:
    """The same bits as lanes of another dtype of the same size."""
    lanes = LaneType(dtype.instance_type)
    return lanes(x, dtype), lambda c, builder, s, v: builder.bitcast(v[0], c.get_value_type(lanes))


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as a plain integer, with lane j in bit j: 0 if no lane is true."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return (types.int64(mask), emit) if mask == MASK else None


@intrinsic
def count_true(typing: Any, mask: Any) -> Any:
    """The number of lanes that are true."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = builder.ctpop(builder.bitcast(values[0], ir.IntType(WIDTH)))
        return builder.zext(count, ir.IntType(64))

    return types.int64(MASK), emit


@intrinsic
def mask(typing: Any, number: Any) -> Any:
    """The inverse of `bits`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = builder.trunc(values[0], ir.IntType(WIDTH))
        return builder.bitcast(low, context.get_value_type(MASK))

    return MASK(types.int64), emit


@intrinsic
def lane(typing: Any, x: Any, j: Any) -> Any:
    """Lane j of x, as a plain number."""
    return x.dtype(x, types.int64), lambda c, builder, s, values: builder.extract_element(*values)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, ..., 15 as uint32 lanes."""
    lanes = LaneType(types.uint32)
    return lanes(), lambda context, b, s, v: context.get_value_type(lanes)(list(range(WIDTH)))
