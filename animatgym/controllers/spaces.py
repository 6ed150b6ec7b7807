"""Any supported observation as a row of numbers, and outputs in -1..1 as any supported action."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

#: Bounds beyond this are stand-ins for infinity, and scaled inputs are clipped to it.
HUGE = 1e6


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
        if isinstance(space, spaces.Box):
            values = np.asarray(observation)
            batch = values.shape != space.shape
            if batch and values.shape[1:] != space.shape:
                raise ValueError(
                    f"the observation has shape {values.shape}, but this controller takes "
                    f"{space.shape}, or a batch of those"
                )
        else:
            batch = _is_batch(space, observation)
            each = iterate(gym.vector.utils.batch_space(space), observation) if batch else None
            try:
                values = np.array([spaces.flatten(space, one) for one in each or [observation]])
            except (IndexError, KeyError, TypeError, ValueError) as error:
                raise ValueError(f"the observation {observation!r} is not in {space}") from error
            if values.shape[1:] != (self.size,):
                raise ValueError(f"the observation {observation!r} is not in {space}")
        dtype = np.uint8 if values.dtype == np.uint8 else np.float32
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
        elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            low = np.where(low > -HUGE, low, np.where(high < HUGE, high - 2, -1))
            high = np.where(high < HUGE, high, low + 2)
        else:
            raise ValueError(
                f"the action space {space} is not supported: use a Box of floats or Discrete, "
                "for instance through gymnasium.wrappers.TransformAction"
            )
        self.size = len(low)
        self.middle = ((high + low) / 2).astype(np.float32)
        self.half = ((high - low) / 2).astype(np.float32)
        self.low, self.high = _inside(low, np.inf), _inside(high, -np.inf)

    def from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """The n actions for an (n, size) array of outputs."""
        space = self.space
        if isinstance(space, spaces.Discrete):
            return space.start + outputs.argmax(axis=1)
        actions = np.clip(self.middle + self.half * outputs.astype(np.float32), self.low, self.high)
        return actions.astype(space.dtype).reshape(len(outputs), *(space.shape or ()))


def _inside(bound: np.ndarray, inwards: float) -> np.ndarray:
    """The bound as float32, rounded so that it stays in the space."""
    rounded = bound.astype(np.float32)
    outside = (rounded - bound) * np.sign(inwards) < 0
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)
