"""Encodings made of kernels, which gives them the fused rollout and compiled evolution."""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from animatgym.controllers.base import (
    ONE_GENOME,
    POPULATION_BYTES,
    Controller,
    Genome,
    ScalingEncoding,
)
from animatgym.controllers.contract import NetKernels, Workspace
from animatgym.controllers.kernel_policy import KernelController as KernelController
from animatgym.controllers.kernel_policy import KernelPopulation as KernelPopulation
from animatgym.controllers.lesions import Lesions, lesions_of
from animatgym.controllers.policy import fresh
from animatgym.fixed import read_only
from animatgym.lanes import Kernel, Params, compiled
from animatgym.lanes.memory import ROW_BYTES
from animatgym.lanes.random import stream
from animatgym.overrides import overrides


class KernelEncoding(ScalingEncoding):
    """An Encoding whose genomes are arrays and whose networks run as kernels."""

    brain: ClassVar[NetKernels]
    #: A subclass of KernelController for `build` to make, which gives names to the memory.
    controller: ClassVar[type[KernelController] | None] = None
    #: The dtype of the genes that the kernels get.
    dtype: ClassVar[type] = np.float64
    #: From `lanes.record`.
    params: Params
    #: True if all that differs between genomes is in flat arrays of float32, or of records that
    #: have some, which `update` only indexes. Their numbers can then be lanes, so that a population
    #: with few trials for each genome has a genome in each lane.
    genome_in_each_lane: ClassVar[bool] = False
    #: True if `workspace` puts `holds` in the net, and the kernels obey them. Its policies then
    #: offer their nodes to `lesioned` and `clamped`.
    holds_nodes: ClassVar[bool] = False
    act_seconds = 4e-6

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "brain" in vars(cls):  # what holds for a parent's kernels need not hold for these
            cls.genome_in_each_lane = vars(cls).get("genome_in_each_lane", False)
            cls.holds_nodes = vars(cls).get("holds_nodes", False)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("params", "size", "brain", "controller") and "_added" in vars(self):
            raise AttributeError(f"{name} is fixed: make a new encoding with other options")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._finish()

    def _finish(self) -> None:
        """A write into the parameters would reach neither the policies built so far nor a file."""
        if "params" in vars(self):
            vars(self)["params"] = read_only([self.params])[0]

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
            arrays = [g if type(g) is np.ndarray else as_array(g) for g in genomes]
            shapes = {array.shape for array in arrays}
            for shape in shapes:
                self.check_shape(shape)
            as_rows = () not in shapes and len({shape[1:] for shape in shapes}) == 1
            genes = np.concatenate(arrays, axis=0 if as_rows else None).ravel()  # 0 is quicker
            offsets = np.array([0, *itertools.accumulate([array.size for array in arrays])])
        if genes.dtype.kind not in "iuf":
            raise ValueError(f"a genome must hold numbers, not {genes.dtype}")
        if genes.dtype.kind == "f" and not np.isfinite(genes).all():
            raise ValueError("a genome contains NaN or infinity")
        genes = np.asarray(self.check_genes(genes, offsets), self.dtype)
        if not genes.flags.carray:  # contiguous, aligned and writable
            genes = genes.copy()
        return (
            self._lesioned_genes(genes, offsets)
            if "_genes_held" in vars(self)
            else (genes, offsets)
        )

    def _lesioned_genes(
        self, genes: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernels get the genes with their links changed. The genome stays intact."""
        intact, changed = vars(self)["_genes_held"]
        count = len(offsets) - 1
        if len(genes) != count * len(intact) or (genes.reshape(count, -1) != intact).any():
            raise ValueError(ONE_GENOME)
        return np.tile(changed, count), np.arange(count + 1) * len(changed)

    def holds(self, nodes: int) -> np.ndarray:
        """For `workspace`: the output at which each node is held, as float32, or NaN if it is free.

        Args:
            nodes: how many there is room for.
        """
        holds = np.full(nodes, np.nan, np.float32)
        for node, value in lesions_of(self).nodes.items():
            holds[node] = value
        return holds

    def with_lesions(self, policy: Controller, lesions: Lesions) -> Controller:
        # Code of a user's own must not see what a held sensor observes either.
        if not isinstance(policy, KernelController) or (
            lesions.sensors
            and (self.has_own_controller() or overrides(policy, KernelController, "act"))
        ):
            return super().with_lesions(policy, lesions)
        lesioned = fresh(policy)
        lesioned.apply_lesions(lesions)
        return lesioned

    def mutate(self, genome: Genome, rng: np.random.Generator) -> np.ndarray:
        return self._breed([genome], rng, np.ones(1))[0]

    def offspring(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> list[Genome]:
        if overrides(self, KernelEncoding, "mutate"):
            return super().offspring(parents, rng, strengths)
        return self._breed(parents, rng, strengths)

    def _breed(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> Any:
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

    def build_many(self, genomes: Sequence[Genome]) -> Controller:
        if self.has_own_controller():
            return super().build_many(genomes)
        return KernelPopulation(self, genomes)

    @property
    def batches(self) -> bool:
        usual = not overrides(self, KernelEncoding, "build_many")
        return not self.has_own_controller() if usual else super().batches

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        if self.has_own_controller():
            return super().most_rows(genomes)
        largest = self.pack([max(map(as_array, genomes), key=np.size)])[0]
        net, _, memory = self.workspace(len(largest))
        return POPULATION_BYTES // (sum(array.nbytes for array in net) + memory * ROW_BYTES + 1)

    def has_own_controller(self) -> bool:
        """Whether a subclass has put Python code between a genome and its actions."""
        controller = self.controller or KernelController
        return overrides(self, KernelEncoding, "build") or overrides(
            controller, KernelController, "__init__", "act", "reset"
        )


def as_array(genome: Any) -> np.ndarray:
    """Whatever an evolution strategy hands over, a PyTorch tensor on any device included."""
    return np.asarray(genome.detach().cpu().double() if hasattr(genome, "detach") else genome)


@functools.cache
def _breeder(mutate: Kernel) -> Kernel:
    @compiled
    def breed(
        p: Params,
        state: np.ndarray,
        genes: np.ndarray,
        offsets: np.ndarray,
        strengths: np.ndarray,
        child: np.ndarray,
    ) -> Any:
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
