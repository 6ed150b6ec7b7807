"""Lanes in memory: rows of them, and structures whose fields are rows.

Both are bare pointers into NumPy arrays that the caller keeps alive. Nothing checks bounds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    type_callable,
)
from numpy.typing import ArrayLike

from animatgym.lanes import plain_memory
from animatgym.lanes.kinds import Params, Records
from animatgym.lanes.lane_types import FieldsType, LaneType, RowsType, can_store, lanes_of
from animatgym.lanes.plain_memory import like as like
from animatgym.lanes.primitive import Typed, Values, primitive
from animatgym.lanes.rules import UINT32, WIDTH

ROW_BYTES = 4 * WIDTH
_SLOT_VALUES = 8
#: The most rows that an item of `slots` takes. Lanes that carry their sign take two.
SLOT_ROWS = 2 * _SLOT_VALUES

_CACHE_LINE = 64
_BYTES = ir.IntType(8).as_pointer()
_INT32 = ir.IntType(32)


def aligned(*shape: int, width: int = WIDTH) -> np.ndarray:
    """Zeroed float32 rows that start on a cache line.

    Args:
        shape: of the array, without its last axis.
        width: the length of the last axis, which is the number of lanes.
    """
    size = width * math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    skip = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[skip : skip + size].reshape(*shape, width)


def record(**values: ArrayLike) -> Params:
    """The parameters `p` of a kernel, which reads them as `p.name`.

    Args:
        values: floats become float32, ints and bools become int64, and arrays stay as they are.
    """
    arrays = {name: np.asarray(value) for name, value in values.items()}
    layout = [
        (name, a.dtype if a.ndim else np.float32 if a.dtype.kind == "f" else np.int64, a.shape)
        for name, a in arrays.items()
    ]
    boxed: Records = np.array([tuple(values.values())], np.dtype(layout, align=True))
    return boxed[0]


def start_of(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, value: ir.Value
) -> ir.Value:
    if isinstance(kind, types.Array):
        return builder.bitcast(context.make_array(kind)(context, builder, value).data, _BYTES)
    return value


def _pointer(result: types.Type, source: types.Type, *others: types.Type) -> Typed:
    """Give the start of an array, or another pointer, a new type."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        return start_of(context, builder, source, values[0])

    if not isinstance(source, types.Array | RowsType | FieldsType):
        return None
    return (result(source, *others), emit) if getattr(source, "layout", "C") != "A" else None


@primitive(plain_memory.rows)
def rows(width: int, array: types.Type) -> Typed:
    """A C-contiguous `array` as Rows, with an element in each lane. Fields give their raw words."""
    dtype = array.dtype if isinstance(array, types.Array) else types.uint32
    return _pointer(RowsType(LaneType(dtype, width)), array)


@primitive(plain_memory.fields)
def fields(width: int, memory: types.Type, layout: types.Type) -> Typed:
    """Memory as Fields, with a row for each number of the layout.

    Args:
        memory: an array or Rows.
        layout: a structured NumPy dtype of 32-bit numbers.
    """
    return _pointer(FieldsType(layout.dtype, width), memory, layout)


@primitive(plain_memory.slots)
def slots(width: int, memory: types.Type, example: types.Type) -> Typed:
    """Memory as Rows whose items may be tuples.

    Args:
        memory: an array.
        example: an item, which is lanes of 32 bits or a tuple of up to 8 of them.
    """
    parts = list(example) if isinstance(example, types.BaseTuple) else [example]
    fits = all(isinstance(part, LaneType) and part.kind.itemsize == 4 for part in parts)
    if not fits or len(parts) > _SLOT_VALUES:
        return None
    return _pointer(RowsType(example), memory, example)


def _address(context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values) -> ir.Value:
    kind = call.args[0].item
    if isinstance(kind, FieldsType):
        item = ir.ArrayType(ir.IntType(8), kind.layout.size * kind.width)
    else:
        item = context.get_value_type(kind)
    index = context.cast(builder, x[1], call.args[1], types.int64)
    return builder.gep(builder.bitcast(x[0], item.as_pointer()), [index])


def _indexed(r: types.Type, i: types.Type) -> bool:
    return isinstance(r, RowsType) and isinstance(i, types.Integer)


def _fits(r: RowsType, x: types.Type) -> bool:
    return x == r.item or (isinstance(r.item, LaneType) and can_store(x, r.item))


type_callable(operator.getitem)(lambda _: lambda r, i: r.item if _indexed(r, i) else None)
type_callable(operator.add)(lambda _: lambda r, i: r if _indexed(r, i) else None)
type_callable(operator.setitem)(
    lambda _: lambda r, i, x: types.none if _indexed(r, i) and _fits(r, x) else None
)


@lower_builtin(operator.getitem, RowsType, types.Integer)
def _load(context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values) -> ir.Value:
    if isinstance(call.return_type, FieldsType):
        return _offset(context, builder, call, x)
    return builder.load(_address(context, builder, call, x), align=1)


