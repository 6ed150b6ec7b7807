"""Users' own parts, named as `module:Name`. Only what a user has typed may come here."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from types import ModuleType

from animatgym import checks


def module(name: str) -> ModuleType:
    """Import a module, which may also be a file in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    bare = name.removesuffix(".py")
    if not bare or bare.startswith("."):
        raise ImportError(f"cannot import {name!r}: give a module's name, such as mine")
    try:
        return importlib.import_module(bare)
    except (ModuleNotFoundError, TypeError, ValueError) as error:
        if isinstance(error, ModuleNotFoundError) and f"{bare}.".startswith(f"{error.name}."):
            raise ImportError(
                f"cannot import {name!r} ({error}). Is it in this folder, or on PYTHONPATH?"
            ) from error
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {frame.lineno}" for frame in frames if frame.name == "<module>"]
        raise ImportError(
            f"the module {name!r} fails{''.join(lines[:1])}: {type(error).__name__}: {error}"
        ) from error


def find(text: str) -> object:
    """What `module:Name` names."""
    where, _, name = text.rpartition(":")
    found = module(where)
    public = [name for name in dir(found) if not name.startswith("_")]
    return getattr(found, name if hasattr(found, name) else checks.one_of("name", name, public))
