"""The checks of a kernel env and of its vector env."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import env_checker
from gymnasium.vector import AutoresetMode

from animatgym.controllers import Controller, GasNet
from animatgym.envs import KernelEnv
from animatgym.episodes import episodes, step_by_step
from animatgym.testing.kernels import check_dynamics
from animatgym.testing.promises import COPIES, COUNT, require, require_equal, samples


def check_env(id: str, *, reset_options: dict[str, Any] | None = None, **options: Any) -> None:
    """Check a kernel env: its kernels, alone, as a vector env, and in the fused rollout.

    Args:
        id: under which it is registered.
        reset_options: some options that its `reset` takes, if it takes any.
        options: for `gym.make`.
    """
    env = gym.make(id, **options)
    require(isinstance(env.unwrapped, KernelEnv), f"{id} is a KernelEnv")
    assert isinstance(env.unwrapped, KernelEnv)
    check_dynamics(env.unwrapped)
    env_checker.check_env(gym.make(id, **options).unwrapped, skip_render_check=True)
    _check_episodes(env)
    if type(env.unwrapped).draw is not KernelEnv.draw:
        _check_render(env, gym.make(id, **options, render_mode="rgb_array"))
    for mode in AutoresetMode:
        check_vector_env(id, mode, reset_options=reset_options, **options)
    encoding = GasNet(env, motors="direct")
    _check_rollout(env, encoding.build(encoding.sample(np.random.default_rng(0))), range(COUNT))


def _play(env: gym.Env, actions: Sequence[Any]) -> list[Any]:
    results: list[Any] = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def _check_episodes(env: Any) -> None:
    actions = samples(env.action_space, 2 * min(env.unwrapped.steps, 200))
    results = [env.reset(seed=7), *_play(env, actions)]
    for observation, *rest, _ in results:
        require(observation in env.observation_space, f"{observation!r} is in the env's space")
        require(list(map(type, rest)) in ([], [float, bool, bool]), "results are Python's types")
        require(np.isfinite(rest).all(), "rewards are finite")
    new = {id(result[end]) for result in results for end in (0, -1)}
    require(len(new) == 2 * len(results), "observations and infos are new objects")
    require_equal([env.reset(seed=7), *_play(env, actions)], results, "a seed fixes the episodes")
    for name, duplicate in COPIES.items():
        env.reset(seed=8)
        _play(env, actions[:3])
        twin = duplicate(env)
        require_equal(_play(env, actions), _play(twin, actions), f"{name} continues the episode")


def _check_render(env: gym.Env, drawn: gym.Env) -> None:
    require_equal(env.reset(seed=9), drawn.reset(seed=9), "render_mode does not change the episode")
    for action in samples(env.action_space, 3):
        frame = np.asarray(drawn.render())
        require(frame.dtype == np.uint8 and frame.shape[2:] == (3,), "a frame is uint8 RGB")
        require_equal(_play(env, [action]), _play(drawn, [action]), "render changes nothing")


def check_vector_env(
    id: str,
    mode: AutoresetMode,
    *,
    num_envs: int = COUNT,
    reset_options: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """`gym.make_vec(id)` must equal a SyncVectorEnv, through autoresets and partial resets.

    Args:
        id: under which the env is registered.
        mode: of both vector envs.
        num_envs: how many envs each has.
        reset_options: some options that the env's `reset` takes, if it takes any.
        options: for `gym.make_vec`.
    """
    ours = gym.make_vec(id, num_envs, "vector_entry_point", autoreset_mode=mode, **options)
    theirs = gym.make_vec(id, num_envs, "sync", {"autoreset_mode": mode}, **options)
    rng = np.random.default_rng(0)
    promise = f"the vector env equals SyncVectorEnv in {mode}"

    def reset(seed: Any, **extra: object) -> None:
        results = [envs.reset(seed=seed, options=dict(extra) or None) for envs in (ours, theirs)]
        require_equal(results[0], results[1], f"{promise}, in reset")

    reset(5)
    # Long enough for every env to end. Each has a habit, so that they end at different times.
    length = min(theirs.get_attr("steps")[0], options.get("max_episode_steps") or 200)  # type: ignore[attr-defined]
    habits, *whims = samples(theirs.action_space, length + 31)
    for step, actions in enumerate(whims):
        actions[::2] = habits[::2]
        if step in (2, 5, 9):
            seeds = [int(s) if s % 3 else None for s in rng.integers(2**63, size=num_envs)]
            some = np.arange(num_envs) % 3 == step % min(3, num_envs)
            extra = reset_options or {} if step < 9 else {}
            reset(seeds if step == 2 else None, reset_mask=some, **extra)
        result = theirs.step(actions)
        require_equal(ours.step(actions), result, f"{promise}, at step {step}")
        if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            reset(None, reset_mask=ended)
    reset(None, **reset_options or {})


def _check_rollout(env: gym.Env, policy: Controller, seeds: Sequence[int]) -> None:
    ordinary = step_by_step(env, policy, seeds)
    require_equal(episodes(env, policy, seeds), ordinary, "rollout equals the ordinary loop")
