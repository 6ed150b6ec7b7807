"""The compiled calls behind one env's `reset`, `look` and `step`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from animatgym.envs.dynamics import Dynamics, episode
from animatgym.lanes import (
    WIDTH,
    Fields,
    Kernel,
    Lanes,
    Params,
    Records,
    aligned,
    cast,
    clip,
    compiled,
    fields,
    kernel,
    lane,
    rows,
)
from animatgym.lanes.compiler import entry_point

#: The rows of an env's `box`.
LOW, HIGH = range(2)

#: Arrays are passed in faster to a function that does not allocate.
for_python = functools.partial(compiled, allocates=False)


@kernel
def next_seed(seed: Lanes) -> Lanes:
    """The seed of the episode that follows when `reset` gets none."""
    return seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@functools.cache
def observer(dynamics: Dynamics, dtype: type) -> Kernel:
    """observe(p, s, elements, observation): lanes across elements, for a state whose lanes are
    all the same. `elements` is padded to whole rows, and `observation` is flat."""
    aim = dynamics.aim
    sense = dynamics.sense

    @kernel
    def observe(p: Params, s: Fields, elements: np.ndarray, observation: np.ndarray) -> None:
        for first in range(0, observation.size, WIDTH):
            value = cast(sense(p, s, aim(p, s, rows(elements)[first // WIDTH])), dtype)
            if first + WIDTH <= observation.size:
                rows(observation)[first // WIDTH] = value
            else:
                for j in range(observation.size - first):
                    observation[first + j] = lane(value, j)

    return observe


class SingleKernels(NamedTuple):
    reset: Kernel
    look: Kernel
    step: Kernel


@functools.cache
def single_kernels(dynamics: Dynamics, dtype: np.dtype) -> SingleKernels:
    """Reset, look and step for one env in all the lanes. `memory` is state, then action."""
    begin, advance = episode(dynamics)
    number: type = dtype.type
    observe = observer(dynamics, number)
    layout = dynamics.state
    words = dynamics.words

    @for_python
    def reset(
        p: Records, memory: np.ndarray, elements: np.ndarray, seed: int, observation: np.ndarray
    ) -> int:
        seeds = cast(seed, np.uint64)
        begin(p[0], fields(memory, layout), seeds)
        observe(p[0], fields(memory, layout), elements, observation.reshape(-1))
        return lane(next_seed(seeds), 0)

    @for_python
    def look(p: Params, memory: np.ndarray, elements: np.ndarray, observation: np.ndarray) -> None:
        observe(p, fields(memory, layout), elements, observation.reshape(-1))

    @for_python
    def step(
        p: Records,
        memory: np.ndarray,
        elements: np.ndarray,
        limit: int,
        box: np.ndarray,
        action: np.ndarray,
        observation: Any,
    ) -> tuple[bool, float, bool, bool, bool]:
        s = fields(memory, layout)
        clipped = rows(memory) + words
        for k, value in enumerate(action.flat):
            if np.isnan(value):
                return False, 0.0, False, False, False
            clipped[k] = clip(cast(value, np.float32), box[LOW, k], box[HIGH, k])
        reward, terminated, truncated, success = advance(p[0], s, clipped, limit)
        observe(p[0], s, elements, observation.reshape(-1))
        return True, lane(reward, 0), lane(terminated, 0), lane(truncated, 0), lane(success, 0)

    return SingleKernels(reset, look, step)


@functools.cache
def resetter(dynamics: Dynamics, params: np.dtype, dtype: np.dtype, axes: int) -> Kernel:
    """`reset`, which gives the next seed, for just these types of `p` and of observation: to work
    out the types of its arguments would take numba as long as a reset does."""
    elements = np.zeros(WIDTH, np.uint32)
    observation = np.zeros((1,) * axes, dtype)
    examples = np.zeros(1, params), aligned(1), elements, np.uint64(0), observation
    return entry_point(single_kernels(dynamics, dtype).reset, *examples)
