"""What each family of networks provides to `Network`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from animatgym.controllers.kernels import KernelController

Shared = TypeVar("Shared")


class Core(nn.Module, ABC, Generic[Shared]):
    """A network's parameters and its step, from scaled inputs to outputs in -1..1."""

    #: The numbers in one episode's state, which are all 0 when it starts.
    state_size: int
    #: The elements of the flat observation that are the inputs, or None for all.
    reads: Tensor | None
    #: Whether the equations themselves keep the outputs in -1..1.
    bounded = False

    @abstractmethod
    def shared(self) -> Shared:
        """Whatever follows from the parameters alone, which a run of steps works out once."""

    @abstractmethod
    def step(self, shared: Shared, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the next state. Each tensor has a row for each episode."""

    @abstractmethod
    def policy(self) -> KernelController:
        """A policy with the present parameters. `Network` adds its normalisation and notes."""


def parameter(values: ArrayLike) -> nn.Parameter:
    return nn.Parameter(floats(values))


def floats(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def indices(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.int64, order="C"))


def array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def reflected(values: Tensor, low: float = 0.0, high: float = math.inf) -> Tensor:
    """Folded back into low..high. A clamp alone would leave no gradient to bring a value back."""
    values = torch.where(values < low, 2 * low - values, values)
    if high == math.inf:
        return values
    return torch.where(values > high, 2 * high - values, values).clamp(min=low)
