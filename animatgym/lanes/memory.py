"""Lanes in memory: rows of them, and structures whose fields are rows.

Both are bare pointers into NumPy arrays that the caller keeps alive. Nothing checks bounds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

from animatgym.lanes.kinds import Params, Records
from animatgym.lanes.vector import WIDTH, LaneType, common, spread

Arrays = TypeVar("Arrays", bound=tuple)

ROW_BYTES = 4 * WIDTH
#: The most rows that an item of `slots` takes.
SLOT_ROWS = 8


def aligned(*shape: int) -> np.ndarray:
    """Zeroed float32 rows, of shape (*shape, 16), none of which straddles a cache line."""
    size = WIDTH * math.prod(shape)
    spare = np.zeros(size + WIDTH, np.float32)
    skip = -spare.ctypes.data % ROW_BYTES // 4
    return spare[skip : skip + size].reshape(*shape, WIDTH)


def like(example: Arrays, arrays: Iterable[np.ndarray]) -> Arrays:
    """These arrays as the same kind of tuple as `example`, which may be a named one."""
    return getattr(example, "_make", tuple)(arrays)  # type: ignore[return-value]


def record(**values: Any) -> Params:
    """Named constants for a kernel: floats as float32, ints and bools as int64, arrays as is."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    layout = [
        (name, a.dtype if a.ndim else np.float32 if a.dtype.kind == "f" else np.int64, a.shape)
        for name, a in arrays.items()
    ]
    boxed: Records = np.array([tuple(values.values())], np.dtype(layout, align=True))
    return boxed[0]


class RowsType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"rows({item})")


class FieldsType(types.Type):
    def __init__(self, layout: Any) -> None:
        self.layout = layout
        super().__init__(f"fields({layout})")

    def field(self, name: str) -> Any:
        kind = self.layout.typeof(name)
        return RowsType(LaneType(kind.dtype)) if isinstance(kind, types.Array) else LaneType(kind)


register_model(RowsType)(models.OpaqueModel)
register_model(FieldsType)(models.OpaqueModel)
_BYTES = ir.IntType(8).as_pointer()


def _pointer(result: Any, source: Any, *others: Any) -> Any:
    """An intrinsic that gives the start of an array, or another pointer, a new type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(source, types.Array):
            return builder.bitcast(
                context.make_array(source)(context, builder, values[0]).data, _BYTES
            )
        return values[0]

    return (result(source, *others), emit) if getattr(source, "layout", "C") != "A" else None


@intrinsic
def rows(typing: Any, array: Any) -> Any:
    """A C-contiguous array as Rows: every 16 elements are one. Fields give their raw words."""
    dtype = array.dtype if isinstance(array, types.Array) else types.uint32
    return _pointer(RowsType(LaneType(dtype)), array)


@intrinsic
def fields(typing: Any, memory: Any, layout: Any) -> Any:
    """An array or Rows as Fields. `layout` is a structured NumPy dtype of 32-bit numbers."""
    return _pointer(FieldsType(layout.dtype), memory, layout)


@intrinsic
def slots(typing: Any, memory: Any, example: Any) -> Any:
    """An array as Rows whose items are like `example`: lanes, or a tuple of up to 8 of them."""
    parts = list(example) if isinstance(example, types.BaseTuple) else [example]
    fits = all(isinstance(part, LaneType) and part.dtype.bitwidth == 32 for part in parts)
    return (
        _pointer(RowsType(example), memory, example) if fits and len(parts) <= SLOT_ROWS else None
    )


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    item = context.get_value_type(signature.args[0].item)
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(values[0], item.as_pointer()), [index])


def _indexed(r: Any, i: Any) -> bool:
    return isinstance(r, RowsType) and isinstance(i, types.Integer)


def _fits(r: RowsType, x: Any) -> bool:
    return x == r.item or common(r.item, x) == r.item


type_callable(operator.getitem)(lambda _: lambda r, i: r.item if _indexed(r, i) else None)
type_callable(operator.add)(lambda _: lambda r, i: r if _indexed(r, i) else None)
type_callable(operator.setitem)(
    lambda _: lambda r, i, x: types.none if _indexed(r, i) and _fits(r, x) else None
)


@lower_builtin(operator.getitem, RowsType, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=1)


@lower_builtin(operator.add, RowsType, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, values), _BYTES)


@lower_builtin(operator.setitem, RowsType, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    item, kind, value = signature.args[0].item, signature.args[2], values[2]
    if kind != item:
        value = spread(context, builder, value, kind, item)
    builder.store(value, _address(context, builder, signature, values), align=1)
    return context.get_dummy_value()


@infer_getattr
class _FieldNames(AttributeTemplate):
    key = FieldsType

    def generic_resolve(self, kind: FieldsType, name: str) -> Any:
        return kind.field(name) if name in kind.layout.fields else None


def _field(context: Any, builder: Any, kind: FieldsType, pointer: Any, name: str) -> Any:
    start = builder.gep(pointer, [ir.IntType(64)(kind.layout.offset(name) * WIDTH)])
    if isinstance(kind.field(name), RowsType):
        return start
    return builder.bitcast(start, context.get_value_type(kind.field(name)).as_pointer())


@lower_getattr_generic(FieldsType)
def _get(context: Any, builder: Any, kind: FieldsType, pointer: Any, name: str) -> Any:
    address = _field(context, builder, kind, pointer, name)
    return address if isinstance(kind.field(name), RowsType) else builder.load(address, align=1)


@lower_setattr_generic(FieldsType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    address = _field(context, builder, signature.args[0], values[0], name)
    builder.store(values[1], address, align=1)


def _each_lane(context: Any, builder: Any, r: RowsType, values: Any) -> Any:
    """(j, the address of lane j in row index[j]) for every lane."""
    base = builder.bitcast(values[0], context.get_value_type(r.item.dtype).as_pointer())
    for j in map(ir.IntType(32), range(WIDTH)):
        row = builder.extract_element(values[1], j)
        yield j, builder.gep(base, [builder.add(builder.mul(row, j.type(WIDTH)), j)])


@intrinsic
def gather(typing: Any, r: Any, index: Any) -> Any:
    """Each lane from its own row. Clip the uint32 `index`: a lane that has ended still runs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = context.get_value_type(r.item)(None)
        for j, address in _each_lane(context, builder, r, values):
            result = builder.insert_element(result, builder.load(address), j)
        return result

    return (r.item(r, index), emit) if index == LaneType(types.uint32) else None


