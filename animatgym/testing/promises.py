"""What all the checks share."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.lanes import WIDTH

#: More than one row of lanes, and not a whole number of them.
COUNT = WIDTH + 3


def _through_pickle(original: object) -> Any:
    """Classes are passed round the pickle, so that they may be defined anywhere."""
    stream = io.BytesIO()
    classes = {}

    class Writer(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, type):
                return None
            classes[id(value)] = value
            return id(value)

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    Writer(stream).dump(original)
    return Reader(io.BytesIO(stream.getvalue())).load()


COPIES: dict[str, Callable[[Any], Any]] = {
    "a deep copy": copy.deepcopy,
    "a pickle": _through_pickle,
}


def require(condition: object, promise: str) -> None:
    """Raise an AssertionError that names the `promise`, unless the `condition` holds."""
    if not condition:
        raise AssertionError(f"broken promise: {promise}")


def require_equal(a: Any, b: Any, promise: str) -> None:
    """As `require`: the nested dicts, sequences and arrays `a` and `b` must agree in their shapes,
    dtypes and bits."""
    if isinstance(a, dict):
        require(isinstance(b, dict) and a.keys() == b.keys(), f"{promise}: {a} is not {b}")
        for name in a:
            require_equal(a[name], b[name], f"{promise}, at [{name!r}]")
    elif isinstance(a, tuple | list) or getattr(a, "dtype", None) == np.dtype(object):
        require(len(a) == len(b), f"{promise}: the lengths are {len(a)} and {len(b)}")
        for i, (x, y) in enumerate(zip(a, b, strict=True)):
            require_equal(x, y, f"{promise}, at [{i}]")
    elif a is not b:
        x = np.asarray(a)
        y = np.asarray(b)
        if (x.shape, x.dtype, x.tobytes()) != (y.shape, y.dtype, y.tobytes()):
            require(False, f"{promise}: {a!r} is not {b!r}")


def samples(space: gym.Space, count: int) -> list[Any]:
    space = copy.deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(count)]
