"""What some code gives on fixed inputs, as a few numbers that a file can keep."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def weighed(numbers: ArrayLike) -> float:
    """One number that follows the size, the sign and the place of each of these."""
    values = np.clip(np.nan_to_num(np.ravel(numbers).astype(float)), -1e30, 1e30)
    return float((2 * abs(values) + values) @ (2 + np.cos(np.arange(len(values)))))


def close(a: Any, b: Any) -> bool:
    """Whether two summaries are the same, but for another processor's rounding."""
    if isinstance(a, str) or isinstance(b, str) or a is None or b is None:
        return bool(a == b)
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-9)
