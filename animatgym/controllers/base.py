"""The two things that every family of networks provides: an Encoding and a Controller."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from animatgym.controllers.spaces import Actions, Observations

Genome = Any


class HasSpaces(Protocol):
    """An environment, or anything else that has its two spaces."""

    @property
    def observation_space(self) -> gym.Space: ...

    @property
    def action_space(self) -> gym.Space: ...


class Trials(NamedTuple):
    """What happened when each of n genomes met each of m seeds."""

    returns: np.ndarray  # (n, m) float64
    successes: np.ndarray  # (n, m) bool: info["is_success"] at the last step
    nodes: np.ndarray  # (n,) the size of each controller
    measures: np.ndarray | None = None  # (n, m, k), if any were asked for


class Encoding(ABC):
    """How genomes are made, changed, and turned into controllers.

    A subclass passes its keyword options on to this constructor. They must be JSON data, so that
    `type(self)(env, **self.options)` gives the same encoding when a policy is loaded.
    """

    #: What the command line and stored policies call this encoding; by default, its class name.
    name: ClassVar[str]
    #: Every subclass that has been imported, by name.
    known: ClassVar[dict[str, type[Encoding]]] = {}

    #: A subclass that runs a population faster than one genome at a time defines the method
    #: `run_population(genomes, make_env, seeds) -> Trials`, and `evaluate` then calls that.
    run_population: (
        Callable[[Sequence[Genome], Callable[[], gym.Env], Sequence[int]], Trials] | None
    ) = None

    def __init_subclass__(cls) -> None:
        # Never the parent's name, or a stored policy would load as the parent.
        cls.name = vars(cls).get("name", cls.__name__)
        # cloudpickle makes an empty stand-in for a class that this process may have already.
        if cls.name not in Encoding.known or set(vars(cls)) - {"__module__", "__doc__", "name"}:
            Encoding.known[cls.name] = cls

    def __init__(self, env: HasSpaces, **options: Any) -> None:
        # A vector env's own spaces are batched.
        self.observation_space = getattr(env, "single_observation_space", env.observation_space)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self.observations = Observations(self.observation_space)
        self.actions = Actions(self.action_space)
        self.options = options

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome:
        """A new random genome."""

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """A mutated copy; `genome` stays as it is."""

    @abstractmethod
    def build(self, genome: Genome) -> Controller:
        """The controller that `genome` encodes. Raises ValueError if the genome is not valid."""

    def offspring(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> list[Genome]:
        """One child of each parent. A strength of 1 is `mutate`; an encoding that has smaller and
        larger mutations makes them for strengths below and above 1."""
        return [self.mutate(parent, rng) for parent in parents]

    def to_data(self, genome: Genome) -> Any:
        """The genome as JSON data."""
        return np.asarray(genome).tolist()

    def from_data(self, data: Any) -> Genome:
        """The inverse of `to_data`."""
        return np.asarray(data)

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"{type(self).__name__}({options})"


class Controller(ABC):
    """A policy with a memory: `reset` at the start of an episode, then `act` at each step."""

    #: The number of nodes or neurons, which a task's fitness may penalise.
    nodes: int = 0

    def __init__(self, encoding: Encoding, genome: Genome) -> None:
        self.encoding = encoding
        self.genome = genome
        #: The name of the task that it was evolved for.
        self.task: str | None = None
        #: JSON data that is saved with the policy, such as the command that made it.
        self.notes: dict[str, Any] = {}

    @abstractmethod
    def reset(self, mask: np.ndarray | None = None) -> None:
        """Forget everything, or in a batch only the episodes where `mask` is true."""

    @abstractmethod
    def act(self, observation: Any) -> Any:
        """The action for one observation, or the actions for a batch of them (the first axis).

        The first call after `reset()` fixes the size of the batch.
        """

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """Stable-Baselines3's interface. Pass the state that comes back to the next call: as for
        its recurrent policies, a state of None is an empty memory."""
        if state is None:
            state = copy.deepcopy(self)
            state.reset()
        elif episode_start is not None:
            state.reset(episode_start)
        return state.act(observation), state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as JSON, atomically. `animatgym.load` reads it."""
        from animatgym.controllers.store import save  # which imports this module

        save(self, path)
