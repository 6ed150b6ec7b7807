"""Any observation of a fixed size as a row of numbers."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from animatgym.controllers.spaces.parts import HUGE, Path, at, joined, named, parts
from animatgym.lanes import Lanes, clip, compiled, fma, kernel

#: A controller gets `scale * element + offset`.
SCALING = np.dtype([("scale", "f4"), ("offset", "f4")])
_BYTE, _FLOAT = np.dtype(np.uint8), np.dtype(np.float32)


class BadObservation(ValueError):
    """An observation that is not in its space, or that holds NaN."""


class Observations:
    """An observation space, flattened, and how its elements are scaled.

    An element that the space bounds is scaled into -1..1, with zero and the sign kept, and an
    unbounded one is passed on. With `mean` and `std`, element i becomes
    `(x - mean[i]) / std[i]`; where `std[i]` is 0, it is only shifted and then scaled as before.
    An element in `held` counts as that value, whatever is observed.
    """

    def __init__(
        self,
        space: gym.Space,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        held: Mapping[int, float] | None = None,
    ) -> None:
        self.space = space
        self._parts = parts(space)
        for path, part in self._parts:
            _check_flattens(path, part)
        flat = spaces.flatten_space(space)
        assert isinstance(flat, spaces.Box)
        self.size = int(flat.low.size)
        self._box_shape = space.shape if isinstance(space, spaces.Box) else None
        self._widths = [spaces.flatdim(part) for _, part in self._parts]
        self._ranges = [_choices(part) for _, part in self._parts]
        reach = np.maximum(np.abs(flat.low.astype(float)), np.abs(flat.high.astype(float)))
        scale = 1 / np.where((reach > 0) & (reach < HUGE), reach, 1)
        offset = np.full(self.size, -0.0)  # the one number whose addition changes no bit
        #: Which elements a controller can get as negative numbers.
        self.signed = flat.low < 0
        #: None, or the lists `mean` and `std`.
        self.normalization: dict[str, list[float]] | None = None
        if mean is not None or std is not None:
            mean, std = self._statistic("mean", mean), self._statistic("std", std)
            if ((std != 0) & (std < 1e-12)).any():
                raise ValueError("std must be 0, or at least 1e-12")
            scale = np.divide(1, std, out=scale, where=std > 0)
            offset = -mean * scale.astype(np.float32)
            self.signed = np.ones(self.size, bool)
            self.normalization = {"mean": mean.tolist(), "std": std.tolist()}
        self.scaling = np.zeros(self.size, SCALING)
        self.scaling["scale"], self.scaling["offset"] = scale, offset
        self.held = dict(held or {})
        for element, value in self.held.items():
            factor, shift = self.scaling[element].item()
            self.scaling[element] = 0, float(np.float32(value)) * factor + shift
        self.scaling.flags.writeable = False

    def _statistic(self, name: str, value: ArrayLike | None) -> np.ndarray:
        values = np.array(value).ravel()
        if values.dtype.kind not in "iuf" or len(values) != self.size:
            raise ValueError(f"{name} must have a number for each of the {self.size} elements")
        if not (np.abs(values) < 1e20).all():
            raise ValueError(f"{name} must be finite, and below 1e20")
        return values.astype(float)

    def as_parameter(self) -> dict[str, Any]:
        """The entry of a policy's `parameters` that keeps its normalisation, if it has one."""
        return {"normalization": copy.deepcopy(self.normalization)} if self.normalization else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Observations, (self.space, *self._statistics(), self.held)

    def _statistics(self) -> list[Any]:
        return [*self.normalization.values()] if self.normalization else [None, None]

    def holding(self, held: Mapping[int, float]) -> Observations:
        """The same, but that these elements count as these values."""
        mean, std = self._statistics()
        return Observations(self.space, mean, std, held)

    @property
    def scale(self) -> np.ndarray:
        """The factor on each element."""
        return self.scaling["scale"]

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
        if (shape := self._box_shape) is None:
            try:
                return self._flattened(observation)
            except (IndexError, KeyError, TypeError, ValueError) as error:
                raise BadObservation(
                    f"the observation {observation!r:.200} is not in {self.space}"
                ) from error
        values = np.asarray(observation)
        batch = values.shape != shape
        if batch and values.shape[1:] != shape:
            raise BadObservation(
                f"the observation has shape {values.shape}, but this controller takes "
                f"{shape}, or a batch of those"
            )
        dtype = _BYTE if values.dtype == _BYTE else _FLOAT
        return np.ascontiguousarray(values, dtype).reshape(-1, self.size), batch

    def _boxes(self) -> list[tuple[Path, spaces.Box, slice]]:
        """Each Box, with its place in the flat observation."""
        ends = itertools.accumulate(self._widths)
        return [
            (path, part, slice(end - width, end))
            for (path, part), width, end in zip(self._parts, self._widths, ends, strict=True)
            if isinstance(part, spaces.Box)
        ]

    def box_elements(self) -> list[int]:
        """The elements of the flat observation that are in a Box."""
        return [k for _, _, place in self._boxes() for k in range(place.start, place.stop)]

    def normalize_boxes(self, observation: Any) -> Any:
        """One observation or a batch in its own form, with each Box scaled. A choice stays one."""
        values = {path: at(observation, path) for path, _ in self._parts}
        for path, part, place in self._boxes():
            scaling = self.scaling[place].reshape(part.shape)
            values[path] = values[path] * scaling["scale"] + scaling["offset"]
        return joined(self.space, iter(values.values()))

    def holder(self, held: Mapping[int, float]) -> Callable[[Any], Any]:
        """A function that copies an observation or a batch, with these elements of Boxes set."""
        if outside := set(held) - set(self.box_elements()):
            raise ValueError(f"sensor {min(outside)} is part of a choice, which cannot be held")
        flat = np.full(self.size, np.nan)
        flat[list(held)] = list(held.values())
        boxes = {}
        for path, part, place in self._boxes():
            chosen = ~np.isnan(flat[place])
            wanted = np.where(chosen, flat[place], 0)
            values = wanted.astype(part.dtype)
            if values.dtype.kind != "f" and (values != wanted).any():
                bad = wanted[values != wanted][0]
                raise ValueError(f"a sensor of the type {part.dtype} cannot read {bad:g}")
            if chosen.any():
                boxes[path] = chosen.reshape(part.shape), values.reshape(part.shape)
        return functools.partial(self._with_held, boxes)

    def _with_held(self, boxes: Mapping[Path, tuple[np.ndarray, ...]], observation: Any) -> Any:
        values = {path: at(observation, path) for path, _ in self._parts}
        for path, (chosen, held) in boxes.items():
            values[path] = np.where(chosen, held, values[path])
        return joined(self.space, iter(values.values()))

    def _flattened(self, observation: Any) -> tuple[np.ndarray, bool]:
        """What `spaces.flatten` gives, but for a whole batch at once, and checked."""
        values = [at(observation, path) for path, _ in self._parts]
        batch = _is_batch(self._parts[0][1], values[0])
        count = len(values[0]) if batch else 1
        flat, first = np.zeros((count, self.size), _FLOAT), 0
        columns = zip(self._parts, self._widths, self._ranges, values, strict=True)
        for (_, part), width, ranges, value in columns:
            if ranges is not None:
                chosen = np.asarray(value).astype(np.int64, "C", "same_kind")
                if not _one_hot(chosen.reshape(count, len(ranges)), ranges, flat, first):
                    raise ValueError("there is no such choice")
            elif part.shape is not None:
                flat[:, first : first + width] = np.asarray(value, part.dtype).reshape(count, width)
            else:
                each = value if batch else [value]
                flat[:, first : first + width] = np.array([spaces.flatten(part, x) for x in each])
            first += width
        return flat, batch


