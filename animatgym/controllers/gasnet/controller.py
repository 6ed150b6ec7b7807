"""A running GasNet, and what can be read from it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from animatgym.controllers.gasnet import derived, equations, layout
from animatgym.controllers.gasnet.variants import Variant
from animatgym.controllers.kernels import KernelController
from animatgym.controllers.lesions import Ends, as_parameter, lesions_of
from animatgym.controllers.readings import columns
from animatgym.fixed import FixedParameters, read_only

_WHOLE = ("sensor", "emits", "gas")
#: The parameter that each field of `Changes` is added to.
_UNCHANGED = {"gain": "gain", "bias": "bias", "a": "a0", "b": "b0"}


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
            **as_parameter(self),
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
        gases = range(1, self.variant.gas_count + 1)
        return read_only(np.stack([self._level(gas, self.emission) for gas in gases], axis=-2))

    def _level(self, gas: int, emission: np.ndarray) -> np.ndarray:
        """(..., n): the concentration of one gas at each node."""
        if (held := lesions_of(self).gases.get(gas)) is not None:
            return np.full(emission.shape, held)
        n = self.nodes
        net = cast(layout.Net, self.net)
        sources = np.flatnonzero(net.sources[gas - 1, :n])
        # With the nodes first, each node's values in a recording stay together in memory.
        return np.tensordot(net.spread[:n, sources].astype(float), emission.T[sources], 1).T

    def values_in(self, memory: np.ndarray) -> dict[str, np.ndarray]:
        """For node i: `output_i`, `emission_i`, `gas1_i` and so on, and each parameter that gas
        changes (`gain_i`, `bias_i`, `a_i` or `b_i`), as the next step will use it.

        Args:
            memory: (..., rows).
        """
        n = self.nodes
        nodes = cast(layout.Net, self.net).nodes[:n]
        emission = memory[..., layout.COURSE * n : (layout.COURSE + 1) * n]
        values = columns("output", memory[..., :n]) | columns("emission", emission)
        changed: dict[str, np.ndarray] = {}
        for number, gas in enumerate(self.variant.gases, 1):
            level = self._level(number, emission)
            values |= columns(f"gas{number}", level.astype(np.float32))
            before = changed.get(gas.changes, nodes[_UNCHANGED[gas.changes]])
            changed[gas.changes] = before + level * nodes[layout.EFFECTS[number - 1]]
        if self.variant.modulation.output is equations.gain_output:
            changed["gain"] = changed["gain"].clip(-equations.MAX_GAIN, equations.MAX_GAIN)
        for name, parameter in changed.items():
            values |= columns(name, parameter.astype(np.float32))
        return values

    def link_ends(self) -> list[Ends]:
        if not self.encoding.holds_nodes:  # a subclass's own kernels
            return []
        n = self.nodes
        net = cast(layout.Net, self.net)
        sensors = net.nodes["sensor"][:n].astype(int).tolist()
        between = [(j, i) for j, i in np.argwhere(net.weights[:n, :n].T).tolist()]
        return [*between, *((f"x{k}", i) for i, k in enumerate(sensors) if k >= 0)]

    def _offered(self, kind: str) -> Collection[Any]:
        if kind == "gases" and self.encoding.holds_nodes and self.variant.has_gas:
            return range(1, len(self.variant.gases) + 1)
        return super()._offered(kind)

    def state_rows(self) -> dict[str, int]:
        if not self.encoding.holds_nodes:  # a subclass's own kernels may remember more
            return super().state_rows()
        n = self.nodes
        outputs = {f"output_{i}": layout.OUTPUT * n + i for i in range(n)}
        return outputs | {f"emission_{i}": layout.COURSE * n + i for i in range(n)}

    def _settle(self, memory: np.ndarray) -> None:
        if not self.encoding.holds_nodes:
            return
        n = self.nodes
        emission = memory[:, layout.COURSE * n : (layout.COURSE + 1) * n]
        if emission.min() < 0 or emission.max() > 1:
            raise ValueError("an emission must be in 0..1")
        never = ~cast(layout.Net, self.net).sources[:, :n].any(axis=0)
        if (wrong := never & emission.any(axis=0)).any():
            i = wrong.argmax()
            raise ValueError(f"emission_{i} must be 0, since node {i} can never emit")
