"""The three operators of section 4.2: a node is removed, a node is added, and genes change."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.flat import reflect
from animatgym.controllers.gasnet.genes import node_count
from animatgym.lanes import Params, kernel
from animatgym.lanes.random import random, random_below, random_gap, random_normal

REDRAW_RATE = 0.008


@kernel
def _has_options(p: Params, column: int, n: int) -> bool:
    if column < p.genes:
        return bool(p.with_options >> column & 1)
    return not p.full and column < p.genes + n  # a link of -1, 0 or 1


@kernel
def mutate(
    p: Params, stream: np.ndarray, parent: np.ndarray, child: np.ndarray, strength: float
) -> int:
    """Removal and addition come first, as they set the child's shape."""
    before = node_count(p.genes, p.pairs, len(parent))
    removed = before  # none
    if before > p.motors and random(stream) < p.delete_rate:
        removed = p.motors + random_below(stream, before - p.motors)
    kept = before - (removed < before)
    n = kept + (kept < p.max_nodes and random(stream) < p.add_rate)
    parent_columns = p.genes + p.pairs * before
    columns = p.genes + p.pairs * n
    length = n * columns

    if removed == before and n == before:
        for g in range(length):
            child[g] = parent[g]
    else:
        for g in range(length):
            i, column = divmod(g, columns)
            block, j = divmod(column - p.genes, n) if column >= p.genes else (0, -1)
            if max(i, j) >= kept:  # a gene of the new node, or for a pair with it
                child[g] = random_below(stream, 100)
            else:
                was = column if j < 0 else p.genes + block * before + j + (j >= removed)
                child[g] = parent[(i + (i >= removed)) * parent_columns + was]

    rate = p.mutation_rate
    width = p.mutation_width
    if strength != 1:
        # Not the paper's: some genes of any kind are drawn afresh, which is what finds new
        # sensors and links, and the rest take few large steps or many small ones.
        g = random_gap(stream, strength * REDRAW_RATE)
        while g < length:
            child[g] = random_below(stream, 100)
            g += 1 + random_gap(stream, strength * REDRAW_RATE)
        width *= np.exp(2.4 * random(stream))
        rate *= strength * p.mutation_width / width
    g = random_gap(stream, rate)
    while g < length:
        if _has_options(p, g % columns, n) and random(stream) < p.jump_rate:
            child[g] = random_below(stream, 100)
        else:
            child[g] = reflect(child[g] + np.rint(width * random_normal(stream)), 0, 99)
        g += 1 + random_gap(stream, rate)
    return length
