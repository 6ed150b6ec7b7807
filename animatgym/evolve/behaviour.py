"""What an env, a fitness and an encoding do on fixed inputs, as a few numbers.

A change to a constant or to a kernel in any file shows in them, which no name or option would.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Encoding, Trials
from animatgym.controllers.spaces.parts import NUMERIC, at, parts
from animatgym.envs.resets import default_settings
from animatgym.episodes import Source
from animatgym.episodes.probe import trace
from animatgym.evolve.fitness import Fitness, as_ends, fitnesses
from animatgym.fused import bare
from animatgym.summaries import close, weighed

#: In place of the numbers, for what no seed fixes.
UNREPEATABLE = "not repeatable"
#: An env is watched for so many steps, in up to so many episodes of up to so many steps.
STEPS, EPISODES, EPISODE_STEPS = 1000, 32, 250

Behaviour = list[float] | str


def twice(measure: Callable[[], Iterable[float]]) -> Behaviour:
    """What `measure` gives, if it gives that again."""
    with np.errstate(all="ignore"):
        first, second = (np.nan_to_num(list(measure()), posinf=1e30, neginf=-1e30) for _ in "ab")
    return [float(f"{x:.9g}") for x in first] if close(first, second) else UNREPEATABLE


def _summary(space: gym.Space, values: Iterable[Any]) -> float:
    paths = [path for path, part in parts(space) if isinstance(part, NUMERIC)]
    return weighed([weighed(at(value, path)) for value in values for path in paths])


def _episode(source: Source, seed: int, actions: int) -> tuple[float, float, float, int]:
    """The observations, rewards, successes and length of an episode of random actions."""
    env, moments = source.new(), []
    # An env may refuse a random action. Whatever else is wrong with it shows in the trials.
    with contextlib.suppress(Exception):
        for seen, reward, ended, success in itertools.islice(
            trace(env, seed, actions), EPISODE_STEPS
        ):
            moments.append((_summary(env.observation_space, [seen]), float(reward), success))
            if ended:
                break
    source.close(env)
    observations, rewards, successes = map(weighed, np.reshape(moments, (-1, 3)).T)
    return observations, rewards, successes, len(moments)


def of_env(source: Source) -> Behaviour:
    def measure() -> Iterable[float]:
        episodes: list[tuple[float, ...]] = []
        while len(episodes) < EPISODES and sum(episode[-1] for episode in episodes) < STEPS:
            episodes.append(_episode(source, len(episodes), len(episodes)))
        return map(weighed, zip(*episodes, strict=True))

    return twice(measure)


def checksum_of_kernels(env: Any) -> str:
    """A kernel env is the same on every processor, so a few of its episodes have a checksum."""
    space, total = env.action_space, 0
    action = space.start if isinstance(space, gym.spaces.Discrete) else space.high
    for seed in range(8):
        total = zlib.crc32(env.reset(seed=seed)[0].tobytes(), total)
        for _ in range(30):
            observation, reward, terminated, truncated, _ = env.step(action)
            total = zlib.crc32(observation.tobytes() + np.float64(reward).tobytes(), total)
            if terminated or truncated:
                break
    return f"{total:08x}"


def of_fitness(function: Fitness, trials: int, measures: Sequence[str] = ()) -> Behaviour:
    def measure() -> Iterable[float]:
        returns = np.random.default_rng(0).uniform(0.1, 1, (3, trials)) * [[1], [500], [-500]]
        for row, nodes in zip(returns, (3, 14, 40), strict=True):
            values = np.random.default_rng(nodes).uniform(0.1, nodes, (1, trials, len(measures)))
            ends = as_ends(values, measures) if measures else None
            result = Trials(row[None], row[None] > 0, np.array([nodes]), ends=ends)
            try:
                yield fitnesses(function, result)[0]
            except Exception:  # these returns may be any that the task cannot give
                yield 0.0

    return twice(measure)


def of_encoding(encoding: Encoding, more: Collection[np.ndarray] = ()) -> Behaviour:
    """The genes of a few mutants, their actions on random observations, and any `more`."""
    space = copy.deepcopy(encoding.observation_space)
    space.seed(0)
    observations = [space.sample() for _ in range(12)]

    def measure() -> Iterable[float]:
        rng = np.random.default_rng(0)
        for _ in range(3):
            genome = encoding.mutate(encoding.sample(rng), rng)
            policy = encoding.build(genome)
            with contextlib.suppress(
                Exception
            ):  # a controller may refuse an impossible observation
                policy.reset()
                yield _summary(encoding.action_space, map(policy.act, observations))
            if isinstance(genome, np.ndarray) and genome.dtype != object:
                yield weighed(genome)
        yield from map(weighed, more)

    return twice(measure)


def distinct_episodes(source: Source, seeds: range) -> int | None:
    """About how many episodes there are among these seeds, if most of them repeat another."""
    if source.vector_env:
        return None
    if bare(source.example) and (found := bare(env := source.new())):
        states = set()
        settings = len(default_settings(env)) or 1
        for seed in seeds[:4096]:  # a kernel env's first state holds all its randomness
            env.reset(seed=seed)
            states.add((found[0].state.tobytes(), seed % settings))
        return len(states) if 2 * len(states) <= len(seeds[:4096]) else None
    episodes = set()
    for count, seed in enumerate(seeds[:64], 1):
        episodes.add(_episode(source, seed, 0))
        if len(episodes) == count == 12:
            return None
    return len(episodes) if 2 * len(episodes) <= len(seeds[:64]) else None
