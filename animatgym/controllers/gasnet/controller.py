"""A running GasNet, and what can be read from it."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.gasnet import derived, network
from animatgym.controllers.gasnet.phenotype import NAMES
from animatgym.controllers.kernels import KernelController
from animatgym.fixed import FixedParameters, read_only

_WHOLE = ("sensor", "emits", "gas")


class GasNetController(FixedParameters, KernelController):
    """Its readings are read-only. In a batch, each has a first axis for the episodes."""

    keywords = (*NAMES, "weights", "spread", "variant", "motors")

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """A copy of what `GasNet.from_parameters` takes: an (n,) array for each of a node's
        parameters, and the (n, n) `weights` and `spread`, whose element [i, j] is from node j to
        node i. `original` records the variant, the motors, and the nodes before any edit."""
        n, (table, weights, spread) = self.nodes, self.net[5:8]
        named = {
            name: row[:n].astype(int if name in _WHOLE else float)
            for name, row in zip(NAMES, table, strict=False)
        }
        return named | {
            "weights": weights[:n, :n].astype(float),
            "spread": spread[:n, :n].astype(float),
            "original": derived.original(self.encoding, self.genome, named),
        }

    def _block(self, block: int) -> np.ndarray:
        return read_only(self.memory[..., block * self.nodes : (block + 1) * self.nodes])

    @property
    def outputs(self) -> np.ndarray:
        """O of Eq. 1, for each node."""
        return self._block(network.OUTPUT)

    @property
    def emission(self) -> np.ndarray:
        """T of Eq. 3, for each node."""
        return self._block(network.COURSE)

    @property
    def concentrations(self) -> np.ndarray:
        """(2, n): gas 1 and gas 2 at each node, which the next step will use."""
        parameters = self.parameters
        emitted = self.emission[..., None, :] * (parameters["gas"] == [[1], [2]])
        return read_only(emitted @ parameters["spread"].T)
