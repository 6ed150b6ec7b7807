"""What a variant is made of: a cloud, a time course, a modulation, gases and extra genes."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass

from animatgym import checks
from animatgym.controllers.gasnet import equations
from animatgym.controllers.gasnet.equations import Changes
from animatgym.lanes import Kernel
from animatgym.lanes.compiler import is_kernel

MAX_GASES = 4
MAX_EXTRA_GENES = 32
#: The parameters that a modulation reads from its `node`.
OWN_PARAMETERS = ("gain", "bias", "a0", "b0")


def _check_kernel(name: str, function: object) -> None:
    if not is_kernel(function):
        raise ValueError(f"{name} must be a kernel, not {function!r}: decorate it with @kernel")


@dataclass(frozen=True)
class Cloud:
    """How gas spreads on the plane.

    At a distance d from the centre of a cloud of radius r, the concentration is
    `peak * profile(scale * d / r) * T` while d is less than `reach * r`, and else 0.

    Args:
        profile: a kernel from lanes to lanes that are finite and not negative.
        peak: a factor on the profile. With 0, no node emits.
        scale: a factor on d / r. With 0, the cloud is flat.
        reach: where the cloud ends, in radii. It may be `math.inf`.
    """

    profile: Kernel
    _: KW_ONLY
    peak: float = 1.0
    scale: float = 1.0
    reach: float = 1.0

    def __post_init__(self) -> None:
        _check_kernel("a cloud's profile", self.profile)
        checks.real("a cloud's peak", self.peak, 0, 1e6)
        checks.real("a cloud's scale", self.scale, -1e6, 1e6)
        checks.real("a cloud's reach", self.reach, 1e-6, math.inf)

    @property
    def uniform(self) -> bool:
        """Whether it is the same everywhere, so that no place or radius matters."""
        return self.scale == 0 and self.reach == math.inf


@dataclass(frozen=True)
class Course:
    """How a node's time course T follows its emission.

    Args:
        step: a kernel `step(course, emitting, rate)` that returns the next T, in 0..1. `course` is
            the last T, `emitting` is 1 or 0, and `rate` is the node's 1/s. A T of 0 must stay 0
            until the node emits.
        rate: if given, every node has this rate in place of the one from its genes.
    """

    step: Kernel
    _: KW_ONLY
    rate: float | None = None

    def __post_init__(self) -> None:
        _check_kernel("a time course's step", self.step)
        if self.rate is not None:
            checks.real("a time course's rate", self.rate, 1e-6, 1)


@dataclass(frozen=True)
class Modulation:
    """How a node's output follows from its inputs and from the gas.

    Args:
        output: a kernel `output(node, total, gas, previous)` that returns the next O, in -1..1.
            `node` has the plain numbers `gain`, `bias`, `a0`, `b0` and `share`, which is
            1 / (the number of its inputs + 1). `total` is the weighted sum of its inputs, `gas`
            the `Changes` that the gases make, and `previous` its last O.
        gated: a promise that `total` and `node.gain + gas.gain` act only as a product, as in Eq. 1.
            The inputs of a node whose gain stays 0 are then never worked out.
        ignores: those of `gain`, `bias`, `a0` and `b0` that `output` does not read.
            `GasNet.from_parameters` refuses them.
    """

    output: Kernel
    _: KW_ONLY
    gated: bool = False
    ignores: Collection[str] = ()

    def __post_init__(self) -> None:
        _check_kernel("a modulation's output", self.output)
        vars(self)["ignores"] = tuple(self.ignores)
        for name in self.ignores:
            checks.exactly("parameter to ignore", name, OWN_PARAMETERS)


@dataclass(frozen=True)
class Gas:
    """What one gas does to a node: a concentration C adds `(effect + per_gain * k0) * C`.

    Args:
        changes: the field of `Changes` that it adds to: "gain", "bias", "a" or "b".
        effect: what a concentration of 1 adds, at a node whose gain k0 is 0.
        per_gain: how that grows with k0.
    """

    changes: str
    effect: float = 1.0
    _: KW_ONLY
    per_gain: float = 0.0

    def __post_init__(self) -> None:
        checks.exactly("thing for a gas to change", self.changes, Changes._fields)
        checks.real("a gas's effect", self.effect, -1e6, 1e6)
        checks.real("a gas's per_gain", self.per_gain, -1e6, 1e6)


@dataclass(frozen=True)
class Genes:
    """Genes that each node has after the first 19.

    Args:
        express: a kernel `express(genes, node)` on plain numbers. `genes[k]` is extra gene k, in
            0..99. `node` holds what the first 19 gave, by the names of `GasNet.from_parameters`,
            and `strength`, a factor on its cloud. The kernel assigns to those that it changes.
        count: how many there are.
        with_options: those, counted from 0, that pick an option. Mutation may draw them afresh.
    """

    express: Kernel
    count: int
    _: KW_ONLY
    with_options: Collection[int] = ()

    def __post_init__(self) -> None:
        _check_kernel("the express of extra genes", self.express)
        own = vars(self)
        own["count"] = checks.whole("the count of extra genes", self.count, 0, MAX_EXTRA_GENES)
        own["with_options"] = tuple(
            checks.whole("a gene with options", k, 0, self.count - 1) for k in self.with_options
        )


#: Eq. 2.
EXPONENTIAL = Cloud(equations.decay, scale=equations.DECAY)
#: 1/e inside the radius.
FLAT = Cloud(equations.decay, peak=1 / math.e, scale=0.0)
#: 1/e everywhere.
EVERYWHERE = Cloud(equations.decay, peak=1 / math.e, scale=0.0, reach=math.inf)

#: Eq. 3.
RAMP = Course(equations.ramp)
#: T is 1 while the node emits, and else 0.
INSTANT = Course(equations.ramp, rate=1.0)

#: Eqs. 1 and 4.
ON_GAIN = Modulation(equations.gain_output, gated=True, ignores=("a0", "b0"))
#: Eq. 5.
ON_BIAS = Modulation(equations.bias_output, gated=True, ignores=("a0", "b0"))
#: Section 5.2.
ON_EXPONENTS = Modulation(equations.power_output, ignores=("gain",))

#: Gas 1 of Eq. 4, with alpha = 4 - k0.
GAIN_UP = Gas("gain", 4.0, per_gain=-1.0)
#: Gas 2 of Eq. 4, with beta = 4 + k0.
GAIN_DOWN = Gas("gain", -4.0, per_gain=-1.0)
