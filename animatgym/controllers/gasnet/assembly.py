"""From a GasNet's parameters to the lists that `update` runs, without what cannot matter."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.controllers.gasnet import phenotype as ph
from animatgym.controllers.gasnet.network import (
    BLOCKS,
    COURSE,
    EMITTER,
    HEAD,
    LINK,
    NEARBY,
    OUTPUT,
    SENSED,
    UNIT,
    row_of,
)
from animatgym.controllers.gasnet.variants import BIAS, EXPONENTS, GAIN
from animatgym.controllers.kernels import Workspace
from animatgym.lanes import WIDTH, Kernel, Params, aligned, bits, kernel, rows, where

# Rows of `marks`. The first two are 1 for each node that may ever emit gas 1, or gas 2; then come
# which nodes' output, and which nodes' gas, is needed; then a row of factors on the gas.
_GAS1, _GAS2, _NEEDS_OUTPUT, _NEEDS_GAS, _FACTORS, _MARKS = range(6)


def workspace(n: int) -> Workspace:
    """Room for a network of up to n nodes."""
    blocks = -(-n // WIDTH)

    def matrix(height: int) -> np.ndarray:
        return aligned(height, blocks).reshape(height, -1)

    lists = (
        np.zeros(1, HEAD),
        np.zeros(n, UNIT),
        np.zeros(n, EMITTER),
        np.zeros(3 * n * (n + 2), LINK),
    )
    parameters = matrix(ph.TABLE_ROWS), matrix(n), matrix(n)
    work = matrix(_MARKS), np.zeros(2 * n, np.int64)
    return Workspace((*lists, np.zeros(n, np.float32), *parameters, *work), n, 1 + BLOCKS * n)


@kernel
def _overlap(n: int, a: Any, b: Any) -> bool:
    found = 0
    for block in range((n + WIDTH - 1) // WIDTH):
        found |= bits(rows(a)[block] * rows(b)[block] != 0)
    return found != 0


@kernel
def _find_emitters(n: int, table: Any, spread: Any, marks: Any) -> None:
    """A node that waits for a gas can emit only if some emitter of that gas reaches it."""
    for block in range((n + WIDTH - 1) // WIDTH):
        active = rows(table[ph.EMITS])[block] == ph.WHEN_ACTIVE
        for gas in range(2):
            rows(marks[gas])[block] = where(active & (rows(table[ph.GAS])[block] == gas + 1), 1, 0)
    found = True
    while found:
        found = False
        for i in range(n):
            trigger, gas = int(table[ph.EMITS, i]) - 2, int(table[ph.GAS, i]) - 1
            if (trigger >= 0) & (marks[gas, i] == 0) and _overlap(n, spread[i], marks[trigger]):
                marks[gas, i], found = 1, True


@kernel
def _set_factors(n: int, marks: Any, gas1: float, gas2: float) -> None:
    for block in range((n + WIDTH - 1) // WIDTH):
        both = gas1 * rows(marks[_GAS1])[block] + gas2 * rows(marks[_GAS2])[block]
        rows(marks[_FACTORS])[block] = both


@kernel
def _link(links: Any, at: int, row: int, weight: float) -> int:
    link = links[at]
    link.row, link.weight, link.last = row, weight, False
    return at + 1


@kernel
def _close(links: Any, first: int, at: int) -> int:
    """End the sum that began at `first`. An empty one gets a link that adds nothing."""
    if at == first:
        at = _link(links, at, 0, 0.0)
    links[at - 1].last = True
    return at


@kernel
def _gas_sum(n: int, spread: Any, factors: Any, links: Any, at: int) -> int:
    first = at
    for block in range((n + WIDTH - 1) // WIDTH):
        left = bits(rows(spread)[block] * rows(factors)[block] != 0)
        while left:
            j = block * WIDTH + trailing_zeros(left)
            at = _link(links, at, row_of(COURSE, n, j), spread[j] * factors[j])
            left &= left - 1
    return _close(links, first, at)


@kernel
def _need(
    n: int, sources: Any, factors: Any, needed: Any, offset: int, queue: Any, end: int
) -> int:
    """Queue, as offset + j, each source j that is not yet marked as needed."""
    for block in range((n + WIDTH - 1) // WIDTH):
        new = (rows(sources)[block] * rows(factors)[block] != 0) & (rows(needed)[block] == 0)
        rows(needed)[block] = where(new, 1, rows(needed)[block])
        left = bits(new)
        while left:
            queue[end] = offset + block * WIDTH + trailing_zeros(left)
            end, left = end + 1, left & (left - 1)
    return end


@kernel
def _listens(p: Params, n: int, table: Any, spread: Any, marks: Any, i: int) -> bool:
    """Whether node i's inputs can change its output. This leaves its factors in `marks`."""
    _set_factors(n, marks, table[ph.EFFECT1, i], table[ph.EFFECT2, i])
    return (
        _overlap(n, spread[i], marks[_FACTORS])
        | (table[ph.GAIN, i] != 0)
        | (p.modulation == EXPONENTS)
    )


