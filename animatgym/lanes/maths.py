"""Elementary functions on float32 lanes, as minimax fits with the errors stated.

None calls the C library, so their results are the same on every processor.
"""

from __future__ import annotations

import math

import numpy as np

from animatgym.lanes.compiler import kernel
from animatgym.lanes.kinds import Lanes
from animatgym.lanes.vector import (
    bitcast,
    cast,
    copysign,
    floor,
    fma,
    maximum,
    minimum,
    rint,
    sqrt,
    where,
)

_LN_2 = 0.6931471805599453
# These two are split into a float32 and the rest, so that a large argument loses no digits.
_LOG2_E = float(np.float32(1 / _LN_2))
_LOG2_E_REST = 1 / _LN_2 - _LOG2_E
_TURN = float(np.float32(1 / math.tau))
_TURN_REST = 1 / math.tau - _TURN


@kernel
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """x, but no less than `low` and no more than `high`. NaN becomes `low`."""
    return minimum(maximum(x, low), high)


@kernel
def tanh(x: Lanes) -> Lanes:
    """The hyperbolic tangent of x, within 1e-6. It is odd, and never outside -1..1."""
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
def two_to_the(whole: Lanes) -> Lanes:
    return bitcast(cast(whole + 127, np.uint32) << 23, np.float32)


@kernel
def exp2(x: Lanes) -> Lanes:
    """2**x, to a relative 3e-7. x is clipped to -120..120, which keeps denormals out."""
    x = clip(x, -120.0, 120.0)
    whole = rint(x)
    scale = two_to_the(whole)
    return fma(exp2m1_near_zero(x - whole), scale, scale)


@kernel
def _finite_log2(x: Lanes) -> Lanes:
    """For x >= 0. It is -127 at 0."""
    # Split x into a power of two and a factor within sqrt(2) of 1.
    shifted = bitcast(cast(x, np.float32), np.uint32) + (0x3F800000 - 0x3F3504F3)
    factor = bitcast((shifted & 0x7FFFFF) + 0x3F3504F3, np.float32)
    s = (factor - 1) / (factor + 1)
    p = fma(fma(0.599087965, s * s, 0.961467438), s * s, 2.885391308)
    return fma(s, p, cast(shifted >> 23, np.float32) - 127)


@kernel
def log2(x: Lanes) -> Lanes:
    """The logarithm to base 2 of x >= 1e-37, within 3e-7 plus rounding. As in NumPy, it is -inf at
    0 and NaN below."""
    x = cast(x, np.float32)
    result = where(x < math.inf, _finite_log2(x), x)
    return where(x < 0, math.nan, where(x == 0, -math.inf, result))


@kernel
def exp(x: Lanes) -> Lanes:
    """e**x, to a relative 3e-7. x is clipped to -83..83, which keeps denormals out."""
    x = clip(cast(x, np.float32), -83.0, 83.0)
    whole = rint(x * _LOG2_E)
    rest = fma(x, _LOG2_E_REST, fma(x, _LOG2_E, -whole))
    scale = two_to_the(whole)
    return fma(exp2m1_near_zero(rest), scale, scale)


@kernel
def log(x: Lanes) -> Lanes:
    """The natural logarithm of x >= 1e-37, within 3e-7 and a relative 2e-7. As in NumPy, it is
    -inf at 0 and NaN below."""
    x = cast(x, np.float32)
    result = where(x < math.inf, _finite_log2(x) * _LN_2, x)
    return where(x > 0, result, where(x == 0, -math.inf, math.nan))


@kernel
def _as_turns(radians: Lanes) -> Lanes:
    """Without the whole turns, which would take up the digits."""
    x = cast(radians, np.float32)
    return fma(x, _TURN_REST, fma(x, _TURN, -rint(x * _TURN)))


@kernel
def sin(x: Lanes) -> Lanes:
    """The sine of x radians, within 1.5e-6 while abs(x) < 1e6."""
    return cos_sin(_as_turns(x))[1]


@kernel
def cos(x: Lanes) -> Lanes:
    """The cosine of x radians, within 1.5e-6 while abs(x) < 1e6."""
    return cos_sin(_as_turns(x))[0]


@kernel
def tan(x: Lanes) -> Lanes:
    """The tangent of x radians, as `sin(x) / cos(x)`."""
    cosine, sine = cos_sin(_as_turns(x))
    return sine / cosine


@kernel
def atan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle of the finite point (x, y), in radians from -pi to pi, within 5e-7."""
    y = cast(y, np.float32)
    x = cast(x, np.float32)
    longer = maximum(abs(x), abs(y))
    slope = where(longer == 0, 0.0, minimum(abs(x), abs(y)) / longer)
    # Above tan(pi / 8), the angle is measured from the diagonal.
    steep = slope > 0.41421356
    t = where(steep, (slope - 1) / (slope + 1), slope)
    tt = t * t
    p = fma(fma(fma(8.05374450e-2, tt, -0.138776856), tt, 0.199777106), tt, -0.333329492)
    angle = fma(p * tt, t, t) + where(steep, math.pi / 4, 0.0)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = where(copysign(1.0, x) < 0, math.pi - angle, angle)
    return copysign(angle, y)


@kernel
def hypot(x: Lanes, y: Lanes) -> Lanes:
    """The distance of the point (x, y) from 0, to a relative 2e-7 between 1e-18 and 1e18."""
    return sqrt(fma(x, x, fma(y, y, 0.0)))


@kernel
def power(x: Lanes, y: Lanes) -> Lanes:
    """x**y, to a relative 3e-7 * (1 + abs(y) + abs(log2(x**y))), and within 2**-120..2**120.

    As in NumPy, a negative x gives NaN unless y is whole.
    """
    x = cast(x, np.float32)
    y = cast(y, np.float32)
    size = exp2(y * _finite_log2(abs(x)))
    size = where((x == 0) & (y != 0), where(y > 0, 0.0, math.inf), size)
    odd = rint(0.5 * y) != 0.5 * y
    of_negative = where(rint(y) == y, where(odd, -size, size), math.nan)
    return where(x >= 0, size, where(x < 0, of_negative, x))


@kernel
def whole_power(x: Lanes, n: int) -> Lanes:
    """x**n for a plain integer n, by multiplying: x**2 is exactly x * x."""
    square = x * 1.0
    result = cast(1, np.float32)
    left = abs(np.int64(n))
    while left:
        if left & 1:
            result *= square
        square *= square
        left >>= 1
    return result if n >= 0 else 1 / result


@kernel
def quotient(a: Lanes, b: Lanes) -> Lanes:
    """a // b for floats, which is exact while abs(a / b) < 1e6."""
    whole = floor(a / b)
    rest = where(whole == 0, a, fma(-whole, b, a))  # b may be infinite
    rounded_up = where(b > 0, rest < 0, rest > 0)
    return whole - rounded_up


@kernel
def remainder(a: Lanes, b: Lanes) -> Lanes:
    """a % b for floats, with the sign of b. It is exactly rounded while abs(a / b) < 1e6."""
    whole = quotient(a, b)
    return where(whole == 0, a + 0.0, fma(-whole, b, a))  # b may be infinite
