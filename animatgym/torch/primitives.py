"""PyTorch's stand-ins for the primitives of `animatgym.lanes` that the library's kernels use.

Those kernels run on bare tensors, which is quickest. A user's kernels go through language.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, TypeAlias

import torch
from torch import Tensor

from animatgym import lanes
from animatgym.lanes.rebinding import Rebinding

Value: TypeAlias = Tensor | float
TensorFunction: TypeAlias = Callable[..., Any]


def fma(a: Tensor, b: Value, c: Value) -> Tensor:
    if isinstance(b, Tensor) and isinstance(c, Tensor):
        return torch.addcmul(c, a, b)
    if isinstance(b, float) and isinstance(c, float):
        return torch.rsub(a, c, alpha=-b)
    return a * b + c


def exp2(x: Tensor) -> Tensor:
    return torch.exp2(x.clamp(-120, 120))


def log2(x: Value) -> Value:
    """Finite at 0, so that no NaN comes back through a branch that was not taken."""
    return torch.log2(x.clamp(min=2.0**-126)) if isinstance(x, Tensor) else math.log2(x)


PRIMITIVES: dict[object, TensorFunction] = {
    lanes.clip: torch.clamp,
    lanes.copysign: torch.copysign,
    lanes.exp2: exp2,
    lanes.fma: fma,
    lanes.log2: log2,
    lanes.tanh: torch.tanh,
    lanes.where: torch.where,
}


def without_module(function: FunctionType) -> FunctionType:
    """Or torch.compile would look for the globals of `function` in the module of the original."""
    function.__globals__.pop("__name__", None)
    return function


def rebinding(others: Mapping[object, TensorFunction]) -> Rebinding:
    """What copies one of the library's kernels so that it takes and returns tensors.

    Args:
        others: kernels to replace as well, each with its stand-in.
    """
    return Rebinding({**PRIMITIVES, **others}, without_module)


def surrogate(width: float) -> TensorFunction:
    """A stand-in for the GasNet's `if_above`. It has the same value, and the gradient of a smooth
    step, whose slope falls to a quarter at `width` from the threshold. A width of 0 adds none."""

    def if_above(x: Tensor, threshold: Value, then: Value, otherwise: Value) -> Tensor:
        then = then if isinstance(then, Tensor) else x.new_full((), then)
        value = torch.where(x > threshold, then, otherwise)
        if width == 0:
            return value
        step = 0.5 * torch.nn.functional.softsign((x - threshold) / width)
        return value + (step - step.detach()) * (then - otherwise).detach()

    return if_above
