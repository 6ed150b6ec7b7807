"""GasNets: recurrent networks whose nodes also signal through diffusing gases."""

from animatgym.controllers.gasnet import equations
from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.encoding import GasNet
from animatgym.controllers.gasnet.equations import Changes, if_above
from animatgym.controllers.gasnet.explicit import ExplicitGasNet
from animatgym.controllers.gasnet.genes import option, signed
from animatgym.controllers.gasnet.parts import (
    EVERYWHERE,
    EXPONENTIAL,
    FLAT,
    GAIN_DOWN,
    GAIN_UP,
    INSTANT,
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
from animatgym.controllers.gasnet.variants import VARIANTS, Variant, get_variant

__all__ = [
    "EVERYWHERE",
    "EXPONENTIAL",
    "FLAT",
    "GAIN_DOWN",
    "GAIN_UP",
    "INSTANT",
    "ON_BIAS",
    "ON_EXPONENTS",
    "ON_GAIN",
    "RAMP",
    "VARIANTS",
    "Changes",
    "Cloud",
    "Course",
    "ExplicitGasNet",
    "Gas",
    "GasNet",
    "GasNetController",
    "Genes",
    "Modulation",
    "Variant",
    "equations",
    "get_variant",
    "if_above",
    "option",
    "signed",
]
