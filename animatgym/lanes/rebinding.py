"""The same kernel with other primitives: for another width of lanes, plain Python or PyTorch."""

from __future__ import annotations

import builtins
import sys
import threading
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from animatgym.lanes.fingerprint import names_in
from animatgym.lanes.kinds import Kernel
from animatgym.lanes.plain_memory import like


class Rebinding:
    """Copies kernels, and every kernel that they call, with some of their globals replaced.

    It finds kernels and primitives in globals, closures, defaults, tuples and modules.

    Args:
        replacements: pairs of a primitive or a kernel, and what stands in for it.
        finish: makes the copy of a kernel from its copied function.
    """

    def __init__(
        self,
        replacements: Mapping[Any, object],
        finish: Callable[[FunctionType], Kernel] = lambda function: function,
    ) -> None:
        self._finish = finish
        self._copying = threading.Lock()  # no thread may be given a copy that is half made
        # The originals are kept too, so that no other object can take their ids.
        self._known = {id(old): (old, new) for old, new in replacements.items()}

    def __call__(self, kernel: Kernel) -> Kernel:
        """The copy of a kernel, which is made only once."""
        with self._copying:
            return self._replaced(kernel, frozenset())

    def substitute(self, value: object) -> object:
        """For subclasses: what stands in for a value that is neither listed nor a kernel."""
        return value

    def finish(self, original: Kernel, function: FunctionType) -> Kernel:
        """For subclasses: the copy of a kernel, from its copied function."""
        return self._finish(function)

    def _replaced(self, value: Any, names: frozenset[str], within: tuple[object, ...] = ()) -> Any:
        """`names` are the attributes that may be read, and `within` the modules on the way here."""
        if id(value) in self._known:
            return self._known[id(value)][1]
        if _is_copied(value):
            return self._copy(value)
        if isinstance(value, tuple):
            items = [self._replaced(item, names, within) for item in value]
            same = all(new is old for new, old in zip(items, value, strict=True))
            return value if same else like(value, items)
        if isinstance(value, ModuleType) and value not in within:
            return self._module(value, names, (*within, value))
        return self.substitute(value)

    def _module(
        self, module: ModuleType, names: frozenset[str], within: tuple[object, ...]
    ) -> ModuleType:
        old = vars(module)
        new = {name: self._replaced(old[name], names, within) for name in names & old.keys()}
        if all(new[name] is old[name] for name in new):
            return module
        twin = ModuleType(module.__name__)
        vars(twin).update(old | new)
        return twin

    def _copy(self, original: Kernel) -> Kernel:
        function: Any = getattr(original, "py_func", original)
        names = frozenset(names_in(function.__code__))
        space = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = FunctionType(function.__code__, space, None, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        finished = self.finish(original, twin)
        self._known[id(original)] = original, finished  # first, in case it calls itself
        visible = vars(builtins) | space
        for name in names & visible.keys():
            space[name] = self._replaced(visible[name], names)
        for cell, old in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._replaced(old.cell_contents, names)
        twin.__defaults__ = self._replaced(function.__defaults__, names)
        return finished


def _is_copied(value: object) -> bool:
    if isinstance(value, Dispatcher):
        return value._can_compile  # or it has fixed signatures, which hold no lanes
    # With the compiler off, `numba.njit` leaves a helper as the function that it was.
    if numba.config.DISABLE_JIT and isinstance(value, FunctionType):
        package = (value.__module__ or "").partition(".")[0]
        return package not in sys.stdlib_module_names and package not in ("numba", "numpy")
    return False
