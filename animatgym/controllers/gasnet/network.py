"""One step of a GasNet: the sums that assembly.py lists, and then the equations."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.gasnet.equations import Changes, emitting, paired, sensed
from animatgym.controllers.gasnet.layout import CHANGES, LIST_ROOM, SENSED, SHORT, TOTAL, Net
from animatgym.lanes import Kernel, Lanes, Params, Records, Rows, fma, kernel


@kernel
def _add(terms: Records, at: int, memory: Rows, total: Lanes) -> Lanes:
    term = terms[np.uint64(at)]  # unsigned, so that numba does not test for a negative index
    return fma(term.weight, memory[term.row], total)


@kernel
def _add_rest(terms: Records, at: int, end: int, memory: Rows, total: Lanes) -> Lanes:
    while at + 4 <= end:  # where gas reaches everywhere, most sums are long
        total = _add(terms, at, memory, total)
        total = _add(terms, at + 1, memory, total)
        total = _add(terms, at + 2, memory, total)
        total = _add(terms, at + 3, memory, total)
        at += 4
    for rest in range(at, end):
        total = _add(terms, rest, memory, total)
    return total


@kernel
def _sums(counts: Params, terms: Records, kind: int, memory: Rows) -> None:
    """One list. It is inlined, so that the length of a short sum is a constant."""
    at = kind * LIST_ROOM * int(np.int64(counts.nodes))
    end = np.int64(counts.ends[kind])
    while at < end:
        first = terms[np.uint64(at)]
        length = kind + 1 if kind < SHORT else int(np.int64(first.length))
        total = first.weight * memory[first.row]
        if kind >= 1:
            total = _add(terms, at + 1, memory, total)
        if kind >= 2:
            total = _add(terms, at + 2, memory, total)
        if kind >= 3:
            total = _add(terms, at + 3, memory, total)
        if kind == SHORT:
            total = _add_rest(terms, at + SHORT, at + length, memory, total)
        memory[first.target] = total
        at += length


def outputs_by(output: Kernel) -> Kernel:
    """The kernel that gives every unit its new O, by a modulation's `output`."""

    @kernel
    def new_outputs(counts: Params, units: Records, memory: Rows) -> None:
        n = np.int64(counts.nodes)
        totals = memory + TOTAL * n
        gains = memory + CHANGES * n
        biases = gains + n
        a = biases + n
        b = a + n
        for u in range(counts.units):
            i = units[u].row
            gas = Changes(gains[i], biases[i], a[i], b[i])
            memory[i] = output(units[u], totals[i], gas, memory[i])

    return new_outputs


def updater(new_outputs: Kernel, step: Kernel) -> Kernel:
    """The `update` kernel, from a choice among `outputs_by` and from a time course's `step`."""

    @kernel
    def update(p: Params, net: Net, inputs: Rows, memory: Rows, outputs: Rows) -> None:
        counts = net.counts[0]
        for h in range(len(net.holds)):
            memory[net.holds[h].row] = net.holds[h].value

        sensors = memory + SENSED * np.int64(counts.nodes)
        for k in range(counts.sensors):
            sensors[k] = sensed(inputs[k], net.thresholds[k])

        # With literals, `_sums` would be compiled five times.
        _sums(counts, net.terms, np.int64(0), memory)
        _sums(counts, net.terms, np.int64(1), memory)
        _sums(counts, net.terms, np.int64(2), memory)
        _sums(counts, net.terms, np.int64(3), memory)
        _sums(counts, net.terms, np.int64(SHORT), memory)

        new_outputs(p.output, counts, net.units, memory)

        for k in range(p.outputs):
            if p.paired:
                outputs[k] = paired(memory[2 * k], memory[2 * k + 1])
            else:
                outputs[k] = memory[k]

        for e in range(counts.emitters):
            emitter = net.emitters[e]
            on = emitting(memory[emitter.signal], emitter.threshold)
            memory[emitter.row] = step(memory[emitter.row], on, emitter.rate)

    return update
