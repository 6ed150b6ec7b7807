"""Wrappers as text, such as "FrameStackObservation(4)" or "minigrid.wrappers:ImgObsWrapper"."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium as gym

from animatgym import checks, plugins

Wrapper = Callable[[gym.Env], gym.Env]

_FORM = re.compile(r"\s*(?:([\w.]+)[:.])?(\w+)\s*(\(.*\))?\s*", re.S)
#: They write files or open windows, which is not for a stored policy to decide.
_OUTWARD = "RecordVideo", "HumanRendering"


class _Parsed(NamedTuple):
    module: str
    name: str
    arguments: list[Any]
    options: dict[str, Any]


def _parse(text: str) -> _Parsed:
    try:
        module, name, brackets = _FORM.fullmatch(text).groups()  # type: ignore[union-attr]
        call: Any = ast.parse(f"f{brackets or '()'}", mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise ValueError("there is more than one call")
        arguments = list(map(ast.literal_eval, call.args))
        options = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
    except (AttributeError, SyntaxError, TypeError, ValueError):
        raise ValueError(
            "a wrapper is written Name or module:Name, with any plain values in brackets, as in "
            f"FrameStackObservation(stack_size=4), not {text!r:.200}"
        ) from None
    return _Parsed(module or "gymnasium.wrappers", name, arguments, options)


def resolve(text: str) -> Wrapper:
    """The wrapper that a user has named. This imports its module."""
    parsed = _parse(text)
    module = sys.modules.get(parsed.module) or plugins.module(parsed.module)
    name = parsed.name
    if not hasattr(module, name):
        name = checks.one_of("wrapper", name, [n for n in dir(module) if _is_wrapper(module, n)])
    return functools.partial(_wrap, getattr(module, name), parsed.arguments, parsed.options)


def _wrap(
    kind: Callable[..., gym.Env], arguments: list[Any], options: dict[str, Any], env: gym.Env
) -> gym.Env:
    return kind(env, *arguments, **options)


def _is_wrapper(module: ModuleType, name: str) -> bool:
    kind = vars(module).get(name)
    return isinstance(kind, type) and issubclass(kind, gym.Wrapper)


def check_stored(text: str) -> None:
    """Raise a ValueError unless a file may choose this wrapper. It must be a wrapper class that has
    been imported already, and only Gymnasium's own may be given text, which could be a path."""
    parsed = _parse(text)
    module = sys.modules.get(parsed.module)
    name = checks.spelt(parsed.name, vars(module) if module else ())
    has_text = re.search("['\"]", text) and parsed.module != "gymnasium.wrappers"
    if not (module and _is_wrapper(module, name)) or name in _OUTWARD or has_text:
        raise ValueError(f"a file cannot choose to run the wrapper {text}")
