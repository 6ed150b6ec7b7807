"""The types that numba gives to lanes, rows and fields, and the conversions between lanes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typeconv import Conversion
from numba.core.typing import Context
from numba.extending import lower_cast, models, register_model
from numba.np.numpy_support import as_dtype

from animatgym.lanes import rules
from animatgym.lanes.rules import BOOL, Kind, Rule


class LaneType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype = dtype
        self.width = width
        self.kind: np.dtype = as_dtype(dtype)
        super().__init__(f"lanes({dtype} x {width})")

    def can_convert_from(self, typing: Context, other: types.Type) -> Conversion | None:
        """What a field, or a variable that holds lanes, can be given."""
        return Conversion.safe if can_store(other, self) else None

    def unify(self, typing: Context, other: types.Type) -> LaneType | None:
        return common([self, other])


class RowsType(types.Type):
    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"rows({item})")


class FieldsType(types.Type):
    def __init__(self, layout: types.Record, width: int) -> None:
        self.layout = layout
        self.width = width
        super().__init__(f"fields({layout} x {width})")

    def field(self, name: str) -> RowsType | LaneType:
        kind = self.layout.typeof(name)
        if isinstance(kind, types.Array):
            return RowsType(LaneType(kind.dtype, self.width))
        return LaneType(kind, self.width)


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: LaneType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


register_model(RowsType)(models.OpaqueModel)
register_model(FieldsType)(models.OpaqueModel)


@functools.cache
def lanes_of(dtype: np.dtype, width: int) -> LaneType:
    return LaneType(from_dtype(dtype), width)


def kind_of(operand: types.Type) -> Kind | None:
    """None for what is neither lanes nor a number."""
    if isinstance(operand, LaneType):
        return operand.kind
    if isinstance(operand, types.Float):
        return float
    if isinstance(operand, types.Integer):
        return int
    return bool if isinstance(operand, types.Boolean) else None


def common(
    operands: Sequence[types.Type], rule: Rule = rules.widest, width: int = 0
) -> LaneType | None:
    """The lanes that a rule makes of these operands. `width` is for when all are plain numbers."""
    widths = {operand.width for operand in operands if isinstance(operand, LaneType)} or {width}
    if len(widths) != 1 or 0 in widths:
        return None
    kinds = [kind for kind in map(kind_of, operands) if kind is not None]
    dtype = rule(kinds) if len(kinds) == len(operands) else None
    return None if dtype is None else lanes_of(dtype, widths.pop())


def can_store(operand: types.Type, target: LaneType) -> bool:
    kind = kind_of(operand)
    if kind is None or getattr(operand, "width", target.width) != target.width:
        return False
    return rules.can_store(kind, target.kind)


@lower_cast(types.Number, LaneType)
@lower_cast(types.IntegerLiteral, LaneType)
@lower_cast(types.Boolean, LaneType)
@lower_cast(types.BooleanLiteral, LaneType)
def _spread(
    context: BaseContext, builder: ir.IRBuilder, plain: types.Type, lanes: LaneType, value: ir.Value
) -> ir.Value:
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    value = context.cast(builder, value, plain, lanes.dtype)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.width)(None))


@lower_cast(LaneType, LaneType)
def _convert(
    context: BaseContext, builder: ir.IRBuilder, old: LaneType, new: LaneType, value: ir.Value
) -> ir.Value:
    target = context.get_value_type(new)
    from_float = rules.is_float(old.kind)
    to_float = rules.is_float(new.kind)
    if value.type == target:
        return value
    if new.kind == BOOL:
        compare = builder.fcmp_unordered if from_float else builder.icmp_unsigned
        return compare("!=", value, value.type(None))
    if old.kind == BOOL:
        return builder.select(value, target([1] * new.width), target(None))
    size = old.kind.itemsize
    if from_float and to_float:
        return (builder.fpext if new.kind.itemsize > size else builder.fptrunc)(value, target)
    # The signed conversions, because AVX2 has no others.
    int32 = ir.VectorType(ir.IntType(32), new.width)
    if to_float:
        return builder.sitofp(builder.zext(value, int32) if size < 4 else value, target)
    if from_float:
        value = builder.fptosi(value, int32)
        size = 4
    return (builder.zext if new.kind.itemsize > size else builder.trunc)(value, target)
