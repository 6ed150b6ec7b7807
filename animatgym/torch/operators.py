"""Tensors whose operators mean what they do on lanes.

On bare tensors the sum of two masks is their OR, `1 - mask` is refused, and the slope of a branch
that is not taken can make every gradient NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias

import numpy as np
import torch
from torch import Tensor

from animatgym.torch.primitives import TensorFunction


class TensorLanes:
    """What a user's kernel gets in the place of lanes."""

    #: So that a NumPy number on the left of an operator leaves the work to this class.
    __array_ufunc__ = None

    def __init__(self, values: Tensor) -> None:
        self.values = values

    def __bool__(self) -> NoReturn:
        raise TypeError("a condition differs from node to node: use `where` in place of `if`")


TensorOperand: TypeAlias = TensorLanes | float
#: It gives the dtype that all operands are converted to.
TensorRule: TypeAlias = Callable[[Sequence[TensorOperand]], torch.dtype]


def _dtypes(operands: Sequence[TensorOperand]) -> list[torch.dtype]:
    return [x.values.dtype for x in operands if isinstance(x, TensorLanes)]


def floats(operands: Sequence[TensorOperand]) -> torch.dtype:
    return torch.float64 if torch.float64 in _dtypes(operands) else torch.float32


def numbers(operands: Sequence[TensorOperand]) -> torch.dtype:
    """Masks give way to integers, and integers to floats. Masks alone count as floats."""
    dtypes = _dtypes(operands)
    has_float = any(isinstance(x, (float, np.floating)) for x in operands)
    if has_float or torch.float32 in dtypes or torch.float64 in dtypes:
        return floats(operands)
    return torch.int32 if torch.int32 in dtypes else torch.float32


def widest(operands: Sequence[TensorOperand]) -> torch.dtype:
    """As `numbers`, but masks alone stay masks."""
    masks = _dtypes(operands).count(torch.bool)
    plain = sum(isinstance(x, bool) for x in operands)
    return torch.bool if masks and masks + plain == len(operands) else numbers(operands)


def _bit_patterns(operands: Sequence[TensorOperand]) -> torch.dtype:
    return torch.int32 if torch.int32 in _dtypes(operands) else torch.bool


def _integers(operands: Sequence[TensorOperand]) -> torch.dtype:
    return torch.int32


def converted(x: TensorOperand, dtype: torch.dtype) -> Tensor:
    """The values of `x`, which is lanes or a plain number, in this `dtype`."""
    if isinstance(x, TensorLanes):
        return x.values.to(dtype)
    if dtype == torch.int32:
        x = (int(x) + 2**31) % 2**32 - 2**31
    return torch.as_tensor(x, dtype=dtype)


class _FiniteSlope(torch.autograd.Function):
    """The identity, through which a gradient that is NaN or infinite comes back as 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def setup_context(context: object, inputs: tuple[Tensor], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return gradient.nan_to_num(0.0, 0.0, 0.0)


def lifted(function: TensorFunction, rule: TensorRule = floats) -> TensorFunction:
    """A `function` of tensors as one of lanes and plain numbers, in the dtype that `rule` gives."""

    def on_lanes(*operands: TensorOperand) -> TensorLanes:
        dtype = rule(operands)
        return TensorLanes(function(*[converted(x, dtype) for x in operands]))

    return on_lanes


def guarded(function: TensorFunction, rule: TensorRule = floats) -> TensorFunction:
    """As `lifted`, for a `function` whose slope can be NaN or infinite, where it counts as 0.

    A branch that is not taken gets a gradient of 0, and 0 times such a slope would be NaN.
    """

    def on_tensors(*values: Tensor) -> Tensor:
        return function(*[_FiniteSlope.apply(x) if x.requires_grad else x for x in values])

    return lifted(on_tensors, rule)


def _quotient(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a.detach(), b.detach(), rounding_mode="floor")


#: By the name of the special method.
BINARY: dict[str, TensorFunction] = {
    "add": lifted(torch.add, numbers),
    "sub": lifted(torch.sub, numbers),
    "mul": guarded(torch.mul, widest),
    "truediv": guarded(torch.div),
    "floordiv": lifted(_quotient, numbers),
    "mod": guarded(torch.remainder, numbers),
    "pow": guarded(torch.pow),
    "and": lifted(torch.bitwise_and, _bit_patterns),
    "or": lifted(torch.bitwise_or, _bit_patterns),
    "xor": lifted(torch.bitwise_xor, _bit_patterns),
    "lshift": lifted(torch.bitwise_left_shift, _integers),
    "rshift": lifted(torch.bitwise_right_shift, _integers),
}
COMPARISONS: dict[str, TensorFunction] = {
    name: lifted(getattr(torch, name), numbers) for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
UNARY: dict[str, TensorFunction] = {
    "pos": lifted(torch.clone, widest),
    "neg": lifted(torch.neg, numbers),
    "abs": lifted(torch.abs, numbers),
    "invert": lifted(torch.bitwise_not, _bit_patterns),
}


def _swapped(operation: TensorFunction) -> TensorFunction:
    return lambda self, other: operation(other, self)


for _name, _operation in (BINARY | COMPARISONS | UNARY).items():
    setattr(TensorLanes, f"__{_name}__", _operation)
for _name, _operation in BINARY.items():
    setattr(TensorLanes, f"__r{_name}__", _swapped(_operation))
