"""Writes docs/api.md from the docstrings: `make api`. It needs the extras `sb3` and `torch`."""

import importlib
import inspect
import re
from pathlib import Path

from animatgym.lanes.primitive import Primitive

MODULES = [
    "animatgym",
    "animatgym.controllers",
    "animatgym.controllers.citrus",
    "animatgym.controllers.gasnet",
    "animatgym.controllers.bib",
    "animatgym.envs",
    "animatgym.envs.gantry",
    "animatgym.envs.pattern",
    "animatgym.envs.delayed",
    "animatgym.envs.feed",
    "animatgym.evolve",
    "animatgym.suite",
    "animatgym.recording",
    "animatgym.views",
    "animatgym.lanes",
    "animatgym.testing",
    "animatgym.sb3",
    "animatgym.torch",
]
HEAD = """# API reference

Every public class and function, from its docstring. `make api` writes this page.
"""


def public(module):
    """The module's `__all__`; or, for a single file, its own classes and documented functions."""
    for name in getattr(module, "__all__", vars(module)):
        thing = getattr(module, name)
        thing = getattr(thing, "py_func", thing)  # a kernel's function
        is_function = inspect.isfunction(thing) or isinstance(thing, Primitive)
        if name.startswith("_") or not (inspect.isclass(thing) or is_function):
            continue
        listed = hasattr(module, "__all__")
        is_env = module.__name__.startswith("animatgym.envs.")
        if listed or (
            thing.__module__ == module.__name__ and (inspect.isclass(thing) or not is_env)
        ):
            yield name, thing


def parameters(thing):
    """Those that a caller gives. A record's fields are read and not given."""
    if inspect.isclass(thing):
        ours = getattr(thing.__init__, "__module__", "").startswith("animatgym.")
        if issubclass(thing, Exception) or not ours:
            return []
    found = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing).parameters
    return [
        p for p in found.values() if p.name not in ("self", "cls", "typing") and p.name[0] != "_"
    ]


def methods(kind):
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", getattr(member, "fget", member))
        if name[0] != "_" and inspect.isfunction(function) and function.__doc__:
            yield name, function, isinstance(member, property)


def signature(thing):
    def text(p):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = (
            "" if p.default is p.empty else f"={getattr(p.default, '__name__', repr(p.default))}"
        )
        return stars + p.name + (default if len(default) < 30 and "<" not in default else "=...")

    words = []
    for p in parameters(thing):
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(text(p))
    fields = getattr(thing, "_fields", words)
    return f"({', '.join(fields)})" if fields or not inspect.isclass(thing) else ""


def prose(thing):
    """The docstring as Markdown, with its arguments as a list."""
    before, _, arguments = inspect.cleandoc(thing.__doc__ or "").partition("Args:\n")
    listed = re.sub(r"^ {4}([\w*, ]+):", r"- `\1`:", arguments, flags=re.M)
    return (before + re.sub(r"^ {8}", "  ", listed, flags=re.M)).strip()


def entries():
    """(module, name, the class or function, whether it is a property), each once."""
    seen = []
    for module in map(importlib.import_module, MODULES):
        for name, thing in public(module):
            if not any(thing is other for other in seen):
                seen.append(thing)
                yield module, name, thing, False
                for method, function, is_property in (
                    methods(thing) if inspect.isclass(thing) else ()
                ):
                    yield module, f"{name}.{method}", function, is_property


def page():
    parts, last = [HEAD], None
    for module, name, thing, is_property in entries():
        if module is not last:
            parts.append(f"## `{module.__name__}`\n\n{prose(module)}\n")
            last = module
        title = f"`{name}{'' if is_property else signature(thing)}`"
        parts.append(f"{'####' if '.' in name else '###'} {title}\n\n{prose(thing)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
