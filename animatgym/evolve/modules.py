"""A user's own modules and Gymnasium ids as they are now, which a new worker has not seen."""

from __future__ import annotations

import dataclasses
import functools
import pickle
import site
import sys
import sysconfig
import types
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from numba.core.dispatcher import Dispatcher

from animatgym.episodes import Source
from animatgym.episodes.probe import layers

#: More numbers than this are data, which a module loads for itself, and not a constant.
_MOST_ITEMS = 10_000

#: By module, and then by (class or "", name).
Snapshot = dict[str, dict[tuple[str, str], Any]]


@functools.cache
def libraries() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return *site.getsitepackages(), site.getusersitepackages(), paths["stdlib"], paths["purelib"]


def _users_modules(also: Collection[str]) -> Iterator[tuple[str, types.ModuleType]]:
    """The script itself is left out, since its objects are sent whole."""
    installed = libraries()
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        ours = name.partition(".")[0] in ("animatgym", "__main__", "__mp_main__")
        if isinstance(file, str) and not ours and (name in also or not file.startswith(installed)):
            yield name, module


def _is_constant(value: Any, depth: int = 0) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype != object and value.size <= _MOST_ITEMS
    if type(value) in (tuple, list, set, frozenset, dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        small = len(value) <= _MOST_ITEMS and depth < 4
        return small and all(_is_constant(item, depth + 1) for item in items)
    return value is None or type(value) in (bool, int, float, complex, str, bytes)


def _code(code: types.CodeType) -> Any:
    constants = [_code(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
    return code.co_code, code.co_names, constants


def _members(module: types.ModuleType) -> Iterator[tuple[str, str, Any]]:
    for name, value in list(vars(module).items()):
        if name.startswith("__"):
            continue
        yield "", name, value
        # A class of its own, or an object that holds settings.
        kind = value if isinstance(value, type) else type(value)
        if kind.__module__ == module.__name__ or kind.__name__.endswith("Namespace"):
            for member, inner in getattr(value, "__dict__", {}).items():
                if member == "__init__" or not member.startswith("__"):
                    yield name, member, inner


def snapshot(also: Collection[str] = ()) -> tuple[Snapshot, Snapshot]:
    """The constants of the user's modules, of `also` and of their classes; and their code."""
    constants: Snapshot = {}
    code: Snapshot = {}
    for name, module in _users_modules(also):
        constants[name], code[name] = {}, {}
        for owner, member, value in _members(module):
            function = value.py_func if isinstance(value, Dispatcher) else value
            if isinstance(function, types.FunctionType):
                code[name][owner, member] = _code(function.__code__)
            elif _is_constant(value):
                constants[name][owner, member] = value
    return constants, code


def adopt(constants: Snapshot, code: Snapshot) -> bool:
    """Give this process's modules those constants. False if their code is another."""
    own_constants, own_code = snapshot(code)
    for name in own_code.keys() & code.keys():
        if own_code[name] != code[name]:
            return False
        module = sys.modules[name]
        for (owner, member), value in constants[name].items():
            target = getattr(module, owner, None) if owner else module
            own = own_constants[name].get((owner, member), ...)
            if target is None or (own is ... and hasattr(target, member)):
                continue  # here it is something live, such as a connection
            if pickle.dumps(own) != pickle.dumps(value):
                (setattr if isinstance(target, type) else object.__setattr__)(target, member, value)
    return True


def defining(source: Source) -> set[str]:
    """The modules that define an env and its wrappers, whose constants a user may have changed
    wherever they are installed."""
    kinds = [kind for layer in layers(source.example) for kind in type(layer).__mro__]
    return {kind.__module__ for kind in kinds if issubclass(kind, gym.Env)} - {gym.Env.__module__}


def registered(source: Source) -> list[EnvSpec]:
    """What a worker must register to make this env."""
    used = source.example.unwrapped.spec
    spec = gym.registry.get(used.id) if used else None
    if spec is None:
        return []
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        kind: Any = load_env_creator(spec.entry_point)
        return [dataclasses.replace(spec, entry_point=kind)]
    return [spec]


def adopt_registry(specs: list[EnvSpec], make: Callable[[], Any]) -> None:
    """Register these. `make` imports the env's modules, which may register them in their way."""
    with warnings.catch_warnings(action="ignore"):  # about ids that are registered twice
        gym.registry.update({spec.id: spec for spec in specs})
        make()
    gym.registry.update({spec.id: spec for spec in specs})
