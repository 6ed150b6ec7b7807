"""Elementary functions on float32 lanes, as minimax fits with the errors stated."""

from __future__ import annotations

import numpy as np

from animatgym.lanes.compiler import kernel
from animatgym.lanes.vector import Lanes, bitcast, cast, copysign, fma, maximum, minimum, rint


@kernel
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(x, low), high)


@kernel
def tanh(x: Lanes) -> Lanes:
    """Within 1e-6, odd, and never outside -1..1."""
    x = clip(x, -7.5, 7.5)
    xx = x * x
    p = fma(fma(fma(1.12229228e-5, xx, 2.9320176e-3), xx, 0.129079781), xx, 0.99999982)
    q = fma(fma(fma(2.39355603e-7, xx, 2.35981728e-4), xx, 2.37378253e-2), xx, 0.462411686)
    return x * p / fma(q, xx, 1.0)


@kernel
def _sin_quarter(x: Lanes) -> Lanes:
    xx = x * x
    p = fma(fma(39.53664074, xx, -76.54977418), xx, 81.60100374)
    return x * fma(fma(p, xx, -41.34165503), xx, 6.28318516)


@kernel
def cos_sin(turns: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of an angle in whole turns, within 1e-6."""
    x = turns - rint(turns)
    size = abs(x)
    return _sin_quarter(0.25 - size), _sin_quarter(copysign(minimum(size, 0.5 - size), x))


@kernel
def exp2m1_near_zero(x: Lanes) -> Lanes:
    """2**x - 1 for x in -0.5..0.5, within 2e-7, and exact at 0."""
    p = fma(fma(1.34072626e-3, x, 9.6718803e-3), x, 5.55030835e-2)
    return x * fma(fma(p, x, 0.240222345), x, 0.693147215)


@kernel
def exp2(x: Lanes) -> Lanes:
    """2**x, to a relative 3e-7. x is clipped to -120..120, which keeps denormals out."""
    x = clip(x, -120.0, 120.0)
    whole = rint(x)
    power = bitcast(cast(whole + 127, np.uint32) << 23, np.float32)
    return fma(exp2m1_near_zero(x - whole), power, power)


@kernel
def log2(x: Lanes) -> Lanes:
    """The logarithm to base 2 of x >= 0, within 3e-7 plus rounding. It is -127 at 0."""
    # Split x into a power of two and a factor within sqrt(2) of 1.
    shifted = bitcast(x, np.uint32) + (0x3F800000 - 0x3F3504F3)
    factor = bitcast((shifted & 0x7FFFFF) + 0x3F3504F3, np.float32)
    s = (factor - 1) / (factor + 1)
    p = fma(fma(0.599087965, s * s, 0.961467438), s * s, 2.885391308)
    return fma(s, p, cast(shifted >> 23, np.float32) - 127)
