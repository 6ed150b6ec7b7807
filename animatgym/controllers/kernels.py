"""Encodings made of kernels, which gives them the fused rollout and compiled evolution."""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.spaces import scaled, to_action, unload
from animatgym.lanes import WIDTH, Kernel, Params, aligned, compiled, rows
from animatgym.lanes.random import stream


def overrides(instance: Any, base: type, *methods: str) -> bool:
    """Whether its class, or the instance itself, has replaced any of these methods of `base`."""
    return any(
        getattr(getattr(instance, name), "__func__", None) is not getattr(base, name)
        for name in methods
    )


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
            offsets = np.cumsum([0, *[array.size for array in arrays]])
        if genes.dtype.kind not in "iuf":
            raise ValueError(f"a genome must hold numbers, not {genes.dtype}")
        if genes.dtype.kind == "f" and not np.isfinite(genes).all():
            raise ValueError("a genome contains NaN or infinity")
        return np.require(self.check_genes(genes, offsets), self.dtype, "CAW"), offsets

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
        child = np.empty(self.room(int(np.diff(offsets).max())), self.dtype)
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
        return not overrides(self, KernelEncoding, "build") and all(
            getattr(controller, name) is getattr(KernelController, name)
            for name in ("__init__", "act", "reset")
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
    @compiled
    def act(p: Params, net: Any, wiring: Any, memory: Any, observations: Any, actions: Any) -> bool:
        """Lanes across the batch. False, with nothing changed, if an input is NaN."""
        reads, scale, table, discrete, inputs, outputs = wiring
        for i in range(len(observations)):
            for element in reads:
                if np.isnan(observations[i, element]):
                    return False
        for first in range(0, len(observations), WIDTH):
            for k, element in enumerate(reads):
                for j in range(min(WIDTH, len(observations) - first)):
                    inputs[k, j] = observations[first + j, element]
                rows(inputs)[k] = scaled(rows(inputs)[k], scale[element])
            update(p, net, rows(inputs), rows(memory[first // WIDTH]), rows(outputs))
            to_action(table, discrete, rows(outputs))
            unload(rows(outputs), first, actions.reshape(len(actions), -1))
        return True

    return act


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
        actions = encoding.actions
        scratch = aligned(inputs), aligned(actions.size)
        scale = encoding.observations.scale
        self._wiring = (self.reads, scale, actions.table, actions.discrete, *scratch)
        self._blank = (actions.space.shape or (), actions.space.dtype)
        self._memory = aligned(1, self._rows)
        self._episodes = 0  # not known until the first action
        self._batch = False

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
        if count != self._episodes:
            if self._episodes:
                raise ValueError(
                    f"got {count} observations during {self._episodes} episodes: call reset() first"
                )
            self._episodes, blocks = count, -(-count // WIDTH)
            if blocks != len(self._memory):
                self._memory = aligned(blocks, self._rows)
        shape, dtype = self._blank
        actions = np.empty((count, *shape), dtype)
        act = _actor(encoding.brain.update)
        if not act(encoding.params, self.net, self._wiring, self._memory, observations, actions):
            raise ValueError("the observation contains NaN")
        return actions if self._batch else actions[0]
