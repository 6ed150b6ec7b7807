"""Where environments and controllers meet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym import checks
from animatgym.controllers.base import Encoding, Trials
from animatgym.controllers.kernels import KernelController
from animatgym.envs.base import MAX_STEPS, KernelEnv
from animatgym.fused import fuse
from animatgym.overrides import overrides

#: An env with no time limit may never end under a poor policy.
MAX_STEPS_WITHOUT_LIMIT = 200_000


def rollout(env: gym.Env, policy: Any, seeds: Iterable[int]) -> np.ndarray:
    """The return of one episode for each seed. `policy` is anything with `reset` and `act`.

    Where it is safe, this is one compiled loop that leaves `env` and `policy` untouched. The
    returns are those of the ordinary loop, bit for bit.
    """
    return episodes(env, policy, seeds).returns[0]


def episodes(
    env: gym.Env, policy: Any, seeds: Iterable[int], measures: Sequence[str] = ()
) -> Trials:
    """As `rollout`, with the successes and the measures too, for a population of one."""
    seed_array = as_seeds(seeds)
    check_measures(env, measures)
    if isinstance(getattr(policy, "encoding", None), Encoding):
        check_fit(env, policy.encoding)
    if isinstance(policy, KernelController) and not overrides(
        policy, KernelController, "act", "reset"
    ):
        pair = fuse(env, policy.encoding)
        if pair:
            return pair.run([policy.genome], seed_array, measures)
    return step_by_step(env, policy, seed_array, measures)


def step_by_step(
    env: gym.Env, policy: Any, seeds: np.ndarray, measures: Sequence[str] = ()
) -> Trials:
    """The ordinary Gymnasium loop."""
    returns, successes = np.zeros((1, len(seeds))), np.zeros((1, len(seeds)), bool)
    values = np.zeros((1, len(seeds), len(measures)))
    step, act = env.step, policy.act
    limited = isinstance(env.unwrapped, KernelEnv) or (env.spec and env.spec.max_episode_steps)
    longest = MAX_STEPS if limited else MAX_STEPS_WITHOUT_LIMIT
    for trial, seed in enumerate(seeds.tolist()):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        total = 0.0
        for _ in range(longest):
            observation, reward, terminated, truncated, info = step(act(observation))
            total += float(reward)
            if terminated or truncated:
                break
        else:
            raise ValueError(
                f"an episode ran for {longest:,} steps without ending: make the env with "
                "max_episode_steps=N (on the command line, --env-option max_episode_steps=N)"
            )
        returns[0, trial], successes[0, trial] = total, info.get("is_success", False)
        for k, name in enumerate(measures):
            if isinstance(env.unwrapped, KernelEnv):
                values[0, trial, k] = env.unwrapped.state[name]
            else:
                values[0, trial, k] = info[checks.one_of("measure", name, info)]
    nodes = np.array([getattr(policy, "nodes", 0)])
    return Trials(returns, successes, nodes, values if measures else None)


def as_seeds(seeds: Iterable[int]) -> np.ndarray:
    """The seeds as a uint64 array."""
    if isinstance(seeds, np.ndarray) and seeds.dtype == np.uint64 and seeds.ndim == 1:
        return np.require(seeds, requirements=["C", "A", "W"])
    if not isinstance(seeds, Iterable):
        raise ValueError(f"seeds must be a list or a range of seeds, not {seeds!r}")
    listed = list(seeds)
    plain = listed and set(map(type, listed)) == {int}
    for seed in (min(listed), max(listed)) if plain else listed:
        checks.whole("a seed", seed, 0, 2**64 - 1)
    return np.array(listed, np.uint64)


def check_fit(env: gym.Env, encoding: Encoding) -> None:
    """Raise a ValueError unless the encoding's controllers can run in this env."""
    for what in ("observation_space", "action_space"):
        ours, theirs = getattr(encoding, what), getattr(env, what)
        boxes = isinstance(ours, gym.spaces.Box) and isinstance(theirs, gym.spaces.Box)
        if not (ours.shape == theirs.shape if boxes else ours == theirs):
            raise ValueError(
                f"the controller's {what.replace('_', ' ')} is {ours}, but the env's is {theirs}"
            )


def check_measures(env: gym.Env, measures: Sequence[str]) -> None:
    """A measure is a field of a kernel env's state, or for any other env a key of its info."""
    if isinstance(measures, str):
        raise ValueError(f"measures must be a list of names, such as [{measures!r}]")
    if measures and isinstance(env.unwrapped, KernelEnv):
        layout = env.unwrapped.dynamics.state
        for name in measures:
            checks.one_of("measure", name, [n for n in layout.names or () if not layout[n].shape])
