"""The evolution methods by name."""

from __future__ import annotations

from collections.abc import Callable

from animatgym.controllers import BIB, Encoding
from animatgym.evolve.grid import GridGA, PaperGridGA
from animatgym.evolve.neat import NEAT
from animatgym.evolve.racing import Racing
from animatgym.evolve.search import Search
from animatgym.evolve.tasks import Task

METHODS: dict[str, Callable[..., Search]] = {
    "racing": Racing,
    "grid": GridGA,
    "paper-grid": PaperGridGA,
    "neat": NEAT,
}


def default_name(encoding: Encoding) -> str:
    return "neat" if isinstance(encoding, BIB) else "racing"


def default_method(
    task: Task | str, encoding: Encoding, *, seed: int = 0, workers: int | None = None
) -> Search:
    """What `animatgym evolve` uses: NEAT for Brain in a Box, and Racing for all else."""
    return METHODS[default_name(encoding)](task, encoding, seed=seed, workers=workers)
