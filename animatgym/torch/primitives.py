"""PyTorch's stand-ins for the primitives of `animatgym.lanes`, so that kernels run on tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from animatgym import lanes
from animatgym.lanes.rebinding import Rebinding

Value: TypeAlias = Tensor | float
_Operation = Callable[..., Any]


def _tensors(*values: Value) -> list[Tensor]:
    """Plain numbers join the tensors beside them, in their dtype and on their device."""
    like = next((x for x in values if isinstance(x, Tensor) and x.is_floating_point()), None)
    if like is None:
        return [torch.as_tensor(x) for x in values]
    return [x if isinstance(x, Tensor) else like.new_full((), x) for x in values]


def _on_numbers_too(function: _Operation) -> _Operation:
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


def exp(x: Tensor) -> Tensor:
    return torch.exp(x.clamp(-83, 83))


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


#: Each stand-in, with every spelling of it that works on lanes.
_SPELLINGS: dict[_Operation, list[object]] = {
    cast: [lanes.cast],
    clip: [lanes.clip, np.clip],
    fma: [lanes.fma],
    maximum: [lanes.maximum, max, np.maximum],
    minimum: [lanes.minimum, min, np.minimum],
    torch.where: [lanes.where, np.where],
    _on_numbers_too(cos_sin): [lanes.cos_sin],
    _on_numbers_too(exp): [lanes.exp, math.exp, np.exp],
    _on_numbers_too(exp2): [lanes.exp2, math.exp2, np.exp2],
    _on_numbers_too(log2): [lanes.log2, math.log2, np.log2],
    _on_numbers_too(torch.abs): [math.fabs, np.abs, np.fabs],
    _on_numbers_too(torch.atan2): [lanes.atan2, math.atan2, np.arctan2],
    _on_numbers_too(torch.ceil): [math.ceil, np.ceil],
    _on_numbers_too(torch.copysign): [lanes.copysign, math.copysign, np.copysign],
    _on_numbers_too(torch.cos): [lanes.cos, math.cos, np.cos],
    _on_numbers_too(torch.floor): [lanes.floor, math.floor, np.floor],
    _on_numbers_too(torch.hypot): [lanes.hypot, math.hypot, np.hypot],
    _on_numbers_too(torch.log): [lanes.log, math.log, np.log],
    _on_numbers_too(torch.pow): [math.pow, np.power],
    _on_numbers_too(torch.round): [lanes.rint, round, np.rint],
    _on_numbers_too(torch.sin): [lanes.sin, math.sin, np.sin],
    _on_numbers_too(torch.sqrt): [lanes.sqrt, math.sqrt, np.sqrt],
    _on_numbers_too(torch.tanh): [lanes.tanh, math.tanh, np.tanh],
}
PRIMITIVES = {old: new for new, spellings in _SPELLINGS.items() for old in spellings}


def _without_module(function: FunctionType) -> FunctionType:
    """Or torch.compile would look for its globals in the module of the original."""
    function.__globals__.pop("__name__", None)
    return function


def rebinding(others: Mapping[object, _Operation]) -> Rebinding:
    """What copies a kernel so that it takes and returns tensors.

    Args:
        others: kernels to replace as well, each with its stand-in.
    """
    return Rebinding({**PRIMITIVES, **others}, _without_module)


def surrogate(width: float) -> _Operation:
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
