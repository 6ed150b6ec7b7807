"""A running CiTRuS or CTRNN, and what can be read from it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from animatgym.controllers import lesions
from animatgym.controllers.citrus.dense import DenseNet
from animatgym.controllers.citrus.nodes import NAMES, outputs_at
from animatgym.controllers.citrus.sparse import SparseNet
from animatgym.controllers.kernels import KernelController
from animatgym.controllers.readings import columns
from animatgym.fixed import FixedParameters, read_only

TERMS = ("I", "Ig")


class Link(NamedTuple):
    """It adds weight * first * second to a node's I or Ig.

    Attributes:
        first: a source: "z3" for node 3's output, "x3" for element 3 of the flat observation, or
            "1" for the constant.
        second: another source. It is "1" in an ordinary weight.
        target: the number of the node.
        term: "I" or "Ig".
        weight: the factor.
    """

    first: str
    second: str
    target: int
    term: str
    weight: float


class CiTRuSController(FixedParameters, KernelController):
    """A policy of `CiTRuS`, `VariableCiTRuS` or `CTRNN`.

    `y`, `g` and `z` are read-only, and 0 before a first step. In a batch, each has a first axis for
    the episodes.

    Args:
        encoding, genome: as for `Controller`. Get one from `build`, `from_parameters` or
            `animatgym.load`.
    """

    net: DenseNet | SparseNet
    keywords = (*NAMES, "w", "wg", "phi", "phig", "tau", "dt", "inputs")

    @property
    @abstractmethod
    def links(self) -> tuple[Link, ...]:
        """Every link. That of an ordinary weight w has "1" as its second source."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """A copy of what its encoding's `from_parameters` takes to make this network again."""

    @property
    def node_parameters(self) -> Mapping[str, np.ndarray]:
        """a, b, c, ag, bg and cg, for each node."""
        return MappingProxyType({name: read_only(v) for name, v in self._node_table().items()})

    def _settings(self) -> dict[str, Any]:
        kept = self.encoding.observations.as_parameter() | lesions.as_parameter(self)
        return {"dt": self.encoding.options["dt"], **kept}

    def _node_table(self) -> dict[str, np.ndarray]:
        return {name: self.net.nodes[name][: self.nodes].astype(float) for name in NAMES}

    @property
    def first_y(self) -> int:
        """The row of memory that holds node 0's y. All the g follow all the y."""
        return 1 + self.nodes + len(self.reads)

    def _rows_from(self, first: int) -> np.ndarray:
        return read_only(self.memory[..., first : first + self.nodes])

    @property
    def z(self) -> np.ndarray:
        """Each node's output."""
        return self._rows_from(1)

    @property
    def y(self) -> np.ndarray:
        """Each node's state."""
        return self._rows_from(self.first_y)

    @property
    def g(self) -> np.ndarray:
        """The rate at which each node moved in the last step."""
        return self._rows_from(self.first_y + self.nodes)

    def values_in(self, memory: np.ndarray) -> dict[str, np.ndarray]:
        """For node i: `output_i` is z, `state_i` is y, and `rate_i` is g.

        Args:
            memory: (..., rows).
        """
        n = self.nodes
        y = self.first_y
        values: dict[str, np.ndarray] = {}
        for name, first in (("output", 1), ("state", y), ("rate", y + n)):
            values |= columns(name, memory[..., first : first + n])
        return values

    def state_rows(self) -> dict[str, int]:
        if not self.encoding.holds_nodes:  # a subclass's own kernels may remember more
            return super().state_rows()
        y = self.first_y
        return {f"state_{i}": y + i for i in range(self.nodes)}

    def _settle(self, memory: np.ndarray) -> None:
        if not self.encoding.holds_nodes:
            return
        n = self.nodes
        y = self.first_y
        memory[:, 1 : 1 + n] = outputs_at(self.net.nodes[:n], memory[:, y : y + n])
