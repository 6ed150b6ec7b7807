"""From named parameters to a network, with all that follows from an edit worked out again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers.base import HasSpaces, Normalization, normalized_as
from animatgym.controllers.gasnet import derived, layout
from animatgym.controllers.gasnet.base import MAX_NODES
from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.derived import GEOMETRY, Nodes
from animatgym.controllers.gasnet.explicit import ExplicitGasNet
from animatgym.controllers.gasnet.layout import EFFECTS, WHEN_ACTIVE
from animatgym.controllers.gasnet.variants import Variant, get_variant
from animatgym.controllers.lesions import Clamps, with_clamps
from animatgym.fixed import respelt


class _Version(NamedTuple):
    """A network before or after the edits."""

    variant: Variant
    nodes: Nodes
    #: The effects that its gain and its extra genes would give.
    effects: Nodes


def from_parameters(
    env: HasSpaces,
    *,
    weights: ArrayLike,
    variant: str | Variant | None = None,
    motors: str | None = None,
    spread: ArrayLike | None = None,
    original: np.ndarray | None = None,
    normalization: Normalization | None = None,
    clamps: Clamps | None = None,
    **nodes: ArrayLike,
) -> GasNetController:
    """A network set by hand. Its motors are the first nodes.

    Args:
        env: only its two spaces are read.
        weights: (n, n), where element [i, j] is the link from node j to node i.
        variant: a `Variant` or its name. By default, that of `original`, or else "gnet".
        motors: "paired" or "direct". By default, that of `original`, or else "paired".
        spread: (n, n), the concentration of j's gas at i when j's T is 1. By default it follows
            from the variant's cloud.
        original: the entry of that name in a policy's `parameters`. With it, the clouds, the
            spread and the effects follow an edit to what they came from.
        normalization: a dict of the `mean` and `std` that `Encoding.normalized` takes.
        clamps: the keywords of `clamped`, as the `parameters` of a lesioned policy hold them.
        nodes: each one number, or one for each node: `x`, `y`, `bias`, `gain`, `sensor`,
            `threshold`, `sensitivity`, `emits`, `gas`, `rate`, `radius`, `cloud_x`, `cloud_y`,
            `a0`, `b0`, and for each gas `effect1`, `effect2` and so on.
    """
    settings = {"variant": "gnet", "motors": "paired"}
    if original is not None:
        _check_original(original)
        settings = {name: original[name].item(0) for name in settings}
    encoding = ExplicitGasNet(
        env,
        variant=settings["variant"] if variant is None else variant,
        motors=settings["motors"] if motors is None else motors,
    )
    encoding = normalized_as(encoding, normalization)
    variant = encoding.variant
    names = layout.names(len(variant.gases))
    weights = np.asarray(weights, float)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise ValueError(f"weights must be a square matrix, not of shape {weights.shape}")
    n = checks.whole("the number of nodes", len(weights), encoding.motors, MAX_NODES)
    nodes = respelt("parameter", nodes, layout.NAMES)
    given = {name: _column(name, value, n) for name, value in nodes.items()}
    if spread is not None:
        spread = _finite("spread", spread)
        if spread.shape != (n, n):
            raise ValueError(f"spread must have the shape of weights, not {spread.shape}")

    defaults = derived.defaults(variant, n)
    old = None
    if original is not None and original.shape == (n,):
        old = _before(get_variant(settings["variant"]), original)
    before = old.nodes if old else defaults
    edited = [name for name in given if _differs(given[name], before[name]).any()]
    _refuse_unused(variant, edited, given)

    p = defaults | given
    if variant.course.rate is not None:
        p["rate"] = defaults["rate"]
    if not (p["radius"] > 0).all():
        raise ValueError("radius must be above 0")
    for axis, cloud in (("x", "cloud_x"), ("y", "cloud_y")):
        if cloud not in given:
            p[cloud] = p[axis]
        elif old and cloud not in edited:  # it moves with its node
            moved = _differs(p[axis], before[axis])
            p[cloud] = np.where(moved, p[axis] + (before[cloud] - before[axis]), p[cloud])

    effects = derived.effects(variant, p["gain"])
    if old and original is not None and old.variant.genes == variant.genes:
        effects = derived.following(variant, p, _genes(original))
        p["strength"] = effects.pop("strength")
    new = _Version(variant, p, effects)
    for name in EFFECTS[: variant.gas_count]:
        if name not in given:
            p[name] = effects[name]
        elif old and name not in edited:
            p[name] = _effect(name, old, new)
        if np.isnan(p[name]).any():
            raise ValueError(f"a network set by hand does not keep its extra genes: give {name}")
    spread = _spread(spread, old, new, edited)
    genome = np.column_stack([*(p[name] for name in names), weights, spread])
    return with_clamps(encoding.build(genome), clamps)


def _check_original(original: np.ndarray) -> None:
    fields = (original.dtype.names or ()) if isinstance(original, np.ndarray) else ()
    if not ({"variant", "motors", *layout.names(2)} <= {*fields} and original.size):
        raise ValueError("original must be the array that a GasNet's `parameters` hold")


def _genes(original: np.ndarray) -> np.ndarray | None:
    return original["genes"] if "genes" in (original.dtype.names or ()) else None


def _before(variant: Variant, original: np.ndarray) -> _Version:
    genes = _genes(original)
    if genes is not None:
        in_range = ((genes >= 0) & (genes <= 99)).all()
        if not (in_range and genes.shape == (len(original), variant.genes.count)):
            raise ValueError(f"the genes in original are not those of the variant {variant.name}")
    nodes = derived.defaults(variant, len(original))
    nodes |= {name: original[name] for name in nodes if name in (original.dtype.names or ())}
    effects = derived.following(variant, nodes, genes)
    nodes["strength"] = effects.pop("strength")
    return _Version(variant, nodes, effects)


def _finite(name: str, value: ArrayLike) -> np.ndarray:
    array = np.asarray(value, float)
    if not (np.abs(array) <= 1e9).all():
        raise ValueError(f"{name} must lie within -1e9..1e9, and not be NaN")
    return array


def _column(name: str, value: ArrayLike, n: int) -> np.ndarray:
    if np.shape(value) not in ((), (n,)):
        raise ValueError(f"{name} must be one number or {n}, not of shape {np.shape(value)}")
    return np.broadcast_to(_finite(name, value), n)


def _differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float32) != b.astype(np.float32)  # as a network holds them


def _agrees(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=0, atol=1e-5)


def _refuse_unused(variant: Variant, edited: list[str], given: Nodes) -> None:
    if idle := [name for name in edited if name in derived.unused(variant)]:
        raise ValueError(f"{', '.join(idle)} can have no effect in the variant {variant.name}")
    if len(variant.gases) == 1 and "emits" in edited and (given["emits"] == WHEN_ACTIVE + 2).any():
        raise ValueError(
            f"emits=3 waits for gas 2, and the variant {variant.name} has one gas: use 2"
        )


def _effect(name: str, old: _Version, new: _Version) -> np.ndarray:
    """An effect that was not edited. Where it came from the gain, it follows the gain."""
    value = new.nodes[name]
    before = old.effects[name]
    after = new.effects[name]
    if np.isnan(before).any():
        if new.variant is not old.variant or _differs(new.nodes["gain"], old.nodes["gain"]).any():
            raise ValueError(
                f"{name} cannot follow a new gain or variant, as a network set by hand does not "
                f"keep its extra genes: give a new {name} too"
            )
        return value
    # An effect on the gain means nothing to a bias or an exponent, nor the reverse.
    k = EFFECTS.index(name)
    targets = [gas.changes for version in (old, new) for gas in version.variant.gases[k : k + 1]]
    follows = np.isclose(value, before, rtol=0, atol=1e-5) & _differs(before, after)
    return np.where(follows | (len(set(targets)) > 1), after, value)


def _spread(
    given: np.ndarray | None, old: _Version | None, new: _Version, edited: list[str]
) -> np.ndarray:
    """The spread that agrees with the other arguments, if there is one."""
    variant = new.variant
    was = old.variant if old else variant
    if variant.cloud is None:
        if given is None and new.nodes["emits"].any():
            raise ValueError(f"the variant {variant.name} has no clouds: give spread")
        return np.zeros((len(new.nodes["x"]),) * 2) if given is None else given
    if given is None or (was.has_gas and not variant.has_gas):
        after = derived.spread(variant, new.nodes)
        if np.isnan(after).any():
            raise ValueError("a network set by hand does not keep its extra genes: give spread")
        return after
    if not variant.has_gas and given.any():
        raise ValueError(f"spread can have no effect in the variant {variant.name}")
    causes = [name for name in edited if name in GEOMETRY]
    if old and was is not variant:
        other_strength = _differs(old.nodes["strength"], new.nodes["strength"]).any()
        causes += ["variant"] if was.cloud != variant.cloud or other_strength else []
    if not causes:
        return given
    after = derived.spread(variant, new.nodes)
    if old and _agrees(given, before := derived.spread(was, old.nodes)):
        return np.where(before == after, given, after)
    if not _agrees(given, after):
        raise ValueError(
            f"the new clouds from {', '.join(causes)} can have no effect beside a spread that does "
            "not come from the old ones: keep the clouds, or give spread=None to have it worked out"
        )
    return given
