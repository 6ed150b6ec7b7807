"""Encodings made of kernels, which gives them the fused rollout and compiled evolution."""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numba
import numpy as np

from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.spaces import scaled, to_action, unload
from animatgym.lanes import (
    WIDTH,
    Kernel,
    Params,
    aligned,
    bits,
    cast,
    compiled,
    lane_numbers,
    rows,
    where,
)
from animatgym.lanes.random import stream
from animatgym.overrides import overrides


class Brain(NamedTuple):
    """The kernels of an encoding. `p` is its record of parameters, and `genes` a flat genome."""

    #: decode(p, genes, net, reads, whole) -> (nodes, inputs, memory rows). It fills `net`, a tuple
    #: of arrays that may hold an earlier network, and lists in `reads` the elements of the flat
    #: observation to be its inputs. Unless `whole`, it may drop what cannot change an action.
    decode: Kernel
    #: update(p, net, inputs, memory, outputs): one step. The last three are Rows: the scaled
    #: inputs, a memory that is zero when an episode starts, and outputs in -1..1 to fill.
    update: Kernel
    #: mutate(p, stream, parent, child, strength) -> the child's length. `parent` is flat, and
    #: `child` has room for `encoding.room(len(parent))` genes.
    mutate: Kernel


class Workspace(NamedTuple):
    """Room for any network up to some size."""

    net: tuple[np.ndarray, ...]
    inputs: int
    memory: int  # rows


