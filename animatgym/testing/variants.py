"""The check that a variant of the GasNet keeps the promises of its parts."""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Box

from animatgym.controllers.gasnet import GasNet, Variant, cases, get_variant, tabulate
from animatgym.controllers.gasnet.cases import COLUMNS
from animatgym.controllers.gasnet.layout import NAMES, WHEN_ACTIVE
from animatgym.controllers.spaces import Spaces

_SPACES = Spaces(Box(-1, 1, (5,), np.float32), Box(-1, 1, (2,), np.float32))


def check_variant(variant: str | Variant) -> None:
    """Try each part of a GasNet variant on fixed cases, and then whole networks of it.

    Args:
        variant: a `Variant`, or its name.

    Raises:
        AssertionError: it names the part, the broken promise and a case that shows it.
    """
    variant = get_variant(variant)
    # The genes come before any network, since compiled code indexes by what they set.
    for check in (_check_genes, _check_cloud, _check_course, _check_modulation, _check_networks):
        check(variant)


def _require(variant: Variant, kept: np.ndarray, promise: str, **shown: np.ndarray) -> None:
    """`kept` and each of `shown` have an element for each case."""
    if not kept.all():
        case = ", ".join(f"{name} = {values[kept.argmin()]:.4g}" for name, values in shown.items())
        raise AssertionError(f"the variant {variant.name}: {promise}, but {case}")


def _check_genes(variant: Variant) -> None:
    genes, before = cases.nodes(variant)
    # Spare columns show a kernel that reads past its own genes.
    spare = np.zeros((len(genes), 64), int)
    after = tabulate.expressed(variant.genes, np.hstack([genes, spare]), before)
    again = tabulate.expressed(variant.genes, np.hstack([genes, spare + 99]), before)

    def require(name: str, kept: np.ndarray, promise: str) -> None:
        _require(variant, kept, f"its extra genes must {promise}", **{name: after[name]})

    for name in (*NAMES, "strength"):
        require(name, abs(after[name]) <= 1e9, "give numbers within -1e9..1e9")
        require(name, after[name] == again[name], f"be only the {variant.genes.count} in `count`")
    gases = len(variant.gases)
    triggers = WHEN_ACTIVE + gases if variant.has_gas else 0
    require("sensor", after["sensor"] == before["sensor"], "leave the sensor as it is")
    require("emits", np.isin(after["emits"], range(triggers + 1)), f"keep emits in 0..{triggers}")
    require("gas", np.isin(after["gas"], range(1, gases + 1)), f"keep gas in 1..{gases}")
    require("gain", abs(after["gain"]) <= 4, "keep the gain in -4..4")
    require("rate", (after["rate"] > 0) & (after["rate"] <= 1), "keep the rate above 0, up to 1")
    require("radius", after["radius"] > 0, "keep the radius above 0")
    require("strength", after["strength"] >= 0, "give no negative strength")
    if variant.course.rate is not None:
        require("rate", after["rate"] == before["rate"], "leave a rate that the course fixes")


def _check_cloud(variant: Variant) -> None:
    if variant.cloud is not None:
        distances = cases.distances(variant.cloud)
        levels = tabulate.levels(variant.cloud, distances)
        shown = {"C": levels, "d/r": distances}
        kept = np.isfinite(levels) & (levels >= 0)
        _require(variant, kept, "its cloud must be finite and not negative", **shown)


def _check_course(variant: Variant) -> None:
    course, emitting, rate = cases.moments(variant)
    after = tabulate.courses(variant.course, course, emitting, rate)
    shown = {"T": after, "from course": course, "emitting": emitting, "rate": rate}
    _require(variant, (after >= 0) & (after <= 1), "its time course must stay in 0..1", **shown)
    promise = "its time course must stay 0 until a node emits, as silent nodes are left out"
    _require(variant, (after == 0) | (course > 0) | (emitting > 0), promise, **shown)


def _check_modulation(variant: Variant) -> None:
    modulation = variant.modulation
    units, values = cases.units(variant)

    def outputs(changed: dict[str, float]) -> np.ndarray:
        new_units = units.copy()
        new_values = values.copy()
        for name, value in changed.items():
            if name in COLUMNS:
                new_values[:, COLUMNS.index(name)] = value
            else:
                new_units[name] = value
        return tabulate.outputs(modulation, new_units, new_values)

    def require_idle(name: str, beside: dict[str, float], promise: str) -> None:
        low = outputs(beside | {name: 0.0})
        high = outputs(beside | {name: 0.75})
        shown = {f"{name} of 0 gives O": low, f"{name} of 0.75 gives O": high}
        _require(variant, low == high, f"its modulation {promise}", **shown)

    usual = outputs({})
    shown = {"O": usual, "from gain": units["gain"], **dict(zip(COLUMNS, values.T, strict=True))}
    _require(variant, abs(usual) <= 1, "its modulation must give outputs in -1..1", **shown)
    if modulation.gated:
        promise = "is `gated`, so with {} of 0 it must not depend on {}"
        require_idle("total", {"gain": 0, "gas.gain": 0}, promise.format("a gain", "the total"))
        require_idle("gas.gain", {"total": 0}, promise.format("a total", "gas.gain"))
    for name in modulation.ignores:
        require_idle(name, {}, f"must not read what it `ignores`, which includes {name}")
    for number, gas in enumerate(variant.gases, 1):
        if (outputs({f"gas.{gas.changes}": 0}) == usual).all():
            raise AssertionError(
                f"the variant {variant.name}: its gas {number} changes gas.{gas.changes}, but its "
                "modulation does not read that"
            )


def _check_networks(variant: Variant) -> None:
    """A population, like the fused rollout, drops what cannot reach a motor; a policy does not."""
    rng = np.random.default_rng(0)
    encoding = GasNet(_SPACES, variant=variant, motors="direct")
    film = rng.uniform(-1, 1, (20, 1, 5)).astype(np.float32)
    for number in range(10):
        genome = encoding.sample(rng)
        genome[:, :2] //= 2  # crowded, for more links and more gas
        policy = encoding.build(genome)
        whole = [policy.act(frame) for frame in film]
        population = encoding.build_many([genome] * 3)
        pruned = [population.act(frame.repeat(3, axis=0)) for frame in film]
        if not (np.array(pruned) == whole).all():
            raise AssertionError(
                f"the variant {variant.name}: random network {number} acts otherwise in a "
                "population than alone. No kernel may depend on its lane or on another one"
            )
