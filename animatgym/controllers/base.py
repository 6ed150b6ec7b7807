"""The two things that every family of networks provides: an Encoding and a Controller."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym.controllers.spaces import Actions, HasSpaces, Observations, spaces_of
from animatgym.overrides import overrides

Genome = Any

#: The memory that one population may take.
POPULATION_BYTES = 2**28


class Fixed:
    """An attribute that is set once, because a change could not reach all that follows from it."""

    def __init__(self, remedy: str) -> None:
        self.remedy = remedy

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: Any, value: Any) -> None:  # with no __get__, reading costs nothing
        if vars(instance).setdefault(self.name, value) is not value:
            raise AttributeError(f"{self.name} cannot be changed: {self.remedy}")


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

    #: Roughly what a population's `act` costs however few rows it has. The more that is, the more
    #: copies of a Python env are worth making for it.
    act_seconds: float = 3e-5

    def __init_subclass__(cls) -> None:
        # Never the parent's name, or a stored policy would load as the parent.
        cls.name = vars(cls).get("name", cls.__name__)
        # cloudpickle makes an empty stand-in for a class that this process may have already.
        if cls.name not in Encoding.known or set(vars(cls)) - {"__module__", "__doc__", "name"}:
            Encoding.known[cls.name] = cls
        # A parent's `build_many` would skip a subclass's `build`.
        nearest = next(kind for kind in cls.__mro__ if {"build", "build_many"} & set(vars(kind)))
        if "build_many" not in vars(nearest):
            cls.build_many = Encoding.build_many  # type: ignore[method-assign]

    def __init__(self, env: HasSpaces, **options: Any) -> None:
        self.observation_space, self.action_space = spaces_of(env)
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

    def build_many(self, genomes: Sequence[Genome]) -> Controller:
        """One controller for all these genomes, in which row i of each batch is genome i's.

        This default runs a controller for each row in turn. Override it to compute all rows at
        once. A row's actions must depend on no other row, and equal those of `build`. A genome
        that meets several trials comes that many times in a row, as the same object.
        """
        from animatgym.controllers.populations import Separate  # which imports this module

        return Separate(self, genomes)

    @property
    def batches(self) -> bool:
        """Whether `build_many` does more than run `build`'s controllers in turn."""
        return overrides(self, Encoding, "build_many") and "build" not in vars(self)

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        """How many of these genomes one population has the memory for."""
        return POPULATION_BYTES // max(getattr(genomes[0], "nbytes", 1), 1)

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Encoding:
        """This encoding, with controllers that get `(observation - mean) / std` for each element
        of the flat observation. Their files keep both. `animatgym.normalize` measures them."""
        from animatgym.controllers.normalized import Normalized  # which imports this module

        return Normalized(self, mean, std)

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


class ScalingEncoding(Encoding):
    """An Encoding whose controllers scale their inputs as `self.observations` says."""

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Encoding:
        twin = copy.copy(self)
        vars(twin)["observations"] = Observations(self.observation_space, mean, std)
        return twin


class Controller(ABC):
    """A policy with a memory: `reset` at the start of an episode, then `act` at each step."""

    #: The number of nodes or neurons, which a task's fitness may penalise.
    #: In a population, an array with that of each row.
    nodes: Any = 0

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

    def replicated(self, count: int) -> Controller | None:
        """A new population whose rows each act exactly as this policy would, if it can give one.
        `animatgym.score` then runs that many trials at once."""
        return None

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
