"""Counting the trials and env steps that some code runs, whoever wrote that code, and keeping it
off the trials that will judge it."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

import numpy as np


@dataclasses.dataclass
class Meter:
    """What has been run in this thread since the meter was switched on."""

    trials: int = 0
    steps: int = 0
    #: Every fitness that was worked out.
    fitnesses: list[float] = dataclasses.field(default_factory=list)
    #: The mean return of every genome or policy that was run.
    returns: list[float] = dataclasses.field(default_factory=list)


_on: contextvars.ContextVar[tuple[Meter, ...]] = contextvars.ContextVar("meters", default=())
_held_out = contextvars.ContextVar("held out", default=range(0))


@contextlib.contextmanager
def metered() -> Iterator[Meter]:
    """A new meter. Those around it go on counting too."""
    meter = Meter()
    token = _on.set((*_on.get(), meter))
    try:
        yield meter
    finally:
        _on.reset(token)


def running() -> tuple[Meter, ...]:
    """The meters that are switched on."""
    return _on.get()


def spend(trials: int, steps: int) -> None:
    """Charge the method in progress for episodes that it ran in a loop of its own.
    Those of `evaluate`, `run_trials`, `rollout` and `score` are counted already.

    Args:
        trials: the number of episodes.
        steps: the env steps of them all.
    """
    for meter in running():
        meter.trials += int(trials)
        meter.steps += int(steps)


@contextlib.contextmanager
def holding_out(seeds: range) -> Iterator[None]:
    """Within this, no trial may have one of these `seeds`."""
    token = _held_out.set(seeds)
    try:
        yield
    finally:
        _held_out.reset(token)


def check_not_held_out(seeds: np.ndarray) -> None:
    """Raise a ValueError if a method in progress would select on trials that are to judge it."""
    held = _held_out.get()
    if held and (among := (seeds >= held.start) & (seeds < held.stop)).any():
        raise ValueError(
            f"the trial seed {seeds[among][0]} is kept for the verdict and the unseen score, so a "
            "method or a `train` function may not run it, as `ag.score` does. Use "
            "ag.evaluate(task, encoding, genomes, seed=n) with a changing n, or trial seeds below "
            "task.validation_seed"
        )