class KernelEncoding(Encoding):
    """An Encoding whose genomes are arrays and whose networks run as kernels."""

    brain: ClassVar[Brain]
    #: A subclass of KernelController for `build` to make, which gives names to the memory.
    controller: ClassVar[type[KernelController] | None] = None
    #: The dtype of the genes that the kernels get.
    dtype: ClassVar[type] = np.float64
    #: From `lanes.record`.
    params: Params

    @abstractmethod
    def shape(self, length: int) -> tuple[int, ...]:
        """The shape of a genome with this many genes."""

    @abstractmethod
    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Raise a ValueError unless a genome can have this shape."""

    @abstractmethod
    def check_genes(self, genes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The finite genes of some genomes, end to end, as the kernels take them; or a ValueError.
        Genome i is `genes[offsets[i]:offsets[i + 1]]`."""

    @abstractmethod
    def workspace(self, length: int) -> Workspace:
        """New room for the network of any genome with at most this many genes."""

    def room(self, length: int) -> int:
        """The most genes that any descendant of a genome of this length can have."""
        return length

    def pack(self, genomes: Sequence[Genome] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Check one or more genomes, and return their genes end to end, with the offsets."""
        if isinstance(genomes, np.ndarray) and genomes.dtype != object:
            self.check_shape(genomes.shape[1:])
            genes, offsets = genomes.ravel(), np.arange(len(genomes) + 1) * genomes[0].size
        else:
            arrays = list(map(np.asarray, genomes))
            for shape in {array.shape for array in arrays}:
                self.check_shape(shape)
            genes = np.concatenate(arrays, axis=None)
            offsets = np.array([0, *itertools.accumulate([array.size for array in arrays])])
        if genes.dtype.kind not in "iuf":
            raise ValueError(f"a genome must hold numbers, not {genes.dtype}")
        if genes.dtype.kind == "f" and not np.isfinite(genes).all():
            raise ValueError("a genome contains NaN or infinity")
        return np.require(self.check_genes(genes, offsets), self.dtype, ["C", "A", "W"]), offsets

    def mutate(self, genome: Genome, rng: np.random.Generator) -> np.ndarray:
        return self._breed([genome], rng, np.ones(1))[0]

    def offspring(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> list[Genome]:
        if overrides(self, KernelEncoding, "mutate"):
            return super().offspring(parents, rng, strengths)
        return self._breed(parents, rng, strengths)

    def _breed(self, parents: Sequence[Genome], rng: np.random.Generator, strengths: Any) -> Any:
        genes, offsets = self.pack(parents)
        strengths = np.array(np.broadcast_to(strengths, len(parents)), float)
        child: np.ndarray = np.empty(self.room(int(np.diff(offsets).max())), self.dtype)
        breed = _breeder(self.brain.mutate)
        children, ends = breed(self.params, stream(rng), genes, offsets, strengths, child)
        shapes = {length: self.shape(length) for length in set(np.diff(ends).tolist())}
        cuts = ends.tolist()
        # Copies, so that one survivor does not keep its whole brood in memory.
        return [children[a:b].reshape(shapes[b - a]).copy() for a, b in itertools.pairwise(cuts)]

    def build(self, genome: Genome) -> Any:
        return (self.controller or KernelController)(self, genome)

    def runs_as_kernels(self) -> bool:
        """False if a subclass has put Python code where the fused rollout would skip it."""
        controller = self.controller or KernelController
        return not (
            overrides(self, KernelEncoding, "build")
            or overrides(controller, KernelController, "__init__", "act", "reset")
        )


@functools.cache
def _breeder(mutate: Kernel) -> Kernel:
    @compiled
    def breed(p: Params, state: Any, genes: Any, offsets: Any, strengths: Any, child: Any) -> Any:
        children, ends = np.empty(len(genes) + len(child), genes.dtype), np.zeros_like(offsets)
        for i in range(len(strengths)):
            length = mutate(p, state, genes[offsets[i] : offsets[i + 1]], child, strengths[i])
            ends[i + 1] = ends[i] + length
            if ends[i + 1] > len(children):
                children = np.concatenate((children, children))
            for g in range(length):
                children[ends[i] + g] = child[g]
        return children, ends

    return breed


@functools.cache
def _actor(update: Kernel) -> Kernel:
    def act(wiring: Any, observations: Any, actions: Any) -> bool:
        """Lanes across the batch. False, with the memory unchanged, if an input is NaN."""
        params, net, reads, scale, table, discrete, inputs, memory, outputs = wiring
        count, numbers = len(observations), cast(True, np.bool_)
        for block in range(len(memory)):
            some = observations[WIDTH * block :]
            for k in range(len(reads)):
                element = np.uint64(reads[k])
                value = cast(some[0, element], np.float32)
                if len(some) >= WIDTH:  # a loop of a known length is unrolled
                    for j in range(1, WIDTH):
                        value = where(lane_numbers() == j, some[j, element], value)
                else:
                    for j in range(1, len(some)):
                        value = where(lane_numbers() == j, some[j, element], value)
                numbers &= value == value
                rows(inputs[block])[k] = scaled(value, scale[element])
        if bits(~numbers):
            return False
        for block in range(len(memory)):
            update(params[0], net, rows(inputs[block]), rows(memory[block]), rows(outputs))
            to_action(table, discrete, rows(outputs))
            unload(rows(outputs), WIDTH * block, actions.reshape(count, -1))
        return True

    return compiled(act, allocates=False)


class KernelController(Controller):
    """The network of one genome, with every node, for one episode or a batch of them."""

    encoding: KernelEncoding

    def __init__(self, encoding: KernelEncoding, genome: Genome) -> None:
        genes = encoding.pack([genome])[0].copy()
        super().__init__(encoding, genes.reshape(encoding.shape(len(genes))))
        self.net, most_inputs, _ = encoding.workspace(len(genes))
        reads = np.zeros(most_inputs, np.int64)
        decode = encoding.brain.decode
        self.nodes, inputs, self._rows = decode(encoding.params, genes, self.net, reads, True)
        self.genome.flags.writeable = False  # the network would not follow a change
        #: The elements of the flat observation that it reads.
        self.reads = reads[:inputs]
        self._episodes = 0  # not known until the first action
        self._batch = False
        self._make_room(1)
        self._calls: dict[Any, Kernel] = {}

    def _make_room(self, count: int) -> None:
        blocks, actions = -(-count // WIDTH), self.encoding.actions
        self._memory, self._room = aligned(blocks, self._rows), count
        scratch = aligned(blocks, len(self.reads)), self._memory, aligned(actions.size)
        scale = self.encoding.observations.scale
        params = np.array([self.encoding.params])  # numba is slow to take a bare record
        network = params, self.net, self.reads, scale
        self._wiring = (*network, actions.table, actions.discrete, *scratch)
        self._blank = ((count, *(actions.space.shape or ())), actions.space.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": {}}

    @property
    def memory(self) -> np.ndarray:
        """A copy of the kernel's memory: (rows,), or (episodes, rows) in a batch."""
        memory = self._memory.transpose(0, 2, 1).reshape(WIDTH * len(self._memory), self._rows)
        return (memory[: self._episodes] if self._batch else memory[0]).copy()

    def reset(self, mask: np.ndarray | None = None) -> None:
        if mask is None:
            self._memory.fill(0)
            self._episodes = 0
        elif self._episodes:
            if np.size(mask) != self._episodes:
                raise ValueError(f"the mask has {np.size(mask)} entries, not {self._episodes}")
            blocks, lanes = np.divmod(np.flatnonzero(mask), WIDTH)
            self._memory[blocks, :, lanes] = 0

    def act(self, observation: Any) -> Any:
        encoding = self.encoding
        observations, self._batch = encoding.observations.rows(observation)
        count = len(observations)
        if count == 0:
            raise ValueError("the batch of observations is empty")
        if count != self._episodes:
            if self._episodes:
                raise ValueError(
                    f"got {count} observations during {self._episodes} episodes: call reset() first"
                )
            if count != self._room:
                self._make_room(count)
            self._episodes = count
        actions = np.empty(*self._blank)
        arguments = self._wiring, observations, actions
        # Their types never change, and numba takes longer to work them out than to act.
        if not (act := self._calls.get(observations.dtype)):
            types = tuple(map(numba.typeof, arguments))
            actor: Any = _actor(encoding.brain.update)
            act = self._calls[observations.dtype] = actor.compile(types)
        if not act(*arguments):
            raise ValueError("the observation contains NaN")
        return actions if self._batch else actions[0]
