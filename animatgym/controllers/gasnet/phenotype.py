"""From genes to named parameters: what each node is, and the two matrices that join them.

`table[name, i]` is a parameter of node i. `weights[i, j]` is the link from j to i, and
`spread[i, j]` the concentration of j's gas at i when j's T is 1. Rows are padded to whole lanes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from animatgym.controllers.gasnet import genes as g
from animatgym.controllers.gasnet import variants as v
from animatgym.controllers.gasnet.genes import GAINS, node_count, option
from animatgym.lanes import (
    WIDTH,
    Lanes,
    Params,
    exp2,
    fma,
    kernel,
    lane_numbers,
    rows,
    sqrt,
    where,
)

NAMES = (
    "x",  # in the unit square
    "y",
    "bias",  # b
    "gain",  # k0
    "sensor",  # the element of the flat observation that it reads, or -1
    "threshold",  # an input no larger than this, either way, counts as 0
    "sensitivity",  # a factor on the input
    "emits",  # NEVER, WHEN_ACTIVE, or when gas 1 or gas 2 is high: 2 or 3
    "gas",  # 1 or 2
    "rate",  # 1 / s
    "radius",  # of its cloud
    "cloud_x",
    "cloud_y",
    "effect1",  # of a unit of gas 1 on the gain, the bias or an exponent
    "effect2",
    "a0",  # for `power`
    "b0",
)
X, Y, BIAS, GAIN, SENSOR, THRESHOLD, SENSITIVITY, EMITS, GAS, RATE = range(10)
RADIUS, CLOUD_X, CLOUD_Y, EFFECT1, EFFECT2, A0, B0 = range(10, len(NAMES))
NEVER, WHEN_ACTIVE = 0, 1

# Further rows of the table hold the geometry in units of one gene, where it is exact.
_AT_X, _AT_Y, _CLOUD_X, _CLOUD_Y, _EDGE, _FALL, _PEAK, _SELF, _SEGMENTS = range(17, 26)
_SEGMENT_ROWS = 6
TABLE_ROWS = _SEGMENTS + 2 * _SEGMENT_ROWS

_ANGLES = np.arange(200) * math.tau / 100
_COS, _SIN = np.cos(_ANGLES).round(15), np.sin(_ANGLES).round(15)
# A hair clockwise, so that a node exactly on a segment's first edge is in, and on its last, out.
_EDGE_COS, _EDGE_SIN = np.array([np.cos(_ANGLES - 1e-9), np.sin(_ANGLES - 1e-9)], np.float32)
_SENSITIVITIES = 2 ** (np.arange(100) * 5 / 99)


@kernel
def _sensor(p: Params, genes: Any, table: Any, i: int) -> None:
    radius, angle = genes[g.PIXEL_RADIUS], genes[g.PIXEL_ANGLE]
    if p.channels:
        r = radius / 99
        row = min(int(p.height / 2 * (1 - r * _SIN[angle]) + 1e-9), p.height - 1)
        column = min(int(p.width / 2 * (1 + r * _COS[angle]) + 1e-9), p.width - 1)
        element = (row * p.width + column) * p.channels + (
            angle % p.channels if p.channels > 1 else 0
        )
        # The margin keeps a pixel that equals its threshold out, however float32 rounds.
        table[THRESHOLD, i], table[SENSITIVITY, i] = genes[g.THRESHOLD] / 99 + 1e-6, 1
    else:
        element = (100 * radius + angle) * p.elements // 10_000
        table[THRESHOLD, i] = max(2 * genes[g.THRESHOLD] / 99 - 1, 0)
        table[SENSITIVITY, i] = _SENSITIVITIES[angle]
    table[SENSOR, i] = element if (i >= p.motors) & (genes[g.SENSOR] >= 50) else -1


@kernel
def _node(p: Params, genes: Any, table: Any, i: int) -> None:
    x, y, gain = genes[g.X], genes[g.Y], GAINS[option(genes[g.GAIN], len(GAINS))]
    table[BIAS, i], table[GAIN, i] = genes[g.BIAS] * (2 / 99) - 1, gain
    table[EMITS, i] = option(genes[g.EMITS], 4) if p.peak > 0 else NEVER
    table[GAS, i] = 1 + option(genes[g.GAS], 2)
    table[RATE, i] = 1 if p.instant else 11 / (22 + genes[g.SLOPE])
    radius, peak = 9.9 + genes[g.GAS_RADIUS] / 2, p.peak
    cloud_x, cloud_y = float(x), float(y)
    up, down = 4 - gain, -(4 + gain)  # alpha and -beta of Eq. 4
    if p.extra == v.GAS_WEIGHT:
        peak *= option(genes[g.EXTRA], 3)
    elif p.extra == v.GAMMA:
        up = genes[g.EXTRA] * (2 / 99)
        down = -up
    elif p.extra == v.CLOUD:
        cloud_x += genes[g.EXTRA] / 2 * _COS[genes[g.EXTRA + 1]]
        cloud_y += genes[g.EXTRA] / 2 * _SIN[genes[g.EXTRA + 1]]
    elif p.extra == v.RECEPTORS:  # one gas, which both receptors and both triggers respond to
        up = (up * option(genes[g.EXTRA], 3) + down * option(genes[g.EXTRA + 1], 3)) / 2
        down = 0
        table[GAS, i], table[EMITS, i] = 1, min(table[EMITS, i], 2)
    elif p.extra == v.POWERS:
        up, down = 1, -1
        table[A0, i], table[B0, i] = (
            genes[g.EXTRA] * (2 / 99) - 1,
            genes[g.EXTRA + 1] * (2 / 99) - 1,
        )
    table[EFFECT1, i], table[EFFECT2, i] = up, down
    table[X, i], table[Y, i], table[RADIUS, i] = x * (1 / 99), y * (1 / 99), radius * (1 / 99)
    table[CLOUD_X, i], table[CLOUD_Y, i] = cloud_x * (1 / 99), cloud_y * (1 / 99)

    table[_AT_X, i], table[_AT_Y, i], table[_CLOUD_X, i], table[_CLOUD_Y, i] = (
        x,
        y,
        cloud_x,
        cloud_y,
    )
    table[_EDGE, i] = np.inf if p.everywhere else radius**2
    table[_FALL, i] = -2 * math.log2(math.e) / radius if p.gradient else 0
    table[_PEAK, i] = peak
    table[_SELF, i] = (option(genes[g.SELF_LINK], 3) + 1) % 3 - 1  # none, +1, -1
    for gene, row in ((g.EXCITATORY, _SEGMENTS), (g.INHIBITORY, _SEGMENTS + _SEGMENT_ROWS)):
        extent, first = genes[gene + 1], genes[gene + 2]
        table[row, i], table[row + 1, i] = genes[gene] ** 2 / 4, extent
        table[row + 2, i], table[row + 3, i] = _EDGE_COS[first], _EDGE_SIN[first]
        table[row + 4, i], table[row + 5, i] = _EDGE_COS[first + extent], _EDGE_SIN[first + extent]
    _sensor(p, genes, table, i)


@kernel
def _in_segment(segment: Any, stride: int, dx: Lanes, dy: Lanes) -> Lanes:
    """1 if (dx, dy) is in the segment, else 0. Cross products stand in for the bearing."""
    after_first = fma(segment[2 * stride], dy, -segment[3 * stride] * dx) > 0
    before_last = fma(segment[4 * stride], dy, -segment[5 * stride] * dx) <= 0
    wide = segment[stride] > 50
    between = (after_first & before_last) | (wide & (after_first | before_last))
    return where(between & (fma(dx, dx, dy * dy) < segment[0]), 1.0, 0.0)


@kernel
def _plane(n: int, table: Any, weights: Any, spread: Any) -> None:
    """Segment wiring and Eq. 2, with lanes across the sources."""
    stride = table.shape[1] // WIDTH
    for block in range((n + WIDTH - 1) // WIDTH):
        source, j = rows(table) + block, lane_numbers() + block * WIDTH
        for i in range(n):
            x, y, other = table[_AT_X, i], table[_AT_Y, i], (j != i) & (j < n)
            dx, dy = x - source[_AT_X * stride], y - source[_AT_Y * stride]
            dx = where(
                (dx == 0) & (dy == 0), 2.0**-4, dx
            )  # a node on top of j is at a bearing of 0
            weight = _in_segment(source + _SEGMENTS * stride, stride, dx, dy)
            weight -= _in_segment(source + (_SEGMENTS + _SEGMENT_ROWS) * stride, stride, dx, dy)
            rows(weights)[i * stride + block] = where(
                other, weight, where(j == i, table[_SELF, i], 0)
            )

            dx, dy = x - source[_CLOUD_X * stride], y - source[_CLOUD_Y * stride]
            squared = fma(dx, dx, dy * dy)
            level = source[_PEAK * stride] * exp2(source[_FALL * stride] * sqrt(squared))
            reached = other & (squared < source[_EDGE * stride])
            rows(spread)[i * stride + block] = where(reached, level, 0.0)


@kernel
def express(p: Params, genes: Any, table: Any, weights: Any, spread: Any) -> int:
    """Fill the three arrays from a flat genome, and return the number of nodes."""
    n = node_count(p.genes, p.pairs, len(genes))
    length = p.genes + p.pairs * n
    for i in range(n):
        _node(p, genes[i * length :], table, i)
    _plane(n, table, weights, spread)
    if p.pairs:
        for i in range(n):
            pairs = genes[i * length + p.genes :]
            for j in range(n):
                if p.full:
                    weights[i, j] = pairs[j] * (2 / 99) - 1
                elif j != i:  # about as sparse as segments make it
                    weights[i, j] = (pairs[j] >= 91) - (pairs[j] < 9)
                if not p.spatial and j != i:
                    spread[i, j] = pairs[n + j] / 99 if p.full else max(pairs[n + j] - 74, 0) / 25
    return n


@kernel
def copy_parameters(p: Params, genes: Any, table: Any, weights: Any, spread: Any) -> int:
    """As `express`, for a genome whose rows hold the named parameters and the two matrices."""
    n = node_count(p.genes, p.pairs, len(genes))
    for i in range(n):
        row = genes[i * (p.genes + 2 * n) :]
        for name in range(p.genes):
            table[name, i] = row[name]
        for j in range(weights.shape[1]):
            weights[i, j] = row[p.genes + j] if j < n else 0
            spread[i, j] = row[p.genes + n + j] if j < n else 0
    return n
