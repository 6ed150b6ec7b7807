"""A GasNet whose parameters are set by hand. Its genome is those parameters, so it saves too."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from animatgym import checks
from animatgym.controllers.base import Genome, HasSpaces
from animatgym.controllers.gasnet import assembly, network, phenotype
from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.encoding import MAX_NODES, NodeRows
from animatgym.controllers.gasnet.phenotype import NAMES
from animatgym.controllers.gasnet.variants import BIAS, EXPONENTS, GAIN
from animatgym.controllers.kernels import Brain

_DEFAULTS = dict.fromkeys(NAMES, 0.0) | {
    "x": 0.5,
    "y": 0.5,
    "gain": 1,
    "sensor": -1,
    "sensitivity": 1,
    "gas": 1,
    "rate": 0.5,
    "radius": 0.3,
}


def _cannot_evolve(*arguments: Any) -> Any:
    raise ValueError("a GasNet that was set by hand has no genes to evolve: use GasNet(env)")


class ExplicitGasNet(NodeRows):
    name = "explicit-gasnet"
    brain = Brain(assembly.decoder(phenotype.copy_parameters), network.update, _cannot_evolve)
    sample = mutate = _cannot_evolve  # type: ignore[assignment]

    def __init__(self, env: HasSpaces, *, variant: str = "gnet", motors: str = "paired") -> None:
        super().__init__(env, variant=variant, motors=motors)
        self.configure(variant, motors, genes=len(NAMES), pairs=2, by_hand=True)

    def check_genes(self, genes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if np.abs(genes).max() > 1e9:
            raise ValueError("a GasNet's parameters must lie within -1e9..1e9")
        choices = {"sensor": (-1, self.observations.size - 1), "emits": (0, 3), "gas": (1, 2)}
        for a, b in itertools.pairwise(offsets):
            named = dict(zip(NAMES, genes[a:b].reshape(self.shape(b - a)).T, strict=False))
            for name, (low, high) in choices.items():
                if (named[name] != np.clip(np.rint(named[name]), low, high)).any():
                    raise ValueError(f"{name} must be whole numbers in {low}..{high}")
            if (np.abs(named["gain"]) > 4).any() or (
                (named["rate"] <= 0) | (named["rate"] > 1)
            ).any():
                raise ValueError("gain must be in -4..4, and rate above 0 and at most 1")
        return genes


def from_parameters(
    env: HasSpaces, variant: str, motors: str, *, weights: Any, spread: Any = None, **nodes: Any
) -> GasNetController:
    """`weights[i, j]` is the link from node j to node i, and the motors are the first nodes.

    Each of `phenotype.NAMES` is one number or one for each node. Unless they are given, clouds are
    centred on their nodes, `spread` follows from the variant's clouds (Eq. 2), and the effects
    are those of Eq. 4, or +1 and -1 where the gas changes the bias or the exponents.
    """
    encoding = ExplicitGasNet(env, variant=variant, motors=motors)
    kind, weights = encoding.variant, np.asarray(weights, float)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise ValueError(f"weights must be a square matrix, not of shape {weights.shape}")
    n = checks.whole("the number of nodes", len(weights), encoding.motors, MAX_NODES)
    given = {}
    for name, value in nodes.items():
        if np.shape(value) not in ((), (n,)):
            raise ValueError(f"{name} must be one number or {n}, not of shape {np.shape(value)}")
        given[checks.one_of("parameter", name, NAMES)] = np.broadcast_to(value, n).astype(float)
    p: dict[str, Any] = {
        name: np.full(n, value, float) for name, value in _DEFAULTS.items()
    } | given
    up, down = {GAIN: (4 - p["gain"], -4 - p["gain"]), BIAS: (1, -1), EXPONENTS: (1, -1)}[
        kind.modulation
    ]
    p |= {"cloud_x": p["x"], "cloud_y": p["y"], "effect1": up, "effect2": down} | given
    if kind.instant:
        p["rate"] = 1
    if spread is None:
        if not (p["radius"] > 0).all():
            raise ValueError("radius must be above 0")
        d = np.hypot(p["x"][:, None] - p["cloud_x"], p["y"][:, None] - p["cloud_y"]) / p["radius"]
        spread = kind.peak * np.exp(-2 * d * kind.gradient) * ((d < 1) | kind.everywhere)
        np.fill_diagonal(spread, 0)
    elif np.shape(spread) != (n, n):
        raise ValueError(f"spread must have the shape of weights, not {np.shape(spread)}")
    genome: Genome = np.column_stack(
        [*(np.broadcast_to(p[name], n) for name in NAMES), weights, spread]
    )
    return encoding.build(genome)
