"""What the loop needs of a batch of envs, and the errors that name an env."""

from __future__ import annotations

import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.networks import has_nan
from animatgym.controllers.spaces import BadObservation, Spaces
from animatgym.controllers.spaces.parts import NUMERIC, at, named, parts
from animatgym.envs.resets import Setting
from animatgym.lanes import compiled

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class EnvError(ValueError):
    """An env or a vector env has done something wrong."""


def name_of(env: gym.Env) -> str:
    spec = getattr(env.unwrapped, "spec", None)
    return spec.id if spec else type(env.unwrapped).__name__


def blamed(name: str, when: str, error: BaseException) -> EnvError:
    if isinstance(error, BadObservation):
        return EnvError(f"{name} failed {when}: {error}")
    cause = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    if theirs:
        cause += f" ({theirs[-1].filename}, line {theirs[-1].lineno})"
    elif "values to unpack" in cause:
        cause += ". Gymnasium's step returns five values, and its reset (observation, info)"
    return EnvError(f"{name} failed {when}: {cause}")


class World(ABC):
    """Envs that each play one episode at a time. It adds up their rewards itself, since what is
    quickest for that differs between Python envs and a vector env."""

    #: The most episodes at once.
    size: int
    #: False if it runs one env, whose observations and actions have no first axis.
    batched = True
    #: True if all the episodes of a batch must have the same reset options.
    one_setting = False
    #: How many episodes are still running.
    left: int
    #: By row, once all have ended.
    returns: Any
    successes: Any
    lengths: np.ndarray  # in steps
    values: np.ndarray  # (rows, measures)
    #: What the last step gave, for an observer of a world that has one episode at a time.
    reward: Any
    info: dict[str, Any]

    def __init__(self, name: str, spaces: Spaces, longest: int, measures: Sequence[str]) -> None:
        self.name, self.spaces, self.longest, self.measures = name, spaces, longest, measures
        observed = parts(spaces.observation_space)
        self.numeric: list[tuple[Any, Any]] = [
            (path, part) for path, part in observed if isinstance(part, NUMERIC)
        ]
        #: Whether to look for NaN in the observations. Kernels look in what they read.
        self.watches = True

    @abstractmethod
    def reset(self, seeds: list[int], running: np.ndarray, settings: Sequence[Setting]) -> Any:
        """Start an episode for each seed, and return the observations. `running` has a true for
        each, which `step` clears when it ends. `settings` has the reset options of each, or is
        empty."""

    @abstractmethod
    def step(self, actions: Any) -> Any:
        """The next observations. Those of episodes that have ended mean nothing."""

    @abstractmethod
    def close(self) -> None: ...

    def spoilt(self) -> bool:
        """Whether the episodes that have just ended may have changed each other. If so, `size` has
        become 1, for them to be played again."""
        return False

    def refuse_nan(self, observations: object, running: np.ndarray) -> None:
        """For a batch whose shapes have been checked."""
        for path, _ in self.numeric:
            values = at(observations, path)
            if values.dtype.kind != "f":
                continue
            suspect = values.itemsize < 4 or _any_nan(values.ravel())
            if suspect and np.isnan(values[running]).any():
                raise BadObservation(f"the {named('observation', path)} contains NaN")


@compiled
def _any_nan(values: np.ndarray) -> bool:
    return has_nan(values)


def as_success(value: Any) -> bool:
    """What an env gave as `info["is_success"]`."""
    if (
        type(value) is not bool
        and value is not None
        and not (np.size(value) == 1 and value in (0, 1))
    ):
        raise ValueError(f'info["is_success"] must be true or false, not {value!r}')
    return bool(value)
