"""The parameters that follow from others, and those that a variant has no use for.

A network's `parameters` hold both a radius and the spread that follows from it. They also hold a
record of the original, which tells which of the two has been edited.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from animatgym.controllers.gasnet.genes import EXTRA
from animatgym.controllers.gasnet.phenotype import NAMES
from animatgym.controllers.gasnet.variants import EXPONENTS, GAIN, GAS_WEIGHT, RECEPTORS, Variant
from animatgym.controllers.kernels import KernelEncoding

Nodes = Mapping[str, np.ndarray]

GEOMETRY = ("x", "y", "radius", "cloud_x", "cloud_y")
#: The w of `gnetNw` and the two amounts of `receptor`, where there are no genes for them.
FACTORS = {"w": 1.0, "up": 1.0, "down": 0.0}
ORIGINAL = np.dtype(
    [("variant", "U16"), ("motors", "U16"), *((name, float) for name in (*NAMES, *FACTORS))]
)


def original(encoding: KernelEncoding, genome: np.ndarray, nodes: Nodes) -> np.ndarray:
    """A record for each node. A factor is NaN in a network set by hand, which does not keep it."""
    fields = {**nodes, **FACTORS}
    fields |= {name: encoding.options[name] for name in ("variant", "motors")}
    extra = int(encoding.params["extra"])
    for k, name in enumerate({GAS_WEIGHT: ["w"], RECEPTORS: ["up", "down"]}.get(extra, [])):
        levels = np.array([0, 1, 2] if name == "w" else [0, 0.5, 1])
        has_genes = genome.dtype.kind == "i"
        fields[name] = levels[genome[:, EXTRA + k] * 3 // 100] if has_genes else np.nan
    records = np.zeros(len(genome), ORIGINAL)
    for name, values in fields.items():
        records[name] = values
    return records


def unused(kind: Variant) -> set[str]:
    """The parameters that can change nothing in a variant."""
    names = {"gain"} if kind.modulation == EXPONENTS else {"a0", "b0"}
    if kind.instant:
        names |= {"rate"}
    if kind.everywhere or not kind.spatial:
        names |= {*GEOMETRY}
    if kind.extra == RECEPTORS:
        names |= {"gas", "effect2"}
    if kind.peak == 0:
        names |= {*GEOMETRY, "emits", "gas", "rate", "effect1", "effect2", "spread"}
    return names


def effects(kind: Variant, p: Nodes) -> dict[str, Any]:
    """alpha and -beta of Eq. 4, or +1 and -1 where the gas changes the bias or the exponents."""
    up, down = 4 - p["gain"], -4 - p["gain"]
    if kind.modulation != GAIN:
        up, down = np.ones_like(up), -np.ones_like(down)
    elif kind.extra == RECEPTORS:
        up, down = p["up"] * up + p["down"] * down, np.zeros_like(down)
    return {"effect1": up, "effect2": down}


def spread(kind: Variant, p: Nodes) -> np.ndarray:
    """Eq. 2, for every pair of nodes."""
    distance = np.hypot(p["x"][:, None] - p["cloud_x"], p["y"][:, None] - p["cloud_y"])
    d = distance / p["radius"]
    peak = kind.peak * (p["w"] if kind.extra == GAS_WEIGHT else 1)
    levels = peak * np.exp(-2 * d * kind.gradient) * ((d < 1) | kind.everywhere)
    np.fill_diagonal(levels, 0)
    return levels
