"""The mean and the deviation of each element of an observation, as some policies see it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.spaces import Observations
from animatgym.episodes import Source, step_by_step

#: Random actions are watched for at least this many steps and episodes.
STEPS, EPISODES = 10_000, 8


class RandomPolicy:
    def __init__(self, space: gym.Space, seed: int) -> None:
        self._space = copy.deepcopy(space)
        self._space.seed(seed)

    def reset(self) -> None:
        pass

    def act(self, observation: Any) -> Any:
        return self._space.sample()


class Watcher:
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

    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        std = np.sqrt(self.squares / self.count)
        steady = std < 1e-6 * np.maximum(abs(self.mean), 1e-3)  # all that varied was the rounding
        return self.mean, np.where(steady, 0, std)


def of_random_actions(
    source: Source, fresh_seed: Callable[[np.random.Generator], int], seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The statistics of what random actions see, on trials from `fresh_seed`."""
    watcher = Watcher(Observations(source.spaces.observation_space))
    watcher.policy = RandomPolicy(source.spaces.action_space, seed)
    rng = np.random.default_rng(seed)
    while watcher.count < STEPS:
        step_by_step(source, watcher, [fresh_seed(rng) for _ in range(EPISODES)])
    return watcher.statistics()
