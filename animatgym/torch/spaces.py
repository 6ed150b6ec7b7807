"""From a batch of observations to a network's inputs, and from its outputs to actions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from animatgym.controllers.spaces import Actions, BadObservation, Observations, scaled
from animatgym.controllers.spaces.observations import HUGE
from animatgym.controllers.spaces.parts import parts
from animatgym.torch.core import array, floats
from animatgym.torch.primitives import rebinding

_scaled = rebinding({})(scaled)


class _Scaling(NamedTuple):
    scale: Tensor
    offset: Tensor


class ObservationLayer(nn.Module):
    """Flattens and scales observations as a policy does."""

    scale: Tensor
    offset: Tensor

    def __init__(self, observations: Observations) -> None:
        super().__init__()
        self.observations = observations
        space = observations.space
        #: Of one observation in a tensor.
        self.shape = space.shape if isinstance(space, spaces.Box) else (observations.size,)
        self.size = observations.size
        scaling = observations.scaling
        self.is_identity = bool((scaling["scale"] == 1).all() and not scaling["offset"].any())
        for name in _Scaling._fields:
            self.register_buffer(name, floats(scaling[name]), persistent=False)

    def forward(self, batch: object, reads: Tensor | None) -> Tensor:
        if isinstance(batch, Tensor):
            return self._inputs(batch, reads, ("episodes",))
        rows, is_batch = self.observations.rows(batch)
        if not is_batch:
            raise BadObservation("Network takes a batch of observations: add a first axis")
        return self._inputs(torch.tensor(rows).reshape(-1, *self.shape), reads, ("episodes",))

    def sequence(self, steps: Tensor | np.ndarray, reads: Tensor | None) -> Tensor:
        steps = steps if isinstance(steps, Tensor) else torch.tensor(np.asarray(steps))
        inputs = self._inputs(steps, reads, ("steps", "episodes"))
        if inputs.shape[0] == 0:
            raise BadObservation("there are no steps of observations")
        return inputs

    def _inputs(self, values: Tensor, reads: Tensor | None, axes: tuple[str, ...]) -> Tensor:
        if values.dim() < len(axes) or values.shape[len(axes) :] != self.shape:
            wanted = ", ".join([*axes, *map(str, self.shape)])
            raise BadObservation(
                f"the observations have shape {tuple(values.shape)}, but this network takes "
                f"({wanted})"
            )
        if len(self.shape) != 1:
            values = values.reshape(*values.shape[: len(axes)], self.size)
        scale = self.scale
        if reads is not None:
            values = values.to(reads.device)[..., reads]
        values = values.to(scale)
        if self.is_identity:
            return values.clamp(-HUGE, HUGE)
        if reads is None:
            return _scaled(values, _Scaling(scale, self.offset))
        return _scaled(values, _Scaling(scale[reads], self.offset[reads]))


class ActionLayer(nn.Module):
    """Turns outputs into what is trained, with a column for each output.

    | part of the action space    | its columns                                          |
    |-----------------------------|------------------------------------------------------|
    | Box of floats               | the action itself                                    |
    | Discrete, MultiDiscrete     | a logit for each choice; the policy takes the largest |
    | MultiBinary                 | a logit for each bit, which is 1 above 0             |
    | Box of integers             | the output, whose range -1..1 the values share       |

    The parts of a Dict or a Tuple follow each other. A Box of floats on its own keeps its shape.
    """

    scale: Tensor
    offset: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, actions: Actions, logit_scale: float, bounded: bool) -> None:
        super().__init__()
        self.actions = actions
        columns = np.repeat(actions.table, np.maximum(actions.table["choices"], 1))
        logits = np.concatenate([_logits(part) for _, part in parts(actions.space)])
        tensors = {
            "scale": np.where(logits, logit_scale, columns["half"]),
            "offset": np.where(logits, 0, columns["middle"]),
            "low": np.where(logits, -np.inf, columns["low"]),
            "high": np.where(logits, np.inf, columns["high"]),
        }
        for name, values in tensors.items():
            self.register_buffer(name, floats(values), persistent=False)
        unit = {"scale": 1, "offset": 0, "low": -1, "high": 1}
        #: Whether the outputs are the actions already.
        self.is_identity = bounded and all((tensors[name] == unit[name]).all() for name in unit)
        space = actions.space
        is_floats = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
        #: Of one action in a tensor.
        self.shape: tuple[int, ...] = (space.shape or ()) if is_floats else (actions.size,)

    def forward(self, outputs: Tensor, clip: bool = True) -> Tensor:
        values = outputs
        if not self.is_identity:
            values = torch.addcmul(self.offset, outputs, self.scale)
            values = values.clamp(self.low, self.high) if clip else values
        return values if len(self.shape) == 1 else values.reshape(*values.shape[:-1], *self.shape)

    def for_env(self, values: Tensor) -> object:
        if values.dim() == 0 or values.shape[1:] != self.shape:
            raise ValueError(f"one step's actions cannot have the shape {tuple(values.shape)}")
        scale = array(self.scale)
        shifted = array(values).reshape(-1, self.actions.size) - array(self.offset)
        return self.actions.from_outputs(shifted / np.where(scale == 0, 1, scale))


def _logits(part: spaces.Space) -> np.ndarray:
    """For each output of this part of an action space, whether it gives a logit."""
    return np.full(spaces.flatdim(part), not isinstance(part, spaces.Box))
