"""What a function is known by in the cache: its bytecode and all that it refers to, recursively."""

from __future__ import annotations

import dis
import enum
import functools
import hashlib
import re
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.typing.templates import builtin_registry
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from animatgym.lanes.primitive import Primitive

#: Their versions are in the key, so their functions are known by name.
_LIBRARIES = ("builtins", "cmath", "llvmlite", "math", "numba", "numpy", "operator")
_PLAIN = (bool, int, float, complex, str, bytes, range, slice, type(None), np.dtype)
#: The parts of numba's symbols that differ from one process to the next.
_SERIAL_NUMBERS = re.compile(r"B\d+v\d+|pickle(buf|data)\.\d+|\$\d+")


class Fingerprint(NamedTuple):
    digest: str
    #: The attributes that its code, or any that it calls, may take from a module or an object.
    names: frozenset[str]
    #: The name of a function within it that has changed in this process, if one has.
    changed: str | None


#: numba freezes a function's globals as it compiles. So once a function differs from what it was
#: at first, there is no telling which values its code holds, even if it changes back.
_at_first: dict[Any, tuple[str, list[Any]]] = {}
_changed: set[Any] = set()


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:24]


def fingerprint(dispatcher: Dispatcher) -> Fingerprint:
    """Its digest changes whenever the function would compile differently."""
    return _Survey({}).fingerprint(dispatcher)


def describe_types(kind: object) -> str:
    """Text for a numba type or a tuple of them. numba's own leaves out a named tuple's fields."""
    named = getattr(kind, "instance_class", None)
    own = f"{_name(named)}{list(getattr(named, '_fields', named))}" if named else ""
    if isinstance(kind, tuple | numba.types.BaseTuple):
        return f"{own}({','.join(map(describe_types, kind))})"
    return f"{own}{kind}"


