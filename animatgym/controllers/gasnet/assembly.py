"""From a GasNet's parameters to the lists that `update` runs, without what cannot matter."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.controllers.gasnet import network as nw
from animatgym.controllers.gasnet import phenotype as ph
from animatgym.controllers.gasnet.variants import EXPONENTS
from animatgym.controllers.kernels import Workspace
from animatgym.lanes import WIDTH, Kernel, Params, Rows, aligned, bits, kernel, rows, where
from animatgym.lanes.vector import count_true

# Rows of `marks`. The first two are 1 for each node that may ever emit gas 1, or gas 2.
_GAS1, _GAS2, _FACTORS, _MARKS = range(4)


def workspace(n: int) -> Workspace:
    """Room for a network of up to n nodes."""
    heights = ph.TABLE_ROWS, n, n, _MARKS
    matrices = aligned(sum(heights), -(-n // WIDTH)).reshape(sum(heights), -1)
    a, b, c = ph.TABLE_ROWS, ph.TABLE_ROWS + n, ph.TABLE_ROWS + 2 * n
    net = (
        np.zeros(1, nw.HEAD),
        np.zeros(n, nw.UNIT),
        np.zeros(n, nw.EMITTER),
        np.zeros(n * (nw.SHORT * nw.LIST_ROOM + 3 * n + 1), nw.TERM),
        np.zeros(n, np.float32),
        *(matrices[:a], matrices[a:b], matrices[b:c], matrices[c:]),
        np.zeros((2, 2 * n + 1), np.int64),
    )
    return Workspace(net, n, nw.BLOCKS * n)


@kernel
def _count(n: int, a: Rows, b: Rows) -> int:
    """The number of nodes for which neither is 0."""
    count = 0
    for block in range((n + WIDTH - 1) // WIDTH):
        count += count_true(a[block] * b[block] != 0)
    return count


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
            waiting = (trigger >= 0) & (marks[gas, i] == 0)
            if waiting and _count(n, rows(spread[i]), rows(marks[trigger])):
                marks[gas, i], found = 1, True


@kernel
def _need(agenda: Any, end: int, row: int) -> int:
    """Put a row of outputs or time courses in the queue, unless it has been there."""
    queue, queued = agenda[0], agenda[1]
    queue[np.uint64(end)] = row
    end += not queued[np.uint64(row)]
    queued[np.uint64(row)] = True
    return end


@kernel
def _term(net: Any, target: int, length: int, row: int, weight: float) -> None:
    ends, kind = net[0][0].ends, np.uint64(min(length - 1, nw.SHORT))
    term = net[3][ends[kind]]
    ends[kind] += 1
    term.row, term.weight, term.target, term.length = row, weight, target, length


@kernel
def _sum(
    net: Any, n: int, end: int, target: int, source: int, weights: Any, factors: Any, length: int
) -> int:
    """List weights * factors * the block of memory at `source`, as terms of a sum of `length`."""
    for block in range((n + WIDTH - 1) // WIDTH):
        left = bits(rows(weights)[block] * rows(factors)[block] != 0)
        while left:
            j = np.uint64(block * WIDTH + trailing_zeros(left))
            _term(net, target, length, source + np.int64(j), weights[j] * factors[j])
            end, left = _need(net[9], end, source + np.int64(j)), left & (left - 1)
    return end


@kernel
def _assemble(p: Params, n: int, net: Any, reads: Any, whole: bool) -> None:
    """Work back from the motors, so that what cannot reach one is never listed."""
    head, units, emitters, _, thresholds, table, weights, spread, marks, agenda = net
    head, factors, power = head[0], marks[_FACTORS], p.modulation == EXPONENTS
    head.nodes, head.units, head.sensors, head.emitters = n, 0, 0, 0
    for kind in range(nw.SHORT + 1):
        head.ends[kind] = kind * nw.LIST_ROOM * n
    for row in range(2 * n):
        agenda[1, row] = False
    at = end = 0
    for i in range(n if whole else p.motors):
        end = _need(agenda, end, i)
        if whole and marks[_GAS1, i] + marks[_GAS2, i]:
            end = _need(agenda, end, n + i)

    while at < end:
        i, at = agenda[0, at], at + 1
        if i >= n:
            emitter, i = emitters[head.emitters], i - n
            head.emitters += 1
            emitter.row, emitter.rate = nw.COURSE * n + i, table[ph.RATE, i]
            if table[ph.EMITS, i] == ph.WHEN_ACTIVE:
                emitter.signal, emitter.threshold, end = i, 0.5, _need(agenda, end, i)
            else:
                # The margin keeps a concentration of exactly 0.1 below, however float32 rounds.
                emitter.signal, emitter.threshold = nw.NEARBY * n + i, 0.1 + 1e-6
                trigger = marks[int(table[ph.EMITS, i]) - 2]
                length = _count(n, rows(spread[i]), rows(trigger))
                end = _sum(net, n, end, nw.NEARBY * n + i, n, spread[i], trigger, length)
            continue

        # `power` has a sum for each gas, and the others have one for both.
        listens = power or table[ph.GAIN, i] != 0
        for part in range(1 + power):
            effect1, effect2 = (
                table[ph.EFFECT1, i] * (part == 0),
                table[ph.EFFECT2, i] * (part == power),
            )
            for block in range((n + WIDTH - 1) // WIDTH):
                rows(factors)[block] = (
                    effect1 * rows(marks[_GAS1])[block] + effect2 * rows(marks[_GAS2])[block]
                )
            length = _count(n, rows(spread[i]), rows(factors))
            end = _sum(net, n, end, (nw.CHANGE + part) * n + i, n, spread[i], factors, length)
            listens |= length > 0
        length = 0
        if listens:
            for block in range((n + WIDTH - 1) // WIDTH):
                rows(factors)[block] = 1
            sensor = table[ph.SENSOR, i] >= 0
            length = _count(n, rows(weights[i]), rows(factors)) + sensor
            end = _sum(net, n, end, nw.DRIVE * n + i, 0, weights[i], factors, length)
            if sensor:
                k = np.int64(head.sensors)
                head.sensors += 1
                reads[k], thresholds[k] = table[ph.SENSOR, i], table[ph.THRESHOLD, i]
                _term(net, nw.DRIVE * n + i, length, nw.SENSED * n + k, table[ph.SENSITIVITY, i])
        unit = units[head.units]
        head.units += 1
        unit.node, unit.gain = i, 1 / (length + 1) if power else table[ph.GAIN, i]
        unit.bias, unit.a0, unit.b0 = table[ph.BIAS, i], table[ph.A0, i], table[ph.B0, i]


def decoder(express: Kernel) -> Kernel:
    """The `decode` kernel for a way to fill the parameters."""

    @kernel
    def decode(p: Params, genes: Any, net: Any, reads: Any, whole: bool) -> tuple[int, Any, int]:
        table, weights, spread, marks = net[5:9]
        n = express(p, genes, table, weights, spread)
        _find_emitters(n, table, spread, marks)
        _assemble(p, n, net, reads, whole)
        return n, np.int64(net[0][0].sensors), nw.BLOCKS * n

    return decode
