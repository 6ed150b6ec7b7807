"""A GasNet variant's kernels on tensors, and the check that they are the compiled ones' equals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from animatgym.controllers.gasnet import VARIANTS, Changes, Variant, cases, equations, tabulate
from animatgym.lanes import Kernel
from animatgym.torch import language
from animatgym.torch.primitives import TensorFunction, rebinding, surrogate

#: How far a result may be from the compiled one.
TOLERANCE = 1e-4
#: Rounding may put a case on either side of a step, so each is also tried with its values changed
#: by up to this share.
NUDGE = 1e-5
NUDGES = 32


class NodeTensors(NamedTuple):
    """The `node` that a modulation gets, for all nodes at once."""

    gain: Tensor
    bias: Tensor
    a0: Tensor
    b0: Tensor
    share: Tensor


class Kernels:
    """A variant's equations on tensors. A copy or a pickle makes them again."""

    def __init__(self, variant: Variant, width: float) -> None:
        self._arguments = variant, width
        on_tensors = rebinding({equations.if_above: surrogate(width)})

        def part(kernel: Kernel) -> TensorFunction:
            if any(kernel in (v.modulation.output, v.course.step) for v in VARIANTS.values()):
                return on_tensors(kernel)
            return language.on_tensors(kernel, {equations.if_above: language.if_above(width)})

        self.sensed = on_tensors(equations.sensed)
        self.output = part(variant.modulation.output)
        self.emitting = on_tensors(equations.emitting)
        self.course = part(variant.course.step)
        self.paired = on_tensors(equations.paired)

    def __reduce__(self) -> tuple[object, ...]:
        return Kernels, self._arguments


def check(variant: Variant, kernels: Kernels) -> None:
    """Raise a ValueError unless the `kernels` of a `variant` give what its compiled ones do on the
    fixed cases, with finite gradients."""

    def output(*columns: Tensor) -> Tensor:
        own = len(NodeTensors._fields)
        total, *gas, previous = columns[own:]
        return kernels.output(NodeTensors(*columns[:own]), total, Changes._make(gas), previous)

    units, values = cases.units(variant)
    _compare(
        f"the modulation of the variant {variant.name}",
        output,
        [*(f"node.{name}" for name in NodeTensors._fields), *cases.COLUMNS],
        np.array([*(units[name] for name in NodeTensors._fields), *values.T]),
        tabulate.outputs(variant.modulation, units, values),
    )
    moments = cases.moments(variant)
    _compare(
        f"the time course of the variant {variant.name}",
        kernels.course,
        ["course", "emitting", "rate"],
        moments,
        tabulate.courses(variant.course, *moments),
    )


@torch.inference_mode(False)
@torch.enable_grad()
def _compare(
    part: str,
    function: TensorFunction,
    names: Sequence[str],
    values: np.ndarray,
    expected: np.ndarray,
) -> None:
    """`values` has a row for each of `names`, and a column for each case."""
    factors = 1 + np.random.default_rng(0).uniform(-NUDGE, NUDGE, (len(values), NUDGES, 1))
    factors[:, 0] = 1
    factors[np.equal(names, "emitting")] = 1
    given = torch.tensor(values[:, None] * factors, dtype=torch.float32, requires_grad=True)
    try:
        results = function(*given.unbind())
        if results.requires_grad:
            results[0].sum().backward()
    except Exception as error:  # a user's kernel can fail in any way
        raise ValueError(
            f"{part} cannot run on tensors ({error}). It may use operators, constant tables and "
            "the elementwise functions of animatgym.lanes, and needs `where` in place of `if`, on "
            "a node's parameters too"
        ) from error

    def first_case(faulty: np.ndarray) -> str:
        pairs = zip(names, values[:, faulty.argmax()], strict=True)
        return ", ".join(f"{name}={value:.6g}" for name, value in pairs)

    found = results.detach().numpy()
    low = np.fmin.reduce(found) - TOLERANCE
    high = np.fmax.reduce(found) + TOLERANCE
    agrees = (low <= expected) & (expected <= high)
    wrong = ~(agrees | np.isclose(found[0], expected, equal_nan=True))
    if wrong.any():
        raise ValueError(
            f"{part} gives {found[0][wrong][0]:.6g} on tensors but {expected[wrong][0]:.6g} when "
            f"compiled, at {first_case(wrong)}. A Network would not act as its policy does"
        )
    if given.grad is not None:
        wrong = ~np.isfinite(given.grad[:, 0].numpy()).all(0)
        if wrong.any():
            raise ValueError(f"{part} has no finite gradient at {first_case(wrong)}")
