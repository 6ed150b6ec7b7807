"""A GasNet whose parameters are set by hand. Its genome is those parameters, so it saves too."""

from __future__ import annotations

import itertools
from typing import NoReturn

import numpy as np

from animatgym.controllers.base import HasSpaces
from animatgym.controllers.gasnet import assembly, compiling, layout, phenotype
from animatgym.controllers.gasnet.base import NodeRows
from animatgym.controllers.gasnet.variants import Variant
from animatgym.controllers.kernels import NetKernels

_DECODE = assembly.decoder(phenotype.from_values)


def _cannot_evolve(*arguments: object) -> NoReturn:
    raise ValueError("a GasNet that was set by hand has no genes to evolve: use GasNet(env)")


class ExplicitGasNet(NodeRows):
    """The encoding of the networks that `GasNet.from_parameters` makes.

    A row of its genome is a node's parameters, the weights into it, and the spread of gas to it.

    Args:
        env: only its two spaces are read.
        variant: a `Variant`, or the name of one.
        motors: "paired" or "direct", as for `GasNet`.
    """

    name = "explicit-gasnet"
    holds_nodes = True
    sample = mutate = _cannot_evolve  # type: ignore[assignment]

    def __init__(
        self, env: HasSpaces, *, variant: str | Variant = "gnet", motors: str = "paired"
    ) -> None:
        super().__init__(env, variant=variant, motors=motors)
        # With no field of its own, numba would take an evolved GasNet's `p` for a kind of this one.
        self.configure(genes=len(layout.names(len(self.variant.gases))), pairs=2, by_hand=True)

    @property
    def brain(self) -> NetKernels:  # type: ignore[override]
        return NetKernels(_DECODE, compiling.brain(self.variant).update, _cannot_evolve)

    def check_genes(self, genes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if np.abs(genes).max() > 1e9:
            raise ValueError("a GasNet's parameters must lie within -1e9..1e9")
        gases = self.variant.gas_count
        choices = {
            "sensor": (-1, self.observations.size - 1),
            "emits": (layout.NEVER, layout.WHEN_ACTIVE + gases),
            "gas": (1, gases),
        }
        for a, b in itertools.pairwise(offsets):
            columns = genes[a:b].reshape(self.shape(b - a)).T
            named = dict(zip(layout.names(gases), columns, strict=False))
            for name, (low, high) in choices.items():
                if (named[name] != np.clip(np.rint(named[name]), low, high)).any():
                    raise ValueError(f"{name} must be whole numbers in {low}..{high}")
            bad_rate = (named["rate"] <= 0) | (named["rate"] > 1)
            if (np.abs(named["gain"]) > 4).any() or bad_rate.any():
                raise ValueError("gain must be in -4..4, and rate above 0 and at most 1")
        return genes
