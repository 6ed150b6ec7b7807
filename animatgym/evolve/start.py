"""The genomes that a search starts from, in place of random ones."""

from __future__ import annotations

import copy
import json
import os
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from animatgym import files
from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.kernels import as_array
from animatgym.controllers.lesions import lesions_of
from animatgym.controllers.store import pack_genome
from animatgym.episodes import check_fit, step_by_step
from animatgym.evolve.tasks import Task

#: Genomes, or policies.
Starters = Iterable[Genome | Controller]
#: A policy is compared with its genome's new controller on so many random observations, and, if
#: the two encodings differ, in so many episodes.
OBSERVATIONS = 32
EPISODES = 4


def checked(start: Starters | None, encoding: Encoding, task: Task) -> tuple[Genome, ...]:
    """Copies of the genomes, or a ValueError that names the one that does not fit."""
    if start is None:
        return ()
    single = isinstance(start, np.ndarray) and start.ndim == np.ndim(_example(encoding))
    if single or isinstance(start, str) or not isinstance(start, Iterable):
        raise ValueError("start must be a list of genomes or policies, such as [policy.genome]")
    genomes = []
    for number, item in enumerate(start):
        if lesions_of(item):
            raise ValueError(
                f"start[{number}] has lesions or clamps, which are not inherited: to start from "
                "the whole network, give policy.intact() with its encoding, or the file of that"
            )
        try:
            genomes.append(_genome(item, encoding, task))
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"start[{number}] does not fit this {encoding.name}: {error}"
            ) from None
    if not genomes:
        raise ValueError("start is empty: give some genomes, or leave it out")
    return tuple(genomes)


def _example(encoding: Encoding) -> Genome:
    return encoding.sample(np.random.default_rng(0))


def _genome(item: Genome | Controller, encoding: Encoding, task: Task) -> Genome:
    if _is_path(type(item), encoding):
        raise ValueError(f"it is a path: give the policy in it, ag.load({str(item)!r})")
    if not isinstance(item, Controller):
        return own_copy(item, encoding)
    check_fit(encoding, item.encoding)
    differences = _differences(item.encoding, encoding)
    advice = (
        f"The encoding differs from the policy's in {', '.join(differences) or 'its code'}. "
        "Evolve with policy.encoding; on the command line, leave out what differs"
    )
    try:
        genome = own_copy(item.encoding.from_data(item.to_data()["genome"]), encoding)
    except ValueError as error:
        raise ValueError(f"{error}. {advice}") from None
    twins = _Twins(copy.deepcopy(item), encoding.build(genome))
    twins.try_random_observations()
    if twins.alike and differences:  # random observations may never reach what differs
        step_by_step(task.source, twins, range(1 if task.deterministic else EPISODES))
    if not twins.alike:
        raise ValueError(f"its genes make a policy that acts differently. {advice}")
    return genome


def _differences(own: Encoding, other: Encoding) -> list[str]:
    """In words."""
    if own.name != other.name:
        return [f"its kind ({other.name}, not {own.name})"]
    before = files.as_data(own.options)
    now = files.as_data(other.options)
    found = [
        f"{name} ({now.get(name)!r}, not {before.get(name)!r})"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]
    scalings = [files.as_data(one.observations.normalization) for one in (own, other)]
    if scalings[0] != scalings[1]:
        found.append("the normalisation of observations")
    return found


def _is_path(kind: type, encoding: Encoding) -> bool:
    """A user's own genomes may be text."""
    return issubclass(kind, str | os.PathLike) and not isinstance(_example(encoding), kind)


def check_are_genomes(items: Iterable[object], encoding: Encoding) -> None:
    """Say what to give in place of a policy or a path."""
    for kind in set(map(type, items)):
        if issubclass(kind, Controller):
            raise ValueError("a policy is not a genome: give policy.genome, of policy.encoding")
        if _is_path(kind, encoding):
            raise ValueError(
                "a path is not a genome: after policy = ag.load(path), give policy.genome, of "
                "policy.encoding"
            )


def own_copy(genome: Genome, encoding: Encoding) -> Genome:
    """A valid genome that its giver cannot change, and an array if the encoding's are."""
    check_are_genomes([genome], encoding)
    example = _example(encoding)
    genome = np.array(as_array(genome)) if encoding.is_plain(example) else copy.deepcopy(genome)
    encoding.build(genome)
    return genome


class _Twins:
    """A policy that acts as `one` does, and notes whether `other` always does the same."""

    def __init__(self, one: Controller, other: Controller) -> None:
        self._one = one
        self._other = other
        self.alike = True

    def reset(self) -> None:
        self._one.reset()
        self._other.reset()

    def act(self, observation: Any) -> Any:
        action = self._one.act(observation)
        self.alike &= bool(data_equivalence(action, self._other.act(observation), exact=True))
        return action

    def try_random_observations(self) -> None:
        space = copy.deepcopy(self._other.encoding.observation_space)
        space.seed(0)
        self.reset()
        for _ in range(OBSERVATIONS):
            self.act(space.sample())


def checksum(genomes: Sequence[Genome], encoding: Encoding) -> str:
    """What stands for them in the description of an experiment."""
    data = files.as_data([pack_genome(encoding, genome) for genome in genomes])
    return f"{len(genomes)} with the checksum {zlib.crc32(json.dumps(data).encode()):08x}"


def check_room(start: Sequence[Genome], count: int) -> None:
    """Raise a ValueError unless a population of `count` can hold them all."""
    if len(start) > count:
        raise ValueError(f"start has {len(start)} genomes, but the population only {count}")


def filled(
    start: Sequence[Genome], count: int, encoding: Encoding, rng: np.random.Generator
) -> list[Genome]:
    """A first population: the genomes themselves, and then mutants of each in turn."""
    check_room(start, count)
    parents = [start[i % len(start)] for i in range(count - len(start))]
    mutants = encoding.offspring(parents, rng, np.ones(len(parents))) if parents else []
    return [*start, *mutants]
