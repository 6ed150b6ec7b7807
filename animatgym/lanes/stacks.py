"""Many copies of a tuple of arrays, such as a decoded network: one after another, or one a lane."""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from animatgym.lanes import plain_memory
from animatgym.lanes.lane_types import FieldsType, LaneType, RowsType
from animatgym.lanes.memory import ROW_BYTES, aligned, start_of
from animatgym.lanes.plain_memory import Tuple, like
from animatgym.lanes.primitive import Typed, Values, primitive
from animatgym.lanes.rules import goes_in_lanes


def _zeros(count: int, example: np.ndarray) -> np.ndarray:
    shape = count, *example.shape
    if example.nbytes % ROW_BYTES:
        return np.zeros(shape, example.dtype)
    rows = aligned(count * example.nbytes // ROW_BYTES)  # as the example's own may have been
    return np.ndarray(shape, example.dtype, rows.data)


def stacked(arrays: Tuple, count: int) -> Tuple:
    """So many copies of each array, along a new first axis."""
    stacks = [_zeros(count, array) for array in arrays]
    for stack, array in zip(stacks, arrays, strict=True):
        if np.frombuffer(array.tobytes(), np.uint8).any():  # memory that stays zero costs nothing
            stack[:] = array
    return like(arrays, stacks)


def room_in_lanes(arrays: tuple[np.ndarray, ...], count: int, width: int) -> tuple[np.ndarray, ...]:
    """For `count` blocks: zeroed rows for the words of each array that `goes_in_lanes`."""
    words = [array.nbytes // 4 if goes_in_lanes(array.dtype) else 0 for array in arrays]
    return tuple(aligned(count, size, width=width).view(np.uint32) for size in words)


def _tuple_like(example: types.BaseTuple, items: list[types.Type]) -> types.BaseTuple:
    return types.BaseTuple.from_types(items, getattr(example, "instance_class", None))


@primitive(plain_memory.each_at)
def each_at(width: int, arrays: types.BaseTuple, i: types.Type) -> Typed:
    """`tuple(array[i] for array in arrays)`, for C-contiguous arrays of any dtypes. A named
    tuple keeps its type."""
    result = _tuple_like(arrays, [array.copy(ndim=array.ndim - 1) for array in arrays])

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        views = []
        for k, (kind, view_kind) in enumerate(zip(arrays, result, strict=True)):
            array = context.make_array(kind)(context, builder, builder.extract_value(values[0], k))
            shape = cgutils.unpack_tuple(builder, array.shape)
            strides = cgutils.unpack_tuple(builder, array.strides)
            data = cgutils.pointer_add(builder, array.data, builder.mul(values[1], strides[0]))
            view = context.make_array(view_kind)(context, builder)
            populate_array(view, data, shape[1:], strides[1:], array.itemsize, None)
            views.append(view._getvalue())
        return context.make_tuple(builder, result, views)

    return result(arrays, types.intp), emit


@primitive(plain_memory.into_lane)
def into_lane(width: int, arrays: types.BaseTuple, room: types.BaseTuple, j: types.Type) -> Typed:
    """Copy some arrays into lane j of one block of their `room_in_lanes`."""
    word = ir.IntType(32).as_pointer()

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        for k in range(len(room)):
            array = builder.extract_value(values[0], k)
            source = builder.bitcast(start_of(context, builder, arrays[k], array), word)
            rows = context.make_array(room[k])(
                context, builder, builder.extract_value(values[1], k)
            )
            with cgutils.for_range(builder, builder.extract_value(rows.shape, 0)) as loop:
                place = builder.add(builder.mul(loop.index, loop.index.type(width)), values[2])
                value = builder.load(builder.gep(source, [loop.index]))
                builder.store(value, builder.gep(rows.data, [place]))
        return context.get_dummy_value()

    return types.none(arrays, room, types.intp), emit


@primitive(plain_memory.in_lanes)
def in_lanes(width: int, arrays: types.BaseTuple, room: types.BaseTuple) -> Typed:
    """The same tuple, but each array that `goes_in_lanes` is the Rows that `into_lane` filled.
    An item of those is lanes, or Fields in place of a record."""

    def seen(array: types.Array) -> types.Type:
        if not goes_in_lanes(as_dtype(array.dtype)):
            return array
        item = FieldsType if isinstance(array.dtype, types.Record) else LaneType
        return RowsType(item(array.dtype, width))

    result = _tuple_like(arrays, [seen(array) for array in arrays])

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        items = cgutils.unpack_tuple(builder, values[0])
        for k, rows in enumerate(cgutils.unpack_tuple(builder, values[1])):
            if isinstance(result[k], RowsType):
                items[k] = start_of(context, builder, room[k], rows)
        return context.make_tuple(builder, result, items)

    return result(arrays, room), emit


@primitive(plain_memory.as_it_is)
def as_it_is(width: int, arrays: types.BaseTuple, room: types.BaseTuple) -> Typed:
    """What stands in for `in_lanes` where all lanes share the arrays."""
    return arrays(arrays, room), lambda context, builder, _, values: values[0]
