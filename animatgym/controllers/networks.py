"""Decoded networks that act on a batch of observations, in one compiled call.

The rows of the batch are cut into blocks of up to 16, a row in each lane. All rows of a block have
the same network, unless the encoding can put a genome in each lane.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from animatgym import checks
from animatgym.controllers.contract import SAME_INPUTS, HasKernels
from animatgym.controllers.spaces import (
    BadObservation,
    scaled,
    to_action,
    unload,
)
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Params,
    Records,
    Rows,
    aligned,
    bits,
    cast,
    compiled,
    kernel,
    lane_numbers,
    rows,
    transpose,
    where,
)
from animatgym.lanes.compiler import entry_point
from animatgym.lanes.memory import like
from animatgym.lanes.stacks import as_it_is, each_at, in_lanes, room_in_lanes, stacked

BLOCK = np.dtype([("net", "u8"), ("first", "u8"), ("end", "u8")])


Arrays = tuple[np.ndarray, ...]


class _Wiring(NamedTuple):
    """All that the compiled call takes besides the observations."""

    params: Records  # of one record, as numba is slow to take a bare one
    nets: Arrays
    lanes: Arrays  # their `room_in_lanes`, if there is a genome in each lane
    reads: np.ndarray
    sensors: np.ndarray
    blocks: Records
    running: np.ndarray
    memory: np.ndarray
    scaling: Records
    table: Records
    inputs: np.ndarray
    outputs: np.ndarray
    values: np.ndarray


class Networks:
    """The networks of some genomes, packed as `encoding.pack` gives them. Call `arrange` next."""

    def __init__(
        self, encoding: HasKernels, genes: np.ndarray, offsets: np.ndarray, *, whole: bool
    ) -> None:
        self.encoding = encoding
        count = len(offsets) - 1
        net, inputs, _ = encoding.workspace(int(np.diff(offsets).max()))
        #: The arrays of a `net`, each with a first axis for the genomes.
        self.nets = stacked(net, count)
        self.reads = np.zeros((count, inputs), np.int64)
        self.nodes, self.sensors, heights = np.zeros((3, count), np.int64)
        decode = _decoder(encoding.brain.decode)
        sizes = self.nodes, self.sensors, heights
        decode(encoding.params, genes, offsets, self.nets, self.reads, sizes, whole)
        self._height = int(heights.max())

    def arrange(self, counts: Sequence[int]) -> None:
        """Give each network so many rows of the batch, in turn, with empty memories."""
        encoding = self.encoding
        self._counts = list(counts)
        self._owners = owners = np.repeat(np.arange(len(counts)), counts)
        starts = np.repeat(np.cumsum(counts) - counts, counts)
        self._lanes = (np.arange(len(owners)) - starts) % WIDTH
        half_empty = 2 * len(owners) < WIDTH * np.count_nonzero(self._lanes == 0)
        mixed = encoding.genome_in_each_lane and half_empty and len(counts) > 1
        if mixed:
            self._lanes = np.arange(len(owners)) % WIDTH
        self._places = np.cumsum(self._lanes == 0) - 1
        firsts = np.flatnonzero(self._lanes == 0)
        blocks = np.zeros(len(firsts), BLOCK)
        blocks["net"] = owners[firsts]
        blocks["first"] = firsts
        blocks["end"] = np.append(firsts[1:], len(owners))
        lanes = self._in_lanes(np.resize(owners, (len(blocks), WIDTH))) if mixed else ()

        self.running = np.ones(len(owners), bool)
        self._memory = aligned(len(blocks), self._height)
        self._values = encoding.actions.blank(len(owners))
        inputs = self.reads.shape[1]
        square = encoding.observations.size if 4 * inputs >= encoding.observations.size else 0
        self._wiring = _Wiring(
            params=np.array([encoding.params]),
            nets=self.nets,
            lanes=lanes,
            reads=self.reads,
            sensors=self.sensors,
            blocks=blocks,
            running=self.running,
            memory=self._memory,
            scaling=encoding.observations.scaling,
            table=encoding.actions.table,
            inputs=aligned(inputs + square + WIDTH),
            outputs=aligned(encoding.actions.size),
            values=self._values,
        )
        self._actor = _actor(encoding.brain.update, bool(mixed))
        self._calls: dict[np.dtype, Kernel] = {}

    def _in_lanes(self, owners: np.ndarray) -> Arrays:
        """Lane j of block b gets the network `owners[b, j]`."""
        used = self.reads[:, : self.sensors[0]]
        if (self.sensors != self.sensors[0]).any() or (used != used[0]).any():
            raise ValueError(SAME_INPUTS)
        lanes = room_in_lanes(tuple(stack[0] for stack in self.nets), len(owners), WIDTH)
        for stack, room in zip(self.nets, lanes, strict=True):
            if room.size:
                words = stack.reshape(len(stack), -1).view(np.uint32)
                room[:] = words[owners].transpose(0, 2, 1)
        return lanes

    def __getstate__(self) -> dict[str, Any]:
        kept = "encoding", "nets", "reads", "nodes", "sensors", "running"
        private = "_height", "_counts", "_memory", "_values"
        return {name: getattr(self, name) for name in kept + private}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The arrays may come unaligned, or mapped from a file that must not be written."""
        self.encoding = state["encoding"]
        self._height = state["_height"]
        self.nets = like(state["nets"], map(np.array, state["nets"]))
        self.reads, self.nodes, self.sensors = (
            np.array(state[name]) for name in ("reads", "nodes", "sensors")
        )
        self.arrange(state["_counts"])
        for name in ("running", "_memory", "_values"):
            getattr(self, name)[:] = state[name]

    def memories(self) -> np.ndarray:
        """A copy of each row's memory."""
        return self._memory[self._places, :, self._lanes]

    def set_memories(self, memories: np.ndarray) -> None:
        """The inverse of `memories`. One memory is given to every row."""
        self._memory[self._places, :, self._lanes] = memories

    def reset(self, mask: np.ndarray | None) -> None:
        if mask is None:
            self._memory.fill(0)
            self.running.fill(True)
        else:
            mask = checks.mask(mask, len(self.running))
            self._memory[self._places[mask], :, self._lanes[mask]] = 0
            self.running[mask] = True

    def act(self, observations: np.ndarray) -> np.ndarray:
        """The values of an action for each flat observation, in an array that is used again."""
        if not (act := self._calls.get(observations.dtype)):
            act = self._calls[observations.dtype] = _entry(self._actor, self._wiring, observations)
        if not act(self._wiring, observations):
            missing = np.isnan(observations)
            missing[:, list(self.encoding.observations.held)] = False
            for row in np.flatnonzero(missing.any(axis=1) & self.running):
                owner = self._owners[row]
                if missing[row, self.reads[owner, : self.sensors[owner]]].any():
                    raise BadObservation("the observation contains NaN")
            act(self._wiring, np.nan_to_num(observations))  # a held sensor multiplies by 0
        return self._values


