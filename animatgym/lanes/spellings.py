"""What Python's operators, and the functions of `math` and NumPy, do when they are given lanes."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import CallableTemplate, infer_global
from numba.extending import lower_builtin

from animatgym.lanes import integers, maths, plain, rules, vector
from animatgym.lanes.compiler import kernel
from animatgym.lanes.interpreter import in_python
from animatgym.lanes.kinds import Kernel, Lanes
from animatgym.lanes.lane_types import LaneType, common, kind_of
from animatgym.lanes.operation import Operation
from animatgym.lanes.plain import PlainLanes
from animatgym.lanes.primitive import Typed, Values
from animatgym.lanes.rules import Kind
from animatgym.lanes.vector import comparison, from_llvm, maximum, minimum, where
from animatgym.lanes.widths import at_width


class _Call(NamedTuple):
    """A kernel in the place of an Operation."""

    kernel: Kernel

    def typed(self, width: int, *operands: types.Type) -> Typed:
        dispatcher: Any = at_width(self.kernel, width)
        operands = tuple(map(types.unliteral, operands))
        dispatcher.compile(operands)
        code = dispatcher.overloads[operands]

        def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, x: Values) -> ir.Value:
            context.add_linking_libs([code.library])
            return context.call_internal(builder, code.fndesc, code.signature, x)

        return code.signature, emit

    def plain(self, width: int, *operands: object) -> PlainLanes:
        return in_python(at_width(self.kernel, width))(*operands)


_Meaning = Operation | _Call


def _define(
    functions: Sequence[Callable[..., object]],
    counts: Sequence[int],
    meaning: _Meaning | Callable[[list[Kind]], _Meaning],
) -> None:
    """Give functions of so many operands a meaning, or a way to pick one, in both forms."""

    def pick(kinds: list[Any]) -> _Meaning:
        return meaning(kinds) if callable(meaning) else meaning

    def typed(operands: Sequence[types.Type]) -> Typed:
        lanes = common(operands)
        if lanes is None or len(operands) not in counts:
            return None
        kinds = [kind_of(operand) for operand in operands]
        return pick(kinds).typed(lanes.width, *operands)

    def typer(a: types.Type, b: types.Type = None, c: types.Type = None) -> types.Type | None:
        found = typed([operand for operand in (a, b, c) if operand is not None])
        return found[0].return_type if found else None

    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values) -> ir.Value:
        found = typed(call.args)
        assert found
        signature, emit = found
        triples = zip(x, call.args, signature.args, strict=True)
        return emit(context, builder, signature, tuple(context.cast(builder, *t) for t in triples))

    def in_plain_python(*operands: object) -> PlainLanes:
        name = functions[0].__name__
        if len(operands) not in counts:
            plain.refuse(name, operands)
        return pick(plain.kinds_of(name, operands)).plain(plain.width_of(operands), *operands)

    for function in functions:
        plain.OPERATIONS[function] = in_plain_python
        _register(function, typer)
        for count in counts:
            for classes in itertools.product((LaneType, types.Number, types.Boolean), repeat=count):
                if LaneType in classes:
                    lower_builtin(function, *classes)(lower)


def _register(function: Callable[..., object], typer: Callable[..., types.Type | None]) -> None:
    """As numba's `type_callable`, but the typer sees constants, and so knows their signs."""

    class Template(CallableTemplate):
        key = staticmethod(function)
        prefer_literal = True

        def generic(self) -> Callable[..., types.Type | None]:
            return typer

    infer_global(function, types.Function(Template))


