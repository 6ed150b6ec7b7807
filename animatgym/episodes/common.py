"""State that the instances of a class have in common: its own attributes, the globals and closures
that its code uses, and the global random generators. Instances that change it cannot take turns."""

from __future__ import annotations

import contextlib
import dis
import functools
import io
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping

import cloudpickle
import gymnasium as gym
import numpy as np

#: Their own code keeps no such state.
_LIBRARIES = {
    "animatgym",
    "gymnasium",
    "numba",
    "numpy",
    "scipy",
    "torch",
    *sys.stdlib_module_names,
}
#: Anything larger is data, and too slow to keep an eye on.
_MOST_BYTES = 2**20
_ASSIGNMENTS = "STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF"


class _StatePickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> object:
        if isinstance(value, gym.Space):  # all that changes in it, in a tenth of the time
            return list, ([getattr(value, "_np_random", None)],)
        if isinstance(value, np.random.Generator):
            return dict, (value.bit_generator.state,)
        if type(value).__module__ == "torch" and hasattr(value, "tolist"):  # whose pickles vary
            return list, ([value.tolist()],)
        return super().reducer_override(value)


def frozen(value: object) -> bytes | None:
    """The value as it is now, to compare. None if some of it is hidden from Python."""
    file = io.BytesIO()
    try:
        _StatePickler(file).dump(value)
    except Exception:  # whatever anyone's objects raise when they are pickled
        return None
    return file.getvalue()


class Common:
    """Watches what the code of these classes and functions can reach, outside any instance."""

    def __init__(self, code: Iterable[object]) -> None:
        self._seen: set[int] = set()
        self._places: list[tuple[str, Callable[[], object]]] = []
        self._assigned: set[str] = set()
        for part in code:
            self._visit(part)
        readers = [read for _, read in self._places]
        self._watched = [read for read in readers if 0 < len(frozen(read()) or b"") <= _MOST_BYTES]

    def now(self) -> bytes | None:
        torch = sys.modules.get("torch")
        tensors = torch.get_rng_state().numpy() if torch else None
        generators = hash(random.getstate()), np.random.get_state(), tensors
        return frozen([generators, [read() for read in self._watched]])

    def constants(self) -> dict[str, object]:
        """The numbers that the code reads by name, and never assigns."""
        values = {name: read() for name, read in self._places if name not in self._assigned}
        return {name: value for name, value in values.items() if type(value) in (int, float)}

    def _visit(self, code: object) -> None:
        code = getattr(code, "__func__", code)
        package = str(getattr(code, "__module__", "")).partition(".")[0]
        if id(code) in self._seen or package in _LIBRARIES:
            return
        self._seen.add(id(code))
        if isinstance(code, type):
            for base in code.__bases__:
                self._visit(base)
            public = [name for name in vars(code) if not name.startswith(("__", "_abc"))]
            self._look_in(vars(code), [*public, "__init__", "__call__"], [])
        elif isinstance(code, types.FunctionType):
            steps = list(_instructions(code.__code__))
            names = [step.argval for step in steps if step.opcode in dis.hasname]
            self._assigned |= {step.argval for step in steps if step.opname in _ASSIGNMENTS}
            self._look_in(code.__globals__, names, names)
            for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # it is empty
                    self._follow(name, functools.partial(getattr, cell, "cell_contents"), names)

    def _look_in(self, space: Mapping[str, object], names: list[str], used: list[str]) -> None:
        for name in sorted(set(names) & space.keys()):
            self._follow(name, functools.partial(space.get, name), used)

    def _follow(self, name: str, read: Callable[[], object], used: list[str]) -> None:
        """`used` has the attributes that the code may take from a module."""
        value = read()
        if isinstance(value, types.ModuleType):
            if value.__name__.partition(".")[0] not in _LIBRARIES:
                self._look_in(vars(value), used, [other for other in used if other != name])
        elif isinstance(value, type | types.FunctionType | staticmethod | classmethod):
            self._visit(value)
        elif not isinstance(value, property):
            self._places.append((name, read))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
