"""Encodings, and the controllers that they build for any Gymnasium env."""

from animatgym.controllers.base import Controller, Encoding
from animatgym.controllers.bib import BIB
from animatgym.controllers.citrus import CTRNN, CiTRuS, VariableCiTRuS
from animatgym.controllers.gasnet import GasNet

#: The names that the command line offers.
ENCODINGS = ("gasnet", "citrus", "variable-citrus", "ctrnn", "bib")

__all__ = [
    "BIB",
    "CTRNN",
    "ENCODINGS",
    "CiTRuS",
    "Controller",
    "Encoding",
    "GasNet",
    "VariableCiTRuS",
]
