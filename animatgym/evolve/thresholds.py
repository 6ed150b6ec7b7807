"""What an env itself says of success: the threshold of its id, and `info["is_success"]`."""

from __future__ import annotations

import contextlib
import copy

import gymnasium as gym
from gymnasium import vector, wrappers
from gymnasium.utils.env_checker import data_equivalence

from animatgym import checks
from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import default_settings
from animatgym.episodes import Source
from animatgym.episodes.probe import layers

#: Wrappers with these `step` methods leave the rewards and the length of an episode alone.
_NEUTRAL = (
    *(gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper),
    *(wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.FrameStackObservation, wrappers.TimeAwareObservation, wrappers.RecordVideo),
    *(vector.VectorWrapper, vector.VectorObservationWrapper, vector.VectorActionWrapper),
    wrappers.vector.RecordEpisodeStatistics,
)


def registered_threshold(source: Source) -> float | None:
    """The id's `reward_threshold`, unless options or wrappers may have changed what it means."""
    *around, core = layers(source.example)
    spec = gym.registry.get(core.spec.id) if core.spec else None
    if spec is None or spec.reward_threshold is None:
        return None
    if default_settings(source.example):
        return None
    usual = checks.defaults(type(core)) | spec.kwargs
    for name, value in core.spec.kwargs.items():  # type: ignore[union-attr]
        if name != "render_mode" and not _same(value, usual.get(name, ...)):
            return None
    limits = [w._max_episode_steps for w in around if type(w) is wrappers.TimeLimit]
    if min(limits, default=None) != spec.max_episode_steps:
        return None
    around = [wrapper for wrapper in around if type(wrapper) is not wrappers.TimeLimit]
    if source.vector_env:
        envs = source.vector_example
        while isinstance(envs, vector.VectorWrapper):
            around.append(envs)  # type: ignore[arg-type]
            envs = envs.env
    neutral = [kind.step for kind in _NEUTRAL]  # type: ignore[attr-defined]
    return spec.reward_threshold * 1.0 if all(type(w).step in neutral for w in around) else None


def _same(a: object, b: object) -> bool:
    plain = isinstance(a, int | float) and isinstance(b, int | float)
    return a == b if plain else a is b or data_equivalence(a, b, exact=True)


def reports_success(source: Source) -> bool:
    """Whether the info of an episode of random actions has "is_success"."""
    if isinstance(source.example.unwrapped, KernelEnv):
        return True
    env = source.new()
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    # An env may refuse a random action. Whatever else is wrong with it shows in the trials.
    with contextlib.suppress(Exception):
        env.reset(seed=0)
        for _ in range(1000):
            *_, terminated, truncated, info = env.step(actions.sample())
            if "is_success" in info or terminated or truncated:
                break
        source.close(env)
        return "is_success" in info
    source.close(env)
    return False
