"""Any supported observation as a row of numbers, and outputs in -1..1 as any supported action."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from animatgym.lanes import (
    WIDTH,
    Lanes,
    Rows,
    aligned,
    clip,
    compiled,
    fma,
    kernel,
    lane,
    rows,
    where,
)

#: Bounds beyond this are stand-ins for infinity, and scaled inputs are clipped to it.
HUGE = 1e6
_BYTE, _FLOAT = np.dtype(np.uint8), np.dtype(np.float32)


class Observations:
    """An observation space, flattened.

    Element i times `scale[i]` is in -1..1 where the space bounds it, with zero and the sign kept.
    An unbounded element has a scale of 1.
    """

    def __init__(self, space: gym.Space) -> None:
        if not (isinstance(space, gym.Space) and space.is_np_flattenable):
            raise ValueError(
                f"the observation space {space} has no fixed size: wrap the env in "
                "gymnasium.wrappers.TransformObservation to give a Box"
            )
        flat = spaces.flatten_space(space)
        assert isinstance(flat, spaces.Box)
        self.space = space
        self.size = int(flat.low.size)
        self._box_shape = space.shape if isinstance(space, spaces.Box) else None
        reach = np.maximum(np.abs(flat.low.astype(float)), np.abs(flat.high.astype(float)))
        self.scale = (1 / np.where((reach > 0) & (reach < HUGE), reach, 1)).astype(np.float32)

    @property
    def image(self) -> tuple[int, int, int] | None:
        """(rows, columns, channels) if this is a uint8 image, with channels last or none."""
        space = self.space
        if not (isinstance(space, spaces.Box) and space.dtype == np.uint8):
            return None
        if len(space.shape) not in (2, 3) or (space.high != 255).any():
            return None
        rows, columns, channels = (*space.shape, 1)[:3]
        return (rows, columns, channels) if channels <= 4 else None

    def rows(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch as an (n, size) array, and whether it was a batch.

        The array is C-contiguous and unscaled: uint8 if the observation is, or else float32.
        """
        space = self.space
        if (shape := self._box_shape) is not None:
            values = np.asarray(observation)
            batch = values.shape != shape
            if batch and values.shape[1:] != shape:
                raise ValueError(
                    f"the observation has shape {values.shape}, but this controller takes "
                    f"{space.shape}, or a batch of those"
                )
        else:
            batch = _is_batch(space, observation)
            each = list(iterate(batch_space(space), observation)) if batch else [observation]
            # `flatten` only indexes, and would take -1 for the last choice.
            choices = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            if choices and not all(map(space.contains, each)):
                raise ValueError(f"the observation {observation!r} is not in {space}")
            try:
                values = np.array([spaces.flatten(space, one) for one in each])
            except (IndexError, KeyError, TypeError, ValueError) as error:
                raise ValueError(f"the observation {observation!r} is not in {space}") from error
            if values.shape[1:] != (self.size,):
                raise ValueError(f"the observation {observation!r} is not in {space}")
        dtype = _BYTE if values.dtype == _BYTE else _FLOAT
        return np.ascontiguousarray(values, dtype).reshape(-1, self.size), batch


def _is_batch(space: gym.Space, observation: Any) -> bool:
    if isinstance(space, spaces.Dict) and isinstance(observation, dict):
        key = next(iter(space.keys()))
        return _is_batch(space[key], observation.get(key))
    if isinstance(space, spaces.Tuple) and isinstance(observation, tuple | list) and observation:
        return _is_batch(space[0], observation[0])
    return space.shape is not None and np.ndim(observation) == len(space.shape) + 1


class Actions:
    """An action space, driven by `size` outputs in -1..1.

    A Box takes `middle + half * output`, where an unbounded side lies 2 from the other one, or at
    1 if both are. A Discrete space has an output for each choice, and takes the first largest.
    """

    def __init__(self, space: gym.Space) -> None:
        self.space = space
        self.discrete = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            low = high = np.full(int(space.n), float(space.start))
        elif isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64):
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            low = np.where(low > -HUGE, low, np.where(high < HUGE, high - 2, -1))
            high = np.where(high < HUGE, high, low + 2)
        else:
            raise ValueError(
                f"the action space {space} is not supported: use Discrete or a Box of float32 or "
                "float64, for instance through gymnasium.wrappers.TransformAction"
            )
        self.size = len(low)
        #: Rows for the middle, the half-width, the lowest and the highest value.
        self.table = np.array(
            [(high + low) / 2, (high - low) / 2, _inside(low, np.inf), _inside(high, -np.inf)],
            np.float32,
        )

    def from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """The n actions for an (n, size) array of outputs."""
        outputs = np.ascontiguousarray(outputs, np.float32).reshape(-1, self.size)
        actions = np.empty((len(outputs), *(self.space.shape or ())), self.space.dtype)
        _from_outputs(self.table, self.discrete, outputs, aligned(self.size), actions)
        return actions


@kernel
def scaled(observation: Lanes, scale: float) -> Lanes:
    """An element of an observation as a controller gets it."""
    return clip(observation * scale, -HUGE, HUGE)


@kernel
def to_action(table: np.ndarray, discrete: bool, outputs: Rows) -> None:
    """Turn a controller's outputs into the action, in place."""
    if discrete:
        largest, choice = outputs[0], table[0, 0]
        for k in range(1, table.shape[1]):
            choice = where(outputs[k] > largest, k + table[0, 0], choice)
            largest = where(outputs[k] > largest, outputs[k], largest)
        outputs[0] = choice
    else:
        for k in range(table.shape[1]):
            outputs[k] = clip(fma(outputs[k], table[1, k], table[0, k]), table[2, k], table[3, k])


@kernel
def unload(action: Rows, first: int, actions: np.ndarray) -> None:
    """Copy the lanes of an action into a 2-D array of actions, from row `first` on."""
    for j in range(min(WIDTH, len(actions) - first)):
        for k in range(actions.shape[1]):
            actions[first + j, k] = lane(action[k], j)


@compiled
def _from_outputs(table: Any, discrete: bool, outputs: Any, scratch: Any, actions: Any) -> None:
    for first in range(0, len(outputs), WIDTH):
        for j in range(min(WIDTH, len(outputs) - first)):
            for k in range(outputs.shape[1]):
                scratch[k, j] = outputs[first + j, k]
        to_action(table, discrete, rows(scratch))
        unload(rows(scratch), first, actions.reshape(len(actions), -1))


def _inside(bound: np.ndarray, inwards: float) -> np.ndarray:
    """The bound as float32, rounded so that it stays in the space."""
    rounded = bound.astype(np.float32)
    outside = (rounded - bound) * np.sign(inwards) < 0
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)
