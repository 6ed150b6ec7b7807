"""Encodings, and the controllers that they build for any Gymnasium env."""

from animatgym.controllers.base import Controller, Encoding
from animatgym.controllers.bib import BIB
from animatgym.controllers.citrus import CTRNN, CiTRuS, VariableCiTRuS
from animatgym.controllers.gasnet import GasNet
from animatgym.controllers.mlp import MLP
from animatgym.controllers.populations import Population

#: The names that the command line offers.
ENCODINGS = ("gasnet", "citrus", "variable-citrus", "ctrnn", "mlp", "bib")

__all__ = [
    "BIB",
    "CTRNN",
    "ENCODINGS",
    "MLP",
    "CiTRuS",
    "Controller",
    "Encoding",
    "GasNet",
    "Population",
    "VariableCiTRuS",
]
