"""A NumPy array indexed by lanes: each lane looks up its own element."""

from __future__ import annotations

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, overload
from numba.np.arrayobj import load_item
from numba.np.numpy_support import as_dtype

from animatgym.lanes import rules
from animatgym.lanes.lane_types import LaneType, common, lanes_of
from animatgym.lanes.primitive import Typed, Values
from animatgym.lanes.vector import MAXIMUM, MINIMUM


def _indices(index: types.Type) -> list[types.Type]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def _result(table: types.Type, index: types.Type) -> LaneType | None:
    lanes = common(_indices(index))
    if not (lanes and isinstance(table, types.Array) and table.ndim == len(_indices(index))):
        return None
    if not isinstance(table.dtype, types.Float | types.Integer | types.Boolean):
        return None
    return lanes_of(rules.looked_up(as_dtype(table.dtype)), lanes.width)


def _clipped(
    context: BaseContext,
    builder: ir.IRBuilder,
    index: ir.Value,
    kind: types.Type,
    size: ir.Value,
    width: int,
) -> ir.Value:
    """An index within its axis, since a lane that has ended may hold anything."""
    if isinstance(kind, LaneType) and rules.is_float(kind.kind):
        assert MAXIMUM.on_floats and MINIMUM.on_floats
        index = MAXIMUM.on_floats(builder, index, index.type(None))
        index = MINIMUM.on_floats(builder, index, context.cast(builder, size, types.intp, kind))
    lanes = lanes_of(rules.INT32, width)
    index = context.cast(builder, index, kind, lanes)
    last = context.cast(builder, builder.sub(size, size.type(1)), types.intp, lanes)
    zero = index.type(None)
    index = builder.select(builder.icmp_signed("<", index, last), index, last)
    return builder.select(builder.icmp_signed(">", index, zero), index, zero)


@intrinsic
def _look_up(typing: object, table: types.Array, index: types.Type) -> Typed:
    lanes = _result(table, index)
    assert lanes

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        array = context.make_array(table)(context, builder, values[0])
        several = isinstance(index, types.BaseTuple)
        given = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
        axes = zip(given, _indices(index), cgutils.unpack_tuple(builder, array.shape), strict=True)
        places = [_clipped(context, builder, *axis, lanes.width) for axis in axes]
        result = context.get_value_type(lanes)(None)
        for j in map(ir.IntType(32), range(lanes.width)):
            own = [builder.zext(builder.extract_element(p, j), cgutils.intp_t) for p in places]
            address = cgutils.get_item_pointer(context, builder, table, array, own)
            item = load_item(context, builder, table, address)
            item = context.cast(builder, item, table.dtype, lanes.dtype)
            result = builder.insert_element(result, item, j)
        return result

    return lanes(table, index), emit


# An overload, as numba's own lowering already claims every array that a tuple indexes.
@overload(operator.getitem, jit_options={"forceinline": True, "_nrt": False})
def _getitem(table, index):  # type: ignore[no-untyped-def]
    return (lambda table, index: _look_up(table, index)) if _result(table, index) else None
