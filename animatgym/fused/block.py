"""The env's part of the loop, for one block of lanes. `at` is the block's `PROGRESS`."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.controllers.spaces import scaled
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.fused.stage import NOBODY, Blocks, LaneBlock, Observer, Rules
from animatgym.lanes import (
    Kernel,
    Params,
    Records,
    Rows,
    bitcast,
    bits,
    cast,
    count_true,
    fields,
    kernel,
    lane,
    lane_numbers,
    mask,
    rows,
    slots,
    where,
)
from animatgym.lanes.stacks import each_at


class BlockKernels(NamedTuple):
    block_at: Kernel
    restart: Kernel
    look: Kernel
    move: Kernel


@kernel
def _measure(state: Rows, j: int, measured: np.ndarray, values: np.ndarray) -> None:
    """Some fields of lane j as float64, whichever of the `KINDS` they are."""
    for m in range(len(measured)):
        word = state[measured[m, 0]]
        kind = measured[m, 1]
        if kind == 0:
            values[m] = lane(bitcast(word, np.float32), j)
        elif kind == 1:
            values[m] = lane(bitcast(word, np.int32), j)
        else:
            values[m] = lane(word, j)


@functools.cache
def block_kernels(dynamics: Dynamics, observer: Observer) -> BlockKernels:
    step = episode(dynamics).step
    layout = dynamics.state
    words = dynamics.words
    aim = dynamics.aim
    sense = dynamics.sense
    before, after = observer
    watched = observer is not NOBODY

    @kernel
    def block_at(blocks: Blocks, b: int) -> LaneBlock:
        own = each_at(blocks, b)
        return LaneBlock(
            own.reads,
            own.items,
            own.seeds,
            rows(own.totals),
            rows(own.taken),
            fields(own.fresh, layout),
            fields(own.state, layout),
            rows(own.rays),
            rows(own.inputs),
            rows(own.memory),
            rows(own.outputs),
        )

    @kernel
    def restart(p: Params, at: Params, block: LaneBlock, idle: int, elements: np.ndarray) -> None:
        """Put the idle lanes into their fresh state, with empty memories."""
        new = mask(idle)
        s = block.state
        for word in range(words):
            rows(s)[word] = where(new, rows(block.fresh)[word], rows(s)[word])
        for row in range(at.height):
            block.memory[row] = where(new, 0.0, block.memory[row])
        block.totals[0] = where(new, 0.0, block.totals[0])
        block.taken[0] = where(new, 0, block.taken[0])
        rays = slots(block.rays, aim(p, s, lane_numbers()))
        for k in range(at.sensors):
            rays[k] = aim(p, s, cast(elements[block.reads[k]], np.uint32))
        at.filled = at.running
        at.steps = 0

    @kernel
    def look(p: Params, at: Params, block: LaneBlock, scaling: Records) -> None:
        s = block.state
        rays = slots(block.rays, aim(p, s, lane_numbers()))
        for k in range(at.sensors):
            value = cast(sense(p, s, rays[k]), np.float32)
            block.inputs[k] = scaled(value, scaling[np.uint64(block.reads[k])])

    @kernel
    def move(p: Params, at: Params, block: LaneBlock, rules: Rules) -> bool:
        """One step of the env. Returns whether some lane has reached the limit, past which not
        even an idle one may run, since the env's arrays may rely on it."""
        running = at.running
        before(rules.notes, block, at.steps)
        reward, terminated, truncated, success = step(p, block.state, block.outputs, rules.limit)
        block.totals[0] += cast(where(mask(running), reward, 0.0), np.float64)
        block.taken[0] += cast(mask(running), np.uint32)
        ended = running & bits(terminated | truncated)
        running ^= ended
        at.running = running
        at.succeeded |= ended & bits(success)
        if watched:
            count = count_true(mask(at.filled))
            after(rules.notes, at.steps, reward, success, block.items[0], count, running)
            at.steps += 1
        while len(rules.measured) and ended:
            j = trailing_zeros(ended)
            _measure(rows(block.state), j, rules.measured, rules.measures[block.items[j]])
            ended &= ended - 1
        return bits(truncated) != 0

    return BlockKernels(block_at, restart, look, move)
