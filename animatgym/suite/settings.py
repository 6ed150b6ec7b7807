"""The description of a condition, and whether stored runs still belong to it."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import platform
import textwrap
import zlib
from importlib import metadata
from typing import Any

from animatgym.evolve import description
from animatgym.evolve.behaviour import distinct_episodes
from animatgym.evolve.choice import default_method
from animatgym.evolve.named import get_task
from animatgym.suite.study import BASELINES, Condition


def describe(condition: Condition) -> dict[str, Any]:
    """The settings in effect, with defaults written out: a later default may be another."""
    task = get_task(condition.task)
    settings: dict[str, Any] = {
        "task": description.of_task(task),
        "unseen": condition.unseen,
        "method": condition.method,
    }
    seeds = task.unseen_seeds(condition.unseen)
    if not task.deterministic and (distinct := distinct_episodes(task.source, seeds)):
        settings["distinct_episodes"] = distinct
    if condition.method not in BASELINES:
        encoding = condition.make_encoding()
        settings |= {"evaluations": condition.evaluations, **description.of_encoding(encoding)}
        if condition.method in ("default", "feed"):
            settings |= default_method(task, encoding, workers=1).describe()
    if condition.again:
        again = {label: get_task(other) for label, other in condition.again.items()}
        settings["again"] = {label: description.of_task(other) for label, other in again.items()}
        settings["again_evaluations"] = condition.again_evaluations
    return description.as_data(settings)


def from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Its grid GA always had the paper's rule, and its checksums counted comments too."""
    method = "paper-grid" if settings.get("method") == "grid" else settings.get("method")
    kept = {{"sources": "texts"}.get(name, name): value for name, value in settings.items()}
    if "has_success" in (task := dict(kept.get("task", {}))):  # which overlooked `is_success`
        task["shows_success"] = task.pop("has_success")
        kept["task"] = task
    return kept | {"method": method, "version": 1}


def difference(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Where two settings first differ, in words. Format version 1 recorded less."""
    if old.get("version") != new.get("version"):
        old, new = _recorded_by_both(old, new), _recorded_by_both(new, old)
    return description.difference(old, new)


#: Of a task, in format version 1, which left out those that were None.
_ALWAYS_RECORDED = "options", "time_limit", "wrappers", "threshold"


def _recorded_by_both(settings: object, other: object, of_task: bool = False) -> Any:
    if not (isinstance(settings, dict) and isinstance(other, dict)):
        return settings
    kept = {}
    for name, value in settings.items():
        if of_task and name in _ALWAYS_RECORDED:
            kept[name] = value
        elif name in other or name == "normalization_behaviour":
            kept[name] = _recorded_by_both(value, other.get(name), name == "task")
    return kept


def sources(condition: Condition, *, as_text: bool = False) -> dict[str, str]:
    """Checksums of the user's own classes and functions, so that an edit counts as a change."""
    task = get_task(condition.task)
    parts: dict[str, Any] = {
        "env": type(task.example.unwrapped),
        "make": task.env,
        "fitness": task.fitness,
    }
    if condition.method not in BASELINES:
        encoding = condition.make_encoding()
        parts |= {"encoding": type(encoding), "controller": getattr(encoding, "controller", None)}
    sums = {}
    for name, part in parts.items():
        package = str(getattr(part, "__module__", "")).partition(".")[0]
        if callable(part) and package not in ("animatgym", "gymnasium"):
            with contextlib.suppress(OSError, TypeError):  # typed at a prompt: there is no source
                text = inspect.getsource(part) if as_text else _code(part)
                sums[name] = f"{zlib.crc32(text.encode()):08x}"
    return sums


def _code(part: Any) -> str:
    """Its source, less comments and layout."""
    text = textwrap.dedent(inspect.getsource(getattr(part, "py_func", part)))
    try:
        return ast.unparse(ast.parse(text))
    except SyntaxError:  # a lambda, on a line that is only a part of a statement
        return text


@functools.cache
def versions() -> dict[str, str]:
    packages = ("animatgym", "gymnasium", "numpy", "numba", "brian2", "neat-python")
    return {"python": platform.python_version(), **{p: metadata.version(p) for p in packages}}
