"""Encodings, and the controllers that they build for any Gymnasium env."""

from animatgym.controllers.base import Controller, Encoding, Population
from animatgym.controllers.bib import BIB
from animatgym.controllers.citrus import CTRNN, CiTRuS, VariableCiTRuS
from animatgym.controllers.gasnet import GasNet
from animatgym.controllers.lesions import Lesions, lesions_of
from animatgym.controllers.mlp import MLP

#: The names of the built-in encodings that can evolve. Each registers itself when it is defined.
ENCODINGS = tuple(
    name
    for name, kind in Encoding.known.items()
    if name != kind.__name__ and not name.startswith("explicit-")
)

__all__ = [
    "BIB",
    "CTRNN",
    "ENCODINGS",
    "MLP",
    "CiTRuS",
    "Controller",
    "Encoding",
    "GasNet",
    "Lesions",
    "Population",
    "VariableCiTRuS",
    "lesions_of",
]
