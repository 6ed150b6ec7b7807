"""Lanes in plain Python, and the plain form of the primitives in vector.py."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from animatgym.lanes import faults, rules
from animatgym.lanes.faults import KernelError, Place
from animatgym.lanes.rules import BOOL, INT32, UINT32, Kind

#: What each operator, and each function of Python's or NumPy's, does when it is given lanes.
OPERATIONS: dict[Callable[..., object], Callable[..., PlainLanes]] = {}


def caller() -> Place:
    """The line of the kernel that is running."""
    frame = inspect.currentframe()
    while frame and frame.f_back and Place(frame.f_code.co_filename, 0).in_lanes:
        frame = frame.f_back
    assert frame
    return Place(frame.f_code.co_filename, frame.f_lineno)


def refuse(name: str, operands: Sequence[object]) -> NoReturn:
    raise KernelError(caller(), faults.refused(name, list(map(_describe, operands))))


def _describe(x: object) -> str:
    kind = kind_of(x)
    return (
        getattr(type(x), "description", type(x).__name__) if kind is None else faults.describe(kind)
    )


class PlainLanes:
    """Lanes as a debugger sees them. `values` is a NumPy array with an element for each lane."""

    __slots__ = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __repr__(self) -> str:
        return f"{self.values.dtype} lanes {self.values}"

    def __bool__(self) -> NoReturn:
        raise KernelError(caller(), faults.condition(caller()))

    def __index__(self) -> NoReturn:
        raise KernelError(caller(), faults.one_number(caller()))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object) -> PlainLanes:
        if ufunc not in OPERATIONS:
            refuse(ufunc.__name__, operands)
        return OPERATIONS[ufunc](*operands)


def _add_operator(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(PlainLanes, f"__{name}__", lambda *operands: OPERATIONS[function](*operands))
    setattr(PlainLanes, f"__r{name}__", lambda self, other: OPERATIONS[function](other, self))


for _names in (
    ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs"),
    ("and", "or", "xor", "invert", "lshift", "rshift", "lt", "le", "gt", "ge", "eq", "ne"),
):
    for _name in _names:
        _add_operator(_name)


def kind_of(x: object) -> Kind | None:
    """None for what is neither lanes nor a number."""
    if isinstance(x, PlainLanes):
        return x.values.dtype
    if isinstance(x, np.generic | np.ndarray) and x.ndim == 0:
        x = x.item()
    return type(x) if type(x) in (bool, int, float) else None


def kinds_of(name: str, operands: Sequence[object]) -> list[Kind]:
    kinds = [kind for kind in map(kind_of, operands) if kind is not None]
    if len(kinds) != len(operands):
        refuse(name, operands)
    return kinds


def width_of(operands: Sequence[object], otherwise: int = 0) -> int:
    return next((len(x.values) for x in operands if isinstance(x, PlainLanes)), otherwise)


def converted(x: Any, dtype: np.dtype, width: int) -> np.ndarray:
    """The values of lanes, or of a plain number, in this dtype."""
    if not isinstance(x, PlainLanes):
        if dtype.kind in "iu":
            return np.full(width, int(x) % 2**64, np.uint64).astype(dtype)
        return np.full(width, x, dtype)
    values = x.values
    if values.dtype == dtype or BOOL in (dtype, values.dtype):
        return values.astype(dtype, copy=False)
    if values.dtype.kind == "f":
        if dtype.kind == "f":
            return values.astype(dtype)
        return values.astype(np.int32).view(f"{dtype.kind}4").astype(dtype)
    size = values.dtype.itemsize
    signed = dtype.kind == "f" and size >= 4
    return (values.view(f"i{size}") if signed else values).astype(dtype)


def to_hold(dtype: np.dtype, operands: Sequence[Any]) -> np.dtype:
    """int32 in place of a mask or of uint32, if those cannot hold a plain integer operand."""
    numbers = [x for x in operands if kind_of(x) is int]
    if dtype == BOOL and any(x not in (0, 1) for x in numbers):
        return INT32
    return INT32 if dtype == UINT32 and any(x < 0 for x in numbers) else dtype


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The product of two float32 is exact in float64."""
    return (a.astype(np.float64) * b + c).astype(a.dtype)


def where(width: int, mask: object, a: object, b: object) -> PlainLanes:
    dtype = to_hold(rules.widest(kinds_of("where", [mask, a, b])[1:]), [a, b])
    width = width_of([mask, a, b], width)
    chosen = converted(mask, BOOL, width)
    return PlainLanes(np.where(chosen, converted(a, dtype, width), converted(b, dtype, width)))


def cast(width: int, x: object, dtype: DTypeLike) -> PlainLanes:
    kinds_of("cast", [x])
    return PlainLanes(converted(x, np.dtype(dtype), width))


def unsigned(width: int, x: object) -> object:
    signed = isinstance(x, PlainLanes) and x.values.dtype == INT32
    return cast(width, x, UINT32) if signed else x


def bitcast(width: int, x: PlainLanes, dtype: DTypeLike) -> PlainLanes:
    return PlainLanes(x.values.view(np.dtype(dtype)))


def bits(width: int, mask: object) -> int:
    return sum(1 << j for j in np.flatnonzero(converted(mask, BOOL, width)).tolist())


def count_true(width: int, mask: object) -> int:
    return bits(width, mask).bit_count()


def mask(width: int, number: int) -> PlainLanes:
    return PlainLanes(np.array([number >> j & 1 for j in range(width)], BOOL))


def lane(width: int, x: object, j: int) -> object:
    """A variable that compiled code holds as lanes may still be a plain number here."""
    return number(x.values[j]) if isinstance(x, PlainLanes) else x


def lane_numbers(width: int) -> PlainLanes:
    return PlainLanes(np.arange(width, dtype=np.uint32))


def number(value: np.generic) -> object:
    """Compiled code widens small numbers as it computes, which Python's do and NumPy's do not.
    A uint64 stays as it is, since hashes need it to wrap."""
    return value if isinstance(value, np.uint64) else value.item()
