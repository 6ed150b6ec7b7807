"""The parts that a user names on the command line as `module:Name`."""

from __future__ import annotations

from collections.abc import Callable

from animatgym import plugins
from animatgym.controllers import Encoding
from animatgym.controllers.gasnet import VARIANTS, Variant
from animatgym.evolve import METHODS, Method
from animatgym.evolve.choice import name_of


class OwnParts:
    """Imports them, and gives the names under which they are then known."""

    def __init__(self, modules: list[str] | None) -> None:
        #: Every module that was imported, in order.
        self.modules: list[str] = []
        for module in modules or ():
            self._import(module)

    def _import(self, module: str) -> None:
        plugins.module(module)
        if module not in self.modules:
            self.modules.append(module)

    def _name(
        self, text: str | None, kind: str, name: Callable[[object], str | None]
    ) -> str | None:
        if text is None or ":" not in text:
            return text
        self._import(text.rpartition(":")[0])
        found = plugins.find(text)
        if (known_as := name(found)) is None:
            raise ValueError(f"{text} must be {kind}, but is {found!r:.80}")
        return known_as

    def controller(self, text: str | None) -> str | None:
        return self._name(text, "a subclass of Encoding", _encoding_name)

    def variant(self, text: str | None) -> str | None:
        return self._name(text, "a Variant", lambda x: x.name if isinstance(x, Variant) else None)

    def method(self, text: str | None) -> str | None:
        return self._name(text, "a subclass of Method, or a function", _method_name)


def _encoding_name(found: object) -> str | None:
    return found.name if isinstance(found, type) and issubclass(found, Encoding) else None


def _method_name(found: object) -> str | None:
    if isinstance(found, type):
        return found.name if issubclass(found, Method) else None
    if not callable(found):
        return None
    name = name_of(found)
    name += "_function" if name in METHODS else ""
    Method.known[name] = found
    return name


def check_variant(name: str | None) -> None:
    """Run the contract checks on a variant that is not built in."""
    if name and name not in VARIANTS:
        from animatgym import testing

        try:
            testing.check_variant(name)
        except AssertionError as error:
            raise ValueError(str(error)) from None
