"""A user's kernel on tensors: the functions and tables of `animatgym.lanes`, in every spelling."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from animatgym import lanes
from animatgym.lanes import Kernel
from animatgym.lanes.rebinding import Rebinding
from animatgym.torch.operators import (
    BINARY,
    COMPARISONS,
    UNARY,
    TensorLanes,
    TensorOperand,
    converted,
    floats,
    guarded,
    lifted,
    widest,
)
from animatgym.torch.primitives import TensorFunction, surrogate, without_module


def _minimum(*values: Tensor) -> Tensor:
    """As on lanes, it is the second of two if either is NaN."""
    return functools.reduce(lambda a, b: torch.where(a <= b, a, b), values)


def _maximum(*values: Tensor) -> Tensor:
    return functools.reduce(lambda a, b: torch.where(a >= b, a, b), values)


def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return _minimum(_maximum(x, low), high)


def _within(x: Tensor, limit: float) -> Tensor:
    return x.nan_to_num(-limit).clamp(-limit, limit)


_minimum_of = lifted(_minimum, widest)
_maximum_of = lifted(_maximum, widest)
_clipped = lifted(_clip, widest)
_cos_of_turns = guarded(lambda turns: torch.cos(math.tau * turns))
_sin_of_turns = guarded(lambda turns: torch.sin(math.tau * turns))


def clip(x: TensorOperand, low: TensorOperand, high: TensorOperand) -> TensorLanes:
    return _clipped(x, low, high)


def cos_sin(turns: TensorOperand) -> tuple[TensorLanes, TensorLanes]:
    return _cos_of_turns(turns), _sin_of_turns(turns)


def where(mask: TensorOperand, a: TensorOperand, b: TensorOperand) -> TensorLanes:
    dtype = widest([a, b])
    chosen = converted(mask, torch.bool)
    return TensorLanes(torch.where(chosen, converted(a, dtype), converted(b, dtype)))


def cast(x: TensorOperand, dtype: type) -> TensorLanes:
    """A float `dtype` stands for the network's own precision, and every integer one for int32."""
    if dtype is np.float32 or dtype is np.float64:
        return TensorLanes(converted(x, floats([x])))
    return TensorLanes(converted(x, torch.bool if dtype is np.bool_ else torch.int32))


