"""The two things that every family of networks provides: an Encoding and a Controller."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym.controllers.options import Completing
from animatgym.controllers.spaces import Actions, HasSpaces, Observations, spaces_of
from animatgym.fixed import Frozen
from animatgym.overrides import overrides

Genome = Any

#: The memory that one population may take.
POPULATION_BYTES = 2**28
_FIXED = "options", "observation_space", "action_space", "observations", "actions"


class Trials(NamedTuple):
    """What happened when each of n genomes met each of m seeds."""

    returns: np.ndarray  # (n, m) float64
    successes: np.ndarray  # (n, m) bool: info["is_success"] at the last step
    nodes: np.ndarray  # (n,) the size of each controller
    measures: np.ndarray | None = None  # (n, m, k), if any were asked for


class Encoding(metaclass=Completing):
    """How genomes are made, changed, and turned into controllers.

    Its `options` are the keywords that a subclass passes on to this constructor, and every other
    argument of the subclass's own. They must be JSON data, since a policy is loaded from them.
    """

    #: What the command line and stored policies call this encoding; by default, its class name.
    name: ClassVar[str]
    #: Every subclass that has been imported, by name.
    known: ClassVar[dict[str, type[Encoding]]] = {}

    #: The attributes that a subclass works out from its options, which cannot be assigned later.
    fixed: ClassVar[tuple[str, ...]] = ()
    #: Roughly what a population's `act` costs however few rows it has. The more that is, the more
    #: copies of a Python env are worth making for it.
    act_seconds: float = 3e-5

    def __init_subclass__(cls) -> None:
        # Never the parent's name, or a stored policy would load as the parent.
        cls.name = vars(cls).get("name", cls.__name__)
        taken = Encoding.known.get(cls.name)
        built_in = [kind.__module__.startswith("animatgym.") for kind in (taken or cls, cls)]
        if taken and built_in == [True, False] and cls.name != cls.__name__:
            raise ValueError(
                f"{cls.__name__} cannot have the name {cls.name!r}, under which files load "
                f"{taken.__name__}: leave it out, as a subclass inherits a task's defaults"
            )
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

    def __setattr__(self, name: str, value: Any) -> None:
        """Once it is made, an assignment takes effect and is saved with policies, or raises."""
        options = vars(self).get("options")
        if isinstance(options, Frozen) and "_added" in vars(self):
            compiled = getattr(vars(self).get("params"), "dtype", np.dtype([])).names or ()
            idle = name in options and (name in compiled or name not in vars(self))
            if idle or name in self.fixed or (name in _FIXED and name in vars(self)):
                raise AttributeError(
                    f"the {name} of a {type(self).__name__} is fixed: make a new encoding with the "
                    "options that you want"
                )
            if name in options:
                vars(self)["options"] = Frozen({**options, name: value})
        super().__setattr__(name, value)

    def _finish(self) -> None:
        """Called when the last subclass's constructor has returned."""

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options in a file, as this class takes them now. Override it after changing them."""
        return dict(options)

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
