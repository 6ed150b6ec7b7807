"""The genome of a GasNet, a row of genes in 0..99 for each node, and its mutation (section 4.2).

A row has the 19 genes below, then the variant's extra ones, then `p.pairs` blocks with a gene
for each node: first the electrical weights into this node, then the gas weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from animatgym.controllers.flat import reflect
from animatgym.controllers.gasnet.variants import GAS_WEIGHT, RECEPTORS
from animatgym.lanes import Params, kernel
from animatgym.lanes.random import random, random_below, random_gap, random_normal

X, Y = 0, 1
EXCITATORY, INHIBITORY = 2, 5  # each a radius, an angular extent and an orientation
SENSOR, PIXEL_RADIUS, PIXEL_ANGLE, THRESHOLD = 8, 9, 10, 11
SELF_LINK, EMITS, GAS, SLOPE, GAS_RADIUS, GAIN, BIAS = range(12, 19)
EXTRA = 19

GAINS = np.array([-4, -2, -1, -0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5, 1, 2, 4])

REDRAW_RATE = 0.008

_WITH_OPTIONS = sum(1 << gene for gene in (SENSOR, SELF_LINK, EMITS, GAS, GAIN))


@kernel
def option(gene: int, options: int) -> np.int64:
    return np.int64(np.uint64(gene * options) // np.uint64(100))


@kernel
def node_count(genes: int, pairs: int, length: int) -> int:
    """The n for which n * (genes + pairs * n) is `length`."""
    if pairs == 0:
        return length // genes
    return int((np.sqrt(genes * genes + 4.0 * pairs * length) - genes) / (2 * pairs) + 0.5)


@kernel
def _has_options(p: Params, column: int, n: int) -> bool:
    if column < EXTRA:
        return bool(_WITH_OPTIONS >> column & 1)
    if column < p.genes:
        return p.extra == GAS_WEIGHT or p.extra == RECEPTORS
    return not p.full and column < p.genes + n


@kernel
def mutate(p: Params, stream: Any, parent: Any, child: Any, strength: float) -> int:
    """The three operators. Removal and addition come first, as they set the child's shape."""
    before = node_count(p.genes, p.pairs, len(parent))
    removed = before  # none
    if before > p.motors and random(stream) < p.delete_rate:
        removed = p.motors + random_below(stream, before - p.motors)
    kept = before - (removed < before)
    n = kept + (kept < p.max_nodes and random(stream) < p.add_rate)
    old, new = p.genes + p.pairs * before, p.genes + p.pairs * n

    if removed == before and n == before:
        for g in range(len(parent)):
            child[g] = parent[g]
    else:
        for g in range(n * new):
            i, column = divmod(g, new)
            block, j = divmod(column - p.genes, n) if column >= p.genes else (0, -1)
            if max(i, j) >= kept:
                child[g] = random_below(stream, 100)
            else:
                was = column if j < 0 else p.genes + block * before + j + (j >= removed)
                child[g] = parent[(i + (i >= removed)) * old + was]

    rate, width = p.mutation_rate, p.mutation_width
    if strength != 1:
        # Not the paper's: some genes of any kind are drawn afresh, which is what finds new
        # sensors and links, and the rest take few large steps or many small ones.
        g = random_gap(stream, strength * REDRAW_RATE)
        while g < n * new:
            child[g] = random_below(stream, 100)
            g += 1 + random_gap(stream, strength * REDRAW_RATE)
        width *= np.exp(2.4 * random(stream))
        rate *= strength * p.mutation_width / width
    g = random_gap(stream, rate)
    while g < n * new:
        if _has_options(p, g % new, n) and random(stream) < p.jump_rate:
            child[g] = random_below(stream, 100)
        else:
            child[g] = reflect(child[g] + np.rint(width * random_normal(stream)), 0, 99)
        g += 1 + random_gap(stream, rate)
    return n * new