class _Survey:
    """A walk over all that one function refers to. The functions that it calls get their own."""

    def __init__(self, known: dict[Any, Fingerprint | None]) -> None:
        self.known = known
        self.lines: list[str] = []
        self.names: set[str] = set()
        self.callees: list[Any] = []
        self.seen: dict[int, tuple[int, Any]] = {}  # it keeps each alive, so that no id is reused
        #: The modules, classes and objects that were met, each with the names taken from it so far.
        self.holders: list[tuple[Any, set[str]]] = []

    def fingerprint(self, function: Callable[..., object]) -> Fingerprint:
        self.known[function] = None
        self.enter(function)
        # One function may pass a module to another, so the names are those of the whole walk.
        while any(self.names - taken for _, taken in self.holders):
            for number, (holder, taken) in enumerate(self.holders):
                self.take(number, holder, taken)
        own = digest("\n".join(self.lines)), self.callees
        if _at_first.setdefault(function, own) != own:
            _changed.add(function)
        called = [found for found in map(self.known.get, self.callees) if found]
        changes = [found.changed for found in called if found.changed]
        if function in _changed:
            changes.append(function.__name__)
        places = [list(self.known).index(callee) for callee in self.callees]
        whole = digest(repr((own[0], places, [found.digest for found in called])))
        result = Fingerprint(whole, frozenset(self.names), min(changes, default=None))
        self.known[function] = result
        return result

    def take(self, number: int, holder: object, taken: set[str]) -> None:
        wanted = self.names - taken
        taken |= wanted
        kind = holder if isinstance(holder, type) else type(holder)
        spaces: list[Any] = [vars(base) for base in kind.__mro__ if not _is_library(base)]
        if holder is not kind:
            spaces.append(getattr(holder, "__dict__", {}))
        for space in spaces:
            for name in sorted(wanted & space.keys()):
                slot = isinstance(space[name], types.MemberDescriptorType)
                self.add(number, name, getattr(holder, name, None) if slot else space[name])

    def enter(self, function: Any) -> None:
        """Add the code of a dispatcher, an intrinsic or a Python function."""
        if isinstance(function, Dispatcher):
            self.add(function.targetoptions, function.locals, _compiled_unseen(function))
            function = function.py_func
        elif isinstance(function, _Intrinsic):
            function = function._defn
        else:
            self.add(_overloads(function))
        code = function.__code__
        self.names.update(names_in(code))
        self.add(code, function.__defaults__, function.__kwdefaults__)
        space = function.__globals__
        self.add(*((name, space[name]) for name in _globals(code) if name in space))
        self.add(*(cell.cell_contents for cell in function.__closure__ or ()))

    def call(self, function: Callable[..., object]) -> None:
        if function not in self.known:
            _Survey(self.known).fingerprint(function)
        self.lines.append("a function")
        self.callees.append(function)
        found = self.known[function]
        if found:  # or it is one of this function's callers, whose own walk is under way
            self.names |= found.names

    def add(self, *values: object) -> None:
        self.lines.append(f"{len(values)} values")
        for value in values:
            if type(value) in _PLAIN or isinstance(value, np.dtype | numba.types.Type):
                self.lines.append(repr(value))
            elif isinstance(value, tuple):
                self.add(*value)
                if type(value) is not tuple:
                    self.add(type(value))
            elif id(value) in self.seen:
                self.lines.append(f"again {self.seen[id(value)][0]}")
            else:
                self.seen[id(value)] = len(self.seen), value
                self.describe(value)

    def describe(self, value: Any) -> None:
        if isinstance(value, Primitive):  # its source is in the key already
            self.add(value.__name__, value.width)
        elif isinstance(value, Dispatcher | _Intrinsic):
            self.call(value)
        elif isinstance(value, types.CodeType):
            self.add(value.co_code, value.co_exceptiontable, value.co_consts)
            self.add(value.co_names, value.co_varnames, value.co_freevars, value.co_argcount)
        elif isinstance(value, np.ndarray | np.generic):
            self.add(value.dtype, value.shape, value.strides, digest(value.tobytes()))
        elif isinstance(value, DUFunc):
            self.add(value._dispatcher.py_func, value._frozen and tuple(value.types))
        elif isinstance(value, GUFunc):
            self.add(value.gufunc_builder.py_func, value.signature)
        elif isinstance(value, JitClassType):
            kind = value.class_type
            self.add(kind.struct, kind.jit_methods, kind.jit_props, kind.jit_static_methods)
        elif isinstance(value, enum.Enum):
            self.add(type(value), value.name, value.value)
        elif isinstance(value, Mapping):
            self.add(*value.items())
        elif isinstance(value, list):
            self.add(*value)
        elif isinstance(value, set | frozenset):
            self.add(*sorted(value, key=repr))
        elif isinstance(value, functools.partial):
            self.add(value.func, value.args, value.keywords)
        elif isinstance(value, types.MethodType):
            self.add(value.__func__, value.__self__)
        elif isinstance(value, staticmethod | classmethod):
            self.add(value.__func__)
        elif isinstance(value, property):
            self.add(value.fget)
        elif _is_library(value):
            self.lines.append(_name(value) if hasattr(value, "__name__") else repr(value))
        elif isinstance(value, types.FunctionType):
            self.call(value)
        else:
            self.hold(value)

    def hold(self, value: object) -> None:
        """A module, a class or an object. Kernels read modules, and the Python in an `@overload`
        or an intrinsic reads anything."""
        self.holders.append((value, set()))
        if isinstance(value, types.ModuleType):
            return
        self.add(_name(value if isinstance(value, type) else type(value)))
        self.add(getattr(value, "__wrapped__", None))
        self.names.update(
            ("_fields", "_field_defaults", "_member_map_")
        )  # numba itself reads these
        self.names.update(("__init__", "__call__", "__getitem__", "__getattr__"))
        if isinstance(value, int | float | str) or not hasattr(value, "__dict__"):
            self.lines.append(repr(value))  # it has contents that are not attributes


@functools.cache
def _compiled_unseen(dispatcher: Dispatcher) -> list[str]:
    """The code that it had when first met, which may hold globals that have since changed."""
    modules = [result.library.get_llvm_str() for result in dispatcher.overloads.values()]
    return [digest(_SERIAL_NUMBERS.sub("", module)) for module in modules]


def _overloads(function: types.FunctionType) -> list[Any]:
    """What `@overload` has registered for a Python function, in any file."""
    kinds = [kind for value, kind in builtin_registry.globals if value is function]
    templates = [template for kind in kinds for template in getattr(kind, "templates", ())]
    overloads = [template for template in templates if hasattr(template, "_overload_func")]
    return [(template._overload_func, template._jit_options) for template in overloads]


def names_in(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that some code, or a function inside it, may read."""
    inner = [const for const in code.co_consts if isinstance(const, types.CodeType)]
    return code.co_names + tuple(name for const in inner for name in names_in(const))


@functools.cache
def _globals(code: types.CodeType) -> tuple[str, ...]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [const for const in code.co_consts if isinstance(const, types.CodeType)]
    return tuple(dict.fromkeys(own + [name for const in inner for name in _globals(const)]))


def _name(value: Any) -> str:
    module = getattr(value, "__module__", None)
    return f"{module}.{getattr(value, '__qualname__', value.__name__)}"


def _is_library(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        module = value.__name__
    elif isinstance(value, type | types.FunctionType):
        module = value.__module__
    else:
        module = type(value).__module__
    return (module or "").partition(".")[0] in _LIBRARIES
