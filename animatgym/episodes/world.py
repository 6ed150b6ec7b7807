"""What the loop needs of a batch of envs, and the errors that name an env."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.networks import has_nan
from animatgym.controllers.spaces import BadObservation, Spaces
from animatgym.controllers.spaces.parts import NUMERIC, at, named, parts
from animatgym.lanes import compiled


class EnvError(ValueError):
    """An env or a vector env has done something wrong."""


def name_of(env: gym.Env) -> str:
    spec = getattr(env.unwrapped, "spec", None)
    return spec.id if spec else type(env.unwrapped).__name__


def blamed(name: str, when: str, error: BaseException) -> EnvError:
    cause = str(error) if isinstance(error, BadObservation) else f"{type(error).__name__}: {error}"
    return EnvError(f"{name} failed {when}: {cause}")


class World(ABC):
    """Envs that each play one episode at a time. It adds up their rewards itself, since what is
    quickest for that differs between Python envs and a vector env."""

    #: The most episodes at once.
    size: int
    #: False if it runs one env, whose observations and actions have no first axis.
    batched = True
    #: How many episodes are still running.
    left: int
    #: By row, once all have ended.
    returns: Any
    successes: Any
    values: np.ndarray  # (rows, measures)

    def __init__(self, name: str, spaces: Spaces, longest: int, measures: Sequence[str]) -> None:
        self.name, self.spaces, self.longest, self.measures = name, spaces, longest, measures
        observed = parts(spaces.observation_space)
        self.numeric: list[tuple[Any, Any]] = [
            (path, part) for path, part in observed if isinstance(part, NUMERIC)
        ]
        #: Whether to look for NaN in the observations. Kernels look in what they read.
        self.watches = True

    @abstractmethod
    def reset(self, seeds: list[int], running: np.ndarray) -> Any:
        """Start an episode for each seed, and return the observations. `running` has a true for
        each, which `step` clears when it ends."""

    @abstractmethod
    def step(self, actions: Any) -> Any:
        """The next observations. Those of episodes that have ended mean nothing."""

    @abstractmethod
    def close(self) -> None: ...

    def refuse_nan(self, observations: Any, running: np.ndarray) -> None:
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
