"""The controllers of a KernelEncoding: one genome's whole network, and a population."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from animatgym.controllers.base import carrying
from animatgym.controllers.lesions import Ends, Lesions, lesions_of
from animatgym.controllers.networks import Networks
from animatgym.controllers.policy import AnyEncoding, Controller, Genome, Population
from animatgym.controllers.readings import checked_state, columns
from animatgym.fixed import Fixed, read_only
from animatgym.lanes.memory import like
from animatgym.overrides import overrides

_FLOAT = np.dtype(np.float32)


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

    fixed = ("encoding", "genome")
    remedy = "build a new policy, with policy.encoding.build(genome)"

    def __init__(self, encoding: AnyEncoding, genome: Genome) -> None:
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
        if overrides(self, KernelController, "reset") and not overrides(
            self, KernelController, "get_state"
        ):
            raise ValueError(
                f"{type(self).__name__} has a `reset` of its own, so its kernel's memory may not "
                "be all of its state: give it a `get_state` and a `set_state` that add the rest"
            )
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
        if lesions_of(self):
            return vars(self.encoding)["_intact_policy"].lesionable()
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

    def __init__(self, encoding: AnyEncoding, genomes: Sequence[Genome]) -> None:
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
