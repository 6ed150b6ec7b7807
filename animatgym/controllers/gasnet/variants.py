"""A variant of the GasNet, and the thirteen that are built in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from animatgym import checks
from animatgym.controllers.gasnet.genes import COS, SIN, option, signed
from animatgym.controllers.gasnet.parts import (
    EVERYWHERE,
    EXPONENTIAL,
    FLAT,
    GAIN_DOWN,
    GAIN_UP,
    INSTANT,
    MAX_GASES,
    ON_BIAS,
    ON_EXPONENTS,
    ON_GAIN,
    RAMP,
    Cloud,
    Course,
    Gas,
    Genes,
    Modulation,
)
from animatgym.lanes import Params, kernel

MAX_NAME = 40
#: The thirteen that are built in, by name.
VARIANTS: dict[str, Variant] = {}


@kernel
def _nothing(genes: np.ndarray, node: Params) -> None:
    pass


NO_GENES = Genes(_nothing, 0)
#: The fields of `Changes` that each built-in modulation reads.
_READ = {ON_GAIN.output: ["gain"], ON_BIAS.output: ["bias"], ON_EXPONENTS.output: ["a", "b"]}


@dataclass(frozen=True, eq=False, repr=False)
class Variant:
    """A kind of GasNet. The defaults are the parts of the basic one, `gnet`.

    Making a variant makes its name known, to `GasNet` and to `animatgym.load`.

    Args:
        name: what options and files call it: up to 40 letters, digits and hyphens.
        cloud: how gas spreads. With None there is no plane, and each pair of nodes has a gene for
            its link and one for its gas.
        course: how emission rises and falls.
        modulation: how a node's output follows from its inputs and from the gas.
        gases: one to four, which parameters number from 1.
        genes: those that follow the first 19.
    """

    name: str
    _: KW_ONLY
    cloud: Cloud | None = EXPONENTIAL
    course: Course = RAMP
    modulation: Modulation = ON_GAIN
    gases: Sequence[Gas] = (GAIN_UP, GAIN_DOWN)
    genes: Genes = NO_GENES

    #: Every variant that has been made, by name. A later one takes the place of an earlier one.
    known: ClassVar[dict[str, Variant]] = {}

    def __post_init__(self) -> None:
        name = self.name
        if not (
            isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name) and len(name) <= MAX_NAME
        ):
            raise ValueError(
                f"a variant's name is up to {MAX_NAME} letters, digits and hyphens, not {name!r}"
            )
        if checks.spelt(name, VARIANTS) in VARIANTS:
            raise ValueError(f"files load a built-in variant by the name {name!r}: choose another")
        if not (isinstance(self.gases, Sequence) and 1 <= len(self.gases) <= MAX_GASES):
            raise ValueError(f"gases must be a list of 1 to {MAX_GASES}, not {self.gases!r}")
        vars(self)["gases"] = tuple(self.gases)
        parts: list[tuple[object, type]] = [
            (EXPONENTIAL if self.cloud is None else self.cloud, Cloud),
            (self.course, Course),
            (self.modulation, Modulation),
            (self.genes, Genes),
            *((gas, Gas) for gas in self.gases),
        ]
        for part, kind in parts:
            if not isinstance(part, kind):
                raise ValueError(f"the variant {name} needs a {kind.__name__} in place of {part!r}")
        read = _READ.get(self.modulation.output)
        for number, gas in enumerate(self.gases, 1):
            if read and gas.changes not in read:
                raise ValueError(
                    f"gas {number} of the variant {name} changes gas.{gas.changes}, which its "
                    "modulation does not read: give it a Modulation that does"
                )
        Variant.known[name] = self

    @property
    def built_in(self) -> bool:
        """Whether it is one of the thirteen."""
        return self.name in VARIANTS

    @property
    def has_gas(self) -> bool:
        """Whether any node can emit."""
        return self.cloud is None or self.cloud.peak > 0

    @property
    def gas_count(self) -> int:
        """How many gases its parameters and readings list. A lone gas has an idle second."""
        return max(len(self.gases), 2)

    def __repr__(self) -> str:
        return f"Variant({self.name!r})"

    def __deepcopy__(self, memo: dict[int, object]) -> Variant:
        return self

    def __reduce_ex__(self, protocol: object) -> str | tuple[object, ...]:
        if self.built_in:
            return get_variant, (self.name,)
        return object.__new__, (type(self),), vars(self)

    def __setstate__(self, state: dict[str, object]) -> None:
        """A worker process learns the name of a variant that it is sent."""
        vars(self).update(state)
        Variant.known.setdefault(self.name, self)


class VariantName(str):
    """A name in `options`. It leads back to its own variant, though a later one takes the name."""

    variant: Variant

    @classmethod
    def of(cls, variant: Variant) -> str:
        if variant.built_in:
            return variant.name
        name = cls(variant.name)
        name.variant = variant
        return name


def get_variant(variant: str | Variant) -> Variant:
    """A variant that is built in, or that an imported module has made.

    Args:
        variant: its name in any letter case, or the variant itself.
    """
    if isinstance(variant, Variant):
        return variant
    if isinstance(variant, VariantName):
        return variant.variant
    try:
        return Variant.known[checks.one_of("variant", variant, Variant.known)]
    except ValueError as error:
        raise ValueError(
            f"{error}; or import the module that defines it, as with --import MODULE"
        ) from None


@kernel
def _gas_weight(genes: np.ndarray, node: Params) -> None:
    node.strength = option(genes[0], 3)  # w: 0, 1 or 2


@kernel
def _gamma(genes: np.ndarray, node: Params) -> None:
    gamma = genes[0] * (2 / 99)
    node.effect1 = gamma
    node.effect2 = -gamma


@kernel
def _cloud_centre(genes: np.ndarray, node: Params) -> None:
    distance = genes[0] * (0.5 / 99)
    node.cloud_x += distance * COS[genes[1]]
    node.cloud_y += distance * SIN[genes[1]]


@kernel
def _receptors(genes: np.ndarray, node: Params) -> None:
    up = option(genes[0], 3) / 2
    down = option(genes[1], 3) / 2
    node.effect1 = up * (4 - node.gain) - down * (4 + node.gain)  # Eq. 4, on one gas


@kernel
def _exponents(genes: np.ndarray, node: Params) -> None:
    node.a0 = signed(genes[0])
    node.b0 = signed(genes[1])


_THIRTEEN = [
    Variant("gnet"),
    Variant("nchem", cloud=replace(EXPONENTIAL, peak=0.0)),
    Variant("gnetN", course=INSTANT),
    Variant("gnetNw", course=INSTANT, genes=Genes(_gas_weight, 1, with_options=[0])),
    Variant("flatR", cloud=FLAT),
    Variant("flatRN", cloud=FLAT, course=INSTANT),
    Variant("flatE", cloud=EVERYWHERE),
    Variant("flatEN", cloud=EVERYWHERE, course=INSTANT),
    Variant(
        "AddMod",
        modulation=ON_BIAS,
        gases=[Gas("bias", 1.0), Gas("bias", -1.0)],
        genes=Genes(_gamma, 1),
    ),
    Variant("plexus", cloud=replace(FLAT, peak=0.5), genes=Genes(_cloud_centre, 2)),
    Variant("receptor", gases=[GAIN_UP], genes=Genes(_receptors, 2, with_options=[0, 1])),
    Variant("nonspatial", cloud=None),
    Variant(
        "power",
        modulation=ON_EXPONENTS,
        gases=[Gas("a", 1.0), Gas("b", -1.0)],
        genes=Genes(_exponents, 2),
    ),
]
VARIANTS.update({variant.name: variant for variant in _THIRTEEN})
