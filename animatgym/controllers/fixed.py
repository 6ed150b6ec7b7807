"""Guards for what a network or an encoding was made from, which it would not follow afterwards."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from animatgym import checks


def read_only(values: Any) -> np.ndarray:
    """A copy that refuses writes."""
    array = np.array(values)
    array.flags.writeable = False
    return array


def respelt(kind: str, given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """`given`, with each key spelt as it is in `names`."""
    named = {checks.one_of(kind, name, names): value for name, value in given.items()}
    if len(named) < len(given):
        raise ValueError(f"one {kind} is given in two spellings among {', '.join(given)}")
    return named


class Fixed:
    """Refuses an assignment that would have no effect."""

    #: The attributes that keep their first value.
    fixed: ClassVar[Collection[str]] = ()
    #: What to do instead.
    remedy: ClassVar[str]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._refuses(name, value):
            raise AttributeError(f"the {name} of a {type(self).__name__} is fixed: {self.remedy}")
        super().__setattr__(name, value)

    def _refuses(self, name: str, value: Any) -> bool:
        return name in self.fixed and name in vars(self)


class FixedOptions(Fixed):
    """For an encoding, whose kernels read their options once."""

    remedy = "make a new encoding with the options that you want"

    def _refuses(self, name: str, value: Any) -> bool:
        # A subclass may keep an option as an attribute too.
        options = vars(self).get("options", {})
        differs = name in options and not np.array_equal(options[name], value)
        return differs or super()._refuses(name, value)


class FixedParameters(Fixed):
    """For a controller, which is decoded from its genome once."""

    remedy = "edit a copy of `parameters`, and give that to `from_parameters`"
    #: The keywords of `from_parameters`.
    keywords: ClassVar[Collection[str]]

    def _refuses(self, name: str, value: Any) -> bool:
        if name == "nodes":
            return vars(self).get(name, value) != value
        # A user's subclass may have its own use for such a name.
        return name in self.keywords and type(self).__module__.startswith("animatgym.")
