"""The two decorators, and a disk cache whose key covers every kernel that a function reaches.

numba's own cache misses on closures, overlooks edits in other files, and raises when no folder is
writable. Here a function is known by its bytecode and by all that it refers to, recursively.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, compiler_machinery, lowering, serialize, typed_passes
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher
from numba.misc.appdirs import AppDirs
from numba.np.ufunc.dufunc import DUFunc

from animatgym.files import write_atomically

Kernel = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Lower(lowering.Lower):
    def post_lower(self) -> None:
        super().post_lower()
        # A kernel's loops run a few times each. Unrolled, they are slower, and slower to compile.
        self.function.attributes.add("optsize")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "animatgym_lowering"
    lowering_class = _Lower


class _KernelCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        usual = typed_passes.NativeLowering
        manager.passes = [
            (_Lowering if step is usual else step, name) for step, name in manager.passes
        ]
        manager.finalize()
        return [manager]


class _Kernel(CPUDispatcher):
    """It has no entry point for Python, which saves compiling one, until Python calls it."""

    @functools.cached_property
    def _for_python(self) -> Kernel:
        return compiled(self.py_func, allocates=False)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._for_python(*args, **keywords)


def kernel(function: Kernel) -> Kernel:
    """Compile a function for other compiled code to inline. It cannot allocate, and so pays for
    no reference counts."""
    inline = {"nopython": True, "_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
    return _Kernel(function, targetoptions=_OPTIONS | inline, pipeline_class=_KernelCompiler)


def is_kernel(function: Any) -> bool:
    """Whether a kernel can call it."""
    return isinstance(function, _Kernel)


def compiled(function: Kernel, *, allocates: bool = True) -> Kernel:
    """Compile a function for Python to call, without the GIL, and keep the result on disk."""
    pipeline = compiler.Compiler if allocates else _KernelCompiler
    dispatcher = numba.njit(
        function, nogil=True, _nrt=allocates, pipeline_class=pipeline, **_OPTIONS
    )
    dispatcher._cache = _Cache(dispatcher)
    return dispatcher


def cache_folder() -> Path:
    """Where compiled code is kept. It can be deleted at any time."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "animatgym") if chosen else Path(AppDirs("animatgym", False).user_cache_dir)


@functools.cache
def _announce() -> None:
    logging.getLogger("animatgym").warning("Compiling kernels; later runs will find them cached.")


class _Cache(caching.NullCache):
    """A file for each key, so that processes which compile at the same time cannot mix them up."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = (_fingerprint(self.dispatcher), _toolchain(), str(signature), codegen.magic_tuple())
        return cache_folder() / f"{self.dispatcher.__name__}-{_digest(repr(key))}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            payload = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce()
            # Closures of one function would otherwise share a symbol once they are loaded again.
            name = f"{self.dispatcher.__name__}_{_fingerprint(self.dispatcher)}"
            self.dispatcher.py_func.__qualname__ = name
            return None
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.lifted or result.library.has_dynamic_globals:
            return  # it holds addresses in this process
        if _fingerprint(self.dispatcher, {}) != _fingerprint(self.dispatcher):
            return  # a global has changed since the key was made, and may be in the code
        path = self._path(signature, result.codegen)
        with contextlib.suppress(OSError):  # with no writable folder, compile in every process
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, serialize.dumps(result._reduce()))


def _digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:24]


@functools.cache
def _toolchain() -> tuple[str, ...]:
    sources = (_source(str(path)) for path in sorted(Path(__file__).parent.glob("*.py")))
    return (sys.version, numba.__version__, np.__version__, str(numba.config.BOUNDSCHECK), *sources)


_Fingerprints = dict[Dispatcher, str]
#: numba freezes a function's globals when it first compiles it, and so does this.
_first_seen: _Fingerprints = {}


def _fingerprint(dispatcher: Dispatcher, known: _Fingerprints = _first_seen) -> str:
    if dispatcher not in known:
        text = _describe(dispatcher.py_func, (), (), known) + repr(dispatcher.targetoptions)
        known[dispatcher] = _digest(text)
    return known[dispatcher]


@functools.cache
def _source(filename: str) -> str:
    return _digest(Path(filename).read_bytes()) if Path(filename).is_file() else ""


def _describe(
    value: Any, names: tuple[str, ...], path: tuple[Any, ...], known: _Fingerprints
) -> str:
    """Text that changes whenever `value` would compile differently. `names` are the attributes
    that the code may take from a module, and `path` is what is being described already."""

    def parts(*values: Any) -> str:
        return f"({','.join(_describe(part, names, (*path, value), known) for part in values)})"

    if any(value is outer for outer in path):
        return "itself"
    if isinstance(value, Dispatcher):
        return "itself" if value.py_func in path[:1] else _fingerprint(value, known)
    if isinstance(value, DUFunc):
        return parts(value._dispatcher.py_func)
    if isinstance(value, _Intrinsic):
        return _source(value._defn.__code__.co_filename) + parts(value._defn.__code__)
    if isinstance(value, types.FunctionType) and not _is_library(value.__module__):
        names = _names(value.__code__)
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        # A plain function that a kernel calls has an @overload, most likely in the same file.
        overloads = _source(value.__code__.co_filename) if path else ""
        return overloads + parts(value.__code__, value.__defaults__, *used, *closure)
    if isinstance(value, types.CodeType):
        return parts(value.co_code, value.co_names, value.co_varnames, value.co_consts)
    if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
        return parts(*(vars(value)[name] for name in names if name in vars(value)))
    if isinstance(value, tuple):
        return str(getattr(value, "_fields", "")) + parts(*value)
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{value.shape}{_digest(value.tobytes())}"
    if isinstance(value, type):
        members = [*getattr(value, "_field_defaults", {}).items(), *getattr(value, "_fields", ())]
        return value.__name__ + parts(*members, *getattr(value, "__members__", {}).items())
    return getattr(value, "__name__", None) or repr(value)


def _names(code: types.CodeType) -> tuple[str, ...]:
    inner = [const for const in code.co_consts if isinstance(const, types.CodeType)]
    return code.co_names + tuple(name for const in inner for name in _names(const))


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in ("numba", "numpy", "math", "operator")
