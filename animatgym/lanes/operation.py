"""Something that is done to each lane, in compiled code and in plain Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature

from animatgym.lanes import plain, rules
from animatgym.lanes.lane_types import EitherSign, LaneType, common, lanes_of, with_sign
from animatgym.lanes.plain import PlainLanes
from animatgym.lanes.primitive import Typed, Values
from animatgym.lanes.rules import BOOL, INT64, UINT32, Rule

#: (builder, *operands) -> result
Instruction: TypeAlias = Callable[..., ir.Value]


class Operation(NamedTuple):
    """A rule gives the operands one dtype, and that picks the instruction."""

    name: str
    rule: Rule
    in_numpy: Callable[..., np.ndarray]
    on_floats: Instruction | None
    on_integers: Instruction | None = None
    #: Only where signs matter. Integers of mixed kinds then meet as int64, which holds them all.
    on_signed: Instruction | None = None
    gives_mask: bool = False

    def _may_widen(self, dtype: np.dtype) -> bool:
        return bool(self.on_signed) and dtype.kind in "iu" and dtype.itemsize < INT64.itemsize

    def _instruction(self, dtype: np.dtype) -> Instruction:
        on_integers = (self.on_signed if dtype.kind == "i" else None) or self.on_integers
        instruction = self.on_floats if rules.is_float(dtype) else on_integers
        assert instruction
        return instruction

    def typed(self, width: int, *operands: types.Type) -> Typed:
        lanes = common(operands, self.rule, width)
        if lanes is None:
            return None
        working = lanes_of(lanes.kind, lanes.width)
        if self._may_widen(lanes.kind) and not all(_fits(x, working) for x in operands):
            working = lanes_of(INT64, lanes.width)
        instruction = self._instruction(working.kind)

        def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, x: Values) -> ir.Value:
            given = list(zip(x, operands, strict=True))
            value = instruction(builder, *[context.cast(builder, *g, working) for g in given])
            if self.gives_mask:
                return value
            if isinstance(lanes, EitherSign):
                bits = context.cast(builder, value, working, lanes_of(UINT32, lanes.width))
                return with_sign(context, builder, bits, given)
            return context.cast(builder, value, working, lanes)

        result = lanes_of(BOOL, lanes.width) if self.gives_mask else lanes
        return result(*operands), emit

    def plain(self, width: int, *operands: object) -> PlainLanes:
        dtype = self.rule(plain.kinds_of(self.name, operands))
        if dtype is None:
            plain.refuse(self.name, operands)
        dtype = plain.to_hold(dtype, operands)
        width = plain.width_of(operands, width)
        working = INT64 if self._may_widen(dtype) else dtype
        result = self.in_numpy(*[plain.converted(x, working, width) for x in operands])
        return PlainLanes(result if self.gives_mask else result.astype(dtype, copy=False))


def _fits(operand: types.Type, lanes: LaneType) -> bool:
    """Whether these integer lanes hold every value that the operand can have."""
    if isinstance(operand, types.IntegerLiteral):
        limits = np.iinfo(lanes.kind)
        return limits.min <= operand.literal_value <= limits.max
    return operand in (lanes, lanes.dtype)
