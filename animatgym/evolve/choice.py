"""The evolution methods by name."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from animatgym import checks
from animatgym.controllers import BIB, Encoding
from animatgym.evolve import grid, neat, racing  # noqa: F401, each of which registers its methods
from animatgym.evolve.method import Method
from animatgym.evolve.search import Judged, Search
from animatgym.evolve.tasks import Task

#: The built-in methods, by name.
METHODS: dict[str, Any] = {name: k for name, k in Method.known.items() if name != k.__name__}


def method_class(name: str) -> type[Method]:
    """A built-in method, or one whose module has been imported."""
    usable = [n for n, k in Method.known.items() if not inspect.isabstract(k) and k is not Judged]
    return Method.known[checks.one_of("method", name, usable)]


def make_method(
    name: str,
    task: Task | str,
    encoding: Encoding,
    seed: int,
    workers: int | None,
    options: Mapping[str, object] | None = None,
) -> Search:
    kind = method_class(name)
    if not issubclass(kind, Search):
        return Judged(kind, task, encoding, seed, workers)
    return kind(task, encoding, seed=seed, workers=workers, **options or {})


def default_name(encoding: Encoding) -> str:
    return "neat" if isinstance(encoding, BIB) else "racing"


def default_method(
    task: Task | str, encoding: Encoding, *, seed: int = 0, workers: int | None = None
) -> Search:
    """What `animatgym evolve` uses: NEAT for Brain in a Box, and Racing for all else.

    Args:
        task, encoding, seed, workers: as for `Search`.
    """
    return make_method(default_name(encoding), task, encoding, seed, workers)
