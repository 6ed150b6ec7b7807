"""The kernels of the two fully connected forms.

A weight on z_k is a phi on the constant 1 and z_k, so Eqs. (2) and (3) are one sum over the pairs
j <= k of the sources (1, nodes, inputs), less the pair (1, 1). The CTRNN has only the pairs with 1.

A genome is (nodes, genes of a node) and then (pairs, sums), where the sums are I and then Ig.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from animatgym.controllers.citrus.nodes import BG, A, C, begin, flushed, integrate, set_node
from animatgym.lanes import Params, Rows, cast, fma, kernel

#: So many sums are made together, in registers.
BLOCK = 8


@kernel
def decode(p: Params, genes: Any, net: Any, reads: Any, whole: bool) -> tuple[int, int, int]:
    sizes, nodes, weights, elements, values = net
    sizes[0].nodes, sizes[0].inputs = p.nodes, len(elements)
    for k in range(len(elements)):
        reads[k] = elements[k]
    for i in range(p.nodes):
        if p.products:
            for k in range(6):
                gene, low, high = genes[6 * i + k], p.low[k], p.high[k]
                values[k] = gene * (high - low) / 2 + (high + low) / 2
        else:
            gene = genes[2 * i + 1]
            tau = gene if p.by_hand else math.exp((gene + 1) / 2 * p.log_max_tau)
            values[A], values[C], values[BG] = 1, genes[2 * i] * p.high[C], 1 / tau
        set_node(p, nodes[i], values, p.products != 0)

    sums, sources = p.sums, p.nodes + len(elements)
    start = len(genes) - sums * weights.shape[1]
    for block in range(len(weights)):
        width = min(BLOCK, sums - block * BLOCK)
        for pair in range(weights.shape[1]):
            span = p.weight_range if pair < sources else p.product_range
            first = start + pair * sums + block * BLOCK
            for k in range(width):
                weights[block, pair, k] = flushed(span * genes[np.uint64(first + k)])
    return p.nodes, len(elements), p.memory


@kernel
def update(p: Params, net: Any, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    sums, weights, end = begin(net, inputs, memory), net[2], 1 + p.nodes + len(net[3])
    for block in range(len(weights)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = cast(0, np.float32)
        pair = 0
        for j in range(end if p.products else 1):
            first = memory[j]
            for k in range(max(j, 1), end):
                w, product = weights[block, np.uint64(pair)], first * memory[k]
                s0, s1 = fma(w[0], product, s0), fma(w[1], product, s1)
                s2, s3 = fma(w[2], product, s2), fma(w[3], product, s3)
                s4, s5 = fma(w[4], product, s4), fma(w[5], product, s5)
                s6, s7 = fma(w[6], product, s6), fma(w[7], product, s7)
                pair += 1
        out = sums + block * BLOCK
        out[0], out[1], out[2], out[3] = s0, s1, s2, s3
        out[4], out[5], out[6], out[7] = s4, s5, s6, s7
    integrate(p, net, memory, outputs)