def _check_flattens(path: tuple[Any, ...], part: gym.Space) -> None:
    try:
        if part.is_np_flattenable:
            return
    except (AttributeError, NotImplementedError):  # a space of the env's own making
        pass
    remedy = "FilterObservation to drop it" if path else "TransformObservation to give a Box"
    raise ValueError(
        f"the {named('observation', path)} has no fixed size, as its space is "
        f"{type(part).__name__}: wrap the env in gymnasium.wrappers.{remedy}"
    )


def _choices(part: gym.Space) -> np.ndarray | None:
    """For each discrete element, its first choice and the number of its choices."""
    if isinstance(part, spaces.Discrete):
        return np.array([[part.start, part.n]], np.int64)
    if isinstance(part, spaces.MultiDiscrete):
        return np.column_stack([part.start.ravel(), part.nvec.ravel()]).astype(np.int64)
    return None


def _is_batch(part: gym.Space, value: Any) -> bool:
    if isinstance(part, spaces.Text):
        return not isinstance(value, str)
    if isinstance(part, spaces.OneOf):
        return isinstance(value[0], tuple)
    return part.shape is not None and np.ndim(value) == len(part.shape) + 1


@compiled
def _one_hot(chosen: np.ndarray, ranges: np.ndarray, flat: np.ndarray, first: int) -> bool:
    for k in range(len(ranges)):
        start, choices = ranges[k]
        for i in range(len(chosen)):
            if not 0 <= chosen[i, k] - start < choices:
                return False
            flat[i, first + chosen[i, k] - start] = 1
        first += choices
    return True


@kernel
def scaled(observation: Lanes, scaling: Any) -> Lanes:
    """An element of an observation as a controller gets it."""
    return clip(fma(observation, scaling.scale, scaling.offset), -HUGE, HUGE)