@kernel
def _trace(p: Params, n: int, net: Any, whole: bool) -> None:
    """Mark the outputs and the gases that can reach a motor. In the queue, n + j is j's gas."""
    table, weights, spread, marks, queue = net[5:]
    outputs, gases = marks[_NEEDS_OUTPUT], marks[_NEEDS_GAS]
    for i in range(n):
        outputs[i] = whole or i < p.motors
        gases[i] = whole and marks[_GAS1, i] + marks[_GAS2, i] > 0
        queue[i] = i
    at, end = 0, 0 if whole else p.motors
    while at < end:
        i, at = queue[at], at + 1
        if i < n:
            if _listens(p, n, table, spread, marks, i):
                end = _need(n, weights[i], weights[i], outputs, 0, queue, end)
                end = _need(n, spread[i], marks[_FACTORS], gases, n, queue, end)
        elif table[ph.EMITS, i - n] != ph.WHEN_ACTIVE:
            trigger = marks[int(table[ph.EMITS, i - n]) - 2]
            end = _need(n, spread[i - n], trigger, gases, n, queue, end)
        elif not outputs[i - n]:
            outputs[i - n], queue[end] = 1, i - n
            end += 1


@kernel
def _list_emitters(n: int, net: Any) -> int:
    head, emitters, links, table, spread, marks = net[0][0], net[2], net[3], net[5], net[7], net[8]
    at = head.emitters = 0
    for i in range(n):
        if marks[_NEEDS_GAS, i]:
            emitter = emitters[head.emitters]
            head.emitters += 1
            emitter.row, emitter.rate = row_of(COURSE, n, i), table[ph.RATE, i]
            emitter.sums = table[ph.EMITS, i] != ph.WHEN_ACTIVE
            if emitter.sums:
                # The margin keeps a concentration of exactly 0.1 below, however float32 rounds.
                emitter.signal, emitter.threshold = row_of(NEARBY, n, i), 0.1 + 1e-6
                at = _gas_sum(n, spread[i], marks[int(table[ph.EMITS, i]) - 2], links, at)
            else:
                emitter.signal, emitter.threshold = row_of(OUTPUT, n, i), 0.5
    return at


@kernel
def _list_units(p: Params, n: int, net: Any, reads: Any, at: int) -> None:
    head, units, links, thresholds = net[0][0], net[1], net[3], net[4]
    table, weights, spread, marks, constants = net[5:]
    count = sensors = waiting = 0
    for i in range(n):
        if not marks[_NEEDS_OUTPUT, i]:
            continue
        first = at
        if _listens(p, n, table, spread, marks, i):
            for block in range((n + WIDTH - 1) // WIDTH):
                left = bits(rows(weights[i])[block] != 0)
                while left:
                    j = block * WIDTH + trailing_zeros(left)
                    at = _link(links, at, row_of(OUTPUT, n, j), weights[i, j])
                    left &= left - 1
            if table[ph.SENSOR, i] >= 0:
                reads[sensors], thresholds[sensors] = table[ph.SENSOR, i], table[ph.THRESHOLD, i]
                at = _link(links, at, row_of(SENSED, n, sensors), table[ph.SENSITIVITY, i])
                sensors += 1
        gassed = _overlap(n, spread[i], marks[_FACTORS])
        if at == first and (p.modulation == GAIN or (p.modulation == BIAS and not gassed)):
            constants[waiting], waiting = i, waiting + 1
            continue
        unit, count = units[count], count + 1
        unit.row, unit.bias, unit.sums = row_of(OUTPUT, n, i), table[ph.BIAS, i], gassed
        unit.gain = 1 / (at - first + 1) if p.modulation == EXPONENTS else table[ph.GAIN, i]
        unit.a0, unit.b0 = table[ph.A0, i], table[ph.B0, i]
        at = _close(links, first, at)
        if p.modulation == EXPONENTS:
            for gas1, gas2 in ((1.0, 0.0), (0.0, 1.0)):
                _set_factors(n, marks, gas1 * table[ph.EFFECT1, i], gas2 * table[ph.EFFECT2, i])
                at = _gas_sum(n, spread[i], marks[_FACTORS], links, at)
        elif gassed:
            at = _gas_sum(n, spread[i], marks[_FACTORS], links, at)
    for k in range(waiting):
        unit, i = units[count + k], constants[k]
        unit.row, unit.bias, unit.sums, unit.gain = row_of(OUTPUT, n, i), table[ph.BIAS, i], 0, 0
        at = _close(links, at, at)
    head.nodes, head.changing, head.units, head.sensors = n, count, count + waiting, sensors


def decoder(express: Kernel) -> Kernel:
    """The `decode` kernel for a way to fill the parameters."""

    @kernel
    def decode(p: Params, genes: Any, net: Any, reads: Any, whole: bool) -> tuple[int, int, int]:
        table, weights, spread, marks = net[5:9]
        n = express(p, genes, table, weights, spread)
        _find_emitters(n, table, spread, marks)
        _trace(p, n, net, whole)
        _list_units(p, n, net, reads, _list_emitters(n, net))
        return n, np.int64(net[0][0].sensors), row_of(BLOCKS, n, 0)

    return decode
