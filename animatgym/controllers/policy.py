"""A Controller, which every family of networks provides, and a Population of them."""

from __future__ import annotations

import copy
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from animatgym import checks, files
from animatgym.controllers.lesions import Lesions, at_zero, checked, lesions_of, merged
from animatgym.controllers.lesions import to_data as lesion_data
from animatgym.controllers.spaces import BadObservation
from animatgym.controllers.spaces import data as space_data

Genome = Any
#: An `Encoding`. Its module imports this one, since it builds controllers.
AnyEncoding = Any
C = TypeVar("C", bound="Controller")


class Controller(ABC):
    """A policy with a memory: `reset` at the start of an episode, then `act` at each step.

    Args:
        encoding: the encoding that built it.
        genome: what it was built from, and what `save` stores.
    """

    #: The number of nodes or neurons, which a task's fitness may penalise.
    #: In a population, an array with that of each row.
    nodes: Any = 0

    def __init__(self, encoding: AnyEncoding, genome: Genome) -> None:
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

    def named_values(self) -> dict[str, np.ndarray]:
        """The present values of its nodes and gases, by names such as "output_3". Each is one
        number, or (episodes,) in a batch. `animatgym.record` makes a column of each."""
        return {}

    def get_state(self) -> dict[str, Any]:
        """A copy of all that it remembers, by name, for `set_state`."""
        raise ValueError(f"a {type(self).__name__} gives no state: it has no `get_state`")

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Change what it remembers. `reset`, and so every rollout, forgets this too.

        Args:
            state: what `get_state` gave, or only some of its names. In a batch, a value is one
                number for all episodes, or a number for each.
        """
        raise ValueError(f"a {type(self).__name__} takes no state: it has no `set_state`")

    def lesionable(self) -> dict[str, list[Any]]:
        """What `lesioned` and `clamped` can name under each of their four keywords."""
        sensors = self.encoding.observations.box_elements()
        return {"nodes": [], "links": [], "gases": [], "sensors": sensors}

    def lesioned(
        self,
        *,
        nodes: Iterable[Any] = (),
        links: Iterable[Any] = (),
        gases: Iterable[int] = (),
        sensors: Iterable[int] = (),
    ) -> Controller:
        """A new policy, with an empty memory, in which these parts are clamped at 0.

        Args:
            nodes: their numbers.
            links: each is (from, to). A link from element 3 of the observation starts at "x3".
            gases: their numbers, from 1.
            sensors: elements of the flat observation.
        """
        return self.clamped(
            nodes=at_zero("nodes", nodes),
            links=at_zero("links", links),
            gases=at_zero("gases", gases),
            sensors=at_zero("sensors", sensors),
        )

    def clamped(
        self,
        *,
        nodes: Mapping[Any, float] | None = None,
        links: Mapping[Any, float] | None = None,
        gases: Mapping[int, float] | None = None,
        sensors: Mapping[int, float] | None = None,
    ) -> Controller:
        """A new policy, with an empty memory, in which these parts are held at these values.

        It keeps this policy's own lesions and clamps, unless a part is named again.

        Args:
            nodes: the output of each.
            links: the weight of each, by (from, to).
            gases: the concentration of each, everywhere.
            sensors: what each element of the flat observation reads, in the env's own units.
        """
        intact = self.intact()
        given = {"nodes": nodes, "links": links, "gases": gases, "sensors": sensors}
        added = {
            kind: checked(kind, clamps, intact._choices(kind))
            for kind, clamps in given.items()
            if clamps is not None and not (isinstance(clamps, Mapping) and not clamps)
        }
        lesions = merged(lesions_of(self), Lesions(**added))
        return intact.encoding.with_lesions(intact, lesions) if lesions else intact

    def _choices(self, kind: str) -> Collection[Any]:
        return self.lesionable().get(kind, [])

    def apply_lesions(self, lesions: Lesions) -> None:
        """Override this and `lesionable` to offer more than sensors, which need no code of yours.

        `clamped` calls it once, on a new copy of the intact policy, which it changes in place.

        Args:
            lesions: only of parts that `lesionable` lists.
        """
        raise ValueError(f"a {type(self).__name__} has no `apply_lesions`")

    def intact(self) -> Controller:
        """A new policy, with an empty memory, and with no lesion or clamp."""
        policy = fresh(self.encoding._intact_policy if lesions_of(self) else self)
        policy.task = self.task
        policy.notes = copy.deepcopy(self.notes)
        return policy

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
            "lesions": lesion_data(lesions_of(self)),
        }


def fresh(policy: C) -> C:
    """A copy with an empty memory. It shares only the encoding."""
    twin = copy.deepcopy(policy, {id(policy.encoding): policy.encoding})
    twin.reset()
    return twin


class Population(Controller):
    """A base for what `build_many` gives. Its `genome` is the tuple of the genomes.

    Args:
        encoding: the encoding that built it.
        genomes: one for each row.
    """

    def __init__(self, encoding: AnyEncoding, genomes: Sequence[Genome]) -> None:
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

    def intact(self) -> Controller:
        raise ValueError("lesions belong to one policy: use encoding.build(genome) for each genome")
