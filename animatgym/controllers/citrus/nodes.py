"""What a node does with its two sums, in all three forms. With s the logistic function:

    dy/dt = g (I - y)    (1)
    z = a s(y + c) + b    (4)
    g = ag s(Ig + cg) + bg    (5)

The numbers follow the order of the model's six equations; (2) and (3) are the sums I and Ig.

A `net` starts with (sizes, nodes). For n nodes and m inputs, memory has these rows: the sources,
which are the constant 1, n outputs z and m inputs; then n each of y, g, I and Ig.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from animatgym.lanes import (
    Lanes,
    Params,
    Rows,
    bitcast,
    bits,
    cast,
    clip,
    fma,
    kernel,
    lane,
    rint,
    where,
)
from animatgym.lanes.maths import exp2m1_near_zero

NAMES = ("a", "b", "c", "ag", "bg", "cg")
A, B, C, AG, BG, CG = range(6)

SIZES = np.dtype([("nodes", "u4"), ("inputs", "u4"), ("links", "u4")])
#: Unless a node is `gated`, its rate is always `g`, which closes the `share` of its gap each step.
NODE = np.dtype([*((name, "f4") for name in (*NAMES, "g", "share")), ("gated", "u4")])

#: s(x) is 0 below this, as it rounds to 1 near the opposite. So a gate can shut completely.
SHUT = -16.0
#: Smaller values count as 0, so that no product of three is a slow denormal.
TINY = 1e-12
#: With parameters and inputs no larger than this, no sum overflows.
LARGEST = 1e6


@kernel
def flush(x: Lanes) -> Lanes:
    return where(abs(x) > TINY, x, 0.0)


@kernel
def flushed(value: float) -> float:
    return value if abs(value) > TINY else 0.0


@kernel
def _expm1(x: Lanes) -> Lanes:
    """exp(x) - 1, which is exact at 0 and keeps its precision near it."""
    x = clip(x * math.log2(math.e), -30.0, 30.0)
    whole = rint(x)
    power = bitcast(cast(whole + 127, np.uint32) << 23, np.float32)
    return fma(exp2m1_near_zero(x - whole), power, power - 1)


@kernel
def logistic(x: Lanes) -> Lanes:
    """s, Eq. (6)."""
    return where(x > SHUT, 1 / (2 + _expm1(-x)), 0.0)


@kernel
def _rate(node: Any, gate: Lanes, dt: float) -> tuple[Lanes, Lanes]:
    """g, and 1 - exp(-g dt): with it a step solves (1) exactly while I and g stay as they are."""
    g = fma(logistic(gate + node.cg), node.ag, node.bg)  # (5)
    return g, -_expm1(g * -dt)


@kernel
def set_node(p: Params, node: Any, values: Any, gated: bool) -> None:
    """From the six values in the order of NAMES. A negative ag or bg counts as 0."""
    node.a, node.b, node.c = flushed(values[A]), flushed(values[B]), flushed(values[C])
    node.ag, node.bg = flushed(max(values[AG], 0.0)), flushed(max(values[BG], 0.0))
    node.cg, node.gated = flushed(values[CG]), gated
    g, share = _rate(node, cast(0, np.float32), p.dt)
    node.g, node.share = lane(g, 0), lane(share, 0)


@kernel
def _fire(node: Any, y: Lanes) -> tuple[Lanes, Lanes]:
    s = logistic(y + node.c)
    return s, flush(fma(s, node.a, node.b))  # (4)


@kernel
def begin(net: Any, inputs: Rows, memory: Rows) -> Rows:
    """Make the sources ready, and return the rows of the sums: I, then Ig."""
    n, m = np.int64(net[0][0].nodes), np.int64(net[0][0].inputs)
    if bits(memory[0] == 0):  # an episode has just started
        memory[0] = 1
        for i in range(n):
            memory[1 + i] = _fire(net[1][i], memory[1 + n + m + i])[1]
    for k in range(m):
        memory[1 + n + k] = flush(inputs[k])
    return memory + (1 + 3 * n + m)


@kernel
def integrate(p: Params, net: Any, memory: Rows, outputs: Rows) -> None:
    """Advance every node by dt, and leave the sums at 0."""
    n, m, nodes, dt = np.int64(net[0][0].nodes), np.int64(net[0][0].inputs), net[1], p.dt
    y = memory + (1 + n + m)
    g, drive, gate = y + n, y + 2 * n, y + 3 * n
    # Two short loops, as the processor then overlaps more nodes.
    for i in range(n):
        node = nodes[i]
        if node.gated:
            g[i], share = _rate(node, gate[i], dt)
        else:
            g[i], share = node.g, cast(node.share, np.float32)
        y[i] = flush(fma(share, drive[i] - y[i], y[i]))  # (1)
        drive[i] = gate[i] = 0
    for i in range(n):
        s, memory[1 + i] = _fire(nodes[i], y[i])
        if i < p.outputs:
            outputs[i] = fma(s, 2.0, -1.0)
