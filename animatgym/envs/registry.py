"""Registering a kernel env with Gymnasium, for `gym.make` and `gym.make_vec` alike."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from animatgym.envs.vector import KernelVectorEnv, check_size, runs_as_kernels


def register(id: str, entry_point: str | Callable[..., gym.Env], **options: Any) -> None:
    """`gym.register`, with the native vector env for `gym.make_vec`.

    Args:
        id: such as "Parking-v0".
        entry_point: a subclass of KernelEnv, or "module:Class".
        options: for `gym.register`, such as `kwargs` or `reward_threshold`.
    """
    vector: Any
    if isinstance(entry_point, str):  # keep the spec as text, so that `spec.to_json()` works
        vector = f"{__name__}:{entry_point.replace(':', '/')}"
    else:
        vector = functools.partial(make_vector, entry_point)
    gym.register(id, entry_point, vector_entry_point=vector, **options)


def __getattr__(name: str) -> Callable[..., VectorEnv]:
    """Gymnasium looks up "module/Class" here, to get the vector entry point of that class."""
    if "/" not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return functools.partial(make_vector, pkgutil.resolve_name(name.replace("/", ":")))


def make_vector(
    make: Callable[..., gym.Env],
    /,
    num_envs: int = 1,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **options: Any,
) -> VectorEnv:
    """The native vector env of `make(**options)`, or a SyncVectorEnv if it would skip user code,
    or the wrapper that Gymnasium adds for a render mode such as "rgb_array_list"."""
    bare = EnvSpec("Env", make, order_enforce=False, disable_env_checker=True)
    env = gym.make(bare, **options)
    limit = None if max_episode_steps == -1 else max_episode_steps  # as for gym.make
    if runs_as_kernels(env):
        env.spec = None  # its id is made up
        return KernelVectorEnv(
            env, num_envs, autoreset_mode=autoreset_mode, max_episode_steps=limit
        )
    env.close()
    one = functools.partial(gym.make, bare, limit, **options)
    mode = AutoresetMode(autoreset_mode)
    return SyncVectorEnv([one] * check_size(num_envs), autoreset_mode=mode)
