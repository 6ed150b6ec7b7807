"""The one compiled loop.

A lane is a trial, and only the elements of the observation that the network reads are sensed.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from animatgym.controllers.kernels import NetKernels
from animatgym.controllers.spaces import scaled, to_action
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Lanes,
    Params,
    Records,
    at_width,
    bits,
    cast,
    fields,
    kernel,
    lane,
    lane_numbers,
    mask,
    rows,
    slots,
    where,
)

#: The kinds of dtype that a field of the state can have.
KINDS = "fiu"


class Scratch(NamedTuple):
    """The working arrays of one thread. All but the first two are rows of lanes."""

    net: tuple[np.ndarray, ...]
    reads: np.ndarray
    state: np.ndarray
    rays: np.ndarray  # what `aim` gave for each input
    inputs: np.ndarray
    memory: np.ndarray
    outputs: np.ndarray


class Stage(NamedTuple):
    """All that one thread needs to run trials."""

    env: Records  # these three are those of Starts
    ends: np.ndarray
    first_states: np.ndarray
    limit: int
    elements: np.ndarray
    controller: Params
    scaling: Records
    table: Records
    measured: np.ndarray  # the row and the kind of each field to keep when a trial ends
    notes: Any  # the observer's own arrays, as a tuple
    # The rest are those of Scratch.
    net: tuple[np.ndarray, ...]
    reads: np.ndarray
    state: np.ndarray
    rays: np.ndarray
    inputs: np.ndarray
    memory: np.ndarray
    outputs: np.ndarray


class Observer(NamedTuple):
    """Kernels that the loop calls around each step of a block of trials, counted from 0."""

    #: before(stage, number): the controller has acted, and the env has yet to step.
    before: Kernel
    #: after(stage, number, reward, success, first, count, running): the block is `count` trials
    #: from trial `first`, and `running` has a bit for each that goes on.
    after: Kernel


@kernel
def _not_before(stage: Stage, number: int) -> None:
    pass


@kernel
def _not_after(
    stage: Stage, number: int, reward: Lanes, success: Lanes, first: int, count: int, running: int
) -> None:
    pass


NOBODY = Observer(_not_before, _not_after)


@kernel
def _measure(state: np.ndarray, j: int, measured: np.ndarray, values: np.ndarray) -> None:
    """Some fields of lane j as float64, whichever of the `KINDS` they are."""
    for m in range(len(measured)):
        word = state[measured[m, 0], j]
        kind = measured[m, 1]
        if kind == 0:
            values[m] = word
        elif kind == 1:
            values[m] = state.view(np.int32)[measured[m, 0], j]
        else:
            values[m] = state.view(np.uint32)[measured[m, 0], j]


@functools.cache
def trials(
    dynamics: Dynamics, brain: NetKernels, width: int = WIDTH, observer: Observer = NOBODY
) -> Kernel:
    """play(stage, genes, seeds, returns, successes, steps, measures) -> the number of nodes."""
    begin, step = episode(dynamics)
    layout = dynamics.state
    aim = dynamics.aim
    sense = dynamics.sense
    decode = brain.decode
    update = brain.update
    before, after = observer
    whole = observer is not NOBODY

    @kernel
    def play(
        stage: Stage,
        genes: np.ndarray,
        seeds: np.ndarray,
        returns: np.ndarray,
        successes: np.ndarray,
        steps: np.ndarray,
        measures: np.ndarray,
    ) -> int:
        s = fields(stage.state, layout)
        net = stage.net
        reads = stage.reads
        inputs = rows(stage.inputs)
        memory = rows(stage.memory)
        action = rows(stage.outputs)
        nodes, sensors, memory_rows = decode(stage.controller, genes, net, reads, whole)
        first = 0
        group = 0
        while first < len(seeds):
            group += first == stage.ends[group]
            p = stage.env[group]
            count = min(width, min(stage.ends[group], len(seeds)) - first)
            if len(stage.first_states):
                words = stage.state.view(np.uint32)
                for j in range(width):
                    state = stage.first_states[first + min(j, count - 1)]
                    for word in range(len(state)):
                        words[word, j] = state[word]
            else:
                seed = cast(seeds[first], np.uint64)
                for j in range(1, count):
                    seed = where(lane_numbers() == j, seeds[first + j], seed)
                begin(p, s, seed)
            for row in range(memory_rows):
                memory[row] = 0
            rays = slots(stage.rays, aim(p, s, lane_numbers()))
            for k in range(sensors):
                rays[k] = aim(p, s, cast(stage.elements[reads[k]], np.uint32))

            # Lanes that have ended run on, and are ignored.
            running = bits(lane_numbers() < count)
            succeeded = 0
            total = cast(0, np.float64)
            taken = cast(0, np.uint32)
            number = 0
            while running:
                for k in range(sensors):
                    value = cast(sense(p, s, rays[k]), np.float32)
                    inputs[k] = scaled(value, stage.scaling[np.uint64(reads[k])])
                update(stage.controller, net, inputs, memory, action)
                to_action(stage.table, action)
                before(stage, number)
                reward, terminated, truncated, success = step(p, s, action, stage.limit)
                total += cast(where(mask(running), reward, 0.0), np.float64)
                taken += cast(mask(running), np.uint32)
                ended = running & bits(terminated | truncated)
                succeeded |= ended & bits(success)
                running ^= ended
                after(stage, number, reward, success, first, count, running)
                number += 1
                if len(stage.measured) and ended:
                    for j in range(count):
                        if ended >> j & 1:
                            _measure(stage.state, j, stage.measured, measures[first + j])
            for j in range(count):
                returns[first + j] = lane(total, j)
                successes[first + j] = succeeded >> j & 1
                steps[first + j] = lane(taken, j)
            first += count
        return nodes

    # The lanes of `decode` are not trials, and its workspace is laid out for the usual width.
    return at_width(play, width, keep=(decode,))


@functools.cache
def population_of(dynamics: Dynamics, brain: NetKernels, width: int, observer: Observer) -> Kernel:
    play = trials(dynamics, brain, width, observer)

    @kernel
    def population(
        stage: Stage,
        genes: np.ndarray,
        offsets: np.ndarray,
        seeds: np.ndarray,
        returns: np.ndarray,
        successes: np.ndarray,
        steps: np.ndarray,
        nodes: np.ndarray,
        measures: np.ndarray,
    ) -> None:
        for i in range(len(nodes)):
            genome = genes[offsets[i] : offsets[i + 1]]
            nodes[i] = play(stage, genome, seeds, returns[i], successes[i], steps[i], measures[i])

    return population