@lower_builtin(operator.add, RowsType, types.Integer)
def _offset(context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values) -> ir.Value:
    return builder.bitcast(_address(context, builder, call, x), _BYTES)


@lower_builtin(operator.setitem, RowsType, types.Integer, types.Any)
def _store(context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values) -> ir.Value:
    value = context.cast(builder, x[2], call.args[2], call.args[0].item)
    builder.store(value, _address(context, builder, call, x), align=1)
    return context.get_dummy_value()


@infer_getattr
class _FieldNames(AttributeTemplate):
    key = FieldsType

    def generic_resolve(self, kind: FieldsType, name: str) -> types.Type | None:
        return kind.field(name) if name in kind.layout.fields else None


def _field(
    context: BaseContext, builder: ir.IRBuilder, kind: FieldsType, pointer: ir.Value, name: str
) -> ir.Value:
    start = builder.gep(pointer, [ir.IntType(64)(kind.layout.offset(name) * kind.width)])
    if isinstance(kind.field(name), RowsType):
        return start
    return builder.bitcast(start, context.get_value_type(kind.field(name)).as_pointer())


@lower_getattr_generic(FieldsType)
def _get(
    context: BaseContext, builder: ir.IRBuilder, kind: FieldsType, pointer: ir.Value, name: str
) -> ir.Value:
    address = _field(context, builder, kind, pointer, name)
    return address if isinstance(kind.field(name), RowsType) else builder.load(address, align=1)


@lower_setattr_generic(FieldsType)
def _set(
    context: BaseContext, builder: ir.IRBuilder, call: Signature, x: Values, name: str
) -> None:
    builder.store(x[1], _field(context, builder, call.args[0], x[0], name), align=1)


def _each_lane(
    context: BaseContext, builder: ir.IRBuilder, lanes: LaneType, values: Values
) -> Iterator[tuple[ir.Value, ir.Value]]:
    """(j, the address of lane j in row index[j]) for every lane."""
    base = builder.bitcast(values[0], context.get_value_type(lanes.dtype).as_pointer())
    index = values[1]
    firsts = builder.mul(index, index.type([lanes.width] * lanes.width))
    places = builder.add(firsts, index.type(list(range(lanes.width))))
    for j in map(_INT32, range(lanes.width)):
        place = builder.zext(builder.extract_element(places, j), ir.IntType(64))
        yield j, builder.gep(base, [place])


@primitive(plain_memory.gather)
def gather(width: int, r: types.Type, index: types.Type) -> Typed:
    """Read each lane from its own row.

    Args:
        r: Rows, such as an array in the state.
        index: integer lanes. Clip it, since a lane that has ended still runs.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        result = context.get_value_type(r.item)(None)
        for j, address in _each_lane(context, builder, r.item, values):
            result = builder.insert_element(result, builder.load(address), j)
        return result

    if not isinstance(r, RowsType):
        return None
    return r.item(r, lanes_of(UINT32, r.item.width)), emit


@primitive(plain_memory.scatter)
def scatter(width: int, r: types.Type, index: types.Type, x: types.Type) -> Typed:
    """Write each lane into its own row: the inverse of `gather`.

    Args:
        r: Rows, such as an array in the state.
        index: integer lanes. Clip it, since a lane that has ended still runs.
        x: what to write.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        for j, address in _each_lane(context, builder, r.item, values):
            builder.store(builder.extract_element(values[2], j), address)
        return context.get_dummy_value()

    if not isinstance(r, RowsType):
        return None
    return types.none(r, lanes_of(UINT32, r.item.width), r.item), emit


@primitive(plain_memory.transpose)
def transpose(width: int, source: types.Type, target: types.Type) -> Typed:
    """Write the columns of a square of lanes as rows.

    Args:
        source: the Rows at which the square starts.
        target: Rows of the same kind, which may be the same ones.
    """
    half = width // 2
    order = ir.VectorType(_INT32, width)
    zips = [order([first + j // 2 + width * (j % 2) for j in range(width)]) for first in (0, half)]

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        row = context.get_value_type(source.item).as_pointer()
        old, new = (builder.bitcast(value, row) for value in values)
        square = [builder.load(builder.gep(old, [_INT32(i)]), align=1) for i in range(width)]
        for _shuffle in range(half.bit_length()):  # log2(width) perfect shuffles transpose it
            pairs = zip(square[:half], square[half:], strict=True)
            square = [builder.shuffle_vector(a, b, z) for a, b in pairs for z in zips]
        for i, column in enumerate(square):
            builder.store(column, builder.gep(new, [_INT32(i)]), align=1)
        return context.get_dummy_value()

    return (types.none(source, target), emit) if source == target else None


@primitive(plain_memory.claim)
def claim(width: int, counter: types.Type) -> Typed:
    """Add 1 to the int64 `counter[0]`, and give what it was. No two threads get the same number."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> ir.Value:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit
