"""What the evolved GasNet and the one that is set by hand share."""

from __future__ import annotations

from animatgym import checks
from animatgym.controllers.base import HasSpaces
from animatgym.controllers.gasnet import cases, compiling, genes, layout
from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.variants import Variant, VariantName, get_variant
from animatgym.controllers.kernels import KernelEncoding, Workspace
from animatgym.controllers.lesions import lesions_of
from animatgym.lanes import record

MAX_NODES = 1000
#: The nodes that drive one output.
MOTORS = {"paired": 2, "direct": 1}


class NodeRows(KernelEncoding):
    """An encoding whose genome has a row for each node."""

    controller = GasNetController
    fixed = ("variant", "motors", "nodes", "full")

    def __init__(
        self, env: HasSpaces, *, variant: str | Variant = "gnet", motors: str = "paired"
    ) -> None:
        super().__init__(env)
        #: The parts that it is made of.
        self.variant = get_variant(variant)
        motors = checks.one_of("motors", motors, MOTORS)
        #: The number of motor nodes, which come first.
        self.motors = self.actions.size * MOTORS[motors]
        if self.motors > MAX_NODES:
            raise ValueError(
                f"{self.motors} motors are too many: a GasNet has up to {MAX_NODES} nodes"
            )
        self.options |= {"variant": VariantName.of(self.variant), "motors": motors}

    def summary_of_parts(self) -> list[float] | None:
        return None if self.variant.built_in else list(cases.summary(self.variant))

    def configure(self, *, genes: int, pairs: int, **params: float) -> None:
        """Make `p`, for rows of so many genes and then `pairs` more for each node."""
        self._genes = genes
        self._pairs = pairs
        self.params = record(
            **compiling.constants(self.variant),
            paired=self.options["motors"] == "paired",
            outputs=self.actions.size,
            motors=self.motors,
            genes=genes,
            pairs=pairs,
            **params,
        )

    def _rows(self, n: int) -> tuple[int, int]:
        return n, self._genes + self._pairs * n

    def shape(self, length: int) -> tuple[int, ...]:
        return self._rows(genes.node_count(self._genes, self._pairs, length))

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if not (shape and shape == self._rows(shape[0]) and self.motors <= shape[0] <= MAX_NODES):
            columns = f"{self._genes} + {self._pairs} * nodes" if self._pairs else self._genes
            raise ValueError(
                f"a genome of this GasNet has shape (nodes, {columns}), with {self.motors} to "
                f"{MAX_NODES} nodes, not {shape}"
            )

    def workspace(self, length: int) -> Workspace:
        return layout.workspace(self.shape(length)[0], lesions_of(self))
