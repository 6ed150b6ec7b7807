"""Spaces and their values, taken apart at each Dict and Tuple and put together again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

#: Bounds beyond this are stand-ins for infinity, and scaled inputs are clipped to it.
HUGE = 1e6
#: The spaces whose values are arrays or numbers.
NUMERIC = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary

#: The keys and indices that lead to a part.
Path = tuple[Any, ...]


class HasSpaces(Protocol):
    """An environment, or anything else that has its two spaces."""

    @property
    def observation_space(self) -> gym.Space: ...

    @property
    def action_space(self) -> gym.Space: ...


class Spaces(NamedTuple):
    """All that an Encoding needs of an environment."""

    observation_space: gym.Space
    action_space: gym.Space


def spaces_of(env: HasSpaces) -> Spaces:
    """The spaces of an env, or of one copy in a vector env."""
    return Spaces(
        getattr(env, "single_observation_space", env.observation_space),
        getattr(env, "single_action_space", env.action_space),
    )


def parts(space: gym.Space, path: Path = ()) -> list[tuple[Path, Any]]:
    """The spaces inside that are neither Dict nor Tuple, in the order of `spaces.flatten`."""
    if isinstance(space, spaces.Dict):
        return [part for key, inner in space.items() for part in parts(inner, (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [part for i, inner in enumerate(space) for part in parts(inner, (*path, i))]
    return [(path, space)]


def at(value: Any, path: Path) -> Any:
    """One part of a value, or of a batch of values."""
    for key in path:
        value = value[key]
    return value


def named(what: str, path: Path) -> str:
    """Such as observation['mission']."""
    return what + "".join(f"[{key!r}]" for key in path)


def joined(space: gym.Space, values: Iterator[Any]) -> Any:
    """The value, or the batch, that has these parts."""
    if isinstance(space, spaces.Dict):
        return {key: joined(inner, values) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(joined(inner, values) for inner in space)
    return next(values)


class Unbatched:
    """A batch of values, in which `[i]` is the whole of value i."""

    def __init__(self, space: gym.Space, batch: object) -> None:
        self._space = space
        self._columns = [at(batch, path) for path, _ in parts(space)]

    def __getitem__(self, i: int) -> Any:
        return joined(self._space, (column[i] for column in self._columns))


def nested(space: gym.Space) -> bool:
    """Whether a batch needs `Unbatched` to give its values."""
    return isinstance(space, spaces.Dict | spaces.Tuple)


def stacked(space: gym.Space, values: Sequence[object]) -> Any:
    """Actions or observations as a batch."""
    if nested(space):
        empty: Any = create_empty_array(space, len(values))
        return concatenate(space, values, empty)
    return np.array(values)


def same_box(a: spaces.Space, b: spaces.Space) -> bool:
    """Whether they are one space, or Boxes that agree in every bit. `==` takes 20 times as long."""
    if a is b:
        return True
    if not (type(a) is spaces.Box and type(b) is spaces.Box):
        return False
    alike = a.shape == b.shape and a.dtype == b.dtype
    return alike and a.low.tobytes() == b.low.tobytes() and a.high.tobytes() == b.high.tobytes()
