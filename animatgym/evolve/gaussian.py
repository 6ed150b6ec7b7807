"""The search distribution of CMA-ES. The library `cmaes` adapts it, and its state is data."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import threadpoolctl

from animatgym import checks
from animatgym.controllers.base import Encoding, Genome
from animatgym.controllers.store import pack_array, unpack_array

#: The library's attributes that change, by their symbols in Hansen's tutorial (arXiv:1604.00772).
_ARRAYS = {"m": "_mean", "C": "_C", "p_c": "_pc", "p_sigma": "_p_sigma"}


@functools.cache
def _threads() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def vector_size(encoding: Encoding) -> int:
    """The length of an encoding's vectors, or a ValueError if it takes none."""
    size = getattr(encoding, "size", None)
    if size is None:
        raise ValueError(
            f"CMA-ES needs genomes of a fixed size, and this {encoding.name} has no `size`: use "
            "the method racing, or an encoding such as citrus, ctrnn or mlp"
        )
    size = checks.whole(f"for CMA-ES, the size of {encoding.name}", size, 2, 10**7)
    try:
        vector = encoding.first_vector(np.random.default_rng(0))
        if np.shape(vector) != (size,):
            raise ValueError(f"its first vector has the shape {np.shape(vector)}")
        encoding.build(encoding.from_vector(np.clip(vector, -1, 1)))
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"for CMA-ES, the genomes of {encoding.name} must be {size} numbers in -1..1, or it "
            f"must define `to_vector` and `from_vector` ({error})"
        ) from error
    return size


def folded(points: np.ndarray) -> np.ndarray:
    """Each number brought into -1..1, as between two mirrors. So no bound is a plateau."""
    return np.where(np.abs(points) <= 1, points, 1 - np.abs((points + 1) % 4 - 2))


class Gaussian:
    """N(m, sigma^2 C), from which `population` points are drawn at a time."""

    def __init__(self, mean: np.ndarray, sigma: float, population: int, diagonal: bool) -> None:
        import cmaes  # here, since it takes half a second

        kind = cmaes.SepCMA if diagonal else cmaes.CMA
        self._strategy = kind(np.array(mean, float), sigma, population_size=population)
        # The diagonal form's faster rate passes 1 in a large population, and C then turns negative.
        self._strategy._cmu = min(self._strategy._cmu, 1 - self._strategy._c1)
        self.population = population

    def __reduce__(self) -> tuple[Any, ...]:
        """The library writes into its arrays, which a copy must not share or map from a file."""
        return Gaussian.restored, (self.state(), len(self.mean), self._strategy._C.ndim == 1)

    @property
    def mean(self) -> np.ndarray:
        return self._strategy.mean

    @property
    def step(self) -> float:
        """The root mean square of the genes' standard deviations."""
        covariance = self._strategy._C
        variances = covariance if covariance.ndim == 1 else covariance.diagonal()
        return float(self._strategy._sigma * math.sqrt(np.abs(variances).mean()))

    def widen(self, factor: float) -> None:
        self._strategy._sigma *= factor

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        """(population, genes)"""
        self._strategy.reseed_rng(int(rng.integers(2**32)))
        # Threads only slow such small matrices, and their number would change the rounding.
        with _threads().limit(limits=1, user_api="blas"):
            return np.array([self._strategy.ask() for _ in range(self.population)])

    def tell(self, points: np.ndarray, merits: np.ndarray) -> None:
        """Move towards the points whose merits are highest."""
        with _threads().limit(limits=1, user_api="blas"):
            self._strategy.tell(list(zip(points, (-merits).tolist(), strict=True)))

    def state(self) -> dict[str, Any]:
        strategy = self._strategy
        arrays = {symbol: pack_array(getattr(strategy, name)) for symbol, name in _ARRAYS.items()}
        return arrays | {
            "sigma": float(strategy._sigma),
            "g": strategy.generation,
            "lambda": self.population,
        }

    @classmethod
    def restored(cls, state: dict[str, Any], size: int, diagonal: bool) -> Gaussian:
        sigma = checks.real("the saved sigma", state["sigma"], 1e-300, 1e32)
        population = checks.whole("the saved lambda", state["lambda"], 4, 10**6)
        gaussian = cls(np.zeros(size), sigma, population, diagonal)
        strategy = gaussian._strategy
        for symbol, name in _ARRAYS.items():
            array = unpack_array(state[symbol]).astype(float)
            if array.shape != getattr(strategy, name).shape or not np.isfinite(array).all():
                raise ValueError(f"the saved run is damaged: its {symbol} is not valid")
            setattr(strategy, name, array)
        strategy._g = int(state["g"])
        return gaussian


def check_reach(encoding: Encoding, start: Sequence[Genome]) -> None:
    """Raise a ValueError unless vectors in -1..1 stand for these genomes, or else for a first one.
    If they did not, the search would silently run somewhere else."""
    advice = "define from_vector and to_vector, as inverses that cover the range of its genes"
    if not start and np.abs(encoding.first_vector(np.random.default_rng(0))).max() > 1:
        raise ValueError(f"the first vector of {encoding.name} is not within -1..1: {advice}")
    for number, genome in enumerate(start):
        again = encoding.from_vector(np.clip(encoding.to_vector(genome), -1, 1))
        # A controller's own genome is the one that acts: a FlatEncoding clips its genes.
        before, after = (getattr(encoding.build(x), "genome", x) for x in (genome, again))
        if encoding.is_plain(before) and not np.allclose(before, after, rtol=1e-4, atol=1e-6):
            raise ValueError(f"no vector in -1..1 gives start[{number}]: {advice}")
