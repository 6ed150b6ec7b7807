"""An environment as kernels, and the rules that every way of running them shares."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numba
import numpy as np

from animatgym.lanes import Fields, Kernel, Lanes, Params, Rows, cast, kernel, rows


def state(**layout: str | tuple[str, int]) -> np.dtype:
    """The layout of an env's state. The uint32 field `step` is always there, and counts the steps.

    Args:
        layout: `name="f4"` for a float32, `"i4"` for an int32, `"u4"` for a uint32, or
            `("f4", n)` for an array.
    """
    dtype = np.dtype([("step", "u4"), *layout.items()])
    for name in layout:
        if dtype[name].base not in (np.float32, np.int32, np.uint32):
            raise ValueError(f"the state field {name} must be f4, i4 or u4, not {dtype[name]}")
    return dtype


@numba.njit(inline="always")  # as a kernel shared by all envs, numba would warn of their records
def _element_itself(p: Params, s: Fields, element: Lanes) -> Lanes:
    return element


class Dynamics(NamedTuple):
    """The kernels of an environment. `p` is its record of parameters, and `s` its state."""

    state: np.dtype
    #: start(p, s, seed): fill a zeroed state from uint64 seeds.
    start: Kernel
    #: advance(p, s, action) -> (reward, terminated, success). `s.step` counts this step already.
    #: `action[k]` is element k, clipped to the Box; a Discrete action is `action[0]`.
    advance: Kernel
    #: sense(p, s, element) -> that uint32 element of the flat observation. It changes nothing.
    sense: Kernel
    #: aim(p, s, element) -> what `sense` gets in place of the element: a tuple of up to 8 lanes
    #: that stay the same all episode, which the fused rollout then works out only once.
    aim: Kernel = _element_itself

    @property
    def words(self) -> int:
        """The number of rows that the state takes."""
        return self.state.itemsize // 4

    def row(self, name: str) -> int:
        """The row of the state at which the field `name` starts."""
        assert self.state.fields
        _, offset, *_ = self.state.fields[name]
        return offset // 4


class Episode(NamedTuple):
    #: begin(p, s, seed)
    begin: Kernel
    #: step(p, s, action, limit) -> (float32 reward, terminated, truncated, success)
    step: Kernel


@functools.cache
def episode(dynamics: Dynamics) -> Episode:
    """`start` and `advance`, with the counting of steps around them."""
    start = dynamics.start
    advance = dynamics.advance
    words = dynamics.words

    @kernel
    def begin(p: Params, s: Fields, seed: Lanes) -> None:
        for word in range(words):
            rows(s)[word] = 0
        start(p, s, seed)

    @kernel
    def step(p: Params, s: Fields, action: Rows, limit: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
        s.step += 1
        reward, terminated, success = advance(p, s, action)
        terminated = cast(terminated, np.bool_)
        success = cast(success, np.bool_)
        return cast(reward, np.float32), terminated, s.step >= cast(limit, np.uint32), success

    return Episode(begin, step)
