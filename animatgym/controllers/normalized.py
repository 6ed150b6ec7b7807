"""Normalisation for an encoding whose controllers take their observations as they come."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.spaces import Observations
from animatgym.controllers.spaces.parts import at, joined, parts


class Normalized(Encoding):
    """Another encoding, under its name and with its genomes. Only Boxes are normalised, since
    that encoding's controllers must still know a choice for what it is."""

    def __init__(self, inner: Encoding, mean: ArrayLike, std: ArrayLike, /) -> None:
        super().__init__(inner)
        self.observations = Observations(self.observation_space, mean, std)
        vars(self).update(name=inner.name, options=inner.options, act_seconds=inner.act_seconds)
        self.inner = inner
        self._shifts: list[tuple[Any, Any]] = []
        first = 0
        for path, part in parts(self.observation_space):
            scaling = self.observations.scaling[first : first + spaces.flatdim(part)]
            first += len(scaling)
            box = isinstance(part, spaces.Box)
            self._shifts.append((path, scaling.reshape(part.shape) if box else None))
        if all(scaling is None for _, scaling in self._shifts):
            raise ValueError(f"{inner.name} takes no Box in {self.observation_space} to normalise")

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):  # while it is being copied
            raise AttributeError(name)
        return getattr(self.inner, name)

    def __repr__(self) -> str:
        return f"{self.inner!r}.normalized(...)"

    def shifted(self, observation: Any) -> Any:
        """One observation or a batch, normalised."""
        values = []
        for path, scaling in self._shifts:
            value = at(observation, path)
            if scaling is not None:
                value = value * scaling["scale"] + scaling["offset"]
            values.append(value)
        return joined(self.observation_space, iter(values))

    def normalized(self, mean: ArrayLike, std: ArrayLike) -> Encoding:
        return self.inner.normalized(mean, std)

    def build(self, genome: Genome) -> Controller:
        return _Normalizing(self, self.inner.build(genome))

    def build_many(self, genomes: Sequence[Genome]) -> Controller:
        return _Normalizing(self, self.inner.build_many(genomes))

    @property
    def batches(self) -> bool:
        return self.inner.batches

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        return self.inner.most_rows(genomes)

    def sample(self, rng: np.random.Generator) -> Genome:
        return self.inner.sample(rng)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return self.inner.mutate(genome, rng)

    def offspring(
        self, parents: Sequence[Genome], rng: np.random.Generator, strengths: np.ndarray
    ) -> list[Genome]:
        return self.inner.offspring(parents, rng, strengths)

    def to_data(self, genome: Genome) -> Any:
        return self.inner.to_data(genome)

    def from_data(self, data: Any) -> Genome:
        return self.inner.from_data(data)


del Encoding.known["Normalized"]  # files name the inner encoding


class _Normalizing(Controller):
    encoding: Normalized

    def __init__(self, encoding: Normalized, inner: Controller) -> None:
        super().__init__(encoding, inner.genome)
        self.inner, self.nodes = inner, inner.nodes

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def reset(self, mask: np.ndarray | None = None) -> None:
        return self.inner.reset() if mask is None else self.inner.reset(mask)

    def act(self, observation: Any) -> Any:
        return self.inner.act(self.encoding.shifted(observation))
