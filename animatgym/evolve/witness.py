"""A good genome with its returns. It reaches parts of an env that random actions never do, so
playing it again shows changes that a description misses."""

from __future__ import annotations

from typing import Any

from animatgym import summaries
from animatgym.controllers.base import Encoding, Genome
from animatgym.controllers.store import pack_genome, unpack_genome
from animatgym.evolve import behaviour
from animatgym.evolve.evaluation import run_trials
from animatgym.evolve.tasks import Task

#: It plays at least so many trials, in which a change to what counts as success will show.
TRIALS = 32


def _returns(task: Task, encoding: Encoding, genome: Genome) -> behaviour.Behaviour:
    seeds = task.seeds_from(
        task.validation_seed, 1 if task.deterministic else -(-TRIALS // task.trials)
    )

    def play() -> list[float]:
        trials = run_trials(task, encoding, [genome], seeds, workers=1)
        return [*trials.returns[0], trials.successes.sum()]

    return behaviour.twice(play)


def take(task: Task, encoding: Encoding, genome: Genome) -> list[Any]:
    """As JSON data."""
    return [pack_genome(encoding, genome), _returns(task, encoding, genome)]


def holds(task: Task, encoding: Encoding, witness: list[Any]) -> bool:
    """False if the genome now gets other returns, and no chance explains that."""
    packed, before = witness
    now = _returns(task, encoding, unpack_genome(encoding, packed))
    return behaviour.UNREPEATABLE in (before, now) or summaries.close(before, now)
