"""Measuring the observations of a task, for an encoding to normalise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from animatgym.controllers.base import Encoding, Genome
from animatgym.episodes import check_fit, step_by_step
from animatgym.evolve import moments
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import Task


def normalize(
    task: Task | str, encoding: Encoding, genomes: Sequence[Genome] | None = None, *, seed: int = 0
) -> Encoding:
    """The encoding, with each element of the observation brought to a mean of 0 and a deviation
    of 1. The two statistics then stay as they are, and are saved with each policy.

    Args:
        task: where to measure them, on training trials.
        encoding: it is not changed.
        genomes: these each play one trial. By default, random actions play for 10,000 steps.
        seed: picks the trials and the random actions.
    """
    task = get_task(task)
    check_fit(task.source.spaces, encoding)
    if genomes is None:
        return encoding.normalized(*moments.of_random_actions(task.source, task.fresh_seed, seed))
    if len(genomes) == 0:
        raise ValueError("give some genomes to watch, or None for random actions")
    watcher = moments.Watcher(encoding.observations)
    rng = np.random.default_rng(seed)
    for genome in genomes:
        watcher.policy = encoding.build(genome)
        step_by_step(task.source, watcher, [task.fresh_seed(rng)])
    return encoding.normalized(*watcher.statistics())
