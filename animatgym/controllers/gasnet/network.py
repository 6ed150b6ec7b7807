"""One step of a GasNet (Eqs. 1-5), on the lists that assembly.py makes.

For n nodes, memory has blocks of n rows: the outputs O, the time courses T, the thresholded
inputs, and then the weighted sums of those three. A sum with no terms is never written, so stays 0.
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
    clip,
    copysign,
    exp2,
    fma,
    kernel,
    log2,
    tanh,
    where,
)

# The sums: a node's inputs; what the gas does to it (for `power`, to each exponent); and the
# concentration of the gas that makes it emit.
OUTPUT, COURSE, SENSED, DRIVE, CHANGE, CHANGE_B, NEARBY, BLOCKS = range(8)

#: Sums of up to this many terms, which is most, have a list for each length. A loop over such a
#: list has no branch that depends on the network.
SHORT = 4
#: The room in each of those lists, for each node. The list of longer sums comes after them.
LIST_ROOM = 4 * SHORT

HEAD = np.dtype(
    [
        *((name, "u4") for name in ("nodes", "units", "sensors", "emitters")),
        ("ends", "u4", SHORT + 1),
    ]
)
#: weight * memory[row], a term of the sum in memory[target]. A sum's terms follow each other.
TERM = np.dtype([("row", "u4"), ("weight", "f4"), ("target", "u4"), ("length", "u4")])
UNIT = np.dtype([("node", "u4"), *((name, "f4") for name in ("gain", "bias", "a0", "b0"))])
#: A node that emits while the row `signal` is above `threshold`.
EMITTER = np.dtype([("row", "u4"), ("signal", "u4"), ("threshold", "f4"), ("rate", "f4")])


@kernel
def _add(terms: Any, at: int, memory: Rows, total: Lanes) -> Lanes:
    term = terms[np.uint64(at)]
    return fma(term.weight, memory[term.row], total)


@kernel
def _sums(head: Any, terms: Any, kind: int, memory: Rows) -> None:
    """One list. It is inlined, so that the length of a short sum is a constant."""
    at, end = kind * LIST_ROOM * np.int64(head.nodes), np.int64(head.ends[kind])
    while at < end:
        first = terms[np.uint64(at)]
        length = kind + 1 if kind < SHORT else np.int64(first.length)
        total = first.weight * memory[first.row]
        k = 1
        while k + 4 <= length:  # where gas reaches everywhere, most sums are long
            total = _add(terms, at + k + 1, memory, _add(terms, at + k, memory, total))
            total = _add(terms, at + k + 3, memory, _add(terms, at + k + 2, memory, total))
            k += 4
        for rest in range(k, length):
            total = _add(terms, at + rest, memory, total)
        memory[first.target] = total
        at += length


@kernel
def _power(size: Lanes, exponent: Lanes) -> Lanes:
    return exp2(size * exp2(clip(exponent, -1.0, 1.0) * math.log2(10)))


@kernel
def update(p: Params, net: Any, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    head, units, emitters, terms, thresholds = net[0][0], net[1], net[2], net[3], net[4]
    n = np.int64(head.nodes)
    sensed, drive, change = memory + SENSED * n, memory + DRIVE * n, memory + CHANGE * n
    for k in range(head.sensors):
        sensed[k] = where(abs(inputs[k]) > thresholds[k], inputs[k], 0.0)

    _sums(head, terms, 0, memory)
    _sums(head, terms, 1, memory)
    _sums(head, terms, 2, memory)
    _sums(head, terms, 3, memory)
    _sums(head, terms, SHORT, memory)

    if p.modulation == GAIN:
        for u in range(head.units):
            unit, i = units[u], units[u].node
            gain = clip(unit.gain + change[i], -4.0, 4.0)  # Eq. 4
            memory[i] = tanh(fma(drive[i], gain, unit.bias))  # Eq. 1
    elif p.modulation == BIAS:
        for u in range(head.units):
            unit, i = units[u], units[u].node
            memory[i] = tanh(fma(drive[i], unit.gain, unit.bias + change[i]))  # Eq. 5
    else:
        change_b = memory + CHANGE_B * n
        for u in range(head.units):
            unit, i = units[u], units[u].node
            s = clip((drive[i] + unit.bias) * unit.gain, -1.0, 1.0)  # the gain is 1 / (inputs + 1)
            size = log2(abs(s))
            both = _power(size, unit.a0 + change[i]) + _power(size, unit.b0 + change_b[i])
            memory[i] = where(abs(s) > 1e-30, copysign(0.5 * both, s), 0.0)  # section 5.2

    for k in range(p.outputs):
        if p.paired:
            outputs[k] = where(memory[2 * k] > 0, 1.0, 0.0) - where(memory[2 * k + 1] > 0, 1.0, 0.0)
        else:
            outputs[k] = memory[k]

    for e in range(head.emitters):
        emitter = emitters[e]
        slope = where(memory[emitter.signal] > emitter.threshold, emitter.rate, -emitter.rate)
        memory[emitter.row] = clip(memory[emitter.row] + slope, 0.0, 1.0)  # Eq. 3
