"""The equations of a GasNet (Husbands et al. 2010), as kernels of one node's values.

One step, for all nodes together, from the last step's outputs O and time courses T:

1. The concentration of a gas at node i is the sum of `spread[i, j] * T[j]` over the nodes j that
   emit it. `spread` comes from `variant.cloud`, once for each genome (Eq. 2).
2. Each of `variant.gases` adds its concentration, times node i's effect for that gas, to the field
   of `Changes` that it names. That is alpha C1 - beta C2 of Eq. 4, or gamma (C1 - C2) of Eq. 5.
3. `total` is the sum of `weights[i, j] * O[j]`, plus `sensitivity * sensed(input, threshold)`.
4. The new O is `variant.modulation.output(node, total, gas, previous)` (Eqs. 1, 4 and 5).
5. `emitting` compares the new O with OUTPUT_THRESHOLD, or a concentration of line 1 with
   GAS_THRESHOLD. The new T is `variant.course.step(course, emitting, rate)` (Eq. 3).
6. An action is a motor's O, or `paired` of two.

network.py works out the sums. Every threshold goes through `if_above`, so that a copy of these
kernels for gradients has only that one to replace.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from animatgym.lanes import (
    Lanes,
    Operand,
    Params,
    clip,
    copysign,
    exp2,
    fma,
    kernel,
    log2,
    tanh,
    where,
)

MAX_GAIN = 4.0
OUTPUT_THRESHOLD = 0.5
#: The margin keeps a concentration of exactly 0.1 below, however float32 rounds.
GAS_THRESHOLD = 0.1 + 1e-6
#: e^(-2d/r) is 2^(DECAY d/r).
DECAY = -2 * math.log2(math.e)


class Changes(NamedTuple):
    """What the gases at a node add to each of its parameters: `gain`, `bias`, `a0` and `b0`."""

    gain: Lanes
    bias: Lanes
    a: Lanes
    b: Lanes


@kernel
def if_above(x: Lanes, threshold: Operand, then: Operand, otherwise: Operand) -> Lanes:
    """`then` where `x` is above the `threshold`, and `otherwise` elsewhere.

    Unlike `where`, it has a surrogate gradient in `animatgym.torch`.
    """
    return where(x > threshold, then, otherwise)


@kernel
def sensed(value: Lanes, threshold: float) -> Lanes:
    """I of Eq. 1, before the sensitivity."""
    return if_above(abs(value), threshold, value, 0.0)


@kernel
def gain_output(node: Params, total: Lanes, gas: Changes, previous: Lanes) -> Lanes:
    """O of the basic GasNet, in which gas changes the gain k."""
    k = clip(node.gain + gas.gain, -MAX_GAIN, MAX_GAIN)  # Eq. 4: k0 + alpha C1 - beta C2
    return tanh(fma(total, k, node.bias))  # Eq. 1: tanh(k (sum of w O + I) + b)


@kernel
def decay(x: Lanes) -> Lanes:
    """The share of a cloud's peak at x = DECAY d/r, for d < r."""
    return exp2(x)  # Eq. 2: e^(-2d/r)


@kernel
def emitting(signal: Lanes, threshold: float) -> Lanes:
    """1 while a node emits, and else 0."""
    return if_above(signal, threshold, 1.0, 0.0)


@kernel
def ramp(course: Lanes, emitting: Lanes, rate: float) -> Lanes:
    """The next T, where `rate` is 1/s."""
    direction = 2 * emitting - 1
    return clip(course + direction * rate, 0.0, 1.0)  # Eq. 3: T + 1/s or T - 1/s, within 0..1


@kernel
def bias_output(node: Params, total: Lanes, gas: Changes, previous: Lanes) -> Lanes:
    """O of `AddMod`, in which gas changes the bias."""
    b = node.bias + gas.bias
    return tanh(fma(total, node.gain, b))  # Eq. 5: tanh(k0 (sum of w O + I) + b + gamma (C1 - C2))


@kernel
def power_output(node: Params, total: Lanes, gas: Changes, previous: Lanes) -> Lanes:
    """O of `power`, in which gas changes the exponents a and b."""
    s = clip((total + node.bias) * node.share, -1.0, 1.0)
    a = exp2(clip(node.a0 + gas.a, -1.0, 1.0) * math.log2(10))  # 10^(a0 + C1)
    b = exp2(clip(node.b0 + gas.b, -1.0, 1.0) * math.log2(10))  # 10^(b0 - C2)
    log_s = log2(abs(s))
    size = 0.5 * (exp2(log_s * a) + exp2(log_s * b))  # section 5.2: (S^a + S^b) / 2
    return where(abs(s) > 1e-30, copysign(size, s), 0.0)


@kernel
def paired(forward: Lanes, back: Lanes) -> Lanes:
    """The action of two motors, each of which is on while its O is above 0."""
    return if_above(forward, 0.0, 1.0, 0.0) - if_above(back, 0.0, 1.0, 0.0)
