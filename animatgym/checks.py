"""Checks on options, each of which raises a ValueError that names the option."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

T = TypeVar("T")


def whole(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an int in low..high."""
    if type(value) is int and low <= value <= high:
        return value
    integral = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    integral |= isinstance(value, float) and value.is_integer() and abs(value) <= 2**53  # as 1e6
    if not (integral and low <= value <= high):
        raise ValueError(f"{name} must be a whole number in {low:,}..{high:,}, not {value!r}")
    return int(value)


def real(name: str, value: Any, low: float, high: float) -> float:
    """`value` as a float in low..high."""
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and low <= value <= high):
        raise ValueError(f"{name} must be a number in {low:g}..{high:g}, not {value!r}")
    return float(value)


def exactly(name: str, value: T, choices: Collection[object]) -> T:
    """`value`, if it is among the choices."""
    if value not in list(choices):
        listed = ", ".join(map(str, choices)) or "nothing: there are none"
        raise ValueError(f"unknown {name} {value!r}: choose from {listed}")
    return value


def spelt(value: object, choices: Collection[object]) -> Any:
    """The one choice that differs from `value` at most in its letter case; or else `value`."""
    if not isinstance(value, str) or value in list(choices):
        return value
    alike = [c for c in choices if isinstance(c, str) and c.casefold() == value.casefold()]
    return alike[0] if len(alike) == 1 else value


def one_of(name: str, value: object, choices: Collection[object]) -> Any:
    """The choice that `value` names, in any letter case."""
    return exactly(name, spelt(value, choices), choices)


def call(function: Callable[..., T], /, *arguments: object, **options: object) -> T:
    """`function(*arguments, **options)`, for options that a user typed."""
    parameters = list(inspect.signature(function).parameters.values())[len(arguments) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for option in options:
            exactly("option", option, [parameter.name for parameter in parameters])
    return function(*arguments, **options)


def defaults(kind: Callable[..., object], skipped: type = object) -> dict[str, Any]:
    """The default of each argument of a function, or of the constructors of a class."""
    functions = [kind]
    if isinstance(kind, type):
        bases = [base for base in kind.__mro__[::-1] if base not in (object, skipped)]
        functions = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
    parameters = (p for f in functions for p in inspect.signature(f).parameters.values())
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def mask(mask: ArrayLike, count: int) -> np.ndarray:
    """The `mask` of a `reset`, as so many bools."""
    if np.size(mask) != count:
        raise ValueError(f"the mask must have shape ({count},), not {np.shape(mask)}")
    return np.ravel(mask).astype(bool)
