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
from animatgym.envs.vector import runs_as_kernels
from animatgym.lanes import (
    WIDTH,
    Kernel,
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

    env: Params
    limit: int
    elements: np.ndarray
    controller: Params
    scaling: Records
    table: Records
    measured: np.ndarray  # the rows of the state to keep when a trial ends
    # The rest are those of Scratch.
    net: tuple[np.ndarray, ...]
    reads: np.ndarray
    state: np.ndarray
    rays: np.ndarray
    inputs: np.ndarray
    memory: np.ndarray
    outputs: np.ndarray


class Pair(NamedTuple):
    """An env and an encoding that can be fused."""

    env: KernelEnv
    limit: int
    encoding: KernelEncoding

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

    def stage(self, scratch: Scratch, measures: Sequence[str] = ()) -> Stage:
        env = self.env
        encoding = self.encoding
        return Stage(
            env.params,
            self.limit,
            env.elements,
            encoding.params,
            encoding.observations.scaling,
            encoding.actions.table,
            np.array([env.dynamics.row(name) for name in measures], np.int64),
            *scratch,
        )

    def run(
        self,
        genomes: Sequence[Genome],
        seeds: np.ndarray,
        measures: Sequence[str] = (),
        width: int = WIDTH,
    ) -> Trials:
        """Every genome on every uint64 seed, in this thread, `width` trials at a time."""
        genes, offsets = self.encoding.pack(genomes)
        longest = int((offsets[1:] - offsets[:-1]).max())
        # Making the arrays takes as long as an evaluation, so each thread keeps its last ones.
        purpose = self.encoding, self.env.dynamics, longest, width
        if getattr(_kept, "purpose", None) != purpose:
            _kept.scratch = self.scratch(longest, width)
            _kept.purpose = purpose
        stage = self.stage(_kept.scratch, measures)
        shape = len(genomes), len(seeds)
        returns = np.empty(shape)
        successes = np.empty(shape, bool)
        nodes = np.empty(len(genomes), int)
        steps = np.empty(shape, int)
        words = np.empty((*shape, len(measures)), np.uint32)
        run = _population(self.env.dynamics, self.encoding.brain, width)
        run(stage, genes, offsets, seeds, returns, successes, steps, nodes, words)
        if not measures:
            return Trials(returns, successes, nodes, None, steps)
        layout = self.env.dynamics.state
        values = [words[..., k].view(layout[name]) for k, name in enumerate(measures)]
        return Trials(returns, successes, nodes, np.stack(values, axis=-1, dtype=float), steps)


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
    """The kernel env inside and its time limit, if running its kernels skips no user code."""
    limits = []
    while type(env) in (OrderEnforcing, PassiveEnvChecker, TimeLimit):
        assert isinstance(env, gym.Wrapper)
        if overrides(env, type(env), "step", "reset"):
            return None
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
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
    return Pair(inner, limit, encoding)


def _within(table: np.ndarray, env: KernelEnv) -> bool:
    """Spaces count as equal when their bounds are close, but the env would clip the difference."""
    bounds = zip(table["least"].tolist(), table["most"].tolist(), *env.box.tolist(), strict=True)
    return all(low <= least and most <= high for least, most, low, high in bounds)


@functools.cache
def trials(dynamics: Dynamics, brain: NetKernels, width: int = WIDTH) -> Kernel:
    """play(stage, genes, seeds, returns, successes, steps, measures) -> the number of nodes."""
    begin, step = episode(dynamics)
    layout = dynamics.state
    aim = dynamics.aim
    sense = dynamics.sense
    decode = brain.decode
    update = brain.update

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
        p = stage.env
        s = fields(stage.state, layout)
        net = stage.net
        reads = stage.reads
        inputs = rows(stage.inputs)
        memory = rows(stage.memory)
        action = rows(stage.outputs)
        nodes, sensors, memory_rows = decode(stage.controller, genes, net, reads, False)
        for first in range(0, len(seeds), width):
            count = min(width, len(seeds) - first)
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
            while running:
                for k in range(sensors):
                    value = cast(sense(p, s, rays[k]), np.float32)
                    inputs[k] = scaled(value, stage.scaling[np.uint64(reads[k])])
                update(stage.controller, net, inputs, memory, action)
                to_action(stage.table, action)
                reward, terminated, truncated, success = step(p, s, action, stage.limit)
                total += cast(where(mask(running), reward, 0.0), np.float64)
                taken += cast(mask(running), np.uint32)
                ended = running & bits(terminated | truncated)
                succeeded |= ended & bits(success)
                running ^= ended
                if len(stage.measured) and ended:
                    for j in range(count):
                        if ended >> j & 1:
                            for m, row in enumerate(stage.measured):
                                measures[first + j, m] = lane(rows(s)[row], j)
            for j in range(count):
                returns[first + j] = lane(total, j)
                successes[first + j] = succeeded >> j & 1
                steps[first + j] = lane(taken, j)
        return nodes

    # The lanes of `decode` are not trials, and its workspace is laid out for the usual width.
    return at_width(play, width, keep=(decode,))


@functools.cache
def _population(dynamics: Dynamics, brain: NetKernels, width: int) -> Kernel:
    play = trials(dynamics, brain, width)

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