@intrinsic
def scatter(typing: Any, r: Any, index: Any, x: Any) -> Any:
    """Each lane of x into its own row: the inverse of `gather`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for j, address in _each_lane(context, builder, r, values):
            builder.store(builder.extract_element(values[2], j), address)
        return context.get_dummy_value()

    return (types.none(r, index, r.item), emit) if index == LaneType(types.uint32) else None


@intrinsic
def transposed(typing: Any, source: Any) -> Any:
    """16 Rows as a tuple of their columns. Four perfect shuffles transpose them."""
    result, half = types.UniTuple(source.item, WIDTH), WIDTH // 2
    order = ir.VectorType(ir.IntType(32), WIDTH)
    zips = [order([first + j // 2 + WIDTH * (j % 2) for j in range(WIDTH)]) for first in (0, half)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.bitcast(values[0], context.get_value_type(source.item).as_pointer())
        square = [
            builder.load(builder.gep(start, [order.element(i)]), align=1) for i in range(WIDTH)
        ]
        for _ in range(4):
            pairs = zip(square[:half], square[half:], strict=True)
            square = [builder.shuffle_vector(a, b, z) for a, b in pairs for z in zips]
        return context.make_tuple(builder, result, square)

    return result(source), emit


@intrinsic
def each_at(typing: Any, arrays: Any, i: Any) -> Any:
    """`tuple(array[i] for array in arrays)`, for C-contiguous arrays of any dtypes. A named
    tuple keeps its type."""
    items = [array.copy(ndim=array.ndim - 1) for array in arrays]
    result = types.BaseTuple.from_types(items, getattr(arrays, "instance_class", None))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = context.cast(builder, values[1], i, types.intp)
        views = []
        for k, (kind, view_kind) in enumerate(zip(arrays, result, strict=True)):
            array = context.make_array(kind)(context, builder, builder.extract_value(values[0], k))
            shape = cgutils.unpack_tuple(builder, array.shape)
            strides = cgutils.unpack_tuple(builder, array.strides)
            data = cgutils.pointer_add(builder, array.data, builder.mul(index, strides[0]))
            view = context.make_array(view_kind)(context, builder)
            populate_array(view, data, shape[1:], strides[1:], array.itemsize, None)
            views.append(view._getvalue())
        return context.make_tuple(builder, result, views)

    return result(arrays, i), emit


@intrinsic
def each_as_rows(typing: Any, arrays: Any) -> Any:
    """`tuple(rows(array) for array in arrays)`. A named tuple keeps its type."""
    items = [RowsType(LaneType(array.dtype)) for array in arrays]
    result = types.BaseTuple.from_types(items, getattr(arrays, "instance_class", None))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        starts = [context.make_array(kind)(context, builder, array).data for kind, array in pairs]
        return context.make_tuple(builder, result, [builder.bitcast(s, _BYTES) for s in starts])

    return result(arrays), emit
