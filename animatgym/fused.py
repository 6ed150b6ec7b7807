"""The fused rollout: one compiled loop for any KernelEnv and any KernelEncoding.

A lane is a trial, and only the elements of the observation that the network reads are sensed.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.controllers.kernels import Brain, KernelEncoding
from animatgym.controllers.spaces import scaled, to_action
from animatgym.envs.base import KernelEnv
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.envs.vector import runs_as_kernels
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Params,
    aligned,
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
from animatgym.overrides import overrides

_kept = threading.local()


class Stage(NamedTuple):
    """All that one thread needs to run trials."""

    env: Params
    limit: int
    elements: np.ndarray
    controller: Params
    scaling: np.ndarray
    table: np.ndarray
    measured: np.ndarray  # the rows of the state to keep when a trial ends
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

    def scratch(self, length: int) -> tuple[Any, ...]:
        """New working arrays for genomes of up to this length: the last fields of a Stage."""
        net, inputs, memory = self.encoding.workspace(length)
        words = self.env.dynamics.state.itemsize // 4
        heights = words, inputs * SLOT_ROWS, inputs, memory, self.encoding.actions.size
        return net, np.zeros(inputs, np.int64), *map(aligned, heights)

    def stage(self, scratch: tuple[Any, ...], measures: Sequence[str] = ()) -> Stage:
        env, encoding = self.env, self.encoding
        offsets: Any = env.dynamics.state.fields
        return Stage(
            env.params,
            self.limit,
            env.elements,
            encoding.params,
            encoding.observations.scaling,
            encoding.actions.table,
            np.array([offsets[name][1] // 4 for name in measures], np.int64),
            *scratch,
        )

    def run(
        self, genomes: Sequence[Genome], seeds: np.ndarray, measures: Sequence[str] = ()
    ) -> Trials:
        """Every genome on every uint64 seed, in this thread."""
        genes, offsets = self.encoding.pack(genomes)
        # Making the arrays takes as long as an evaluation, so each thread keeps its last ones.
        purpose = self.encoding, self.env.dynamics, int((offsets[1:] - offsets[:-1]).max())
        if getattr(_kept, "purpose", None) != purpose:
            _kept.scratch, _kept.purpose = self.scratch(purpose[2]), purpose
        stage = self.stage(_kept.scratch, measures)
        shape = len(genomes), len(seeds)
        returns, successes, nodes = np.empty(shape), np.empty(shape, bool), np.empty(shape[0], int)
        words = np.empty((*shape, len(measures)), np.uint32)
        run = _population(self.env.dynamics, self.encoding.brain)
        run(stage, genes, offsets, seeds, returns, successes, nodes, words)
        if not measures:
            return Trials(returns, successes, nodes)
        layout = self.env.dynamics.state
        values = [words[..., k].view(layout[name]) for k, name in enumerate(measures)]
        return Trials(returns, successes, nodes, np.stack(values, axis=-1, dtype=float))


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
    ours, theirs = encoding.action_space, env.action_space
    if not ((ours is theirs or ours == theirs) and _within(encoding.actions.table, found[0])):
        return None
    if not isinstance(encoding.observation_space, gym.spaces.Box):
        return None
    return Pair(*found, encoding)


def _within(table: np.ndarray, env: KernelEnv) -> bool:
    """Spaces count as equal when their bounds are close, but the env would clip the difference."""
    bounds = zip(table["least"].tolist(), table["most"].tolist(), *env.box.tolist(), strict=True)
    return all(low <= least and most <= high for least, most, low, high in bounds)


@functools.cache
def trials(dynamics: Dynamics, brain: Brain) -> Kernel:
    """play(stage, genes, seeds, returns, successes, measures) -> the number of nodes."""
    (begin, step), layout = episode(dynamics), dynamics.state
    aim, sense, decode, update = dynamics.aim, dynamics.sense, brain.decode, brain.update

    @kernel
    def play(
        stage: Stage, genes: Any, seeds: Any, returns: Any, successes: Any, measures: Any
    ) -> int:
        p, s, net, reads = stage.env, fields(stage.state, layout), stage.net, stage.reads
        inputs, memory, action = rows(stage.inputs), rows(stage.memory), rows(stage.outputs)
        nodes, sensors, memory_rows = decode(stage.controller, genes, net, reads, False)
        for first in range(0, len(seeds), WIDTH):
            count = min(WIDTH, len(seeds) - first)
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
            running, succeeded = bits(lane_numbers() < count), 0
            total = cast(0, np.float64)
            while running:
                for k in range(sensors):
                    value = cast(sense(p, s, rays[k]), np.float32)
                    inputs[k] = scaled(value, stage.scaling[np.uint64(reads[k])])
                update(stage.controller, net, inputs, memory, action)
                to_action(stage.table, action)
                reward, terminated, truncated, success = step(p, s, action, stage.limit)
                total += cast(where(mask(running), reward, 0.0), np.float64)
                ended = running & bits(terminated | truncated)
                succeeded |= ended & bits(success)
                running ^= ended
                if len(stage.measured) and ended:
                    for j in range(count):
                        if ended >> j & 1:
                            for m, row in enumerate(stage.measured):
                                measures[first + j, m] = lane(rows(s)[row], j)
            for j in range(count):
                returns[first + j], successes[first + j] = lane(total, j), succeeded >> j & 1
        return nodes

    return play


@functools.cache
def _population(dynamics: Dynamics, brain: Brain) -> Kernel:
    play = trials(dynamics, brain)

    @kernel
    def population(
        stage: Stage,
        genes: Any,
        offsets: Any,
        seeds: Any,
        returns: Any,
        successes: Any,
        nodes: Any,
        measures: Any,
    ) -> None:
        for i in range(len(nodes)):
            genome = genes[offsets[i] : offsets[i + 1]]
            nodes[i] = play(stage, genome, seeds, returns[i], successes[i], measures[i])

    return population
