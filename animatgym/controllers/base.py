"""An Encoding and a Controller, which every family of networks provides, and their defaults."""

from __future__ import annotations

import copy
import functools
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import data_equivalence
from numpy.typing import ArrayLike

from animatgym import checks, files
from animatgym.controllers.options import Configured
from animatgym.controllers.spaces import Actions, BadObservation, HasSpaces, Observations, spaces_of
from animatgym.controllers.spaces import data as space_data
from animatgym.controllers.spaces.parts import Unbatched, at, nested, parts, stacked
from animatgym.overrides import overrides

Genome = Any
Normalization = Mapping[str, ArrayLike]
T = TypeVar("T")
E = TypeVar("E", bound="Encoding")

#: The memory that one population may take.
POPULATION_BYTES = 2**28


class Trials(NamedTuple):
    """The results of running each of n genomes on each of m trial seeds."""

    returns: np.ndarray  # (n, m) float64
    successes: np.ndarray  # (n, m) bool: info["is_success"] at the last step
    nodes: np.ndarray  # (n,) the size of each controller
    measures: np.ndarray | None = None  # (n, m, k), if any were asked for
    steps: np.ndarray = np.zeros((0, 0), int)  # (n, m) how many env steps each trial took


class Encoding(Configured):
    """How genomes are made, changed, and turned into controllers.

    Its `options` are the keywords that a subclass passes on to this constructor, and every other
    argument of the subclass's own. They must be JSON data, since a policy is loaded from them.

    Args:
        env: anything with an `observation_space` and an `action_space`; only those are read.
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
        if inspect.isfunction(vars(cls).get("build")) and not built_in[1]:
            cls.build = _keeping_genome(vars(cls)["build"])  # type: ignore[method-assign]
        # A parent's `build_many` would skip a subclass's `build`.
        nearest = next(kind for kind in cls.__mro__ if {"build", "build_many"} & set(vars(kind)))
        if "build_many" not in vars(nearest):
            cls.build_many = Encoding.build_many  # type: ignore[method-assign]

    def __init__(self, env: HasSpaces, **options: object) -> None:
        self.observation_space, self.action_space = spaces_of(env)
        self.observations = Observations(self.observation_space)
        self.actions = Actions(self.action_space)
        self.options: dict[str, Any] = options

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome:
        """A new random genome, drawn from `rng` alone."""

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """A mutated copy of `genome`, which stays as it is. Draw from `rng` alone."""

    @abstractmethod
    def build(self, genome: Genome) -> Controller:
        """The controller that `genome` encodes. Raises ValueError if the genome is not valid."""

    def build_many(self, genomes: Sequence[Genome]) -> Controller:
        """One controller for all these genomes, in which row i of each batch is genome i's.

        This default runs a controller for each row in turn. Override it to compute all rows at
        once. A row's actions must depend on no other row, and equal those of `build`. A genome
        that runs several trials comes that many times in a row, as the same object.
        """
        return Separate(self, genomes)

    @property
    def batches(self) -> bool:
        """Whether `build_many` does more than run `build`'s controllers in turn."""
        plain = vars(self).get("_plain", self)
        return overrides(plain, Encoding, "build_many") and "build" not in vars(plain)

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        """How many of these genomes one population has the memory for."""
        return POPULATION_BYTES // max(getattr(genomes[0], "nbytes", 1), 1)

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Encoding:
        """This encoding, with controllers that get `(observation - mean) / std` for each element
        of the flat observation. Their files keep both. `animatgym.normalize` measures them."""
        plain = vars(self).get("_plain", self)
        twin = _with_statistics(self, mean, std)
        if not any(isinstance(part, Box) for _, part in parts(self.observation_space)):
            raise ValueError(f"{self.name} takes no Box in {self.observation_space} to normalise")
        vars(twin).update(
            _plain=plain,
            build=functools.partial(Normalizing.around, twin, plain.build),
            build_many=functools.partial(Normalizing.around, twin, plain.build_many),
        )
        return twin

    def offspring(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> list[Genome]:
        """One child of each parent.

        Args:
            parents: genomes, which stay as they are.
            rng: the source of all randomness.
            strengths: one for each parent. At 1, the child is what `mutate` gives. An encoding may
                make smaller and larger mutations below and above 1.
        """
        return [self.mutate(parent, rng) for parent in parents]

    def to_data(self, genome: Genome) -> Any:
        """The genome as JSON data."""
        return np.asarray(genome).tolist()

    def from_data(self, data: object) -> Genome:
        """The genome from the `data` that `to_data` gave."""
        return np.asarray(data)

    def summary_of_parts(self) -> list[float] | None:
        """Numbers that follow what the options only name, such as a user's variant of the GasNet.
        A policy file keeps them, and is refused if they have changed."""
        return None

    def is_plain(self, genome: object) -> bool:
        """Whether the genome is an array of numbers, which is stored in no way of its own."""
        numbers = isinstance(genome, np.ndarray) and genome.dtype.kind in "biuf"
        return numbers and not overrides(self, Encoding, "to_data", "from_data")

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"{type(self).__name__}({options})"


def _keeping_genome(build: Callable[..., Controller]) -> Callable[..., Controller]:
    """A subclass may change the genes before it builds. Loading will change them again, so a file
    must hold those that it was given."""

    @functools.wraps(build)
    def keeping(
        self: Encoding, genome: Genome, *arguments: object, **keywords: object
    ) -> Controller:
        policy = build(self, genome, *arguments, **keywords)
        if isinstance(policy, Controller) and getattr(policy, "genome", genome) is not genome:
            vars(policy)["_given"] = copy.deepcopy(genome)
        return policy

    return keeping


class ScalingEncoding(Encoding):
    """An Encoding whose controllers scale their inputs as `self.observations` says."""

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Encoding:
        return _with_statistics(self, mean, std)


def normalized_as(encoding: E, normalization: Normalization | None) -> E:
    """With the `observations.normalization` of another encoding, if that has one."""
    if normalization is None:
        return encoding
    if not (isinstance(normalization, Mapping) and {*normalization} == {"mean", "std"}):
        raise ValueError("normalization must be a dict with `mean` and `std`")
    return cast(E, encoding.normalized(**normalization))


def _with_statistics(encoding: Encoding, mean: ArrayLike, std: ArrayLike) -> Encoding:
    twin = copy.copy(encoding)
    vars(twin)["observations"] = Observations(encoding.observation_space, mean, std)
    return twin


class Controller(ABC):
    """A policy with a memory: `reset` at the start of an episode, then `act` at each step.

    Args:
        encoding: the encoding that built it.
        genome: what it was built from, and what `save` stores.
    """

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
        """A new population of `count` rows that each act exactly as this policy would, or None.

        `animatgym.score` then runs that many trials at once.
        """
        return None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """Stable-Baselines3's interface. It returns the action and the next state.

        Args:
            observation: one, or a batch.
            state: what the last call returned. None is an empty memory.
            episode_start: a bool for each row of a batch: whether to empty its memory first.
            deterministic: is ignored.
        """
        if state is None:
            state = copy.deepcopy(self)
            state.reset()
        elif episode_start is not None:
            state.reset(episode_start)
        return state.act(observation), state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to `path` as JSON, atomically. `animatgym.load` reads it."""
        files.write(path, "policy", self.to_data())

    def to_data(self) -> dict[str, Any]:
        """What `save` writes."""
        encoding = self.encoding
        genome: Genome = getattr(self, "_given", self.genome)
        return {
            "controller": encoding.name,
            "options": encoding.options,
            "summary": encoding.summary_of_parts(),
            "task": self.task,
            "notes": self.notes,
            "observation_space": space_data.to_data(encoding.observation_space),
            "action_space": space_data.to_data(encoding.action_space),
            "normalization": encoding.observations.normalization,
            "genome": encoding.to_data(genome),
            "dtype": genome.dtype.name if encoding.is_plain(genome) else None,
        }


class Population(Controller):
    """A base for what `build_many` gives. Its `genome` is the tuple of the genomes.

    Args:
        encoding: the encoding that built it.
        genomes: one for each row.
    """

    def __init__(self, encoding: Encoding, genomes: Sequence[Genome]) -> None:
        super().__init__(encoding, tuple(genomes))
        if not self.genome:
            raise ValueError("a population needs at least one genome")

    @functools.cached_property
    def running(self) -> np.ndarray:
        """A bool for each row. Evaluation clears those whose episodes have ended, whose actions
        are then ignored, so that `act` need not work them out. `reset` sets them again."""
        return np.ones(len(self.genome), bool)

    def rows(self, observations: Any) -> np.ndarray:
        """A batch of `observations` as one flat, unscaled row for each genome."""
        rows, batch = self.encoding.observations.rows(observations)
        if not batch or len(rows) != len(self.genome):
            got = len(rows) if batch else "a single one"
            raise BadObservation(
                f"this population takes {len(self.genome)} observations, not {got}"
            )
        return rows

    def chosen(self, mask: np.ndarray | None) -> np.ndarray:
        """The `mask` that `reset` was given, as a bool for each row."""
        return checks.mask(np.ones(len(self.genome)) if mask is None else mask, len(self.genome))

    def save(self, path: str | os.PathLike[str]) -> None:
        raise ValueError("a file holds one policy: save encoding.build(genome) for each genome")


class Separate(Population):
    """A controller for each row, each acting on its own observation."""

    def __init__(self, encoding: Encoding, genomes: Sequence[Genome]) -> None:
        super().__init__(encoding, genomes)
        self.controllers = [encoding.build(genome) for genome in self.genome]
        self.nodes = np.array([getattr(one, "nodes", 0) for one in self.controllers])
        self._actions: list[Any] = []
        self.reset()

    def reset(self, mask: np.ndarray | None = None) -> None:
        for i in np.flatnonzero(self.chosen(mask)).tolist():
            self.controllers[i].reset()
            self.running[i] = True

    def act(self, observation: Any) -> Any:
        space, count = self.encoding.observation_space, len(self.controllers)
        if len(at(observation, parts(space)[0][0])) != count:
            raise BadObservation(f"this population takes a batch of {count} observations")
        each = Unbatched(space, observation) if nested(space) else observation
        actions, controllers = self._actions, self.controllers
        if not actions:
            self._check_apart([each[i] for i in range(min(count, 16))])
            actions.extend(controllers[i].act(each[i]) for i in range(count))
        else:
            for i in np.flatnonzero(self.running).tolist():
                actions[i] = controllers[i].act(each[i])
        return stacked(self.encoding.action_space, actions)

    def _check_apart(self, observations: list[Any]) -> None:
        """It is common to load each genome into one shared network, which rows cannot do."""

        def actions(controller: Controller) -> list[Any]:
            controller.reset()
            taken = [stacked(self.encoding.action_space, [controller.act(o)]) for o in observations]
            controller.reset()
            return taken

        shared = len(set(map(id, self.controllers))) < len(self.controllers)
        if not shared and self.genome[0] is not self.genome[-1]:
            first = actions(self.controllers[0])
            again, once_more = (actions(self.encoding.build(self.genome[0])) for _ in range(2))
            repeats = data_equivalence(again, once_more, exact=True)
            shared = repeats and not data_equivalence(first, again, exact=True)
        if shared:
            raise ValueError(
                f"the controllers of {self.encoding.name} share one network, so they cannot run "
                "side by side: let `build` give each its own, or define `build_many`"
            )


class Normalizing(Controller):
    """Gives another controller each Box of the observation normalised."""

    def __init__(self, encoding: Encoding, inner: Controller) -> None:
        super().__init__(encoding, inner.genome)
        self.inner = inner
        self.nodes = inner.nodes

    @classmethod
    def around(cls, encoding: Encoding, build: Callable[[T], Controller], genes: T) -> Controller:
        return cls(encoding, build(genes))

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):  # while it is being copied
            raise AttributeError(name)
        return getattr(self.inner, name)

    def reset(self, mask: np.ndarray | None = None) -> None:
        return self.inner.reset() if mask is None else self.inner.reset(mask)

    def act(self, observation: Any) -> Any:
        return self.inner.act(self.encoding.observations.normalize_boxes(observation))
