"""Everything but the seed that a run's result depends on, as JSON data."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import platform
import re
import zlib
from importlib import metadata
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.envs.base import KernelEnv
from animatgym.evolve.choice import default_method
from animatgym.evolve.tasks import Task, get_task
from animatgym.suite.study import BASELINES, Condition

PROBE_STEPS = 30


def describe(condition: Condition) -> dict[str, Any]:
    """The settings in effect, with defaults written out: a later default may be another."""
    settings: dict[str, Any] = {
        "task": _task(condition.task),
        "unseen": condition.unseen,
        "method": condition.method,
    }
    if condition.method not in BASELINES:
        encoding = condition.make_encoding()
        settings |= {
            "evaluations": condition.evaluations,
            "controller": encoding.name,
            "options": encoding.options,
        }
    if condition.method == "default":
        method = default_method(condition.task, encoding, workers=1)
        settings["method_options"] = {"name": type(method).__name__} | {
            name: value
            for name, value in vars(method).items()
            if isinstance(value, int | float) and not name.startswith(("_", "workers"))
        }
    if condition.again:
        settings["again"] = {label: _task(task) for label, task in condition.again.items()}
        settings["again_evaluations"] = condition.again_evaluations
    return json.loads(json.dumps(settings, default=_plain), parse_constant=str)


def _task(task: Task | str) -> dict[str, Any]:
    task = get_task(task)
    env, spec = task.example, task.example.spec
    options: dict[str, Any] = {}
    for kind in type(env.unwrapped).__mro__[-2::-1]:
        if kind is not KernelEnv and "__init__" in vars(kind):
            parameters = inspect.signature(vars(kind)["__init__"]).parameters.values()
            options |= {p.name: p.default for p in parameters if p.default is not p.empty}
    options |= {**(spec.kwargs if spec else {}), **task.env_options}
    data = {
        "env": spec.id if spec else _plain(task.env),
        "options": {name: value for name, value in options.items() if value is not None},
        "time_limit": spec and vars(spec)["max_episode_steps"],  # not a kernel env's own steps
        "wrappers": spec and [[w.name, w.kwargs] for w in spec.additional_wrappers],
        "trials": task.trials,
        "fitness": _plain(task.fitness),
        "threshold": task.threshold,
        "streak": task.streak,
    }
    if not task.has_success and task.threshold is None:
        data["has_success"] = False
    if isinstance(env.unwrapped, KernelEnv):
        data["probe"] = _probe(task)
    return {name: value for name, value in data.items() if value not in (None, [])}


def _probe(task: Task) -> str:
    """A checksum of a few fixed episodes, which also notices constants that are not options."""
    total = 0
    with contextlib.closing(task.make()) as env:
        space: Any = env.action_space
        action = space.start if isinstance(space, gym.spaces.Discrete) else space.high
        for seed in range(8):
            total = zlib.crc32(env.reset(seed=seed)[0].tobytes(), total)
            for _ in range(PROBE_STEPS):
                observation, reward, terminated, truncated, _ = env.step(action)
                total = zlib.crc32(observation.tobytes() + np.float64(reward).tobytes(), total)
                if terminated or truncated:
                    break
    return f"{total:08x}"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, functools.partial):
        return [_plain(value.func), value.args, value.keywords]
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))


def sources(condition: Condition) -> dict[str, str]:
    """Checksums of the user's own classes and functions, so that an edit counts as a change."""
    task = get_task(condition.task)
    parts: dict[str, Any] = {
        "env": type(task.example.unwrapped),
        "make": task.env,
        "fitness": task.fitness,
    }
    if condition.method not in BASELINES:
        encoding = condition.make_encoding()
        parts |= {"encoding": type(encoding), "controller": getattr(encoding, "controller", None)}
    sums = {}
    for name, part in parts.items():
        package = str(getattr(part, "__module__", "")).partition(".")[0]
        if callable(part) and package not in ("animatgym", "gymnasium"):
            with contextlib.suppress(OSError, TypeError):  # typed at a prompt: there is no source
                sums[name] = f"{zlib.crc32(inspect.getsource(part).encode()):08x}"
    return sums


def difference(old: Any, new: Any, path: str = "") -> str:
    """Where two settings first differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        key = next(key for key in {**old, **new} if old.get(key, ...) != new.get(key, ...))
        return difference(old.get(key), new.get(key), f"{path} {key}")
    return f"{path.strip()} is {old!r:.60} in one and {new!r:.60} in the other"


@functools.cache
def versions() -> dict[str, str]:
    packages = ("animatgym", "gymnasium", "numpy", "numba", "brian2", "neat-python")
    return {"python": platform.python_version(), **{p: metadata.version(p) for p in packages}}
