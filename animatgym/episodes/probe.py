"""Finding out about someone's env what Gymnasium's interface does not tell."""

from __future__ import annotations

import copy
import inspect
import itertools
import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import DefaultReset
from animatgym.episodes.common import Common, frozen

#: Modules whose envs the tests show to be as new after `reset(seed=...)`.
_FORGETFUL = (
    "animatgym.envs.",
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.mujoco.",
    "gymnasium.envs.toy_text.",
)
_STANDARD = OrderEnforcing, PassiveEnvChecker, TimeLimit, DefaultReset
_NOT_STATE = {"env", "spec", "_cached_spec"}
_KERNEL_EPISODE = {"_memory", "_boxed", "_next_seed", "_np_random_seed", "_reset", "_step"}


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """The wrappers from the outside in, and then the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _known(layer: gym.Env, method: str) -> bool:
    """Whether this method is one of those that are known to keep to their own episode."""
    function = getattr(getattr(layer, method), "__func__", None)
    if isinstance(layer, gym.Wrapper):
        return any(function is getattr(kind, method) for kind in (gym.Wrapper, *_STANDARD))
    # A subclass may have changed what such a method calls.
    ours = isinstance(layer, KernelEnv) or type(layer).__module__.startswith(_FORGETFUL)
    return ours and function is not None and function.__module__.startswith(_FORGETFUL)


def known_to_forget(env: gym.Env) -> bool:
    """Whether a seeded reset is sure to make it as good as new."""
    return all(_known(layer, "reset") and _known(layer, "step") for layer in layers(env))


def state(env: gym.Env) -> bytes | None:
    """All that the env and its wrappers hold, to compare. None if some is hidden from Python."""
    held = []
    for layer in layers(env):
        if type(layer) not in _STANDARD:
            skipped = _NOT_STATE | _KERNEL_EPISODE if isinstance(layer, KernelEnv) else _NOT_STATE
            held.append({name: x for name, x in vars(layer).items() if name not in skipped})
    return frozen(held)


def trace(env: gym.Env, seed: int, action_seed: int | None = None) -> Iterator[tuple[Any, ...]]:
    """Endless (observation, reward, ended, success) under random actions, which by default `seed`
    fixes too."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed if action_seed is None else action_seed)
    for episode in itertools.count(seed):
        yield env.reset(seed=episode)[0], 0.0, False, False
        ended = False
        while not ended:
            observation, reward, terminated, truncated, info = env.step(actions.sample())
            ended = bool(terminated or truncated)
            yield observation, reward, ended, bool(info.get("is_success"))


def common_state(env: gym.Env) -> Common | None:
    """What copies of this env have in common. None if their steps are known to read none of it."""
    if all(_known(layer, "step") for layer in layers(env)):
        return None
    functions = [x for layer in layers(env) for x in vars(layer).values() if inspect.isroutine(x)]
    return Common([*map(type, layers(env)), *functions])


def coexist(name: str, new: Callable[[], gym.Env], common: Common) -> bool:
    """Whether copies can take turns to step without changing each other's episodes, as they would
    if they shared a simulator or seeded a global random generator."""
    touched = False

    def alone(steps: int, deadline: float = np.inf) -> list[bytes]:
        nonlocal touched
        moments = []
        with closing(new()) as env:
            before = common.now()
            for moment in itertools.islice(trace(env, 0), steps):
                moments.append(pickle.dumps(moment))
                if len(moments) > 3 and time.monotonic() > deadline:
                    break
            touched |= common.now() != before
        return moments

    try:
        expected = alone(100, time.monotonic() + 0.05)
        if alone(len(expected)) != expected:
            logging.getLogger("animatgym").warning(
                "%s gives other episodes for the same seed, so its results will not repeat.", name
            )
            return False
        with closing(new()) as env, closing(new()) as other:
            together = zip(expected, trace(other, 1), trace(env, 0), strict=False)
            return not touched and all(a == pickle.dumps(b) for a, _, b in together)
    except Exception:  # such as at a forbidden action; one copy at a time is always right
        return False
