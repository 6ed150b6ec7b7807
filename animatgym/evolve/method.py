"""What every evolution method is: something to iterate over, a record per generation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

from animatgym.controllers.base import Genome


class Generation(NamedTuple):
    """The record of one generation. Generation 0 is the first population."""

    generation: int
    evaluations: int  # so far, validation included; one evaluation is the task's `trials` trials
    best_fitness: float  # in this generation
    mean_fitness: float
    best: Genome  # what the method would hand over if it stopped now; it is never changed later
    solved: bool  # `best` has passed the verdict, on trials that selection never saw
    details: dict[str, float]  # further columns for a log, the same ones in every generation
    steps: int | None = None  # env steps so far. A `Search` fills this in


class Method(ABC):
    """An endless iterator of generations. Progress, logs and stopping belong to the caller."""

    #: What the command line and checkpoints call this method; by default, its class name.
    name: ClassVar[str]
    #: Every subclass that has been imported, and every function that was named as one, by name.
    known: ClassVar[dict[str, MethodMaker]] = {}

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        Method.known[cls.name] = cls

    def __iter__(self) -> Iterator[Generation]:
        return self

    @abstractmethod
    def __next__(self) -> Generation: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that `restore` needs, as JSON data. Call it between generations."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Continue exactly as the method that gave this `state` would. Raises a ValueError if
        that one was for another experiment."""


#: A Method class; or a function of the task, the encoding and a `seed` that returns a Method, or
#: that yields its best genome after each generation.
MethodMaker = Callable[..., Method | Iterator[Genome]]
