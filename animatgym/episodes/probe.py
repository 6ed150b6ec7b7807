"""Finding out about someone's env what Gymnasium's interface does not tell."""

from __future__ import annotations

import copy
import io
import itertools
import pickle
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from animatgym.envs.base import KernelEnv

#: Modules whose envs the tests show to be as new after `reset(seed=...)`.
_FORGETFUL = (
    "animatgym.envs.",
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.mujoco.",
    "gymnasium.envs.toy_text.",
)
_STANDARD = OrderEnforcing, PassiveEnvChecker, TimeLimit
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


class _StatePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, gym.Space):  # all that changes in it, in a tenth of the time
            return list, ([getattr(value, "_np_random", None)],)
        if isinstance(value, np.random.Generator):
            return dict, (value.bit_generator.state,)
        return super().reducer_override(value)


def state(env: gym.Env) -> bytes | None:
    """All that the env and its wrappers hold, to compare. None if some is hidden from Python."""
    held = []
    for layer in layers(env):
        if type(layer) not in _STANDARD:
            skipped = _NOT_STATE | _KERNEL_EPISODE if isinstance(layer, KernelEnv) else _NOT_STATE
            held.append({name: x for name, x in vars(layer).items() if name not in skipped})
    file = io.BytesIO()
    try:
        _StatePickler(file).dump(held)
    except Exception:  # whatever anyone's objects raise when they are pickled
        return None
    return file.getvalue()


def trace(env: gym.Env, seed: int, action_seed: int | None = None) -> Iterator[tuple[Any, ...]]:
    """Endless (observation, reward, ended) under random actions, which by default `seed` fixes."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed if action_seed is None else action_seed)
    for episode in itertools.count(seed):
        yield env.reset(seed=episode)[0], 0.0, False
        ended = False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(actions.sample())
            ended = bool(terminated or truncated)
            yield observation, reward, ended


def coexist(example: gym.Env, new: Callable[[], gym.Env]) -> bool:
    """Whether copies can take turns to step without changing each other's episodes, as they would
    if they shared a simulator or seeded a global random generator."""
    if all(_known(layer, "step") for layer in layers(example)):
        return True

    def alone(steps: int, deadline: float = np.inf) -> list[bytes]:
        moments = []
        with closing(new()) as env:
            for moment in itertools.islice(trace(env, 0), steps):
                moments.append(pickle.dumps(moment))
                if len(moments) > 3 and time.monotonic() > deadline:
                    break
        return moments

    try:
        before = _global_generators()
        expected = alone(100, time.monotonic() + 0.05)
        uses_globals = _global_generators() != before
        if alone(len(expected)) != expected:
            return True  # no seed fixes its episodes, so there is nothing to preserve
        with closing(new()) as env, closing(new()) as other:
            together = zip(expected, trace(other, 1), trace(env, 0), strict=False)
            return not uses_globals and all(a == pickle.dumps(b) for a, _, b in together)
    except Exception:  # such as at a forbidden action; one copy at a time is always right
        return False


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))