def _operator(name: str, ufunc: np.ufunc) -> list[Callable[..., object]]:
    """An operator, its form in place such as `+=`, and NumPy's name for it."""
    return [getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"), ufunc]


@kernel
def _least_of_three(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return minimum(minimum(a, b), c)


@kernel
def _greatest_of_three(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return maximum(maximum(a, b), c)


@kernel
def _where(mask: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return where(mask, a, b)


@kernel
def _numpys_minimum(a: Lanes, b: Lanes) -> Lanes:
    return where(a != a, a, minimum(a, b))


@kernel
def _numpys_maximum(a: Lanes, b: Lanes) -> Lanes:
    return where(a != a, a, maximum(a, b))


@kernel
def _numpys_clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return _numpys_minimum(_numpys_maximum(x, low), high)


@kernel
def _sign(x: Lanes) -> Lanes:
    return where(x > 0, 1, where(x < 0, -1, x))


@kernel
def _square(x: Lanes) -> Lanes:
    return x * x


def _by_dtype(on_floats: Kernel, on_integers: Operation) -> Callable[[list[Kind]], _Meaning]:
    return lambda kinds: _Call(on_floats) if rules.is_float(rules.numbers(kinds)) else on_integers


def _by_count(on_two: Operation, on_three: Kernel) -> Callable[[list[Kind]], _Meaning]:
    return lambda kinds: on_two if len(kinds) == 2 else _Call(on_three)


def _by_exponent(kinds: list[Kind]) -> _Meaning:
    return _Call(maths.whole_power if kinds[1] is int else maths.power)


_B = ir.IRBuilder
for _name, _operation in {
    "add": Operation("+", rules.numbers, np.add, _B.fadd, _B.add),
    "sub": Operation("-", rules.differences, np.subtract, _B.fsub, _B.sub),
    "mul": Operation("*", rules.factors, np.multiply, _B.fmul, _B.mul),
    "truediv": Operation("/", rules.floats, np.divide, _B.fdiv),
    "and": Operation("&", rules.bit_patterns, np.bitwise_and, None, _B.and_),
    "or": Operation("|", rules.bit_patterns, np.bitwise_or, None, _B.or_),
    "xor": Operation("^", rules.bit_patterns, np.bitwise_xor, None, _B.xor),
    "lshift": Operation("<<", rules.shifts, np.left_shift, None, integers.shift_left),
    "rshift": Operation(
        ">>", rules.shifts, np.right_shift, None, integers.shift_right, integers.signed_shift_right
    ),
}.items():
    assert isinstance(_operation.in_numpy, np.ufunc)
    _define(_operator(_name, _operation.in_numpy), [2], _operation)

for _function, _operation in {
    operator.lt: comparison("<", np.less),
    operator.le: comparison("<=", np.less_equal),
    operator.gt: comparison(">", np.greater),
    operator.ge: comparison(">=", np.greater_equal),
    operator.eq: comparison("==", np.equal),
    operator.ne: comparison("!=", np.not_equal),
}.items():
    _define([_function, _operation.in_numpy], [2], _operation)

_QUOTIENT = Operation(
    "//", rules.numbers, np.floor_divide, None, integers.quotient, integers.signed_quotient
)
_REMAINDER = Operation(
    "%", rules.numbers, np.remainder, None, integers.remainder, integers.signed_remainder
)
_SAME = Operation("+", rules.widest, np.copy, lambda builder, x: x, lambda builder, x: x)
_NEGATIVE = Operation("-", rules.differences, np.negative, _B.fneg, integers.negative)
_FABS = from_llvm("fabs", np.abs)
_ABS = Operation(
    "abs", rules.numbers, np.abs, _FABS.on_floats, _SAME.on_integers, integers.absolute
)

_define(_operator("floordiv", np.floor_divide), [2], _by_dtype(maths.quotient, _QUOTIENT))
_define(_operator("mod", np.remainder), [2], _by_dtype(maths.remainder, _REMAINDER))
_define([*_operator("pow", np.power), pow, math.pow], [2], _by_exponent)
_define([operator.pos], [1], _SAME)
_define([operator.neg, np.negative], [1], _NEGATIVE)
_define([operator.invert], [1], Operation("~", rules.bit_patterns, np.invert, None, _B.not_))
_define([abs, operator.abs, np.abs], [1], _ABS)
_define([math.fabs, np.fabs], [1], _FABS)
_define([np.sign], [1], _Call(_sign))
_define([np.square], [1], _Call(_square))
_define([np.minimum], [2], _Call(_numpys_minimum))
_define([np.maximum], [2], _Call(_numpys_maximum))
_define([min], [2, 3], _by_count(vector.MINIMUM, _least_of_three))
_define([max], [2, 3], _by_count(vector.MAXIMUM, _greatest_of_three))
_define([math.floor, np.floor], [1], vector.FLOOR)
_define([math.ceil, np.ceil], [1], from_llvm("ceil", np.ceil))
_define([round, np.rint], [1], vector.RINT)
_define([math.sqrt, np.sqrt], [1], vector.SQRT)
_define([math.copysign, np.copysign], [2], vector.COPYSIGN)
_define([math.exp, np.exp], [1], _Call(maths.exp))
_define([math.exp2, np.exp2], [1], _Call(maths.exp2))
_define([math.log, np.log], [1], _Call(maths.log))
_define([math.log2, np.log2], [1], _Call(maths.log2))
_define([math.sin, np.sin], [1], _Call(maths.sin))
_define([math.cos, np.cos], [1], _Call(maths.cos))
_define([math.tan, np.tan], [1], _Call(maths.tan))
_define([math.tanh, np.tanh], [1], _Call(maths.tanh))
_define([math.atan2, np.arctan2], [2], _Call(maths.atan2))
_define([math.hypot, np.hypot], [2], _Call(maths.hypot))
_define([np.clip], [3], _Call(_numpys_clip))
_define([np.where], [3], _Call(_where))
