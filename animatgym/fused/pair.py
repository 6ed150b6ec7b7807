"""Which envs and encodings can be fused, and running their trials."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.controllers.kernels import KernelEncoding
from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import DefaultReset, Resets, Setting, default_settings, with_defaults
from animatgym.envs.starts import Starts, starts_of
from animatgym.envs.vector import runs_as_kernels
from animatgym.fused.loop import KINDS, NOBODY, Observer, Scratch, Stage, population_of
from animatgym.lanes import (
    WIDTH,
    aligned,
)
from animatgym.lanes.memory import SLOT_ROWS
from animatgym.lanes.widths import check_width
from animatgym.overrides import overrides

_kept = threading.local()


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
        measured = [(env.dynamics.row(name), KINDS.index(layout[name].kind)) for name in measures]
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
        run = population_of(self.env.dynamics, self.encoding.brain, width, observer)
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
