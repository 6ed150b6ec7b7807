"""The parameters that follow from others, and those that a variant has no use for.

A network's `parameters` hold both a radius and the spread that follows from it. They also hold a
record of the original, which tells which of the two has been edited.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from animatgym.controllers.gasnet import tabulate
from animatgym.controllers.gasnet.genes import EXTRA
from animatgym.controllers.gasnet.layout import EFFECTS, NAMES, NODE
from animatgym.controllers.gasnet.variants import MAX_NAME, Variant

#: An array for each parameter, with a number for each node.
Nodes = Mapping[str, np.ndarray]

GEOMETRY = ("x", "y", "radius", "cloud_x", "cloud_y")
DEFAULTS = dict.fromkeys(NAMES, 0.0) | {
    "x": 0.5,
    "y": 0.5,
    "cloud_x": 0.5,
    "cloud_y": 0.5,
    "gain": 1.0,
    "sensor": -1.0,
    "sensitivity": 1.0,
    "gas": 1.0,
    "rate": 0.5,
    "radius": 0.3,
    "strength": 1.0,
}


def original(variant: Variant, motors: str, genome: np.ndarray, nodes: Nodes) -> np.ndarray:
    """A record for each node. That of an evolved network has the extra genes too."""
    # Another variant may take the name of a user's.
    kind, kept = (f"U{MAX_NAME}", variant.name) if variant.built_in else (object, variant)
    fields: list[tuple] = [("variant", kind), ("motors", "U16")]
    fields += [(name, float) for name in nodes]
    values: dict[str, object] = {"variant": kept, "motors": motors, **nodes}
    if genome.dtype.kind == "i" and variant.genes.count:
        fields.append(("genes", int, (variant.genes.count,)))
        values["genes"] = genome[:, EXTRA : EXTRA + variant.genes.count]
    records = np.zeros(len(genome), fields)
    for name, value in values.items():
        records[name] = value
    return records


def unused(variant: Variant) -> set[str]:
    """The parameters that can change nothing in a variant."""
    names = {*variant.modulation.ignores, *EFFECTS[len(variant.gases) :]}
    if variant.course.rate is not None:
        names |= {"rate"}
    if variant.cloud is None or variant.cloud.uniform:
        names |= {*GEOMETRY}
    if len(variant.gases) == 1:
        names |= {"gas"}
    if not variant.has_gas:
        names |= {*GEOMETRY, *EFFECTS, "emits", "gas", "rate", "spread"}
    return names


def defaults(variant: Variant, n: int) -> dict[str, np.ndarray]:
    """The parameters of n nodes for which none is given."""
    nodes = {name: np.full(n, value) for name, value in DEFAULTS.items()}
    if variant.course.rate is not None:
        nodes["rate"] = np.full(n, variant.course.rate, float)
    return nodes | effects(variant, nodes["gain"])


def effects(variant: Variant, gain: np.ndarray) -> dict[str, np.ndarray]:
    """Each gas's effect before any extra genes, such as alpha and -beta of Eq. 4."""
    found = {name: np.zeros(len(gain)) for name in EFFECTS}
    for name, gas in zip(EFFECTS, variant.gases, strict=False):
        found[name] = gas.effect + gas.per_gain * gain
    return found


def records(nodes: Nodes) -> np.ndarray:
    """The nodes as records of NODE."""
    result = np.zeros(len(nodes["gain"]), NODE)
    for name in DEFAULTS:
        result[name] = nodes[name]
    return result


def following(variant: Variant, nodes: Nodes, genes: np.ndarray | None) -> dict[str, np.ndarray]:
    """The effects and the `strength` that follow from the gain and from the extra genes.

    With no genes, one that needs them is NaN. An effect that never follows the gain is not needed.
    """
    plain = effects(variant, nodes["gain"]) | {"strength": np.ones(len(nodes["gain"]))}
    if genes is not None:
        changed = tabulate.expressed(variant.genes, genes, records({**nodes, **plain}))
        return {name: changed[name] for name in plain}
    return plain | {name: plain[name] * np.nan for name in _needing_genes(variant)}


@functools.cache
def _needing_genes(variant: Variant) -> list[str]:
    """Found by trying random genes, each with two gains."""
    genes = np.random.default_rng(0).integers(100, size=(200, variant.genes.count))
    low = following(variant, defaults(variant, 200) | {"gain": np.full(200, -1.0)}, genes)
    high = following(variant, defaults(variant, 200), genes)
    plain = defaults(variant, 200)
    from_genes = [name for name in high if (high[name] != plain[name]).any()]
    return [name for name in from_genes if name == "strength" or (low[name] != high[name]).any()]


def spread(variant: Variant, nodes: Nodes) -> np.ndarray:
    """Eq. 2 at T = 1, or the variant's own cloud, for every pair of nodes."""
    dx = nodes["x"][:, None] - nodes["cloud_x"]
    dy = nodes["y"][:, None] - nodes["cloud_y"]
    if variant.cloud is None:
        return np.full(dx.shape, np.nan)
    levels = nodes["strength"] * tabulate.levels(variant.cloud, np.hypot(dx, dy) / nodes["radius"])
    np.fill_diagonal(levels, 0)
    return levels