def if_above(width: float) -> TensorFunction:
    """`surrogate` of this `width`, for operands that may be NaN in a branch that is not taken."""
    smooth = surrogate(width)

    def slope(x: Tensor, threshold: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
        operands = x, threshold, then.detach(), otherwise.detach()
        value = smooth(*[operand.nan_to_num(0.0, 0.0, 0.0) for operand in operands])
        return value - value.detach()

    zero_with_slope = lifted(slope)
    is_above = COMPARISONS["gt"]

    def stand_in(
        x: TensorOperand, threshold: TensorOperand, then: TensorOperand, otherwise: TensorOperand
    ) -> TensorLanes:
        value = where(is_above(x, threshold), then, otherwise)
        if not value.values.is_floating_point():
            return value
        return BINARY["add"](value, zero_with_slope(x, threshold, then, otherwise))

    return stand_in


#: Each stand-in, with its spelling in `animatgym.lanes` and then those of Python and NumPy.
_FUNCTIONS: dict[TensorFunction, list[TensorFunction]] = {
    cast: [lanes.cast],
    clip: [lanes.clip, np.clip],
    cos_sin: [lanes.cos_sin],
    where: [lanes.where, np.where],
    _maximum_of: [lanes.maximum, max, np.maximum],
    _minimum_of: [lanes.minimum, min, np.minimum],
    guarded(lambda a, b, c: torch.addcmul(c, a, b)): [lanes.fma],
    guarded(lambda x: torch.exp(_within(x, 83))): [lanes.exp, math.exp, np.exp],
    guarded(lambda x: torch.exp2(_within(x, 120))): [lanes.exp2, math.exp2, np.exp2],
    guarded(torch.atan2): [lanes.atan2, math.atan2, np.arctan2],
    guarded(torch.copysign): [lanes.copysign, math.copysign, np.copysign],
    guarded(torch.cos): [lanes.cos, math.cos, np.cos],
    guarded(torch.hypot): [lanes.hypot, math.hypot, np.hypot],
    guarded(torch.log): [lanes.log, math.log, np.log],
    guarded(torch.log2): [lanes.log2, math.log2, np.log2],
    guarded(torch.sin): [lanes.sin, math.sin, np.sin],
    guarded(torch.sqrt): [lanes.sqrt, math.sqrt, np.sqrt],
    guarded(torch.tanh): [lanes.tanh, math.tanh, np.tanh],
    lifted(torch.floor): [lanes.floor, math.floor, np.floor],
    lifted(torch.round): [lanes.rint, round, np.rint],
}
#: Stand-ins that only Python and NumPy have names for.
_OTHERS: dict[TensorFunction, list[TensorFunction]] = {
    lifted(torch.ceil): [math.ceil, np.ceil],
    BINARY["add"]: [np.add],
    BINARY["sub"]: [np.subtract],
    BINARY["mul"]: [np.multiply],
    BINARY["truediv"]: [np.divide],
    BINARY["floordiv"]: [np.floor_divide],
    BINARY["mod"]: [np.remainder],
    BINARY["pow"]: [pow, math.pow, np.power],
    BINARY["and"]: [np.bitwise_and],
    BINARY["or"]: [np.bitwise_or],
    BINARY["xor"]: [np.bitwise_xor],
    BINARY["lshift"]: [np.left_shift],
    BINARY["rshift"]: [np.right_shift],
    COMPARISONS["lt"]: [np.less],
    COMPARISONS["le"]: [np.less_equal],
    COMPARISONS["gt"]: [np.greater],
    COMPARISONS["ge"]: [np.greater_equal],
    COMPARISONS["eq"]: [np.equal],
    COMPARISONS["ne"]: [np.not_equal],
    UNARY["abs"]: [abs, math.fabs, np.abs, np.fabs],
    UNARY["neg"]: [np.negative],
    UNARY["invert"]: [np.invert],
}


def _has_lanes(operands: tuple[object, ...]) -> bool:
    return any(isinstance(x, TensorLanes) for x in operands)


def _or_plain(stand_in: TensorFunction, original: TensorFunction) -> TensorFunction:
    """Python's and NumPy's functions of plain numbers give plain numbers."""
    return lambda *operands: (stand_in if _has_lanes(operands) else original)(*operands)


def _replacements() -> dict[object, TensorFunction]:
    found: dict[object, TensorFunction] = {names[0]: new for new, names in _FUNCTIONS.items()}
    foreign = _OTHERS | {new: names[1:] for new, names in _FUNCTIONS.items()}
    for new, names in foreign.items():
        found |= {old: _or_plain(new, old) for old in names}
    return found


class _Table:
    """A constant array. As on lanes, an index that differs by node is clipped to its axis."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape = array.shape
        self.size = array.size
        self.ndim = array.ndim
        dtype = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int32)
        self.values = torch.from_numpy(array.astype(dtype))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: TensorOperand | tuple[TensorOperand, ...]) -> object:
        indices = index if isinstance(index, tuple) else (index,)
        if not _has_lanes(indices):
            return _table(self.array[index])  # type: ignore[index]
        axes = zip(indices, self.shape, strict=True)
        places = [converted(_clipped(i, 0, size - 1), torch.int64) for i, size in axes]
        device = next(i.values.device for i in indices if isinstance(i, TensorLanes))
        return TensorLanes(self.values.to(device)[tuple(places)])


def _table(value: object) -> object:
    is_table = isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "fiub"
    return _Table(np.asarray(value)) if is_table else value


class _Rebinding(Rebinding):
    def substitute(self, value: object) -> object:
        return _table(value)


def _wrapped(x: Tensor | tuple[Tensor, ...]) -> object:
    if isinstance(x, Tensor):
        return TensorLanes(x)
    named: TensorFunction = type(x)
    return named(*[TensorLanes(field) for field in x])


def on_tensors(kernel: Kernel, others: Mapping[object, TensorFunction]) -> TensorFunction:
    """A user's kernel as a function of tensors, and of named tuples of tensors.

    Args:
        kernel: it returns one value, which gets the shape and the dtype of its second argument.
        others: kernels to replace as well, each with its stand-in.
    """
    function = _Rebinding({**_replacements(), **others}, without_module)(kernel)

    def run(first: Tensor, like: Tensor, *rest: Tensor) -> Tensor:
        result = function(*[_wrapped(x) for x in (first, like, *rest)])
        return converted(result, like.dtype).to(like.device).expand_as(like)

    return run
