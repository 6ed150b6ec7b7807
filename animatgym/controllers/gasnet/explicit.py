"""A GasNet whose parameters are set by hand. Its genome is those parameters, so it saves too."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from animatgym import checks
from animatgym.controllers.base import HasSpaces
from animatgym.controllers.gasnet import assembly, derived, network, phenotype
from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.derived import FACTORS, GEOMETRY, ORIGINAL, Nodes
from animatgym.controllers.gasnet.encoding import MAX_NODES, NodeRows
from animatgym.controllers.gasnet.phenotype import NAMES
from animatgym.controllers.gasnet.variants import GAS_WEIGHT, RECEPTORS, VARIANTS, Variant
from animatgym.controllers.kernels import Brain
from animatgym.fixed import respelt

_DEFAULTS = dict.fromkeys(NAMES, 0.0) | {
    "x": 0.5,
    "y": 0.5,
    "cloud_x": 0.5,
    "cloud_y": 0.5,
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
        self.configure(genes=len(NAMES), pairs=2, by_hand=True)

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
    env: HasSpaces,
    *,
    weights: Any,
    variant: str | None = None,
    motors: str | None = None,
    spread: Any = None,
    original: np.ndarray | None = None,
    **nodes: Any,
) -> GasNetController:
    """`weights[i, j]` is the link from node j to node i, and the motors are the first nodes.

    Each of `phenotype.NAMES` is one number or one for each node. Unless they are given, clouds are
    centred on their nodes, `spread` follows from the variant's clouds (Eq. 2), and the effects
    are those of Eq. 4, or +1 and -1 where the gas changes the bias or the exponents.

    `original` comes with a policy's `parameters`. It gives the variant and the motors, and with it
    the clouds, the spread and the effects follow an edit to what they came from.
    """
    settings = {"variant": "gnet", "motors": "paired"}
    if original is not None:
        if not (isinstance(original, np.ndarray) and original.dtype == ORIGINAL and original.size):
            raise ValueError("original must be the array that a GasNet's `parameters` hold")
        settings = {name: str(original[name].flat[0]) for name in settings}
    encoding = ExplicitGasNet(
        env,
        variant=settings["variant"] if variant is None else variant,
        motors=settings["motors"] if motors is None else motors,
    )
    kind, weights = encoding.variant, np.asarray(weights, float)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise ValueError(f"weights must be a square matrix, not of shape {weights.shape}")
    n = checks.whole("the number of nodes", len(weights), encoding.motors, MAX_NODES)
    given = {name: _column(name, v, n) for name, v in respelt("parameter", nodes, NAMES).items()}
    if spread is not None:
        spread = _finite("spread", spread)
        if spread.shape != (n, n):
            raise ValueError(f"spread must have the shape of weights, not {spread.shape}")

    # `old` is what the arguments are held against, to find the edits.
    defaults = _defaults(kind, n)
    old, old_kind, known = defaults, kind, False
    if original is not None and original.shape == (n,):
        old = {name: original[name] for name in (*NAMES, *FACTORS)}
        old_kind, known = VARIANTS[settings["variant"]], True
    edited = [name for name in given if _differs(given[name], old[name]).any()]
    _refuse_unused(encoding, edited, given)

    p = defaults | {name: old[name] for name in FACTORS} | given
    if kind.instant:
        p["rate"] = defaults["rate"]
    if not (p["radius"] > 0).all():
        raise ValueError("radius must be above 0")
    for axis, cloud in (("x", "cloud_x"), ("y", "cloud_y")):
        if cloud not in given:
            p[cloud] = p[axis]
        elif known and cloud not in edited:  # it moves with its node
            moved = _differs(p[axis], old[axis])
            p[cloud] = np.where(moved, p[axis] + (old[cloud] - old[axis]), p[cloud])
    for name in ("effect1", "effect2"):
        if name not in given:
            p[name] = derived.effects(kind, p)[name]
        elif known and name not in edited:
            p[name] = _effect(name, old_kind, old, kind, p)
    if np.isnan(p["effect1"]).any():
        raise ValueError("a network set by hand does not keep its receptors: give effect1")
    spread = _spread(spread, old_kind, old if known else None, kind, p, edited)
    return encoding.build(np.column_stack([*(p[name] for name in NAMES), weights, spread]))


def _finite(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value, float)
    if not (np.abs(array) <= 1e9).all():
        raise ValueError(f"{name} must lie within -1e9..1e9, and not be NaN")
    return array


def _column(name: str, value: Any, n: int) -> np.ndarray:
    if np.shape(value) not in ((), (n,)):
        raise ValueError(f"{name} must be one number or {n}, not of shape {np.shape(value)}")
    return np.broadcast_to(_finite(name, value), n)


def _defaults(kind: Variant, n: int) -> dict[str, np.ndarray]:
    p = {name: np.full(n, value, float) for name, value in (_DEFAULTS | FACTORS).items()}
    if kind.instant:
        p["rate"] = np.ones(n)
    return p | derived.effects(kind, p)


def _differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float32) != b.astype(np.float32)  # as a network holds them


def _agrees(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=0, atol=1e-5)


def _refuse_unused(encoding: ExplicitGasNet, edited: list[str], given: Nodes) -> None:
    variant = encoding.options["variant"]
    if idle := [name for name in edited if name in derived.unused(encoding.variant)]:
        raise ValueError(f"{', '.join(idle)} can have no effect in the variant {variant}")
    if encoding.variant.extra == RECEPTORS and "emits" in edited and (given["emits"] == 3).any():
        raise ValueError("emits=3 waits for gas 2, and the variant receptor has one gas: use 2")


def _effect(name: str, old_kind: Variant, old: Nodes, kind: Variant, p: Nodes) -> np.ndarray:
    """An effect that was not edited. Where it came from the gain, it follows the gain."""
    before, after = derived.effects(old_kind, old)[name], derived.effects(kind, p)[name]
    if np.isnan(before).any():
        if kind != old_kind or _differs(p["gain"], old["gain"]).any():
            raise ValueError(
                f"{name} cannot follow a new gain or variant, as a network set by hand does not "
                f"keep its receptors: give a new {name} too"
            )
        return p[name]
    # An effect on the gain means nothing to a bias or an exponent, nor the reverse.
    follows = np.isclose(p[name], before, rtol=0, atol=1e-5) & _differs(before, after)
    return np.where(follows | (kind.modulation != old_kind.modulation), after, p[name])


def _spread(
    given: np.ndarray | None,
    old_kind: Variant,
    old: Nodes | None,
    kind: Variant,
    p: Nodes,
    edited: list[str],
) -> np.ndarray:
    """The spread that agrees with the other arguments, if there is one."""
    if not kind.spatial:
        if given is None and p["emits"].any():
            raise ValueError("the variant nonspatial has no clouds: give spread")
        return np.zeros((len(p["x"]),) * 2) if given is None else given
    after = derived.spread(kind, p)
    if given is None or (kind.peak == 0 and old_kind.peak > 0):
        if np.isnan(after).any():
            raise ValueError("a network set by hand does not keep its gas weights w: give spread")
        return after
    if kind.peak == 0 and given.any():
        raise ValueError("spread can have no effect in the variant nchem")
    causes = [name for name in edited if name in GEOMETRY]
    clouds = [(one.peak, one.gradient, one.everywhere, one.spatial) for one in (old_kind, kind)]
    if clouds[0] != clouds[1] or (old_kind.extra == GAS_WEIGHT and kind != old_kind):
        causes.append("variant")
    if not causes:
        return given
    if old is not None and _agrees(given, before := derived.spread(old_kind, old)):
        return np.where(before == after, given, after)
    if not _agrees(given, after):
        raise ValueError(
            f"{', '.join(causes)} can have no effect beside a spread that does not come from the "
            "clouds: change only the spread, or leave it out to have it worked out"
        )
    return given
