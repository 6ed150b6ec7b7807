"""Encodings made of kernels, which gives them the fused rollout and compiled evolution."""

from __future__ import annotations

import copy
import functools
import itertools
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from animatgym.controllers.base import (
    ONE_GENOME,
    POPULATION_BYTES,
    Controller,
    Genome,
    Population,
    ScalingEncoding,
    carrying,
)
from animatgym.controllers.contract import NetKernels, Workspace
from animatgym.controllers.lesions import Ends, Lesions, lesions_of
from animatgym.controllers.networks import Networks
from animatgym.controllers.policy import fresh
from animatgym.controllers.readings import checked_state, columns
from animatgym.fixed import Fixed, read_only
from animatgym.lanes import Kernel, Params, compiled
from animatgym.lanes.memory import ROW_BYTES, like
from animatgym.lanes.random import stream
from animatgym.overrides import overrides

_FLOAT = np.dtype(np.float32)


class KernelEncoding(ScalingEncoding):
    """An Encoding whose genomes are arrays and whose networks run as kernels."""

    brain: ClassVar[NetKernels]
    #: A subclass of KernelController for `build` to make, which gives names to the memory.
    controller: ClassVar[type[KernelController] | None] = None
    #: The dtype of the genes that the kernels get.
    dtype: ClassVar[type] = np.float64
    #: From `lanes.record`.
    params: Params
    #: True if `net` is one float32 array that `update` only indexes, so that its elements can be
    #: lanes. A population with few trials for each genome then has a genome in each lane.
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
            arrays = list(map(as_array, genomes))
            for shape in {array.shape for array in arrays}:
                self.check_shape(shape)
            genes = np.concatenate(arrays, axis=None)
            offsets = np.array([0, *itertools.accumulate([array.size for array in arrays])])
        if genes.dtype.kind not in "iuf":
            raise ValueError(f"a genome must hold numbers, not {genes.dtype}")
        if genes.dtype.kind == "f" and not np.isfinite(genes).all():
            raise ValueError("a genome contains NaN or infinity")
        genes = np.require(self.check_genes(genes, offsets), self.dtype, ["C", "A", "W"])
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


def _is_ready(observation: object, shape: tuple[int, ...] | None) -> bool:
    """The usual observation has the shape of the last, and is already as the kernels take it."""
    return (
        type(observation) is np.ndarray
        and observation.shape == shape
        and observation.dtype is _FLOAT
        and observation.flags.c_contiguous
    )


