"""A controller's values by name, on their way out and in."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from animatgym.controllers.lesions import listed


def columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """`name_0`, `name_1` and so on, along the last axis of `values`."""
    return {f"{name}_{i}": column for i, column in enumerate(np.moveaxis(values, -1, 0))}


def checked_state(state: object, names: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
    """The values as float32, and the number of episodes, which is 0 if each is one number."""
    if not isinstance(state, Mapping):
        raise ValueError(f"a state is a dict, as `get_state` gives, not a {type(state).__name__}")
    values = {}
    for name, given in state.items():
        if name not in names:
            raise ValueError(f"{name!r} is no part of the state: choose from {listed(names)}")
        value = np.asarray(given)
        if value.dtype.kind not in "biuf" or value.ndim > 1 or value.size == 0:
            raise ValueError(f"{name} must be one number, or a number for each episode")
        if not (np.abs(value.astype(float)) <= np.finfo(np.float32).max).all():
            raise ValueError(f"{name} must be finite")
        values[name] = value.astype(np.float32)
    counts = {len(value) for value in values.values() if value.ndim}
    if len(counts) > 1:
        raise ValueError(f"the state's values are for {listed(sorted(counts))} episodes at once")
    return values, max(counts, default=0)