_entries: dict[Any, Kernel] = {}


def _entry(actor: Kernel, wiring: _Wiring, observations: np.ndarray) -> Kernel:
    """The compiled code for these types, which numba takes far longer to work out than to act."""
    # The types of the other arrays never vary.
    arrays: list[Any] = [wiring.params, *wiring.nets, wiring.values, observations]
    key = actor, type(wiring.nets), *((array.dtype, array.ndim) for array in arrays)
    if key not in _entries:
        _entries[key] = entry_point(actor, wiring, observations.copy())
    return _entries[key]


@functools.cache
def _decoder(decode: Kernel) -> Kernel:
    def decode_all(
        p: Params,
        genes: np.ndarray,
        offsets: np.ndarray,
        nets: Arrays,
        reads: np.ndarray,
        sizes: tuple[np.ndarray, ...],
        whole: bool,
    ) -> None:
        nodes, sensors, heights = sizes
        for i in range(len(reads)):
            genome = genes[offsets[i] : offsets[i + 1]]
            nodes[i], sensors[i], heights[i] = decode(p, genome, each_at(nets, i), reads[i], whole)

    return compiled(decode_all, allocates=False)


@kernel
def has_nan(values: np.ndarray) -> bool:
    """For a flat array."""
    return _any_nan(values, False)


@kernel
def _any_nan(values: np.ndarray, or_infinity: bool) -> bool:
    """x - x is NaN for infinity too."""
    found = cast(False, np.bool_)
    for row in range(len(values) // WIDTH):
        x = rows(values)[row]
        found |= x - x != 0 if or_infinity else x != x
    for k in range(len(values) - len(values) % WIDTH, len(values)):
        value = values[k]
        found |= value - value != 0 if or_infinity else value != value
    return bits(found) != 0


@kernel
def _load(observations: np.ndarray, reads: np.ndarray, scaling: Records, inputs: Rows) -> None:
    """An observation in each lane. `inputs` has spare rows, to turn whole squares around in."""
    count, size = observations.shape
    if count > WIDTH // 4 and WIDTH <= size <= 4 * len(reads):
        flat = observations.reshape(-1)
        elements = inputs + len(reads)
        square = inputs + (len(reads) + size)
        for first in range(0, size, WIDTH):
            first = min(first, size - WIDTH)  # the last square overlaps the one before
            for j in range(count):
                square[j] = cast(rows(flat[np.uint64(j * size + first) :])[0], np.float32)
            transpose(square, elements + first)
        for k in range(len(reads)):
            inputs[k] = scaled(elements[reads[k]], scaling[np.uint64(reads[k])])
        return
    for k in range(len(reads)):
        element = np.uint64(reads[k])
        value = cast(observations[0, element], np.float32)
        if count == WIDTH:  # a loop of a known length is unrolled
            for j in range(1, WIDTH):
                value = where(lane_numbers() == np.uint32(j), observations[j, element], value)
        else:
            for j in range(1, count):
                value = where(lane_numbers() == np.uint32(j), observations[j, element], value)
        inputs[k] = scaled(value, scaling[element])


@functools.cache
def _actor(update: Kernel, mixed: bool) -> Kernel:
    net_of = in_lanes if mixed else as_it_is

    def act(wiring: _Wiring, observations: np.ndarray) -> bool:
        """False, with nothing changed, if there is NaN or infinity anywhere."""
        if _any_nan(observations.reshape(-1), True):
            return False
        flat = wiring.values.reshape(len(wiring.values), -1)
        inputs = rows(wiring.inputs)
        outputs = rows(wiring.outputs)
        for b in range(len(wiring.blocks)):
            net = wiring.blocks[b].net
            first = wiring.blocks[b].first
            end = wiring.blocks[b].end
            row = first
            while row < end and not wiring.running[row]:
                row += np.uint64(1)
            if row < end:
                reads = wiring.reads[net, : wiring.sensors[net]]
                _load(observations[first:end], reads, wiring.scaling, inputs)
                own = net_of(each_at(wiring.nets, net), each_at(wiring.lanes, b))
                update(wiring.params[0], own, inputs, rows(wiring.memory[b]), outputs)
                to_action(wiring.table, outputs)
                unload(wiring.table, wiring.outputs, flat[first:end])
        return True

    return compiled(act, allocates=False)
