"""Many envs at once, on the kernels of one. Env i is lane i % 16 of block i // 16.

`memory` is (blocks, words, 16), and `spare` has room for one block's state and action, or for its
observation and a square. `p` is boxed. `chosen` has a bool for each lane, and says which envs a
call is for: the others stay as they are.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from animatgym.envs.dynamics import Dynamics, episode
from animatgym.envs.single_kernels import HIGH, LOW, for_python, next_seed, observer
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Lanes,
    Records,
    Rows,
    bits,
    cast,
    clip,
    count_true,
    fields,
    kernel,
    lane_numbers,
    rows,
    transpose,
    where,
)

#: The rows of the `flags` that `advance` fills. STEPPED is false for an env that had ended.
TERMINATED, TRUNCATED, SUCCESS, STEPPED, ENDED = FLAGS = range(5)
_ALL = 2**WIDTH - 1


class VectorKernels(NamedTuple):
    #: begin(p, chosen, memory, spare, seeds, count): start episodes, and move their seeds on.
    begin: Kernel
    #: advance(p, chosen, memory, spare, ended, limit, box, actions, rewards, flags) -> how many
    #: envs stepped and how many of these ended; or -1, with nothing changed, if an action is NaN.
    advance: Kernel
    #: observe(p, chosen, memory, spare, elements, observations)
    observe: Kernel


@kernel
def _lanes(bools: np.ndarray, block: int) -> Lanes:
    return rows(bools.view(np.uint8))[block] != 0


@kernel
def _copy(source: Rows, target: Rows, words: int, lanes: Lanes) -> None:
    for word in range(words):
        target[word] = where(lanes, source[word], target[word])


@functools.cache
def _across_elements(dynamics: Dynamics, dtype: type) -> Kernel:
    look = observer(dynamics, dtype)
    layout = dynamics.state
    words = dynamics.words

    @for_python
    def observe(
        p: Records,
        chosen: np.ndarray,
        memory: np.ndarray,
        spare: np.ndarray,
        elements: np.ndarray,
        out: np.ndarray,
    ) -> None:
        flat = out.reshape(len(out), -1)
        for i in range(len(out)):
            if chosen[i]:
                for word in range(words):
                    rows(spare)[word] = memory[i // WIDTH, word, i % WIDTH]
                look(p[0], fields(spare, layout), elements, flat[i])

    return observe


@functools.cache
def _across_envs(dynamics: Dynamics, dtype: type) -> Kernel:
    aim = dynamics.aim
    sense = dynamics.sense
    layout = dynamics.state

    @for_python
    def observe(
        p: Records,
        chosen: np.ndarray,
        memory: np.ndarray,
        spare: np.ndarray,
        elements: np.ndarray,
        out: np.ndarray,
    ) -> None:
        flat = out.reshape(len(out), -1)
        values = spare.view(np.float32)
        size = flat.shape[1]
        sensed = rows(values)
        square = sensed + size
        for block in range(len(memory)):
            s = fields(memory[block], layout)
            wanted = bits(_lanes(chosen, block))
            some = flat[WIDTH * block : WIDTH * (block + 1)]
            wanted &= (1 << len(some)) - 1
            if not wanted:
                continue
            for k in range(size):
                element = cast(elements[k], np.uint32)
                sensed[k] = cast(sense(p[0], s, aim(p[0], s, element)), np.float32)
            if wanted == _ALL and size >= WIDTH:
                for first in range(0, size, WIDTH):
                    first = min(first, size - WIDTH)  # the last square overlaps the one before
                    transpose(sensed + first, square)
                    for j in range(WIDTH):
                        rows(some[j, first:])[0] = cast(square[j], dtype)
            else:
                for k in range(size):
                    for j in range(len(some)):
                        if wanted >> j & 1:
                            some[j, k] = values[k, j]

    return observe


@functools.cache
def _episodes(dynamics: Dynamics) -> tuple[Kernel, Kernel]:
    start, step = episode(dynamics)
    layout = dynamics.state
    words = dynamics.words

    @for_python
    def begin(
        p: Records,
        chosen: np.ndarray,
        memory: np.ndarray,
        spare: np.ndarray,
        seeds: np.ndarray,
        count: int,
    ) -> None:
        for block in range(len(memory)):
            lanes = _lanes(chosen, block)
            seed = rows(seeds)[block]
            if bits(lanes):
                start(p[0], fields(spare, layout), seed)
                rows(seeds)[block] = where(lanes, next_seed(seed), seed)
                # Lanes past the last env restart too, or they would run on for ever.
                lanes |= lane_numbers() + WIDTH * block >= count
                _copy(rows(spare), rows(memory[block]), words, lanes)

    @for_python
    def advance(
        p: Records,
        chosen: np.ndarray,
        memory: np.ndarray,
        spare: np.ndarray,
        ended: np.ndarray,
        limit: int,
        box: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        flags: np.ndarray,
    ) -> tuple[int, int]:
        invalid = False
        for value in actions.flat:
            invalid |= np.isnan(value)
        if invalid:
            return -1, -1
        steps = ends = 0
        for block in range(len(memory)):
            lanes = _lanes(chosen, block)
            state = rows(memory[block])
            if not bits(lanes):
                continue
            staged = spare.view(np.float32)
            action = rows(staged) + words
            for j in range(WIDTH):
                for k in range(box.shape[1]):
                    i = min(WIDTH * block + j, len(actions) - 1)
                    staged[words + k, j] = actions[np.uint64(i), k]
            for k in range(box.shape[1]):
                action[k] = clip(action[k], box[LOW, k], box[HIGH, k])
            shared = bits(lanes) != _ALL  # with envs that were reset with other options
            if shared:
                _copy(state, rows(spare), words, ~lanes)
            s = fields(state, layout)
            reward, terminated, truncated, success = step(p[0], s, action, limit)
            if shared:
                _copy(rows(spare), state, words, ~lanes)

            lanes &= ~_lanes(ended, block) & (lane_numbers() + WIDTH * block < len(actions))
            rows(rewards)[block] = where(lanes, cast(reward, np.float64), rows(rewards)[block])
            over = terminated | truncated
            for row, flag in enumerate((terminated, truncated, success, lanes, over)):
                rows(flags[row].view(np.uint8))[block] |= cast(lanes & flag, np.uint8)
            steps += count_true(lanes)
            ends += count_true(lanes & over)
        return steps, ends

    return begin, advance


def vector_kernels(dynamics: Dynamics, dtype: type, size: int) -> VectorKernels:
    """The kernels for observations of this dtype and size."""
    # To fill the lanes with one env's elements, its state must first be copied into every lane.
    large = size >= max(WIDTH, 2 * dynamics.words)
    observe = (_across_elements if large else _across_envs)(dynamics, dtype)
    return VectorKernels(*_episodes(dynamics), observe)
