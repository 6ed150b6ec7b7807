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
from animatgym.lanes.rules import BOOL, INT32, UINT32, Kind, Rule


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
        lanes = common([self, other])
        kinds = {kind_of(self), kind_of(other)}
        return EitherSign(self.width) if lanes and kinds == {INT32, UINT32} else lanes


class EitherSign(LaneType):
    """uint32 lanes that have met a plain integer, and are int32 if that was negative.

    `s.step + p.offset` must be able to go below 0, and `key + p.salt` must not. Only the value
    tells them apart, so these lanes carry one flag, which LLVM drops wherever it is constant.
    """

    def __init__(self, width: int) -> None:
        super().__init__(types.uint32, width)
        self.name = f"lanes(uint32 or int32 x {width})"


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


@register_model(EitherSign)
class _EitherSignModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: EitherSign) -> None:
        super().__init__(manager, lanes, _bits_and_flag(lanes.width))


def _bits_and_flag(width: int) -> ir.Type:
    return ir.LiteralStructType([ir.VectorType(ir.IntType(32), width), ir.IntType(1)])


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
    if dtype is None:
        return None
    if dtype == BOOL and any(map(_is_more_than_a_bit, operands)):
        dtype = INT32
    if dtype == UINT32 and any(map(_may_bring_sign, operands)):
        return EitherSign(widths.pop())
    return lanes_of(dtype, widths.pop())


def _is_more_than_a_bit(operand: types.Type) -> bool:
    return isinstance(operand, types.IntegerLiteral) and operand.literal_value not in (0, 1)


def _may_bring_sign(operand: types.Type) -> bool:
    if isinstance(operand, types.IntegerLiteral):
        return operand.literal_value < 0
    return operand.signed if isinstance(operand, types.Integer) else isinstance(operand, EitherSign)


def with_sign(
    context: BaseContext,
    builder: ir.IRBuilder,
    bits: ir.Value,
    operands: Sequence[tuple[ir.Value, types.Type]],
) -> ir.Value:
    """32-bit lanes as `EitherSign`, signed if one of these operands makes them so."""
    signed = ir.IntType(1)(0)
    for value, kind in operands:
        if isinstance(kind, EitherSign):
            signed = builder.or_(signed, builder.extract_value(value, 1))
        elif _may_bring_sign(kind):
            number = context.cast(builder, value, kind, types.int64)
            signed = builder.or_(signed, builder.icmp_signed("<", number, number.type(0)))
    return _flagged(builder, bits, signed)


def _flagged(builder: ir.IRBuilder, bits: ir.Value, signed: ir.Value) -> ir.Value:
    empty = ir.Constant(_bits_and_flag(bits.type.count), ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, bits, 0), signed, 1)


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
    if isinstance(lanes, EitherSign):
        bits = _spread(context, builder, plain, lanes_of(UINT32, lanes.width), value)
        return with_sign(context, builder, bits, [(value, plain)])
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    value = context.cast(builder, value, plain, lanes.dtype)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.width)(None))


@lower_cast(LaneType, LaneType)
def _convert(
    context: BaseContext, builder: ir.IRBuilder, old: LaneType, new: LaneType, value: ir.Value
) -> ir.Value:
    if isinstance(new, EitherSign):
        bits = context.cast(builder, value, old, lanes_of(UINT32, new.width))
        return _flagged(builder, bits, ir.IntType(1)(int(old.kind.kind == "i")))
    if isinstance(old, EitherSign):
        bits = builder.extract_value(value, 0)
        as_signed = _convert(context, builder, lanes_of(INT32, old.width), new, bits)
        as_unsigned = _convert(context, builder, lanes_of(UINT32, old.width), new, bits)
        return builder.select(builder.extract_value(value, 1), as_signed, as_unsigned)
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
    signed = (new if from_float else old).kind.kind == "i"
    extend = builder.sext if signed else builder.zext
    if to_float:
        return builder.sitofp(extend(value, int32) if size < 4 else value, target)
    if from_float:
        value = builder.fptosi(value, int32)
        size = 4
    return (extend if new.kind.itemsize > size else builder.trunc)(value, target)