class KernelController(Fixed, Controller):
    """The network of one genome, with every node, for one episode or a batch of them."""

    encoding: KernelEncoding
    fixed = ("encoding", "genome")
    remedy = "build a new policy, with policy.encoding.build(genome)"

    def __init__(self, encoding: KernelEncoding, genome: Genome) -> None:
        genes, offsets = encoding.pack([genome])
        intact = vars(encoding).get("_genes_held", [genes])[0]
        super().__init__(encoding, read_only(intact.reshape(encoding.shape(len(intact)))))
        self._networks = Networks(encoding, genes, offsets, whole=True)
        self._networks.arrange([1])
        self.nodes = int(self._networks.nodes[0])
        self._episodes = 0  # not known until the first action
        self._batch = False
        self._flat_shape: tuple[int, ...] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, genome=read_only(state["genome"]))

    def __copy__(self) -> KernelController:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _networks=copy.copy(self._networks), notes=dict(self.notes))
        return twin

    @property
    def net(self) -> tuple[np.ndarray, ...]:
        """The arrays that `decode` filled."""
        stacks = self._networks.nets
        return like(stacks, (read_only(stack[0], copy=False) for stack in stacks))

    @property
    def reads(self) -> np.ndarray:
        """The elements of the flat observation that it reads."""
        return read_only(self._networks.reads[0, : self._networks.sensors[0]])

    @property
    def memory(self) -> np.ndarray:
        """The kernel's memory, to read: (rows,), or (episodes, rows) in a batch."""
        memory = self._networks.memories()
        return read_only(memory if self._batch else memory[0])

    def values_in(self, memory: np.ndarray) -> dict[str, np.ndarray]:
        """What `named_values` gives with this memory. Override it to give your own names.

        Args:
            memory: (..., rows). Each value has the shape of its leading axes.
        """
        return columns("memory", memory)

    def named_values(self) -> dict[str, np.ndarray]:
        return self.values_in(np.array(self.memory))

    def state_rows(self) -> dict[str, int]:
        """The rows of memory that one step passes on to the next, by name. By default, all."""
        return {f"memory_{row}": row for row in range(self.memory.shape[-1])}

    def get_state(self) -> dict[str, Any]:
        memory = np.array(self.memory).T
        return {name: memory[row] for name, row in self.state_rows().items()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        rows = self.state_rows()
        values, count = checked_state(state, rows)
        if count and self._episodes not in (0, count):
            raise ValueError(
                f"got the state of {count} episodes during {self._episodes}: call reset() first"
            )
        memory = self._networks.memories()
        if count and not self._episodes:
            memory = np.tile(memory[0], (count, 1))
        for name, value in values.items():
            memory[:, rows[name]] = value
        self._settle(memory)
        if count:
            self._begin(count, batch=True)
        self._networks.set_memories(memory)

    def _settle(self, memory: np.ndarray) -> None:
        """Check a new memory (episodes, rows), and bring what follows from its state into line."""

    def link_ends(self) -> list[Ends]:
        """The (from, to) of each link. Override this and `genes_with_links` to offer them."""
        return []

    def genes_with_links(self, links: Mapping[Ends, float]) -> np.ndarray:
        """The genes for `decode` with which these links have these weights. They are not checked.

        Args:
            links: some of `link_ends`, or none.
        """
        return self.genome

    def lesionable(self) -> dict[str, list[Any]]:
        offered = {kind: list(self._offered(kind)) for kind in ("nodes", "links", "gases")}
        return offered | {"sensors": sorted(set(self.reads.tolist()))}

    def _offered(self, kind: str) -> Collection[Any]:
        if kind == "nodes" and self.encoding.holds_nodes:
            return range(self.nodes)
        return self.link_ends() if kind == "links" else []

    def _choices(self, kind: str) -> Collection[Any]:
        if kind == "sensors":  # half of a retina may be lesioned, though few of its pixels are read
            return range(self.encoding.observations.size)
        if overrides(self, KernelController, "lesionable"):
            return super()._choices(kind)
        return self._offered(kind)

    def apply_lesions(self, lesions: Lesions) -> None:
        encoding = carrying(copy.copy(self), lesions)
        changed = np.array(self.genes_with_links(lesions.links), encoding.dtype).ravel()
        vars(encoding)["_genes_held"] = self.genome.ravel(), changed
        if lesions.sensors:
            vars(encoding)["observations"] = encoding.observations.holding(lesions.sensors)
        vars(self)["encoding"] = encoding
        self._networks = Networks(encoding, *encoding.pack([self.genome]), whole=True)
        self._networks.arrange([1])

    def reset(self, mask: np.ndarray | None = None) -> None:
        if mask is None:
            vars(self).update(_episodes=0, _batch=False, _flat_shape=None)
        elif not self._episodes and self.memory.any():  # a state was set for episodes to come
            self._begin(np.size(mask), batch=True)
        if mask is None or self._episodes:
            self._networks.reset(mask)

    def act(self, observation: Any) -> Any:
        if _is_ready(observation, self._flat_shape):
            observations = observation if self._batch else observation[None]
        else:
            observations = self._rows_of(observation)
        values = self._networks.act(observations)
        actions = self.encoding.actions
        return actions.batch(values) if self._batch else actions.first(values)

    def _rows_of(self, observation: Any) -> np.ndarray:
        """Checked, and as flat rows. The first after `reset` fixes how many episodes there are."""
        observations, batch = self.encoding.observations.rows(observation)
        count = len(observations)
        if count == 0:
            raise ValueError("the batch of observations is empty")
        if count != self._episodes or batch != self._batch:
            if self._episodes not in (0, count):
                raise ValueError(
                    f"got {count} observations during {self._episodes} episodes: call reset() first"
                )
            self._begin(count, batch)
        return observations

    def _begin(self, count: int, batch: bool) -> None:
        """Fix how many episodes there are. Each starts from any state that has been set."""
        networks = self._networks
        if count != len(networks.running):
            start = networks.memories()[0]
            networks.arrange([count])
            if start.any():
                networks.set_memories(start)
        space = self.encoding.observation_space
        shape = None
        if isinstance(space, Box) and len(space.shape) == 1:
            shape = (count, *space.shape) if batch else space.shape
        # This is quicker than going through `Fixed`.
        vars(self).update(_episodes=count, _batch=batch, _flat_shape=shape)

    def replicated(self, count: int) -> Controller | None:
        if overrides(self, KernelController, "act", "reset"):
            return None
        return KernelPopulation(self.encoding, [self.genome] * count)


class KernelPopulation(Population):
    """Many genomes' networks, without what cannot change an action, in one compiled call."""

    encoding: KernelEncoding

    def __init__(self, encoding: KernelEncoding, genomes: Sequence[Genome]) -> None:
        super().__init__(encoding, genomes)
        runs = [list(run) for _, run in itertools.groupby(self.genome, id)]
        counts = [len(run) for run in runs]
        self._networks = Networks(encoding, *encoding.pack([run[0] for run in runs]), whole=False)
        self._networks.arrange(counts)
        self.nodes = np.repeat(self._networks.nodes, counts)
        flat = isinstance(encoding.observation_space, Box)
        self._flat_shape = (len(self.genome), encoding.observations.size) if flat else None

    @property
    def running(self) -> np.ndarray:  # type: ignore[override]
        return self._networks.running

    def reset(self, mask: np.ndarray | None = None) -> None:
        self._networks.reset(mask)

    def act(self, observation: Any) -> Any:
        if not _is_ready(observation, self._flat_shape):
            observation = self.rows(observation)
        return self.encoding.actions.batch(self._networks.act(observation))
