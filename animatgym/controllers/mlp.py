"""A multilayer perceptron: the control with no memory."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from animatgym import checks
from animatgym.controllers.base import HasSpaces
from animatgym.controllers.flat import FlatEncoding, flat_brain
from animatgym.lanes import Params, Rows, cast, fma, kernel, tanh

MAX_LAYERS, MAX_UNITS, MAX_WEIGHTS = 32, 10_000, 2_000_000


@kernel
def _layer(genes: Any, first: int, x: Rows, inputs: int, y: Rows, units: int, gain: float) -> None:
    """y = gain (b + W x). Four units are summed side by side, so that none waits for the last."""
    for i in range(0, units, 4):
        i1, i2, i3 = min(i + 1, units - 1), min(i + 2, units - 1), min(i + 3, units - 1)
        a = cast(genes[np.uint64(first + i)], np.float32)
        b = cast(genes[np.uint64(first + i1)], np.float32)
        c = cast(genes[np.uint64(first + i2)], np.float32)
        d = cast(genes[np.uint64(first + i3)], np.float32)
        for k in range(inputs):
            row = first + (k + 1) * units
            a = fma(genes[np.uint64(row + i)], x[k], a)
            b = fma(genes[np.uint64(row + i1)], x[k], b)
            c = fma(genes[np.uint64(row + i2)], x[k], c)
            d = fma(genes[np.uint64(row + i3)], x[k], d)
        y[i], y[i1], y[i2], y[i3] = gain * a, gain * b, gain * c, gain * d


@kernel
def update(p: Params, net: Any, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    """The memory only has room for the hidden units, which each step overwrites."""
    x, free, first = inputs, memory, 0
    for layer in range(p.layers):
        width, units = p.widths[layer], p.widths[layer + 1]
        hidden = layer < p.layers - 1
        y = free if hidden else outputs
        _layer(net[0], first, x, width, y, units, p.gains[layer])
        if hidden:
            for i in range(units):
                y[i] = tanh(y[i])
        x, free = y, free + units
        first += (width + 1) * units


class MLP(FlatEncoding):
    """Layers of tanh units, and then linear outputs. It has no memory.

    The genome holds each layer in turn, as an array (1 + inputs, units) whose first row is the
    biases. A weight is its gene times `weight_range / sqrt(1 + inputs)`.

    Args:
        env: only its two spaces are read.
        hidden: the number of units in each hidden layer. With `()` the policy is linear.
        weight_range: the scale of the weights.
        mutation_rate, mutation_width: each gene's chance of a Gaussian step, and its deviation.
    """

    name = "mlp"
    brain = flat_brain(update)
    genome_in_each_lane = True

    def __init__(
        self,
        env: HasSpaces,
        *,
        hidden: Iterable[int] | int = (16,),
        weight_range: float = 4.0,
        mutation_rate: float = 0.1,
        mutation_width: float = 0.3,
    ) -> None:
        layers = hidden if isinstance(hidden, Iterable) else [hidden]
        hidden = [checks.whole("a layer in hidden", units, 1, MAX_UNITS) for units in layers]
        checks.whole("the number of hidden layers", len(hidden), 0, MAX_LAYERS - 1)
        weight_range = checks.real("weight_range", weight_range, 1e-6, 1e3)
        super().__init__(
            env,
            hidden=hidden,
            weight_range=weight_range,
            mutation_rate=mutation_rate,
            mutation_width=mutation_width,
        )
        widths = np.array([self.observations.size, *hidden, self.actions.size])
        size = int((widths[:-1] + 1) @ widths[1:])
        if size > MAX_WEIGHTS:
            raise ValueError(
                f"layers of {widths.tolist()} nodes need {size:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}: choose smaller hidden layers"
            )
        # Padded, so that every MLP has the same compiled code.
        widths = np.pad(widths, (0, MAX_LAYERS + 1 - len(widths)))
        self.configure(
            size=size,
            nodes=sum(hidden) + self.actions.size,
            memory=sum(hidden),
            layers=len(hidden) + 1,
            widths=widths,
            gains=(weight_range / np.sqrt(1 + widths)).astype(np.float32),
        )
