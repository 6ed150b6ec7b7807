"""One step of a GasNet (Eqs. 1-5), on the lists of nodes and links that `assemble` makes.

For n nodes, memory has a row that is 0 only in an episode's first step, and then n rows each of
the outputs O, the time courses T, the thresholded inputs, and two kinds of working values.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from animatgym.controllers.gasnet.variants import BIAS, GAIN
from animatgym.lanes import (
    Lanes,
    Params,
    Rows,
    bits,
    clip,
    copysign,
    exp2,
    fma,
    kernel,
    log2,
    tanh,
    where,
)

OUTPUT, COURSE, SENSED, PENDING, NEARBY, BLOCKS = range(6)

HEAD = np.dtype([(name, "u4") for name in ("nodes", "units", "changing", "sensors", "emitters")])
#: A term of a sum over rows of memory. The links of each sum follow each other.
LINK = np.dtype([("row", "u4"), ("weight", "f4"), ("last", "u4")])
#: A node to update. It owns one sum for its inputs, and then `sums` more for the gas.
UNIT = np.dtype(
    [("row", "u4"), ("sums", "u4"), *((name, "f4") for name in ("gain", "bias", "a0", "b0"))]
)
#: A node that emits while the row `signal` is above `threshold`. If `sums`, it owns one for that.
EMITTER = np.dtype(
    [("row", "u4"), ("signal", "u4"), ("sums", "u4"), ("threshold", "f4"), ("rate", "f4")]
)


@kernel
def row_of(block: int, n: int, i: int) -> int:
    return 1 + block * n + i


@kernel
def _sum(links: Any, at: int, memory: Rows) -> tuple[Lanes, int]:
    """The sum whose links start at `at`, and where the next one starts."""
    link = links[np.uint64(at)]
    total = link.weight * memory[link.row]
    while not link.last:
        at += 1
        link = links[np.uint64(at)]
        total = fma(link.weight, memory[link.row], total)
    return total, at + 1


@kernel
def _power(size: Lanes, exponent: Lanes) -> Lanes:
    return exp2(size * exp2(clip(exponent, -1.0, 1.0) * math.log2(10)))


@kernel
def update(p: Params, net: Any, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    head, units, emitters, links, thresholds = net[0][0], net[1], net[2], net[3], net[4]
    modulation = p.modulation
    sensed = memory + row_of(SENSED, head.nodes, 0)
    pending = memory + row_of(PENDING, head.nodes, 0)
    for k in range(head.sensors):
        sensed[k] = where(abs(inputs[k]) > thresholds[k], inputs[k], 0.0)

    at = 0
    for e in range(head.emitters):
        if emitters[e].sums:
            memory[emitters[e].signal], at = _sum(links, at, memory)

    # Nodes with a constant output come last, and need only the first step.
    count = head.units if bits(memory[0] == 0) else head.changing
    memory[0] = 1
    for u in range(count):
        unit = units[u]
        drive, at = _sum(links, at, memory)
        if modulation == GAIN:
            gain = unit.gain
            if unit.sums:
                change, at = _sum(links, at, memory)
                gain = clip(unit.gain + change, -4.0, 4.0)  # Eq. 4
            pending[u] = fma(drive, gain, unit.bias)
        elif modulation == BIAS:
            bias = unit.bias
            if unit.sums:
                change, at = _sum(links, at, memory)
                bias = unit.bias + change  # Eq. 5
            pending[u] = fma(drive, unit.gain, bias)
        else:
            up, at = _sum(links, at, memory)
            down, at = _sum(links, at, memory)
            s = clip((drive + unit.bias) * unit.gain, -1.0, 1.0)  # the gain is 1 / (inputs + 1)
            size = log2(abs(s))
            both = _power(size, unit.a0 + up) + _power(size, unit.b0 + down)  # section 5.2
            pending[u] = where(abs(s) > 1e-30, copysign(0.5 * both, s), 0.0)

    for u in range(count):
        memory[units[u].row] = tanh(pending[u]) if modulation <= BIAS else pending[u]  # Eq. 1

    for e in range(head.emitters):
        emitter = emitters[e]
        slope = where(memory[emitter.signal] > emitter.threshold, emitter.rate, -emitter.rate)
        memory[emitter.row] = clip(memory[emitter.row] + slope, 0.0, 1.0)  # Eq. 3

    motor = memory + row_of(OUTPUT, head.nodes, 0)
    for k in range(p.outputs):
        if p.paired:
            outputs[k] = where(motor[2 * k] > 0, 1.0, 0.0) - where(motor[2 * k + 1] > 0, 1.0, 0.0)
        else:
            outputs[k] = motor[k]
