"""The one compiled loop.

A lane is a trial, and only the elements of the observation that the network reads are sensed. A
step is one long chain of operations, so two blocks of lanes take turns, and the processor overlaps
them. Lanes whose trials have ended run on, and are ignored, until they are given the next trials.
"""

from __future__ import annotations

import functools

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.controllers.contract import SAME_INPUTS
from animatgym.controllers.kernels import NetKernels
from animatgym.controllers.spaces import scaled, to_action
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.fused.stage import NOBODY, Blocks, LaneBlock, Observer, Stage, Work
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Params,
    Records,
    Rows,
    at_width,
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
from animatgym.lanes.memory import claim
from animatgym.lanes.stacks import as_it_is, each_at, in_lanes, into_lane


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


@kernel
def _collect(at: Params, block: LaneBlock, work: Work) -> None:
    """Write out the results of the trials that have ended."""
    ended = at.filled & ~at.running
    while ended:
        j = trailing_zeros(ended)
        item = np.uint64(block.items[j])
        work.returns[item] = lane(block.totals[0], j)
        work.successes[item] = at.succeeded >> j & 1
        work.steps[item] = lane(block.taken[0], j)
        ended &= ended - 1
    at.filled = at.running
    at.succeeded = 0


@kernel
def _find_work(at: Params, work: Work) -> bool:
    """Give an empty block the next items that share one `p`. False if none is left."""
    if at.next == at.end:
        jobs_in_stretch = (work.stretch + work.job - 1) // work.job
        job = claim(work.claimed)
        first = job // jobs_in_stretch * work.stretch
        if first >= len(work.returns):
            return False
        at.next = first + job % jobs_in_stretch * work.job
        at.end = min(at.next + work.job, first + work.stretch)
    at.stop = at.end
    if len(work.ends) > 1:
        trial = at.next % len(work.seeds)
        group = int(np.int64(at.group))
        if group and trial < work.ends[group - 1]:
            group = 0
        while work.ends[group] <= trial:
            group += 1
        at.group = group
        at.stop = min(at.end, at.next - trial + work.ends[group])
    return True


@kernel
def _same_wiring(earlier: int, at: Params, reads: np.ndarray) -> int:
    """A checksum of what the genomes in one block must share. `earlier` is the last one, or -1."""
    checksum = at.height
    for k in range(at.sensors):
        checksum = (checksum * 1_000_003 + reads[k] + 1) & 0xFFFFFFFFFF
    if earlier >= 0 and checksum != earlier:
        raise ValueError(SAME_INPUTS)
    return checksum


@functools.cache
def trials(
    dynamics: Dynamics,
    brain: NetKernels,
    width: int = WIDTH,
    mixed: bool = False,
    observer: Observer = NOBODY,
) -> Kernel:
    """play(stage, work): run jobs until none is left. If `mixed`, each lane has its own genome."""
    begin, step = episode(dynamics)
    layout = dynamics.state
    words = dynamics.words
    aim = dynamics.aim
    sense = dynamics.sense
    decode = brain.decode
    update = brain.update
    before, after = observer
    watched = observer is not NOBODY
    net_of = in_lanes if mixed else as_it_is
    every_lane = 2**width - 1
    # A refill costs about as much as two steps, so it waits until a quarter of the lanes are idle.
    refill_at = 0 if watched else 3 * width // 4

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
    def move(p: Params, at: Params, block: LaneBlock, work: Work) -> bool:
        """One step of the env. Returns whether the block is due for a refill."""
        running = at.running
        before(work.notes, block, at.steps)
        reward, terminated, truncated, success = step(p, block.state, block.outputs, work.limit)
        block.totals[0] += cast(where(mask(running), reward, 0.0), np.float64)
        block.taken[0] += cast(mask(running), np.uint32)
        ended = running & bits(terminated | truncated)
        running ^= ended
        at.running = running
        at.succeeded |= ended & bits(success)
        if watched:
            count = count_true(mask(at.filled))
            after(work.notes, at.steps, reward, success, block.items[0], count, running)
            at.steps += 1
        while len(work.measured) and ended:
            j = trailing_zeros(ended)
            _measure(rows(block.state), j, work.measured, work.measures[block.items[j]])
            ended &= ended - 1
        fewest = refill_at if at.next < at.stop else 0
        # Not even an idle lane may run past the limit, which an env's arrays may rely on.
        return (count_true(mask(running)) <= fewest) | (bits(truncated) != 0)

    @kernel
    def play(stage: Stage, work: Work) -> None:
        progress = stage.progress
        controller = stage.controller[0]
        count = len(work.seeds)
        for b in range(len(progress)):
            at = progress[b]
            at.next = at.stop = at.end = at.filled = at.running = at.group = 0
            at.genome = -1
        wiring = -1

        # The blocks from `first` to `last` are busy. There are at most two, so none lies between.
        first = 0
        last = len(progress)
        due = -1
        while first < last:
            for b in range(first, last):
                if not due >> b & 1:
                    continue
                at = progress[b]
                block = block_at(stage.blocks, b)
                _collect(at, block, work)
                if not at.running and not _find_work(at, work):
                    first, last = (b + 1, last) if b == first else (first, b)
                    continue

                net = each_at(stage.nets, b)
                idle = every_lane & ~at.running
                left = idle
                while left:
                    j = trailing_zeros(left)
                    # Once the items run out, a lane repeats the last one, and is ignored.
                    item = min(at.next, at.stop - 1)
                    if not 0 <= item - at.genome * count < count:
                        at.genome = genome = item // count
                        genes = work.genes[work.offsets[genome] : work.offsets[genome + 1]]
                        sizes = decode(controller, genes, net, block.reads, watched)
                        work.nodes[genome], at.sensors, at.height = sizes
                        if mixed:
                            wiring = _same_wiring(wiring, at, block.reads)
                    trial = item - at.genome * count
                    block.seeds[j] = work.seeds[trial]
                    for word in range(work.first_states.shape[1]):
                        stage.blocks.fresh[b, word, j] = work.first_states[trial, word]
                    if at.next < at.stop:
                        into_lane(net, each_at(stage.lanes, b), j)  # nothing, unless `mixed`
                        block.items[j] = item
                        at.running |= 1 << j
                        at.next += 1
                    left &= left - 1
                p = work.env[at.group]
                if not len(work.first_states):
                    begin(p, block.fresh, rows(block.seeds)[0])
                restart(p, at, block, idle, work.elements)

            due = 0
            while first < last and not due:
                for b in range(first, last):
                    at = progress[np.uint64(b)]
                    look(work.env[at.group], at, block_at(stage.blocks, b), stage.scaling)
                for b in range(first, last):
                    block = block_at(stage.blocks, b)
                    lanes = net_of(each_at(stage.nets, b), each_at(stage.lanes, b))
                    update(controller, lanes, block.inputs, block.memory, block.outputs)
                    to_action(stage.table, block.outputs)
                for b in range(first, last):
                    at = progress[np.uint64(b)]
                    due |= move(work.env[at.group], at, block_at(stage.blocks, b), work) << b

    # The lanes of `decode` are not trials, and its workspace is laid out for the usual width.
    return at_width(play, width, keep=(decode,))
