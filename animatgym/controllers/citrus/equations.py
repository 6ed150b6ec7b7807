"""What a node does with its two sums, in all three forms. With s the logistic function:

    dy/dt = g (I - y)        (1)
    z = a s(y + c) + b       (4)
    g = ag s(Ig + cg) + bg   (5)

Eqs. (2) and (3) are the sums I and Ig, in dense.py and sparse.py. These kernels touch no memory,
so `animatgym.torch` runs them on tensors too.
"""

from __future__ import annotations

import math

from animatgym.lanes import Lanes, clip, fma, kernel, rint, where
from animatgym.lanes.maths import exp2m1_near_zero, two_to_the

#: s(x) is 0 below this, as it rounds to 1 near the opposite. So a gate can shut completely.
SHUT = -16.0
#: Smaller values count as 0, so that no product of three is a slow denormal.
TINY = 1e-12


@kernel
def next_state(y: Lanes, drive: Lanes, share: Lanes) -> Lanes:
    """Eq. (1): y closes a share of its gap to I."""
    return flush(lerp(y, drive, share))


@kernel
def share_of_gap(g: Lanes, dt: float) -> Lanes:
    """1 - exp(-g dt), with which a step solves Eq. (1) exactly while I and g stay as they are."""
    return share_lost(g * -dt)


@kernel
def share_lost(exponent: Lanes) -> Lanes:
    """1 - exp(exponent): what a decay takes away."""
    return -expm1(exponent)


@kernel
def activation(y: Lanes, c: Lanes) -> Lanes:
    """s(y + c), which is also the z of a CTRNN."""
    return logistic(y + c)


@kernel
def output(s: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Eq. (4): z, from the activation."""
    return flush(fma(s, a, b))


@kernel
def rate(gate: Lanes, ag: Lanes, bg: Lanes, cg: Lanes) -> Lanes:
    """Eq. (5): g, from Ig."""
    return fma(logistic(gate + cg), ag, bg)


@kernel
def motor(s: Lanes) -> Lanes:
    """A motor's output in -1..1, from its activation."""
    return fma(s, 2.0, -1.0)


@kernel
def logistic(x: Lanes) -> Lanes:
    """Eq. (6): s."""
    return where(x > SHUT, sigmoid(x), 0.0)


@kernel
def sigmoid(x: Lanes) -> Lanes:
    """1 / (1 + exp(-x))"""
    return 1 / (2 + expm1(-x))


@kernel
def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1, which is exact at 0 and keeps its precision near it."""
    x = clip(x * math.log2(math.e), -30.0, 30.0)
    whole = rint(x)
    power = two_to_the(whole)
    return fma(exp2m1_near_zero(x - whole), power, power - 1)


@kernel
def lerp(start: Lanes, end: Lanes, share: Lanes) -> Lanes:
    """A share of the way from start to end."""
    return fma(share, end - start, start)


@kernel
def flush(x: Lanes) -> Lanes:
    return where(abs(x) > TINY, x, 0.0)
