"""A running GasNet, and what can be read from it."""

from __future__ import annotations

from typing import cast

import numpy as np

from animatgym.controllers.gasnet import derived, layout
from animatgym.controllers.gasnet.variants import Variant
from animatgym.controllers.kernels import KernelController
from animatgym.fixed import FixedParameters, read_only

_WHOLE = ("sensor", "emits", "gas")


class GasNetController(FixedParameters, KernelController):
    """A GasNet that acts, as `GasNet.build` and `GasNet.from_parameters` give it.

    Its readings are read-only. In a batch, each has a first axis for the episodes.

    Args:
        encoding, genome: as for any `Controller`.
    """

    keywords = (*layout.NAMES, "weights", "spread", "variant", "motors")

    @property
    def variant(self) -> Variant:
        """The parts that it is made of."""
        return vars(self.encoding)["variant"]

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """A copy of what `GasNet.from_parameters` takes: an (n,) array for each of a node's
        parameters, and the (n, n) `weights` and `spread`, whose element [i, j] is from node j to
        node i. `original` records the variant, the motors, and the nodes before any edit."""
        n = self.nodes
        net = cast(layout.Net, self.net)
        named = {
            name: net.nodes[name][:n].astype(np.float32).astype(int if name in _WHOLE else float)
            for name in layout.names(len(self.variant.gases))
        }
        motors = self.encoding.options["motors"]
        return named | {
            **self.encoding.observations.as_parameter(),
            "weights": net.weights[:n, :n].astype(float),
            "spread": net.spread[:n, :n].astype(float),
            "original": derived.original(self.variant, motors, self.genome, named),
        }

    def _block(self, block: int) -> np.ndarray:
        return read_only(self.memory[..., block * self.nodes : (block + 1) * self.nodes])

    @property
    def outputs(self) -> np.ndarray:
        """O of Eq. 1, for each node."""
        return self._block(layout.OUTPUT)

    @property
    def emission(self) -> np.ndarray:
        """T of Eq. 3, for each node."""
        return self._block(layout.COURSE)

    @property
    def concentrations(self) -> np.ndarray:
        """(gases, n): C1, C2 and so on at each node, which the next step will use."""
        parameters = self.parameters
        gases = 1 + np.arange(self.variant.gas_count)[:, None]
        emitted = self.emission[..., None, :] * (parameters["gas"] == gases)
        return read_only(emitted @ parameters["spread"].T)
