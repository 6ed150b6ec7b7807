"""An Encoding, which every family of networks provides, and its defaults."""

from __future__ import annotations

import copy
import functools
import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, NoReturn, TypeVar, cast

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from animatgym.controllers.lesions import Lesions
from animatgym.controllers.options import Configured
from animatgym.controllers.policy import Controller as Controller
from animatgym.controllers.policy import Genome as Genome
from animatgym.controllers.policy import Population as Population
from animatgym.controllers.policy import fresh
from animatgym.controllers.spaces import Actions, HasSpaces, Observations, spaces_of
from animatgym.controllers.spaces.parts import parts
from animatgym.controllers.wrappers import Lesioned, Normalizing, Separate
from animatgym.overrides import overrides

Normalization = Mapping[str, ArrayLike]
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
    ends: np.ndarray | None = None  # (n, m) records of the task's measures, for its fitness

    def of_trials(self, chosen: np.ndarray) -> Trials:
        """With only the `chosen` trials of each genome, in that order."""
        fields = self._asdict().items()
        by_trial = {k: x for k, x in fields if k != "nodes" and x is not None}
        return self._replace(**{k: x.take(chosen, axis=1) for k, x in by_trial.items()})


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

    def with_lesions(self, policy: Controller, lesions: Lesions) -> Controller:
        """What `Controller.clamped` returns: by default a copy of the policy, which has applied all
        but the sensors, inside a controller that holds those.

        Args:
            policy: a new intact policy of this encoding, which the result may keep.
            lesions: all of them, checked.
        """
        inner = fresh(policy)
        if own := lesions._replace(sensors={}):
            inner.apply_lesions(own)
        twin = carrying(policy, lesions)
        vars(twin).update(
            build=functools.partial(_lesioned_again, policy, lesions),
            build_many=functools.partial(Separate, twin),
        )
        return Lesioned(twin, inner)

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

    def from_vector(self, vector: np.ndarray) -> Genome:
        """The genome that a `vector` of `size` numbers in -1..1 stands for; by default, itself.

        An encoding that has a `size` takes such vectors, and so can be evolved by CMA-ES.
        """
        return vector.copy()

    def to_vector(self, genome: Genome) -> np.ndarray:
        """A vector that `from_vector` turns into this `genome`."""
        return np.asarray(genome, float)

    def first_vector(self, rng: np.random.Generator) -> np.ndarray:
        """Where CMA-ES begins; by default, at a random genome from `rng`."""
        return self.to_vector(self.sample(rng))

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


#: Node 3 of another genome is another node, so lesions cannot pass to it.
ONE_GENOME = (
    "the encoding of a lesioned or clamped policy builds only that policy: for other genomes, and "
    "to evolve, use policy.intact().encoding"
)


def carrying(policy: Controller, lesions: Lesions) -> Any:
    """The encoding for a lesioned copy of an intact policy. `lesions_of` and `save` read it."""
    twin = copy.copy(policy.encoding)
    vars(twin).update(_intact_policy=policy, _lesions_held=lesions)
    vars(twin).update(dict.fromkeys(("sample", "mutate", "offspring", "normalized"), _refuse))
    return twin


def _refuse(*arguments: object, **keywords: object) -> NoReturn:
    raise ValueError(ONE_GENOME)


def _lesioned_again(policy: Controller, lesions: Lesions, genome: Genome) -> Controller:
    to_data = policy.encoding.to_data
    own = policy.genome, getattr(policy, "_given", policy.genome)
    if not any(genome is one or to_data(genome) == to_data(one) for one in own):
        _refuse()
    return policy.clamped(**lesions._asdict())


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
