"""The options and the checks that the three forms share."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers.base import HasSpaces
from animatgym.controllers.citrus.nodes import LARGEST, NAMES
from animatgym.controllers.spaces import Actions
from animatgym.fixed import respelt

MAX_NODES = 10_000
MAX_WEIGHTS = 2_000_000

#: The time step, and what a gene in -1..1 spans. All are ours.
RANGES = MappingProxyType(
    {
        "dt": 1.0,
        "weight_range": 16.0,  # a weight is in -16..16
        "bias_range": 4.0,  # c and cg
        "scale_range": 2.0,  # a
        "offset_range": 0.25,  # b
        "max_gated_rate": 1.0,  # ag is in 0..1
        "max_base_rate": 0.5,  # bg is in 0..0.5, and exactly 0 for half of its gene's range
    }
)

#: A node that is set by hand is by default a CTRNN's, with a time constant of 1.
PLAIN_NODE = {"a": 1.0, "b": 0.0, "c": 0.0, "ag": 0.0, "bg": 1.0, "cg": 0.0}


def checked_ranges(defaults: Mapping[str, float], given: Mapping[str, float]) -> dict[str, float]:
    return dict(defaults) | {
        name: checks.real(name, value, 1 / LARGEST, LARGEST)
        for name, value in respelt("option", given, defaults).items()
    }


def node_bounds(ranges: Mapping[str, float]) -> dict[str, np.ndarray]:
    """What genes of -1 and 1 stand for, in the order of NAMES."""
    r = RANGES | dict(ranges)
    spans = "scale_range offset_range bias_range max_gated_rate max_base_rate bias_range"
    high = np.array([r[name] for name in spans.split()])
    return {"low": high * [-1, -1, -1, 0, -1, -1], "high": high}


def default_nodes(outputs: int) -> int:
    """The motors, and at least two more."""
    return max(4, outputs + 2)


def parameter(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """One number, or an array of this shape, as the latter."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of different lengths
        array = np.asarray(None)
    if array.dtype.kind not in "iuf" or array.shape not in ((), shape):
        raise ValueError(f"{name} must be one number, or numbers of shape {shape}")
    if not (np.abs(array) <= LARGEST).all():
        raise ValueError(f"{name} must lie within -{LARGEST:,.0f}..{LARGEST:,.0f}")
    return np.broadcast_to(array, shape).astype(float)


def node_table(n: int, given: Mapping[str, ArrayLike], *, gated: bool) -> np.ndarray:
    """(n, 6): the nodes' parameters in the order of NAMES. `gated`: some link goes to an Ig."""
    given = respelt("parameter", given, NAMES)
    named = {name: parameter(name, v, (n,)) for name, v in (PLAIN_NODE | dict(given)).items()}
    if min(named["ag"].min(), named["bg"].min()) < 0:
        raise ValueError("ag and bg must be 0 or more, since a rate is never negative")
    if "ag" not in given and (gated or named["cg"].any()):
        raise ValueError("cg and the weights into an Ig have no effect while ag is 0: give ag")
    return np.column_stack([named[name] for name in NAMES])


def count_nodes(nodes: int | None, given: Mapping[str, ArrayLike], env: HasSpaces) -> int:
    """`nodes`, or else the length of the first parameter that is an array."""
    outputs = Actions(getattr(env, "single_action_space", env.action_space)).size
    if nodes is None:
        arrays = (np.array(value, object) for value in given.values())
        nodes = next((len(array) for array in arrays if array.ndim), outputs)
    return checks.whole("nodes", nodes, outputs, MAX_NODES)
