"""Counting the trials and env steps that some code runs, whoever wrote that code."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator


@dataclasses.dataclass
class Meter:
    """What has been run in this thread since the meter was switched on."""

    trials: int = 0
    steps: int = 0
    #: Every fitness that was worked out.
    fitnesses: list[float] = dataclasses.field(default_factory=list)


_on: contextvars.ContextVar[tuple[Meter, ...]] = contextvars.ContextVar("meters", default=())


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
