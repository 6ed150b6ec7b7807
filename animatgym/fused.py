"""The fused rollout: one compiled loop for any KernelEnv and any KernelEncoding.

A lane is a trial, and only the elements of the observation that the network reads are sensed.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.controllers.kernels import KernelEncoding, NetKernels
from animatgym.controllers.spaces import scaled, to_action
from animatgym.envs.base import KernelEnv
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.envs.resets import DefaultReset, Resets, Setting, default_settings, with_defaults
from animatgym.envs.starts import Starts, starts_of
from animatgym.envs.vector import runs_as_kernels
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Lanes,
    Params,
    Records,
    aligned,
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
from animatgym.lanes.memory import SLOT_ROWS
from animatgym.lanes.widths import check_width
from animatgym.overrides import overrides

_kept = threading.local()
_KINDS = "fiu"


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
    notes: tuple[np.ndarray, ...]  # the observer's own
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


class Pair(NamedTuple):
    """An env and an encoding that can be fused."""

    env: KernelEnv
    limit: int
    encoding: KernelEncoding
    #: The reset options of the env's DefaultReset, if it has one.
    settings: Sequence[Setting] = ()

    def starts(self, seeds: np.ndarray, given: Resets | None = None) -> Starts:
        """How the trials with these uint64 seeds start, with any further reset options."""
        return starts_of(self.env, seeds, with_defaults(self.settings, seeds, given))

    def scratch(self, length: int, width: int = WIDTH) -> Scratch:
        """New working arrays for genomes of up to this length."""
        room = self.encoding.workspace(length)
        return Scratch(
            net=room.net,
            reads=np.zeros(room.inputs, np.int64),
            state=aligned(self.env.dynamics.words, width=width),
            rays=aligned(room.inputs * SLOT_ROWS, width=width),
            inputs=aligned(room.inputs, width=width),
            memory=aligned(room.memory, width=width),
            outputs=aligned(self.encoding.actions.size, width=width),
        )

    def stage(
        self,
        scratch: Scratch,
        measures: Sequence[str] = (),
        starts: Starts | None = None,
        notes: tuple[np.ndarray, ...] = (),
    ) -> Stage:
        """With no `starts` it serves for any seeds, which needs the settings to be at most one."""
        if starts is None:
            assert len(self.settings) <= 1
            starts = self.starts(np.zeros(0, np.uint64))
        env = self.env
        encoding = self.encoding
        layout = env.dynamics.state
        measured = [(env.dynamics.row(name), _KINDS.index(layout[name].kind)) for name in measures]
        return Stage(
            starts.params,
            starts.ends,
            starts.states,
            self.limit,
            env.elements,
            encoding.params,
            encoding.observations.scaling,
            encoding.actions.table,
            np.array(measured, np.int64).reshape(-1, 2),
            notes,
            *scratch,
        )

    def run(
        self,
        genomes: Sequence[Genome],
        seeds: np.ndarray,
        measures: Sequence[str] = (),
        width: int = WIDTH,
        starts: Starts | None = None,
        observer: Observer = NOBODY,
        notes: tuple[np.ndarray, ...] = (),
    ) -> Trials:
        """Every genome on every uint64 seed, in this thread, `width` trials at a time. An observer
        sees the trials in the order of `starts`, and every node of the network."""
        starts = starts or self.starts(seeds)
        if starts.order is not None:
            sorted_seeds = seeds[starts.order]
            in_order = starts._replace(order=None)
            result = self.run(genomes, sorted_seeds, measures, width, in_order, observer, notes)
            return result.of_trials(np.argsort(starts.order))
        genes, offsets = self.encoding.pack(genomes)
        longest = int((offsets[1:] - offsets[:-1]).max())
        # Making the arrays takes as long as an evaluation, so each thread keeps its last ones.
        purpose = self.encoding, self.env.dynamics, longest, width
        if getattr(_kept, "purpose", None) != purpose:
            _kept.scratch = self.scratch(longest, width)
            _kept.purpose = purpose
        stage = self.stage(_kept.scratch, measures, starts, notes)
        shape = len(genomes), len(seeds)
        returns = np.empty(shape)
        successes = np.empty(shape, bool)
        nodes = np.empty(len(genomes), int)
        steps = np.empty(shape, int)
        values = np.empty((*shape, len(measures)))
        run = _population(self.env.dynamics, self.encoding.brain, width, observer)
        run(stage, genes, offsets, seeds, returns, successes, steps, nodes, values)
        return Trials(returns, successes, nodes, values if measures else None, steps)


def usable_width(width: int, fused: bool) -> int:
    """`width`, or a ValueError if it is not one of the widths or would be ignored."""
    if type(width) is int and width == WIDTH:
        return width
    width = check_width(width)
    if width != WIDTH and not fused:
        raise ValueError(
            f"width={width} is for the fused rollout, which needs a kernel env with no wrappers "
            "and a controller made of kernels: leave `width` out"
        )
    return width


def bare(env: gym.Env) -> tuple[KernelEnv, int] | None:
    """The kernel env inside and its time limit, if running its kernels skips no user code.
    Its resets must be given the `default_settings` of `env`."""
    limits = []
    kinds = [OrderEnforcing, PassiveEnvChecker, TimeLimit, DefaultReset]
    while type(env) in kinds:
        assert isinstance(env, gym.Wrapper)
        if overrides(env, type(env), "step", "reset"):
            return None
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        if isinstance(env, DefaultReset):
            kinds.remove(DefaultReset)  # only the outermost is looked at
        env = env.env
    return (env, min([env.steps, *limits])) if runs_as_kernels(env) else None


def fuse(env: gym.Env, encoding: Encoding) -> Pair | None:
    """The pair, if fusing it gives exactly what the other loop would, and skips no user code."""
    if not isinstance(encoding, KernelEncoding) or encoding.has_own_controller():
        return None
    if overrides(encoding, KernelEncoding, "build_many") or not (found := bare(env)):
        return None
    ours = encoding.action_space
    theirs = env.action_space
    inner, limit = found
    if not ((ours is theirs or ours == theirs) and _within(encoding.actions.table, inner)):
        return None
    if not isinstance(encoding.observation_space, gym.spaces.Box):
        return None
    return Pair(inner, limit, encoding, default_settings(env))


def _within(table: np.ndarray, env: KernelEnv) -> bool:
    """Spaces count as equal when their bounds are close, but the env would clip the difference."""
    bounds = zip(table["least"].tolist(), table["most"].tolist(), *env.box.tolist(), strict=True)
    return all(low <= least and most <= high for least, most, low, high in bounds)


@kernel
def _measure(state: np.ndarray, j: int, measured: np.ndarray, values: np.ndarray) -> None:
    """Some fields of lane j as float64, whichever of the `_KINDS` they are."""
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
def _population(dynamics: Dynamics, brain: NetKernels, width: int, observer: Observer) -> Kernel:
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
