"""Outputs in -1..1 as any action of a fixed size."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from animatgym.controllers.spaces.parts import HUGE, NUMERIC, joined, named, parts
from animatgym.lanes import (
    WIDTH,
    Records,
    Rows,
    aligned,
    cast,
    clip,
    compiled,
    fma,
    kernel,
    rows,
    where,
)

#: How one number of the flat action follows from the outputs, of which it reads those from `first`.
VALUE = np.dtype(
    [
        ("first", "u4"),
        ("choices", "u4"),  # an output for each, of which the first largest wins; or 0
        ("middle", "f4"),  # of one output's span; or the first choice
        ("half", "f4"),
        ("low", "f4"),  # the span's ends as float32, rounded inwards
        ("high", "f4"),
        ("wholes", "f8"),  # how many whole numbers share the span equally; or 0
        ("least", "f8"),  # the exact ends
        ("most", "f8"),
    ],
    align=True,
)
_EXACT = 2.0**52  # float64 holds every whole number up to this


class Actions:
    """An action space, driven by `size` outputs in -1..1.

    A Box of floats takes `middle + half * output`, where an unbounded side lies 2 from the other
    one, or at 1 if both are. In a Box of integers or a MultiBinary, each value has an equal share
    of an output's range. A Discrete space, and each element of a MultiDiscrete, has an output for
    each choice, and takes the first largest. The parts of a Dict or a Tuple follow each other.

    Args:
        space: the action space of one env.
    """

    def __init__(self, space: gym.Space) -> None:
        self.space = space
        self._parts = [part for _, part in parts(space)]
        tables = [_values(path, part) for path, part in parts(space)]
        if not sum(map(len, tables)):
            raise ValueError(f"the action space {space} has nothing to choose")
        #: A `VALUE` for each number of the flat action.
        self.table = np.concatenate(tables).astype(VALUE)
        outputs = np.maximum(self.table["choices"], 1)
        self.table["first"] = np.cumsum(outputs) - outputs
        self.table.flags.writeable = False
        self.size = int(outputs.sum())
        #: For each output, whether it stands for a choice.
        self.votes = np.repeat(self.table["choices"] > 0, outputs)
        # Kernels write most actions in their own dtype and shape. The rest go through float64.
        self._direct = isinstance(space, NUMERIC) and space.dtype != np.float16

    def __reduce__(self) -> tuple[Any, ...]:
        return Actions, (self.space,)

    def blank(self, count: int) -> np.ndarray:
        """Room for `unload` to write so many actions. Until then it holds the lowest."""
        lowest = np.tile(self.table["least"], (count, 1))
        if not self._direct:
            return lowest
        return lowest.astype(self.space.dtype).reshape(count, *(self.space.shape or ()))

    def batch(self, values: np.ndarray) -> Any:
        """What `unload` wrote, as a new batch in the form that a vector env takes."""
        if self._direct:
            return values.copy()
        return joined(self.space, iter(self._columns(values)))

    def first(self, values: np.ndarray) -> Any:
        """The first action that `unload` wrote."""
        if self._direct:
            return values.copy()[0]
        return joined(self.space, (column[0] for column in self._columns(values)))

    def _columns(self, values: np.ndarray) -> list[np.ndarray]:
        columns = []
        first = 0
        for part in self._parts:
            last = first + math.prod(part.shape)
            columns.append(values[:, first:last].astype(part.dtype).reshape(-1, *part.shape))
            first = last
        return columns

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """What `batch` and `first` take, for an (n, size) array of outputs."""
        outputs = np.ascontiguousarray(outputs, np.float32).reshape(-1, self.size)
        values = self.blank(len(outputs))
        _from_outputs(self.table, outputs, aligned(self.size), values)
        return values

    def from_outputs(self, outputs: np.ndarray) -> Any:
        """The batch of n actions for an (n, size) array of outputs."""
        return self.batch(self.values(outputs))


def _values(path: tuple[Any, ...], part: gym.Space) -> np.ndarray:
    if not isinstance(part, NUMERIC):
        raise ValueError(
            f"the {named('action', path)} has no fixed size, as its space is "
            f"{type(part).__name__}: wrap the env in gymnasium.wrappers.TransformAction"
        )
    table = np.zeros(math.prod(part.shape or ()), VALUE)
    if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
        choices = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec)
        table["choices"] = choices
        table["middle"] = np.ravel(part.start)
        table["least"] = np.ravel(part.start)
        table["most"] = table["least"] + (choices - 1)
        return table
    box = part if isinstance(part, spaces.Box) else spaces.Box(0, 1, part.shape, np.int8)
    whole = not np.issubdtype(box.dtype, np.floating)
    # Gymnasium stores a missing bound on whole numbers as the limit of their dtype.
    huge = min(_EXACT, np.iinfo(box.dtype).max) if whole and box.dtype.itemsize > 2 else _EXACT
    low, high = _span(box, huge if whole else HUGE)
    table["least"] = low
    table["most"] = high
    if whole:  # the output stays as it is, until `unload` has float64 for it
        table["wholes"] = high - low + 1
        low = -np.ones_like(low)
        high = np.ones_like(high)
    table["middle"] = (high + low) / 2
    table["half"] = (high - low) / 2
    table["low"] = _inside(low, np.inf)
    table["high"] = _inside(high, -np.inf)
    return table


def _span(box: spaces.Box, huge: float) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, with stand-ins for those that are missing."""
    low = box.low.ravel().astype(float)
    high = box.high.ravel().astype(float)
    below = low > -huge
    above = high < huge
    least = np.where(below, low, np.where(above, high - 2, -1))
    most = np.where(above, high, least + 2)
    return np.clip(least, low, high), np.clip(most, low, high)


def _inside(bound: np.ndarray, inwards: float) -> np.ndarray:
    """The bound as float32, rounded so that it stays in the space."""
    rounded = bound.astype(np.float32)
    outside = (rounded - bound) * np.sign(inwards) < 0
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)


@kernel
def to_action(table: Records, outputs: Rows) -> None:
    """Turn a controller's outputs into the numbers of the action, in place."""
    for k in range(len(table)):
        value = table[k]
        own = outputs + value.first
        if value.choices:
            largest = own[0]
            choice = cast(value.middle, np.float32)
            for c in range(1, value.choices):
                choice = where(own[c] > largest, c + value.middle, choice)
                largest = where(own[c] > largest, own[c], largest)
            outputs[k] = choice
        else:
            outputs[k] = clip(fma(own[0], value.half, value.middle), value.low, value.high)


@kernel
def unload(table: Records, action: np.ndarray, values: np.ndarray) -> None:
    """Copy the lanes that `to_action` left in `action` into the rows of a 2-D array."""
    for k in range(len(table)):
        wholes = table[k].wholes
        least = table[k].least
        most = table[k].most
        for j in range(len(values)):
            number = np.float64(action[k, j])
            if wholes:
                number = least + np.ceil((number + 1) / 2 * wholes) - 1
            values[j, k] = min(max(number, least), most)


@compiled
def _from_outputs(
    table: Records, outputs: np.ndarray, scratch: np.ndarray, values: np.ndarray
) -> None:
    flat = values.reshape(len(values), len(table))
    for first in range(0, len(outputs), WIDTH):
        for j in range(min(WIDTH, len(outputs) - first)):
            for k in range(outputs.shape[1]):
                scratch[k, j] = outputs[first + j, k]
        to_action(table, rows(scratch))
        unload(table, scratch, flat[first : first + WIDTH])
