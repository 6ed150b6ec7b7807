"""Guards for what an object was made from, which it would not follow afterwards."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from animatgym import checks


def read_only(values: Any, *, copy: bool = True) -> np.ndarray:
    """A copy, or else a view, that refuses writes."""
    array = np.array(values) if copy else values.view()
    array.flags.writeable = False
    return array


class Frozen(dict):
    """Options that have been acted on."""

    def _refuse(self, *arguments: object, **keywords: object) -> Any:
        raise TypeError("these options are fixed: make a new object with the ones that you want")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (dict(self),)


def respelt(kind: str, given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """`given`, with each key spelt as it is in `names`."""
    named = {checks.one_of(kind, name, names): value for name, value in given.items()}
    if len(named) < len(given):
        raise ValueError(f"one {kind} is given in two spellings among {', '.join(given)}")
    return named


class Fixed:
    """Refuses an assignment that would have no effect."""

    #: The attributes that keep their first value.
    fixed: ClassVar[tuple[str, ...]] = ()
    #: What to do instead.
    remedy: ClassVar[str]

    def __setattr__(self, name: str, value: object) -> None:
        if self._refuses(name, value):
            raise AttributeError(f"the {name} of a {type(self).__name__} is fixed: {self.remedy}")
        super().__setattr__(name, value)

    def _refuses(self, name: str, value: object) -> bool:
        return name in self.fixed and name in vars(self)


class FixedParameters(Fixed):
    """For a controller, which is decoded from its genome once."""

    remedy = "edit a copy of `parameters`, and give that to `from_parameters`"
    #: The keywords of `from_parameters`.
    keywords: ClassVar[Collection[str]]

    def _refuses(self, name: str, value: object) -> bool:
        if name == "nodes":
            return vars(self).get(name, value) != value
        # A user's subclass may have its own use for such a name.
        ours = name in self.keywords and type(self).__module__.startswith("animatgym.")
        return ours or super()._refuses(name, value)
