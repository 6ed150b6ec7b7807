"""The MLP, which has no state."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from animatgym.controllers.kernels import KernelController
from animatgym.controllers.mlp import MLP
from animatgym.torch.core import Core, array, parameter


class MLPCore(Core[None]):
    """Its parameters are `layers`: for each, an array (1 + inputs, units) whose first row is the
    biases."""

    state_size = 0
    reads = None

    def __init__(self, policy: KernelController) -> None:
        super().__init__()
        assert isinstance(policy.encoding, MLP)
        self.encoding = policy.encoding
        self.layers = nn.ParameterList(map(parameter, self.encoding.layers(policy.genome)))

    def shared(self) -> None:
        return None

    def step(self, shared: None, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        x = inputs
        for k, layer in enumerate(self.layers):
            x = torch.addmm(layer[0], torch.tanh(x) if k else x, layer[1:])
        return x, state

    def policy(self) -> KernelController:
        return self.encoding.with_layers([array(layer) for layer in self.layers])
