"""The kernels that run the variable form, at a cost in step with its links.

A genome has a row of 7 numbers for each node, and then one for each link:

    0, a, b, c, ag, bg, cg
    1 for I or 2 for Ig, source, source, target, weight, 0, 0

A source is a node's number, or -1 for the constant 1, or -2 - k for element k of the observation.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from animatgym.controllers.citrus.nodes import (
    AG,
    LARGEST,
    NODE,
    SIZES,
    begin,
    flushed,
    integrate,
    set_node,
)
from animatgym.controllers.kernels import Workspace
from animatgym.lanes import Params, Rows, fma, kernel

ROW = 7
KIND, FIRST, SECOND, TARGET, WEIGHT = range(5)
A_NODE, TO_I, TO_IG = range(3)
ONE, INPUT_0 = -1, -2

#: A link as it runs: two rows of the sources, and one of the sums.
_LINK = np.dtype([("first", "u4"), ("second", "u4"), ("sum", "u4"), ("weight", "f4")])
# Rows of `work`: each node's new number, the reverse, and the links into each node as a chain.
_PLACE, _KEPT, _LAST_LINK, _LINK_BEFORE = range(4)


def workspace(rows: int, elements: int) -> Workspace:
    inputs = min(2 * rows, elements)
    lists = np.zeros(1, SIZES), np.zeros(rows, NODE), np.zeros(rows, _LINK)
    work = np.zeros((4, rows), np.int64), np.zeros(elements, np.int64)
    return Workspace((*lists, *work), inputs, 1 + 5 * rows + inputs)


@kernel
def count_nodes(genes: Any) -> int:
    n = 0
    while n * ROW < len(genes) and genes[n * ROW] == A_NODE:
        n += 1
    return n


@kernel
def first_fault(p: Params, genes: Any, offsets: Any) -> int:
    """The number, in its genome, of the first row that is not valid; or -1."""
    for i in range(len(offsets) - 1):
        genome = genes[offsets[i] : offsets[i + 1]]
        n = count_nodes(genome)
        if n < p.outputs:
            return n
        for r in range(len(genome) // ROW):
            row, valid = genome[r * ROW :], True
            for k in range(ROW):
                valid &= abs(row[k]) <= (LARGEST if r < n or k >= WEIGHT else 2.0**31)
            if r >= n:
                valid &= (row[KIND] == TO_I) | (row[KIND] == TO_IG)
                for k in range(FIRST, WEIGHT):
                    low = 0 if k == TARGET else ONE - p.inputs
                    valid &= (row[k] == np.floor(row[k])) & (low <= row[k]) & (row[k] < n)
            if not valid:
                return r
    return -1


@kernel
def _counts(genes: Any, r: int) -> bool:
    """Whether the link in row r can change its target."""
    row = genes[r * ROW :]
    heard = (row[KIND] == TO_I) | (genes[int(row[TARGET]) * ROW + 1 + AG] > 0)
    return heard & (flushed(row[WEIGHT]) != 0)


@kernel
def _trace(genes: Any, n: int, work: Any, roots: int) -> int:
    """Number the first `roots` nodes and all that reach them, and return how many those are."""
    for i in range(n):
        work[_PLACE, i], work[_KEPT, i], work[_LAST_LINK, i] = i if i < roots else -1, i, 0
    for r in range(n, len(genes) // ROW):
        if _counts(genes, r):
            target = int(genes[r * ROW + TARGET])
            work[_LINK_BEFORE, r], work[_LAST_LINK, target] = work[_LAST_LINK, target], r
    at, kept = 0, roots
    while at < kept:
        r, at = work[_LAST_LINK, work[_KEPT, at]], at + 1
        while r:
            for k in range(FIRST, TARGET):
                source = int(genes[r * ROW + k])
                if source >= 0 and work[_PLACE, source] < 0:
                    work[_PLACE, source], work[_KEPT, kept] = kept, source
                    kept += 1
            r = work[_LINK_BEFORE, r]
    return kept


@kernel
def _source_row(source: int, net: Any, reads: Any) -> int:
    """Its row of memory. An element joins `reads` when it is first met."""
    sizes, work, slots = net[0][0], net[3], net[4]
    if source >= ONE:
        return 0 if source == ONE else 1 + work[_PLACE, source]
    element = INPUT_0 - source
    if slots[element] >= sizes.inputs or reads[slots[element]] != element:  # an earlier net's slot
        slots[element], reads[sizes.inputs] = sizes.inputs, element
        sizes.inputs += 1
    return 1 + np.int64(sizes.nodes) + slots[element]


@kernel
def decode(p: Params, genes: Any, net: Any, reads: Any, whole: bool) -> tuple[int, int, int]:
    sizes, nodes, links, work = net[0][0], net[1], net[2], net[3]
    n = count_nodes(genes)
    kept = _trace(genes, n, work, n if whole else p.outputs)
    sizes.nodes, sizes.inputs, sizes.links = kept, 0, 0
    for i in range(kept):
        set_node(p, nodes[i], genes[work[_KEPT, i] * ROW + 1 :], False)
    for r in range(n, len(genes) // ROW):
        row = genes[r * ROW :]
        target = work[_PLACE, int(row[TARGET])]
        if target >= 0 and _counts(genes, r):
            link, to_gate = links[sizes.links], row[KIND] == TO_IG
            link.first = _source_row(int(row[FIRST]), net, reads)
            link.second = _source_row(int(row[SECOND]), net, reads)
            link.sum, link.weight = target + kept * to_gate, row[WEIGHT]
            nodes[target].gated |= to_gate
            sizes.links += 1
    inputs: Any = np.int64(sizes.inputs)
    return n, inputs, 1 + 5 * kept + inputs


@kernel
def update(p: Params, net: Any, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    sums, links = begin(net, inputs, memory), net[2]
    for k in range(net[0][0].links):
        link = links[k]
        sums[link.sum] = fma(link.weight, memory[link.first] * memory[link.second], sums[link.sum])
    integrate(p, net, memory, outputs)
