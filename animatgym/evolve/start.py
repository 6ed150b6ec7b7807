"""The genomes that a search starts from, in place of random ones."""

from __future__ import annotations

import copy
import json
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from animatgym import files
from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.kernels import as_array
from animatgym.controllers.lesions import lesions_of
from animatgym.controllers.store import pack_genome
from animatgym.episodes import check_fit

#: Genomes, or policies.
Starters = Iterable[Genome | Controller]
#: A policy is compared with its genome's new controller on so many observations.
OBSERVATIONS = 32


def checked(start: Starters | None, encoding: Encoding) -> tuple[Genome, ...]:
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
                "the whole network, give policy.intact(), or the file of that"
            )
        try:
            genomes.append(_genome(item, encoding))
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"start[{number}] does not fit {encoding!r:.60}: {error}") from None
    if not genomes:
        raise ValueError("start is empty: give some genomes, or leave it out")
    return tuple(genomes)


def _example(encoding: Encoding) -> Genome:
    return encoding.sample(np.random.default_rng(0))


def _genome(item: Genome | Controller, encoding: Encoding) -> Genome:
    if not isinstance(item, Controller):
        return own_copy(item, encoding)
    check_fit(encoding, item.encoding)
    genome = own_copy(item.encoding.from_data(item.to_data()["genome"]), encoding)
    if not _acts_alike(copy.deepcopy(item), encoding.build(genome)):
        raise ValueError(
            "with that encoding's options and normalisation, its genes make a policy that acts "
            "differently. Use policy.encoding, or give only policy.genome"
        )
    return genome


def own_copy(genome: Genome, encoding: Encoding) -> Genome:
    """A valid genome that its giver cannot change, and an array if the encoding's are."""
    example = _example(encoding)
    genome = np.array(as_array(genome)) if encoding.is_plain(example) else copy.deepcopy(genome)
    encoding.build(genome)
    return genome


def _acts_alike(one: Controller, other: Controller) -> bool:
    space = copy.deepcopy(other.encoding.observation_space)
    space.seed(0)
    one.reset()
    other.reset()
    for _ in range(OBSERVATIONS):
        observation = space.sample()
        if not data_equivalence(one.act(observation), other.act(observation), exact=True):
            return False
    return True


def checksum(genomes: Sequence[Genome], encoding: Encoding) -> str:
    """What stands for them in the description of an experiment."""
    data = files.as_data([pack_genome(encoding, genome) for genome in genomes])
    return f"{len(genomes)} with the checksum {zlib.crc32(json.dumps(data).encode()):08x}"


def filled(
    start: Sequence[Genome], count: int, encoding: Encoding, rng: np.random.Generator
) -> list[Genome]:
    """A first population: the genomes themselves, and then mutants of each in turn."""
    if len(start) > count:
        raise ValueError(f"start has {len(start)} genomes, but the population only {count}")
    parents = [start[i % len(start)] for i in range(count - len(start))]
    mutants = encoding.offspring(parents, rng, np.ones(len(parents))) if parents else []
    return [*start, *mutants]
