"""CiTRuS: a CTRNN whose nodes can also multiply and latch; and the CTRNN itself."""

from animatgym.controllers.citrus.controller import CiTRuSController, Link
from animatgym.controllers.citrus.full import CTRNN, CiTRuS
from animatgym.controllers.citrus.phase import FixedPoint, fixed_points, flow
from animatgym.controllers.citrus.variable import VariableCiTRuS

__all__ = [
    "CTRNN",
    "CiTRuS",
    "CiTRuSController",
    "FixedPoint",
    "Link",
    "VariableCiTRuS",
    "fixed_points",
    "flow",
]
