"""The same kernels with another number of lanes."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from numba.core.dispatcher import Dispatcher

from animatgym import checks
from animatgym.lanes.kinds import Kernel
from animatgym.lanes.primitive import Primitive
from animatgym.lanes.rebinding import Rebinding
from animatgym.lanes.rules import WIDTH, WIDTHS


class _AtWidth(Rebinding):
    def __init__(self, width: int, keep: tuple[Kernel, ...] = ()) -> None:
        super().__init__({kernel: kernel for kernel in keep})
        self.width = width

    def substitute(self, value: object) -> object:
        return value.at(self.width) if isinstance(value, Primitive) else value

    def finish(self, original: Any, function: FunctionType) -> Kernel:
        if not isinstance(original, Dispatcher):
            return function
        return type(original)(
            function,
            locals=original.locals,
            targetoptions=dict(original.targetoptions),
            pipeline_class=original._compiler.pipeline_class,
        )


_rebinding = functools.cache(_AtWidth)


@functools.cache
class _Keeping(_AtWidth):
    """For one kernel. All else that it calls gets the usual copy, which is compiled only once."""

    def __init__(self, kernel: Kernel, width: int, keep: tuple[Kernel, ...]) -> None:
        super().__init__(width, keep)
        self.kernel = kernel

    def _copy(self, original: Kernel) -> Kernel:
        if original is self.kernel:
            return super()._copy(original)
        return _rebinding(self.width)(original)


def check_width(width: int) -> int:
    return checks.one_of("width", checks.whole("width", width, 1, max(WIDTHS)), WIDTHS)


def at_width(kernel: Kernel, width: int, keep: tuple[Kernel, ...] = ()) -> Kernel:
    """A kernel, and all that it calls, with another number of lanes.

    Args:
        kernel: what `kernel` or `compiled` made.
        width: 1, 16 or 32. Arrays that it takes as rows must be made with `aligned(width=...)`.
        keep: kernels that it calls itself, and which stay at 16 lanes, as any must that
            reads `WIDTH`.
    """
    width = check_width(width)
    if width == WIDTH:
        return kernel
    return (_Keeping(kernel, width, keep) if keep else _rebinding(width))(kernel)
