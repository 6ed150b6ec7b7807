"""Encodings whose genome is a vector of a fixed size, as evolution strategies want."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers.base import HasSpaces
from animatgym.controllers.contract import held as held
from animatgym.controllers.kernels import KernelEncoding, NetKernels, Workspace
from animatgym.lanes import Kernel, Params, kernel, record
from animatgym.lanes.random import random_below, random_gap, random_normal
from animatgym.overrides import overrides


class FlatNet(NamedTuple):
    """The `net` of a FlatEncoding that has no `workspace` of its own."""

    genes: np.ndarray


class HoldingNet(NamedTuple):
    """The same where `holds_nodes` is set. `update` gives node i `held(net.holds[i], output)`."""

    genes: np.ndarray
    holds: np.ndarray


@kernel
def reflect(value: float, low: float, high: float) -> float:
    """`value` folded back into low..high, as between two mirrors."""
    if low <= value <= high:
        return value
    return high - abs((value - low) % (2 * (high - low)) - (high - low))


@kernel
def mutate(
    p: Params, stream: np.ndarray, parent: np.ndarray, child: np.ndarray, strength: float
) -> int:
    """Each gene takes a Gaussian step with a chance of `mutation_rate`, and at least one does."""
    for g in range(len(parent)):
        child[g] = parent[g]
    g = random_gap(stream, p.mutation_rate)
    if g >= len(parent):
        g = random_below(stream, len(parent))
    while g < len(parent):
        child[g] = reflect(child[g] + strength * p.mutation_width * random_normal(stream), -1, 1)
        g += 1 + random_gap(stream, p.mutation_rate)
    return len(parent)


@kernel
def _copy_genes(
    p: Params, genes: np.ndarray, net: tuple[np.ndarray, ...], reads: np.ndarray, whole: bool
) -> tuple[int, int, int]:
    for g in range(len(genes)):
        net[0][g] = genes[g]  # by position, since a subclass may have a `workspace` of its own
    for k in range(p.inputs):
        reads[k] = k
    return p.nodes, p.inputs, p.memory


def flat_brain(update: Kernel, decode: Kernel = _copy_genes) -> NetKernels:
    """The kernels of a FlatEncoding.

    Args:
        update: `update(p, net, inputs, memory, outputs)`, which is one step of the network.
        decode: as `NetKernels` describes it. By default `net.genes` is the genome as float32, and
            the inputs are the whole observation.
    """
    return NetKernels(decode, update, mutate)


class FlatEncoding(KernelEncoding):
    """`size` genes in -1..1. Genes outside that, as evolution strategies make, are clipped.

    A subclass sets `brain = flat_brain(update)`, and calls this constructor and then `configure`.

    Args:
        env: anything with an observation space and an action space.
        mutation_rate: the chance that a gene changes in a child.
        mutation_width: the standard deviation of a change.
        options: the subclass's own arguments, which are saved with each policy.
    """

    size: int

    def __init__(
        self,
        env: HasSpaces,
        *,
        mutation_rate: float = 0.1,
        mutation_width: float = 0.3,
        **options: Any,
    ) -> None:
        super().__init__(
            env,
            **options,
            mutation_rate=checks.real("mutation_rate", mutation_rate, 0, 1),
            mutation_width=checks.real("mutation_width", mutation_width, 0, 10),
        )

    def configure(self, *, size: int, nodes: int, memory: int, **params: ArrayLike) -> None:
        """Make the kernels' `p`, which has these arguments, `inputs` and `outputs`.

        Args:
            size: the number of genes.
            nodes: the number of nodes, for reports and for a fitness that counts them.
            memory: the number of rows of memory.
            params: further numbers or arrays, as `lanes.record` takes them.
        """
        self.size = size
        self.params = record(
            size=size,
            nodes=nodes,
            memory=memory,
            inputs=self.observations.size,
            outputs=self.actions.size,
            mutation_rate=self.options["mutation_rate"],
            mutation_width=self.options["mutation_width"],
            **params,
            end_of_params=0,  # or numba warns that a longer `p` is a kind of a shorter one
        )

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, self.size)

    @property
    def mutates_as_usual(self) -> bool:
        """False if a subclass has a mutation of its own, in Python or as a kernel."""
        own = overrides(self, FlatEncoding, "mutate", "offspring")
        return not own and self.brain.mutate is mutate

    def first_vector(self, rng: np.random.Generator) -> np.ndarray:
        if overrides(self, FlatEncoding, "sample"):
            return super().first_vector(rng)
        return np.zeros(self.size)  # a random network is saturated, and small steps change nothing

    def shape(self, length: int) -> tuple[int, ...]:
        return (length,)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (self.size,):
            raise ValueError(f"a genome of this {self.name} has shape ({self.size},), not {shape}")

    def check_genes(self, genes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.clip(genes, -1, 1)

    def workspace(self, length: int) -> Workspace:
        genes = np.zeros(self.size, np.float32)
        nodes = int(self.params["nodes"])
        net = HoldingNet(genes, self.holds(nodes)) if self.holds_nodes else FlatNet(genes)
        return Workspace(net, self.observations.size, int(self.params["memory"]))
