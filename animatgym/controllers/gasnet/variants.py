"""The thirteen GasNets, as data for one set of kernels."""

from __future__ import annotations

import math
from typing import NamedTuple

# What the gas changes: the gain (Eq. 4), the bias (Eq. 5), or the exponents of section 5.2.
GAIN, BIAS, EXPONENTS = range(3)

# What the genes after the first 19 mean.
NO_EXTRA, GAS_WEIGHT, GAMMA, CLOUD, RECEPTORS, POWERS = range(6)
EXTRA_GENES = {NO_EXTRA: 0, GAS_WEIGHT: 1, GAMMA: 1, CLOUD: 2, RECEPTORS: 2, POWERS: 2}


class Variant(NamedTuple):
    peak: float = 1.0  # the concentration at the centre of a cloud
    gradient: bool = True  # it falls off as in Eq. 2, or else the cloud is flat
    everywhere: bool = False  # the cloud has no edge
    instant: bool = False  # T is 1 while the node emits and else 0, in place of Eq. 3
    spatial: bool = True  # links and gas come from the plane, or else from genes for each pair
    modulation: int = GAIN
    extra: int = NO_EXTRA


_FLAT = Variant(peak=1 / math.e, gradient=False)

VARIANTS = {
    "gnet": Variant(),
    "nchem": Variant(peak=0.0),
    "gnetN": Variant(instant=True),
    "gnetNw": Variant(instant=True, extra=GAS_WEIGHT),
    "flatR": _FLAT,
    "flatRN": _FLAT._replace(instant=True),
    "flatE": _FLAT._replace(everywhere=True),
    "flatEN": _FLAT._replace(everywhere=True, instant=True),
    "AddMod": Variant(modulation=BIAS, extra=GAMMA),
    "plexus": Variant(peak=0.5, gradient=False, extra=CLOUD),
    "receptor": Variant(extra=RECEPTORS),
    "nonspatial": Variant(spatial=False),
    "power": Variant(modulation=EXPONENTS, extra=POWERS),
}
