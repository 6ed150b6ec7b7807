"""From a GasNet's parameters to the lists that a step runs, without what cannot matter."""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from animatgym.controllers.gasnet.clamps import held_change, is_held, set_links
from animatgym.controllers.gasnet.equations import GAS_THRESHOLD, OUTPUT_THRESHOLD
from animatgym.controllers.gasnet.layout import (
    BLOCKS,
    CHANGES,
    COURSE,
    LIST_ROOM,
    NEARBY,
    OUTPUT,
    SENSED,
    SHORT,
    TOTAL,
    WHEN_ACTIVE,
    Net,
)
from animatgym.controllers.gasnet.parts import MAX_GASES
from animatgym.lanes import WIDTH, Kernel, Lanes, Params, Rows, bits, kernel, rows
from animatgym.lanes.vector import count_true


@kernel
def _blocks(n: int) -> int:
    """How many rows of lanes hold a number for each of n nodes."""
    return (n + WIDTH - 1) // WIDTH


@kernel
def _is_term(weights: Lanes, factors: Lanes) -> Lanes:
    """NaN is no term, or a faulty variant would list more of them than there is room for."""
    return abs(weights * factors) > 0


@kernel
def _count(n: int, a: Rows, b: Rows) -> int:
    """The number of nodes for which neither is 0."""
    count = 0
    for block in range(_blocks(n)):
        count += count_true(_is_term(a[block], b[block]))
    return count


@kernel
def _awaited(node: Params) -> int:
    """The gas that makes a node emit, counted from 0; negative if none does."""
    return int(node.emits) - WHEN_ACTIVE - 1


@kernel
def _find_sources(n: int, net: Net) -> None:
    """A node that waits for a gas can emit only if some source of that gas reaches it, or if the
    gas is held. A lesion takes no source away, so that gas in a state that is set still fades."""
    for gas in range(MAX_GASES):
        for block in range(_blocks(n)):
            rows(net.sources[gas])[block] = 0
    for i in range(n):
        net.sources[int(net.nodes[i].gas) - 1, i] = net.nodes[i].emits == WHEN_ACTIVE
    if net.counts[0].held_gases:
        for i in range(n):
            awaited = _awaited(net.nodes[i])
            if awaited >= 0 and net.counts[0].levels[awaited] > 0:
                net.sources[int(net.nodes[i].gas) - 1, i] = 1
    found = True
    while found:
        found = False
        for i in range(n):
            awaited = _awaited(net.nodes[i])
            gas = int(net.nodes[i].gas) - 1
            waiting = (awaited >= 0) & (net.sources[gas, i] == 0)
            if waiting and _count(n, rows(net.spread[i]), rows(net.sources[awaited])):
                net.sources[gas, i] = 1
                found = True


@kernel
def _need(net: Net, end: int, row: int) -> int:
    """Queue a row of memory, unless it has been in the queue. Returns the queue's new end."""
    net.queue[np.uint64(end)] = row
    end += not net.queued[np.uint64(row)]
    net.queued[np.uint64(row)] = True
    return end


@kernel
def _list_term(net: Net, target: int, length: int, row: int, weight: float) -> None:
    ends = net.counts[0].ends
    kind = np.uint64(min(length - 1, SHORT))
    term = net.terms[ends[kind]]
    ends[kind] += 1
    term.row = row
    term.weight = weight
    term.target = target
    term.length = length


@kernel
def _list_sum(
    net: Net,
    n: int,
    end: int,
    target: int,
    first: int,
    weights: np.ndarray,
    factors: np.ndarray,
    length: int,
) -> int:
    """List weights[j] * factors[j] * memory[first + j] as terms of a sum of `length` terms, and
    queue the rows that they read. Returns the queue's new end."""
    for block in range(_blocks(n)):
        left = bits(_is_term(rows(weights)[block], rows(factors)[block]))
        while left:
            j = np.uint64(block * WIDTH + trailing_zeros(left))
            row = first + np.int64(j)
            _list_term(net, target, length, row, weights[j] * factors[j])
            end = _need(net, end, row)
            left &= left - 1
    return end


@kernel
def _list_emitter(net: Net, n: int, end: int, i: int) -> int:
    """All that node i's T needs. Returns the queue's new end."""
    counts = net.counts[0]
    emitter = net.emitters[counts.emitters]
    counts.emitters += 1
    emitter.row = COURSE * n + i
    emitter.rate = net.nodes[i].rate
    if net.nodes[i].emits == WHEN_ACTIVE:
        emitter.signal = OUTPUT * n + i
        emitter.threshold = OUTPUT_THRESHOLD
        return _need(net, end, OUTPUT * n + i)
    emitter.signal = NEARBY * n + i
    emitter.threshold = GAS_THRESHOLD
    awaited = _awaited(net.nodes[i])
    if is_held(net, awaited):
        if counts.levels[awaited] > 0:
            _list_term(net, NEARBY * n + i, 1, BLOCKS * n, counts.levels[awaited])
        return end
    sources = net.sources[awaited]
    length = _count(n, rows(net.spread[i]), rows(sources))
    return _list_sum(net, n, end, NEARBY * n + i, COURSE * n, net.spread[i], sources, length)


