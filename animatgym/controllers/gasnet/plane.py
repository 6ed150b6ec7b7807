"""The links and the spread of gas that follow from the nodes' places.

Lengths here are in units of one gene, in which whether a node is inside a segment is exact. Each
row of `plane` has a number for each node, so lanes run across the sources of links and of gas.
"""

from __future__ import annotations

import numpy as np

from animatgym.controllers.gasnet import genes as g
from animatgym.controllers.gasnet.genes import ANGLES, option
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Lanes,
    Params,
    fma,
    kernel,
    lane_numbers,
    rows,
    sqrt,
    where,
)

_X = 0
_Y = 1
_CLOUD_X = 2
_CLOUD_Y = 3
_REACH_SQUARED = 4
_SCALE = 5  # the cloud's scale, over its radius
_PEAK = 6
_SELF_LINK = 7
_EXCITATORY = 8
_INHIBITORY = 14
# A segment's rows, counted from either of those two.
_RADIUS_SQUARED = 0
_EXTENT = 1
_FIRST_COS = 2
_FIRST_SIN = 3
_LAST_COS = 4
_LAST_SIN = 5

# A hair clockwise, so that a node exactly on a segment's first edge is in, and on its last, out.
_EDGE_COS = np.cos(ANGLES - 1e-9).astype(np.float32)
_EDGE_SIN = np.sin(ANGLES - 1e-9).astype(np.float32)


@kernel
def place(p: Params, genes: np.ndarray, node: Params, plane: np.ndarray, i: int) -> None:
    """Enter node i."""
    radius = 99 * node.radius
    plane[_X, i] = 99 * node.x
    plane[_Y, i] = 99 * node.y
    plane[_CLOUD_X, i] = 99 * node.cloud_x
    plane[_CLOUD_Y, i] = 99 * node.cloud_y
    plane[_REACH_SQUARED, i] = (p.reach * radius) ** 2
    plane[_SCALE, i] = p.scale[0] / radius
    plane[_PEAK, i] = p.peak * node.strength
    plane[_SELF_LINK, i] = (option(genes[g.SELF_LINK], 3) + 1) % 3 - 1  # none, +1, -1
    for gene, segment in ((g.EXCITATORY, _EXCITATORY), (g.INHIBITORY, _INHIBITORY)):
        extent = genes[gene + 1]
        first = genes[gene + 2]
        plane[segment + _RADIUS_SQUARED, i] = genes[gene] ** 2 / 4
        plane[segment + _EXTENT, i] = extent
        plane[segment + _FIRST_COS, i] = _EDGE_COS[first]
        plane[segment + _FIRST_SIN, i] = _EDGE_SIN[first]
        plane[segment + _LAST_COS, i] = _EDGE_COS[first + extent]
        plane[segment + _LAST_SIN, i] = _EDGE_SIN[first + extent]


@kernel
def _at(plane: np.ndarray, row: int, block: int) -> Lanes:
    return rows(plane[row])[block]


@kernel
def _in_segment(plane: np.ndarray, segment: int, block: int, dx: Lanes, dy: Lanes) -> Lanes:
    """1 if (dx, dy) is in the segment, else 0. Cross products stand in for the bearing."""
    first_cos = _at(plane, segment + _FIRST_COS, block)
    first_sin = _at(plane, segment + _FIRST_SIN, block)
    last_cos = _at(plane, segment + _LAST_COS, block)
    last_sin = _at(plane, segment + _LAST_SIN, block)
    after_first = fma(first_cos, dy, -first_sin * dx) > 0
    before_last = fma(last_cos, dy, -last_sin * dx) <= 0
    wide = _at(plane, segment + _EXTENT, block) > 50
    between = (after_first & before_last) | (wide & (after_first | before_last))
    near = fma(dx, dx, dy * dy) < _at(plane, segment + _RADIUS_SQUARED, block)
    return where(between & near, 1.0, 0.0)


def connector(profile: Kernel) -> Kernel:
    """The kernel that fills `weights` and `spread` for n nodes, with a cloud's `profile`."""

    @kernel
    def connect(n: int, plane: np.ndarray, weights: np.ndarray, spread: np.ndarray) -> None:
        for block in range((n + WIDTH - 1) // WIDTH):
            j = lane_numbers() + block * WIDTH
            for i in range(n):
                x = plane[_X, i]
                y = plane[_Y, i]
                other = (j != i) & (j < n)

                dx = x - _at(plane, _X, block)
                dy = y - _at(plane, _Y, block)
                dx = where((dx == 0) & (dy == 0), 2.0**-4, dx)  # on top of j, the bearing is 0
                weight = _in_segment(plane, _EXCITATORY, block, dx, dy)
                weight -= _in_segment(plane, _INHIBITORY, block, dx, dy)
                self_link = where(j == i, plane[_SELF_LINK, i], 0)
                rows(weights[i])[block] = where(other, weight, self_link)

                dx = x - _at(plane, _CLOUD_X, block)
                dy = y - _at(plane, _CLOUD_Y, block)
                squared = fma(dx, dx, dy * dy)
                share = profile(_at(plane, _SCALE, block) * sqrt(squared))
                reached = other & (squared < _at(plane, _REACH_SQUARED, block))
                rows(spread[i])[block] = where(reached, _at(plane, _PEAK, block) * share, 0.0)

    return connect
