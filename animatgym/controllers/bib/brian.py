"""brian2, imported without its changes to the process, and used apart from the user's settings."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

#: brian2 keeps its names and caches in globals, so only one thread at a time builds a network.
LOCK = threading.RLock()
_built = 0

#: The preferences that can change what a network does. The code target stays the user's choice.
PREFERENCES = {
    "core.default_float_dtype": np.float64,
    "core.default_integer_dtype": np.int32,
    "core.stop_on_keyboard_interrupt": False,
    "codegen.loop_invariant_optimisations": True,
    "codegen.string_expression_target": "numpy",
    "legacy.refractory_timing": False,
}


@functools.cache
def brian2() -> Any:
    """The module. A plain import takes over Ctrl-C, which fails off the main thread, and also
    uncaught exceptions and warnings."""
    from unittest.mock import patch  # here, since it is slow to load

    importer, install = threading.get_ident(), signal.signal

    def install_for_others(number: int, handler: Any) -> Any:
        if threading.get_ident() == importer and number == signal.SIGINT:
            return signal.getsignal(number)
        return install(number, handler)

    with LOCK, patch.object(signal, "signal", install_for_others):
        excepthook, showwarning = sys.excepthook, warnings.showwarning
        try:
            return importlib.import_module("brian2")
        finally:
            importer = 0  # in case a module has kept the stand-in
            sys.excepthook = excepthook
            if warnings.showwarning is not showwarning:
                logging.captureWarnings(False)


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """Meanwhile brian2 has its runtime device and `PREFERENCES`, whatever the user has chosen."""
    preferences = brian2().prefs.prefs
    # `set_device` would reset the user's device on the way back.
    devices: Any = sys.modules["brian2.devices.device"]
    with LOCK:
        device = devices.active_device
        theirs = {name: preferences[name] for name in PREFERENCES}
        devices.active_device = devices.runtime_device
        preferences.update(PREFERENCES)
        try:
            yield
        finally:
            devices.active_device = device
            preferences.update(theirs)


def code_class() -> Any:
    """How brian2 is to run a network: by NumPy, which compiles nothing, unless the user has named
    a target in `brian2.prefs.codegen.target`."""
    b2 = brian2()
    return b2.NumpyCodeObject if b2.prefs.codegen.target == "auto" else None


def make_room(size: int) -> None:
    """Before a network of this many neurons and links, and now and then, free what earlier ones
    left: their arrays, which sit in reference cycles, and what brian2 keeps for each size."""
    global _built
    _built += size + 50_000
    if _built > 500_000:
        _built, b2 = 0, brian2()
        b2.codegen.translation.make_statements._cache.clear()
        b2.StateUpdateMethod.apply_stateupdater._cache.clear()
        b2.exact.__call__._cache.clear()
        gc.collect()
