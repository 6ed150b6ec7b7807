"""Users' own parts, named as `module:Name`. Only what a user has typed may come here."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from animatgym import checks


def module(name: str) -> ModuleType:
    """Import a module, which may also be a file in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name.removesuffix(".py"))
    except (ModuleNotFoundError, TypeError, ValueError) as error:
        raise ImportError(
            f"cannot import {name!r} ({error}). Is it in this folder, or on PYTHONPATH?"
        ) from error


def find(text: str) -> object:
    """What `module:Name` names."""
    where, _, name = text.rpartition(":")
    found = module(where)
    public = [name for name in dir(found) if not name.startswith("_")]
    return getattr(found, name if hasattr(found, name) else checks.one_of("name", name, public))