@kernel
def _weigh_sources(p: Params, net: Net, n: int, node: Params, change: int) -> None:
    """Set each factor to the effect of that node's gas on one field of this node's Changes."""
    effect1 = node.effect1 if p.changes[0] == change and not is_held(net, 0) else 0.0
    effect2 = node.effect2 if p.changes[1] == change and not is_held(net, 1) else 0.0
    effect3 = node.effect3 if p.changes[2] == change and not is_held(net, 2) else 0.0
    effect4 = node.effect4 if p.changes[3] == change and not is_held(net, 3) else 0.0
    for block in range(_blocks(n)):
        factor = effect1 * rows(net.sources[0])[block] + effect2 * rows(net.sources[1])[block]
        if p.gases > 2:
            factor += effect3 * rows(net.sources[2])[block] + effect4 * rows(net.sources[3])[block]
        rows(net.factors)[block] = factor


@kernel
def _list_unit(p: Params, net: Net, reads: np.ndarray, n: int, end: int, i: int) -> int:
    """All that node i's O needs. Returns the queue's new end."""
    counts = net.counts[0]
    node = net.nodes[i]
    listens = not p.gated or node.gain != 0
    for change in range(p.first_change, p.last_change + 1):
        _weigh_sources(p, net, n, node, change)
        constant = held_change(p, net, node, change) if counts.held_gases else 0.0
        length = _count(n, rows(net.spread[i]), rows(net.factors)) + (abs(constant) > 0)
        target = (CHANGES + change) * n + i
        end = _list_sum(net, n, end, target, COURSE * n, net.spread[i], net.factors, length)
        if abs(constant) > 0:
            _list_term(net, target, length, BLOCKS * n, constant)
        listens |= length > 0

    for block in range(_blocks(n)):
        rows(net.factors)[block] = 1
    length = _count(n, rows(net.weights[i]), rows(net.factors)) + (node.sensor >= 0)
    if listens:
        end = _list_sum(net, n, end, TOTAL * n + i, OUTPUT * n, net.weights[i], net.factors, length)
        if node.sensor >= 0:
            k = np.int64(counts.sensors)
            counts.sensors += 1
            reads[k] = node.sensor
            net.thresholds[k] = node.threshold
            _list_term(net, TOTAL * n + i, length, SENSED * n + k, node.sensitivity)

    unit = net.units[counts.units]
    counts.units += 1
    unit.row = OUTPUT * n + i
    unit.gain = node.gain
    unit.bias = node.bias
    unit.a0 = node.a0
    unit.b0 = node.b0
    unit.share = 1 / (length + 1)
    return end


@kernel
def _assemble(p: Params, n: int, net: Net, reads: np.ndarray, whole: bool) -> None:
    """Work back from the motors, so that what cannot reach one is never listed."""
    counts = net.counts[0]
    counts.nodes = n
    counts.units = 0
    counts.sensors = 0
    counts.emitters = 0
    for kind in range(SHORT + 1):
        counts.ends[kind] = kind * LIST_ROOM * n
    for row in range(2 * n):
        net.queued[row] = False
    for h in range(len(net.holds)):  # nothing is worked out for a node that is held
        if net.holds[h].row < n:
            net.queued[net.holds[h].row] = True

    end = 0
    for i in range(n if whole else p.motors):
        end = _need(net, end, OUTPUT * n + i)
        if whole and net.sources[int(net.nodes[i].gas) - 1, i]:
            end = _need(net, end, COURSE * n + i)
    at = 0
    while at < end:
        row = net.queue[at]
        at += 1
        if row < COURSE * n:
            end = _list_unit(p, net, reads, n, end, row)
        else:
            end = _list_emitter(net, n, end, row - COURSE * n)


def decoder(fill: Kernel) -> Kernel:
    """The `decode` kernel. `fill(p, genes, net)` sets the parameters, and counts the nodes."""

    @kernel
    def decode(
        p: Params, genes: np.ndarray, net: Net, reads: np.ndarray, whole: bool
    ) -> tuple[int, int, int]:
        n = fill(p, genes, net)
        set_links(net)
        _find_sources(n, net)
        _assemble(p, n, net, reads, whole)
        counts = net.counts[0]
        return n, int(np.int64(counts.sensors)), BLOCKS * n + (counts.held_gases != 0)

    return decode
