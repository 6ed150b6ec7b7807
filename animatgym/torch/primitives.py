"""PyTorch's stand-ins for the primitives of `animatgym.lanes`, so that kernels run on tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from types import FunctionType

import numpy as np
import torch
from torch import Tensor

from animatgym import lanes
from animatgym.lanes.rebinding import Rebinding

Value = Tensor | float
Function = Callable[..., object]


def _tensors(*values: Value) -> list[Tensor]:
    """Plain numbers join the tensors beside them, in their dtype and on their device."""
    like = next((x for x in values if isinstance(x, Tensor) and x.is_floating_point()), None)
    if like is None:
        return [torch.as_tensor(x) for x in values]
    return [x if isinstance(x, Tensor) else like.new_full((), x) for x in values]


def _on_numbers_too(function: Function) -> Function:
    return lambda *values: function(*_tensors(*values))


def fma(a: Value, b: Value, c: Value) -> Value:
    if isinstance(a, Tensor) and isinstance(b, Tensor) and isinstance(c, Tensor):
        return torch.addcmul(c, a, b)
    return a * b + c


def clip(x: Tensor, low: Value, high: Value) -> Tensor:
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        return torch.clamp(*_tensors(x, low, high))
    return torch.clamp(x, low, high)


def cast(x: Value, dtype: type) -> Tensor:
    """float32 stands for the network's own precision."""
    (x,) = _tensors(x)
    if dtype is np.float32:
        return x if x.is_floating_point() else x.float()
    return x.bool() if dtype is np.bool_ else x.long()


def exp2(x: Tensor) -> Tensor:
    return torch.exp2(x.clamp(-120, 120))


def log2(x: Tensor) -> Tensor:
    """Finite at 0, as on lanes, so that no NaN comes back through a branch that was not taken."""
    return torch.log2(x.clamp(min=2.0**-126))


def cos_sin(turns: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cos(math.tau * turns), torch.sin(math.tau * turns)


def minimum(*values: Value) -> Tensor:
    return functools.reduce(torch.minimum, _tensors(*values))


def maximum(*values: Value) -> Tensor:
    return functools.reduce(torch.maximum, _tensors(*values))


PRIMITIVES: dict[Function, Function] = {
    lanes.cast: cast,
    lanes.clip: clip,
    lanes.copysign: _on_numbers_too(torch.copysign),
    lanes.cos_sin: _on_numbers_too(cos_sin),
    lanes.exp2: _on_numbers_too(exp2),
    lanes.floor: _on_numbers_too(torch.floor),
    lanes.fma: fma,
    lanes.log2: _on_numbers_too(log2),
    lanes.maximum: maximum,
    lanes.minimum: minimum,
    lanes.rint: _on_numbers_too(torch.round),
    lanes.sqrt: _on_numbers_too(torch.sqrt),
    lanes.tanh: _on_numbers_too(torch.tanh),
    lanes.where: torch.where,
}


def _with_builtins(function: FunctionType) -> FunctionType:
    # Or torch.compile would look for its globals in the module of the original.
    function.__globals__.pop("__name__", None)
    function.__globals__.setdefault("min", minimum)
    function.__globals__.setdefault("max", maximum)
    return function


def rebinding(others: Mapping[Function, Function]) -> Rebinding:
    """What copies a kernel so that it takes and returns tensors.

    Args:
        others: kernels to replace as well, each with its stand-in.
    """
    return Rebinding({**PRIMITIVES, **others}, _with_builtins)


def surrogate(width: float) -> Function:
    """A stand-in for the GasNet's `if_above`. It has the same value, and the gradient of a smooth
    step, whose slope falls to a quarter at `width` from the threshold. A width of 0 adds none."""

    def if_above(x: Tensor, threshold: Value, then: Value, otherwise: Value) -> Tensor:
        x, then, otherwise = _tensors(x, then, otherwise)
        value = torch.where(x > threshold, then, otherwise)
        if width == 0:
            return value
        step = 0.5 * torch.nn.functional.softsign((x - threshold) / width)
        return value + (step - step.detach()) * (then - otherwise).detach()

    return if_above
