"""What has been lesioned or clamped in a policy, as checked data."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from animatgym import checks
from animatgym.controllers.spaces.parts import HUGE
from animatgym.fixed import Frozen

T = TypeVar("T")
#: A link's two ends. It starts at a node, or at a sensor such as "x3", and ends at a node.
Ends = tuple[int | str, int]

#: The keywords of `clamped`, as a policy's `parameters` hold them.
Clamps = Mapping[str, Mapping[Any, float]]

_SINGULAR = {"nodes": "node", "links": "link", "gases": "gas", "sensors": "sensor"}
_MOST_LISTED = 40


class Lesions(NamedTuple):
    """The value at which each part is held. That of a lesioned part is 0.

    Attributes:
        nodes: outputs.
        links: weights, by (from, to).
        gases: concentrations.
        sensors: elements of the flat observation.
    """

    nodes: Mapping[Any, float] = Frozen()
    links: Mapping[Any, float] = Frozen()
    gases: Mapping[Any, float] = Frozen()
    sensors: Mapping[int, float] = Frozen()

    def __bool__(self) -> bool:
        return any(self)


def lesions_of(policy: object) -> Lesions:
    """All that `lesioned` and `clamped` have done to a policy. It is false if that is nothing.

    Args:
        policy: any policy, or its encoding.
    """
    if hasattr(policy, "_lesions_held"):
        return policy._lesions_held
    return getattr(getattr(policy, "encoding", None), "_lesions_held", Lesions())


def merged(first: Lesions, then: Lesions) -> Lesions:
    """Where both name a part, the later value stands."""
    return Lesions(*(Frozen({**a, **b}) for a, b in zip(first, then, strict=True)))


def with_clamps(policy: T, clamps: Clamps | None) -> T:
    """For a `from_parameters`: the inverse of `as_parameter`."""
    return checks.call(policy.clamped, **clamps) if clamps else policy  # type: ignore[attr-defined]


def at_zero(kind: str, names: object) -> dict[Any, float]:
    """The clamps that lesion these parts."""
    if isinstance(names, Mapping):
        raise ValueError(f"`lesioned` takes a list of {kind}: to give them values, use `clamped`")
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ValueError(f"{kind} must be a list, such as [{names!r}], not {names!r}")
    return {_plain(kind, name): 0.0 for name in names}


def checked(kind: str, given: object, choices: Collection[Any]) -> dict[Any, float]:
    """The clamps of one kind, with plain names and numbers."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{kind} must be a dict from each {_SINGULAR[kind]} to its value")
    known = choices if isinstance(choices, range) else set(choices)
    clamps = {}
    for name, value in given.items():
        name = _plain(kind, name)
        if name not in known:
            raise ValueError(f"unknown {_SINGULAR[kind]} {name!r}: choose from {listed(choices)}")
        what = f"the value of {_SINGULAR[kind]} {name!r}"
        clamps[name] = checks.real(what, value, 0 if kind == "gases" else -HUGE, HUGE)
    return clamps


def _plain(kind: str, name: object) -> Any:
    """Without NumPy's types or JSON's lists. A mask's True is not taken for the number 1."""
    if isinstance(name, str):
        return str(name)
    if isinstance(name, list | tuple) or (isinstance(name, np.ndarray) and name.ndim):
        return tuple(_plain(kind, end) for end in name)
    if isinstance(name, bool) or not isinstance(name, numbers.Integral):
        raise ValueError(f"{kind} are named by whole numbers, not by {name!r}")
    return int(name)


def listed(choices: Collection[Any]) -> str:
    """For an error. A long list is cut short."""
    names = list(choices)
    if len(names) > 2 and names == list(range(len(names))):
        return f"0..{len(names) - 1}"
    text = ", ".join(map(repr, names[:_MOST_LISTED])) or "nothing: this policy offers none"
    more = len(names) - _MOST_LISTED
    return f"{text} and {more:,} more" if more > 0 else text


def to_data(lesions: Lesions) -> dict[str, list[Any]] | None:
    """Lists of [name, value], since the keys of JSON can only be text."""
    data = {kind: [list(pair) for pair in held.items()] for kind, held in lesions._asdict().items()}
    return data if lesions else None


def from_data(data: Mapping[str, Any]) -> dict[str, dict[Any, float]]:
    """The keywords of `clamped`."""
    if set(data) != set(Lesions._fields):
        raise ValueError(f"its lesions must have the lists {', '.join(Lesions._fields)}")
    return {kind: {_plain(kind, name): value for name, value in data[kind]} for kind in data}


def as_parameter(policy: object) -> dict[str, Any]:
    """The entry of a policy's `parameters` that keeps its clamps. Its links are in the weights."""
    lesions = lesions_of(policy)._replace(links={})
    clamps = {kind: dict(held) for kind, held in lesions._asdict().items() if held}
    return {"clamps": clamps} if clamps else {}
