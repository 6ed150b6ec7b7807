"""The same kernel with other primitives: for another width of lanes, or for PyTorch."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping

from animatgym.lanes.compiler import Kernel, is_kernel


class Rebinding:
    """Copies kernels, and every kernel that they call, with some of their globals replaced.

    Args:
        replacements: pairs of a primitive or a kernel, and what stands in for it.
        finish: makes the copy of a kernel from its copied function.
    """

    def __init__(
        self,
        replacements: Mapping[Callable[..., object], object],
        finish: Callable[[types.FunctionType], Kernel] = lambda function: function,
    ) -> None:
        self._finish = finish
        # The originals are kept too, so that no other object can take their ids.
        self._known: dict[int, tuple[object, object]] = {
            id(old): (old, new) for old, new in replacements.items()
        }

    def __call__(self, kernel: Kernel) -> Kernel:
        return self._replaced(kernel)  # type: ignore[return-value]

    def _replaced(self, value: object) -> object:
        if id(value) in self._known:
            return self._known[id(value)][1]
        if not is_kernel(value):
            return value
        function = value.py_func  # type: ignore[attr-defined]
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        names = dict(function.__globals__)
        twin = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
        self._known[id(value)] = value, self._finish(twin)
        for name in names.keys() & set(function.__code__.co_names):
            names[name] = self._replaced(names[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._replaced(original.cell_contents)
        return self._known[id(value)][1]
