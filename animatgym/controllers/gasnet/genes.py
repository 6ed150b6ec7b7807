"""The genome of a GasNet: a row of genes in 0..99 for each node (section 4.2).

A row has the 19 genes below, then the variant's extra ones, then `p.pairs` blocks with a gene
for each node: first the electrical weights into this node, then the gas weights.
"""

from __future__ import annotations

import math

import numpy as np

from animatgym.lanes import kernel

X = 0
Y = 1
EXCITATORY = 2  # a segment's radius, angular extent and orientation
INHIBITORY = 5  # likewise
SENSOR = 8
PIXEL_RADIUS = 9
PIXEL_ANGLE = 10
THRESHOLD = 11
SELF_LINK = 12
EMITS = 13
GAS = 14
SLOPE = 15
GAS_RADIUS = 16
GAIN = 17
BIAS = 18
EXTRA = 19

#: The genes that pick an option.
WITH_OPTIONS = (SENSOR, SELF_LINK, EMITS, GAS, GAIN)

GAINS = np.array([-4, -2, -1, -0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5, 1, 2, 4])
#: The angle of a gene, or of the sum of two.
ANGLES = np.arange(200) * math.tau / 100
COS = np.cos(ANGLES).round(15)
SIN = np.sin(ANGLES).round(15)


@kernel
def option(gene: int, options: int) -> int:
    """The option that a gene picks, counted from 0.

    Args:
        gene: in 0..99.
        options: how many there are.
    """
    return int(np.int64(np.uint64(gene * options) // np.uint64(100)))


@kernel
def signed(gene: int) -> float:
    """A gene as a number in -1..1.

    Args:
        gene: in 0..99.
    """
    return gene * (2 / 99) - 1


@kernel
def node_count(genes: int, pairs: int, length: int) -> int:
    """The n for which n * (genes + pairs * n) is `length`."""
    if pairs == 0:
        return length // genes
    return int((np.sqrt(genes * genes + 4.0 * pairs * length) - genes) / (2 * pairs) + 0.5)
