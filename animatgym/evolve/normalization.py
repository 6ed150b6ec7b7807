"""Measuring the observations of a task, for an encoding to normalise."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Encoding, Genome
from animatgym.controllers.spaces import Observations
from animatgym.episodes import check_fit, step_by_step
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import Task

#: Random actions are watched for at least this many steps and episodes.
STEPS, EPISODES = 10_000, 8


class _RandomActions:
    def __init__(self, space: gym.Space, seed: int) -> None:
        self._space = copy.deepcopy(space)
        self._space.seed(seed)

    def reset(self) -> None:
        pass

    def act(self, observation: Any) -> Any:
        return self._space.sample()


class _Watcher:
    """Acts as `policy` does, and keeps the moments of what it sees by Welford's method."""

    policy: Any

    def __init__(self, observations: Observations) -> None:
        self._rows, self.count = observations.rows, 0
        self.mean, self.squares = np.zeros((2, observations.size))

    def reset(self) -> None:
        self.policy.reset()

    def act(self, observation: Any) -> Any:
        seen = np.clip(self._rows(observation)[0][0].astype(float), -1e15, 1e15)
        self.count += 1
        change = seen - self.mean
        self.mean += change / self.count
        self.squares += change * (seen - self.mean)
        return self.policy.act(observation)


def normalize(
    task: Task | str, encoding: Encoding, genomes: Sequence[Genome] | None = None, *, seed: int = 0
) -> Encoding:
    """The encoding, with each element of the observation brought to a mean of 0 and a deviation
    of 1. The two statistics then stay as they are, and are saved with each policy.

    Args:
        task: where to measure them, on training trials.
        encoding: it is not changed.
        genomes: these each play one trial. By default, random actions play for 10,000 steps.
        seed: picks the trials and the random actions.
    """
    task = get_task(task)
    check_fit(task.source.spaces, encoding)
    watcher, rng = _Watcher(encoding.observations), np.random.default_rng(seed)
    if genomes is None:
        watcher.policy = _RandomActions(task.source.spaces.action_space, seed)
        while watcher.count < STEPS:
            step_by_step(task.source, watcher, [task.fresh_seed(rng) for _ in range(EPISODES)])
    elif len(genomes) == 0:
        raise ValueError("give some genomes to watch, or None for random actions")
    else:
        for genome in genomes:
            watcher.policy = encoding.build(genome)
            step_by_step(task.source, watcher, [task.fresh_seed(rng)])
    std = np.sqrt(watcher.squares / watcher.count)
    steady = std < 1e-6 * np.maximum(abs(watcher.mean), 1e-3)  # all that varied was the rounding
    return encoding.normalized(watcher.mean, np.where(steady, 0, std))
