"""Kernels as plain Python, in which breakpoints and `print` work."""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import Callable
from types import FunctionType

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.lanes import faults
from animatgym.lanes.faults import KernelError, Place
from animatgym.lanes.kinds import Kernel
from animatgym.lanes.plain import OPERATIONS, width_of
from animatgym.lanes.plain_memory import seen_by_kernel
from animatgym.lanes.rebinding import Rebinding


class _Plain(Rebinding):
    def substitute(self, value: object) -> object:
        return seen_by_kernel(value)


def _or_on_lanes(function: Callable[..., object]) -> Callable[..., object]:
    def either(*operands: object, **keywords: object) -> object:
        if width_of(operands):
            return OPERATIONS[function](*operands)
        return seen_by_kernel(function(*operands, **keywords))

    return either


@functools.cache
def _rebinding() -> Rebinding:
    replacements: dict[object, object] = {
        function: _or_on_lanes(function) for function in OPERATIONS
    }
    # Python's numbers give Python's bools, which can be added and subtracted as numba's can.
    replacements[np.int64] = int
    replacements[np.float64] = float
    replacements[trailing_zeros] = lambda x: (int(x) & -int(x)).bit_length() - 1
    return _Plain(replacements)


def in_python(kernel: Kernel) -> Kernel:
    """A kernel, with all that it calls, as plain Python.

    Args:
        kernel: what `kernel` or `compiled` made.
    """
    function = _rebinding()(kernel)

    def run(*arguments: object, **keywords: object) -> object:
        named = {name: seen_by_kernel(value) for name, value in keywords.items()}
        try:
            with np.errstate(all="ignore"):  # hashes overflow, and lanes that have ended run on
                return function(*map(seen_by_kernel, arguments), **named)
        except (TypeError, ValueError) as error:
            if better := _wrong_count(error):
                raise better from None
            raise

    return run


def _wrong_count(error: Exception) -> KernelError | None:
    """Python blames the library's line that unpacks a result, and not the kernel that gave it."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    place = Place(frame.f_code.co_filename, line)
    called = re.search(r" = (\w+)\(", place.source)
    callee = frame.f_locals.get(called[1]) if called else None
    if not (place.in_library and "unpack" in str(error) and isinstance(callee, FunctionType)):
        return None
    amount = "too many" if "too many" in str(error) else "too few"
    return faults.wrong_result(callee.__code__, f"{amount} values", place)
