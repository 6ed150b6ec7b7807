"""A primitive is the only thing that is written twice: as LLVM IR, and in plain Python."""

from __future__ import annotations

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.extending import _Intrinsic
from numba.core.typing import Signature

from animatgym.lanes.kinds import Kernel
from animatgym.lanes.rules import WIDTH

Values: TypeAlias = tuple[ir.Value, ...]
Emitter: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
#: The signature of a call and what emits its code; or None, if the types do not fit.
Typed: TypeAlias = tuple[Signature, Emitter] | None


class Primitive(_Intrinsic):
    """An operation for one width of lanes. Both of its forms take that width first.

    Args:
        define: from the numba types of the arguments, it gives `Typed`.
        plain: the same operation on the values of plain Python.
        width: of the lanes that it makes from arrays and plain numbers.
    """

    def __init__(
        self, define: Callable[..., Typed], plain: Callable[..., object], width: int
    ) -> None:
        @functools.wraps(define)
        def definition(typing: object, *kinds: types.Type, **named: types.Type) -> Typed:
            return define(width, *kinds, **named)

        super().__init__(define.__name__, definition, prefer_literal=True)
        self.define = define
        self.plain = plain
        self.width = width
        # For `help` and the API reference, which should show what a kernel passes.
        shown = list(inspect.signature(define).parameters.values())[1:]
        self.__signature__ = inspect.Signature([p.replace(annotation=p.empty) for p in shown])
        self._register()

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self.plain(self.width, *arguments, **keywords)

    def at(self, width: int) -> Primitive:
        return _made(self.define, self.plain, width)

    def __reduce__(self) -> tuple[object, ...]:
        """By name, when a kernel in a user's script is sent to a worker."""
        return _named, (f"{self.define.__module__}:{self.define.__name__}", self.width)


def _named(name: str, width: int) -> Primitive:
    return pkgutil.resolve_name(name).at(width)


_made = functools.cache(Primitive)


def primitive(plain: Callable[..., object]) -> Callable[[Callable[..., Typed]], Kernel]:
    """Decorate the compiled form of a primitive, given its plain form."""
    return lambda define: _made(define, plain, WIDTH)
