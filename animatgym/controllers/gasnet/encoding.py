"""The GasNet as an Encoding (Husbands et al. 2010)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from animatgym import checks
from animatgym.controllers.base import Genome, HasSpaces
from animatgym.controllers.gasnet import by_hand, compiling, genes
from animatgym.controllers.gasnet.base import MAX_NODES, NodeRows
from animatgym.controllers.gasnet.variants import Variant
from animatgym.controllers.kernels import NetKernels

#: The options that change the number of nodes, which full wiring fixes.
GROWTH = ("max_nodes", "add_rate", "delete_rate")


class GasNet(NodeRows):
    """A recurrent network on a plane, whose nodes emit gases that change each other's gains.

    A genome is an integer array (nodes, genes) in 0..99. With `wiring="full"` its size is fixed,
    and it may also be a flat vector of `size` numbers in -1..1.

    Args:
        env: only its two spaces are read.
        variant: a `Variant`, or its name in any letter case. `VARIANTS` has the built-in ones.
        wiring: "segments", or "full" for a fixed number of nodes with evolved weights.
        motors: "paired" gives each action two on-off nodes, forward and back; "direct" one node.
        nodes: in a new genome. By default 14, or 4 if fully wired; more if the motors need it.
        max_nodes: mutation adds none beyond this. By default 100, or twice `nodes`.
        mutation_rate: each gene's chance to mutate.
        mutation_width: the deviation of a gene's Gaussian step.
        jump_rate: the share of mutations that draw a gene with options afresh.
        add_rate: each genome's chance to gain a node; by default 0.04.
        delete_rate: its chance to lose one; by default 0.04. Full wiring refuses this, `add_rate`
            and `max_nodes`.
    """

    name = "gasnet"
    dtype = np.int64
    holds_nodes = True
    from_parameters = staticmethod(by_hand.from_parameters)

    def __init__(
        self,
        env: HasSpaces,
        *,
        variant: str | Variant = "gnet",
        wiring: str = "segments",
        motors: str = "paired",
        nodes: int | None = None,
        max_nodes: int | None = None,
        mutation_rate: float = 0.1,
        mutation_width: float = 3.0,
        jump_rate: float = 0.2,
        add_rate: float | None = None,
        delete_rate: float | None = None,
    ) -> None:
        super().__init__(env, variant=variant, motors=motors)
        wiring = checks.one_of("wiring", wiring, ["segments", "full"])
        self.full = wiring == "full"
        if nodes is None:
            nodes = max(4, self.motors + 2) if self.full else max(14, self.motors + 10)
        self.nodes = checks.whole("nodes", nodes, self.motors, MAX_NODES)
        rates = {
            "mutation_rate": checks.real("mutation_rate", mutation_rate, 0, 1),
            "mutation_width": checks.real("mutation_width", mutation_width, 0.01, 1000),
            "jump_rate": checks.real("jump_rate", jump_rate, 0, 1),
        }
        self.options |= {"wiring": wiring, "nodes": self.nodes, **rates}
        growth = self._growth(max_nodes, add_rate, delete_rate)
        if not self.full:
            self.options |= growth
        height, width, channels = self.observations.image or (0, 0, 0)
        self.configure(
            genes=genes.EXTRA + self.variant.genes.count,
            pairs=2 if self.variant.cloud is None else int(self.full),
            full=self.full,
            elements=self.observations.size,
            height=height,
            width=width,
            channels=channels,
            **rates,
            **growth,
        )

    def _growth(
        self, max_nodes: int | None, add_rate: float | None, delete_rate: float | None
    ) -> dict[str, float]:
        if self.full:
            for name, value in zip(GROWTH, (max_nodes, add_rate, delete_rate), strict=True):
                if value is not None:
                    raise ValueError(
                        f'{name} has no effect with wiring="full", whose number of nodes is '
                        'fixed: leave it out, or choose wiring="segments"'
                    )
            return {"max_nodes": self.nodes, "add_rate": 0.0, "delete_rate": 0.0}
        if max_nodes is None:
            max_nodes = min(max(100, 2 * self.nodes), MAX_NODES)
        add_rate = 0.04 if add_rate is None else add_rate
        delete_rate = 0.04 if delete_rate is None else delete_rate
        return {
            "max_nodes": checks.whole("max_nodes", max_nodes, self.nodes, MAX_NODES),
            "add_rate": checks.real("add_rate", add_rate, 0, 1),
            "delete_rate": checks.real("delete_rate", delete_rate, 0, 1),
        }

    @classmethod
    def stored_options(cls, options: Mapping[str, object]) -> dict[str, object]:
        """The options in a file, less any that had no effect on what it holds."""
        idle = GROWTH if options.get("wiring") == "full" else ()
        return {name: value for name, value in options.items() if name not in idle}

    @property
    def size(self) -> int:
        """The length of a genome as a flat vector."""
        if not self.full:
            raise AttributeError('only a GasNet with wiring="full" has a fixed size')
        return math.prod(self._rows(self.nodes))

    @property
    def brain(self) -> NetKernels:  # type: ignore[override]
        return compiling.brain(self.variant)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(100, size=self._rows(self.nodes))

    def room(self, length: int) -> int:
        return max(length, math.prod(self._rows(int(self.params["max_nodes"]))))

    def pack(self, genomes: Sequence[Genome] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.full:
            genomes = [self.from_vector(g) if np.ndim(g) == 1 else g for g in genomes]
        return super().pack(genomes)

    def from_vector(self, vector: Genome) -> np.ndarray:
        if np.asarray(vector).dtype.kind in "iu" and np.abs(vector).max(initial=0) > 1:
            raise ValueError("a GasNet's genes in 0..99 must keep their shape, (nodes, genes)")
        vector = np.asarray(vector, float)
        if len(vector) != self.size or not np.isfinite(vector).all():
            raise ValueError(f"a flat genome of this GasNet is {self.size} finite numbers in -1..1")
        return np.clip(50 + 50 * vector, 0, 99).astype(int).reshape(self.nodes, -1)

    def to_vector(self, genome: Genome) -> np.ndarray:
        return (self.pack([genome])[0] + 0.5) / 50 - 1

    def check_genes(self, genes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if genes.min() < 0 or genes.max() > 99 or (genes.dtype.kind == "f" and (genes % 1).any()):
            bad = genes[(genes < 0) | (genes > 99) | (genes % 1 != 0)][0]
            raise ValueError(f"a GasNet's genes are whole numbers in 0..99, and {bad} is not")
        return genes
