"""New and mutated genomes of the variable form. The model leaves these open, so all are ours."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.citrus.sparse import (
    A_NODE,
    FIRST,
    INPUT_0,
    KIND,
    ONE,
    ROW,
    TARGET,
    TO_I,
    TO_IG,
    WEIGHT,
    count_nodes,
)
from animatgym.controllers.flat import reflect
from animatgym.lanes import Params, kernel
from animatgym.lanes.random import random, random_below, random_gap, random_normal


@kernel
def _source(p: Params, stream: np.ndarray, n: int) -> int:
    """A node or an input, half and half however many inputs there are."""
    node = (random(stream) < 0.5) | (p.inputs == 0)
    k = random_below(stream, n if node else p.inputs)
    return k if node else INPUT_0 - k


@kernel
def _new_node(p: Params, stream: np.ndarray, row: np.ndarray) -> None:
    row[KIND] = A_NODE
    for k in range(ROW - 1):
        row[1 + k] = p.low[k] + (p.high[k] - p.low[k]) * random(stream)


@kernel
def _draw_part(p: Params, stream: np.ndarray, row: np.ndarray, n: int, part: int) -> None:
    """Draw afresh one of a link's KIND, FIRST, SECOND and TARGET."""
    if part == KIND:
        row[part] = TO_IG if random(stream) < p.gate_share else TO_I
    elif part == TARGET:
        row[part] = random_below(stream, n)
    elif part == FIRST or random(stream) < p.product_share:
        row[part] = _source(p, stream, n)
    else:
        row[part] = ONE


@kernel
def _new_link(p: Params, stream: np.ndarray, row: np.ndarray, n: int, size: float) -> None:
    """Its weight spans `size` times the range."""
    for part in range(WEIGHT):
        _draw_part(p, stream, row, n, part)
    row[WEIGHT] = size * p.weight_range * (2 * random(stream) - 1)
    row[WEIGHT + 1] = row[WEIGHT + 2] = 0


@kernel
def sample(p: Params, stream: np.ndarray, genes: np.ndarray, n: int) -> None:
    for r in range(len(genes) // ROW):
        if r < n:
            _new_node(p, stream, genes[r * ROW :])
        else:
            _new_link(p, stream, genes[r * ROW :], n, 1.0)


@kernel
def _copy_row(source: np.ndarray, r: int, target: np.ndarray, to: int) -> None:
    for k in range(ROW):
        target[to * ROW + k] = source[r * ROW + k]


@kernel
def _perturb(
    p: Params, stream: np.ndarray, genes: np.ndarray, n: int, rows: int, strength: float
) -> None:
    """Each parameter takes a Gaussian step with a chance of `mutation_rate`; at least one does."""
    count = rows + 5 * n
    g = random_gap(stream, p.mutation_rate)
    if g >= count:
        g = random_below(stream, count)
    while g < count:
        if g < 6 * n:  # one of a node's six parameters
            at = g // 6 * ROW + 1 + g % 6
            low = p.low[g % 6]
            high = p.high[g % 6]
        else:  # a link's weight
            at = (g - 5 * n) * ROW + WEIGHT
            low = -p.weight_range
            high = p.weight_range
        step = strength * p.mutation_width * (high - low) / 2 * random_normal(stream)
        # A value that was set by hand outside the range may stay there.
        genes[at] = reflect(genes[at] + step, min(low, genes[at]), max(high, genes[at]))
        g += 1 + random_gap(stream, p.mutation_rate)


@kernel
def _rewire(p: Params, stream: np.ndarray, row: np.ndarray, n: int) -> None:
    part = random_below(stream, WEIGHT)
    if p.channels and row[part] <= INPUT_0 and random(stream) < 0.5:
        # To a pixel nearby, which sees nearly the same.
        pixel, channel = divmod(INPUT_0 - int(row[part]), p.channels)
        y = min(max(pixel // p.width + random_below(stream, 5) - 2, 0), p.height - 1)
        x = min(max(pixel % p.width + random_below(stream, 5) - 2, 0), p.width - 1)
        row[part] = INPUT_0 - ((y * p.width + x) * p.channels + channel)
    else:
        _draw_part(p, stream, row, n, part)


@kernel
def mutate(
    p: Params, stream: np.ndarray, parent: np.ndarray, child: np.ndarray, strength: float
) -> int:
    """`strength` multiplies the size of each step, and the chance of each change of topology."""
    before = count_nodes(parent)
    length = len(parent) // ROW
    node_rate = strength * p.node_rate
    link_rate = strength * p.link_rate
    # Each starts past the last of its kind, which means that none is lost.
    lost_node = before
    lost_link = length
    if before > p.outputs and random(stream) < node_rate:
        lost_node = p.outputs + random_below(stream, before - p.outputs)
    if random(stream) < link_rate:
        lost_link = before + random_below(stream, length - before)

    n = 0
    for i in range(before):
        if i != lost_node:
            _copy_row(parent, i, child, n)
            n += 1
    grows = (n < p.max_nodes) & (length - before + 3 <= p.max_links) & (random(stream) < node_rate)
    if grows:
        _new_node(p, stream, child[n * ROW :])
        n += 1
    rows = n
    for r in range(before, length):
        _copy_row(parent, r, child, rows)
        kept = r != lost_link
        for at in range(rows * ROW + FIRST, rows * ROW + WEIGHT):
            kept &= child[at] != lost_node
            child[at] -= child[at] > lost_node
        rows += kept

    _perturb(p, stream, child, n, rows, strength)
    if rows > n and random(stream) < strength * p.rewire_rate:
        _rewire(p, stream, child[(n + random_below(stream, rows - n)) * ROW :], n)

    # A new node gets two links in at full size, and one out that is weak, like any new link.
    weak = min(p.new_weight * strength, 1.0)
    for k in range(0 if grows else 3, 3 + (random(stream) < link_rate)):
        if rows - n < p.max_links:
            row = child[rows * ROW :]
            _new_link(p, stream, row, n, 1.0 if k < 2 else weak)
            if k < 3:
                row[TARGET if k < 2 else FIRST] = n - 1
            rows += 1
    return rows * ROW
